/*
 * The register pages of QPs and CQs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "cq.h"
#include "flush.h"
#include "mmio.h"
#include "port.h"
#include "qp.h"
#include "spapr.h"
#include "table.h"
#include "trace.h"

/* Pages are 64K apart, so that a guest with 64K pages can map just one. */
FIELD(WINDOW, OFFSET, 0, 16)
FIELD(WINDOW, NUMBER, 16, 16)
FIELD(WINDOW, IS_CQ, 32, 1)
QEMU_BUILD_BUG_ON(EHCA_WINDOW_SIZE != 2 * R_WINDOW_IS_CQ_MASK);

uint64_t ehca_register_page(const EhcaState *s, const EhcaResource *res)
{
    uint64_t offset = FIELD_DP64(0, WINDOW, NUMBER, res->number);

    return s->registers.addr +
           FIELD_DP64(offset, WINDOW, IS_CQ, res->kind == EHCA_CQ);
}

/* The QP or CQ of a register access; or report the mistake and return NULL. */
static void *ehca_mmio_require_owner(EhcaState *s, hwaddr address,
                                     unsigned size)
{
    EhcaKind kind = FIELD_EX64(address, WINDOW, IS_CQ) ? EHCA_CQ : EHCA_QP;
    uint32_t number = FIELD_EX64(address, WINDOW, NUMBER);
    void *res = ehca_find(s, kind, number);
    EhcaFreedBy by = kind == EHCA_CQ ? EHCA_BY_CQ_NUMBER : EHCA_BY_QP_NUMBER;
    const EhcaResource *freed = res ? NULL :
                                      ehca_hook_find_freed(s, by, number);

    if (freed) {
        ehca_guest_error_about(
            s, EHCA_RULE_USE_AFTER_FREE, freed,
            "the guest accesses the registers of %s %u, which has been freed",
            ehca_kind_name(kind), number);
    } else if (!res) {
        ehca_guest_error(
            s, EHCA_RULE_HANDLE,
            "the guest accesses the registers of %s %u, which does not exist",
            ehca_kind_name(kind), number);
    } else if (size != 8 || address % 8) {
        ehca_guest_error(s, EHCA_RULE_REGISTER, "access of %u bytes at 0x%x "
                         "of %s %u; registers take 8 aligned bytes", size,
                         (unsigned)FIELD_EX64(address, WINDOW, OFFSET),
                         ehca_kind_name(kind), number);
        return NULL;
    }
    return res;
}

static void ehca_mmio_report_unknown(EhcaState *s, const EhcaResource *res,
                                     const char *access, unsigned offset)
{
    ehca_guest_error(s, EHCA_RULE_REGISTER, "%s %u has no register to %s at "
                     "0x%x", ehca_kind_name(res->kind), res->number, access,
                     offset);
}

static uint64_t ehca_mmio_value(EhcaState *s, hwaddr address, unsigned size)
{
    EhcaResource *res = ehca_mmio_require_owner(s, address, size);
    unsigned offset = FIELD_EX64(address, WINDOW, OFFSET);

    if (!res) {
        return 0;
    }
    if (res->kind == EHCA_CQ) {
        const EhcaCq *cq = container_of(res, EhcaCq, res);

        switch (offset) {
        case EHCA_CQX_FEC:
            return FIELD_DP64(0, CQX, COUNT, cq->ring.slots - cq->used);
        case EHCA_CQX_EP:
            return FIELD_DP64(0, CQX, FLAG, cq->event_pending);
        case EHCA_CQX_N0:
            return FIELD_DP64(0, CQX, FLAG, cq->armed_solicited);
        case EHCA_CQX_N1:
            return FIELD_DP64(0, CQX, FLAG, cq->armed_next);
        }
    }
    ehca_mmio_report_unknown(s, res, "read", offset);
    return 0;
}

static uint64_t ehca_mmio_read(void *opaque, hwaddr address, unsigned size)
{
    EhcaState *s = opaque;
    uint64_t value;

    ehca_hook_access();
    value = ehca_mmio_value(s, address, size);
    ehca_hook_mmio_done(s->registers.addr + address, size, value, false);
    return value;
}

static void ehca_mmio_write_cq(EhcaState *s, EhcaCq *cq, unsigned offset,
                               uint64_t value)
{
    bool flag = FIELD_EX64(value, CQX, FLAG);
    const char *name;

    if (!ehca_pages_registered(&cq->ring.pages)) {
        ehca_guest_error(s, EHCA_RULE_ORDER,
                         "the guest writes a register of CQ %u, whose pages "
                         "are not all registered",
                         cq->res.number);
        return;
    }
    switch (offset) {
    case EHCA_CQX_FECA:
        name = "credit";
        ehca_cq_credit(s, cq, FIELD_EX64(value, CQX, COUNT));
        ehca_flush_credited(s, cq);
        break;
    case EHCA_CQX_EP:
        name = "event-pending";
        if (!flag) {
            ehca_cq_clear_pending(s, cq);
        }
        break;
    /*
     * A 32-bit process can store a 0 by accident, so a 0 does not disarm the
     * CQ.
     */
    case EHCA_CQX_N0:
        name = "arm-solicited";
        cq->armed_solicited |= flag;
        break;
    case EHCA_CQX_N1:
        name = "arm-next";
        cq->armed_next |= flag;
        break;
    default:
        ehca_mmio_report_unknown(s, &cq->res, "write", offset);
        return;
    }
    if (cq->armed_next || cq->armed_solicited) {
        ehca_flush_armed(s, cq);
    }
    trace_ehca_cq_register(s->index, cq->res.number, name, value);
    ehca_hook_cq_register(s, cq->res.number, name, value);
}

static void ehca_qp_doorbell(EhcaState *s, EhcaQp *qp, EhcaWq *wq,
                             uint16_t count)
{
    const char *name = wq == &qp->sq ? "send" : "receive";
    uint32_t number = qp->res.number, room = wq->ring.slots - wq->posted;

    trace_ehca_doorbell(s->index, number, name, count);
    ehca_hook_doorbell(s, number, name, count);
    if (!wq->ring.slots) {
        ehca_guest_error(s, EHCA_RULE_REGISTER, "QP %u has no %s queue",
                         number, name);
        return;
    }
    if (!ehca_qp_registered(qp)) {
        ehca_guest_error(s, EHCA_RULE_ORDER,
                         "the guest rings a doorbell of QP %u, whose pages are "
                         "not all registered",
                         number);
        return;
    }
    if (wq == &qp->rq && !ib_qp_may(&qp->ib, IB_MAY_POST_RECEIVE)) {
        /*
         * Not a mistake: with nr_ports=-1 the driver posts receives to QP1 in
         * RESET, and ehca_recover_sqp rings for them again once the port is
         * active.
         */
        ehca_ports_hold_activation(s);
        return;
    }
    if (count && !ehca_qp_require_slots(qp, "a doorbell")) {
        return;
    }
    /*
     * In ERR, drivers 0027 and 0029 flush in software (generate_flush_cqes) and
     * reuse the slots, so skip the overrun check.
     */
    if (count > room && (qp->ib.attr.state != IB_QP_ERR || s->hca.flush_all)) {
        ehca_guest_error(s, EHCA_RULE_OVERRUN,
                         "%u WQEs are posted to the %s queue "
                         "of QP %u, which has room for %u",
                         count, name, number, room);
    }
    ehca_hook_wqe(qp, wq, EHCA_WQES_POSTED, MIN(count, room));
    wq->posted += MIN(count, room);

    if (qp->ib.attr.state != IB_QP_ERR) {
        if (wq == &qp->sq) {
            ib_qp_doorbell(&qp->ib);
        }
        if (count && qp->ib.attr.state == IB_QP_SQE) {
            ehca_flush_posted(qp, wq);
        }
    } else if (count && !ehca_qp_is_srq(qp)) {
        ehca_flush_posted(qp, wq);
        ib_qp_schedule(&qp->ib);
    }
}

static void ehca_mmio_write_qp(EhcaState *s, EhcaQp *qp, unsigned offset,
                               uint64_t value)
{
    if (offset != EHCA_QPX_SQA && offset != EHCA_QPX_RQA) {
        ehca_mmio_report_unknown(s, &qp->res, "write", offset);
        return;
    }
    ib_loop_enter();
    ehca_qp_doorbell(s, qp, offset == EHCA_QPX_SQA ? &qp->sq : &qp->rq,
                     FIELD_EX64(value, QPX, ADDED));
    ib_loop_leave();
    ehca_throttle_vcpu();
}

static void ehca_mmio_write(void *opaque, hwaddr address, uint64_t value,
                            unsigned size)
{
    EhcaState *s = opaque;
    unsigned offset = FIELD_EX64(address, WINDOW, OFFSET);
    EhcaResource *res;

    ehca_hook_access();
    res = ehca_mmio_require_owner(s, address, size);
    if (res && res->kind == EHCA_CQ) {
        ehca_mmio_write_cq(s, container_of(res, EhcaCq, res), offset, value);
    } else if (res) {
        ehca_mmio_write_qp(s, container_of(res, EhcaQp, res), offset, value);
    }
    ehca_hook_mmio_done(s->registers.addr + address, size, value, true);
}

/* Accept any size and alignment, so that the checker can report a wrong one. */
static const MemoryRegionOps ehca_mmio_ops = {
    .read = ehca_mmio_read,
    .write = ehca_mmio_write,
    .endianness = DEVICE_BIG_ENDIAN,
    .valid = { .min_access_size = 1, .max_access_size = 8, .unaligned = true },
    .impl = { .min_access_size = 1, .max_access_size = 8, .unaligned = true },
};

void ehca_registers_init(EhcaState *s)
{
    memory_region_init_io(&s->registers, OBJECT(s), &ehca_mmio_ops, s,
                          "ehca-registers", EHCA_WINDOW_SIZE);
}
