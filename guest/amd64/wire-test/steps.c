/*
 * wire-test: steps that many tests take
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <err.h>
#include <stdarg.h>

#include "tests.h"

/* The sequence number wraps early in every test. */
#define FIRST_PSN 0xfffff0

bool has_complained;

void complain(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vwarnx(format, arguments);
    va_end(arguments);
    has_complained = true;
}

struct ibv_sge end_sge(const End *end, uint32_t length)
{
    return (struct ibv_sge) {
        (uintptr_t)end->region->addr, length, end->region->lkey,
    };
}

struct ibv_qp_attr end_attributes(const Pair *pair, const End *end)
{
    return qp_attributes(end->port, pair->ends[end == pair->ends].port,
                         end->peer_qpn, FIRST_PSN);
}

void end_restart(const End *end, struct ibv_qp_attr attr)
{
    qp_move(end->port->dev, end->qp, IBV_QPS_RESET);
    qp_start_with(end->port->dev, end->qp, attr);
}

void end_modify(const End *end, struct ibv_qp_attr attr, int mask)
{
    device_did(end->port->dev, "MODIFY_QP",
               ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | mask));
}

void end_expect_state(const End *end, enum ibv_qp_state state)
{
    expect_equal("the QP's state", qp_state(end->port->dev, end->qp), state);
}

void end_expect_event(const Pair *pair, const End *end,
                      enum ibv_event_type type)
{
    Pair own = { .setup = pair->setup };

    own.setup.dev = end->port->dev;
    expect_event(&own, end->qp, type);
}

void end_expect_status(Pair *pair, End *end, uint64_t id,
                       enum ibv_wc_status status)
{
    struct ibv_wc wc = pair_next_completion(pair, end);

    if (wc.status != status) {
        fail("the status is '%s', and not '%s'", ibv_wc_status_str(wc.status),
             ibv_wc_status_str(status));
    }
    expect_equal("the completion's request id", wc.wr_id, id);
}

void request_aim(struct ibv_send_wr *wr, const struct ibv_mr *region,
                 size_t offset)
{
    uint64_t address = (uintptr_t)region->addr + offset;

    if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        wr->wr.atomic.remote_addr = address;
        wr->wr.atomic.rkey = region->rkey;
        wr->wr.atomic.compare_add = 1;
    } else {
        wr->wr.rdma.remote_addr = address;
        wr->wr.rdma.rkey = region->rkey;
    }
}
