/*
 * Benchmark guest: one end of a connection
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "bench.h"

#define CQE_LENGTH  0x0c
#define CQE_TOGGLE  0x3b
#define CQE_STATUS  0x3c

/* This many polls take some tens of milliseconds. */
#define MAX_POLLS   1000000

/* The peer may be slow to start: 7 retries, a second apart */
#define ACK_TIMEOUT 18

static void *ring_next_slot(const HcaRing *ring)
{
    uint32_t offset = ring->next * ring->entry_size;

    return (void *)(ring->pages.first + offset % HCA_PAGE_SIZE +
                    offset / HCA_PAGE_SIZE * ring->pages.stride);
}

static void ring_advance(HcaRing *ring)
{
    if (++ring->next == ring->slots) {
        ring->next = 0;
        ring->laps++;
    }
}

static void register_add_one(uint64_t reg)
{
    asm volatile("sync; stdx %0,0,%1" : : "r"(1), "r"(reg) : "memory");
}

static void ring_post(HcaRing *ring, const Wqe *wqe, uint64_t doorbell)
{
    uint64_t *slot = ring_next_slot(ring);

#pragma GCC unroll 10
    for (unsigned i = 0; i < sizeof(*wqe) / sizeof(*slot); i++) {
        slot[i] = wqe->words[i];
    }
    ring_advance(ring);
    register_add_one(doorbell);
}

void post_send(End *end, const Wqe *wqe)
{
    ring_post(&end->qp.sq, wqe, end->qp.regs + HCA_REG_SQ_ADD);
}

void post_receive(End *end)
{
    ring_post(&end->qp.rq, &end->receive, end->qp.regs + HCA_REG_RQ_ADD);
}

int64_t poll_cq(HcaCq *cq)
{
    const uint8_t *cqe = ring_next_slot(&cq->ring);
    uint32_t status, length;

    if (__atomic_load_n(&cqe[CQE_TOGGLE], __ATOMIC_RELAXED) >> 7 ==
        (cq->ring.laps & 1)) {
        return -1;
    }
    asm volatile("lwsync" : : : "memory");
    status = *(const uint32_t *)(cqe + CQE_STATUS);
    length = *(const uint32_t *)(cqe + CQE_LENGTH);
    if (status != HCA_WC_OK) {
        fail("a request ended with status 0x%08x", status);
    }
    ring_advance(&cq->ring);
    register_add_one(cq->regs + HCA_REG_CQ_FREE_ADD);
    return length;
}

uint32_t await_cq(End *end, HcaCq *cq)
{
    HcaCompletion wc;

    for (unsigned tries = end->polls ? MAX_POLLS : 1; tries; tries--) {
        int64_t length = poll_cq(cq);

        if (length >= 0) {
            return length;
        }
    }
    if (!next_completion(end->adapter, cq, &wc, deadline_in(PEER_TIMEOUT_MS)) ||
        wc.status != HCA_WC_OK) {
        fail("the peer does not answer");
    }
    return wc.length;
}

/* Have the library write a WQE through a copy of the QP, and read it back. */
Wqe make_send(End *end, uint8_t op, bool signalled, const HcaMr *local,
              uint32_t length, const HcaMr *remote)
{
    HcaSge sge = hca_sge(local, 0, length);
    HcaQp scratch = end->qp;
    HcaSend wr = {
        .op = op, .sge = &sge, .num_sge = 1,
        .remote_addr = remote->region.start, .rkey = remote->region.rkey,
    };

    wr.flags = signalled ? HCA_WR_SIGNALLED : 0;
    hca_write_send(&scratch, &wr);
    return *(Wqe *)ring_next_slot(&end->qp.sq);
}

void open_end(Adapter *adapter, End *end)
{
    const HcaMrAttr buffer = {
        MAX_MESSAGE, HCA_LOCAL_WRITE | HCA_REMOTE_WRITE | HCA_REMOTE_READ,
    };
    const HcaQpAttr qp = {
        HCA_RC, &end->send_cq, &end->recv_cq, .send_wrs = 2 * DEPTH,
    };
    Hca *hca = &adapter->hca;
    HcaQp scratch;
    HcaSge sge;

    end->adapter = adapter;
    check(hca_create_cq(hca, &end->send_cq, 2 * DEPTH), "create a CQ");
    check(hca_create_cq(hca, &end->recv_cq, 2 * DEPTH), "create a CQ");
    check(hca_create_qp(hca, &end->qp, &qp), "create a QP");
    check(hca_create_mr(hca, &end->out, &buffer), "register memory");
    check(hca_create_mr(hca, &end->in, &buffer), "register memory");

    scratch = end->qp;
    sge = hca_sge(&end->in, 0, MAX_MESSAGE);
    hca_write_recv(&scratch, 0, &sge, 1);
    end->receive = *(Wqe *)ring_next_slot(&end->qp.rq);
}

void connect_to(End *end, unsigned port, uint16_t lid, const End *twin)
{
    Hca *hca = &end->adapter->hca;
    HcaConnection conn = hca_connection(port, hca_address(hca, port,
                                                          twin->qp.qpn, 0));

    conn.peer.lid = lid;
    conn.timeout = ACK_TIMEOUT;
    check(hca_connect(hca, &end->qp, &conn), "connect a QP");
    post_receive(end);
    post_receive(end);
}
