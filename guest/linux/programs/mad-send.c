/*
 * Send any MAD from port 1 of an adapter, and print the response
 *
 * Both are in hexadecimal, and zeros fill the request up.  The exit status is
 * 3 if no response comes.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <errno.h>

#include <infiniband/umad.h>
#include <infiniband/umad_types.h>

#include "hex.h"
#include "number.h"

#define MAD_SIZE 256
#define EXIT_NO_RESPONSE 3

int main(int argc, char **argv)
{
    static uint64_t envelope[(sizeof(struct ib_user_mad) + MAD_SIZE) / 8];
    int lid, timeout, port, agent, length = MAD_SIZE, is_smp;
    struct umad_hdr *mad;

    if (argc != 5) {
        errx(2, "usage: mad-send DEVICE LID MILLISECONDS HEX");
    }
    lid = parse_number(argv[2], 1, UINT16_MAX);
    timeout = parse_number(argv[3], 1, INT32_MAX);
    port = umad_open_port(argv[1], 1);
    if (port < 0) {
        errx(1, "cannot open port 1 of %s: %s", argv[1], strerror(-port));
    }
    mad = umad_get_mad(envelope);
    parse_hex(argv[4], (uint8_t *)mad, MAD_SIZE);
    agent = umad_register(port, mad->mgmt_class, mad->class_version, 0, NULL);
    if (agent < 0) {
        errx(1, "the kernel refuses class 0x%x, version %u", mad->mgmt_class,
             mad->class_version);
    }
    is_smp = mad->mgmt_class == UMAD_CLASS_SUBN_LID_ROUTED ||
             mad->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
    umad_set_addr(envelope, lid, !is_smp, 0, is_smp ? 0 : UMAD_QKEY);
    if (umad_send(port, agent, envelope, MAD_SIZE, timeout, 0) ||
        umad_recv(port, envelope, &length, -1) < 0) {
        err(1, "%s", argv[1]);
    }
    if (umad_status(envelope)) {
        errx(EXIT_NO_RESPONSE, "no response from LID %d: %s", lid,
             strerror(umad_status(envelope)));
    }
    for (int i = 0; i < length; i++) {
        printf("%02x", ((uint8_t *)mad)[i]);
    }
    putchar('\n');
    return 0;
}
