/*
 * The eHCA's QMP commands in a QEMU without the adapter
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ehca.h"
#include "qapi/qapi-commands-ehca-debug.h"

static void *ehca_qmp_unsupported(Error **errp)
{
    error_setg(errp, "This QEMU is built without the ehca device");
    return NULL;
}

EhcaInfoList *qmp_query_ehca(Error **errp)
{
    return ehca_qmp_unsupported(errp);
}

EhcaQpInfoList *qmp_query_ehca_qps(const char *adapter, bool has_first,
                                   uint32_t first, bool has_count,
                                   uint32_t count, Error **errp)
{
    return ehca_qmp_unsupported(errp);
}

EhcaCqInfoList *qmp_query_ehca_cqs(const char *adapter, bool has_first,
                                   uint32_t first, bool has_count,
                                   uint32_t count, Error **errp)
{
    return ehca_qmp_unsupported(errp);
}

IbPortCountersList *qmp_query_ehca_counters(const char *adapter, Error **errp)
{
    return ehca_qmp_unsupported(errp);
}

void qmp_ehca_inject_event(const char *adapter, EhcaEvent event, bool has_qp,
                           uint32_t qp, bool has_cq, uint32_t cq, bool has_port,
                           uint8_t port, Error **errp)
{
    ehca_qmp_unsupported(errp);
}

void qmp_ehca_set_link(const char *adapter, uint8_t port, bool up, Error **errp)
{
    ehca_qmp_unsupported(errp);
}

EhcaEqInfoList *qmp_query_ehca_eqs(const char *adapter, Error **errp)
{
    return ehca_qmp_unsupported(errp);
}

EhcaMrInfoList *qmp_query_ehca_mrs(const char *adapter, bool has_first,
                                   uint32_t first, bool has_count,
                                   uint32_t count, Error **errp)
{
    return ehca_qmp_unsupported(errp);
}

EhcaEntryInfoList *qmp_query_ehca_ring(const char *adapter, EhcaRingKind ring,
                                       uint32_t number, bool has_first,
                                       uint32_t first, bool has_count,
                                       uint32_t count, Error **errp)
{
    return ehca_qmp_unsupported(errp);
}

IbFaultInfo *qmp_ehca_add_fault(const char *adapter, const char *spec,
                                Error **errp)
{
    return ehca_qmp_unsupported(errp);
}

IbFaultInfo *qmp_ehca_remove_fault(const char *adapter, uint32_t id,
                                   Error **errp)
{
    return ehca_qmp_unsupported(errp);
}

IbFaultInfoList *qmp_query_ehca_faults(const char *adapter, Error **errp)
{
    return ehca_qmp_unsupported(errp);
}

IbHistoryInfoList *qmp_query_ehca_history(const char *adapter, bool has_count,
                                          uint32_t count, Error **errp)
{
    return ehca_qmp_unsupported(errp);
}

IbCpuStackList *qmp_query_ehca_stacks(Error **errp)
{
    return ehca_qmp_unsupported(errp);
}
