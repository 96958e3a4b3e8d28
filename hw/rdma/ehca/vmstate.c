/*
 * Saving and loading an adapter
 *
 * A stream is no more trusted than a guest: load-check.c examines the result.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/sealed.h"
#include "migration/qemu-file-types.h"
#include "qemu/error-report.h"
#include "lifecycle.h"
#include "qp.h"
#include "table.h"
#include "vmstate.h"

/* In the list of turns, beside the numbers of QPs */
enum { TURN_END, TURN_EGRESS };

typedef struct TurnWriter {
    QEMUFile *file;
    const IbHca *hca;
} TurnWriter;

/* The loop also has the items of other devices. */
static void put_turn(IbWork *work, int64_t due, void *opaque)
{
    const TurnWriter *w = opaque;
    const IbQp *qp = ib_qp_of_work(work);

    if (qp ? qp->hca == w->hca : work == &w->hca->node.egress.work) {
        qemu_put_be32(w->file, qp ? qp->number : TURN_EGRESS);
        qemu_put_be64(w->file, due);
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
    EhcaState *s = opaque;

    ib_loop_foreach(put_turn, &(TurnWriter) { f, &s->hca });
    qemu_put_be32(f, TURN_END);
    return 0;
}

static int get_turns(QEMUFile *f, void *opaque, size_t size,
                     const VMStateField *field)
{
    EhcaState *s = opaque;
    uint32_t number;
    EhcaQp *qp;

    ib_work_cancel(&s->hca.node.egress.work);
    EHCA_FOREACH(qp, s, EHCA_QP) {
        ib_work_cancel(&qp->ib.work);
    }
    while ((number = qemu_get_be32(f)) != TURN_END) {
        int64_t due = qemu_get_be64(f);

        qp = ehca_find(s, EHCA_QP, number);
        if (qp && due > 0) {
            ib_work_schedule_at(&qp->ib.work, due);
        } else if (!due && (qp || number == TURN_EGRESS)) {
            ib_work_schedule(qp ? &qp->ib.work : &s->hca.node.egress.work);
        } else {
            error_report("the stream has an impossible turn");
            return -EINVAL;
        }
    }
    return 0;
}

static const VMStateInfo vmstate_info_ehca_turns = {
    .name = "ehca-turns",
    .get = get_turns,
    .put = put_turns,
};

/* This also clears away what a refused stream has left. */
static int ehca_pre_load(void *opaque)
{
    EhcaState *s = opaque;

    ehca_free_all(s);
    ib_hca_reset(&s->hca);
    return 0;
}

/* The stream has no counts of users.  ehca_use() skips what does not exist. */
static void ehca_count_references(EhcaState *s)
{
    const EhcaQp *qp;
    const EhcaCq *cq;
    const EhcaMw *mw;
    const EhcaMr *mr;

    EHCA_FOREACH(qp, s, EHCA_QP) {
        ehca_qp_count_references(s, qp);
    }
    EHCA_FOREACH(cq, s, EHCA_CQ) {
        ehca_use(s, EHCA_EQ, cq->eq);
    }
    EHCA_FOREACH(mw, s, EHCA_MW) {
        ehca_use(s, EHCA_MR, mw->mr);
    }
    EHCA_FOREACH(mr, s, EHCA_MR) {
        ehca_use(s, EHCA_PAGE_LIST, mr->map);
    }
}

static int ehca_post_load(void *opaque, int version_id)
{
    EhcaState *s = opaque;
    const char *what;

    ehca_count_references(s);
    what = ehca_check_load(s);
    if (what) {
        error_report("the stream has an impossible %s", what);
        return -EINVAL;
    }
    if (!ehca_reserve_all(s)) {
        error_report("the saved resources need more than 'max-memory'");
        return -EINVAL;
    }
    ehca_hook_device(s, EHCA_DEVICE_LOADED);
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
        VMSTATE_IB_FLAG_EQUAL(hca.node.timed, EhcaState, "timing"),
        VMSTATE_IB_FLAG_EQUAL(hca.flush_all, EhcaState, "full-flush"),
        VMSTATE_IB_FLAG_EQUAL(always_solicit, EhcaState, "always-solicit"),
        VMSTATE_IB_FLAG_EQUAL(always_fence, EhcaState, "always-fence"),

        VMSTATE_STRUCT(hca, EhcaState, 0, vmstate_ib_hca, IbHca),
        VMSTATE_STRUCT_ARRAY(ports, EhcaState, EHCA_MAX_PORTS, 0, vmstate_port,
                             EhcaPort),
        VMSTATE_UINT32(serial, EhcaState),
        VMSTATE_BOOL(failed, EhcaState),
        { .name = "faults", .info = &vmstate_info_ehca_faults,
          .flags = VMS_SINGLE },
        { .name = "tables", .info = &vmstate_info_ehca_tables,
          .flags = VMS_SINGLE },
        { .name = "turns", .info = &vmstate_info_ehca_turns,
          .flags = VMS_SINGLE },
        { .name = "freed", .info = &vmstate_info_ehca_freed,
          .flags = VMS_SINGLE },
        VMSTATE_END_OF_LIST()
    },
};

static char *adapter_name(void *opaque)
{
    return g_strdup_printf("ehca%u", EHCA(opaque)->index);
}

const VMStateDescription vmstate_ehca =
    IB_SEALED("ehca", vmstate_body, adapter_name);
