/*
 * The InfiniPath's QMP commands in a QEMU without the card
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ipath.h"

static void *ipath_qmp_unsupported(Error **errp)
{
    error_setg(errp, "This QEMU is built without the ipath device");
    return NULL;
}

IpathInfoList *qmp_query_ipath(Error **errp)
{
    return ipath_qmp_unsupported(errp);
}

IpathRegisterInfoList *qmp_query_ipath_registers(const char *adapter,
                                                 Error **errp)
{
    return ipath_qmp_unsupported(errp);
}

IpathContextInfoList *qmp_query_ipath_contexts(const char *adapter,
                                               Error **errp)
{
    return ipath_qmp_unsupported(errp);
}

IpathBufferInfoList *qmp_query_ipath_buffers(const char *adapter, Error **errp)
{
    return ipath_qmp_unsupported(errp);
}

IpathCounterInfoList *qmp_query_ipath_counters(const char *adapter,
                                               Error **errp)
{
    return ipath_qmp_unsupported(errp);
}

IbFaultInfoList *qmp_query_ipath_faults(const char *adapter, Error **errp)
{
    return ipath_qmp_unsupported(errp);
}

IbHistoryInfoList *qmp_query_ipath_history(const char *adapter, bool has_count,
                                           uint32_t count, Error **errp)
{
    return ipath_qmp_unsupported(errp);
}

IbCpuStackList *qmp_query_ipath_stacks(Error **errp)
{
    return ipath_qmp_unsupported(errp);
}
