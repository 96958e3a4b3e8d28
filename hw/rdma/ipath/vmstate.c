/*
 * Saving and loading an InfiniPath card
 *
 * A stream is no more trusted than a guest.  What a guest can set freely, such
 * as addresses, header offsets and sizes, is checked where it is used.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/vmstate.h"
#include "qemu/error-report.h"
#include "hooks.h"
#include "link.h"
#include "registers.h"
#include "send.h"
#include "vmstate.h"

/* These sizes are part of the format.  More goes into a subsection. */
QEMU_BUILD_BUG_ON(IPATH_REGISTERS != 135 || IPATH_COUNTERS != 44 ||
                  IPATH_BUFFERS != 120 || IPATH_CONTEXTS != 5);

static const VMStateDescription vmstate_ipath_buffer = {
    .name = "ipath-buffer",
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(generation, IpathBuffer),
        VMSTATE_BOOL(busy, IpathBuffer),
        VMSTATE_BOOL(launched, IpathBuffer),
        VMSTATE_BUFFER(bytes, IpathBuffer),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ipath_context = {
    .name = "ipath-context",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(header_tail, IpathContext),
        VMSTATE_UINT64(header_head, IpathContext),
        VMSTATE_UINT32(eager_tail, IpathContext),
        VMSTATE_UINT32(eager_head, IpathContext),
        VMSTATE_BOOL(armed, IpathContext),
        VMSTATE_UINT32_ARRAY(eager, IpathContext, IPATH_EAGER_COUNT),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ipath_chip = {
    .name = "ipath-chip",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64_ARRAY(regs, IpathChip, IPATH_REGISTERS),
        VMSTATE_UINT64_ARRAY(counters, IpathChip, IPATH_COUNTERS),
        VMSTATE_BOOL(interrupting, IpathChip),
        VMSTATE_BOOL(msi_due, IpathChip),
        VMSTATE_UINT8(training, IpathChip),
        VMSTATE_UINT8(loopback_state, IpathChip),
        VMSTATE_BOOL(recovering, IpathChip),
        VMSTATE_BOOL(overrunning, IpathChip),
        VMSTATE_UINT8(send_count, IpathChip),
        VMSTATE_BUFFER(send_queue, IpathChip),
        VMSTATE_STRUCT_ARRAY(contexts, IpathChip, IPATH_CONTEXTS, 0,
                             vmstate_ipath_context, IpathContext),
        VMSTATE_STRUCT_ARRAY(buffers, IpathChip, IPATH_BUFFERS, 0,
                             vmstate_ipath_buffer, IpathBuffer),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ipath_eeprom = {
    .name = "ipath-eeprom",
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(clock, IpathEeprom),
        VMSTATE_BOOL(data, IpathEeprom),
        VMSTATE_BOOL(pulling, IpathEeprom),
        VMSTATE_BOOL(selected, IpathEeprom),
        VMSTATE_BOOL(addressed, IpathEeprom),
        VMSTATE_BOOL(reading, IpathEeprom),
        VMSTATE_UINT8(offset, IpathEeprom),
        VMSTATE_UINT8(shift, IpathEeprom),
        VMSTATE_UINT8(clocks, IpathEeprom),
        VMSTATE_BUFFER(bytes, IpathEeprom),
        VMSTATE_END_OF_LIST()
    },
};

static void ipath_cancel_work(void *opaque)
{
    IpathState *s = opaque;

    ib_work_cancel(&s->sender);
    ib_work_cancel(&s->interrupter);
    timer_del(&s->training_timer);
    timer_del(&s->overrun_timer);
}

/* QEMU resets the machine before a load, so there is no work to keep. */
static int ipath_pre_load(void *opaque)
{
    IpathState *s = opaque;

    ipath_cancel_work(s);
    IB_UNDO_KEEP(s, chip, eeprom);
    ib_undo_call(ipath_cancel_work, s, NULL);
    return 0;
}

static bool ipath_rings_are_valid(const IpathState *s)
{
    for (unsigned i = 0; i < IPATH_CONTEXTS; i++) {
        const IpathContext *c = &s->chip.contexts[i];

        if (MAX(c->eager_head, c->eager_tail) >= IPATH_EAGER_COUNT) {
            return false;
        }
    }
    return true;
}

static bool ipath_link_is_valid(IpathState *s)
{
    const IpathChip *chip = &s->chip;
    bool is_disabled = chip->training == IB_PHYS_DISABLED;
    bool is_quiet = timer_pending(&s->training_timer);

    if (chip->training < IB_PHYS_SLEEP || chip->training > IB_PHYS_DISABLED ||
        chip->loopback_state < IB_PORT_DOWN ||
        chip->loopback_state > IB_PORT_ACTIVE) {
        return false;
    }
    return (is_disabled || IPATH_FIELD(s, CONTROL, LINK_ENABLE)) &&
           !(is_disabled && (is_quiet || ipath_link_is_looped(s))) &&
           (ipath_port(s)->phys_state == IB_PHYS_DISABLED ||
            !(is_disabled || is_quiet || ipath_link_is_looped(s))) &&
           IPATH_REG(s, IBC_STATUS) == ipath_link_status(s);
}

/* Which part of the state no guest or peer could have brought about, or NULL */
static const char *ipath_load_flaw(IpathState *s)
{
    /* With a LID, the link layer would loop packets back. */
    return ipath_port(s)->lid || ib_node_is_format1(&s->node) ? "port" :
           !ipath_registers_are_valid(s) ? "geometry" :
           !ipath_send_is_valid(s) ? "send queue" :
           !ipath_rings_are_valid(s) ? "eager ring" :
           !ipath_link_is_valid(s) ? "link state" :
           s->eeprom.offset >= IPATH_EEPROM_SIZE || s->eeprom.clocks > 9 ?
           "EEPROM transfer" : NULL;
}

static int ipath_post_load(void *opaque, int version_id)
{
    IpathState *s = opaque;
    const char *flaw = ipath_load_flaw(s);

    if (flaw) {
        error_report("the saved %s has a value that the card cannot produce",
                     flaw);
        return -EINVAL;
    }
    if (s->chip.send_count) {
        ib_work_schedule(&s->sender);
    }
    if (s->chip.msi_due) {
        ib_work_defer(&s->interrupter);
    }
    return 0;
}

static const VMStateDescription vmstate_ipath_body = {
    .name = TYPE_IPATH,
    .version_id = IB_VMSTATE_VERSION,
    .minimum_version_id = IB_VMSTATE_VERSION,
    .pre_load = ipath_pre_load,
    .post_load = ipath_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64_EQUAL(guid, IpathState, IB_DIFFERS("guid")),
        VMSTATE_IB_FLAG_EQUAL(node.timed, IpathState, "timing"),
        VMSTATE_PCI_DEVICE(parent_obj, IpathState),
        VMSTATE_STRUCT(eeprom, IpathState, 0, vmstate_ipath_eeprom,
                       IpathEeprom),
        VMSTATE_STRUCT(chip, IpathState, 0, vmstate_ipath_chip, IpathChip),
        VMSTATE_TIMER(training_timer, IpathState),
        VMSTATE_TIMER(overrun_timer, IpathState),
        { .name = "debug", .vmsd = &vmstate_ipath_debug,
          .offset = offsetof(IpathState, debug),
          .flags = VMS_STRUCT | VMS_POINTER },
        VMSTATE_STRUCT(node, IpathState, 0, vmstate_ib_node, IbNode),
        VMSTATE_END_OF_LIST()
    },
};

static char *ipath_section_label(void *opaque)
{
    return g_strdup_printf(TYPE_IPATH "%u", IPATH(opaque)->index);
}

/* As IB_VMSTATE_SECTION(), but no release has saved a card in format 1. */
const VMStateDescription vmstate_ipath = {
    .name = TYPE_IPATH,
    .version_id = IB_VMSTATE_VERSION,
    .minimum_version_id = IB_VMSTATE_VERSION,
    .fields = (const VMStateField[]) {
        IB_SECTION_STATE(vmstate_ipath_body, ipath_section_label),
        VMSTATE_END_OF_LIST()
    },
};
