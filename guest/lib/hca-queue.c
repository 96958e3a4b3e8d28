/*
 * eHCA driver library: rings, their entries and the doorbells
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hca-queue.h"

enum {
    CQE_ID = 0x00,
    CQE_OP = 0x08,
    CQE_FLAGS = 0x09,
    CQE_LENGTH = 0x0c,
    CQE_IMM = 0x10,
    CQE_QPN = 0x14,
    CQE_SL = 0x19,
    CQE_QP_TOKEN = 0x1c,
    CQE_SRC_QPN = 0x24,
    CQE_DLID = 0x28,
    CQE_SRC_LID = 0x2a,
    CQE_PKEY_INDEX = 0x2e,
    CQE_TOGGLE = 0x3b,
    CQE_STATUS = 0x3c,
};

enum {
    WQE_ID = 0x00,
    WQE_OP = 0x08,
    WQE_FLAGS = 0x09,
    WQE_PKEY_INDEX = 0x0a,
    WQE_HINTS = 0x0c,
    WQE_NUM_SGE = 0x0d,
    WQE_DEST_QPN = 0x10,
    WQE_QKEY = 0x18,
    WQE_IMM = 0x1c,

    WQE_REMOTE_ADDR = 0x20,
    WQE_RKEY = 0x28,
    WQE_OPERAND1 = 0x30,
    WQE_OPERAND2 = 0x38,
    WQE_SGES = 0x40,

    WQE_UD_VECTOR = 0x20,
    WQE_UD_SGES = 0x60,

    WQE_BIND_OLD_RKEY = 0x2c,
    WQE_BIND_ADDR = 0x40,
    WQE_BIND_LENGTH = 0x4c,
    WQE_BIND_RIGHTS = 0x57,
    WQE_BIND_LKEY = 0x58,
    WQE_BIND_END = 0x60,
};
#define WQE_HINT_PURGE 0x08

enum { SGE_ADDR = 0, SGE_LKEY = 8, SGE_LENGTH = 12, SGE_SIZE = 16 };

enum {
    AV_SL = 0x00,
    AV_HAS_GRH = 0x01,
    AV_DLID = 0x02,
    AV_PATH_BITS = 0x07,
    AV_IPD = 0x09,
    AV_MTU = 0x0b,
    AV_GRH_WORD = 0x18,
    AV_SGID = 0x20,
    AV_DGID = 0x30,
};
#define GRH_VERSION 6
#define GRH_NEXT_HEADER 0x1b

/*
 * A program with one set of accessors can define HCA_ONLY_IO as its name, so
 * that the compiler can inline them.
 */
static inline HcaIo *hca_ring_io(const HcaRing *ring)
{
#ifdef HCA_ONLY_IO
    return (HcaIo *)&HCA_ONLY_IO;
#else
    return ring->pages.io;
#endif
}

void hca_ring_init(HcaRing *ring, uint32_t entry_size)
{
    ring->entry_size = entry_size;
    ring->slots = (ring->pages.count << ring->pages.shift) / entry_size;
    hca_ring_rewind(ring);
}

void hca_ring_rewind(HcaRing *ring)
{
    ring->next = 0;
    ring->laps = 0;
}

uint64_t hca_ring_addr(const HcaRing *ring, uint32_t slot)
{
    return hca_pages_addr(&ring->pages, (uint64_t)slot * ring->entry_size);
}

int hca_ring_find(const HcaRing *ring, uint64_t addr)
{
    for (uint32_t slot = 0; slot < ring->slots; slot++) {
        if (hca_ring_addr(ring, slot) == addr) {
            return slot;
        }
    }
    return -1;
}

static void hca_ring_advance(HcaRing *ring)
{
    if (++ring->next == ring->slots) {
        ring->next = 0;
        ring->laps++;
    }
}

/*
 * Take the next entry if it is valid (ipz_qeit_is_valid(),
 * ipz_eqit_eq_get_inc_valid()).  The top bit of byte @toggle is 1 on the first
 * lap, 0 on the second and so on.  The rest of the entry must be read after
 * that bit.
 */
static bool hca_ring_take(HcaRing *ring, unsigned toggle, uint8_t *entry,
                          size_t size)
{
    HcaIo *io = hca_ring_io(ring);
    uint64_t addr = hca_ring_addr(ring, ring->next);
    uint8_t byte;

    io->read(io, addr + toggle, &byte, 1);
    if (byte >> 7 == (ring->laps & 1)) {
        return false;
    }
    io->read(io, addr, entry, size);
    hca_ring_advance(ring);
    return true;
}

bool hca_poll_eq(HcaEq *eq, HcaEvent *event)
{
    uint8_t eqe[HCA_EQE_SIZE];
    uint64_t raw;

    if (!hca_ring_take(&eq->ring, 0, eqe, sizeof(eqe))) {
        return false;
    }
    raw = hca_load(eqe, sizeof(eqe)) & ~HCA_BIT(0);
    *event = (HcaEvent) {
        .raw = raw,
        .completion = hca_bits_get(raw, 1, 1),
        .code = hca_bits_get(raw, 2, 7),
        .number = hca_bits_get(raw, 8, 31),
        .token = hca_bits_get(raw, 32, 63),
        .port = hca_bits_get(raw, 8, 15),
        .flag = hca_bits_get(raw, 16, 16),
    };
    return true;
}

/* The fields are those that ehca_poll_cq_one() reads. */
bool hca_read_cq(HcaCq *cq, HcaCompletion *wc)
{
    uint8_t cqe[HCA_CQE_SIZE];

    if (!hca_ring_take(&cq->ring, CQE_TOGGLE, cqe, sizeof(cqe))) {
        return false;
    }
    *wc = (HcaCompletion) {
        .id = hca_load(cqe + CQE_ID, 8),
        .status = hca_load(cqe + CQE_STATUS, 4),
        .op = cqe[CQE_OP],
        .flags = cqe[CQE_FLAGS],
        .length = hca_load(cqe + CQE_LENGTH, 4),
        .imm = hca_load(cqe + CQE_IMM, 4),
        .qpn = hca_load(cqe + CQE_QPN, 4),
        .qp_token = hca_load(cqe + CQE_QP_TOKEN, 4),
        .src_qpn = hca_load(cqe + CQE_SRC_QPN, 4),
        .src_lid = hca_load(cqe + CQE_SRC_LID, 2),
        .dlid = hca_load(cqe + CQE_DLID, 2),
        .pkey_index = hca_load(cqe + CQE_PKEY_INDEX, 2),
        .sl = cqe[CQE_SL],
    };
    return true;
}

static void hca_write_cq_reg(const HcaCq *cq, unsigned reg, uint64_t value)
{
    HcaIo *io = hca_ring_io(&cq->ring);

    io->reg_write(io, cq->regs + reg, value);
}

void hca_credit_cq(const HcaCq *cq, uint32_t count)
{
    hca_write_cq_reg(cq, HCA_REG_CQ_FREE_ADD, count);
}

bool hca_poll_cq(HcaCq *cq, HcaCompletion *wc)
{
    if (!hca_read_cq(cq, wc)) {
        return false;
    }
    hca_credit_cq(cq, 1);
    return true;
}

bool hca_wait_cq(HcaCq *cq, HcaCompletion *wc)
{
    HcaIo *io = hca_ring_io(&cq->ring);

    for (unsigned round = 0; !hca_poll_cq(cq, wc); round++) {
        if (!io->wait(io, round)) {
            return false;
        }
    }
    return true;
}

void hca_arm_cq(const HcaCq *cq, HcaArm arm)
{
    hca_write_cq_reg(cq, arm, HCA_BIT(0));
}

void hca_ack_cq_event(const HcaCq *cq)
{
    hca_write_cq_reg(cq, HCA_REG_CQ_PENDING, 0);
}

void hca_store_gid(uint8_t *to, HcaGid gid)
{
    hca_store(to, 8, gid.prefix);
    hca_store(to + 8, 8, gid.id);
}

/* Write a WQE into the next slot: @header_size bytes of @wqe, then the SGEs. */
static void hca_put_wqe(HcaRing *ring, uint8_t *wqe, unsigned header_size,
                        const HcaSge *sge, uint8_t num_sge)
{
    HcaIo *io = hca_ring_io(ring);
    uint64_t addr = hca_ring_addr(ring, ring->next);
    unsigned room = (ring->entry_size - header_size) / SGE_SIZE;

    wqe[WQE_NUM_SGE] = num_sge;
    io->write(io, addr, wqe, header_size);

    /* Stay within the slot; the adapter refuses a count that is too high. */
    for (unsigned i = 0; i < num_sge && i < room; i++) {
        uint8_t bytes[SGE_SIZE];

        hca_store(bytes + SGE_ADDR, 8, sge[i].addr);
        hca_store(bytes + SGE_LKEY, 4, sge[i].lkey);
        hca_store(bytes + SGE_LENGTH, 4, sge[i].length);
        io->write(io, addr + header_size + i * SGE_SIZE, bytes, SGE_SIZE);
    }
    hca_ring_advance(ring);
}

static void hca_fill_datagram(uint8_t *wqe, const HcaAddress *to)
{
    uint8_t *av = wqe + WQE_UD_VECTOR;

    hca_store(wqe + WQE_PKEY_INDEX, 2, to->pkey_index);
    hca_store(wqe + WQE_DEST_QPN, 4, to->qpn << 8);
    hca_store(wqe + WQE_QKEY, 4, to->qkey);

    av[AV_SL] = to->sl;
    av[AV_HAS_GRH] = to->grh;
    hca_store(av + AV_DLID, 2, to->lid);
    av[AV_PATH_BITS] = to->path_bits;
    av[AV_IPD] = to->ipd;
    av[AV_MTU] = to->mtu;

    /* GRH_TCLASS_MASK and GRH_FLOWLABEL_MASK are one bit off the wire's. */
    hca_store(av + AV_GRH_WORD, 8,
              hca_bits(GRH_VERSION, 0, 3) |
              hca_bits(to->traffic_class, 4, 12) |
              hca_bits(to->flow_label, 13, 31) |
              hca_bits(GRH_NEXT_HEADER, 48, 55) |
              hca_bits(to->hop_limit, 56, 63));
    hca_store_gid(av + AV_SGID, to->sgid);
    hca_store_gid(av + AV_DGID, to->dgid);
}

static void hca_fill_connected(uint8_t *wqe, const HcaSend *wr)
{
    uint64_t length = 0;

    hca_store(wqe + WQE_REMOTE_ADDR, 8, wr->remote_addr);
    hca_store(wqe + WQE_RKEY, 4, wr->rkey);

    /* ehca_write_swqe() has no atomics; the order is read from field names. */
    if (wr->op == HCA_OP_COMPARE_SWAP || wr->op == HCA_OP_FETCH_ADD) {
        hca_store(wqe + WQE_OPERAND1, 8, wr->compare_add);
        hca_store(wqe + WQE_OPERAND2, 8, wr->swap);
        return;
    }
    for (unsigned i = 0; i < wr->num_sge; i++) {
        length += wr->sge[i].length;
    }
    hca_store(wqe + WQE_OPERAND1, 8, length);
}

/* struct ehca_wqe declares this layout, but the driver posts no bind. */
static void hca_fill_bind(uint8_t *wqe, const HcaSend *wr)
{
    hca_store(wqe + WQE_RKEY, 4, wr->rkey);
    hca_store(wqe + WQE_BIND_OLD_RKEY, 4, wr->old_rkey);
    hca_store(wqe + WQE_BIND_ADDR, 8, wr->sge->addr);
    hca_store(wqe + WQE_BIND_LENGTH, 4, wr->sge->length);
    hca_store(wqe + WQE_BIND_LKEY, 4, wr->sge->lkey);
    wqe[WQE_BIND_RIGHTS] = wr->rights;
}

/* The layout is that of ehca_write_swqe(). */
void hca_write_send(HcaQp *qp, const HcaSend *wr)
{
    uint8_t wqe[WQE_UD_SGES];

    /* GCC clears up to 64 bytes without a call. */
    __builtin_memset(wqe, 0, WQE_SGES);
    __builtin_memset(wqe + WQE_SGES, 0, WQE_UD_SGES - WQE_SGES);
    wqe[WQE_OP] = wr->op;
    wqe[WQE_FLAGS] = wr->flags;
    hca_store(wqe + WQE_ID, 8, wr->id);
    hca_store(wqe + WQE_IMM, 4, wr->imm);
    if (qp->service == HCA_UD) {
        hca_fill_datagram(wqe, &wr->to);
        hca_put_wqe(&qp->sq, wqe, WQE_UD_SGES, wr->sge, wr->num_sge);
    } else if (wr->op == HCA_OP_BIND) {
        hca_fill_bind(wqe, wr);
        hca_put_wqe(&qp->sq, wqe, WQE_BIND_END, NULL, 0);
    } else {
        hca_fill_connected(wqe, wr);
        hca_put_wqe(&qp->sq, wqe, WQE_SGES, wr->sge, wr->num_sge);
    }
}

/* The layout is that of ehca_write_rwqe(). */
void hca_write_recv(HcaQp *qp, uint64_t id, const HcaSge *sge, uint8_t num_sge)
{
    uint8_t wqe[WQE_SGES] = { 0 };

    hca_store(wqe + WQE_ID, 8, id);
    hca_put_wqe(&qp->rq, wqe, WQE_SGES, sge, num_sge);
}

void hca_ring_send(const HcaQp *qp, uint16_t count)
{
    HcaIo *io = hca_ring_io(&qp->sq);

    io->reg_write(io, qp->regs + HCA_REG_SQ_ADD, count);
}

void hca_ring_recv(const HcaQp *qp, uint16_t count)
{
    HcaIo *io = hca_ring_io(&qp->rq);

    io->reg_write(io, qp->regs + HCA_REG_RQ_ADD, count);
}

void hca_post_send(HcaQp *qp, const HcaSend *wr)
{
    hca_write_send(qp, wr);
    hca_ring_send(qp, 1);
}

void hca_post_recv(HcaQp *qp, uint64_t id, const HcaSge *sge, uint8_t num_sge)
{
    hca_write_recv(qp, id, sge, num_sge);
    hca_ring_recv(qp, 1);
}

void hca_mark_end_of_sends(const HcaQp *qp)
{
    static const uint8_t mark = 0xff;
    HcaIo *io = hca_ring_io(&qp->sq);
    uint64_t addr = hca_ring_addr(&qp->sq, qp->sq.next);

    io->write(io, addr + WQE_OP, &mark, 1);
    io->write(io, addr + WQE_HINTS, &mark, 1);
}

uint32_t hca_purge_sends(const HcaQp *qp, uint32_t slot)
{
    /* WQE_HINTS and WQE_NUM_SGE, as prepare_sqe_rts() sets them */
    static const uint8_t mark[] = { WQE_HINT_PURGE, 0 };
    HcaIo *io = hca_ring_io(&qp->sq);
    uint32_t count = 0;

    for (; slot != qp->sq.next; slot = (slot + 1) % qp->sq.slots) {
        io->write(io, hca_ring_addr(&qp->sq, slot) + WQE_HINTS, mark,
                  sizeof(mark));
        count++;
    }
    return count;
}
