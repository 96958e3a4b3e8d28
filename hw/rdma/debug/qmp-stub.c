/*
 * The QMP commands of qapi/infiniband.json in a QEMU without InfiniBand
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-infiniband.h"

static void *ib_qmp_unsupported(Error **errp)
{
    error_setg(errp, "This QEMU is built without InfiniBand devices");
    return NULL;
}

IbNodeSummaryList *qmp_query_ib_nodes(Error **errp)
{
    return ib_qmp_unsupported(errp);
}

void qmp_ib_set_link(const char *node, uint8_t port, bool up, Error **errp)
{
    ib_qmp_unsupported(errp);
}

IbPortCountersList *qmp_query_ib_counters(const char *node, Error **errp)
{
    return ib_qmp_unsupported(errp);
}

IbFaultInfo *qmp_ib_add_fault(IbFaultOptions *arg, Error **errp)
{
    return ib_qmp_unsupported(errp);
}

IbFaultInfo *qmp_ib_remove_fault(const char *node, uint32_t id, Error **errp)
{
    return ib_qmp_unsupported(errp);
}

IbFaultInfoList *qmp_query_ib_faults(const char *node, Error **errp)
{
    return ib_qmp_unsupported(errp);
}

IbHistoryInfoList *qmp_query_ib_history(const char *node, bool has_count,
                                        uint32_t count, Error **errp)
{
    return ib_qmp_unsupported(errp);
}

IbRuleInfoList *qmp_query_ib_reports(const char *node, Error **errp)
{
    return ib_qmp_unsupported(errp);
}

IbLinkInfoList *qmp_query_ib_links(Error **errp)
{
    return ib_qmp_unsupported(errp);
}

void qmp_x_ib_watch_linux(bool memory, bool sleeps, Error **errp)
{
    ib_qmp_unsupported(errp);
}

IbLinuxInfo *qmp_x_query_ib_linux(Error **errp)
{
    return ib_qmp_unsupported(errp);
}

void qmp_x_ib_log_occasions(const char *node, Error **errp)
{
    ib_qmp_unsupported(errp);
}

IbOccasionInfoList *qmp_x_query_ib_occasions(const char *node, Error **errp)
{
    return ib_qmp_unsupported(errp);
}

void qmp_x_ib_backdate_fault(const char *node, const char *spec, Error **errp)
{
    ib_qmp_unsupported(errp);
}

void qmp_x_ib_run(uint64_t time, uint64_t instructions, Error **errp)
{
    ib_qmp_unsupported(errp);
}

IbClockInfo *qmp_x_query_ib_clock(Error **errp)
{
    return ib_qmp_unsupported(errp);
}

IbForkInfo *qmp_x_ib_fork(IbForkFileList *files, Error **errp)
{
    return ib_qmp_unsupported(errp);
}
