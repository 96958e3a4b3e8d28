/*
 * Exchange RDS messages and do RDMA between two guests, checking every byte
 *
 * The client leads first and the server follows; then they change roles, so
 * that each side sends, reads and writes.  Both know the plan, and so what
 * every message must hold.  The exit status is 77 if the kernel cannot start
 * RDMA at all.  Two more commands load a connection and show RDS's counters.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/rds.h>

#include "number.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum {
    PORT = 4000,
    TIMEOUT_MS = 60000,
    GUARD = 64,                 /* bytes on each side of an RDMA buffer */
    /* More fragments than the 256 that the send ring holds */
    LARGEST = 3000000,
    /* More than the receive ring of the transport holds */
    BURST = 2000,
    BURST_SIZE = 24,
    SKIPPED = 77,
    /* RHEL 5 has RDS from OFED, with numbers that Linux did not keep. */
    OFED_AF_RDS = 28,
    OFED_SOL_RDS = 272,
};

/* RDS cuts messages into fragments of 4096 bytes. */
static const size_t message_sizes[] = { 1, 100, 4095, 4096, 4097, 65536,
                                        LARGEST };
/* A region is an FMR, of at most 256 pages. */
static const size_t rdma_sizes[] = { 1, 100, 4096, 4097, 65536, 1000000 };

static int fd, level = SOL_RDS;
static struct sockaddr_in peer;
static uint8_t buffer[GUARD + LARGEST + GUARD];
static uint8_t *const region = buffer + GUARD;

/* Both sides count the steps, and each step has a pattern of its own. */
static uint32_t step;

static uint8_t rds_pattern(size_t at)
{
    return ((uint32_t)at * 2654435761u + step * 0x9d2c5681u) >> 24;
}

static void rds_prepare(size_t size, bool filled)
{
    memset(buffer, 0, GUARD + size + GUARD);
    for (size_t i = 0; i < size; i++) {
        region[i] = filled ? rds_pattern(i) : ~rds_pattern(i);
    }
}

static void rds_check(const char *what, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (region[i] != rds_pattern(i)) {
            errx(1, "%s of %zu bytes: byte %zu is wrong", what, size, i);
        }
    }
    for (size_t i = 0; i < GUARD; i++) {
        if (buffer[i] || region[size + i]) {
            errx(1, "%s of %zu bytes went past its buffer", what, size);
        }
    }
}

typedef union Control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(struct rds_rdma_args))];
} Control;

/* Send @data, with a control message of @type unless @extra is NULL. */
static void rds_send(void *data, size_t size, int type, const void *extra,
                     size_t extra_size)
{
    Control control = { .space = { 0 } };
    struct iovec iov = { data, size };
    struct msghdr message = { .msg_name = &peer, .msg_namelen = sizeof(peer),
                              .msg_iov = &iov, .msg_iovlen = 1 };
    ssize_t sent;

    if (extra) {
        control.header.cmsg_level = level;
        control.header.cmsg_type = type;
        control.header.cmsg_len = CMSG_LEN(extra_size);
        memcpy(CMSG_DATA(&control.header), extra, extra_size);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(extra_size);
    }
    sent = sendmsg(fd, &message, 0);
    if (sent < 0) {
        err(1, "step %u: cannot send %zu bytes", step, size);
    }
    if ((size_t)sent != size) {
        errx(1, "step %u: sent %zd of %zu bytes", step, sent, size);
    }
}

/* Receive a message or notification, which must have this size and @type. */
static void rds_receive(void *data, size_t size, int type, void *extra,
                        size_t extra_size)
{
    Control control = { .space = { 0 } };
    struct sockaddr_in sender = peer;
    struct iovec iov = { data, size };
    struct msghdr message = {
        .msg_name = &sender, .msg_namelen = sizeof(sender),
        .msg_iov = &iov, .msg_iovlen = 1,
        .msg_control = &control, .msg_controllen = sizeof(control),
    };
    struct pollfd wait = { fd, POLLIN };
    ssize_t got;

    /* A change in congestion wakes poll() too. */
    while ((got = recvmsg(fd, &message, MSG_DONTWAIT)) < 0 && errno == EAGAIN) {
        if (poll(&wait, 1, TIMEOUT_MS) <= 0) {
            errx(1, "step %u: nothing came for %d s", step, TIMEOUT_MS / 1000);
        }
    }
    if (got < 0) {
        err(1, "step %u: cannot receive", step);
    }
    if (got != (ssize_t)size || message.msg_flags & MSG_TRUNC ||
        control.header.cmsg_type != type) {
        errx(1, "step %u: got %zd bytes and control message %d, not %zu and %d",
             step, got, control.header.cmsg_type, size, type);
    }
    if (extra) {
        memcpy(extra, CMSG_DATA(&control.header), extra_size);
    }
    if (!peer.sin_port) {
        peer = sender;
    }
}

static void rds_send_step(int type, const void *extra, size_t extra_size)
{
    uint32_t own = htonl(step);

    rds_send(&own, sizeof(own), type, extra, extra_size);
}

static void rds_expect_step(int type, void *extra, size_t extra_size)
{
    uint32_t theirs;

    rds_receive(&theirs, sizeof(theirs), type, extra, extra_size);
    if (ntohl(theirs) != step) {
        errx(1, "step %u: the peer is at step %u", step, ntohl(theirs));
    }
}

/* The leader sends @count messages in a row, and the follower answers once. */
static void rds_exchange(bool leading, size_t size, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        step++;
        rds_prepare(size, leading);
        if (leading) {
            rds_send(region, size, 0, NULL, 0);
        } else {
            rds_receive(region, size, 0, NULL, 0);
            rds_check("a message", size);
        }
    }
    if (leading) {
        rds_expect_step(0, NULL, 0);
    } else {
        rds_send_step(0, NULL, 0);
    }
}

static void rds_offer_region(size_t size, bool write)
{
    rds_rdma_cookie_t cookie;
    struct rds_get_mr_args get = {
        .vec = { (uintptr_t)region, size },
        .cookie_addr = (uintptr_t)&cookie,
        .flags = RDS_RDMA_READWRITE | RDS_RDMA_USE_ONCE | RDS_RDMA_INVALIDATE,
    };

    rds_prepare(size, !write);
    if (setsockopt(fd, level, RDS_GET_MR, &get, sizeof(get))) {
        err(1, "cannot register %zu bytes", size);
    }
    rds_send_step(RDS_CMSG_RDMA_DEST, &cookie, sizeof(cookie));

    /* The message that carries the RDMA request arrives after its data. */
    rds_expect_step(0, NULL, 0);
    rds_check(write ? "an RDMA write" : "the source of an RDMA read", size);
    rds_expect_step(0, NULL, 0);
    rds_send_step(0, NULL, 0);
}

static void rds_use_region(size_t size, bool write)
{
    struct rds_iovec local = { (uintptr_t)region, size };
    struct rds_rdma_args args = {
        .remote_vec = { 0, size },
        .local_vec_addr = (uintptr_t)&local,
        .nr_local = 1,
        .flags = RDS_RDMA_NOTIFY_ME | RDS_RDMA_FENCE |
                 (write ? RDS_RDMA_READWRITE : 0),
        .user_token = step,
    };
    struct rds_rdma_notify done;

    rds_prepare(size, write);
    rds_expect_step(RDS_CMSG_RDMA_DEST, &args.cookie, sizeof(args.cookie));
    rds_send_step(RDS_CMSG_RDMA_ARGS, &args, sizeof(args));
    rds_receive(NULL, 0, RDS_CMSG_RDMA_STATUS, &done, sizeof(done));
    if (done.user_token != step || done.status != RDS_RDMA_SUCCESS) {
        errx(1, "step %u: notified of step %llu, with status %d", step,
             (unsigned long long)done.user_token, done.status);
    }
    rds_check(write ? "the source of an RDMA write" : "an RDMA read", size);

    /* The peer waits for this, so no message overtakes the notification. */
    rds_send_step(0, NULL, 0);
    rds_expect_step(0, NULL, 0);
}

static void rds_rdma_round(bool leading, bool write)
{
    size_t bytes = 0;

    for (size_t i = 0; i < COUNT(rdma_sizes); i++) {
        step++;
        (leading ? rds_use_region : rds_offer_region)(rdma_sizes[i], write);
        bytes += rdma_sizes[i];
    }
    printf("%s %zu RDMA %s, %zu bytes\n", leading ? "did" : "served",
           COUNT(rdma_sizes), write ? "writes" : "reads", bytes);
}

static void rds_run_messages(bool leading)
{
    size_t bytes = BURST * BURST_SIZE;

    for (size_t i = 0; i < COUNT(message_sizes); i++) {
        rds_exchange(leading, message_sizes[i], 1);
        bytes += message_sizes[i];
    }
    rds_exchange(leading, BURST_SIZE, BURST);
    printf("%s %zu messages, %zu bytes\n", leading ? "sent" : "received",
           COUNT(message_sizes) + BURST, bytes);
}

static void rds_run_rdma(bool leading)
{
    /* The server learns the client's address from its first message. */
    rds_exchange(leading, 1, 1);
    rds_rdma_round(leading, true);
    rds_rdma_round(leading, false);
}

static struct sockaddr_in rds_parse_address(const char *text, uint16_t port)
{
    struct sockaddr_in result = { AF_INET, htons(port) };

    if (!inet_aton(text, &result.sin_addr)) {
        errx(2, "'%s' is not an IPv4 address", text);
    }
    return result;
}

static void rds_open_socket(void)
{
    fd = socket(AF_RDS, SOCK_SEQPACKET, 0);
    if (fd < 0 && errno == EAFNOSUPPORT) {
        fd = socket(OFED_AF_RDS, SOCK_SEQPACKET, 0);
        level = OFED_SOL_RDS;
    }
    if (fd < 0) {
        err(1, "no RDS socket (is rds_rdma loaded, or rds on RHEL 5?)");
    }
}

static void rds_bind(const struct sockaddr_in *own)
{
    const int space = 2 * LARGEST;

    if (setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &space, sizeof(space)) ||
        setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &space, sizeof(space))) {
        err(1, "cannot size the socket's buffers");
    }
    if (bind(fd, (const struct sockaddr *)own, sizeof(*own))) {
        err(1, "cannot bind to %s", inet_ntoa(own->sin_addr));
    }
}

/*
 * Linux 3.6 mistakes the number of pages that it has pinned for an RDMA request
 * for an error, and returns it.  Probe for that with two requests in one
 * message: a kernel that gets past the first refuses the second, so nothing is
 * ever sent.
 */
static bool rds_probe_rdma_bug(struct sockaddr_in *own)
{
    struct rds_iovec local = { (uintptr_t)region, 1 };
    const struct rds_rdma_args args = {
        .remote_vec = { 0, 1 },
        .local_vec_addr = (uintptr_t)&local,
        .nr_local = 1,
    };
    Control control[2] = { { .space = { 0 } } };
    const struct msghdr message = {
        .msg_name = own, .msg_namelen = sizeof(*own),
        .msg_control = control, .msg_controllen = sizeof(control),
    };

    control[0].header.cmsg_level = level;
    control[0].header.cmsg_type = RDS_CMSG_RDMA_ARGS;
    control[0].header.cmsg_len = CMSG_LEN(sizeof(args));
    memcpy(CMSG_DATA(&control[0].header), &args, sizeof(args));
    control[1] = control[0];
    return sendmsg(fd, &message, 0) > 0;
}

/* Wait until the send queue is empty: closing the socket would cancel it. */
static void rds_linger(void)
{
    socklen_t size = 0;

    for (int ms = 0; ms < TIMEOUT_MS &&
         getsockopt(fd, level, RDS_INFO_SEND_MESSAGES, buffer, &size) < 0 &&
         errno == ENOSPC; ms += 10) {
        size = 0;
        usleep(10000);
    }
}

static void rds_print_counters(void)
{
    static struct rds_info_counter counters[256];
    socklen_t size = sizeof(counters);

    if (getsockopt(fd, level, RDS_INFO_COUNTERS, counters, &size) < 0) {
        err(1, "cannot read the counters");
    }
    for (size_t i = 0; i < size / sizeof(counters[0]); i++) {
        printf("%.32s %llu\n", (const char *)counters[i].name,
               (unsigned long long)counters[i].value);
    }
}

/* The peer needs no socket: its RDS acknowledges a message and drops it. */
static _Noreturn void rds_flood(size_t size)
{
    for (;; step++) {
        rds_send(region, size, 0, NULL, 0);
    }
}

static _Noreturn void rds_usage(void)
{
    fputs("usage: rds-test messages|rdma OWN-ADDRESS [SERVER-ADDRESS]\n"
          "       rds-test flood OWN-ADDRESS PEER-ADDRESS MESSAGE-SIZE\n"
          "       rds-test counters\n"
          "Without a server's address, it is the server.\n", stderr);
    exit(2);
}

int main(int argc, char **argv)
{
    const char *plan = argc == 3 || argc == 4 ? argv[1] : "";
    void (*run)(bool) = !strcmp(plan, "messages") ? rds_run_messages :
                        !strcmp(plan, "rdma") ? rds_run_rdma : NULL;
    bool client = argc >= 4, flood = argc == 5 && !strcmp(argv[1], "flood");
    struct sockaddr_in own;

    if (argc == 2 && !strcmp(argv[1], "counters")) {
        rds_open_socket();
        rds_print_counters();
        return 0;
    }
    if (!run && !flood) {
        rds_usage();
    }
    own = rds_parse_address(argv[2], client ? 0 : PORT);
    if (client) {
        peer = rds_parse_address(argv[3], PORT);
    }
    setlinebuf(stdout);
    rds_open_socket();
    rds_bind(&own);
    if (flood) {
        rds_flood(parse_number(argv[4], 1, LARGEST));
    }
    if (run == rds_run_rdma && rds_probe_rdma_bug(&own)) {
        errx(SKIPPED, "this kernel's RDS drops every RDMA request");
    }
    if (!client) {
        puts("listening");
    }
    run(client);
    run(!client);
    rds_linger();
    return 0;
}
