/*
 * Saving and loading a node's faults
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/debug.h"
#include "migration/qemu-file.h"
#include "qapi/error.h"
#include "qemu/error-report.h"

static const VMStateDescription vmstate_fault = {
    .name = "ib-fault",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(id, IbFault),
        VMSTATE_UINT64(matches, IbFault),
        VMSTATE_UINT64(hits, IbFault),
        VMSTATE_TIMER(trigger, IbFault),
        VMSTATE_TIMER(end, IbFault),
        VMSTATE_UINT8(flapped_port, IbFault),
        VMSTATE_END_OF_LIST()
    },
};

/* A fault travels as its text, so that a load checks it as a user's. */
static int put_faults(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field, JSONWriter *vmdesc)
{
    const IbFaults *faults = &((IbDebug *)opaque)->faults;
    int ret = 0;

    qemu_put_be32(f, faults->last_id);
    qemu_put_be32(f, faults->count);
    for (uint32_t i = 0; !ret && i < faults->count; i++) {
        qemu_put_counted_string(f, faults->list[i]->spec);
        ret = vmstate_save_state(f, &vmstate_fault, faults->list[i], NULL);
    }
    return ret;
}

static int get_faults(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field)
{
    IbDebug *debug = opaque;
    uint32_t count;

    ib_faults_discard(debug);
    debug->faults.last_id = qemu_get_be32(f);
    count = qemu_get_be32(f);
    while (debug->faults.count < count) {
        char spec[IB_FAULT_MAX_SPEC + 1] = "";
        Error *error = NULL;
        IbFault *fault;

        qemu_get_counted_string(f, spec);
        fault = ib_fault_create(debug, spec, &error);
        if (!fault) {
            error_report_err(error);
        }
        if (!fault || vmstate_load_state(f, &vmstate_fault, fault, 0) ||
            fault->flapped_port > debug->node->port_count ||
            (timer_pending(&fault->trigger) && !fault->kind->act)) {
            ib_faults_discard(debug);
            return -EINVAL;
        }
    }
    return 0;
}

const VMStateInfo vmstate_info_ib_faults = {
    .name = "ib-faults",
    .get = get_faults,
    .put = put_faults,
};
