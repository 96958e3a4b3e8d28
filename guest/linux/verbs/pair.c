/*
 * Verbs tests: two QPs that talk to each other, and waiting for them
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

static const char *pair_status_name(enum ibv_wc_status status)
{
    static const char *const names[] = {
        [IBV_WC_LOC_QP_OP_ERR] = "local operation error",
        [IBV_WC_WR_FLUSH_ERR] = "flushed",
        [IBV_WC_REM_INV_REQ_ERR] = "remote invalid request",
        [IBV_WC_RETRY_EXC_ERR] = "retries exceeded",
        [IBV_WC_RNR_RETRY_EXC_ERR] = "RNR retries exceeded",
    };

    return status < sizeof(names) / sizeof(*names) && names[status] ?
           names[status] : ibv_wc_status_str(status);
}

void expect_equal(const char *what, uint64_t value, uint64_t expected)
{
    if (value != expected) {
        fail("%s is 0x%" PRIx64 " and not 0x%" PRIx64, what, value, expected);
    }
}

uint32_t setup_mtu(const Setup *setup)
{
    const Port *ports = setup->ports;

    return MTU_BYTES(ports[0].mtu < ports[1].mtu ? ports[0].mtu : ports[1].mtu);
}

void pair_connect(const Pair *pair, const End *end)
{
    qp_start(end->port->dev, end->qp, end->port,
             pair->ends[end == pair->ends].port, end->peer_qpn, FIRST_PSN);
}

void pair_open(Pair *pair, const Setup *setup)
{
    unsigned receive_sges = setup->srq && setup->sges > MAX_SRQ_SGES ?
                            MAX_SRQ_SGES : setup->sges;
    size_t room = buffer_room(setup->max_size + GRH_SIZE);

    *pair = (Pair) { .setup = *setup };
    if (setup->srq) {
        pair->srq = srq_create(setup->dev, setup->depth, receive_sges);
    }
    for (int i = 0; i < 2; i++) {
        const Device *dev = setup->ports[i].dev;
        End *end = &pair->ends[i];

        end->port = &pair->setup.ports[i];
        end->region = region_create(dev, room, true);
        end->cq = cq_create(dev, 2 * setup->depth);
        end->qp = qp_create(dev, setup->type, end->cq,
                            dev == setup->dev ? pair->srq : NULL, setup->depth,
                            setup->sges);
        end->qpn = end->qp->qp_num;
        end->receive_sges = receive_sges;
    }
    for (int i = 0; i < 2; i++) {
        const Device *dev = setup->ports[i].dev;
        End *end = &pair->ends[i], *other = &pair->ends[!i];

        end->peer_qpn = other->qpn;
        end->path = (struct ibv_ah_attr) {
            .port_num = end->port->number,
            .dlid = other->port->lid,
            .is_global = setup->grh,
            .grh.dgid = other->port->gid,
            .grh.traffic_class = 0x5a,
            .grh.flow_label = 0x12345,
            .grh.hop_limit = 3,
        };
        if (setup->type == IBV_QPT_UD) {
            end->ah = device_made(dev, "CREATE_AH",
                                  ibv_create_ah(dev->pd, &end->path));
        }
        pair_connect(pair, end);
    }
}

void pair_close(Pair *pair)
{
    set_context(AT_MESSAGE, "cleaning up");
    for (End *end = pair->ends; end < pair->ends + 2; end++) {
        const Device *dev = end->port->dev;
        struct ibv_wc wc;

        if (cq_take(end->cq, &wc)) {
            fail("QP %u has an unexpected completion, for request 0x%" PRIx64,
                 wc.qp_num, wc.wr_id);
        }
        if (end->qp) {
            device_did(dev, "DESTROY_QP", ibv_destroy_qp(end->qp));
        }
        if (end->ah) {
            device_did(dev, "DESTROY_AH", ibv_destroy_ah(end->ah));
        }
        cq_destroy(dev, end->cq);
        region_destroy(dev, end->region);
    }
    if (pair->srq) {
        device_did(pair->setup.dev, "DESTROY_SRQ", ibv_destroy_srq(pair->srq));
    }
}

struct ibv_send_wr pair_request(const End *end, uint64_t id,
                                enum ibv_wr_opcode opcode, struct ibv_sge *sge,
                                int count)
{
    return (struct ibv_send_wr) {
        .wr_id = id,
        .opcode = opcode,
        .send_flags = IBV_SEND_SIGNALED,
        .sg_list = sge,
        .num_sge = count,
        .wr.ud = { end->ah, end->peer_qpn, DATAGRAM_QKEY },
    };
}

void pair_arm(const Pair *pair, const End *end, bool solicited)
{
    if (pair->setup.events) {
        device_did(end->port->dev, "REQ_NOTIFY_CQ",
                   ibv_req_notify_cq(end->cq, solicited));
    }
}

static int64_t pair_now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

struct ibv_wc pair_next_completion(Pair *pair, End *end)
{
    int timeout = pair->setup.timeout_ms;
    int64_t deadline = pair_now_ms() + timeout;
    uint32_t qpn = end->qpn;
    struct ibv_wc wc;

    if (pair->setup.events) {
        if (!cq_wait_event(end->cq, timeout)) {
            fail("QP %u got no completion event within %d s, and its CQ is %s",
                 qpn, timeout / 1000,
                 cq_take(end->cq, &wc) ? "not empty" : "empty");
        }
        pair->events++;
    }
    while (!cq_take(end->cq, &wc)) {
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

struct ibv_wc pair_expect(Pair *pair, End *end, uint64_t id,
                          enum ibv_wc_opcode opcode, enum ibv_wc_status status)
{
    struct ibv_wc wc = pair_next_completion(pair, end);

    if (wc.status != status) {
        fail("QP %u completed with status 0x%x (%s), and not with %s",
             wc.qp_num, wc.vendor_err, pair_status_name(wc.status),
             pair_status_name(status));
    }
    expect_equal("the completion's request id", wc.wr_id, id);
    expect_equal("the completion's operation", wc.opcode, opcode);
    expect_equal("the completion's QP", wc.qp_num, end->qpn);
    return wc;
}
