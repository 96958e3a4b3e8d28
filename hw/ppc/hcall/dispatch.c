/*
 * The table of the eHCA's hypervisor calls
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"
#include "qemu/timer.h"
#include "qobject/json-writer.h"
#include "trace.h"

typedef struct HcallInfo {
    target_ulong opcode;
    const char *name;
    HcallFn *fn;
    /* The registers that hold the call's resource handle and port, or 0 */
    int handle_reg;
    int port_reg;
    /*
     * The call still works after an adapter failure, so that a driver can read
     * the error data and free its resources.
     */
    bool after_failure;
} HcallInfo;

#define CALL(opcode, ...) { opcode, #opcode, __VA_ARGS__ }

static const HcallInfo calls[] = {
    CALL(H_RESET_EVENTS, h_reset_events, 5, .after_failure = true),
    CALL(H_ALLOC_RESOURCE, h_alloc_resource),
    CALL(H_FREE_RESOURCE, h_free_resource, 5, .after_failure = true),
    CALL(H_MODIFY_QP, h_modify_qp, 5),
    CALL(H_QUERY_QP, h_query_qp, 5),
    CALL(H_REREGISTER_PMR, h_reregister_pmr, 5),
    CALL(H_REGISTER_SMR, h_register_smr, 5),
    CALL(H_QUERY_MR, h_query_mr, 5),
    CALL(H_QUERY_MW, h_query_mw, 5),
    CALL(H_QUERY_HCA, h_query_hca),
    CALL(H_QUERY_PORT, h_query_port, 0, 5),
    CALL(H_MODIFY_PORT, h_modify_port, 0, 5),
    CALL(H_DEFINE_AQP1, h_define_aqp1, 5, 6),
    CALL(H_DEFINE_AQP0, h_define_aqp0, 5, 6),
    CALL(H_ATTACH_MCQP, h_attach_mcqp, 5),
    CALL(H_DETACH_MCQP, h_detach_mcqp, 5),
    CALL(H_REGISTER_RPAGES, h_register_rpages, 6),
    CALL(H_DISABLE_AND_GETC, h_disable_and_getc, 6, .after_failure = true),
    CALL(H_ERROR_DATA, h_error_data, 5, .after_failure = true),
    CALL(H_QUERY_INT_STATE, h_query_int_state, .after_failure = true),
};

#define STATUS(code) { code, #code }

static const struct {
    int64_t value;
    const char *name;
} statuses[] = {
    STATUS(H_SUCCESS), STATUS(H_PAGE_REGISTERED), STATUS(H_PARAMETER),
    STATUS(H_RESOURCE), STATUS(H_ADAPTER_PARM), STATUS(H_RH_PARM),
    STATUS(H_RCQ_PARM), STATUS(H_SCQ_PARM), STATUS(H_EQ_PARM),
    STATUS(H_RT_PARM), STATUS(H_ST_PARM), STATUS(H_SIGT_PARM),
    STATUS(H_MLENGTH_PARM), STATUS(H_MEM_PARM), STATUS(H_MEM_ACCESS_PARM),
    STATUS(H_ATTR_PARM), STATUS(H_PORT_PARM), STATUS(H_MCG_PARM),
    STATUS(H_MASK_PARM), STATUS(H_MCG_FULL), STATUS(H_ALIAS_EXIST),
    STATUS(H_MR_CONDITION), STATUS(H_NOT_ENOUGH_RESOURCES), STATUS(H_R_STATE),
    STATUS(H_BUSY),

    /* Only injected faults return these statuses. */
    STATUS(H_CONSTRAINED), STATUS(H_HARDWARE),
    STATUS(H_FUNCTION), STATUS(H_NO_MEM), STATUS(H_AUTHORITY),
    STATUS(H_TABLE_FULL),
    STATUS(H_LONG_BUSY_ORDER_1_MSEC), STATUS(H_LONG_BUSY_ORDER_10_MSEC),
    STATUS(H_LONG_BUSY_ORDER_100_MSEC), STATUS(H_LONG_BUSY_ORDER_1_SEC),
    STATUS(H_LONG_BUSY_ORDER_10_SEC), STATUS(H_LONG_BUSY_ORDER_100_SEC),
    { H_LONG_BUSY_ORDER_1_MSEC, "long-busy" },
};

static const char *hcall_status_name(int64_t code)
{
    for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
        if (statuses[i].value == code) {
            return statuses[i].name;
        }
    }
    return "unknown";
}

int64_t hcall_refuse_about(EhcaHcall *call, int64_t status, EhcaRule rule,
                           const EhcaResource *res, const char *format, ...)
{
    g_autofree char *text = NULL;
    va_list args;

    va_start(args, format);
    text = g_strdup_vprintf(format, args);
    va_end(args);
    ehca_guest_error_about(call->s, rule, res, "%s: %s (%s)",
                           call->name, text, hcall_status_name(status));
    call->status = status;
    return status;
}

static int64_t hcall_run(EhcaHcall *call, const HcallInfo *info)
{
    EhcaState *first = ehca_adapter(0);
    EhcaState *s = ehca_adapter(MIN(call->in[4] - ehca_adapter_handle(first),
                                    UINT_MAX));
    int64_t status;

    call->s = s ?: first;
    if (!s) {
        return hcall_refuse(call, H_ADAPTER_PARM, EHCA_RULE_HANDLE,
                            "no adapter has handle 0x%" PRIx64, call->in[4]);
    }
    ib_loop_enter();
    ehca_hook_before_hcall(call);
    status = ehca_has_failed(s) && !info->after_failure ?
             H_HARDWARE : ehca_hook_run_hcall(call, info->fn);
    ehca_hook_hcall_status(call, hcall_status_name(status));
    ib_loop_leave();
    ehca_throttle_vcpu();
    return status;
}

/*
 * The call is described after it has ended, since a recording would otherwise
 * hold the reads of its control block.
 */
static void hcall_add_to_timeline(const EhcaHcall *call, int64_t status,
                                  int cpu, int64_t start)
{
    JSONWriter *line = ehca_hook_timeline_begin(call, cpu, start);

    hcall_describe(line, call, status);
    json_writer_str(line, "status", hcall_status_name(status));
    ehca_hook_timeline_end(line);
}

static target_ulong hcall_dispatch(PowerPCCPU *cpu, SpaprMachineState *spapr,
                                   target_ulong opcode, target_ulong *args)
{
    EhcaHcall call = { };
    const uint64_t *in = call.in, *out = call.out;
    int64_t start = ehca_hook_timeline_wanted() ? get_clock() : 0;
    size_t i = 0;
    int64_t status;

    if (!ehca_adapter(0)) {
        return H_FUNCTION;
    }
    while (calls[i].opcode != opcode) {
        i++;
    }
    call.opcode = opcode;
    call.name = calls[i].name;
    call.handle_reg = calls[i].handle_reg;
    call.port_reg = calls[i].port_reg;
    call.allocates = opcode == H_ALLOC_RESOURCE;
    for (int reg = 4; reg <= 12; reg++) {
        call.in[reg] = args[reg - 4];
    }
    trace_ehca_hcall(call.name, in[4], in[5], in[6], in[7], in[8], in[9],
                     in[10], in[11], in[12]);
    ehca_hook_access();
    status = hcall_run(&call, &calls[i]);
    ehca_hook_hcall_done(&call, status);
    if (start) {
        hcall_add_to_timeline(&call, status, CPU(cpu)->cpu_index, start);
    }
    trace_ehca_hcall_return(call.name, hcall_status_name(status), out[4],
                            out[5], out[6], out[7], out[8], out[9], out[10]);
    for (int reg = 4; reg <= 12; reg++) {
        args[reg - 4] = call.out[reg];
    }
    return status;
}

/* An hcall can be registered only once, so all adapters share its handler. */
static void hcall_register_all(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        spapr_register_hypercall(calls[i].opcode, hcall_dispatch);
        ehca_hook_name_hcall(calls[i].opcode, calls[i].name);
    }
    for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
        ehca_hook_name_status(statuses[i].value, statuses[i].name);
    }
}

type_init(hcall_register_all)
