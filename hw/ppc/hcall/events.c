/*
 * The eHCA calls that a driver makes while it handles an event
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"

/*
 * H_RESET_EVENTS
 * In:  r5 NEQ handle; r6 event mask
 * H_RH_PARM: no such notification queue
 *
 * Inferred: each entry has its own pulse, so there is nothing to re-arm.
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
    return H_SUCCESS;
}

/*
 * H_QUERY_INT_STATE
 * In:  r5 interrupt source
 * H_PARAMETER: it is not the source of one of the adapter's EQs
 *
 * An entry and its pulse are one step here, so the source is always idle.
 */
int64_t h_query_int_state(EhcaHcall *call)
{
    if (ehca_eq_of_irq(call->s, call->in[5])) {
        return H_SUCCESS;
    }
    return hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT, "no EQ has "
                        "interrupt source 0x%" PRIx64, call->in[5]);
}

/*
 * H_ERROR_DATA
 * In:  r5 QP or CQ handle; r6 address of the block
 * H_RH_PARM:   no such QP or CQ
 * H_PARAMETER: the block is not an aligned page of RAM
 * H_R_STATE:   it has had no error; this is no mistake of the guest's
 */
int64_t h_error_data(EhcaHcall *call)
{
    const EhcaResource *res = hcall_require_handle(call, 5, EHCA_KINDS,
                                                   H_RH_PARM);
    uint64_t type, token, aer = 0;
    bool error;

    if (!res ||
        !hcall_require_ram(call, call->in[6], EHCA_PAGE_SIZE, H_PARAMETER)) {
        return call->status;
    }
    if (res->kind == EHCA_QP) {
        const EhcaQp *qp = container_of(res, EhcaQp, res);

        type = EHCA_ERROR_TYPE_QP;
        token = qp->token;
        error = qp->error;
        /* The driver keeps silent about 0, which suits a move of its own. */
        aer = qp->error == IB_WC_FLUSHED ? 0 : qp->error;
    } else if (res->kind == EHCA_CQ) {
        const EhcaCq *cq = container_of(res, EhcaCq, res);

        type = EHCA_ERROR_TYPE_CQ;
        token = cq->token;
        error = cq->error;
    } else {
        return hcall_refuse(call, H_RH_PARM, EHCA_RULE_HANDLE, "an %s has no "
                            "error data", ehca_kind_name(res->kind));
    }
    if (!error) {
        return H_R_STATE;
    }
    type = FIELD_DP64(0, ERROR, TYPE, type);
    return hcall_write_block(call, 6, &(EhcaErrorBlock) {
        .length = cpu_to_be64(sizeof(EhcaErrorBlock)),
        .handle = cpu_to_be64(res->handle),
        .type = cpu_to_be64(type),
        .number = cpu_to_be64(res->number),
        .token = cpu_to_be64(token),
        .aer = cpu_to_be64(aer),
    }, sizeof(EhcaErrorBlock));
}
