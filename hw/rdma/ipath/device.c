/*
 * QLogic InfiniPath IBA6120 (QLE7140): the device, its properties and its reset
 *
 * The card is a packet pipe.  The transport and both management agents are in
 * the guest's driver, ib_ipath or ib_qib, which is the model's specification.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/pci/msi.h"
#include "hw/pci/pci_bus.h"
#include "hw/pci/pcie.h"
#include "hw/qdev-properties.h"
#include "hw/rdma/ib/vmstate.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "eeprom.h"
#include "hooks.h"
#include "irq.h"
#include "link.h"
#include "receive.h"
#include "registers.h"
#include "send.h"
#include "trace.h"
#include "vmstate.h"

/* Speed 1 and width 8; qib_pcie_params() remarks on any other. */
#define PCIE_LINK       0x0081

/* Cards cannot be unplugged, so this also numbers them. */
static unsigned card_count;

static const IbNodeOps ipath_node_ops = {
    .receive = ipath_receive,
    .has_room = ipath_receive_has_room,
    .takes_opaque = true,
    .is_pipe = true,
    .port_changed = ipath_link_port_changed,
};

static bool ipath_check_properties(const IpathState *s, Error **errp)
{
    /* qib_get_eeprom_info() refuses all ones, and rearranges the others. */
    if (s->guid == UINT64_MAX || !(s->guid >> 40)) {
        error_setg(errp, "guid must not be all ones, nor start with three "
                   "zero bytes: the drivers would not use it");
        return false;
    }
    if (s->attachment.managed) {
        error_setg(errp, "sm=on needs agents, and this card's are in the "
                   "guest's driver; run the manager at the cable's other end");
        return false;
    }
    return true;
}

static bool ipath_pci_init(IpathState *s, Error **errp)
{
    PCIDevice *pci = PCI_DEVICE(s);
    uint8_t *express;

    if (msi_init(pci, 0, 1, true, false, errp)) {
        return false;
    }
    express = pci->config + pcie_endpoint_cap_v1_init(pci, 0);
    pci_set_word(express + PCI_EXP_LNKSTA, PCIE_LINK);
    pci_set_long(express + PCI_EXP_LNKCAP, PCIE_LINK);
    memory_region_init_io(&s->bar, OBJECT(s), &ipath_bar_ops, s, TYPE_IPATH,
                          IPATH_BAR_SIZE);
    pci_register_bar(pci, 0, PCI_BASE_ADDRESS_MEM_TYPE_64, &s->bar);
    return true;
}

static void ipath_node_init(IpathState *s)
{
    g_autofree char *name = g_strdup_printf("QEMU InfiniPath card %u",
                                            s->index);
    const IbNodeInfo info = {
        .guid = s->guid,
        .port_count = 1,
        .mtu = IB_MTU_4096,
        .width = IB_WIDTH_4X,
        .speed = IB_SPEED_SDR,
        .vendor_id = IPATH_GUID_OUI,
        .device_id = IPATH_PCI_DEVICE,
        .description = name,
        .timed = s->timing == IPATH_TIMING_LINK,
    };

    ib_adapter_init(&s->node, &info, &ipath_node_ops);
    ipath_irq_init(s);
    ipath_link_init(s);
    ipath_send_init(s);
    ipath_receive_init(s);
}

static void ipath_realize(PCIDevice *pci, Error **errp)
{
    IpathState *s = IPATH(pci);

    s->index = card_count;
    s->guid = s->guid ?: (uint64_t)IPATH_GUID_OUI << 40 | (s->index + 1) << 8;
    if (!ipath_check_properties(s, errp) || !ipath_pci_init(s, errp)) {
        return;
    }
    ipath_node_init(s);
    ipath_hook_realize(s);
    if (!ib_attach(&s->attachment, DEVICE(s), &s->node, errp)) {
        ib_node_destroy(&s->node);
        return;
    }
    card_count++;
    ipath_eeprom_init(&s->eeprom, s->guid);
    ipath_hook_realized(s);
    if (pci_bus_is_root(pci_get_bus(pci))) {
        warn_report("ipath%u is on a root bus, where ib_qib oopses in "
                    "qib_tune_pcie_caps(); put it behind a pcie-root-port "
                    "or a pci-bridge", s->index);
    }
}

static void ipath_reset_hold(Object *obj, ResetType type)
{
    IpathState *s = IPATH(obj);

    /* A load that waits for bytes goes on, and replaces the whole state. */
    if (ib_vmstate_is_loading(s)) {
        return;
    }
    ib_undo_if_missed(s);
    trace_ipath_reset(s->index);
    ipath_link_reset(s);
    ib_egress_reset(&s->node);
    ib_work_cancel(&s->sender);
    ib_work_cancel(&s->interrupter);
    timer_del(&s->overrun_timer);
    memset(&s->chip, 0, sizeof(s->chip));
    s->chip.training = IB_PHYS_DISABLED;
    s->chip.loopback_state = IB_PORT_DOWN;
    ipath_registers_reset(s);
    ipath_eeprom_reset(&s->eeprom);
    ipath_hook_reset(s);
}

/* The drivers need the PCIe capability, on a conventional bus too. */
static void ipath_instance_init(Object *obj)
{
    PCI_DEVICE(obj)->cap_present |= QEMU_PCI_CAP_EXPRESS;
}

static const PropertyInfo ipath_prop_check = IB_ENUM_PROPERTY(IpathCheckMode);
static const PropertyInfo ipath_prop_timing = IB_ENUM_PROPERTY(IpathTiming);

static const Property ipath_properties[] = {
    DEFINE_PROP_SIGNED("check", IpathState, check, IPATH_CHECK_MODE_LOG,
                       ipath_prop_check, IpathCheckMode),
    DEFINE_PROP_SIGNED("timing", IpathState, timing, IPATH_TIMING_INSTANT,
                       ipath_prop_timing, IpathTiming),
    DEFINE_PROP_UINT64("linux-modules", IpathState, linux_modules, 0),
    DEFINE_PROP_STRING("linux-symbols", IpathState, linux_symbols),
    DEFINE_PROP_UINT64("guid", IpathState, guid, 0),
    DEFINE_PROP_BOOL("link", IpathState, link_at_start, true),
    DEFINE_IB_CABLE_PROPERTIES(IpathState, attachment),
    DEFINE_PROP_BOOL("sm", IpathState, attachment.managed, false),
};

static const IbPropertyHelp ipath_help[] = {
    { "check", "off, log or stop: what a driver's mistake leads to" },
    { "timing", "instant, or link for packets to take the link's time" },
    { "linux-modules", "address of Linux's module list, for stack symbols" },
    { "linux-symbols", "file of Linux's functions, for faults' sites" },
    { "link", "whether the cable is in at the start" },
    { "sm", "only off: the card has no agents for a manager to run on" },
    { }
};

static void ipath_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);
    PCIDeviceClass *pc = PCI_DEVICE_CLASS(klass);

    dc->desc = "QLogic InfiniPath IBA6120 InfiniBand adapter";
    dc->hotpluggable = false;
    dc->vmsd = &vmstate_ipath;
    pc->realize = ipath_realize;
    pc->vendor_id = pc->subsystem_vendor_id = IPATH_PCI_VENDOR;
    pc->device_id = pc->subsystem_id = IPATH_PCI_DEVICE;
    pc->revision = IPATH_PCI_REVISION;
    pc->class_id = PCI_CLASS_SERIAL_IB;
    RESETTABLE_CLASS(klass)->phases.hold = ipath_reset_hold;
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
    device_class_set_props(dc, ipath_properties);
    ib_describe_properties(klass, ipath_help);
}

static const TypeInfo ipath_types[] = {
    {
        .name = TYPE_IPATH,
        .parent = TYPE_PCI_DEVICE,
        .instance_size = sizeof(IpathState),
        .instance_init = ipath_instance_init,
        .class_init = ipath_class_init,
        .interfaces = (InterfaceInfo[]) {
            { INTERFACE_PCIE_DEVICE },
            { INTERFACE_CONVENTIONAL_PCI_DEVICE },
            { }
        },
    },
};

DEFINE_TYPES(ipath_types)
