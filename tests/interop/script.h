/*
 * One case of traffic between two InfiniBand stacks
 *
 * Both ends run script.c, each on its own verbs: guest.c on an eHCA, and
 * verbs-peer.c on libibverbs.  The two differ in byte order.  The client sends
 * the case to the server; tests/functional/interop.py has the cases.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SCRIPT_H
#define SCRIPT_H

#include <stdbool.h>
#include <stdint.h>

#define SCRIPT_QKEY 0x11111111
#define SCRIPT_GRH 40
#define SCRIPT_DEPTH 15
#define SCRIPT_SLOT (128 * 1024)
#define SCRIPT_MAX_LENGTH (SCRIPT_SLOT - 64)
#define SCRIPT_MEMORY (9 * SCRIPT_SLOT)
#define SCRIPT_RNR_TIMER 18     /* 5 ms */

/* Every connection's PSNs wrap. */
#define SCRIPT_PSN 0xfffffa

/* The fields of a GRH in the traffic under test */
#define SCRIPT_TRAFFIC_CLASS 0x48
#define SCRIPT_FLOW_LABEL 0x12345
#define SCRIPT_HOP_LIMIT 64
#define SCRIPT_MGID_PREFIX UINT64_C(0xff12000000000000)
#define SCRIPT_MGID_ID UINT64_C(0x74657374)

typedef enum Service { RC, UC, UD } Service;
typedef enum Verb { DO_SEND, DO_WRITE, DO_READ, DO_ADD, DO_SWAP } Verb;

typedef enum Variant {
    PLAIN, LATE_RECEIVE, ROOMY_RECEIVE,
    /* The variants below make one request, and report how it has ended. */
    NO_RECEIVE, SHORT_RECEIVE, WRONG_KEY, NO_RIGHT, PAST_END, MISALIGNED,
    WITHOUT_GRH, WITH_GRH, OTHER_GID,
} Variant;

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
    NO_COMPLETION = STATUS_COUNT,
} Status;

/* All fields of a control message are 64 bits wide. */

typedef struct Case {
    uint64_t service, verb, variant;
    uint64_t immediate, grh, multicast;
    uint64_t mtu;               /* in bytes */
    uint64_t length;            /* of every message, or 0 for a mix */
    uint64_t timeout;           /* for ACKs, and for UC and UD packets */
    uint64_t rounds;            /* 0 ends the server */
    uint64_t client_requests;
} Case;

/* What the other end needs to connect.  Both keys are for the same memory. */
typedef struct QpInfo {
    uint64_t qpn, address, key, local_only_key;
} QpInfo;

typedef struct Outcome {
    uint64_t request, receive;  /* Status */
    uint64_t requester_runs, responder_runs;    /* the QP is still in RTS */
    uint64_t excess;            /* of each receive's length over its message */
} Outcome;

typedef union Message {
    Case test;
    QpInfo qp;
    Outcome outcome;
    uint64_t words[sizeof(Case) / sizeof(uint64_t)];
} Message;

typedef struct Link {
    uint32_t qpn;
    uint8_t mtu, timeout, rnr_retries;
    bool grh, multicast, requests;
    uint8_t gid_error;          /* is XORed into the other end's GID */
} Link;

typedef struct Request {
    Verb verb;
    uint32_t offset, length;
    bool has_immediate, solicited;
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

/* Run a case with the server.  Wrong data at either end ends its program. */
Outcome script_run(const Case *test);

/* Run clients' cases, until one has no rounds. */
void script_serve(void);

/* Each end provides these functions, which end the program on any failure. */

__attribute__((format(printf, 1, 2), noreturn))
void fail(const char *format, ...);

/* SCRIPT_MEMORY bytes, aligned for atomics */
void side_load(uint32_t offset, void *data, uint32_t length);
void side_store(uint32_t offset, const void *data, uint32_t length);

/* Control messages, over a UD QP.  A server answers the latest sender. */
void side_send_message(const Message *message);
void side_receive_message(Message *message);

/* The QP under test; only one is open at a time. */
QpInfo side_open(Service service);
void side_connect(const Link *link);
void side_close(void);
bool side_is_in_rts(void);

void side_post(const Request *request);
void side_post_receive(uint32_t offset, uint32_t length);

/* Checks a datagram's sender.  The status is NO_COMPLETION if there is none. */
Completion side_poll(bool receive);
void side_sleep(unsigned ms);

#endif
