/*
 * The names of a port's counters
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/core/counters.h"

const char *ib_drop_name(IbDrop cause)
{
    static const char *const names[IB_DROP_COUNT] = {
        [IB_DROP_PORT_STATE] = "port-state",
        [IB_DROP_NO_ROUTE] = "no-route",
        [IB_DROP_ADDRESS] = "address",
        [IB_DROP_MALFORMED] = "malformed",
        [IB_DROP_PKEY] = "pkey",
        [IB_DROP_QKEY] = "qkey",
        [IB_DROP_NO_QP] = "no-qp",
        [IB_DROP_QP_STATE] = "qp-state",
        [IB_DROP_WRONG_PEER] = "wrong-peer",
        [IB_DROP_NO_RECEIVE] = "no-receive",
        [IB_DROP_TOO_LONG] = "too-long",
        [IB_DROP_SEQUENCE] = "sequence",
        [IB_DROP_ACCESS] = "access",
        [IB_DROP_FAULT] = "fault",
        [IB_DROP_QUEUE_FULL] = "queue-full",
    };

    return names[cause];
}

const char *ib_nak_name(IbNak nak)
{
    static const char *const names[IB_NAK_COUNT] = {
        [IB_NAK_SEQUENCE] = "sequence",
        [IB_NAK_INVALID_REQUEST] = "invalid-request",
        [IB_NAK_ACCESS] = "access",
        [IB_NAK_OPERATION] = "operation",
        [IB_NAK_RNR] = "rnr",
    };

    return names[nak];
}
