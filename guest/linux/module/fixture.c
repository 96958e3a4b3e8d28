/*
 * What the tests are built from: a PD, buffers, QPs and requests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

#define GSI_QKEY 0x80010000

enum {
    RETRY_FOR_EVER = 7,
    RNR_TIMER_10_MS = 20,
};

Rig rig;

int destroy_ah(void *ah)
{
    return ib_destroy_ah(ah);
}

int destroy_cq(void *cq)
{
    return ib_destroy_cq(cq);
}

int destroy_fmr(void *fmr)
{
    return ib_dealloc_fmr(fmr);
}

int destroy_mr(void *mr)
{
    return ib_dereg_mr(mr);
}

int destroy_mw(void *mw)
{
    return ib_dealloc_mw(mw);
}

/* From Linux 4.3 on, the verb has no result. */
int destroy_pd(void *pd)
{
    ib_dealloc_pd(pd);
    return 0;
}

int destroy_qp(void *qp)
{
    return ib_destroy_qp(qp);
}

int destroy_srq(void *srq)
{
    return ib_destroy_srq(srq);
}

static int destroy_memory(void *memory)
{
    kfree(memory);
    return 0;
}

void rig_open(void)
{
    MUST(EQUAL(ib_query_device(rig.device, &rig.attr), 0));
    rig.pd = KEEP(ib_alloc_pd(rig.device), destroy_pd);
    rig.mr = KEEP(ib_get_dma_mr(rig.pd, READ_WRITE), destroy_mr);
}

u16 port_lid(u8 port)
{
    struct ib_port_attr attr;

    MUST(EQUAL(ib_query_port(rig.device, port, &attr), 0));
    return attr.lid;
}

union ib_gid port_gid(u8 port)
{
    union ib_gid gid;

    MUST(EQUAL(rig.device->query_gid(rig.device, port, 0, &gid), 0));
    return gid;
}

static int destroy_buffer(void *object)
{
    Buffer *buffer = object;

    ib_dma_unmap_single(rig.device, buffer->dma, buffer->size,
                        DMA_BIDIRECTIONAL);
    free_pages((unsigned long)buffer->data, get_order(buffer->size));
    return 0;
}

Buffer *new_buffer(size_t size)
{
    Buffer *buffer = KEEP(kzalloc(sizeof(*buffer), GFP_KERNEL), destroy_memory);

    buffer->data = (u8 *)__get_free_pages(GFP_KERNEL | __GFP_ZERO,
                                          get_order(size));
    MUST(CLAIM(buffer->data, "there is no memory for %zu bytes", size));
    buffer->size = size;
    buffer->physical = __pa(buffer->data);
    buffer->dma = ib_dma_map_single(rig.device, buffer->data, size,
                                    DMA_BIDIRECTIONAL);
    return KEEP(buffer, destroy_buffer);
}

static u8 pattern_byte(u32 position)
{
    u32 mixed = (position + 1) * 0x9e3779b1;

    return (mixed ^ mixed >> 15) * 0x85ebca6b >> 24;
}

void fill_pattern(u8 *data, size_t length, u32 position)
{
    while (length--) {
        *data++ = pattern_byte(position++);
    }
}

int has_pattern(const u8 *data, size_t length, u32 position)
{
    while (length && *data++ == pattern_byte(position++)) {
        length--;
    }
    return !length;
}

static void endpoint_woken(struct ib_cq *cq, void *context)
{
    Endpoint *e = context;

    atomic_inc(&e->wakeups);
}

static void endpoint_event(struct ib_event *event, void *context)
{
    Endpoint *e = context;

    set_bit(event->event, &e->events);
}

struct ib_qp_init_attr qp_init(int type)
{
    struct ib_qp_init_attr init = {
        .cap = { .max_send_wr = DEPTH, .max_recv_wr = DEPTH,
                 .max_send_sge = 1, .max_recv_sge = 1 },
        .sq_sig_type = IB_SIGNAL_REQ_WR,
        .qp_type = type,
    };

    return init;
}

static struct ib_cq *endpoint_cq(Endpoint *e, int requests)
{
    return KEEP(create_cq(rig.device, CQ_DEPTH + requests, endpoint_woken,
                          endpoint_event, e), destroy_cq);
}

Endpoint *new_endpoint(u8 port, struct ib_qp_init_attr init)
{
    Endpoint *e = KEEP(kzalloc(sizeof(*e), GFP_KERNEL), destroy_memory);

    e->port = init.port_num = port;
    e->buffer = new_buffer(BUFFER_SIZE);
    init.send_cq = init.send_cq ?: endpoint_cq(e, init.cap.max_send_wr);
    init.recv_cq = init.recv_cq ?: endpoint_cq(e, init.cap.max_recv_wr);
    init.event_handler = init.event_handler ?: endpoint_event;
    init.qp_context = e;
    e->qp = KEEP(ib_create_qp(rig.pd, &init), destroy_qp);
    e->send_cq = init.send_cq;
    e->recv_cq = init.recv_cq;
    e->cap = init.cap;
    return e;
}

struct ib_ah_attr path_between(u8 from, u8 to)
{
    struct ib_ah_attr path = { .dlid = port_lid(to), .port_num = from };

    return path;
}

void add_grh(struct ib_ah_attr *path, union ib_gid destination)
{
    path->ah_flags = IB_AH_GRH;
    path->grh.dgid = destination;
    /* The address vector of a datagram has 19 bits for this. */
    path->grh.flow_label = 0x5bcde;
    path->grh.hop_limit = 0x21;
    path->grh.traffic_class = 0x43;
}

static int is_datagram(const Endpoint *e)
{
    return e->qp->qp_type != IB_QPT_RC && e->qp->qp_type != IB_QPT_UC;
}

static u32 qkey_of(const Endpoint *e)
{
    return e->qp->qp_type == IB_QPT_GSI ? GSI_QKEY : QKEY;
}

struct ib_qp_attr connection_of(const Endpoint *e)
{
    const Endpoint *peer = e->peer ?: e;
    struct ib_qp_attr attr = {
        .port_num = e->port,
        .qkey = qkey_of(e),
        .qp_access_flags = IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ,
        .path_mtu = IB_MTU_1024,
        .dest_qp_num = peer->qp->qp_num,
        .ah_attr = path_between(e->port, peer->port),
        .rq_psn = FIRST_PSN,
        .sq_psn = FIRST_PSN,
        .max_rd_atomic = 2,
        .max_dest_rd_atomic = 2,
        .min_rnr_timer = RNR_TIMER_10_MS,
        .rnr_retry = RETRY_FOR_EVER,
    };

    return attr;
}

int required_mask(const Endpoint *e, enum ib_qp_state state)
{
    int reliable = e->qp->qp_type == IB_QPT_RC, mask = IB_QP_STATE;

    if (state == IB_QPS_INIT) {
        mask |= IB_QP_PKEY_INDEX |
                (is_datagram(e) ? IB_QP_QKEY : IB_QP_ACCESS_FLAGS) |
                (e->qp->qp_type > IB_QPT_GSI ? IB_QP_PORT : 0);
    } else if (state == IB_QPS_RTS) {
        mask |= IB_QP_SQ_PSN |
                (reliable ? IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
                            IB_QP_MAX_QP_RD_ATOMIC : 0);
    } else if (!is_datagram(e)) {
        mask |= IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
                (reliable ? IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER : 0);
    }
    return mask;
}

void bring_up(Endpoint *e, struct ib_qp_attr attr, enum ib_qp_state first,
              enum ib_qp_state last)
{
    for (attr.qp_state = first; attr.qp_state <= last; attr.qp_state++) {
        int error = ib_modify_qp(e->qp, &attr, required_mask(e, attr.qp_state));

        MUST(CLAIM(!error, "the move to state %d has failed with %d",
                   attr.qp_state, error));
    }
}

static void aim_at(Endpoint *e, Endpoint *peer)
{
    e->peer = peer;
    if (is_datagram(e)) {
        struct ib_ah_attr path = path_between(e->port, peer->port);

        e->ah = KEEP(ib_create_ah(rig.pd, &path), destroy_ah);
    }
}

Endpoint *pair_up(Endpoint *e, Endpoint *peer)
{
    aim_at(e, peer);
    aim_at(peer, e);
    return e;
}

Endpoint *connect_pair(Endpoint *e, Endpoint *peer)
{
    pair_up(e, peer);
    bring_up(e, connection_of(e), IB_QPS_INIT, IB_QPS_RTS);
    bring_up(peer, connection_of(peer), IB_QPS_INIT, IB_QPS_RTS);
    return e;
}

Endpoint *new_pair(int type)
{
    Endpoint *peer = new_endpoint(2, qp_init(type));

    return connect_pair(new_endpoint(1, qp_init(type)), peer);
}

int move_to(Endpoint *e, enum ib_qp_state state)
{
    struct ib_qp_attr attr = { .qp_state = state };

    return ib_modify_qp(e->qp, &attr, IB_QP_STATE);
}

struct ib_qp_attr attributes_of(Endpoint *e)
{
    struct ib_qp_attr attr = { };
    struct ib_qp_init_attr init;

    MUST(EQUAL(ib_query_qp(e->qp, &attr, 0, &init), 0));
    return attr;
}

enum ib_qp_state state_of(Endpoint *e)
{
    return attributes_of(e).qp_state;
}

int await_event(Endpoint *e, enum ib_event_type event)
{
    return EVENTUALLY(test_and_clear_bit(event, &e->events));
}

struct ib_sge sge_of(const Endpoint *e, size_t offset, u32 length)
{
    struct ib_sge sge = { e->buffer->dma + offset, length, rig.mr->lkey };

    return sge;
}

Request request_of(Endpoint *e, enum ib_wr_opcode opcode, u32 length)
{
    Request request;

    memset(&request, 0, sizeof(request));
    request.sge = sge_of(e, 0, length);
    request.send.wr.wr_id = ++e->sends;
    request.send.wr.num_sge = 1;
    request.send.wr.opcode = opcode;
    request.send.wr.send_flags = IB_SEND_SIGNALED;
    if (is_datagram(e)) {
        UD_PART(&request.send).ah = e->ah;
        UD_PART(&request.send).remote_qpn = e->peer->qp->qp_num;
        UD_PART(&request.send).remote_qkey = qkey_of(e->peer);
    } else {
        RDMA_PART(&request.send).remote_addr = e->peer->buffer->dma;
        RDMA_PART(&request.send).rkey = rig.mr->rkey;
    }
    return request;
}

int post_request(Endpoint *e, Request *request)
{
    SendWr send = request->send;
    struct ib_send_wr *bad;

    send.wr.sg_list = send.wr.sg_list ?: &request->sge;
    return ib_post_send(e->qp, &send.wr, &bad);
}

int post_send(Endpoint *e, enum ib_wr_opcode opcode)
{
    Request request = request_of(e, opcode, MESSAGE_SIZE);

    return post_request(e, &request);
}

int post_bad_write(Endpoint *e)
{
    Request request = request_of(e, IB_WR_RDMA_WRITE, MESSAGE_SIZE);

    RDMA_PART(&request.send).rkey = ~rig.mr->rkey;
    return post_request(e, &request);
}

int post_bad_send(Endpoint *e)
{
    Request request = request_of(e, IB_WR_SEND, MESSAGE_SIZE);

    request.sge.lkey = ~rig.mr->lkey;
    return post_request(e, &request);
}

int post_receive(Endpoint *e)
{
    struct ib_sge sge = sge_of(e, 0, BUFFER_SIZE);
    struct ib_recv_wr wr = {
        .wr_id = ++e->receives, .sg_list = &sge, .num_sge = 1,
    }, *bad;

    return e->qp->srq ? ib_post_srq_recv(e->qp->srq, &wr, &bad) :
                        ib_post_recv(e->qp, &wr, &bad);
}

void post_receives(Endpoint *e, int count)
{
    while (count--) {
        MUST(EQUAL(post_receive(e), 0));
    }
}

struct ib_wc next_wc(struct ib_cq *cq)
{
    struct ib_wc wc = { };

    MUST(CLAIM(EVENTUALLY(ib_poll_cq(cq, 1, &wc) == 1), "no completion came"));
    return wc;
}

int check_completion(const char *file, int line, struct ib_cq *cq, u64 id,
                     enum ib_wc_status status)
{
    struct ib_wc wc = { };

    MUST(check_claim(file, line, EVENTUALLY(ib_poll_cq(cq, 1, &wc) == 1),
                     "request %ld did not complete", (long)id));
    return check_claim(file, line, wc.wr_id == id && wc.status == status,
                       "request %ld completed with status %d, not %ld with %d",
                       (long)wc.wr_id, wc.status, (long)id, status);
}

enum ib_wc_status carry_out(Endpoint *e, Request *request)
{
    struct ib_wc wc;

    MUST(EQUAL(post_request(e, request), 0));
    wc = next_wc(e->send_cq);
    EQUAL(wc.wr_id, request->send.wr.wr_id);
    return wc.status;
}

int is_empty(struct ib_cq *cq)
{
    struct ib_wc wc;

    return ib_poll_cq(cq, 1, &wc) == 0;
}

int delivers(Endpoint *e)
{
    Request request = request_of(e, IB_WR_SEND, MESSAGE_SIZE);
    u32 offset = is_datagram(e) ? GRH_SIZE : 0;
    struct ib_wc wc;

    fill_pattern(e->buffer->data, MESSAGE_SIZE, e->sends);
    post_receives(e->peer, 1);
    if (!EQUAL(carry_out(e, &request), IB_WC_SUCCESS)) {
        return 0;
    }
    wc = next_wc(e->peer->recv_cq);
    return EQUAL(wc.status, IB_WC_SUCCESS) &&
           EQUAL(wc.wr_id, e->peer->receives) &&
           EQUAL(wc.byte_len, offset + MESSAGE_SIZE) &&
           has_pattern(e->peer->buffer->data + offset, MESSAGE_SIZE, e->sends);
}

static int remote_access(enum ib_wr_opcode opcode, u32 rkey, u64 address,
                         u32 length, u32 position)
{
    Endpoint *e = new_pair(IB_QPT_RC);
    Buffer *local = new_buffer(length);
    Request request = request_of(e, opcode, length);
    enum ib_wc_status status;

    if (opcode == IB_WR_RDMA_WRITE) {
        fill_pattern(local->data, length, position);
    }
    request.sge.addr = local->dma;
    RDMA_PART(&request.send).remote_addr = address;
    RDMA_PART(&request.send).rkey = rkey;
    status = carry_out(e, &request);
    if (status != IB_WC_SUCCESS) {
        CHECK(await_event(e->peer, IB_EVENT_QP_FATAL));
        return status;
    }
    return has_pattern(local->data, length, position) ? 0 : WRONG_DATA;
}

int remote_read(u32 rkey, u64 address, u32 length, u32 position)
{
    return remote_access(IB_WR_RDMA_READ, rkey, address, length, position);
}

int remote_write(u32 rkey, u64 address, u32 length, u32 position)
{
    return remote_access(IB_WR_RDMA_WRITE, rkey, address, length, position);
}
