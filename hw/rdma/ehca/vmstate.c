/*
 * Saving and loading an adapter
 *
 * A stream is no more trusted than a guest: load-check.c examines the result.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "hw/rdma/ib/vmstate.h"
#include "flush.h"
#include "lifecycle.h"
#include "model.h"
#include "qp.h"
#include "table.h"
#include "vmstate.h"

/* One of the adapter's items in the run loop */
typedef struct EhcaSavedWork {
    uint32_t qp;            /* 0 for the egress */
    int64_t due;            /* 0 for now */
} EhcaSavedWork;

static const VMStateDescription vmstate_ehca_work = {
    .name = "ehca-work",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(qp, EhcaSavedWork),
        VMSTATE_INT64(due, EhcaSavedWork),
        VMSTATE_END_OF_LIST()
    },
};

typedef struct EhcaWorkWriter {
    IbListStream *list;
    const IbHca *hca;
} EhcaWorkWriter;

/* The loop also has the items of other devices. */
static void ehca_work_save(IbWork *work, int64_t due, void *opaque)
{
    const EhcaWorkWriter *w = opaque;
    const IbQp *qp = ib_qp_of_work(work);

    if (qp ? qp->hca == w->hca : work == &w->hca->node.egress.work) {
        ib_list_put(w->list, &(EhcaSavedWork) { qp ? qp->number : 0, due });
    }
}

static void ehca_schedule_save(IbListStream *list, void *opaque)
{
    EhcaState *s = opaque;

    ib_loop_foreach(ehca_work_save, &(EhcaWorkWriter) { list, &s->hca });
}

static bool ehca_work_load(IbListStream *list, void *opaque)
{
    EhcaState *s = opaque;
    EhcaSavedWork saved;
    EhcaQp *qp;

    /* An item can be both ready and waiting for a deadline. */
    if (list->count == 2 * (s->tables[EHCA_QP].count + 1) ||
        !ib_list_get(list, &saved)) {
        return false;
    }
    qp = ehca_find(s, EHCA_QP, saved.qp);
    if (qp && saved.due > 0) {
        ib_work_schedule_at(&qp->ib.work, saved.due);
    } else if (!saved.due && (qp || !saved.qp)) {
        ib_work_schedule(qp ? &qp->ib.work : &s->hca.node.egress.work);
    } else {
        return false;
    }
    return true;
}

/* Each QP and the egress have scheduled themselves as they were loaded. */
static int ehca_schedule_pre_load(void *opaque)
{
    EhcaState *s = opaque;
    EhcaQp *qp;

    ib_work_cancel(&s->hca.node.egress.work);
    EHCA_FOREACH(qp, s, EHCA_QP) {
        ib_work_cancel(&qp->ib.work);
    }
    return 0;
}

/*
 * The order of the items decides the order of completions, and a QP that ran
 * early would cut a doorbell's latency short.  A blocked item is saved as ready
 * and before the others, so that it keeps its place.
 */
static const VMStateDescription vmstate_ehca_schedule = {
    .name = "ehca-schedule",
    .pre_load = ehca_schedule_pre_load,
    .fields = (const VMStateField[]) {
        VMSTATE_IB_LIST("schedule", vmstate_ehca_work, ehca_schedule_save,
                        ehca_work_load),
        VMSTATE_END_OF_LIST()
    },
};

static void ehca_empty(void *opaque)
{
    EhcaState *s = opaque;

    ib_hca_reset(&s->hca);
    ehca_free_all(s);
    for (unsigned i = 0; i < EHCA_MAX_PORTS; i++) {
        timer_del(&s->ports[i].activation);
    }
    ehca_identify(s);
}

/* QEMU resets the machine before a load, so there are no resources to keep. */
static int ehca_pre_load(void *opaque)
{
    EhcaState *s = opaque;

    ehca_empty(s);
    for (unsigned i = 0; i < EHCA_MAX_PORTS; i++) {
        IB_UNDO_KEEP(&s->ports[i], cable, special);
        IB_UNDO_KEEP(&s->ports[i], announced, activated);
    }
    IB_UNDO_KEEP(s, failed, failed);
    ib_undo_call(ehca_empty, s, NULL);
    s->saved = (EhcaSavedModes) { .width = s->generation.width,
                                  .speed = s->generation.speed };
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
        ehca_use(s, EHCA_PAGE_LIST, mr->page_list);
    }
}

static bool ehca_modes_needed(void *opaque)
{
    const EhcaState *s = opaque;

    return s->events != EHCA_EVENT_MODE_PULSE || !ehca_has_default_link(s);
}

static int ehca_modes_pre_save(void *opaque)
{
    EhcaState *s = opaque;

    s->saved = (EhcaSavedModes) { s->events == EHCA_EVENT_MODE_LATCHED,
                                  s->width, s->speed };
    return 0;
}

static const VMStateDescription vmstate_ehca_modes = {
    .name = TYPE_EHCA "/modes",
    .needed = ehca_modes_needed,
    .pre_save = ehca_modes_pre_save,
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(saved.latched, EhcaState),
        VMSTATE_UINT8(saved.width, EhcaState),
        VMSTATE_UINT8(saved.speed, EhcaState),
        VMSTATE_END_OF_LIST()
    },
};

/* VMSTATE_*_EQUAL would not notice a subsection that is absent. */
static const char *ehca_modes_difference(const EhcaState *s)
{
    return s->saved.latched != (s->events == EHCA_EVENT_MODE_LATCHED) ?
               IB_DIFFERS("events") :
           s->saved.width != s->width ? IB_DIFFERS("width") :
           s->saved.speed != s->speed ? IB_DIFFERS("speed") : NULL;
}

static int ehca_post_load(void *opaque, int version_id)
{
    EhcaState *s = opaque;
    const char *difference = ehca_modes_difference(s);
    Error *error = NULL;

    ehca_count_references(s);
    ehca_identify(s);
    if (difference) {
        error_report("%s", difference);
        return -EINVAL;
    }
    if (!ehca_check_load(s, &error)) {
        error_report_err(error);
        return -EINVAL;
    }
    if (!ehca_reserve_all(s)) {
        error_report("the saved resources need more than 'max-memory'");
        return -EINVAL;
    }
    ehca_flush_loaded(s);
    ehca_hook_device(s, EHCA_DEVICE_LOADED);
    return 0;
}

static const VMStateDescription vmstate_ehca_port = {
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
static const VMStateDescription vmstate_ehca_body = {
    .name = TYPE_EHCA,
    .version_id = IB_VMSTATE_VERSION,
    .minimum_version_id = IB_VMSTATE_VERSION,
    .pre_load = ehca_pre_load,
    .post_load = ehca_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64_EQUAL(guid, EhcaState, IB_DIFFERS("guid")),
        VMSTATE_UINT16_EQUAL(generation.number, EhcaState, IB_DIFFERS("model")),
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
        VMSTATE_STRUCT_ARRAY(ports, EhcaState, EHCA_MAX_PORTS, 0,
                             vmstate_ehca_port, EhcaPort),
        VMSTATE_UINT32(serial, EhcaState),
        VMSTATE_BOOL(failed, EhcaState),
        { .name = "tables", .vmsd = &vmstate_ehca_tables, .flags = VMS_STRUCT },
        { .name = "schedule", .vmsd = &vmstate_ehca_schedule,
          .flags = VMS_STRUCT },
        VMSTATE_STRUCT_POINTER(debug, EhcaState, vmstate_ehca_checker,
                               EhcaDebug),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ehca_modes,
        NULL
    },
};

static char *ehca_section_label(void *opaque)
{
    return g_strdup_printf("ehca%u", EHCA(opaque)->index);
}

const VMStateDescription vmstate_ehca =
    IB_VMSTATE_SECTION(TYPE_EHCA, vmstate_ehca_body, ehca_section_label);
