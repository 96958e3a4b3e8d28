/*
 * Send MADs from one local port to another, and answer them
 *
 * Each request and each response crosses the fabric between the two ports'
 * QP1s, and its sender and payload are checked on arrival.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "number.h"
#include "umad.h"

#define VENDOR_CLASS 0x09

/* Send @message with a random payload, and replace it with what arrives. */
static void ping_transfer(const Port *from, const Port *to, Message *message)
{
    Message sent;

    for (size_t i = 0; i < sizeof(message->data); i++) {
        message->data[i] = rand();
    }
    sent = *message;
    port_send(from, to->lid, 1, UMAD_QKEY, &sent);
    port_receive(to, from->lid, 1, message);
    if (message->mad_hdr.method != sent.mad_hdr.method ||
        memcmp(message->data, sent.data, sizeof(sent.data))) {
        errx(1, "%s: the MAD arrived changed", to->name);
    }
}

int main(int argc, char **argv)
{
    Port client, server;
    int count;

    if (argc < 3 || argc > 4) {
        errx(2, "usage: mad-ping FROM TO [COUNT], as in mad-ping umad0 umad1");
    }
    count = argc == 4 ? parse_number(argv[3], 1, INT32_MAX) : 1;
    client = port_open(argv[1], VENDOR_CLASS, 0);
    server = port_open(argv[2], VENDOR_CLASS, 1 << UMAD_METHOD_GET);

    for (int i = 0; i < count; i++) {
        Message message = { {
            .base_version = UMAD_BASE_VERSION,
            .mgmt_class = VENDOR_CLASS,
            .class_version = 1,
            .method = UMAD_METHOD_GET,
            .tid = htobe64(i),
        } };

        ping_transfer(&client, &server, &message);
        message.mad_hdr.method = UMAD_METHOD_GET_RESP;
        ping_transfer(&server, &client, &message);
    }
    printf("LID %u to LID %u: %d answered\n", client.lid, server.lid, count);
    return 0;
}
