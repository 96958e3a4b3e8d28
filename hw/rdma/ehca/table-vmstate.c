/*
 * The saved state of an adapter's resources
 *
 * Each count is checked before it is used.  Whether the resources fit together
 * is left to load-check.c.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "hw/rdma/ib/vmstate.h"
#include "migration/qemu-file-types.h"
#include "cq.h"
#include "eq.h"
#include "ring.h"
#include "table.h"
#include "vmstate.h"

#define VMSTATE_EHCA_ALLOCATED(type) \
    VMSTATE_STRUCT(res.allocated, type, 0, vmstate_ehca_stack, IbStack)

static const VMStateDescription vmstate_ehca_ring = {
    .name = "ehca-ring",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(entry_size, EhcaRing),
        VMSTATE_UINT32(slots, EhcaRing),
        VMSTATE_UINT32(head, EhcaRing),
        VMSTATE_BOOL(toggle, EhcaRing),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ehca_wq = {
    .name = "ehca-wq",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(ring, EhcaWq, 0, vmstate_ehca_ring, EhcaRing),
        VMSTATE_UINT32(posted, EhcaWq),
        VMSTATE_UINT32(cq, EhcaWq),
        VMSTATE_END_OF_LIST()
    },
};

static bool ehca_qp_flush_needed(void *opaque)
{
    const EhcaQp *qp = opaque;

    return qp->sq.last_cqe || qp->rq.last_cqe || qp->sq.awaits ||
           qp->rq.awaits || qp->wakes || qp->wake_at;
}

static const VMStateDescription vmstate_ehca_qp_flush = {
    .name = "ehca-qp/flush",
    .needed = ehca_qp_flush_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(sq.last_cqe, EhcaQp),
        VMSTATE_UINT64(rq.last_cqe, EhcaQp),
        VMSTATE_UINT8(sq.awaits, EhcaQp),
        VMSTATE_UINT8(rq.awaits, EhcaQp),
        VMSTATE_UINT8(wakes, EhcaQp),
        VMSTATE_INT64(wake_at, EhcaQp),
        VMSTATE_END_OF_LIST()
    },
};

static bool ehca_qp_low_latency_needed(void *opaque)
{
    const EhcaQp *qp = opaque;

    return qp->low_latency;
}

static const VMStateDescription vmstate_ehca_qp_low_latency = {
    .name = "ehca-qp/low-latency",
    .needed = ehca_qp_low_latency_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(low_latency, EhcaQp),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ehca_qp = {
    .name = "ehca-qp",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_ALLOCATED(EhcaQp),
        VMSTATE_STRUCT(ib, EhcaQp, 0, vmstate_ib_qp, IbQp),
        VMSTATE_STRUCT(sq, EhcaQp, 0, vmstate_ehca_wq, EhcaWq),
        VMSTATE_STRUCT(rq, EhcaQp, 0, vmstate_ehca_wq, EhcaWq),
        VMSTATE_UINT32(eq, EhcaQp),
        VMSTATE_UINT32(srq, EhcaQp),
        VMSTATE_UINT32(token, EhcaQp),
        VMSTATE_UINT32(pd, EhcaQp),
        VMSTATE_BOOL(signal_all, EhcaQp),
        VMSTATE_BOOL(srq_armed, EhcaQp),
        VMSTATE_UINT16(srq_limit, EhcaQp),
        VMSTATE_UINT8(rdma_control, EhcaQp),
        VMSTATE_UINT8(error, EhcaQp),
        VMSTATE_BOOL(error_reported, EhcaQp),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ehca_qp_flush,
        &vmstate_ehca_qp_low_latency,
        NULL
    },
};

static bool ehca_cq_credits_needed(void *opaque)
{
    const EhcaCq *cq = opaque;

    return cq->credited;
}

static const VMStateDescription vmstate_ehca_cq_credits = {
    .name = "ehca-cq/credits",
    .needed = ehca_cq_credits_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(credited, EhcaCq),
        VMSTATE_END_OF_LIST()
    },
};

static bool ehca_cq_cause_needed(void *opaque)
{
    const EhcaCq *cq = opaque;

    return cq->cause;
}

static const VMStateDescription vmstate_ehca_cq_cause = {
    .name = "ehca-cq/cause",
    .needed = ehca_cq_cause_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(cause, EhcaCq),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ehca_cq = {
    .name = "ehca-cq",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_ALLOCATED(EhcaCq),
        VMSTATE_STRUCT(ring, EhcaCq, 0, vmstate_ehca_ring, EhcaRing),
        VMSTATE_UINT32(eq, EhcaCq),
        VMSTATE_UINT32(token, EhcaCq),
        VMSTATE_UINT32(used, EhcaCq),
        VMSTATE_BOOL(armed_solicited, EhcaCq),
        VMSTATE_BOOL(armed_next, EhcaCq),
        VMSTATE_BOOL(event_pending, EhcaCq),
        VMSTATE_BOOL(event_held, EhcaCq),
        VMSTATE_BOOL(error, EhcaCq),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ehca_cq_credits,
        &vmstate_ehca_cq_cause,
        NULL
    },
};

static bool ehca_eq_source_needed(void *opaque)
{
    const EhcaEq *eq = opaque;

    return eq->transit.count || eq->latched;
}

static const VMStateDescription vmstate_ehca_eq_source = {
    .name = "ehca-eq/source",
    .needed = ehca_eq_source_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64_ARRAY(transit.entries, EhcaEq, EHCA_MAX_IN_TRANSIT),
        VMSTATE_UINT8(transit.count, EhcaEq),
        VMSTATE_TIMER(transit.timer, EhcaEq),
        VMSTATE_BOOL(latched, EhcaEq),
        VMSTATE_BOOL(held, EhcaEq),
        VMSTATE_TIMER(overdue, EhcaEq),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ehca_eq = {
    .name = "ehca-eq",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_ALLOCATED(EhcaEq),
        VMSTATE_STRUCT(ring, EhcaEq, 0, vmstate_ehca_ring, EhcaRing),
        VMSTATE_BOOL(notification, EhcaEq),
        VMSTATE_UINT32(irq, EhcaEq),
        VMSTATE_UINT32(late_fault, EhcaEq),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ehca_eq_source,
        NULL
    },
};

static const VMStateDescription vmstate_ehca_mw = {
    .name = "ehca-mw",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_ALLOCATED(EhcaMw),
        VMSTATE_UINT32(pd, EhcaMw),
        VMSTATE_UINT32(rkey, EhcaMw),
        VMSTATE_UINT32(mr, EhcaMw),
        VMSTATE_UINT64(start, EhcaMw),
        VMSTATE_UINT32(length, EhcaMw),
        VMSTATE_UINT32(access, EhcaMw),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ehca_mr = {
    .name = "ehca-mr",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_ALLOCATED(EhcaMr),
        VMSTATE_UINT32(page_list, EhcaMr),
        VMSTATE_UINT64(start, EhcaMr),
        VMSTATE_UINT64(length, EhcaMr),
        VMSTATE_UINT32(access, EhcaMr),
        VMSTATE_UINT32(pd, EhcaMr),
        VMSTATE_UINT32(lkey, EhcaMr),
        VMSTATE_UINT32(rkey, EhcaMr),
        VMSTATE_UINT32(capacity, EhcaMr),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ehca_page_list = {
    .name = "ehca-page-list",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_ALLOCATED(EhcaPageList),
        VMSTATE_UINT8(page_code, EhcaPageList),
        VMSTATE_END_OF_LIST()
    },
};

/* A list of pages, with the adapter whose max-pages it counts against */
typedef struct EhcaSavedPages {
    EhcaState *s;
    EhcaPages *pages;
    uint32_t needed;
    uint32_t count;
} EhcaSavedPages;

static int ehca_addresses_put(QEMUFile *f, void *opaque, size_t size,
                              const VMStateField *field, JSONWriter *vmdesc)
{
    const EhcaPages *pages = ((EhcaSavedPages *)opaque)->pages;

    for (uint32_t i = 0; i < pages->count; i++) {
        qemu_put_be64(f, pages->address[i]);
    }
    return 0;
}

/* Unlike a VMSTATE_VARRAY_*_ALLOC, this takes memory only as bytes arrive. */
static int ehca_addresses_get(QEMUFile *f, void *opaque, size_t size,
                              const VMStateField *field)
{
    const EhcaSavedPages *saved = opaque;

    if (saved->count > saved->needed) {
        error_report("a saved list has more pages than it needs");
        return -EINVAL;
    }
    saved->pages->needed = saved->needed;
    while (saved->pages->count < saved->count && !qemu_file_get_error(f)) {
        uint64_t address = qemu_get_be64(f);

        if (!ehca_pages_add(saved->s, saved->pages, &address, 1)) {
            error_report("the saved resources need more than 'max-pages'");
            return -EINVAL;
        }
    }
    return 0;
}

static const VMStateInfo vmstate_info_ehca_addresses = {
    .name = "ehca-addresses",
    .get = ehca_addresses_get,
    .put = ehca_addresses_put,
};

static const VMStateDescription vmstate_ehca_pages = {
    .name = "ehca-pages",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(needed, EhcaSavedPages),
        VMSTATE_UINT32(count, EhcaSavedPages),
        {
            .name = "addresses",
            .size = sizeof(uint64_t),
            .info = &vmstate_info_ehca_addresses,
            .flags = VMS_SINGLE,
        },
        VMSTATE_END_OF_LIST()
    },
};

/* An element of a saved table */
typedef struct EhcaSlot {
    EhcaState *s;
    EhcaKind kind;
    uint64_t handle;
    EhcaResource *res;
    EhcaSavedPages pages[2];    /* the second is a QP's receive queue */
} EhcaSlot;

static EhcaSavedPages ehca_saved_pages(EhcaState *s, EhcaPages *pages)
{
    return (EhcaSavedPages) { s, pages, pages->needed, pages->count };
}

static void ehca_slot_set(EhcaSlot *slot, EhcaResource *res)
{
    slot->res = res;
    slot->handle = res->handle;
    if (res->kind == EHCA_PAGE_LIST) {
        slot->pages[0] = ehca_saved_pages(
            slot->s, &container_of(res, EhcaPageList, res)->pages);
    } else if (res->kind != EHCA_MR && res->kind != EHCA_MW) {
        slot->pages[0] = ehca_saved_pages(slot->s,
                                          &ehca_ring_of(res, false)->pages);
        slot->pages[1] = ehca_saved_pages(slot->s,
                                          &ehca_ring_of(res, true)->pages);
    }
}

/* The handle says where the resource goes, whose fields follow. */
static int ehca_handle_post_load(void *opaque, int version_id)
{
    EhcaSlot *slot = opaque;
    EhcaResource *res = ehca_table_restore(slot->s, slot->kind, slot->handle);

    if (!res) {
        error_report("the handle 0x%" PRIx64 " fits no free slot for a %s",
                     slot->handle, ehca_kind_name(slot->kind));
        return -EINVAL;
    }
    if (slot->kind == EHCA_QP) {
        EhcaQp *qp = container_of(res, EhcaQp, res);

        ib_qp_init(&qp->ib, &slot->s->hca, res->number, IB_UD, qp->replies);
    } else if (slot->kind == EHCA_CQ) {
        ehca_cq_init(container_of(res, EhcaCq, res));
    } else if (slot->kind == EHCA_EQ) {
        ehca_eq_init(slot->s, container_of(res, EhcaEq, res));
    }
    ehca_slot_set(slot, res);
    return 0;
}

static const VMStateDescription vmstate_ehca_handle = {
    .name = "ehca-handle",
    .post_load = ehca_handle_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(handle, EhcaSlot),
        VMSTATE_END_OF_LIST()
    },
};

static void ehca_table_save(IbListStream *list, void *s)
{
    EhcaSlot slot = { .s = s, .kind = list->field->start };
    EhcaResource *res;

    EHCA_FOREACH(res, s, slot.kind) {
        ehca_slot_set(&slot, res);
        ib_list_put(list, &slot);
    }
}

static bool ehca_slot_load(IbListStream *list, void *s)
{
    return ib_list_get(list,
                       &(EhcaSlot) { .s = s, .kind = list->field->start });
}

#define VMSTATE_EHCA_RESOURCE(vmsd_)                                    \
    { .name = "handle", .vmsd = &vmstate_ehca_handle,                   \
      .flags = VMS_STRUCT },                                            \
    VMSTATE_STRUCT_POINTER(res, EhcaSlot, vmsd_, EhcaResource)

#define VMSTATE_EHCA_PAGES(name, index) \
    VMSTATE_IB_STRUCT(name, EhcaSlot, pages[index], vmstate_ehca_pages)

static const VMStateDescription vmstate_ehca_qp_slot = {
    .name = "ehca-qp-slot",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_RESOURCE(vmstate_ehca_qp),
        VMSTATE_EHCA_PAGES("sq-pages", 0),
        VMSTATE_EHCA_PAGES("rq-pages", 1),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ehca_cq_slot = {
    .name = "ehca-cq-slot",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_RESOURCE(vmstate_ehca_cq),
        VMSTATE_EHCA_PAGES("pages", 0),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ehca_eq_slot = {
    .name = "ehca-eq-slot",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_RESOURCE(vmstate_ehca_eq),
        VMSTATE_EHCA_PAGES("pages", 0),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ehca_mw_slot = {
    .name = "ehca-mw-slot",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_RESOURCE(vmstate_ehca_mw),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ehca_mr_slot = {
    .name = "ehca-mr-slot",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_RESOURCE(vmstate_ehca_mr),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ehca_page_list_slot = {
    .name = "ehca-page-list-slot",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_RESOURCE(vmstate_ehca_page_list),
        VMSTATE_EHCA_PAGES("pages", 0),
        VMSTATE_END_OF_LIST()
    },
};

#define VMSTATE_EHCA_TABLE(name, kind, slot)                            \
    VMSTATE_UINT32(tables[kind].next, EhcaState),                       \
    VMSTATE_IB_LIST_WITH(name, slot, ehca_table_save, ehca_slot_load, kind)

const VMStateDescription vmstate_ehca_tables = {
    .name = "ehca-tables",
    .fields = (const VMStateField[]) {
        VMSTATE_EHCA_TABLE("qps", EHCA_QP, vmstate_ehca_qp_slot),
        VMSTATE_EHCA_TABLE("cqs", EHCA_CQ, vmstate_ehca_cq_slot),
        VMSTATE_EHCA_TABLE("eqs", EHCA_EQ, vmstate_ehca_eq_slot),
        VMSTATE_EHCA_TABLE("mws", EHCA_MW, vmstate_ehca_mw_slot),
        VMSTATE_EHCA_TABLE("mrs", EHCA_MR, vmstate_ehca_mr_slot),
        VMSTATE_EHCA_TABLE("page-lists", EHCA_PAGE_LIST,
                           vmstate_ehca_page_list_slot),
        VMSTATE_END_OF_LIST()
    },
};
