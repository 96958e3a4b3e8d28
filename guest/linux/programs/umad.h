/*
 * Send and receive MADs on a port's QP1, through libibumad
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef UMAD_H
#define UMAD_H

#include <endian.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/umad.h>
#include <infiniband/umad_types.h>

#define TIMEOUT_MS 5000

/* Its fields are big-endian. */
typedef struct umad_packet Message;

typedef struct Port {
    const char *name;
    int fd, agent;
    uint16_t lid;
} Port;

/* Room for an address and a MAD; the address's size depends on the kernel. */
typedef union Envelope {
    struct ib_user_mad header;
    uint8_t room[sizeof(struct ib_user_mad) + sizeof(Message)];
} Envelope;

static void port_read_sysfs(const char *path, char *text, int size)
{
    FILE *file = fopen(path, "r");

    if (!file || !fgets(text, size, file)) {
        err(1, "%s", path);
    }
    text[strcspn(text, "\n")] = 0;
    fclose(file);
}

/*
 * Register an agent for @class, which receives the requests in @methods.  The
 * library cannot find a port by a @name such as umad0, and umad_get_port()
 * would query the adapter once for each P_Key.
 */
static Port port_open(const char *name, uint8_t class, long methods)
{
    long mask[16 / sizeof(long)] = { methods };
    Port port = { .name = name };
    char path[256], device[64], number[8], lid[16];

    snprintf(path, sizeof(path), SYS_INFINIBAND_MAD "/%s/ibdev", name);
    port_read_sysfs(path, device, sizeof(device));
    snprintf(path, sizeof(path), SYS_INFINIBAND_MAD "/%s/port", name);
    port_read_sysfs(path, number, sizeof(number));
    snprintf(path, sizeof(path), SYS_INFINIBAND "/%s/ports/%s/lid", device,
             number);
    port_read_sysfs(path, lid, sizeof(lid));
    sscanf(lid, "%hx", &port.lid);

    port.fd = umad_open_port(device, atoi(number));
    port.agent = port.fd < 0 ? -1 : umad_register(port.fd, class, 1, 0, mask);
    if (port.agent < 0) {
        err(1, "/dev/infiniband/%s", name);
    }
    return port;
}

static void port_send(const Port *port, uint16_t lid, uint32_t qp,
                      uint32_t qkey, const Message *message)
{
    int timeout = message->mad_hdr.method == UMAD_METHOD_GET_RESP ?
                  0 : 2 * TIMEOUT_MS;
    Envelope out = { };

    umad_set_addr(&out, lid, qp, 0, qkey);
    memcpy(umad_get_mad(&out), message, sizeof(*message));
    if (umad_send(port->fd, port->agent, &out, sizeof(*message), timeout, 0)) {
        err(1, "%s: send", port->name);
    }
}

/* The next MAD must come from @lid and @qp. */
static void port_receive(const Port *port, uint16_t lid, uint32_t qp,
                         Message *message)
{
    int length = sizeof(*message);
    Envelope in = { };
    const ib_mad_addr_t *from = umad_get_mad_addr(&in);

    if (umad_poll(port->fd, TIMEOUT_MS)) {
        errx(1, "%s: nothing arrived from LID %u", port->name, lid);
    }
    if (umad_recv(port->fd, &in, &length, 0) < 0) {
        err(1, "%s: receive", port->name);
    }
    if (umad_status(&in) || be16toh(from->lid) != lid ||
        be32toh(from->qpn) != qp) {
        errx(1, "%s: status %u, from LID %u QP %u, not LID %u QP %u",
             port->name, umad_status(&in), be16toh(from->lid),
             be32toh(from->qpn), lid, qp);
    }
    if (length != sizeof(*message)) {
        errx(1, "%s: a MAD of %d bytes arrived", port->name, length);
    }
    memcpy(message, umad_get_mad(&in), sizeof(*message));
}

#endif
