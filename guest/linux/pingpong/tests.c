/*
 * ehca-pingpong: the tests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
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

static HcaSend test_request(const End *from, uint8_t op, Message message,
                            const Buffer *local)
{
    return (HcaSend) {
        .id = SEND_ID(message.number),
        .op = op,
        .flags = HCA_WR_SIGNALLED,
        .sge = local->sge,
        .num_sge = local->count,
        .to = from->peer,
    };
}

static void test_set_remote(HcaSend *wr, const Region *region,
                            const Buffer *remote)
{
    wr->remote_addr = (uintptr_t)remote->start;
    wr->rkey = region->rkey;
}

static void test_perform(Pair *pair, End *from, const HcaSend *wr,
                         uint32_t status)
{
    pair_arm(pair, from, HCA_ARM_NEXT);
    hca_post_send(&from->qp.hca, wr);
    pair_expect(pair, from, wr->id, wr->op, status);
}

/* Run a request that consumes a receive, and return the receive's CQE. */
static HcaCompletion test_deliver(Pair *pair, const Test *test, Message message,
                                  HcaSend *wr)
{
    End *to = test_responder(pair, message);
    bool solicited = message.number & 2;
    HcaCompletion wc;

    wr->flags |= solicited ? HCA_WR_SOLICITED : 0;
    wr->flags |= test->imm ? HCA_WR_IMM : 0;
    wr->imm = IMMEDIATE(message.number);
    pair_arm(pair, to, solicited ? HCA_ARM_SOLICITED : HCA_ARM_NEXT);
    test_perform(pair, test_requester(pair, message), wr, HCA_WC_OK);

    wc = pair_expect(pair, to, RECV_ID(message.number),
                     wr->op == HCA_OP_SEND ? HCA_OP_RECV : HCA_OP_RECV_RDMA_IMM,
                     HCA_WC_OK);
    expect_equal("the receive's flag byte", wc.flags & ~HCA_WC_SOLICITED,
                 HCA_WC_RECV | (test->imm ? HCA_WC_IMM : 0) |
                 (test->grh ? HCA_WC_GRH : 0));
    if (test->imm) {
        expect_equal("the immediate value", wc.imm, wr->imm);
    }
    return wc;
}

static void test_check_grh(const Buffer *buf, const HcaAddress *sent)
{
    uint8_t grh[HCA_GRH_SIZE];

    for (unsigned i = 0; i < sizeof(grh); i++) {
        grh[i] = buffer_byte(buf, i);
    }
    expect_equal("the GRH's version, class and label", hca_load(grh, 4),
                 6u << 28 | sent->traffic_class << 20 | sent->flow_label);
    expect_equal("the GRH's hop limit", grh[7], sent->hop_limit);
    expect_equal("the source prefix", hca_load(grh + 8, 8), sent->sgid.prefix);
    expect_equal("the source GUID", hca_load(grh + 16, 8), sent->sgid.id);
    expect_equal("the target prefix", hca_load(grh + 24, 8), sent->dgid.prefix);
    expect_equal("the target GUID", hca_load(grh + 32, 8), sent->dgid.id);
}

static void test_place_source(const End *end, Message message, unsigned sges,
                              Buffer *buf)
{
    buffer_place(buf, &end->region, message.size, sges, 7 * message.number);
    buffer_fill(buf, message.number);
}

static void step_send(Pair *pair, const Test *test, Message message)
{
    End *from = test_requester(pair, message);
    End *to = test_responder(pair, message);
    uint32_t skip = test->service == HCA_UD ? HCA_GRH_SIZE : 0;
    Buffer source, target;
    HcaCompletion wc;
    HcaSend wr;

    test_place_source(from, message, pair->setup.sges, &source);
    buffer_place(&target, &to->region, skip + message.size, to->receive_sges,
                 message.number);
    hca_post_recv(to->receives, RECV_ID(message.number), target.sge,
                  target.count);
    wr = test_request(from, HCA_OP_SEND, message, &source);
    wc = test_deliver(pair, test, message, &wr);

    expect_equal("the received length", wc.length, target.length);
    buffer_check(&target, skip, message.number);
    if (test->service == HCA_UD) {
        expect_equal("the source QP", wc.src_qpn, from->qp.hca.qpn);
        expect_equal("the source LID", wc.src_lid, from->port->lid);
    }
    if (test->grh) {
        test_check_grh(&target, &from->peer);
    }
}

static void step_write(Pair *pair, const Test *test, Message message)
{
    End *from = test_requester(pair, message);
    End *to = test_responder(pair, message);
    Buffer source, target;
    HcaSend wr;

    test_place_source(from, message, pair->setup.sges, &source);
    buffer_place(&target, &to->region, message.size, 1, message.number);
    wr = test_request(from, HCA_OP_RDMA_WRITE, message, &source);
    test_set_remote(&wr, &to->region, &target);

    if (test->imm) {
        hca_post_recv(to->receives, RECV_ID(message.number), NULL, 0);
        expect_equal("the written length",
                     test_deliver(pair, test, message, &wr).length,
                     message.size);
    } else if (test->service == HCA_UC) {
        /* UC has no ACK, so an empty send shows that the write has arrived. */
        wr.flags = 0;
        hca_post_send(&from->qp.hca, &wr);
        hca_post_recv(to->receives, RECV_ID(message.number), NULL, 0);
        source.count = 0;
        wr = test_request(from, HCA_OP_SEND, message, &source);
        test_deliver(pair, test, message, &wr);
    } else {
        test_perform(pair, from, &wr, HCA_WC_OK);
    }
    buffer_check(&target, 0, message.number);
}

static void step_read(Pair *pair, const Test *test, Message message)
{
    End *from = test_requester(pair, message);
    End *to = test_responder(pair, message);
    Buffer source, target;
    HcaSend wr;

    test_place_source(to, message, 1, &source);
    buffer_place(&target, &from->region, message.size, pair->setup.sges,
                 message.number);
    wr = test_request(from, HCA_OP_RDMA_READ, message, &target);
    test_set_remote(&wr, &to->region, &source);
    test_perform(pair, from, &wr, HCA_WC_OK);
    buffer_check(&target, 0, message.number);
}

static void step_atomic(Pair *pair, const Test *test, Message message)
{
    End *from = test_requester(pair, message);
    End *to = test_responder(pair, message);
    uint64_t old = (message.number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    uint64_t operand = old * old, expected = old + operand;
    Buffer result, word;
    HcaSend wr;

    buffer_place(&result, &from->region, 8, 1, 0);
    buffer_place(&word, &to->region, 8, 1, 0);
    hca_store(word.start, 8, old);
    wr = test_request(from, test->op, message, &result);
    test_set_remote(&wr, &to->region, &word);
    wr.compare_add = operand;
    if (test->op == HCA_OP_COMPARE_SWAP) {
        bool equal = message.number % 3;

        wr.compare_add = equal ? old : ~old;
        wr.swap = operand;
        expected = equal ? operand : old;
    }
    test_perform(pair, from, &wr, HCA_WC_OK);
    expect_equal("the value returned", hca_load(result.start, 8), old);
    expect_equal("the value left", hca_load(word.start, 8), expected);
    buffer_check(&result, 8, 0);
    buffer_check(&word, 8, 0);
}

static void test_expect_event(const Pair *pair, const Qp *qp, int expected,
                              const char *name)
{
    int event = device_wait_event(pair->setup.dev, qp, pair->setup.timeout_ms);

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
    const Buffer empty = { 0 };
    const Test plain = { 0 };

    for (unsigned i = 0; i < SCENARIO_DEPTH; i++) {
        hca_post_recv(&pair->srq.hca, RECV_ID(i), NULL, 0);
    }
    srq_set_limit(dev, &pair->srq, limit);
    if (!srq_limit(dev, &pair->srq)) {
        return "the driver loses the limit: it reads back as 0";
    }
    expect_equal("the SRQ's limit", srq_limit(dev, &pair->srq), limit);

    for (unsigned i = 0; i < SCENARIO_DEPTH; i++) {
        Message message = { .number = i };
        HcaSend wr = test_request(test_requester(pair, message), HCA_OP_SEND,
                                  message, &empty);
        unsigned left = SCENARIO_DEPTH - 1 - i;

        set_context(AT_MESSAGE, "%u receives left, limit %u", left, limit);
        test_deliver(pair, &plain, message, &wr);
        if (left == limit - 1) {
            test_expect_event(pair, &pair->srq, EVENT_SRQ_LIMIT, "SRQ limit");
        } else if (device_wait_event(dev, &pair->srq, 20) >= 0) {
            fail("the SRQ got an event");
        }
    }
    return NULL;
}

static const char *scenario_stale_cqe(Pair *pair)
{
    End *from = &pair->ends[0], *to = &pair->ends[1];
    const Buffer empty = { 0 };
    HcaSend wr = test_request(from, HCA_OP_SEND, (Message) { 0 }, &empty);

    hca_post_recv(to->receives, RECV_ID(0), NULL, 0);
    pair_arm(pair, to, HCA_ARM_NEXT);
    /* An RC send completes after the receive that it has used. */
    test_perform(pair, from, &wr, HCA_WC_OK);
    qp_destroy(pair->setup.dev, &to->qp);
    to->qp_gone = true;
    pair_expect(pair, to, RECV_ID(0), HCA_OP_RECV, HCA_WC_OK);
    return NULL;
}

static const char *scenario_access_error(Pair *pair)
{
    const Device *dev = pair->setup.dev;
    End *from = &pair->ends[0], *to = &pair->ends[1];
    Region closed = region_create(dev, buffer_room(SCENARIO_SIZE), false);
    Message message = { .size = SCENARIO_SIZE };
    Buffer source, target;
    HcaSend wr;

    test_place_source(from, message, 1, &source);
    buffer_place(&target, &closed, SCENARIO_SIZE, 1, 0);
    buffer_fill(&target, 1);
    wr = test_request(from, HCA_OP_RDMA_WRITE, message, &source);
    test_set_remote(&wr, &closed, &target);

    test_perform(pair, from, &wr, HCA_WC_REMOTE_ACCESS_ERROR);
    test_expect_event(pair, &to->qp, EVENT_QP_FATAL, "responder's QP error");
    buffer_check(&target, 0, 1);
    expect_equal("the requester's state", qp_state(dev, &from->qp), STATE_ERR);
    expect_equal("the responder's state", qp_state(dev, &to->qp), STATE_ERR);
    region_destroy(dev, &closed);
    return NULL;
}

const Test tests[] = {
    { "rc-send", "send", HCA_RC, .step = step_send },
    { "rc-send-imm", "send with immediate data", HCA_RC, .imm = true,
      .step = step_send },
    { "rc-write", "RDMA write", HCA_RC, .step = step_write },
    { "rc-write-imm", "RDMA write with immediate data", HCA_RC, .imm = true,
      .step = step_write },
    { "rc-read", "RDMA read", HCA_RC, .step = step_read },
    { "rc-fetch-add", "atomic addition", HCA_RC, HCA_OP_FETCH_ADD,
      .step = step_atomic },
    { "rc-compare-swap", "atomic swap, with equal and unequal values", HCA_RC,
      HCA_OP_COMPARE_SWAP, .step = step_atomic },
    { "uc-send", "send", HCA_UC, .step = step_send },
    { "uc-send-imm", "send with immediate data", HCA_UC, .imm = true,
      .step = step_send },
    { "uc-write", "unsignalled RDMA write, then an empty send", HCA_UC,
      .step = step_write },
    { "uc-write-imm", "RDMA write with immediate data", HCA_UC, .imm = true,
      .step = step_write },
    { "ud-send", "datagram", HCA_UD, .step = step_send },
    { "ud-send-imm", "datagram with immediate data", HCA_UD, .imm = true,
      .step = step_send },
    { "ud-send-grh", "datagram with a global route header", HCA_UD,
      .grh = true, .step = step_send },
    { "srq-send", "RC send; both QPs receive from one SRQ", HCA_RC,
      .srq = true, .step = step_send },
    { "srq-limit", "the limit event comes once, at the right receive", HCA_RC,
      .srq = true, .scenario = scenario_srq_limit },
    { "stale-cqe", "a completion outlives its QP", HCA_RC,
      .scenario = scenario_stale_cqe },
    { "access-error", "a forbidden RDMA write fails both QPs", HCA_RC,
      .on_request = true, .scenario = scenario_access_error },
    { NULL },
};
