/*
 * Saving and loading an adapter
 *
 * A stream is no more trusted than a guest: each count is checked before it is
 * used, and load-check.c examines the result.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/ehca.h"
#include "migration/qemu-file-types.h"
#include "migration/vmstate.h"
#include "qemu/error-report.h"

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
        VMSTATE_BOOL(explained, EhcaQp),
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
    [EHCA_MAP].name = "ehca-page-list",
    [EHCA_MAP].fields = (const VMStateField[]) {
        VMSTATE_UINT8(page_code, EhcaMap),
        VMSTATE_END_OF_LIST()
    },
};

/* The page lists follow a resource's fields, since they count on the quota. */
static const size_t page_lists[EHCA_KINDS][3] = {
    [EHCA_QP] = { offsetof(EhcaQp, sq.ring.pages),
                  offsetof(EhcaQp, rq.ring.pages) },
    [EHCA_CQ] = { offsetof(EhcaCq, ring.pages) },
    [EHCA_EQ] = { offsetof(EhcaEq, ring.pages) },
    [EHCA_MAP] = { offsetof(EhcaMap, pages) },
};

static int save_resource(QEMUFile *f, EhcaResource *res)
{
    int ret;

    qemu_put_be64(f, res->handle);
    ret = vmstate_save_state(f, &vmstate_resource[res->kind], res, NULL);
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
    EhcaResource *res = ehca_resource_restore(s, kind, qemu_get_be64(f));

    if (!res) {
        return false;
    }
    if (kind == EHCA_QP) {
        ib_qp_init(&container_of(res, EhcaQp, res)->ib, &s->hca, res->number,
                   IB_UD);
    }
    if (vmstate_load_state(f, &vmstate_resource[kind], res, 0)) {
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
                error_report("ehca%u: the stream has a damaged %s", s->index,
                             ehca_kind_name(kind));
                ehca_reset(s);
                return -EINVAL;
            }
        }
    }
    return 0;
}

/* A reset comes first, so this only matters if a stream has us twice. */
static int ehca_pre_load(void *opaque)
{
    EhcaState *s = opaque;

    ehca_tables_empty(s);
    ib_hca_reset(&s->hca);
    return 0;
}

static int ehca_post_load(void *opaque, int version_id)
{
    EhcaState *s = opaque;
    const char *what = ehca_check_load(s);

    if (what) {
        error_report("ehca%u: the stream has an impossible %s", s->index, what);
        ehca_reset(s);
        return -EINVAL;
    }
    return 0;
}

static const VMStateDescription vmstate_port = {
    .name = "ehca-port",
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(cable, EhcaPort),
        VMSTATE_BOOL(shut_down, EhcaPort),
        VMSTATE_UINT32_ARRAY(special, EhcaPort, 2),
        VMSTATE_TIMER(activation, EhcaPort),
        VMSTATE_BOOL(announced, EhcaPort),
        VMSTATE_BOOL(activated, EhcaPort),
        VMSTATE_END_OF_LIST()
    },
};

#define DIFFERS(name) "the ehca property '" name "' differs from the source's"

/* A device without a bus is known only by its position, hence the GUID. */
const VMStateDescription vmstate_ehca = {
    .name = "ehca",
    .version_id = 1,
    .minimum_version_id = 1,
    .pre_load = ehca_pre_load,
    .post_load = ehca_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64_EQUAL(guid, EhcaState, DIFFERS("guid")),
        VMSTATE_UINT32_EQUAL(model, EhcaState, DIFFERS("model")),
        VMSTATE_UINT8_EQUAL(port_count, EhcaState, DIFFERS("ports")),
        VMSTATE_UINT32_EQUAL(tables[EHCA_QP].size, EhcaState,
                             DIFFERS("max-qp")),
        VMSTATE_UINT32_EQUAL(tables[EHCA_CQ].size, EhcaState,
                             DIFFERS("max-cq")),
        VMSTATE_UINT32_EQUAL(tables[EHCA_MR].size, EhcaState,
                             DIFFERS("max-mr")),
        VMSTATE_UINT32_EQUAL(tables[EHCA_MW].size, EhcaState,
                             DIFFERS("max-mw")),
        VMSTATE_UINT32_EQUAL(tables[EHCA_EQ].size, EhcaState,
                             DIFFERS("max-eq")),
        VMSTATE_UINT32_EQUAL(max_pages, EhcaState, DIFFERS("max-pages")),

        VMSTATE_STRUCT(hca, EhcaState, 0, vmstate_ib_hca, IbHca),
        VMSTATE_STRUCT_ARRAY(ports, EhcaState, EHCA_MAX_PORTS, 0, vmstate_port,
                             EhcaPort),
        VMSTATE_UINT32(serial, EhcaState),
        VMSTATE_BOOL(failed, EhcaState),
        VMSTATE_SINGLE(faults, EhcaState, 0, vmstate_info_ehca_faults,
                       EhcaFaults),
        {
            .name = "resources",
            .info = &(const VMStateInfo) { "ehca-resources", get_tables,
                                           put_tables },
            .size = sizeof(EhcaState),
            .flags = VMS_SINGLE,
        },
        VMSTATE_END_OF_LIST()
    },
};
