/*
 * The table of the eHCA's hypervisor calls
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"
#include "trace.h"

#define CALL(opcode, fn) { opcode, #opcode, fn }

static const struct {
    target_ulong opcode;
    const char *name;
    HcallFn *fn;
} calls[] = {
    CALL(H_RESET_EVENTS, h_reset_events),
    CALL(H_ALLOC_RESOURCE, h_alloc_resource),
    CALL(H_FREE_RESOURCE, h_free_resource),
    CALL(H_MODIFY_QP, h_modify_qp),
    CALL(H_QUERY_QP, h_query_qp),
    CALL(H_REREGISTER_PMR, h_reregister_pmr),
    CALL(H_REGISTER_SMR, h_register_smr),
    CALL(H_QUERY_MR, h_query_mr),
    CALL(H_QUERY_MW, h_query_mw),
    CALL(H_QUERY_HCA, h_query_hca),
    CALL(H_QUERY_PORT, h_query_port),
    CALL(H_MODIFY_PORT, h_modify_port),
    CALL(H_DEFINE_AQP1, h_define_aqp1),
    CALL(H_DEFINE_AQP0, h_define_aqp0),
    CALL(H_ATTACH_MCQP, h_attach_mcqp),
    CALL(H_DETACH_MCQP, h_detach_mcqp),
    CALL(H_REGISTER_RPAGES, h_register_rpages),
    CALL(H_DISABLE_AND_GETC, h_disable_and_getc),
    CALL(H_ERROR_DATA, h_error_data),
    CALL(H_QUERY_INT_STATE, h_query_int_state),
};

#define STATUS(code) { code, #code }

static const struct {
    int64_t code;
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
};

static const char *status_name(int64_t code)
{
    for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
        if (statuses[i].code == code) {
            return statuses[i].name;
        }
    }
    return "unknown";
}

int64_t hcall_refuse(Hcall *call, int64_t status, EhcaRule rule,
                     const char *format, ...)
{
    g_autofree char *text = NULL;
    va_list args;

    va_start(args, format);
    text = g_strdup_vprintf(format, args);
    va_end(args);
    ehca_guest_error(call->s, rule, "%s: %s (%s)", call->name, text,
                     status_name(status));
    call->status = status;
    return status;
}

static int64_t run(Hcall *call, HcallFn *fn)
{
    int64_t status;

    call->s = ehca_adapter(MIN(call->in[4] -
                               ehca_adapter_handle(ehca_adapter(0)), UINT_MAX));
    if (!call->s) {
        return hcall_refuse(call, H_ADAPTER_PARM, EHCA_RULE_HANDLE,
                            "no adapter has handle 0x%" PRIx64, call->in[4]);
    }
    ib_loop_enter();
    status = fn(call);
    ib_loop_leave();
    return status;
}

static target_ulong dispatch(PowerPCCPU *cpu, SpaprMachineState *spapr,
                             target_ulong opcode, target_ulong *args)
{
    Hcall call = { };
    const uint64_t *in = call.in, *out = call.out;
    size_t i = 0;
    int64_t status;

    if (!ehca_adapter(0)) {
        return H_FUNCTION;
    }
    while (calls[i].opcode != opcode) {
        i++;
    }
    call.name = calls[i].name;
    for (int reg = 4; reg <= 12; reg++) {
        call.in[reg] = args[reg - 4];
    }
    trace_ehca_hcall(call.name, in[4], in[5], in[6], in[7], in[8], in[9],
                     in[10], in[11], in[12]);
    status = run(&call, calls[i].fn);
    trace_ehca_hcall_return(call.name, status_name(status), out[4], out[5],
                            out[6], out[7], out[8], out[9], out[10]);
    for (int reg = 4; reg <= 12; reg++) {
        args[reg - 4] = call.out[reg];
    }
    return status;
}

/* A call can be registered only once, however many adapters there are. */
static void register_calls(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        spapr_register_hypercall(calls[i].opcode, dispatch);
    }
}

type_init(register_calls)
