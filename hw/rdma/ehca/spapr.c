/*
 * The adapter in a pSeries machine: device tree, register window, interrupts
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include <libfdt.h>
#include "exec/address-spaces.h"
#include "hw/irq.h"
#include "hw/pci-host/spapr.h"
#include "hw/ppc/fdt.h"
#include "hw/ppc/spapr.h"
#include "hw/ppc/xics.h"
#include "qapi/error.h"
#include "qemu/accel.h"
#include "qemu/range.h"
#include "system/qtest.h"
#include "system/reset.h"
#include "system/runstate.h"
#include "system/system.h"
#include "system/tcg.h"
#include "spapr.h"
#include "trace.h"

/*
 * The registers lie above the windows of all PCI host bridges but the last, and
 * below 2^46, which is as far as a kernel with 64K pages can map a 4K frame.
 */
#define WINDOW_BASE 0x3f0000000000ULL

static SpaprMachineState *ehca_machine(void)
{
    return SPAPR_MACHINE(qdev_get_machine());
}

static uint64_t ehca_window(const EhcaState *s)
{
    return WINDOW_BASE + s->index * EHCA_WINDOW_SIZE;
}

/* A host bridge that comes later makes the same check (spapr_phb_pre_plug). */
static bool ehca_check_window(const EhcaState *s, Error **errp)
{
    SpaprPhbState *phb;

    QLIST_FOREACH(phb, &ehca_machine()->phbs, list) {
        if (phb->mem64_win_size &&
            ranges_overlap(phb->mem64_win_addr, phb->mem64_win_size,
                           ehca_window(s), EHCA_WINDOW_SIZE)) {
            error_setg(errp, "the 64-bit window of PHB %u overlaps "
                       "ehca-registers; give the PHB another index",
                       phb->index);
            return false;
        }
    }
    return true;
}

bool ehca_platform_check(const EhcaState *s, Error **errp)
{
    if (!object_dynamic_cast(qdev_get_machine(), TYPE_SPAPR_MACHINE)) {
        error_setg(errp, "ehca needs a pseries machine");
    } else if (!tcg_enabled() && !qtest_enabled()) {
        error_setg(errp, "ehca needs -accel tcg: under KVM the adapter would "
                   "see stale registers, and so report wrong stacks");
    } else if (!ehca_machine()->ics) {
        error_setg(errp, "ehca needs the XICS interrupt controller; use "
                   "ic-mode=xics or ic-mode=dual");
    } else if (!ehca_machine()->irq_map) {
        error_setg(errp, "ehca needs the MSI allocator of pseries-3.1 or "
                   "later");
    } else {
        return ehca_check_window(s, errp);
    }
    return false;
}

static void ehca_add_fdt_node(Notifier *notifier, void *fdt)
{
    EhcaState *s = container_of(notifier, EhcaState, fdt_notifier);
    uint64_t handle = ehca_adapter_handle(s);
    uint32_t unit = handle;
    /*
     * SLOF reboots at ibm,client-architecture-support unless "reg" has the root
     * node's cell counts.
     */
    uint64_t reg[] = { cpu_to_be64(unit), 0 };
    g_autofree char *name = g_strdup_printf("lhca@%x", unit);
    g_autofree char *location = g_strdup_printf("U0000.000.QEMU-P1-C%u",
                                                s->index + 1);
    int node;

    _FDT(node = fdt_add_subnode(fdt, 0, name));
    _FDT(fdt_setprop_string(fdt, node, "compatible", "IBM,lhca"));
    _FDT(fdt_setprop(fdt, node, "reg", reg, sizeof(reg)));
    _FDT(fdt_setprop_u64(fdt, node, "ibm,hca-handle", handle));
    _FDT(fdt_setprop_string(fdt, node, "ibm,loc-code", location));
}

/* loadvm and an incoming migration each begin with a reset. */
static bool load_follows_reset;

void ehca_platform_reset(ResetType type)
{
    load_follows_reset = type == RESET_TYPE_SNAPSHOT_LOAD ||
                         runstate_check(RUN_STATE_INMIGRATE);
}

/*
 * The machine loads its map of interrupt sources first.  A stream that fails
 * after that leaves sources that no device knows of, and the machine's reset
 * asserts that none is left.  So the first reset after a load frees what is
 * left once each device has freed its own.  Other resets leave the map alone.
 */
static void ehca_free_orphaned_irqs(void *unused)
{
    static bool after_load;

    for (int i = 0; after_load && i < ehca_machine()->irq_map_nr; i++) {
        if (ehca_irq_is_allocated(SPAPR_IRQ_MSI + i)) {
            trace_ehca_orphaned_irq(SPAPR_IRQ_MSI + i);
            ehca_irq_free(SPAPR_IRQ_MSI + i);
        }
    }
    after_load = load_follows_reset;
}

/*
 * Register this late, so that the handler runs after those of the devices that
 * own interrupt sources.
 */
static void ehca_watch_resets(Notifier *notifier, void *unused)
{
    qemu_register_reset(ehca_free_orphaned_irqs, NULL);
}

/*
 * A new device tree node goes in front of its siblings, and a new notifier in
 * front of the others.  The two reversals cancel, so the guest finds the
 * adapters in the order of their creation.
 */
void ehca_platform_add(EhcaState *s)
{
    static Notifier machine_ready = { .notify = ehca_watch_resets };

    if (s->index == 0) {
        qemu_add_machine_init_done_notifier(&machine_ready);
    }
    memory_region_add_subregion(get_system_memory(), ehca_window(s),
                                &s->registers);
    s->fdt_notifier.notify = ehca_add_fdt_node;
    spapr_add_fdt_notifier(&s->fdt_notifier);
}

bool ehca_irq_alloc(uint32_t *irq)
{
    SpaprMachineState *spapr = ehca_machine();
    int source = spapr_irq_msi_alloc(spapr, 1, true, NULL);

    if (source < 0) {
        return false;
    }
    if (spapr_irq_claim(spapr, source, false, NULL) < 0) {
        spapr_irq_msi_free(spapr, source, 1);
        return false;
    }
    /* QEMU leaves a freed source unmasked, so mask it for its new owner. */
    ics_write_xive(spapr->ics, source - spapr->ics->offset, 0, 0xff, 0xff);
    *irq = source;
    return true;
}

bool ehca_irq_is_allocated(uint32_t irq)
{
    SpaprMachineState *spapr = ehca_machine();
    uint32_t bit = irq - SPAPR_IRQ_MSI;

    return bit < spapr->irq_map_nr && test_bit(bit, spapr->irq_map);
}

/* After a failed load of saved state, an EQ's source may not be allocated. */
void ehca_irq_free(uint32_t irq)
{
    if (ehca_irq_is_allocated(irq)) {
        spapr_irq_free(ehca_machine(), irq, 1);
        spapr_irq_msi_free(ehca_machine(), irq, 1);
    }
}

void ehca_irq_pulse(uint32_t irq)
{
    ehca_hook_irq_raised(irq);
    qemu_irq_pulse(ehca_machine()->qirqs[irq]);
}
