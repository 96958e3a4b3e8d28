/*
 * Move a pseudo-random stream over TCP, and print its size and checksum
 *
 * Both ends print the same line if nothing was lost, changed or reordered.
 * The generator and the sum take a few instructions for each 8 bytes, since
 * an emulated CPU would spend most of its time in a real hash.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "number.h"
#include "xorshift.h"

enum { BLOCK = 65536, WORDS = BLOCK / 8, CONNECT_TRIES = 300 };

static uint64_t block[WORDS];
static uint64_t total, checksum;

static _Noreturn void stream_usage(void)
{
    fputs("usage: tcp-stream receive PORT\n"
          "       tcp-stream send ADDRESS PORT BYTES [OFFSET-TO-CORRUPT]\n",
          stderr);
    exit(2);
}

/*
 * Add a block to the checksum.  Each step is a bijection, so changing any one
 * word changes the result, and so does a word's position.
 */
static void stream_add_block(size_t size)
{
    uint64_t sum = checksum;

    memset((char *)block + size, 0, BLOCK - size);
    for (int i = 0; i < WORDS; i++) {
        sum = ((sum << 23 | sum >> 41) + be64toh(block[i])) *
              0x9e3779b97f4a7c15;
    }
    checksum = sum;
    total += size;
}

static int stream_new_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (fd < 0) {
        err(1, "socket");
    }
    return fd;
}

/* Retry for a while, as the receiver may not be listening yet. */
static int stream_connect(const struct sockaddr_in *address)
{
    for (int tries = 1;; tries++) {
        int fd = stream_new_socket();

        if (!connect(fd, (const struct sockaddr *)address, sizeof(*address))) {
            return fd;
        }
        if (errno != ECONNREFUSED || tries == CONNECT_TRIES) {
            err(1, "connect");
        }
        close(fd);
        usleep(100000);
    }
}

static void stream_send(int fd, uint64_t bytes, uint64_t corrupt)
{
    char *data = (char *)block;
    uint64_t state = 1;

    while (total < bytes) {
        uint64_t start = total;
        size_t size = bytes - start < BLOCK ? bytes - start : BLOCK;

        state = xorshift_fill(block, WORDS, state);
        stream_add_block(size);
        if (corrupt >= start && corrupt < total) {
            data[corrupt - start] ^= 0xff;
        }
        for (ssize_t done = 0, step; done < size; done += step) {
            step = write(fd, data + done, size - done);
            if (step < 0) {
                err(1, "send");
            }
        }
    }

    /* The receiver closes once it has everything. */
    if (shutdown(fd, SHUT_WR) || read(fd, data, 1) < 0) {
        err(1, "close");
    }
}

static void stream_receive(const struct sockaddr_in *address)
{
    int listener = stream_new_socket(), on = 1, fd;
    ssize_t step;
    size_t size = 0;

    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    if (bind(listener, (const struct sockaddr *)address, sizeof(*address)) ||
        listen(listener, 1)) {
        err(1, "listen");
    }
    fd = accept(listener, NULL, NULL);
    if (fd < 0) {
        err(1, "accept");
    }
    do {
        step = read(fd, (char *)block + size, BLOCK - size);
        if (step < 0) {
            err(1, "receive");
        }
        size += step;
        if (size == BLOCK || (size && !step)) {
            stream_add_block(size);
            size = 0;
        }
    } while (step);
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = { .sin_family = AF_INET };

    signal(SIGPIPE, SIG_IGN);
    if (argc == 3 && !strcmp(argv[1], "receive")) {
        address.sin_port = htons(parse_number(argv[2], 0, UINT16_MAX));
        stream_receive(&address);
    } else if ((argc == 5 || argc == 6) && !strcmp(argv[1], "send")) {
        uint64_t bytes = parse_number(argv[4], 0, INT64_MAX);
        uint64_t corrupt =
            argc == 6 ? parse_number(argv[5], 0, INT64_MAX) : bytes;

        address.sin_port = htons(parse_number(argv[3], 0, UINT16_MAX));
        if (!inet_aton(argv[2], &address.sin_addr)) {
            errx(2, "%s is not an IPv4 address", argv[2]);
        }
        stream_send(stream_connect(&address), bytes, corrupt);
    } else {
        stream_usage();
    }
    printf("%" PRIu64 " bytes, checksum %016" PRIx64 "\n", total, checksum);
    return 0;
}
