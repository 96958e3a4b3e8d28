/*
 * ehca-pingpong: the tests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <endian.h>

#include "buffer.h"
#include "fail.h"
#include "tests.h"

/* Request ids use all 64 bits. */
#define SEND_ID(number) (UINT64_C(0x5e4d000000000000) + (number))
#define RECV_ID(number) (UINT64_C(0xfecf000000000000) + (number))
#define IMMEDIATE(number) (0xa1b2c3d4u ^ (number))

static End *test_requester(Pair *pair, Message message)
{
    return &pair->ends[message.number % 2];
}

static End *test_responder(Pair *pair, Message message)
{
    return &pair->ends[!(message.number % 2)];
}

static struct ibv_send_wr test_request(const End *from,
                                       enum ibv_wr_opcode opcode,
                                       Message message, Buffer *local)
{
    return pair_request(from, SEND_ID(message.number), opcode, local->sge,
                        local->count);
}

static void test_set_remote(struct ibv_send_wr *wr, const struct ibv_mr *region,
                            const Buffer *remote)
{
    wr->wr.rdma.remote_addr = (uintptr_t)remote->start;
    wr->wr.rdma.rkey = region->rkey;
}

static void test_perform(Pair *pair, End *from, struct ibv_send_wr *wr,
                         enum ibv_wc_status status)
{
    static const enum ibv_wc_opcode completes_as[] = {
        [IBV_WR_SEND] = IBV_WC_SEND,
        [IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
        [IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
        [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
        [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
        [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
        [IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
    };

    pair_arm(pair, from, false);
    qp_send(from->qp, wr);
    pair_expect(pair, from, wr->wr_id, completes_as[wr->opcode], status);
}

/* Run a request that consumes a receive, and return the latter's completion. */
static struct ibv_wc test_deliver(Pair *pair, const Test *test, Message message,
                                  struct ibv_send_wr *wr)
{
    End *to = test_responder(pair, message);
    bool solicited = message.number & 2, send = wr->opcode == IBV_WR_SEND;
    struct ibv_wc wc;

    if (test->imm) {
        wr->opcode = send ? IBV_WR_SEND_WITH_IMM : IBV_WR_RDMA_WRITE_WITH_IMM;
    }
    wr->send_flags |= solicited ? IBV_SEND_SOLICITED : 0;
    wr->imm_data = IMMEDIATE(message.number);
    pair_arm(pair, to, solicited);
    test_perform(pair, test_requester(pair, message), wr, IBV_WC_SUCCESS);

    wc = pair_expect(pair, to, RECV_ID(message.number),
                     send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
                     IBV_WC_SUCCESS);
    expect_equal("the receive's flag byte", wc.wc_flags,
                 (test->imm ? IBV_WC_WITH_IMM : 0) |
                 (test->grh ? IBV_WC_GRH : 0));
    if (test->imm) {
        expect_equal("the immediate value", wc.imm_data, wr->imm_data);
    }
    return wc;
}

static void test_check_grh(const Buffer *buf, const End *from)
{
    const struct ibv_global_route *sent = &from->path.grh;
    struct ibv_grh grh;

    for (unsigned i = 0; i < sizeof(grh); i++) {
        ((uint8_t *)&grh)[i] = buffer_byte(buf, i);
    }
    expect_equal("the GRH's version, class and label",
                 be32toh(grh.version_tclass_flow),
                 6u << 28 | sent->traffic_class << 20 | sent->flow_label);
    expect_equal("the GRH's hop limit", grh.hop_limit, sent->hop_limit);
    expect_equal("the source prefix", grh.sgid.global.subnet_prefix,
                 from->port->gid.global.subnet_prefix);
    expect_equal("the source GUID", grh.sgid.global.interface_id,
                 from->port->gid.global.interface_id);
    expect_equal("the target prefix", grh.dgid.global.subnet_prefix,
                 sent->dgid.global.subnet_prefix);
    expect_equal("the target GUID", grh.dgid.global.interface_id,
                 sent->dgid.global.interface_id);
}

static void test_place_source(const End *end, Message message, unsigned sges,
                              Buffer *buf)
{
    buffer_place(buf, end->region, message.size, sges, 7 * message.number);
    buffer_fill(buf, message.number);
}

static void step_send(Pair *pair, const Test *test, Message message)
{
    End *from = test_requester(pair, message);
    End *to = test_responder(pair, message);
    uint32_t skip = test->type == IBV_QPT_UD ? GRH_SIZE : 0;
    Buffer source, target;
    struct ibv_wc wc;
    struct ibv_send_wr wr;

    test_place_source(from, message, pair->setup.sges, &source);
    buffer_place(&target, to->region, skip + message.size, to->receive_sges,
                 message.number);
    qp_receive(to->qp, RECV_ID(message.number), target.sge, target.count);
    wr = test_request(from, IBV_WR_SEND, message, &source);
    wc = test_deliver(pair, test, message, &wr);

    expect_equal("the received length", wc.byte_len, target.length);
    buffer_check(&target, skip, message.number);
    if (test->type == IBV_QPT_UD) {
        expect_equal("the source QP", wc.src_qp, from->qpn);
        expect_equal("the source LID", wc.slid, from->port->lid);
    }
    if (test->grh) {
        test_check_grh(&target, from);
    }
}

static void step_write(Pair *pair, const Test *test, Message message)
{
    End *from = test_requester(pair, message);
    End *to = test_responder(pair, message);
    Buffer source, target;
    struct ibv_send_wr wr;

    test_place_source(from, message, pair->setup.sges, &source);
    buffer_place(&target, to->region, message.size, 1, message.number);
    wr = test_request(from, IBV_WR_RDMA_WRITE, message, &source);
    test_set_remote(&wr, to->region, &target);

    if (test->imm) {
        qp_receive(to->qp, RECV_ID(message.number), NULL, 0);
        expect_equal("the written length",
                     test_deliver(pair, test, message, &wr).byte_len,
                     message.size);
    } else if (test->type == IBV_QPT_UC) {
        /* UC has no ACK, so an empty send shows that the write has arrived. */
        wr.send_flags = 0;
        qp_send(from->qp, &wr);
        qp_receive(to->qp, RECV_ID(message.number), NULL, 0);
        source.count = 0;
        wr = test_request(from, IBV_WR_SEND, message, &source);
        test_deliver(pair, test, message, &wr);
    } else {
        test_perform(pair, from, &wr, IBV_WC_SUCCESS);
    }
    buffer_check(&target, 0, message.number);
}

static void step_read(Pair *pair, const Test *test, Message message)
{
    End *from = test_requester(pair, message);
    End *to = test_responder(pair, message);
    Buffer source, target;
    struct ibv_send_wr wr;

    test_place_source(to, message, 1, &source);
    buffer_place(&target, from->region, message.size, pair->setup.sges,
                 message.number);
    wr = test_request(from, IBV_WR_RDMA_READ, message, &target);
    test_set_remote(&wr, to->region, &source);
    test_perform(pair, from, &wr, IBV_WC_SUCCESS);
    buffer_check(&target, 0, message.number);
}

static void step_atomic(Pair *pair, const Test *test, Message message)
{
    End *from = test_requester(pair, message);
    End *to = test_responder(pair, message);
    uint64_t old = (message.number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    uint64_t operand = old * old, expected = old + operand;
    Buffer result, word;
    struct ibv_send_wr wr;

    buffer_place(&result, from->region, 8, 1, 0);
    buffer_place(&word, to->region, 8, 1, 0);
    *(uint64_t *)word.start = old;
    wr = test_request(from, test->atomic, message, &result);
    wr.wr.atomic.remote_addr = (uintptr_t)word.start;
    wr.wr.atomic.rkey = to->region->rkey;
    wr.wr.atomic.compare_add = operand;
    if (test->atomic == IBV_WR_ATOMIC_CMP_AND_SWP) {
        bool equal = message.number % 3;

        wr.wr.atomic.compare_add = equal ? old : ~old;
        wr.wr.atomic.swap = operand;
        expected = equal ? operand : old;
    }
    test_perform(pair, from, &wr, IBV_WC_SUCCESS);
    expect_equal("the value returned", *(uint64_t *)result.start, old);
    expect_equal("the value left", *(uint64_t *)word.start, expected);
    buffer_check(&result, 8, 0);
    buffer_check(&word, 8, 0);
}

/* The event comes at the second end's adapter. */
static void test_expect_event(const Pair *pair, const void *of, int expected,
                              const char *name)
{
    int event = device_wait_event(pair->ends[1].port->dev, of,
                                  pair->setup.timeout_ms);

    if (event < 0) {
        fail("the %s event did not come", name);
    } else if (event != expected) {
        fail("event %d came, and not %d (%s)", event, expected, name);
    }
}

/* The limit event comes once, when fewer receives than the limit are left. */
static const char *scenario_srq_limit(Pair *pair)
{
    const Device *dev = pair->setup.dev;
    const unsigned limit = SCENARIO_DEPTH / 2;
    Buffer empty = { 0 };
    const Test plain = { 0 };

    if (!pair->ends[1].qp->srq) {
        return "two adapters cannot share an SRQ";
    }
    for (unsigned i = 0; i < SCENARIO_DEPTH; i++) {
        qp_receive(pair->ends[0].qp, RECV_ID(i), NULL, 0);
    }
    srq_set_limit(dev, pair->srq, limit);
    if (!srq_limit(dev, pair->srq)) {
        return "the driver loses the limit: it reads back as 0";
    }
    expect_equal("the SRQ's limit", srq_limit(dev, pair->srq), limit);

    for (unsigned i = 0; i < SCENARIO_DEPTH; i++) {
        Message message = { .number = i };
        struct ibv_send_wr wr = test_request(test_requester(pair, message),
                                             IBV_WR_SEND, message, &empty);
        unsigned left = SCENARIO_DEPTH - 1 - i;

        set_context(AT_MESSAGE, "%u receives left, limit %u", left, limit);
        test_deliver(pair, &plain, message, &wr);
        if (left == limit - 1) {
            test_expect_event(pair, pair->srq, IBV_EVENT_SRQ_LIMIT_REACHED,
                              "SRQ limit");
        } else if (device_wait_event(dev, pair->srq, 20) >= 0) {
            fail("the SRQ got an event");
        }
    }
    return NULL;
}

static const char *scenario_stale_cqe(Pair *pair)
{
    End *from = &pair->ends[0], *to = &pair->ends[1];
    struct ibv_send_wr wr = pair_request(from, SEND_ID(0), IBV_WR_SEND, 0, 0);

    qp_receive(to->qp, RECV_ID(0), NULL, 0);
    pair_arm(pair, to, false);
    /* An RC send completes after the receive that it has used. */
    test_perform(pair, from, &wr, IBV_WC_SUCCESS);
    device_did(to->port->dev, "DESTROY_QP", ibv_destroy_qp(to->qp));
    to->qp = NULL;
    pair_expect(pair, to, RECV_ID(0), IBV_WC_RECV, IBV_WC_SUCCESS);
    return NULL;
}

static const char *scenario_access_error(Pair *pair)
{
    End *from = &pair->ends[0], *to = &pair->ends[1];
    const Device *dev = to->port->dev;
    struct ibv_mr *closed = region_create(dev, buffer_room(SCENARIO_SIZE),
                                          false);
    Message message = { .size = SCENARIO_SIZE };
    Buffer source, target;
    struct ibv_send_wr wr;

    test_place_source(from, message, 1, &source);
    buffer_place(&target, closed, SCENARIO_SIZE, 1, 0);
    buffer_fill(&target, 1);
    wr = test_request(from, IBV_WR_RDMA_WRITE, message, &source);
    test_set_remote(&wr, closed, &target);

    test_perform(pair, from, &wr, IBV_WC_REM_ACCESS_ERR);
    test_expect_event(pair, to->qp, IBV_EVENT_QP_FATAL, "responder's QP error");
    buffer_check(&target, 0, 1);
    expect_equal("the requester's state", qp_state(from->port->dev, from->qp),
                 IBV_QPS_ERR);
    expect_equal("the responder's state", qp_state(dev, to->qp), IBV_QPS_ERR);
    region_destroy(dev, closed);
    return NULL;
}

const Test tests[] = {
    { "rc-send", "send", IBV_QPT_RC, .step = step_send },
    { "rc-send-imm", "send with immediate data", IBV_QPT_RC, .imm = true,
      .step = step_send },
    { "rc-write", "RDMA write", IBV_QPT_RC, .step = step_write },
    { "rc-write-imm", "RDMA write with immediate data", IBV_QPT_RC,
      .imm = true, .step = step_write },
    { "rc-read", "RDMA read", IBV_QPT_RC, .step = step_read },
    { "rc-fetch-add", "atomic addition", IBV_QPT_RC,
      IBV_WR_ATOMIC_FETCH_AND_ADD, .step = step_atomic },
    { "rc-compare-swap", "atomic swap, with equal and unequal values",
      IBV_QPT_RC, IBV_WR_ATOMIC_CMP_AND_SWP, .step = step_atomic },
    { "uc-send", "send", IBV_QPT_UC, .step = step_send },
    { "uc-send-imm", "send with immediate data", IBV_QPT_UC, .imm = true,
      .step = step_send },
    { "uc-write", "unsignalled RDMA write, then an empty send", IBV_QPT_UC,
      .step = step_write },
    { "uc-write-imm", "RDMA write with immediate data", IBV_QPT_UC,
      .imm = true, .step = step_write },
    { "ud-send", "datagram", IBV_QPT_UD, .step = step_send },
    { "ud-send-imm", "datagram with immediate data", IBV_QPT_UD, .imm = true,
      .step = step_send },
    { "ud-send-grh", "datagram with a global route header", IBV_QPT_UD,
      .grh = true, .step = step_send },
    { "srq-send", "RC send; both QPs receive from one SRQ", IBV_QPT_RC,
      .srq = true, .step = step_send },
    { "srq-limit", "the limit event comes once, at the right receive",
      IBV_QPT_RC, .srq = true, .scenario = scenario_srq_limit },
    { "stale-cqe", "a completion outlives its QP", IBV_QPT_RC,
      .scenario = scenario_stale_cqe },
    { "access-error", "a forbidden RDMA write fails both QPs", IBV_QPT_RC,
      .on_request = true, .scenario = scenario_access_error },
    { NULL },
};
