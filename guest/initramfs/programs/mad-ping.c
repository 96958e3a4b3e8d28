/*
 * Send MADs from one local port to another through ib_umad, and answer them
 *
 * Each request and each response crosses the fabric between the two ports'
 * QP1s, and its sender and payload are checked on arrival.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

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
    VENDOR_CLASS = 0x09,
    METHOD_GET = 0x01,
    METHOD_GET_RESPONSE = 0x81,
    TIMEOUT_MS = 5000,
};

/* The guest is big-endian, like the wire. */
typedef struct Message {
    struct ib_user_mad_hdr_old address;
    uint8_t base_version, class, class_version, method;
    uint32_t status;
    uint64_t transaction;
    uint8_t attribute[8];
    uint8_t payload[232];
} Message;

typedef struct Port {
    const char *name;
    int fd;
    uint32_t agent;
    uint16_t lid;
} Port;

static void read_sysfs(const char *path, char *text, int size)
{
    FILE *file = fopen(path, "r");

    if (!file || !fgets(text, size, file)) {
        err(1, "%s", path);
    }
    text[strcspn(text, "\n")] = 0;
    fclose(file);
}

static Port open_port(const char *name, unsigned long methods)
{
    struct ib_user_mad_reg_req request = {
        .method_mask = { methods },
        .qpn = 1,
        .mgmt_class = VENDOR_CLASS,
        .mgmt_class_version = 1,
    };
    Port port = { .name = name };
    char path[256], device[64], number[8], lid[16];

    snprintf(path, sizeof(path), "/sys/class/infiniband_mad/%s/ibdev", name);
    read_sysfs(path, device, sizeof(device));
    snprintf(path, sizeof(path), "/sys/class/infiniband_mad/%s/port", name);
    read_sysfs(path, number, sizeof(number));
    snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%s/lid",
             device, number);
    read_sysfs(path, lid, sizeof(lid));
    sscanf(lid, "%hx", &port.lid);

    snprintf(path, sizeof(path), "/dev/infiniband/%s", name);
    port.fd = open(path, O_RDWR);
    if (port.fd < 0 || ioctl(port.fd, IB_USER_MAD_REGISTER_AGENT, &request)) {
        err(1, "%s", path);
    }
    port.agent = request.id;
    return port;
}

/* Replaces @message with what arrived. */
static void transfer(const Port *from, const Port *to, Message *message)
{
    struct pollfd ready = { .fd = to->fd, .events = POLLIN };
    Message sent;

    for (size_t i = 0; i < sizeof(message->payload); i++) {
        message->payload[i] = rand();
    }
    message->address = (struct ib_user_mad_hdr_old) {
        .id = from->agent,
        .timeout_ms = message->method == METHOD_GET ? 2 * TIMEOUT_MS : 0,
        .qpn = 1,
        .qkey = QP1_QKEY,
        .lid = to->lid,
    };
    sent = *message;

    if (write(from->fd, &sent, sizeof(sent)) != sizeof(sent)) {
        err(1, "%s: send", from->name);
    }
    if (poll(&ready, 1, TIMEOUT_MS) != 1) {
        errx(1, "%s: nothing arrived from LID %u", to->name, from->lid);
    }
    if (read(to->fd, message, sizeof(*message)) != sizeof(*message)) {
        err(1, "%s: receive", to->name);
    }
    if (message->address.status || message->address.lid != from->lid ||
        message->address.qpn != 1) {
        errx(1, "%s: status %u, from LID %u QP %u, not LID %u QP 1", to->name,
             message->address.status, message->address.lid,
             message->address.qpn, from->lid);
    }
    if (message->method != sent.method ||
        memcmp(message->payload, sent.payload, sizeof(sent.payload))) {
        errx(1, "%s: the MAD arrived changed", to->name);
    }
}

int main(int argc, char **argv)
{
    int count = argc == 4 ? atoi(argv[3]) : 1;
    Port client, server;

    if (argc < 3 || argc > 4 || count < 1) {
        errx(2, "usage: mad-ping FROM TO [COUNT], as in mad-ping umad0 umad1");
    }
    client = open_port(argv[1], 0);
    server = open_port(argv[2], 1 << METHOD_GET);

    for (int i = 0; i < count; i++) {
        Message message = {
            .base_version = 1,
            .class = VENDOR_CLASS,
            .class_version = 1,
            .method = METHOD_GET,
            .transaction = i,
        };

        transfer(&client, &server, &message);
        message.method = METHOD_GET_RESPONSE;
        transfer(&server, &client, &message);
    }
    printf("LID %u to LID %u: %d answered\n", client.lid, server.lid, count);
    return 0;
}
