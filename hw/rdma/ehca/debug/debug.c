/*
 * The glue between the adapter and the debugging tools that any node has
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "hw/rdma/debug/qmp.h"
#include "hw/rdma/ehca/dma.h"
#include "hw/rdma/ehca/eq.h"
#include "hw/rdma/ehca/port.h"
#include "hw/rdma/ehca/trace.h"
#include "qapi/qapi-events-ehca-debug.h"
#include "debug.h"

/*
 * The vCPU whose hcall or register access is under way.  current_cpu is not
 * enough: a vCPU's thread also runs timers under icount, and receives frames
 * from shared memory while it waits (link/poll.c).
 */
static CPUState *accessing_cpu;

static char *ehca_debug_label(IbNode *node)
{
    return g_strdup_printf("ehca%u", ehca_of_node(node)->index);
}

static void ehca_debug_fault_hit(const IbFault *fault)
{
    trace_ehca_fault(ehca_of_node(fault->debug->node)->index, fault->id,
                     fault->spec, fault->hits);
}

static bool ehca_debug_has_cable(IbPort *port)
{
    return ehca_of_node(port->node)->ports[port->number - 1].cable;
}

static void ehca_debug_set_cable(IbPort *port, bool in)
{
    ehca_port_set_cable(ehca_of_node(port->node), port->number, in);
}

static void ehca_debug_guest_stack(IbDebug *debug, IbStack *stack)
{
    ehca_guest_stack(ehca_of_node(debug->node), stack);
}

static void ehca_debug_announce(IbDebug *debug, const IbReport *report)
{
    g_autofree char *name = ib_debug_name(debug);
    g_autoptr(uint64List) here = ib_qmp_stack(report->here);
    g_autoptr(uint64List) allocated = ib_qmp_stack(report->allocated);
    g_autoptr(uint64List) freed = ib_qmp_stack(report->freed);

    qapi_event_send_ehca_rule_broken(name, report->rule->name, report->message,
                                     here, allocated, freed);
}

static const IbDebugOps ehca_debug_ops = {
    .label = ehca_debug_label,
    .fault_kinds = ehca_fault_kinds,
    .driver_fault_kinds = ib_alloc_fault_kinds,
    .trigger = &ehca_fault_on,
    .trigger_selector = &ehca_fault_type,
    .trigger_has_site = true,
    .fault_hit = ehca_debug_fault_hit,
    .has_qps = true,
    .own_history = true,
    .has_cable = ehca_debug_has_cable,
    .set_cable = ehca_debug_set_cable,
    .guest_stack = ehca_debug_guest_stack,
    .announce = ehca_debug_announce,
};

bool ehca_hook_realize(EhcaState *s, Error **errp)
{
    s->attachment.debug.ops = &ehca_debug_ops;
    ib_symbols_set_file(s->linux_symbols);
    return !s->record || ehca_recorder_open(s->record, errp);
}

void ehca_hook_device(EhcaState *s, EhcaDeviceEvent event)
{
    static const IbCheckMode modes[EHCA_CHECK_MODE__MAX] = {
        [EHCA_CHECK_MODE_OFF] = IB_CHECK_OFF,
        [EHCA_CHECK_MODE_LOG] = IB_CHECK_LOG,
        [EHCA_CHECK_MODE_STOP] = IB_CHECK_STOP,
    };

    switch (event) {
    case EHCA_DEVICE_REALIZED:
        ehca_ib_debug(s)->check = modes[s->check];
        s->debug = g_new0(EhcaDebug, 1);
        ib_linux_describe(ehca_ib_debug(s), TYPE_EHCA, s->linux_modules);
        break;
    case EHCA_DEVICE_RESET:
        /* The history stays, since it may tell why the guest has rebooted. */
        s->debug->free_count = 0;
        ib_reports_reset(ehca_ib_debug(s));
        break;
    case EHCA_DEVICE_LOADED:
        ehca_claim_all_pages(s);
        break;
    }
}

CPUState *ehca_accessing_cpu(void)
{
    return accessing_cpu;
}

void ehca_hook_access(void)
{
    accessing_cpu = current_cpu && current_cpu->running ? current_cpu : NULL;
    if (ehca_hook_dma_wanted) {
        ehca_recorder_begin();
    }
}

void ehca_hook_mmio_done(uint64_t address, unsigned size, uint64_t value,
                         bool is_write)
{
    accessing_cpu = NULL;
    if (ehca_hook_dma_wanted) {
        ehca_recorder_end_mmio(address, size, value, is_write);
    }
}

void ehca_hook_hcall_done(const EhcaHcall *call, int64_t status)
{
    accessing_cpu = NULL;
    if (ehca_hook_dma_wanted) {
        ehca_recorder_end_hcall(call, status);
    }
}

void ehca_hook_irq_raised(uint32_t source)
{
    if (ib_timeline_is_on()) {
        ehca_timeline_interrupt(source);
    }
    if (ehca_hook_dma_wanted) {
        ehca_recorder_count_irq(source);
    }
}

uint32_t ehca_cq_register_field(const char *name, uint64_t value)
{
    return strcmp(name, "credit") ? FIELD_EX64(value, CQX, FLAG) :
                                    FIELD_EX64(value, CQX, COUNT);
}

const char *ehca_eqe_subject_name(uint64_t eqe)
{
    static const char *const names[] = {
        [EHCA_SUBJECT_ADAPTER] = NULL,
        [EHCA_SUBJECT_QP] = "QP",
        [EHCA_SUBJECT_CQ] = "CQ",
        [EHCA_SUBJECT_PORT] = "port",
    };

    return names[ehca_event_subject(ehca_event_of(eqe))];
}
