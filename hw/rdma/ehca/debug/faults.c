/*
 * The adapter's kinds of fault: of hcalls, events, interrupts and CQEs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/cq.h"
#include "hw/rdma/ehca/eq.h"
#include "hw/rdma/ehca/qp.h"
#include "hw/rdma/ehca/source.h"
#include "hw/rdma/ehca/spapr.h"
#include "hw/rdma/ehca/table.h"
#include "hw/rdma/ehca/trace.h"
#include "qapi/error.h"
#include "qemu/cutils.h"
#include "debug.h"

#define DEFAULT_IRQ_DELAY (10 * SCALE_MS)

enum { IRQ_LOST, IRQ_LATE, IRQ_SPURIOUS };
enum { CQE_ERROR, CQE_DUPLICATE, CQE_ALTER };
enum { QUEUE_SEND, QUEUE_RECEIVE };

/* The other values of "type" are EhcaKinds. */
#define TYPE_NEQ    EHCA_KINDS

/* "set" of an hcall is a register's number, or this plus a block's offset. */
#define SET_BLOCK   0x10000

/* "set" of a CQE is the field's size times this, plus its offset. */
#define SET_SIZE    0x100
#define CQE_FIELD(field)                                                       \
    {                                                                          \
        sizeof_field(EhcaCqe, field) * SET_SIZE + offsetof(EhcaCqe, field),    \
            #field                                                             \
    }

/* Arrays of IbName, each terminated by a zeroed element */
static GArray *hcall_names, *status_names;

void ehca_hook_name_hcall(uint64_t opcode, const char *name)
{
    hcall_names = hcall_names ?: g_array_new(true, true, sizeof(IbName));
    ib_fault_add_word(hcall_names, opcode, name);
}

void ehca_hook_name_status(int64_t status, const char *name)
{
    status_names = status_names ?: g_array_new(true, true, sizeof(IbName));
    ib_fault_add_word(status_names, status, name);
}

static void ehca_fault_add_hcalls(GArray *words)
{
    ib_fault_add_word(words, IB_FAULT_ANY, "any");
    ib_fault_add_words(words, (const IbName *)hcall_names->data);
}

static void ehca_fault_add_hcall_statuses(GArray *words)
{
    ib_fault_add_words(words, (const IbName *)status_names->data);
}

static void ehca_fault_add_events(GArray *words)
{
    for (EhcaEvent event = 0; event < EHCA_EVENT__MAX; event++) {
        ib_fault_add_word(words, event, EhcaEvent_str(event));
    }
}

static void ehca_fault_add_cqe_statuses(GArray *words)
{
    for (IbWcStatus status = 0; status < IB_WC_STATUS_COUNT; status++) {
        if (ib_wc_status_completes(status) && status != IB_WC_SUCCESS &&
            status != IB_WC_FLUSHED && status != IB_WC_PURGED) {
            ib_fault_add_word(words, status, ib_wc_status_name(status));
        }
    }
}

static void ehca_fault_add_opcodes(GArray *words)
{
    for (IbWrOpcode opcode = 0; opcode < IB_WR_OPCODE_COUNT; opcode++) {
        ib_fault_add_word(words, opcode, ib_wr_opcode_name(opcode));
    }
}

static bool ehca_fault_parse_status(const char *text, int64_t *value,
                                    Error **errp)
{
    return !qemu_strtoi64(text, NULL, 10, value);
}

static bool ehca_fault_parse_block(const char *text, int64_t *value,
                                   Error **errp)
{
    const char *rest;
    uint64_t offset;

    if (!strstart(text, "block+", &rest)) {
        return false;
    }
    if (!ib_fault_read_number(rest, &offset) || offset > EHCA_PAGE_SIZE - 4) {
        error_setg(errp, "the offset in a block is a number up to %u, not '%s'",
                   EHCA_PAGE_SIZE - 4, rest);
        return false;
    }
    *value = SET_BLOCK + offset;
    return true;
}

static int64_t ehca_fault_event_subject(int64_t event)
{
    return ehca_event_subject(event);
}

/* The parameters that name a kind of fault */
static const IbFaultParam hcall_param = {
    "hcall", .add_words = ehca_fault_add_hcalls,
};
static const IbFaultParam event_param = {
    "event", .add_words = ehca_fault_add_events,
    .variant = ehca_fault_event_subject,
};
static const IbFaultParam irq_param = {
    "irq", .words = IB_NAMES({ IRQ_LOST, "lost" }, { IRQ_LATE, "late" },
                             { IRQ_SPURIOUS, "spurious" }),
};
static const IbFaultParam cqe_param = {
    "cqe", .words = IB_NAMES({ CQE_ERROR, "error" },
                             { CQE_DUPLICATE, "duplicate" },
                             { CQE_ALTER, "alter" }),
};
static const IbFaultParam adapter_param = {
    "adapter", .words = IB_NAMES({ 0, "fail" }),
};

/* The parameters that say what a fault does */
static const IbFaultParam hcall_status = {
    "status", .add_words = ehca_fault_add_hcall_statuses,
    .parse = ehca_fault_parse_status,
};
static const IbFaultParam hcall_effect = {
    "effect", .words = IB_NAMES({ true, "on" }, { false, "off" }),
};
static const IbFaultParam hcall_set = {
    "set", .parse = ehca_fault_parse_block,
    .words = IB_NAMES({ 4, "r4" }, { 5, "r5" }, { 6, "r6" }, { 7, "r7" },
                      { 8, "r8" }, { 9, "r9" }, { 10, "r10" },
                      { SET_BLOCK, "block+OFFSET" }),
};
static const IbFaultParam cqe_status = {
    "status", .add_words = ehca_fault_add_cqe_statuses,
};
static const IbFaultParam cqe_set = {
    "set", .words = IB_NAMES(CQE_FIELD(id), CQE_FIELD(optype), CQE_FIELD(flags),
                             CQE_FIELD(length), CQE_FIELD(qp), CQE_FIELD(token),
                             CQE_FIELD(status)),
};
static const IbFaultParam value_param = {
    "value", IB_FAULT_NUMBER, .max = UINT64_MAX,
};

/* The parameters that select what a fault applies to */
const IbFaultParam ehca_fault_on = { "on", .add_words = ehca_fault_add_hcalls };
const IbFaultParam ehca_fault_type = {
    "type",
    .selects = true,
    .words = IB_NAMES({ EHCA_QP, "qp" }, { EHCA_CQ, "cq" }, { EHCA_EQ, "eq" },
                      { TYPE_NEQ, "neq" }, { EHCA_MR, "mr" },
                      { EHCA_MW, "mw" }),
};
#define RESOURCE_NUMBER(name) \
    { name, IB_FAULT_NUMBER, .selects = true, .min = 1, .max = UINT16_MAX }
static const IbFaultParam cq_param = RESOURCE_NUMBER("cq");
static const IbFaultParam eq_param = RESOURCE_NUMBER("eq");
static const IbFaultParam mr_param = RESOURCE_NUMBER("mr");
static const IbFaultParam queue_param = {
    "queue", .selects = true,
    .words = IB_NAMES({ QUEUE_SEND, "send" }, { QUEUE_RECEIVE, "receive" }),
};
static const IbFaultParam opcode_param = {
    "opcode", .selects = true, .add_words = ehca_fault_add_opcodes,
};

static const IbFaultParam *const number_params[EHCA_KINDS] = {
    [EHCA_QP] = &ib_fault_qp, [EHCA_CQ] = &cq_param, [EHCA_EQ] = &eq_param,
    [EHCA_MR] = &mr_param,
};

static bool ehca_has_faults(const EhcaState *s)
{
    return ib_faults_wanted(ehca_ib_debug(s));
}

static EhcaState *ehca_of_fault(const IbFault *fault)
{
    return ehca_of_node(fault->debug->node);
}

static void ehca_describe_resource(IbFaultValues *context,
                                   const EhcaResource *res)
{
    bool neq = res->kind == EHCA_EQ &&
               container_of(res, EhcaEq, res)->notification;

    ib_fault_put(context, &ehca_fault_type, neq ? TYPE_NEQ : res->kind);
    if (number_params[res->kind]) {
        ib_fault_put(context, number_params[res->kind], res->number);
    }
    if (res->kind == EHCA_QP) {
        ib_fault_put(context, &ib_fault_port,
                     container_of(res, EhcaQp, res)->ib.attr.path.port);
    }
}

/* @bytes is the size of what @set names. */
static const char *ehca_alteration_conflict(const IbFault *fault,
                                            const IbFaultParam *set,
                                            unsigned bytes)
{
    uint64_t value = ib_fault_get(&fault->params, &value_param, 0);

    if (!ib_fault_has(&fault->params, set) ||
        !ib_fault_has(&fault->params, &value_param)) {
        return "the fault needs both set and value";
    }
    return bytes < 8 && value >> (8 * bytes) ?
           "the value is too large for the field that set names" : NULL;
}

/* Hcalls */

static const char *ehca_hcall_fault_conflict(const IbFault *fault)
{
    const IbFaultValues *params = &fault->params;

    if (ib_fault_has(params, &hcall_set) ||
        ib_fault_has(params, &value_param)) {
        bool block = ib_fault_get(params, &hcall_set, 0) >= SET_BLOCK;

        return ehca_alteration_conflict(fault, &hcall_set, block ? 4 : 8);
    }
    return ib_fault_has(params, &hcall_status) ?
           NULL : "the fault needs a status, or set and value";
}

static bool ehca_hcall_fault_applies(const IbFault *fault,
                                     const IbFaultValues *context)
{
    return fault->what == IB_FAULT_ANY ||
           fault->what == ib_fault_get(context, &ehca_fault_on, 0);
}

/* What H_ALLOC_RESOURCE asks for, as a value of "type", or -1 */
static int64_t ehca_allocated_type(uint64_t r5)
{
    switch (FIELD_EX64(r5, ALLOC, TYPE)) {
    case EHCA_TYPE_QP:
        return EHCA_QP;
    case EHCA_TYPE_CQ:
        return EHCA_CQ;
    case EHCA_TYPE_EQ:
        return FIELD_EX64(r5, ALLOC, NOTIFICATION) ? TYPE_NEQ : EHCA_EQ;
    case EHCA_TYPE_MR:
        return EHCA_MR;
    case EHCA_TYPE_MW:
        return EHCA_MW;
    default:
        return -1;
    }
}

/* @site must last as long as @context. */
static void ehca_describe_hcall(IbFaultValues *context, IbSite *site,
                                const EhcaHcall *call)
{
    const EhcaResource *res = call->handle_reg ?
        ehca_lookup_handle(call->s, call->in[call->handle_reg]) : NULL;

    context->site = ib_guest_site(ehca_ib_debug(call->s), site);
    ib_fault_put(context, &ehca_fault_on, call->opcode);
    if (res) {
        ehca_describe_resource(context, res);
    } else if (call->allocates) {
        ib_fault_put(context, &ehca_fault_type,
                     ehca_allocated_type(call->in[5]));
    }
    if (call->port_reg) {
        ib_fault_put(context, &ib_fault_port, call->in[call->port_reg]);
    }
}

void ehca_hook_before_hcall(EhcaHcall *call)
{
    if (trace_event_get_state_backends(TRACE_EHCA_HCALL_STACK)) {
        g_autofree char *text = NULL;
        IbStack stack;

        ehca_guest_stack(call->s, &stack);
        text = ib_stack_text(&stack);
        trace_ehca_hcall_stack(call->s->index, call->name, text);
    }
    if (ehca_has_faults(call->s)) {
        IbFaultValues context = { };
        IbSite site;

        ehca_describe_hcall(&context, &site, call);
        ib_faults_trigger(ehca_ib_debug(call->s), &context);
    }
}

static void ehca_alter_hcall(EhcaHcall *call, int64_t what, uint64_t value)
{
    uint32_t word = cpu_to_be32(value);

    if (what < SET_BLOCK) {
        call->out[what] = value;
    } else if (call->has_block) {
        ehca_dma_write(call->block + what - SET_BLOCK, &word, sizeof(word));
    }
}

/*
 * Whether the hcall is carried out.  Without "effect", it is if the fault has
 * "set"; with compat=1, if the fault has no "status".
 */
static bool ehca_hcall_has_effect(const IbFault *fault)
{
    const IbFaultValues *params = &fault->params;
    bool by_default = ib_node_is_format1(fault->debug->node) ?
                      !ib_fault_has(params, &hcall_status) :
                      ib_fault_has(params, &hcall_set);

    return ib_fault_get(params, &hcall_effect, by_default);
}

int64_t ehca_hook_run_hcall(EhcaHcall *call, int64_t (*fn)(EhcaHcall *call))
{
    const IbFault *fault = NULL;
    const IbFaultValues *params;
    int64_t status = 0;

    if (ehca_has_faults(call->s)) {
        IbFaultValues context = { };
        IbSite site;

        ehca_describe_hcall(&context, &site, call);
        fault = ib_fault_match(ehca_ib_debug(call->s), &hcall_param, &context);
    }
    if (!fault) {
        return fn(call);
    }
    params = &fault->params;
    if (ehca_hcall_has_effect(fault)) {
        status = fn(call);
    }
    if (ib_fault_has(params, &hcall_set)) {
        ehca_alter_hcall(call, ib_fault_get(params, &hcall_set, 0),
                         ib_fault_get(params, &value_param, 0));
    }
    return ib_fault_get(params, &hcall_status, status);
}

/* Events */

/*
 * The number of the @kind of resource that @fault names, else that of the hcall
 * which triggered it, else 0
 */
static int64_t ehca_action_number(const IbFault *fault,
                                  const IbFaultValues *context, EhcaKind kind)
{
    return ib_fault_get(&fault->params, number_params[kind],
                        ib_fault_get(context, number_params[kind], 0));
}

/* Without a number, the subject is the first resource of its kind. */
static void *ehca_action_subject(const IbFault *fault,
                                 const IbFaultValues *context, EhcaKind kind)
{
    int64_t number = ehca_action_number(fault, context, kind);

    return number ? ehca_find(ehca_of_fault(fault), kind, number) :
                    ehca_find_next(ehca_of_fault(fault), kind, NULL);
}

static bool ehca_event_fault_act(IbFault *fault, const IbFaultValues *context)
{
    EhcaState *s = ehca_of_fault(fault);
    EhcaEvent event = fault->what;
    void *res;

    switch (ehca_event_subject(event)) {
    case EHCA_SUBJECT_QP:
        res = ehca_action_subject(fault, context, EHCA_QP);
        if (res) {
            ehca_qp_inject(s, res, event);
        }
        return res;
    case EHCA_SUBJECT_CQ:
        res = ehca_action_subject(fault, context, EHCA_CQ);
        if (res) {
            ehca_cq_inject(s, res, event);
        }
        return res;
    case EHCA_SUBJECT_PORT:
        return ehca_adapter_event(s, ib_fault_port_of(fault, context), event);
    default:
        return ehca_adapter_event(s, 0, event);
    }
}

/*
 * Inferred: the adapter fails only once the guest has an NEQ for the event, and
 * stays failed until a reset.
 */
static bool ehca_adapter_fault_act(IbFault *fault, const IbFaultValues *context)
{
    EhcaState *s = ehca_of_fault(fault);
    EhcaQp *qp;

    if (s->failed ||
        !ehca_adapter_event(s, 0, EHCA_EVENT_ADAPTER_MALFUNCTION)) {
        return false;
    }
    s->failed = true;
    EHCA_FOREACH(qp, s, EHCA_QP) {
        ehca_qp_inject(s, qp, EHCA_EVENT_QP_ERROR);
    }
    for (uint8_t port = 1; port <= s->port_count; port++) {
        ehca_port_shut_down(s, port);
    }
    return true;
}

/* Interrupts */

static bool ehca_spurious_irq_act(IbFault *fault, const IbFaultValues *context)
{
    int64_t number = ehca_action_number(fault, context, EHCA_EQ);
    bool neq = ib_fault_get(&fault->params, &ehca_fault_type, 0) == TYPE_NEQ;
    const EhcaEq *eq;

    EHCA_FOREACH(eq, ehca_of_fault(fault), EHCA_EQ) {
        if (number ? eq->res.number == number : eq->notification == neq) {
            ehca_irq_pulse(eq->irq);
            return true;
        }
    }
    return false;
}

/* Interrupts of an EQ that one fault has delayed are delivered as one. */
static void ehca_late_irq_end(IbFault *fault)
{
    EhcaEq *eq;

    EHCA_FOREACH(eq, ehca_of_fault(fault), EHCA_EQ) {
        if (eq->late_fault == fault->id) {
            eq->late_fault = 0;
            ehca_source_interrupt(eq);
        }
    }
}

static bool ehca_apply_irq_fault(EhcaState *s, EhcaEq *eq)
{
    IbFaultValues context = { };
    IbFault *fault;

    ehca_describe_resource(&context, &eq->res);
    fault = ib_fault_match(ehca_ib_debug(s), &irq_param, &context);
    if (fault && fault->what == IRQ_LATE) {
        eq->late_fault = fault->id;
        ib_fault_end_after(fault, DEFAULT_IRQ_DELAY);
    }
    return fault;
}

bool ehca_hook_irq(EhcaState *s, EhcaEq *eq)
{
    return !ehca_has_faults(s) || !ehca_apply_irq_fault(s, eq);
}

/* CQEs */

static const char *ehca_cqe_fault_conflict(const IbFault *fault)
{
    return ehca_alteration_conflict(
        fault, &cqe_set, ib_fault_get(&fault->params, &cqe_set, 0) / SET_SIZE);
}

/*
 * cqe=error matches when the QP takes a request; the other CQE faults match
 * when the CQE is written.
 */
static bool ehca_cqe_fault_applies(const IbFault *fault,
                                   const IbFaultValues *context)
{
    return (fault->what == CQE_ERROR) ==
           (ib_fault_get(context, &cqe_param, 0) == CQE_ERROR);
}

static const IbFault *ehca_match_cqe(EhcaQp *qp, int64_t stage,
                                     IbWrOpcode opcode)
{
    bool receive = ib_wr_opcode_is_receive(opcode);
    IbFaultValues context = { };

    ehca_describe_resource(&context, &qp->res);
    ib_fault_put(&context, &cqe_param, stage);
    ib_fault_put(&context, &cq_param, receive ? qp->rq.cq : qp->sq.cq);
    ib_fault_put(&context, &queue_param, receive ? QUEUE_RECEIVE : QUEUE_SEND);
    ib_fault_put(&context, &opcode_param, opcode);
    return ib_fault_match(ehca_ib_debug(ehca_of(qp->ib.hca)), &cqe_param,
                          &context);
}

/* The request really fails, so that the QP's state agrees with its CQE. */
void ehca_hook_request(EhcaQp *qp, IbWorkRequest *req)
{
    const IbFault *fault;

    if (!ehca_has_faults(ehca_of(qp->ib.hca)) || req->status ||
        qp->ib.attr.state == IB_QP_ERR) {
        return;
    }
    fault = ehca_match_cqe(qp, CQE_ERROR, req->opcode);
    if (fault) {
        req->status = ib_fault_get(&fault->params, &cqe_status,
                                   IB_WC_LOCAL_PROTECTION);
        qp->error_reported = true;
    }
}

unsigned ehca_hook_cqe(EhcaQp *qp, const IbCompletion *done, EhcaCqe *cqe)
{
    const IbFault *fault = ehca_has_faults(ehca_of(qp->ib.hca)) ?
                           ehca_match_cqe(qp, CQE_ALTER, done->opcode) : NULL;

    if (fault && fault->what == CQE_ALTER) {
        int64_t field = ib_fault_get(&fault->params, &cqe_set, 0);

        stn_be_p((char *)cqe + field % SET_SIZE, field / SET_SIZE,
                 ib_fault_get(&fault->params, &value_param, 0));
    }
    return fault && fault->what == CQE_DUPLICATE ? 2 : 1;
}

const IbFaultKind ehca_fault_kinds[] = {
    {
        &hcall_param,
        IB_FAULT_ANY,
        IB_FAULT_PARAMS(&hcall_status, &hcall_effect, &hcall_set, &value_param,
                        &ehca_fault_type, &ib_fault_qp, &cq_param, &eq_param,
                        &mr_param, &ib_fault_port, &ib_fault_at),
        .conflict = ehca_hcall_fault_conflict,
        .applies = ehca_hcall_fault_applies,
    },
    {
        &event_param,
        EHCA_SUBJECT_QP,
        IB_FAULT_PARAMS(&ib_fault_qp),
        .act = ehca_event_fault_act,
    },
    {
        &event_param,
        EHCA_SUBJECT_CQ,
        IB_FAULT_PARAMS(&cq_param),
        .act = ehca_event_fault_act,
    },
    {
        /*
         * An event may name a port that does not exist, as broken firmware
         * might.
         */
        &event_param,
        EHCA_SUBJECT_PORT,
        IB_FAULT_PARAMS(&ib_fault_port),
        .any_port = true,
        .act = ehca_event_fault_act,
    },
    {
        &event_param,
        EHCA_SUBJECT_ADAPTER,
        .act = ehca_event_fault_act,
    },
    {
        &irq_param,
        IRQ_LOST,
        IB_FAULT_PARAMS(&ehca_fault_type, &eq_param),
    },
    {
        &irq_param,
        IRQ_LATE,
        IB_FAULT_PARAMS(&ib_fault_delay, &ehca_fault_type, &eq_param),
        .end = ehca_late_irq_end,
    },
    {
        &irq_param,
        IRQ_SPURIOUS,
        IB_FAULT_PARAMS(&ehca_fault_type, &eq_param),
        .act = ehca_spurious_irq_act,
    },
    {
        &cqe_param,
        CQE_ERROR,
        IB_FAULT_PARAMS(&cqe_status, &ib_fault_qp, &cq_param, &ib_fault_port,
                        &queue_param, &opcode_param),
        .applies = ehca_cqe_fault_applies,
    },
    {
        &cqe_param,
        CQE_DUPLICATE,
        IB_FAULT_PARAMS(&ib_fault_qp, &cq_param, &ib_fault_port, &queue_param,
                        &opcode_param),
        .applies = ehca_cqe_fault_applies,
    },
    {
        &cqe_param,
        CQE_ALTER,
        IB_FAULT_PARAMS(&cqe_set, &value_param, &ib_fault_qp, &cq_param,
                        &ib_fault_port, &queue_param, &opcode_param),
        .conflict = ehca_cqe_fault_conflict,
        .applies = ehca_cqe_fault_applies,
    },
    {
        &adapter_param,
        IB_FAULT_ANY,
        .act = ehca_adapter_fault_act,
    },
    {}
};
