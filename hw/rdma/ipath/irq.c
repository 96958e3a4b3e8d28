/*
 * The InfiniPath's interrupts and errors
 *
 * Hardware errors feed ErrStatus, which feeds IntStatus, each through a mask.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/pci/msi.h"
#include "hooks.h"
#include "irq.h"
#include "trace.h"

uint64_t ipath_irq_status(const IpathState *s)
{
    uint64_t status = IPATH_REG(s, INT_STATUS);

    if (IPATH_REG(s, ERR_STATUS) & IPATH_REG(s, ERR_MASK)) {
        status |= R_INT_ERROR_MASK;
    }
    if (IPATH_REG(s, GPIO_STATUS) & IPATH_REG(s, GPIO_MASK)) {
        status |= R_INT_GPIO_MASK;
    }
    return status;
}

static uint64_t ipath_irq_causes(const IpathState *s)
{
    return ipath_irq_status(s) & IPATH_REG(s, INT_MASK);
}

bool ipath_irq_signal(IpathState *s)
{
    if (!msi_enabled(PCI_DEVICE(s))) {
        return false;
    }
    trace_ipath_msi(s->index, ipath_irq_causes(s));
    ipath_hook_msi(s, ipath_irq_causes(s));
    ipath_count(s, IPATH_CNT_INTERRUPTS, 1);
    msi_notify(PCI_DEVICE(s), 0);
    return true;
}

/*
 * An MSI is a store to an address of the guest's choice, which may be a
 * register.  So it waits for the end of the run, when no packet is under way.
 */
static void ipath_irq_send_msi(IbWork *work)
{
    IpathState *s = container_of(work, IpathState, interrupter);
    bool due = s->chip.msi_due && s->chip.interrupting;

    s->chip.msi_due = false;
    if (due && msi_enabled(PCI_DEVICE(s)) && ipath_hook_msi_due(s)) {
        ipath_irq_signal(s);
    }
}

void ipath_irq_init(IpathState *s)
{
    ib_work_init(&s->interrupter, ipath_irq_send_msi);
}

void ipath_irq_update(IpathState *s)
{
    bool was_interrupting = s->chip.interrupting;

    if (IPATH_REG(s, HW_ERR_STATUS) & IPATH_REG(s, HW_ERR_MASK)) {
        IPATH_REG(s, ERR_STATUS) |= BIT_ULL(IPATH_ERR_HARDWARE);
    }
    s->chip.interrupting = ipath_irq_causes(s);
    if (s->chip.interrupting && !was_interrupting) {
        s->chip.msi_due = true;
        ib_work_defer(&s->interrupter);
    }
}

/* RHEL 5.0's ipath_intr() clears only the receive bits, and relies on this. */
void ipath_irq_clear(IpathState *s, uint64_t *status, uint64_t bits)
{
    *status &= ~bits;
    s->chip.interrupting = false;
    ipath_irq_update(s);
}

void ipath_irq_raise(IpathState *s, uint64_t bits)
{
    IPATH_REG(s, INT_STATUS) |= bits;
    ipath_irq_update(s);
}

void ipath_raise_error(IpathState *s, IpathError error)
{
    trace_ipath_error(s->index, BIT_ULL(error));
    ipath_hook_error(s, error);
    IPATH_REG(s, ERR_STATUS) |= BIT_ULL(error);
    ipath_irq_update(s);
}

void ipath_set_hardware_errors(IpathState *s, uint64_t status, uint64_t mask)
{
    uint64_t known = IPATH_REG(s, HW_ERR_STATUS) & IPATH_REG(s, HW_ERR_MASK);

    IPATH_REG(s, HW_ERR_STATUS) = status;
    IPATH_REG(s, HW_ERR_MASK) = mask;
    if (status & mask & ~known) {
        trace_ipath_hardware_error(s->index, status & mask);
        ipath_hook_hardware_errors(s, status & mask & ~known);
        IPATH_REG(s, CONTROL) |= R_CONTROL_FREEZE_MASK;
    }
    ipath_irq_update(s);
}
