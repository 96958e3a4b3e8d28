/*
 * Use ib_qib's devices for diagnostics, which no Debian package does
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "../linux/programs/hex.h"

#define USAGE "usage: qib-diag registers FILE {OFFSET/SIZE[=VALUE]}...\n" \
              "       qib-diag packet FILE HEX\n" \
              "Numbers are hexadecimal, and SIZE is 4 or 8."
#define MAX_PACKET 4352
#define PACKET_VERSION 3

/* The driver's struct qib_diag_xpkt */
typedef struct DiagPacket {
    uint16_t version, unit, port, length;
    uint64_t data, pbc;
} DiagPacket;

static void access_register(int fd, const char *text)
{
    unsigned offset, size;
    uint64_t value = 0;
    int end = 0, fields = sscanf(text, "%x/%x%n=%" SCNx64 "%n", &offset, &size,
                                 &end, &value, &end);

    if (fields < 2 || text[end] || (size != 4 && size != 8)) {
        errx(2, USAGE);
    }
    if ((fields == 2 ? pread(fd, &value, size, offset)
                     : pwrite(fd, &value, size, offset)) != size) {
        err(1, "%s", text);
    }
    if (fields == 2) {
        printf("%" PRIx64 "\n", value);
    }
}

/* qib_diag_write() wants the revision read and written back first. */
static void unlock(int fd)
{
    uint64_t revision;

    if (pread(fd, &revision, 8, 0) != 8 || pwrite(fd, &revision, 8, 0) != 8) {
        err(1, "the revision register");
    }
}

/* The packet goes from its LRH to its padding, and leaves by unit 0. */
static void send_packet(int fd, const char *text)
{
    static uint8_t bytes[MAX_PACKET];
    DiagPacket packet = {
        .version = PACKET_VERSION, .port = 1, .data = (uintptr_t)bytes,
        .length = parse_hex(text, bytes, sizeof(bytes)),
    };

    if (write(fd, &packet, sizeof(packet)) != sizeof(packet)) {
        err(1, "the packet");
    }
}

int main(int argc, char **argv)
{
    int is_packet = argc == 4 && !strcmp(argv[1], "packet"), fd;

    if (!is_packet && (argc < 4 || strcmp(argv[1], "registers"))) {
        errx(2, USAGE);
    }
    fd = open(argv[2], O_RDWR);
    if (fd < 0) {
        err(1, "%s", argv[2]);
    }
    if (is_packet) {
        send_packet(fd, argv[3]);
        return 0;
    }
    unlock(fd);
    for (int i = 3; i < argc; i++) {
        access_register(fd, argv[i]);
    }
    return 0;
}
