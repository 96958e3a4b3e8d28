/*
 * Send and receive MADs on a port's QP1, through ib_umad
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef UMAD_H
#define UMAD_H

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <rdma/ib_user_mad.h>

#define QP1_QKEY 0x80010000

enum {
    METHOD_GET = 0x01,
    METHOD_SET = 0x02,
    METHOD_GET_RESPONSE = 0x81,
    TIMEOUT_MS = 5000,
};

/* The guest is big-endian, like the wire. */
typedef struct Message {
    struct ib_user_mad_hdr_old address;
    uint8_t base_version, class, class_version, method;
    uint16_t status, class_specific;
    uint64_t transaction;
    uint16_t attribute, reserved;
    uint32_t modifier;
    uint8_t payload[232];
} Message;

typedef struct Port {
    const char *name;
    int fd;
    uint32_t agent;
    uint16_t lid;
} Port;

static void umad_read_sysfs(const char *path, char *text, int size)
{
    FILE *file = fopen(path, "r");

    if (!file || !fgets(text, size, file)) {
        err(1, "%s", path);
    }
    text[strcspn(text, "\n")] = 0;
    fclose(file);
}

/* Register an agent for @class, which receives the requests in @methods. */
static Port umad_open_port(const char *name, uint8_t class,
                           unsigned long methods)
{
    struct ib_user_mad_reg_req request = {
        .method_mask = { methods },
        .qpn = 1,
        .mgmt_class = class,
        .mgmt_class_version = 1,
    };
    Port port = { .name = name };
    char path[256], device[64], number[8], lid[16];

    snprintf(path, sizeof(path), "/sys/class/infiniband_mad/%s/ibdev", name);
    umad_read_sysfs(path, device, sizeof(device));
    snprintf(path, sizeof(path), "/sys/class/infiniband_mad/%s/port", name);
    umad_read_sysfs(path, number, sizeof(number));
    snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%s/lid",
             device, number);
    umad_read_sysfs(path, lid, sizeof(lid));
    sscanf(lid, "%hx", &port.lid);

    snprintf(path, sizeof(path), "/dev/infiniband/%s", name);
    port.fd = open(path, O_RDWR);
    if (port.fd < 0 || ioctl(port.fd, IB_USER_MAD_REGISTER_AGENT, &request)) {
        err(1, "%s", path);
    }
    port.agent = request.id;
    return port;
}

static void umad_send(const Port *port, uint16_t lid, uint32_t qp,
                      uint32_t qkey, Message *message)
{
    message->address = (struct ib_user_mad_hdr_old) {
        .id = port->agent,
        .timeout_ms = message->method == METHOD_GET_RESPONSE ? 0 :
                                                               2 * TIMEOUT_MS,
        .qpn = qp,
        .qkey = qkey,
        .lid = lid,
    };
    if (write(port->fd, message, sizeof(*message)) != sizeof(*message)) {
        err(1, "%s: send", port->name);
    }
}

/* The next MAD must come from @lid and @qp. */
static void umad_receive(const Port *port, uint16_t lid, uint32_t qp,
                         Message *message)
{
    struct pollfd ready = { .fd = port->fd, .events = POLLIN };

    if (poll(&ready, 1, TIMEOUT_MS) != 1) {
        errx(1, "%s: nothing arrived from LID %u", port->name, lid);
    }
    if (read(port->fd, message, sizeof(*message)) != sizeof(*message)) {
        err(1, "%s: receive", port->name);
    }
    if (message->address.status || message->address.lid != lid ||
        message->address.qpn != qp) {
        errx(1, "%s: status %u, from LID %u QP %u, not LID %u QP %u",
             port->name, message->address.status, message->address.lid,
             message->address.qpn, lid, qp);
    }
}

#endif
