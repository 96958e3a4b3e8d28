/*
 * An interrupt that a CPU had yet to take when its machine was saved
 *
 * Without KVM, QEMU loads what an XICS presenter holds, but neither its line to
 * the CPU nor where the interrupt came from.  The CPU would never take it, and
 * so no later interrupt of any device either.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/irq.h"
#include "hw/ppc/xics.h"
#include "hw/rdma/ehca/ehca.h"
#include "system/runstate.h"

#define XIRR_SOURCE 0xffffff

/* The line is up whenever a source is held, so without a load this is idle. */
static int present_again(Object *obj, void *unused)
{
    ICPState *icp = (ICPState *)object_dynamic_cast(obj, TYPE_ICP);
    uint32_t source = icp ? icp->xirr & XIRR_SOURCE : 0;

    if (source) {
        icp->xirr_owner = XICS_FABRIC_GET_CLASS(icp->xics)->ics_get(icp->xics,
                                                                    source);
        qemu_irq_raise(icp->output);
    }
    return 0;
}

static void state_changed(void *unused, bool running, RunState state)
{
    if (running && ehca_adapter(0)) {
        object_child_foreach_recursive(qdev_get_machine(), present_again, NULL);
    }
}

static void watch_state(void)
{
    qemu_add_vm_change_state_handler(state_changed, NULL);
}

type_init(watch_state)
