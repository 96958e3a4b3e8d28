/*
 * The InfiniPath's kinds of fault: hardware, link, rings, MSI, EEPROM, reads
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/backtrace.h"
#include "hw/rdma/ipath/irq.h"
#include "hw/rdma/ipath/link.h"
#include "qapi/error.h"
#include "debug.h"

#define DEFAULT_IRQ_DELAY   (10 * SCALE_MS)
#define DEFAULT_RECOVERY    (1 * SCALE_MS)

enum { IRQ_LOST, IRQ_LATE, IRQ_SPURIOUS };
enum { EEPROM_CHECKSUM, EEPROM_SILENT };
/* The other values of "phy" are masks of GPIOStatus. */
enum { PHY_RECOVERY = 0x10000, PHY_SYMBOL_ERROR };

static bool ipath_fault_parse_bit(const char *text, int64_t *value,
                                  Error **errp)
{
    uint64_t number;

    if (!ib_fault_read_number(text, &number)) {
        return false;
    }
    if (number > 63) {
        error_setg(errp, "HwErrStatus has bits 0 to 63, and no bit %s", text);
        return false;
    }
    *value = number;
    return true;
}

static void ipath_fault_add_registers(GArray *words)
{
    ib_fault_add_words(words, ipath_register_names);
}

static const IbFaultParam hardware_param = {
    "hardware", .words = ipath_hardware_names, .parse = ipath_fault_parse_bit,
};
static const IbFaultParam receive_param = {
    "receive",
    .words = IB_NAMES({ IPATH_RECEIVE_FAULT_ICRC, "bad-icrc" },
                      { IPATH_RECEIVE_FAULT_VCRC, "bad-vcrc" },
                      { IPATH_RECEIVE_FAULT_NO_BUFFER, "no-buffer" },
                      { IPATH_RECEIVE_FAULT_HEADER_FULL, "header-full" },
                      { IPATH_RECEIVE_FAULT_EAGER_FULL, "eager-full" }),
};
static const IbFaultParam irq_param = {
    "irq", .words = IB_NAMES({ IRQ_LOST, "lost" }, { IRQ_LATE, "late" },
                             { IRQ_SPURIOUS, "spurious" }),
};
static const IbFaultParam eeprom_param = {
    "eeprom", .words = IB_NAMES({ EEPROM_CHECKSUM, "bad-checksum" },
                                { EEPROM_SILENT, "silent" }),
};
static const IbFaultParam phy_param = {
    "phy", .words = IB_NAMES({ PHY_RECOVERY, "recovery" },
                             { PHY_SYMBOL_ERROR, "symbol-error" },
                             { R_GPIO_FLOW_CONTROL_MASK, "flow-control" },
                             { R_GPIO_OVERRUN_MASK, "overrun" },
                             { R_GPIO_INTEGRITY_MASK, "integrity" }),
};
static const IbFaultParam read_param = {
    "read", .words = IB_NAMES({ IB_FAULT_ANY, "any" }),
    .add_words = ipath_fault_add_registers,
};
static const IbFaultParam value_param = {
    "value", IB_FAULT_NUMBER, .max = UINT64_MAX,
};
const IbFaultParam ipath_fault_on = {
    "on", .words = IB_NAMES({ IPATH_ON_SEND, "send" },
                            { IPATH_ON_RECEIVE, "receive" },
                            { IPATH_ON_ACTIVE, "active" }),
};

static bool ipath_has_faults(const IpathState *s)
{
    return ib_faults_wanted(ipath_ib_debug(s));
}

static IpathState *ipath_of_fault(const IbFault *fault)
{
    return ipath_of_node(fault->debug->node);
}

/* Triggers */

/* An action may take the link down, so it waits for the end of the run. */
void ipath_faults_trigger(IpathState *s, IpathTrigger trigger)
{
    if (ipath_has_faults(s)) {
        s->debug->triggers[trigger]++;
        ib_work_defer(&s->debug->trigger_work);
    }
}

static void ipath_faults_run_triggers(IbWork *work)
{
    IpathDebug *debug = container_of(work, IpathDebug, trigger_work);

    for (IpathTrigger trigger = 0; trigger < IPATH_TRIGGERS; trigger++) {
        IbFaultValues context = { };

        ib_fault_put(&context, &ipath_fault_on, trigger);
        for (; debug->triggers[trigger]; debug->triggers[trigger]--) {
            ib_faults_trigger(ipath_ib_debug(debug->card), &context);
        }
    }
}

void ipath_faults_init(IpathDebug *debug)
{
    ib_work_init(&debug->trigger_work, ipath_faults_run_triggers);
}

/* Hardware and the link */

/* The drivers clear all errors in probe, and unmask interrupts at its end. */
static bool ipath_driver_listens(const IpathState *s)
{
    return IPATH_REG(s, INT_MASK) && !IPATH_FIELD(s, CONTROL, FREEZE);
}

static bool ipath_hardware_fault_act(IbFault *fault,
                                     const IbFaultValues *context)
{
    IpathState *s = ipath_of_fault(fault);

    if (!ipath_driver_listens(s)) {
        return false;
    }
    ipath_set_hardware_errors(s, IPATH_REG(s, HW_ERR_STATUS) |
                                 BIT_ULL(fault->what),
                              IPATH_REG(s, HW_ERR_MASK));
    return true;
}

/* qib_portcntr_6120() hides what is counted while the link comes up. */
static bool ipath_phy_fault_act(IbFault *fault, const IbFaultValues *context)
{
    IpathState *s = ipath_of_fault(fault);

    if (ipath_link_state(s) != IB_PORT_ACTIVE || s->chip.recovering) {
        return false;
    }
    if (fault->what == PHY_RECOVERY) {
        ipath_link_set_recovering(s, true);
        ib_fault_end_after(fault, DEFAULT_RECOVERY);
    } else if (fault->what == PHY_SYMBOL_ERROR) {
        ipath_count(s, IPATH_CNT_SYMBOL_ERRORS, 1);
    } else {
        IPATH_REG(s, GPIO_STATUS) |= fault->what;
        ipath_irq_update(s);
    }
    return true;
}

static void ipath_recovery_end(IbFault *fault)
{
    ib_loop_enter();
    ipath_link_set_recovering(ipath_of_fault(fault), false);
    ib_loop_leave();
}

/* Packets */

IpathReceiveFault ipath_hook_arrival(IpathState *s, const IbPacket *pkt)
{
    const IbFault *fault = NULL;

    if (ipath_has_faults(s)) {
        IbFaultValues context = { };

        ib_fault_describe_packet(&context, pkt);
        fault = ib_fault_match(ipath_ib_debug(s), &receive_param, &context);
    }
    return fault ? fault->what : IPATH_RECEIVE_FAULT_NONE;
}

/* Interrupts */

static bool ipath_spurious_irq_act(IbFault *fault, const IbFaultValues *context)
{
    IpathState *s = ipath_of_fault(fault);

    return ipath_driver_listens(s) && ipath_irq_signal(s);
}

/* The MSIs that one fault has delayed are sent as one. */
static void ipath_late_irq_end(IbFault *fault)
{
    ipath_irq_signal(ipath_of_fault(fault));
}

bool ipath_hook_msi_due(IpathState *s)
{
    IbFault *fault = !ipath_has_faults(s) ? NULL :
        ib_fault_match(ipath_ib_debug(s), &irq_param, &(IbFaultValues) { });

    if (fault && fault->what == IRQ_LATE) {
        ib_fault_end_after(fault, DEFAULT_IRQ_DELAY);
    }
    return !fault;
}

/* The EEPROM */

static bool ipath_eeprom_fault_applies(const IbFault *fault,
                                       const IbFaultValues *context)
{
    return fault->what == ib_fault_get(context, &eeprom_param, 0);
}

static bool ipath_eeprom_fault_fires(IpathState *s, int64_t what)
{
    IbFaultValues context = { };

    ib_fault_put(&context, &eeprom_param, what);
    return ib_fault_match(ipath_ib_debug(s), &eeprom_param, &context);
}

bool ipath_hook_eeprom_answers(IpathState *s)
{
    return !ipath_eeprom_fault_fires(s, EEPROM_SILENT);
}

uint8_t ipath_hook_eeprom_byte(IpathState *s, unsigned offset, uint8_t byte)
{
    return offset == offsetof(IpathFlash, checksum) &&
           ipath_eeprom_fault_fires(s, EEPROM_CHECKSUM) ? ~byte : byte;
}

/* Reads */

static bool ipath_read_fault_applies(const IbFault *fault,
                                     const IbFaultValues *context)
{
    return fault->what == IB_FAULT_ANY ||
           fault->what == ib_fault_get(context, &read_param, 0);
}

/* A read that gets no completion from a PCI Express device gives all ones. */
uint64_t ipath_hook_read(IpathState *s, unsigned offset, uint64_t value)
{
    const IbFault *fault = NULL;

    if (ipath_has_faults(s)) {
        IbSite site;
        IbFaultValues context = {
            .site = ib_guest_site(ipath_ib_debug(s), &site),
        };

        ib_fault_put(&context, &read_param, offset);
        fault = ib_fault_match(ipath_ib_debug(s), &read_param, &context);
    }
    return fault ? ib_fault_get(&fault->params, &value_param, UINT64_MAX) :
                   value;
}

const IbFaultKind ipath_fault_kinds[] = {
    {
        &hardware_param,
        IB_FAULT_ANY,
        .act = ipath_hardware_fault_act,
    },
    {
        &receive_param,
        IB_FAULT_ANY,
        IB_FAULT_PARAMS(&ib_fault_opcode, &ib_fault_traffic),
        .applies = ib_packet_fault_applies,
    },
    {
        &irq_param,
        IRQ_LOST,
    },
    {
        &irq_param,
        IRQ_LATE,
        IB_FAULT_PARAMS(&ib_fault_delay),
        .end = ipath_late_irq_end,
    },
    {
        &irq_param,
        IRQ_SPURIOUS,
        .act = ipath_spurious_irq_act,
    },
    {
        &eeprom_param,
        IB_FAULT_ANY,
        .applies = ipath_eeprom_fault_applies,
    },
    {
        &phy_param,
        PHY_RECOVERY,
        IB_FAULT_PARAMS(&ib_fault_delay),
        .act = ipath_phy_fault_act,
        .end = ipath_recovery_end,
    },
    {
        &phy_param,
        IB_FAULT_ANY,
        .act = ipath_phy_fault_act,
    },
    {
        &read_param,
        IB_FAULT_ANY,
        IB_FAULT_PARAMS(&value_param, &ib_fault_at),
        .applies = ipath_read_fault_applies,
    },
    {}
};
