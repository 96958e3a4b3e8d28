/*
 * Saving and loading an adapter's resources
 *
 * Each count is checked before it is used.  Whether the resources fit together
 * is left to load-check.c.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "migration/qemu-file-types.h"
#include "qemu/error-report.h"
#include "ring.h"
#include "table.h"
#include "vmstate.h"

static const VMStateDescription vmstate_ring = {
    .name = "ehca-ring",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(entry_size, EhcaRing),
        VMSTATE_UINT32(slots, EhcaRing),
        VMSTATE_UINT32(head, EhcaRing),
        VMSTATE_BOOL(toggle, EhcaRing),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_wq = {
    .name = "ehca-wq",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(ring, EhcaWq, 0, vmstate_ring, EhcaRing),
        VMSTATE_UINT32(posted, EhcaWq),
        VMSTATE_UINT32(cq, EhcaWq),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_resource[EHCA_KINDS] = {
    [EHCA_QP].name = "ehca-qp",
    [EHCA_QP].fields = (const VMStateField[]) {
        VMSTATE_STRUCT(ib, EhcaQp, 0, vmstate_ib_qp, IbQp),
        VMSTATE_STRUCT(sq, EhcaQp, 0, vmstate_wq, EhcaWq),
        VMSTATE_STRUCT(rq, EhcaQp, 0, vmstate_wq, EhcaWq),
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
    [EHCA_CQ].name = "ehca-cq",
    [EHCA_CQ].fields = (const VMStateField[]) {
        VMSTATE_STRUCT(ring, EhcaCq, 0, vmstate_ring, EhcaRing),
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
    [EHCA_EQ].name = "ehca-eq",
    [EHCA_EQ].fields = (const VMStateField[]) {
        VMSTATE_STRUCT(ring, EhcaEq, 0, vmstate_ring, EhcaRing),
        VMSTATE_BOOL(notification, EhcaEq),
        VMSTATE_UINT32(irq, EhcaEq),
        VMSTATE_UINT32(late_fault, EhcaEq),
        VMSTATE_END_OF_LIST()
    },
    [EHCA_MW].name = "ehca-mw",
    [EHCA_MW].fields = (const VMStateField[]) {
        VMSTATE_UINT32(pd, EhcaMw),
        VMSTATE_UINT32(rkey, EhcaMw),
        VMSTATE_UINT32(mr, EhcaMw),
        VMSTATE_UINT64(start, EhcaMw),
        VMSTATE_UINT32(length, EhcaMw),
        VMSTATE_UINT32(access, EhcaMw),
        VMSTATE_END_OF_LIST()
    },
    [EHCA_MR].name = "ehca-mr",
    [EHCA_MR].fields = (const VMStateField[]) {
        VMSTATE_UINT32(map, EhcaMr),
        VMSTATE_UINT64(start, EhcaMr),
        VMSTATE_UINT64(length, EhcaMr),
        VMSTATE_UINT32(access, EhcaMr),
        VMSTATE_UINT32(pd, EhcaMr),
        VMSTATE_UINT32(lkey, EhcaMr),
        VMSTATE_UINT32(rkey, EhcaMr),
        VMSTATE_UINT32(capacity, EhcaMr),
        VMSTATE_END_OF_LIST()
    },
    [EHCA_PAGE_LIST].name = "ehca-page-list",
    [EHCA_PAGE_LIST].fields = (const VMStateField[]) {
        VMSTATE_UINT8(page_code, EhcaPageList),
        VMSTATE_END_OF_LIST()
    },
};

/* The page lists follow a resource's fields, since they count on the quota. */
static const size_t page_lists[EHCA_KINDS][3] = {
    [EHCA_QP] = { offsetof(EhcaQp, sq.ring.pages),
                  offsetof(EhcaQp, rq.ring.pages) },
    [EHCA_CQ] = { offsetof(EhcaCq, ring.pages) },
    [EHCA_EQ] = { offsetof(EhcaEq, ring.pages) },
    [EHCA_PAGE_LIST] = { offsetof(EhcaPageList, pages) },
};

static int save_resource(QEMUFile *f, EhcaResource *res)
{
    int ret;

    qemu_put_be64(f, res->handle);
    ret = vmstate_save_state(f, &vmstate_ehca_stack, &res->allocated, NULL) ?:
          vmstate_save_state(f, &vmstate_resource[res->kind], res, NULL);
    for (const size_t *at = page_lists[res->kind]; *at; at++) {
        const EhcaPages *pages = (EhcaPages *)((char *)res + *at);

        qemu_put_be32(f, pages->needed);
        qemu_put_be32(f, pages->count);
        for (uint32_t i = 0; i < pages->count; i++) {
            qemu_put_be64(f, pages->address[i]);
        }
    }
    return ret;
}

static bool load_pages(QEMUFile *f, EhcaState *s, EhcaPages *pages)
{
    uint32_t count;

    pages->needed = qemu_get_be32(f);
    count = qemu_get_be32(f);
    while (count <= pages->needed && pages->count < count) {
        uint64_t address = qemu_get_be64(f);

        if (qemu_file_get_error(f) || !ehca_pages_add(s, pages, &address, 1)) {
            return false;
        }
    }
    return pages->count == count;
}

static bool load_resource(QEMUFile *f, EhcaState *s, EhcaKind kind)
{
    EhcaResource *res = ehca_table_restore(s, kind, qemu_get_be64(f));

    if (!res) {
        return false;
    }
    if (kind == EHCA_QP) {
        EhcaQp *qp = container_of(res, EhcaQp, res);

        ib_qp_init(&qp->ib, &s->hca, res->number, IB_UD, qp->replies);
    }
    if (vmstate_load_state(f, &vmstate_ehca_stack, &res->allocated, 0) ||
        vmstate_load_state(f, &vmstate_resource[kind], res, 0)) {
        return false;
    }
    for (const size_t *at = page_lists[kind]; *at; at++) {
        if (!load_pages(f, s, (EhcaPages *)((char *)res + *at))) {
            return false;
        }
    }
    return true;
}

static int put_tables(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field, JSONWriter *vmdesc)
{
    EhcaState *s = opaque;
    EhcaResource *res;
    int ret = 0;

    for (EhcaKind kind = 0; kind < EHCA_KINDS; kind++) {
        qemu_put_be32(f, s->tables[kind].next);
        qemu_put_be32(f, s->tables[kind].count);
        EHCA_FOREACH(res, s, kind) {
            ret = ret ?: save_resource(f, res);
        }
    }
    return ret;
}

static int get_tables(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field)
{
    EhcaState *s = opaque;

    for (EhcaKind kind = 0; kind < EHCA_KINDS; kind++) {
        uint32_t count;

        s->tables[kind].next = qemu_get_be32(f);
        count = qemu_get_be32(f);
        while (s->tables[kind].count < count) {
            if (!load_resource(f, s, kind)) {
                error_report("the stream has a damaged %s",
                             ehca_kind_name(kind));
                return -EINVAL;
            }
        }
    }
    return 0;
}

const VMStateInfo vmstate_info_ehca_tables = {
    .name = "ehca-tables",
    .get = get_tables,
    .put = put_tables,
};
