/*
 * The eHCA calls that a driver makes while it handles an event
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"

/*
 * IB_WC_FLUSHED is the guest's own move to ERR.  It gives an aer of 0, for
 * which print_error_data logs nothing.
 */
static const uint8_t aer_codes[IB_WC_STATUS_COUNT] = {
    [IB_WC_FLUSHED] = EHCA_AER_NONE,
    [IB_WC_LOCAL_LENGTH] = EHCA_AER_LOCAL_LENGTH,
    [IB_WC_LOCAL_OPERATION] = EHCA_AER_LOCAL_OPERATION,
    [IB_WC_LOCAL_PROTECTION] = EHCA_AER_LOCAL_PROTECTION,
    [IB_WC_BIND_FAILED] = EHCA_AER_BIND_FAILED,
    [IB_WC_REMOTE_INVALID] = EHCA_AER_REMOTE_INVALID,
    [IB_WC_REMOTE_ACCESS] = EHCA_AER_REMOTE_ACCESS,
    [IB_WC_REMOTE_OPERATION] = EHCA_AER_REMOTE_OPERATION,
    [IB_WC_RETRY_EXCEEDED] = EHCA_AER_RETRY_EXCEEDED,
    [IB_WC_RNR_EXCEEDED] = EHCA_AER_RNR_EXCEEDED,
    [IB_WC_BAD_RESPONSE] = EHCA_AER_BAD_RESPONSE,
    [IB_WC_INVALID_REQUEST] = EHCA_AER_INVALID_REQUEST,
    [IB_WC_ACCESS_VIOLATION] = EHCA_AER_ACCESS_VIOLATION,
    [IB_WC_CQ_FAILED] = EHCA_AER_CQ_FAILED,
    [IB_WC_SRQ_FAILED] = EHCA_AER_SRQ_FAILED,
    [IB_WC_CATASTROPHIC] = EHCA_AER_CATASTROPHIC,
};

/*
 * H_RESET_EVENTS
 * Driver: hipz_h_reset_event, from ehca_tasklet_neq
 * In:  r5 NEQ handle; r6 event mask
 * H_RH_PARM: no such notification queue
 *
 * Inferred: this re-arms a latched NEQ.  In IBM's ehea driver, ehea_neq_tasklet
 * makes the same call with a bit for each class of event.  The eHCA's driver
 * sets all bits, so its classes are unknown, and any bit re-arms them all.
 */
int64_t h_reset_events(EhcaHcall *call)
{
    const EhcaEq *eq = hcall_require_handle(call, 5, EHCA_EQ, H_RH_PARM);

    if (!eq) {
        return call->status;
    }
    if (!eq->notification) {
        return hcall_refuse(call, H_RH_PARM, EHCA_RULE_HANDLE, "EQ %u is not "
                            "a notification queue", eq->res.number);
    }
    if (call->in[6]) {
        ehca_eq_rearm(call->s, eq);
    }
    return H_SUCCESS;
}

/*
 * H_QUERY_INT_STATE
 * Driver: hipz_h_query_int_state, from ehca_process_eq
 * In:  r5 interrupt source
 * H_BUSY:      an entry or its interrupt is on its way; no rule is broken
 * H_PARAMETER: r5 is not the source of one of the adapter's EQs
 */
int64_t h_query_int_state(EhcaHcall *call)
{
    const EhcaEq *eq = ehca_eq_of_irq(call->s, call->in[5]);

    if (eq) {
        return ehca_eq_is_busy(eq) ? H_BUSY : H_SUCCESS;
    }
    return hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT, "no EQ has "
                        "interrupt source 0x%" PRIx64, call->in[5]);
}

/*
 * H_ERROR_DATA
 * Driver: hipz_h_error_data, from ehca_error_data
 * In:  r5 QP or CQ handle; r6 address of the block
 * H_RH_PARM:   no such QP or CQ
 * H_PARAMETER: the block is not an aligned page of RAM
 * H_R_STATE:   the QP or CQ has had no error; no rule is broken
 */
int64_t h_error_data(EhcaHcall *call)
{
    const EhcaResource *res = hcall_require_handle(call, 5, EHCA_KINDS,
                                                   H_RH_PARM);
    uint64_t type, token, aer;
    bool error;
    EhcaErrorBlock block;

    if (!res ||
        !hcall_require_ram(call, call->in[6], EHCA_PAGE_SIZE, H_PARAMETER)) {
        return call->status;
    }
    if (res->kind == EHCA_QP) {
        const EhcaQp *qp = container_of(res, EhcaQp, res);

        type = EHCA_ERROR_TYPE_QP;
        token = qp->token;
        error = qp->error;
        aer = aer_codes[qp->error];
    } else if (res->kind == EHCA_CQ) {
        const EhcaCq *cq = container_of(res, EhcaCq, res);

        type = EHCA_ERROR_TYPE_CQ;
        token = cq->token;
        error = cq->error;
        aer = cq->cause;
    } else {
        return hcall_refuse(call, H_RH_PARM, EHCA_RULE_HANDLE, "an %s has no "
                            "error data", ehca_kind_name(res->kind));
    }
    if (!error) {
        return H_R_STATE;
    }
    type = FIELD_DP64(0, ERROR, TYPE, type);
    block = (EhcaErrorBlock) {
        .length = cpu_to_be64(sizeof(EhcaErrorBlock)),
        .handle = cpu_to_be64(res->handle),
        .type = cpu_to_be64(type),
        .number = cpu_to_be64(res->number),
        .token = cpu_to_be64(token),
        .aer = cpu_to_be64(aer),
    };
    return hcall_write_block(call, 6, &block, sizeof(block));
}
