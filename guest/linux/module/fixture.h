/*
 * What the tests are built from: a PD, buffers, QPs and requests
 *
 * Whatever a function here makes is kept until the end of the test, and a
 * function that cannot make it ends the test.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef EHCA_TEST_FIXTURE_H
#define EHCA_TEST_FIXTURE_H

#include "runner.h"

enum {
    DEPTH = 8,
    CQ_DEPTH = 64,
    BUFFER_SIZE = 16384,
    MESSAGE_SIZE = 64,
    GRH_SIZE = 40,
    QKEY = 0x1234567,
    FIRST_PSN = 0x4321,
    /* The adapter's smallest page */
    SMALL_PAGE = 4096,
    /* Bits of qp_type; see internal_create_qp */
    LOW_LATENCY = 0x80,
    LOW_LATENCY_CQES = 0x60,
    READ_WRITE = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE |
                 IB_ACCESS_REMOTE_READ,
};

typedef struct Rig {
    /* The tests use the first adapter. */
    struct ib_device *device, *second_device;
    struct ib_device_attr attr;
    struct ib_pd *pd;
    /* The DMA region, with READ_WRITE */
    struct ib_mr *mr;
} Rig;

extern Rig rig;

void rig_open(void);
u16 port_lid(u8 port);
union ib_gid port_gid(u8 port);

Destructor destroy_ah, destroy_cq, destroy_fmr, destroy_mr, destroy_mw,
           destroy_pd, destroy_qp, destroy_srq;

/* Zeroed, physically contiguous memory, aligned to its size */
typedef struct Buffer {
    u8 *data;
    size_t size;
    u64 dma, physical;
} Buffer;

Buffer *new_buffer(size_t size);
/* The bytes of one endless pattern, from @position on */
void fill_pattern(u8 *data, size_t length, u32 position);
int has_pattern(const u8 *data, size_t length, u32 position);

typedef struct Endpoint Endpoint;

struct Endpoint {
    struct ib_qp *qp;
    struct ib_cq *send_cq, *recv_cq;
    struct ib_qp_cap cap;
    u8 port;
    Buffer *buffer;
    Endpoint *peer;
    /* For UD, the way to the peer */
    struct ib_ah *ah;
    /* The IDs of the last requests, which count from 1 */
    u64 sends, receives;
    /* A bit for each ib_event_type of the QP and its own CQs */
    unsigned long events;
    /* Calls of the completion handler of its own CQs */
    atomic_t wakeups;
};

struct ib_qp_init_attr qp_init(int type);
/* In RESET.  It gets a CQ of its own for each that @init lacks. */
Endpoint *new_endpoint(u8 port, struct ib_qp_init_attr init);
/* Make two endpoints peers, and return the first. */
Endpoint *pair_up(Endpoint *e, Endpoint *peer);
/* The same, and move both to RTS */
Endpoint *connect_pair(Endpoint *e, Endpoint *peer);
/* An endpoint on port 1, connected to one on port 2 */
Endpoint *new_pair(int type);

struct ib_ah_attr path_between(u8 from, u8 to);
void add_grh(struct ib_ah_attr *path, union ib_gid destination);
/* The attributes of all the moves from RESET to RTS */
struct ib_qp_attr connection_of(const Endpoint *e);
/* Those that the move to INIT, RTR or RTS requires */
int required_mask(const Endpoint *e, enum ib_qp_state state);
/* Make the moves from @first to @last, among INIT, RTR and RTS. */
void bring_up(Endpoint *e, struct ib_qp_attr attr, enum ib_qp_state first,
              enum ib_qp_state last);
/* A move with no other attribute */
int move_to(Endpoint *e, enum ib_qp_state state);
struct ib_qp_attr attributes_of(Endpoint *e);
enum ib_qp_state state_of(Endpoint *e);
int await_event(Endpoint *e, enum ib_event_type event);

typedef struct Request {
    SendWr send;
    /* The request's list, unless send.wr.sg_list is set */
    struct ib_sge sge;
} Request;

struct ib_sge sge_of(const Endpoint *e, size_t offset, u32 length);
/* Signalled, between the starts of the two endpoints' buffers */
Request request_of(Endpoint *e, enum ib_wr_opcode opcode, u32 length);
int post_request(Endpoint *e, Request *request);
int post_send(Endpoint *e, enum ib_wr_opcode opcode);
/* An RDMA write with a wrong R_Key, and a send with a wrong L_Key */
int post_bad_write(Endpoint *e);
int post_bad_send(Endpoint *e);
/* For the endpoint's whole buffer, on its SRQ if it has one */
int post_receive(Endpoint *e);
void post_receives(Endpoint *e, int count);

/* These wait for a completion. */
struct ib_wc next_wc(struct ib_cq *cq);
#define COMPLETES(cq, id, status) \
    check_completion(__FILE__, __LINE__, cq, id, status)
int check_completion(const char *file, int line, struct ib_cq *cq, u64 id,
                     enum ib_wc_status status);
/* Post a request, and return the status that it completes with. */
enum ib_wc_status carry_out(Endpoint *e, Request *request);
/* Poll once. */
int is_empty(struct ib_cq *cq);
/* Send a message to the peer; whether its data and completions are right. */
int delivers(Endpoint *e);

/*
 * RDMA on a connection of its own, which a refusal ends.  The data is the
 * pattern from @position on.  These give the status, or WRONG_DATA.
 */
enum { WRONG_DATA = -1 };
int remote_read(u32 rkey, u64 address, u32 length, u32 position);
int remote_write(u32 rkey, u64 address, u32 length, u32 position);

#endif
