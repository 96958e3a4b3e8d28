/*
 * Work requests: each opcode, lists, refusals and errors
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

#define WIDE_ID 0xfedcba9876543210UL

enum { IMMEDIATE_VALUE = 0x12345678 };

static int has_immediate(enum ib_wr_opcode opcode)
{
    return opcode == IB_WR_SEND_WITH_IMM || opcode == IB_WR_RDMA_WRITE_WITH_IMM;
}

static void check_opcode(Endpoint *e, enum ib_wr_opcode opcode, u32 length)
{
    int is_send = opcode == IB_WR_SEND || opcode == IB_WR_SEND_WITH_IMM;
    int is_read = opcode == IB_WR_RDMA_READ;
    u32 offset = e->qp->qp_type == IB_QPT_UD ? GRH_SIZE : 0;
    Buffer *from = (is_read ? e->peer : e)->buffer;
    Buffer *to = (is_read ? e : e->peer)->buffer;
    Request request = request_of(e, opcode, length);
    struct ib_wc wc;

    about("type %d, opcode %d, %u bytes", e->qp->qp_type, opcode, length);
    fill_pattern(from->data, BUFFER_SIZE, e->sends);
    memset(to->data, 0, BUFFER_SIZE);
    post_receives(e->peer, is_send || has_immediate(opcode));
    request.send.wr.wr_id = WIDE_ID;
    request.send.wr.num_sge = length > 0;
    request.send.wr.send_flags |= IB_SEND_FENCE;
    IMMEDIATE(&request.send.wr) = cpu_to_be32(IMMEDIATE_VALUE);
    EQUAL(post_request(e, &request), 0);

    wc = next_wc(e->send_cq);
    EQUAL(wc.status, IB_WC_SUCCESS);
    EQUAL(wc.wr_id, WIDE_ID);
    EQUAL(wc.opcode, is_send ? IB_WC_SEND :
                     is_read ? IB_WC_RDMA_READ : IB_WC_RDMA_WRITE);
    if (is_send || has_immediate(opcode)) {
        wc = next_wc(e->peer->recv_cq);
        EQUAL(wc.status, IB_WC_SUCCESS);
        EQUAL(wc.wr_id, e->peer->receives);
        EQUAL(wc.opcode, is_send ? IB_WC_RECV : IB_WC_RECV_RDMA_WITH_IMM);
        EQUAL(wc.byte_len, offset + length);
        CHECK(!has_immediate(opcode) ||
              be32_to_cpu(IMMEDIATE(&wc)) == IMMEDIATE_VALUE);
    }
    CHECK(EVENTUALLY(has_pattern(to->data + offset, length, e->sends)));
    EQUAL(to->data[offset + length], 0);
    CHECK(is_empty(e->peer->recv_cq));
}

static void test_opcodes(void)
{
    /* UD has the first two, and UC the first four. */
    static const enum ib_wr_opcode opcodes[] = {
        IB_WR_SEND, IB_WR_SEND_WITH_IMM, IB_WR_RDMA_WRITE,
        IB_WR_RDMA_WRITE_WITH_IMM, IB_WR_RDMA_READ,
    };
    static const struct {
        int type, opcodes;
        u32 longest;
    } services[] = {
        { IB_QPT_RC, 5, 10001 }, { IB_QPT_UC, 4, 10001 },
        { IB_QPT_UD, 2, 2048 },
    };
    int i, j;

    for (i = 0; i < ARRAY_SIZE(services); i++) {
        Endpoint *e = new_pair(services[i].type);

        for (j = 0; j < services[i].opcodes; j++) {
            check_opcode(e, opcodes[j], 0);
            check_opcode(e, opcodes[j], 1);
            check_opcode(e, opcodes[j], services[i].longest);
        }
    }
}

static void test_completion_flags(void)
{
    Endpoint *e = new_pair(IB_QPT_UD);
    struct ib_ah_attr path = path_between(1, 2);
    int flags[3];

    post_receives(e->peer, 3);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    EQUAL(post_send(e, IB_WR_SEND_WITH_IMM), 0);
    add_grh(&path, port_gid(2));
    e->ah = KEEP(ib_create_ah(rig.pd, &path), destroy_ah);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    flags[0] = next_wc(e->peer->recv_cq).wc_flags;
    flags[1] = next_wc(e->peer->recv_cq).wc_flags;
    flags[2] = next_wc(e->peer->recv_cq).wc_flags;
    CLAIM(!flags[0] && flags[1] == IB_WC_WITH_IMM && flags[2] == IB_WC_GRH,
          "the flags of a plain, an immediate and a global datagram are "
          "0x%x, 0x%x and 0x%x", flags[0], flags[1], flags[2]);
}

/* Gather pieces of 7 bytes, and scatter them in pieces of 8, both reversed. */
static void check_sge_lists(int type, int count)
{
    static struct ib_sge gather[252], scatter[252];
    struct ib_qp_init_attr init = qp_init(type);
    u32 offset = type == IB_QPT_UD ? GRH_SIZE : 0, length = 7 * count, i;
    struct ib_recv_wr receive = { .wr_id = 1, .sg_list = scatter }, *bad;
    Request request;
    Endpoint *e;
    int wrong = 0;

    about("type %d, %d SGEs", type, count);
    init.cap.max_send_sge = init.cap.max_recv_sge = count;
    e = new_endpoint(1, init);
    connect_pair(e, new_endpoint(2, init));
    for (i = 0; i < count; i++) {
        gather[i] = sge_of(e, 16 * (count - i), 7);
        fill_pattern(e->buffer->data + 16 * (count - i), 7, 7 * i);
        scatter[i] = sge_of(e->peer, 16 * (count - i), 8);
    }
    receive.num_sge = count;
    EQUAL(ib_post_recv(e->peer->qp, &receive, &bad), 0);
    request = request_of(e, IB_WR_SEND, 0);
    request.send.wr.sg_list = gather;
    request.send.wr.num_sge = count;
    EQUAL(carry_out(e, &request), IB_WC_SUCCESS);
    EQUAL(next_wc(e->peer->recv_cq).byte_len, offset + length);
    for (i = offset; i < offset + length; i++) {
        wrong += !has_pattern(e->peer->buffer->data + 16 * (count - i / 8) +
                              i % 8, 1, i - offset);
    }
    EQUAL(wrong, 0);
}

static void test_sge_lists(void)
{
    check_sge_lists(IB_QPT_RC, 4);
    check_sge_lists(IB_QPT_RC, 252);
    check_sge_lists(IB_QPT_UC, 5);
    check_sge_lists(IB_QPT_UD, 250);
}

/* Post @count requests as one list; *@refused is the index of the bad one. */
static int post_list(Endpoint *e, Request *list, int count, int *refused)
{
    struct ib_send_wr *bad = NULL;
    int i, error;

    for (i = 0; i < count; i++) {
        list[i].send.wr.sg_list = &list[i].sge;
        list[i].send.wr.next = i + 1 < count ? &list[i + 1].send.wr : NULL;
    }
    error = ib_post_send(e->qp, &list[0].send.wr, &bad);
    *refused = bad ? container_of(bad, Request, send.wr) - list : -1;
    return error;
}

static void test_signalling(void)
{
    struct ib_qp_init_attr init = qp_init(IB_QPT_RC);
    Request list[3];
    int all, i, refused;

    for (all = 0; all < 2; all++) {
        Endpoint *e;

        init.sq_sig_type = all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR;
        e = new_endpoint(1, init);
        connect_pair(e, new_endpoint(2, init));
        post_receives(e->peer, 3);
        for (i = 0; i < 3; i++) {
            list[i] = request_of(e, IB_WR_SEND, 10 + i);
            list[i].send.wr.send_flags = i == 2 ? IB_SEND_SIGNALED : 0;
        }
        EQUAL(post_list(e, list, 3, &refused), 0);
        for (i = 0; i < 3; i++) {
            EQUAL(next_wc(e->peer->recv_cq).byte_len, 10 + i);
            if (all || i == 2) {
                COMPLETES(e->send_cq, i + 1, IB_WC_SUCCESS);
            }
        }
    }
}

/* A Q_Key with its top bit set stands for the sender's own. */
static void test_own_qkey(void)
{
    Endpoint *e = new_pair(IB_QPT_UD);
    Request request = request_of(e, IB_WR_SEND, MESSAGE_SIZE);

    post_receives(e->peer, 1);
    UD_PART(&request.send).remote_qkey = 0x80000000;
    EQUAL(carry_out(e, &request), IB_WC_SUCCESS);
    COMPLETES(e->peer->recv_cq, 1, IB_WC_SUCCESS);
}

/*
 * Two million packets after an RDMA read, ehca_post_send adds an empty read of
 * its own.  It counts the packets as they are posted, so those of a request
 * that never leaves will do.
 */
static void test_hidden_read(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);
    Request request = request_of(e, IB_WR_RDMA_READ, MESSAGE_SIZE);
    u32 count = e->cap.max_send_wr + 4, i;

    EQUAL(carry_out(e, &request), IB_WC_SUCCESS);
    EQUAL(move_to(e, IB_QPS_SQD), 0);
    CHECK(await_event(e, IB_EVENT_SQ_DRAINED));
    request = request_of(e, IB_WR_RDMA_WRITE, 1U << 31);
    EQUAL(post_request(e, &request), 0);
    EQUAL(move_to(e, IB_QPS_RESET), 0);
    EQUAL(move_to(e->peer, IB_QPS_RESET), 0);
    connect_pair(e, e->peer);
    for (i = 0; i < count; i++) {
        CHECK(delivers(e));
    }
    CHECK(is_empty(e->send_cq));
    EQUAL(attributes_of(e->peer).rq_psn, FIRST_PSN + count + 1);
}

static void test_bad_requests(void)
{
    Endpoint *e = new_pair(IB_QPT_RC), *ud = new_pair(IB_QPT_UD);
    Endpoint *early = new_endpoint(1, qp_init(IB_QPT_RC));
    struct ib_recv_wr receive = { .num_sge = e->cap.max_recv_sge + 1 };
    struct ib_recv_wr *bad = NULL;
    Request request = request_of(e, IB_WR_SEND, MESSAGE_SIZE);
    int refused;

    request.send.wr.num_sge = e->cap.max_send_sge + 1;
    EQUAL(post_list(e, &request, 1, &refused), -EINVAL);
    EQUAL(refused, 0);
    request.send.wr.num_sge = -1;
    EQUAL(post_request(e, &request), -EINVAL);
    /* ehca_write_swqe has no atomics. */
    EQUAL(post_send(e, IB_WR_ATOMIC_CMP_AND_SWP), -EINVAL);
    EQUAL(post_send(e, IB_WR_ATOMIC_FETCH_AND_ADD), -EINVAL);
    EQUAL(ib_post_recv(e->qp, &receive, &bad), -EINVAL);
    CHECK(bad == &receive);
    CHECK(delivers(e) && delivers(e->peer));

    request = request_of(ud, IB_WR_SEND, MESSAGE_SIZE);
    UD_PART(&request.send).remote_qpn = 0;
    EQUAL(post_request(ud, &request), -EINVAL);
    request = request_of(ud, IB_WR_SEND, MESSAGE_SIZE);
    UD_PART(&request.send).ah = NULL;
    EQUAL(post_request(ud, &request), -EINVAL);
    CHECK(delivers(ud));

    EQUAL(post_receive(early), -EINVAL);
    pair_up(early, e);
    bring_up(early, connection_of(early), IB_QPS_INIT, IB_QPS_RTR);
    EQUAL(post_send(early, IB_WR_SEND), -EINVAL);
}

static void test_list_with_a_bad_request(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);
    Request list[3];
    int refused;

    list[0] = request_of(e, IB_WR_RDMA_WRITE, MESSAGE_SIZE);
    list[1] = request_of(e, IB_WR_ATOMIC_CMP_AND_SWP, 8);
    list[2] = request_of(e, IB_WR_RDMA_WRITE, MESSAGE_SIZE);
    CLAIM(post_list(e, list, 3, &refused),
          "a list has succeeded, though a request was refused");
    EQUAL(refused, 1);
    COMPLETES(e->send_cq, 1, IB_WC_SUCCESS);
    CHECK(delivers(e));
}

static void test_overfull_queue(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);
    int left = 3 * e->cap.max_recv_wr, error = 0;

    while (left-- && !error) {
        error = post_receive(e);
    }
    CLAIM(error == -ENOMEM, "a queue for %u receives has taken %ld",
          e->cap.max_recv_wr, (long)e->receives);
}

static enum ib_wc_status send_status(Endpoint *e, u32 length)
{
    Request request = request_of(e, IB_WR_SEND, length);

    return carry_out(e, &request);
}

static void check_bad_receive(struct ib_sge (*spoil)(struct ib_sge),
                              enum ib_wc_status at_sender,
                              enum ib_wc_status at_receiver)
{
    Endpoint *e = new_pair(IB_QPT_RC);
    struct ib_sge sge = spoil(sge_of(e->peer, 0, MESSAGE_SIZE));
    struct ib_recv_wr wr = { .wr_id = 1, .sg_list = &sge, .num_sge = 1 }, *bad;

    EQUAL(ib_post_recv(e->peer->qp, &wr, &bad), 0);
    EQUAL(send_status(e, MESSAGE_SIZE), at_sender);
    COMPLETES(e->peer->recv_cq, 1, at_receiver);
    EQUAL(state_of(e), IB_QPS_ERR);
    EQUAL(state_of(e->peer), IB_QPS_ERR);
}

static struct ib_sge shortened(struct ib_sge sge)
{
    sge.length--;
    return sge;
}

static struct ib_sge with_a_wrong_key(struct ib_sge sge)
{
    sge.lkey = ~sge.lkey;
    return sge;
}

/* The errors that a healthy adapter gives */
static void test_request_errors(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);
    struct ib_qp_attr attr;

    EQUAL(post_bad_send(e), 0);
    COMPLETES(e->send_cq, 1, IB_WC_LOC_PROT_ERR);
    EQUAL(send_status(new_pair(IB_QPT_RC), (1U << 31) + 1), IB_WC_LOC_LEN_ERR);
    e = new_pair(IB_QPT_UC);
    EQUAL(post_send(e, IB_WR_RDMA_READ), 0);
    COMPLETES(e->send_cq, 1, IB_WC_LOC_QP_OP_ERR);
    check_bad_receive(shortened, IB_WC_REM_INV_REQ_ERR, IB_WC_LOC_LEN_ERR);
    check_bad_receive(with_a_wrong_key, IB_WC_REM_OP_ERR, IB_WC_LOC_PROT_ERR);

    e = new_pair(IB_QPT_RC);
    attr = connection_of(e);
    attr.rnr_retry = 1;
    EQUAL(move_to(e, IB_QPS_RESET), 0);
    bring_up(e, attr, IB_QPS_INIT, IB_QPS_RTS);
    EQUAL(send_status(e, MESSAGE_SIZE), IB_WC_RNR_RETRY_EXC_ERR);
    attr.timeout = 1;
    EQUAL(move_to(e, IB_QPS_RESET), 0);
    EQUAL(move_to(e->peer, IB_QPS_RESET), 0);
    bring_up(e, attr, IB_QPS_INIT, IB_QPS_RTS);
    EQUAL(send_status(e, MESSAGE_SIZE), IB_WC_RETRY_EXC_ERR);
}

static const Test request_tests[] = {
    TEST(opcodes),
    TEST(completion_flags),
    TEST(sge_lists),
    TEST(signalling),
    TEST(own_qkey),
    TEST(hidden_read),
    TEST(bad_requests),
    TEST(list_with_a_bad_request),
    TEST(overfull_queue),
    TEST(request_errors),
    { }
};
