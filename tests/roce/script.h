/*
 * The exchange between an eHCA guest and a RoCE peer
 *
 * Both run script.c, each on its own verbs: the guest on guest.c, and the peer
 * on roce-peer.c.  The two differ in byte order.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ROCE_SCRIPT_H
#define ROCE_SCRIPT_H

#include <stdbool.h>
#include <stdint.h>

#define SCRIPT_QKEY 0x11111111
#define SCRIPT_GRH 40
#define SCRIPT_DEPTH 15
#define SCRIPT_MEMORY (320 * 1024)
#define SCRIPT_TIMEOUT_S 120

/* Every connection's PSNs wrap. */
#define SCRIPT_PSN 0xfffffa

/* The test drops some of the packets that have this traffic class. */
#define SCRIPT_LOSSY_CLASS 0x20

typedef enum Side { SIDE_EHCA, SIDE_PEER } Side;
typedef enum Service { RC, UC, UD } Service;
typedef enum Verb { DO_SEND, DO_WRITE, DO_READ, DO_ADD, DO_SWAP } Verb;

typedef enum Status {
    DONE,
    FLUSHED,
    LOCAL_LENGTH,
    LOCAL_OPERATION,
    REMOTE_INVALID,
    REMOTE_ACCESS,
    REMOTE_OPERATION,
    RNR_EXCEEDED,
    RETRIES_EXCEEDED,
    STATUS_COUNT,
} Status;

/* What the peer needs to connect.  Both keys are for the same memory. */
typedef struct QpInfo {
    uint64_t qpn, address, key, local_only_key;
} QpInfo;

typedef struct Link {
    uint32_t qpn;
    uint8_t mtu, timeout, rnr_retries, traffic_class;
} Link;

typedef struct Request {
    Verb verb;
    uint32_t offset, length;
    bool has_immediate;
    uint32_t immediate;
    uint64_t address;
    uint32_t key;
    uint64_t compare_add, swap;
} Request;

/* A request's offset is also its id. */
typedef struct Completion {
    Status status;
    uint32_t offset, length;
    bool has_immediate;
    uint32_t immediate;
} Completion;

void run_script(Side side);

/* Each end provides these functions, which end the program on any failure. */

__attribute__((noreturn)) void side_fail(const char *name, const char *what,
                                         uint64_t got, uint64_t expected);
void side_passed(const char *name, const char *direction);

/* SCRIPT_MEMORY bytes, aligned for atomics */
void side_load(uint32_t offset, void *data, uint32_t length);
void side_store(uint32_t offset, const void *data, uint32_t length);

/* Control messages, over a UD QP that stays open.  The guest sends first. */
void side_send_info(const uint8_t message[sizeof(QpInfo)]);
void side_receive_info(uint8_t message[sizeof(QpInfo)]);

/* The QP under test; only one is open at a time. */
QpInfo side_open(Service service);
void side_connect(const Link *link);
void side_close(void);
bool side_is_in_rts(void);

void side_post(const Request *request);
void side_post_receive(uint32_t offset, uint32_t length);
Completion side_wait(bool receive);
void side_sleep(unsigned ms);

#endif
