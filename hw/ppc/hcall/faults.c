/*
 * Hypervisor calls that fail, or lie, on demand
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"

static EhcaTerms describe(const Hcall *call, const HcallInfo *info)
{
    const EhcaResource *res = info->handle_reg ?
        ehca_lookup_handle(call->s, call->in[info->handle_reg]) : NULL;
    EhcaTerms facts = { };

    ehca_put(&facts, FAULT_HCALL, info->opcode);
    if (res) {
        ehca_describe_resource(&facts, res);
    } else if (info->opcode == H_ALLOC_RESOURCE) {
        ehca_put(&facts, FAULT_TYPE, hcall_alloc_type(call));
    }
    if (info->port_reg) {
        ehca_put(&facts, FAULT_PORT, call->in[info->port_reg]);
    }
    return facts;
}

static void alter_output(Hcall *call, int64_t what, uint64_t value)
{
    uint32_t word = cpu_to_be32(value);

    if (what < FAULT_SET_BLOCK) {
        call->out[what] = value;
    } else if (call->has_block) {
        ehca_dma_write(call->block + what - FAULT_SET_BLOCK, &word,
                       sizeof(word));
    }
}

int64_t hcall_run_with_faults(Hcall *call, const HcallInfo *info)
{
    EhcaState *s = call->s;
    EhcaTerms facts = describe(call, info);
    int64_t status = H_SUCCESS;
    const EhcaFault *fault;
    const EhcaTerms *t;

    ehca_faults_before_hcall(s, &facts);
    /* A driver must still be able to read what has happened, and to leave. */
    if (ehca_has_failed(s) && info->opcode != H_FREE_RESOURCE &&
        info->opcode != H_DISABLE_AND_GETC && info->opcode != H_ERROR_DATA &&
        info->opcode != H_RESET_EVENTS && info->opcode != H_QUERY_INT_STATE) {
        return H_HARDWARE;
    }
    fault = ehca_fault_strike(s, FAULT_HCALL, &facts);
    if (!fault) {
        return info->fn(call);
    }

    t = &fault->terms;
    if (ehca_get(t, FAULT_EFFECT, !ehca_has(t, FAULT_STATUS))) {
        status = info->fn(call);
    }
    if (ehca_has(t, FAULT_SET)) {
        alter_output(call, t->value[FAULT_SET], t->value[FAULT_VALUE]);
    }
    return ehca_get(t, FAULT_STATUS, status);
}
