/*
 * The saved state of the subnet administrator
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "hw/rdma/ib/vmstate.h"
#include "sa-internal.h"

static bool sa_tables_valid(const IbSa *sa)
{
    for (unsigned i = 0; i < IB_SA_TABLES; i++) {
        const IbSaTable *t = &sa->tables[i];

        if (t->acked > t->sent || t->sent > sa_table_segments(t) ||
            t->timeouts >= SA_TABLE_MAX_TIMEOUTS || t->deadline < 0) {
            return false;
        }
    }
    return true;
}

static bool sa_table_fits(void *opaque, int version_id)
{
    return ((IbSaTable *)opaque)->size <= SA_TABLE_MAX_SIZE;
}

static const VMStateDescription vmstate_ib_sa_table = {
    .name = "ib-sa-table",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(size, IbSaTable),
        VMSTATE_VALIDATE("response size", sa_table_fits),
        VMSTATE_VBUFFER_ALLOC_UINT32(records, IbSaTable, 0, NULL, size),
        VMSTATE_STRUCT(gmp, IbSaTable, 0, vmstate_ib_gmp, IbGmp),
        VMSTATE_UINT32(acked, IbSaTable),
        VMSTATE_UINT32(sent, IbSaTable),
        VMSTATE_UINT32(window, IbSaTable),
        VMSTATE_UINT8(timeouts, IbSaTable),
        VMSTATE_INT64(deadline, IbSaTable),
        VMSTATE_END_OF_LIST()
    },
};

static bool sa_tables_needed(void *opaque)
{
    const IbSa *sa = opaque;

    for (unsigned i = 0; i < IB_SA_TABLES; i++) {
        if (sa->tables[i].size) {
            return true;
        }
    }
    return false;
}

/* A stream that had this subsection twice would otherwise leak the records. */
static int sa_tables_pre_load(void *sa)
{
    sa_tables_clear(sa);
    return 0;
}

static const VMStateDescription vmstate_sa_tables = {
    .name = "ib-sa/responses",
    .needed = sa_tables_needed,
    .pre_load = sa_tables_pre_load,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT_ARRAY(tables, IbSa, IB_SA_TABLES, 0, vmstate_ib_sa_table,
                             IbSaTable),
        VMSTATE_END_OF_LIST()
    },
};

static bool sa_proxies_needed(void *opaque)
{
    const IbSa *sa = opaque;

    for (unsigned i = 0; i < sa->member_count; i++) {
        if (sa->members[i].proxy) {
            return true;
        }
    }
    return false;
}

static const VMStateDescription vmstate_sa_proxy = {
    .name = "ib-sa-proxy",
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(proxy, IbSaMember),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_sa_proxies = {
    .name = "ib-sa/proxies",
    .needed = sa_proxies_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT_VARRAY_UINT32(members, IbSa, member_count, 0,
                                     vmstate_sa_proxy, IbSaMember),
        VMSTATE_END_OF_LIST()
    },
};

static bool sa_port_details_needed(void *opaque)
{
    const IbSa *sa = opaque;

    for (unsigned lid = 0; lid < IB_SM_LIDS; lid++) {
        if (sa->ports[lid].unannounced || sa->ports[lid].missing_pkeys) {
            return true;
        }
    }
    return false;
}

static const VMStateDescription vmstate_sa_port_detail = {
    .name = "ib-sa-port-detail",
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(unannounced, IbSaPort),
        VMSTATE_UINT8(missing_pkeys, IbSaPort),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_sa_port_details = {
    .name = "ib-sa/port-details",
    .needed = sa_port_details_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT_ARRAY(ports, IbSa, IB_SM_LIDS, 0, vmstate_sa_port_detail,
                             IbSaPort),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_sa_service = {
    .name = "ib-sa-service",
    .fields = (const VMStateField[]) {
        VMSTATE_BUFFER(record, IbSaService),
        VMSTATE_UINT16(lid, IbSaService),
        VMSTATE_INT64(expiry, IbSaService),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_sa_address = {
    .name = "ib-sa-address",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT16(lid, IbSaAddress),
        VMSTATE_UINT16(pkey, IbSaAddress),
        VMSTATE_UINT32(qp, IbSaAddress),
        VMSTATE_UINT8(sl, IbSaAddress),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_sa_subscription = {
    .name = "ib-sa-subscription",
    .fields = (const VMStateField[]) {
        VMSTATE_BUFFER(record, IbSaSubscription),
        VMSTATE_STRUCT(to, IbSaSubscription, 0, vmstate_sa_address,
                       IbSaAddress),
        VMSTATE_BOOL(trusted, IbSaSubscription),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_sa_report = {
    .name = "ib-sa-report",
    .fields = (const VMStateField[]) {
        VMSTATE_BUFFER(notice, IbSaReport),
        VMSTATE_STRUCT(to, IbSaReport, 0, vmstate_sa_address, IbSaAddress),
        VMSTATE_UINT32(tid, IbSaReport),
        VMSTATE_UINT8(sends, IbSaReport),
        VMSTATE_INT64(due, IbSaReport),
        VMSTATE_END_OF_LIST()
    },
};

static bool sa_clients_needed(void *opaque)
{
    const IbSa *sa = opaque;

    return sa->service_count || sa->subscription_count || sa->report_count ||
           sa->report_tid || sa->survey_count;
}

static bool sa_client_counts_valid(void *opaque, int version_id)
{
    const IbSa *sa = opaque;

    return sa->service_count <= IB_SA_SERVICES &&
           sa->subscription_count <= IB_SA_SUBSCRIPTIONS &&
           sa->report_count <= IB_SA_REPORTS &&
           sa->survey_count <= IB_SA_SURVEYS;
}

static const VMStateDescription vmstate_sa_clients = {
    .name = "ib-sa/clients",
    .needed = sa_clients_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(report_tid, IbSa),
        VMSTATE_UINT32(service_count, IbSa),
        VMSTATE_UINT32(subscription_count, IbSa),
        VMSTATE_UINT32(report_count, IbSa),
        VMSTATE_UINT32(survey_count, IbSa),
        VMSTATE_VALIDATE("counts of services, subscriptions, reports and "
                         "queries", sa_client_counts_valid),
        VMSTATE_STRUCT_VARRAY_UINT32(services, IbSa, service_count, 0,
                                     vmstate_sa_service, IbSaService),
        VMSTATE_STRUCT_VARRAY_UINT32(subscriptions, IbSa, subscription_count, 0,
                                     vmstate_sa_subscription, IbSaSubscription),
        VMSTATE_STRUCT_VARRAY_UINT32(reports, IbSa, report_count, 0,
                                     vmstate_sa_report, IbSaReport),
        VMSTATE_STRUCT_VARRAY_UINT32(surveys, IbSa, survey_count, 0,
                                     vmstate_ib_gmp, IbGmp),
        VMSTATE_END_OF_LIST()
    },
};

/* NULL, or what is wrong with the loaded state of the SA's clients */
static const char *sa_check_clients(const IbSa *sa)
{
    for (unsigned lid = 0; lid < IB_SM_LIDS; lid++) {
        if (sa->ports[lid].missing_pkeys >= sa->partitions.count) {
            return "a port is in no partition";
        }
    }
    for (unsigned i = 0; i < sa->service_count; i++) {
        if (!sa_has_port(sa, sa->services[i].lid) ||
            sa->services[i].expiry < 0) {
            return "a service has an unknown port or a negative lease";
        }
    }
    for (unsigned i = 0; i < sa->subscription_count; i++) {
        if (!sa_has_port(sa, sa->subscriptions[i].to.lid)) {
            return "a subscription has an unknown port";
        }
    }
    for (unsigned i = 0; i < sa->report_count; i++) {
        const IbSaReport *report = &sa->reports[i];

        if (!sa_has_port(sa, report->to.lid) || report->due < 0 ||
            report->sends >= SA_REPORT_MAX_SENDS) {
            return "a report is out of range";
        }
    }
    for (unsigned i = 0; i < sa->survey_count; i++) {
        if (!sa_surveyed_size(&sa->surveys[i])) {
            return "a waiting query has an unsupported method or attribute";
        }
    }
    return NULL;
}

/* The partitions are not saved, but each has its broadcast group. */
static bool sa_groups_suit_partitions(const IbSa *sa)
{
    const IbPartitions *known = &sa->partitions;

    for (unsigned i = 0; i < MAX(sa->group_top, known->count); i++) {
        uint16_t pkey = ib_get(sa->groups[i].record, IB_MC_PKEY);
        bool exists = sa_group_exists(sa, i);

        if (i < known->count ? !exists || pkey != known->pkeys[i] :
                               exists && !sa_has_partition(known, pkey)) {
            return false;
        }
    }
    return true;
}

/* NULL, or what is wrong with a loaded SA */
static const char *sa_check_load(const IbSa *sa)
{
    if (sa->ports[0].guid) {
        return "a port has LID 0";
    }
    if (!sa_group_exists(sa, 0)) {
        return "the broadcast group is missing";
    }
    if (!sa_groups_suit_partitions(sa)) {
        return "its groups are for other partitions than 'pkeys' has";
    }
    for (unsigned group = 0; group < sa->group_top; group++) {
        if (sa_group_exists(sa, group) &&
            ib_get(sa->groups[group].record, IB_MC_MLID) !=
                IB_LID_MULTICAST + group) {
            return "a group has the wrong MLID";
        }
    }
    for (unsigned i = 0; i < sa->member_count; i++) {
        const IbSaMember *member = &sa->members[i];

        if (!sa_group_exists(sa, member->group) || member->lid >= IB_SM_LIDS ||
            !sa->ports[member->lid].guid || !member->state ||
            member->state & ~SA_JOIN_STATES) {
            return "a member has an unknown group, port or join state";
        }
    }
    for (unsigned i = 0; i < sa->delayed_count; i++) {
        if (sa->delayed[i].remote_lid >= IB_SM_LIDS) {
            return "a delayed response is for a LID out of range";
        }
    }
    return sa_tables_valid(sa) ? sa_check_clients(sa) :
                                 "an RMPP transfer is out of range";
}

static const VMStateDescription vmstate_sa_port = {
    .name = "ib-sa-port",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(guid, IbSaPort),
        VMSTATE_UINT8(link.mtu, IbSaPort),
        VMSTATE_UINT8(link.rate, IbSaPort),
        VMSTATE_BOOL(must_reregister, IbSaPort),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_sa_group = {
    .name = "ib-sa-group",
    .fields = (const VMStateField[]) {
        VMSTATE_BUFFER(record, IbSaGroup),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_sa_member = {
    .name = "ib-sa-member",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT16(group, IbSaMember),
        VMSTATE_UINT16(lid, IbSaMember),
        VMSTATE_UINT8(state, IbSaMember),
        VMSTATE_END_OF_LIST()
    },
};

static void sa_undo_load(void *sa)
{
    sa_tables_clear(sa);
    sa_reports_schedule(sa);
}

static int sa_pre_load(void *opaque)
{
    IbSa *sa = opaque;

    IB_UNDO_KEEP(sa, ports, delayed);
    ib_undo_call(sa_undo_load, sa, NULL);
    ib_sa_reset(sa);
    /* Without their subsection, no joins are by proxy. */
    memset(sa->members, 0, sizeof(sa->members));
    return 0;
}

static bool sa_counts_valid(void *opaque, int version_id)
{
    const IbSa *sa = opaque;

    return sa->group_top <= IB_SA_GROUPS && sa->member_count <= IB_SA_MEMBERS &&
           sa->delayed_count <= IB_SA_DELAYED;
}

static int sa_post_load(void *opaque, int version_id)
{
    IbSa *sa = opaque;
    const char *error = sa_check_load(sa);

    if (error) {
        error_report("the saved SA is not valid: %s", error);
        return -EINVAL;
    }
    sa_tables_schedule(sa);
    sa_reports_schedule(sa);
    return 0;
}

const VMStateDescription vmstate_ib_sa = {
    .name = "ib-sa",
    .pre_load = sa_pre_load,
    .post_load = sa_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT_ARRAY(ports, IbSa, IB_SM_LIDS, 0, vmstate_sa_port,
                             IbSaPort),
        VMSTATE_UINT8(trunk.mtu, IbSa),
        VMSTATE_UINT8(trunk.rate, IbSa),
        VMSTATE_UINT32(unrouted, IbSa),
        VMSTATE_UINT32(group_top, IbSa),
        VMSTATE_UINT32(member_count, IbSa),
        VMSTATE_UINT32(delayed_count, IbSa),
        VMSTATE_VALIDATE("counts of groups, members and responses",
                         sa_counts_valid),
        VMSTATE_STRUCT_VARRAY_UINT32(groups, IbSa, group_top, 0,
                                     vmstate_sa_group, IbSaGroup),
        VMSTATE_STRUCT_VARRAY_UINT32(members, IbSa, member_count, 0,
                                     vmstate_sa_member, IbSaMember),
        VMSTATE_STRUCT_VARRAY_UINT32(delayed, IbSa, delayed_count, 0,
                                     vmstate_ib_gmp, IbGmp),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_sa_tables,
        &vmstate_sa_proxies,
        &vmstate_sa_port_details,
        &vmstate_sa_clients,
        NULL
    },
};
