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
#include "hw/rdma/ib/sealed.h"
#include "migration/qemu-file-types.h"
#include "qemu/error-report.h"

static bool stack_valid(void *opaque, int version_id)
{
    EhcaStack *stack = opaque;
    bool valid = stack->depth <= EHCA_STACK_DEPTH;

    stack->depth *= valid;
    return valid;
}

static const VMStateDescription vmstate_stack = {
    .name = "ehca-stack",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(depth, EhcaStack),
        VMSTATE_VALIDATE("depth", stack_valid),
        {
            .name = "frames",
            .info = &vmstate_info_uint64,
            .offset = offsetof(EhcaStack, frames),
            .num_offset = offsetof(EhcaStack, depth),
            .size = sizeof(uint64_t),
            .flags = VMS_VARRAY_UINT32,
        },
        VMSTATE_END_OF_LIST()
    },
};

static bool grave_valid(void *opaque, int version_id)
{
    return ((EhcaGrave *)opaque)->res.kind < EHCA_KINDS;
}

static const VMStateDescription vmstate_grave = {
    .name = "ehca-grave",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(res.handle, EhcaGrave),
        VMSTATE_UINT32(res.number, EhcaGrave),
        VMSTATE_UINT32(res.kind, EhcaGrave),
        VMSTATE_VALIDATE("kind", grave_valid),
        VMSTATE_STRUCT(res.allocated, EhcaGrave, 0, vmstate_stack, EhcaStack),
        VMSTATE_UINT32_ARRAY(keys, EhcaGrave, 2),
        VMSTATE_STRUCT(freed, EhcaGrave, 0, vmstate_stack, EhcaStack),
        VMSTATE_END_OF_LIST()
    },
};

static int put_graves(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field, JSONWriter *vmdesc)
{
    EhcaChecker *checker = &((EhcaState *)opaque)->checker;
    int ret = 0;

    qemu_put_be64(f, checker->buried);
    for (unsigned i = 0; !ret && i < MIN(checker->buried, EHCA_GRAVES); i++) {
        ret = vmstate_save_state(f, &vmstate_grave, &checker->graves[i], NULL);
    }
    return ret;
}

static int get_graves(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field)
{
    EhcaChecker *checker = &((EhcaState *)opaque)->checker;
    uint64_t buried = qemu_get_be64(f);
    int ret = 0;

    for (unsigned i = 0; !ret && i < MIN(buried, EHCA_GRAVES); i++) {
        ret = vmstate_load_state(f, &vmstate_grave, &checker->graves[i], 0);
    }
    checker->buried = ret ? 0 : buried;
    return ret;
}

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
    ret = vmstate_save_state(f, &vmstate_stack, &res->allocated, NULL) ?:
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
    EhcaResource *res = ehca_resource_restore(s, kind, qemu_get_be64(f));

    if (!res) {
        return false;
    }
    if (kind == EHCA_QP) {
        ib_qp_init(&container_of(res, EhcaQp, res)->ib, &s->hca, res->number,
                   IB_UD);
    }
    if (vmstate_load_state(f, &vmstate_stack, &res->allocated, 0) ||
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

/* In the list of turns, beside the numbers of QPs */
enum { TURN_END, TURN_OUTLET };

/* The loop also has the items of other devices; @qp is any QP of @s. */
static uint32_t turn_number(EhcaState *s, const EhcaQp *qp, IbWork *work)
{
    if (qp && work->run == qp->ib.work.run &&
        container_of(work, IbQp, work)->hca == &s->hca) {
        return container_of(work, IbQp, work)->number;
    }
    return work == &s->hca.outlet.work ? TURN_OUTLET : TURN_END;
}

/* Those of the adapter's items that are in one of the loop's queues */
static void put_queue(QEMUFile *f, EhcaState *s, unsigned state)
{
    IbWork *outlet = &s->hca.outlet.work;
    IbWork *work = outlet->state == state ? outlet : NULL;
    EhcaQp *qp, *any = NULL;

    EHCA_FOREACH(qp, s, EHCA_QP) {
        any = qp;
        work = qp->ib.work.state == state ? &qp->ib.work : work;
    }
    while (work && QTAILQ_PREV(work, link)) {
        work = QTAILQ_PREV(work, link);
    }
    for (; work; work = QTAILQ_NEXT(work, link)) {
        if (turn_number(s, any, work)) {
            qemu_put_be32(f, turn_number(s, any, work));
            qemu_put_be64(f, 0);
        }
    }
}

static void put_alarms(QEMUFile *f, EhcaState *s)
{
    EhcaQp *qp = ehca_find_next(s, EHCA_QP, NULL);
    GSequenceIter *it;

    while (qp && !qp->ib.work.alarm) {
        qp = ehca_find_next(s, EHCA_QP, qp);
    }
    if (!qp) {
        return;
    }
    it = qp->ib.work.alarm;
    for (it = g_sequence_get_begin_iter(g_sequence_iter_get_sequence(it));
         !g_sequence_iter_is_end(it); it = g_sequence_iter_next(it)) {
        IbWork *work = g_sequence_get(it);

        if (turn_number(s, qp, work)) {
            qemu_put_be32(f, turn_number(s, qp, work));
            qemu_put_be64(f, work->due);
        }
    }
}

/*
 * Who is next decides the order of completions, and a turn out of time would
 * cut a doorbell's latency short.  What was blocked looks again, and first, so
 * that it keeps its place.  Each turn is a number and a time; 0 is now.
 */
static int put_turns(QEMUFile *f, void *opaque, size_t size,
                     const VMStateField *field, JSONWriter *vmdesc)
{
    put_queue(f, opaque, IB_WORK_BLOCKED);
    put_queue(f, opaque, IB_WORK_READY);
    put_alarms(f, opaque);
    qemu_put_be32(f, TURN_END);
    return 0;
}

static int get_turns(QEMUFile *f, void *opaque, size_t size,
                     const VMStateField *field)
{
    EhcaState *s = opaque;
    uint32_t number;
    EhcaQp *qp;

    ib_work_cancel(&s->hca.outlet.work);
    EHCA_FOREACH(qp, s, EHCA_QP) {
        ib_work_cancel(&qp->ib.work);
    }
    while ((number = qemu_get_be32(f)) != TURN_END) {
        int64_t due = qemu_get_be64(f);

        qp = ehca_find(s, EHCA_QP, number);
        if (qp && due > 0) {
            ib_work_wake_at(&qp->ib.work, due);
        } else if (!due && (qp || number == TURN_OUTLET)) {
            ib_work_mark(qp ? &qp->ib.work : &s->hca.outlet.work);
        } else {
            error_report("the stream has an impossible turn");
            return -EINVAL;
        }
    }
    return 0;
}

/* This also clears away what a refused stream has left. */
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
        error_report("the stream has an impossible %s", what);
        return -EINVAL;
    }
    if (!ehca_reserve_all(s)) {
        error_report("the saved resources need more than 'max-memory'");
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

#define BY_HAND(what) {                                                 \
    .name = #what,                                                      \
    .info = &(const VMStateInfo) { "ehca-" #what, get_##what, put_##what }, \
    .flags = VMS_SINGLE,                                                \
}

/* A device without a bus is known only by its position, hence the GUID. */
static const VMStateDescription vmstate_body = {
    .name = "ehca",
    .pre_load = ehca_pre_load,
    .post_load = ehca_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64_EQUAL(guid, EhcaState, IB_DIFFERS("guid")),
        VMSTATE_UINT32_EQUAL(model, EhcaState, IB_DIFFERS("model")),
        VMSTATE_UINT8_EQUAL(port_count, EhcaState, IB_DIFFERS("ports")),
        VMSTATE_UINT32_EQUAL(tables[EHCA_QP].size, EhcaState,
                             IB_DIFFERS("max-qp")),
        VMSTATE_UINT32_EQUAL(tables[EHCA_CQ].size, EhcaState,
                             IB_DIFFERS("max-cq")),
        VMSTATE_UINT32_EQUAL(tables[EHCA_MR].size, EhcaState,
                             IB_DIFFERS("max-mr")),
        VMSTATE_UINT32_EQUAL(tables[EHCA_MW].size, EhcaState,
                             IB_DIFFERS("max-mw")),
        VMSTATE_UINT32_EQUAL(tables[EHCA_EQ].size, EhcaState,
                             IB_DIFFERS("max-eq")),
        VMSTATE_UINT32_EQUAL(max_pages, EhcaState, IB_DIFFERS("max-pages")),
        VMSTATE_IB_FLAG_EQUAL(hca.timed, EhcaState, "timing"),
        VMSTATE_IB_FLAG_EQUAL(hca.flush_all, EhcaState, "full-flush"),
        VMSTATE_IB_FLAG_EQUAL(always_solicit, EhcaState, "always-solicit"),
        VMSTATE_IB_FLAG_EQUAL(always_fence, EhcaState, "always-fence"),

        VMSTATE_STRUCT(hca, EhcaState, 0, vmstate_ib_hca, IbHca),
        VMSTATE_STRUCT_ARRAY(ports, EhcaState, EHCA_MAX_PORTS, 0, vmstate_port,
                             EhcaPort),
        VMSTATE_UINT32(serial, EhcaState),
        VMSTATE_BOOL(failed, EhcaState),
        VMSTATE_SINGLE(faults, EhcaState, 0, vmstate_info_ehca_faults,
                       EhcaFaults),
        BY_HAND(tables),
        BY_HAND(turns),
        BY_HAND(graves),
        VMSTATE_END_OF_LIST()
    },
};

static char *adapter_name(void *opaque)
{
    return g_strdup_printf("ehca%u", EHCA(opaque)->index);
}

const VMStateDescription vmstate_ehca =
    IB_SEALED("ehca", vmstate_body, adapter_name);
