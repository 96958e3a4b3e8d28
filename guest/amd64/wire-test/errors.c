/*
 * wire-test: requests that fail, and what each end then reports
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "tests.h"

#define FLUSHED 4

typedef enum Mistake { CLOSED_REGION, BEYOND, CLOSED_QP, MISALIGNED } Mistake;

/* The requester gives up after half a second without an answer. */
static void open_impatient(Pair *pair, const Setup *setup)
{
    pair_open(pair, setup);
    for (End *end = pair->ends; end < pair->ends + 2; end++) {
        struct ibv_qp_attr attr = end_attributes(pair, end);

        attr.timeout = 14;
        end_restart(end, attr);
    }
}

static void expect_nak(Pair *pair, enum ibv_wc_status status)
{
    struct ibv_wc wc = pair_next_completion(pair, &pair->ends[0]);

    if (wc.status != status) {
        complain("a refused request ends with '%s', and not '%s'",
                 ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
    }
}

static void refuse(const Setup *setup, enum ibv_wr_opcode opcode,
                   Mistake mistake)
{
    const Device *dev = setup->ports[1].dev;
    struct ibv_mr *target = region_create(dev, 64, mistake != CLOSED_REGION);
    static const uint8_t zeros[64];
    struct ibv_send_wr wr;
    struct ibv_sge sge;
    Pair pair;
    End *from = &pair.ends[0], *to = &pair.ends[1];

    set_context(AT_RUN, "opcode %d, mistake %d", opcode, mistake);
    open_impatient(&pair, setup);
    if (mistake == CLOSED_QP) {
        end_modify(to, (struct ibv_qp_attr) { IBV_QPS_RTS },
                   IBV_QP_ACCESS_FLAGS);
    }
    sge = end_sge(from, 8);
    memset(from->region->addr, 0xff, 8);
    wr = pair_request(from, 1, opcode, &sge, 1);
    request_aim(&wr, target,
                mistake == BEYOND ? 64 : mistake == MISALIGNED ? 4 : 0);
    qp_send(from->qp, &wr);
    expect_nak(&pair, mistake < CLOSED_QP ? IBV_WC_REM_ACCESS_ERR
                                          : IBV_WC_REM_INV_REQ_ERR);
    end_expect_state(from, IBV_QPS_ERR);
    end_expect_state(to, IBV_QPS_ERR);
    expect_equal("whether the memory has changed",
                 memcmp(target->addr, zeros, sizeof(zeros)) != 0, false);
    pair_close(&pair);
    region_destroy(dev, target);
}

const char *test_access(Setup setup)
{
    static const enum ibv_wr_opcode opcodes[] = {
        IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
    };

    for (size_t i = 0; i < LENGTH_OF(opcodes); i++) {
        for (Mistake mistake = 0; mistake <= CLOSED_QP; mistake++) {
            refuse(&setup, opcodes[i], mistake);
        }
    }
    refuse(&setup, IBV_WR_ATOMIC_FETCH_AND_ADD, MISALIGNED);
    return NULL;
}

/* Send @length bytes, for which the peer has @room. */
static void send_into(Pair *pair, uint32_t length, uint32_t room)
{
    End *from = &pair->ends[0], *to = &pair->ends[1];
    struct ibv_sge source = end_sge(from, length), target = end_sge(to, room);
    struct ibv_send_wr wr = pair_request(from, 1, IBV_WR_SEND, &source, 1);

    qp_receive(to->qp, 2, &target, 1);
    qp_send(from->qp, &wr);
}

const char *test_lengths(Setup setup)
{
    Pair pair;
    End *from = &pair.ends[0], *to = &pair.ends[1];

    /* qib_rc_rcv() gives every invalid request the same local status. */
    open_impatient(&pair, &setup);
    send_into(&pair, setup.max_size, setup.max_size - 1);
    expect_nak(&pair, IBV_WC_REM_INV_REQ_ERR);
    end_expect_status(&pair, to, 2, IBV_WC_LOC_QP_OP_ERR);
    pair_close(&pair);

    /* A datagram that is too long is dropped, and its receive stays. */
    setup.type = IBV_QPT_UD;
    pair_open(&pair, &setup);
    send_into(&pair, 101, GRH_SIZE + 100);
    send_empty(from, 3, 0);
    pair_expect(&pair, from, 1, IBV_WC_SEND, IBV_WC_SUCCESS);
    expect_equal("the received length",
                 pair_expect(&pair, to, 2, IBV_WC_RECV,
                             IBV_WC_SUCCESS).byte_len, GRH_SIZE);
    pair_close(&pair);
    return NULL;
}

const char *test_short_uc(Setup setup)
{
    Pair pair;

    setup.type = IBV_QPT_UC;
    pair_open(&pair, &setup);
    send_into(&pair, 100, 101);
    pair_expect(&pair, &pair.ends[0], 1, IBV_WC_SEND, IBV_WC_SUCCESS);
    pair_expect(&pair, &pair.ends[1], 2, IBV_WC_RECV, IBV_WC_SUCCESS);
    pair_close(&pair);
    return NULL;
}

const char *test_immediate(Setup setup)
{
    struct ibv_send_wr wr;
    struct ibv_sge room;
    struct ibv_wc wc;
    Pair pair;
    End *from = &pair.ends[0], *to = &pair.ends[1];

    setup.type = IBV_QPT_UD;
    pair_open(&pair, &setup);
    room = end_sge(to, setup.max_size);
    qp_receive(to->qp, 2, &room, 1);
    wr = pair_request(from, 1, IBV_WR_SEND_WITH_IMM, NULL, 0);
    wr.imm_data = 0x12345678;
    wr.send_flags = 0;
    qp_send(from->qp, &wr);
    wc = pair_expect(&pair, to, 2, IBV_WC_RECV, IBV_WC_SUCCESS);
    expect_equal("the immediate data", wc.imm_data, wr.imm_data);
    expect_equal("the payload's length", wc.byte_len - GRH_SIZE, 0);
    pair_close(&pair);
    return NULL;
}

const char *test_rnr(Setup setup)
{
    struct ibv_qp_attr attr;
    struct ibv_wc wc;
    Pair pair;
    End *from = &pair.ends[0], *to = &pair.ends[1];

    pair_open(&pair, &setup);
    send_empty(from, 1, IBV_SEND_SIGNALED);
    end_expect_status(&pair, from, 1, IBV_WC_RNR_RETRY_EXC_ERR);
    end_expect_state(to, IBV_QPS_RTS);

    set_context(AT_MESSAGE, "with no limit on the retries");
    attr = end_attributes(&pair, from);
    attr.rnr_retry = 7;
    end_restart(from, attr);
    end_restart(to, end_attributes(&pair, to));
    send_empty(from, 1, IBV_SEND_SIGNALED);
    /* Nothing comes; meanwhile the requester tries more than 7 times. */
    cq_wait_event(from->cq, 200);
    expect_equal("whether the send has ended", cq_take(from->cq, &wc), false);
    qp_receive(to->qp, 2, NULL, 0);
    pair_expect(&pair, from, 1, IBV_WC_SEND, IBV_WC_SUCCESS);
    pair_expect(&pair, to, 2, IBV_WC_RECV, IBV_WC_SUCCESS);
    pair_close(&pair);
    return NULL;
}

const char *test_retries(Setup setup)
{
    Pair pair;
    End *from = &pair.ends[0], *to = &pair.ends[1];

    open_impatient(&pair, &setup);
    qp_move(to->port->dev, to->qp, IBV_QPS_RESET);
    send_empty(from, 1, IBV_SEND_SIGNALED);
    end_expect_status(&pair, from, 1, IBV_WC_RETRY_EXC_ERR);
    end_expect_state(from, IBV_QPS_ERR);
    pair_close(&pair);
    return NULL;
}

const char *test_flushes(Setup setup)
{
    for (setup.type = IBV_QPT_RC; setup.type <= IBV_QPT_UD; setup.type++) {
        Pair pair;
        End *end = &pair.ends[0];

        set_context(AT_RUN, "QP type %d", setup.type);
        pair_open(&pair, &setup);
        pass_message(&pair, end, 100);
        for (unsigned i = 0; i < FLUSHED; i++) {
            qp_receive(end->qp, i, NULL, 0);
        }
        qp_move(end->port->dev, end->qp, IBV_QPS_ERR);
        for (unsigned i = 0; i < FLUSHED; i++) {
            end_expect_status(&pair, end, i, IBV_WC_WR_FLUSH_ERR);
        }
        for (unsigned i = 0; i < FLUSHED; i++) {
            send_empty(end, i, 0);
            end_expect_status(&pair, end, i, IBV_WC_WR_FLUSH_ERR);
        }
        for (int i = 0; i < 2; i++) {
            end_restart(&pair.ends[i], end_attributes(&pair, &pair.ends[i]));
        }
        pass_message(&pair, end, 100);
        pair_close(&pair);
    }
    return NULL;
}
