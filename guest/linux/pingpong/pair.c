/*
 * ehca-pingpong: two QPs that talk to each other, and waiting for them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>
#include <sched.h>
#include <time.h>

#include "buffer.h"
#include "fail.h"
#include "pair.h"

/* The 24-bit sequence number wraps early in every run. */
#define FIRST_PSN 0xffffe0

static const struct {
    uint32_t status;
    const char *name;
} status_names[] = {
    { HCA_WC_OK, "success" },
    { HCA_WC_LENGTH_ERROR, "local length error" },
    { HCA_WC_OPERATION_ERROR, "local operation error" },
    { HCA_WC_PROTECTION_ERROR, "local protection error" },
    { HCA_WC_FLUSHED, "flushed" },
    { HCA_WC_REMOTE_INVALID_REQUEST, "remote invalid request" },
    { HCA_WC_REMOTE_ACCESS_ERROR, "remote access error" },
    { HCA_WC_REMOTE_OPERATION_ERROR, "remote operation error" },
    { HCA_WC_RETRIES_EXCEEDED, "retries exceeded" },
    { HCA_WC_RNR_RETRIES_EXCEEDED, "RNR retries exceeded" },
};

static const char *pair_status_name(uint32_t status)
{
    for (size_t i = 0; i < sizeof(status_names) / sizeof(*status_names); i++) {
        if (HCA_WC_ON_RECV(status_names[i].status) == HCA_WC_ON_RECV(status)) {
            return status_names[i].name;
        }
    }
    return "unknown";
}

void expect_equal(const char *what, uint64_t value, uint64_t expected)
{
    if (value != expected) {
        fail("%s is 0x%" PRIx64 " and not 0x%" PRIx64, what, value, expected);
    }
}

uint8_t setup_mtu(const Setup *setup)
{
    const Port *ports = setup->ports;

    return ports[0].mtu < ports[1].mtu ? ports[0].mtu : ports[1].mtu;
}

void pair_open(Pair *pair, const Setup *setup)
{
    const Device *dev = setup->dev;
    Qp *srq = setup->srq ? &pair->srq : NULL;
    unsigned receive_sges = srq && setup->sges > MAX_SRQ_SGES ? MAX_SRQ_SGES
                                                              : setup->sges;
    size_t room = buffer_room(setup->max_size + HCA_GRH_SIZE);

    *pair = (Pair) { .setup = *setup };
    if (srq) {
        srq_create(dev, srq, setup->depth, receive_sges);
    }
    for (int i = 0; i < 2; i++) {
        End *end = &pair->ends[i];

        end->port = &pair->setup.ports[i];
        end->region = region_create(dev, room, true);
        cq_create(dev, &end->cq, 2 * setup->depth);
        qp_create(dev, &end->qp, setup->service, &end->cq, srq, setup->depth,
                  setup->sges);
        end->receives = srq ? &srq->hca : &end->qp.hca;
        end->receive_sges = receive_sges;
    }
    for (int i = 0; i < 2; i++) {
        End *end = &pair->ends[i], *other = &pair->ends[!i];

        end->peer = (HcaAddress) {
            .lid = other->port->lid,
            .qpn = other->qp.hca.qpn,
            .qkey = DATAGRAM_QKEY,
            .mtu = setup_mtu(setup),
            .grh = setup->grh,
            .sgid = end->port->gid,
            .dgid = other->port->gid,
            .traffic_class = 0x5a,
            .flow_label = 0x12345,
            .hop_limit = 3,
        };
        qp_start(dev, &end->qp, end->port->number, &end->peer, FIRST_PSN);
    }
}

void pair_close(Pair *pair)
{
    const Device *dev = pair->setup.dev;

    set_context(AT_MESSAGE, "cleaning up");
    for (End *end = pair->ends; end < pair->ends + 2; end++) {
        HcaCompletion wc;

        if (hca_poll_cq(&end->cq.hca, &wc)) {
            fail("QP %u has an unexpected completion, for request 0x%" PRIx64,
                 wc.qpn, wc.id);
        }
        if (!end->qp_gone) {
            qp_destroy(dev, &end->qp);
        }
        cq_destroy(dev, &end->cq);
        region_destroy(dev, &end->region);
    }
    if (pair->setup.srq) {
        srq_destroy(dev, &pair->srq);
    }
}

void pair_arm(const Pair *pair, const End *end, HcaArm arm)
{
    if (pair->setup.events) {
        hca_arm_cq(&end->cq.hca, arm);
    }
}

static int64_t pair_now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static HcaCompletion pair_next_completion(Pair *pair, End *end)
{
    int timeout = pair->setup.timeout_ms;
    int64_t deadline = pair_now_ms() + timeout;
    uint32_t qpn = end->qp.hca.qpn;
    HcaCompletion wc;

    if (pair->setup.events) {
        if (!cq_wait_event(&end->cq, timeout)) {
            fail("QP %u got no completion event within %d s, and its CQ is %s",
                 qpn, timeout / 1000,
                 hca_poll_cq(&end->cq.hca, &wc) ? "not empty" : "empty");
        }
        pair->events++;
    }
    while (!hca_poll_cq(&end->cq.hca, &wc)) {
        if (pair->setup.events) {
            fail("QP %u got a completion event, but its CQ is empty", qpn);
        }
        if (pair_now_ms() > deadline) {
            fail("QP %u got no completion within %d s", qpn, timeout / 1000);
        }
        sched_yield();
    }
    return wc;
}

HcaCompletion pair_expect(Pair *pair, End *end, uint64_t id, uint8_t op,
                          uint32_t status)
{
    HcaCompletion wc = pair_next_completion(pair, end);

    if (wc.status != status) {
        fail("QP %u completed with status 0x%x (%s), and not with %s", wc.qpn,
             wc.status, pair_status_name(wc.status), pair_status_name(status));
    }
    expect_equal("the completion's request id", wc.id, id);
    expect_equal("the completion's operation", wc.op, op);
    expect_equal("the completion's QP", wc.qpn, end->qp.hca.qpn);
    expect_equal("the completion's token", wc.qp_token, end->qp.hca.token);
    return wc;
}
