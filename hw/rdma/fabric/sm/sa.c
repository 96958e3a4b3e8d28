/*
 * The subnet administrator: its ports, and its requests and responses
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "sa-internal.h"
#include "hw/rdma/fabric/trace.h"

/* Bit 12 of ClassPortInfo's CapabilityMask2 */
#define CPI_SEND_ONLY_FULL  IB_FIELD(46, 1)

bool sa_has_port(const IbSa *sa, unsigned lid)
{
    return lid < IB_SM_LIDS && sa->ports[lid].guid;
}

uint16_t sa_find_guid(const IbSa *sa, uint64_t guid)
{
    for (unsigned lid = 1; guid && lid < IB_SM_LIDS; lid++) {
        if (sa->ports[lid].guid == guid) {
            return lid;
        }
    }
    return 0;
}

uint16_t sa_find_gid(const IbSa *sa, const uint8_t *gid)
{
    return ldq_be_p(gid) == IB_GID_PREFIX_DEFAULT ?
           sa_find_guid(sa, ldq_be_p(gid + 8)) : 0;
}

void sa_write_gid(const IbSa *sa, uint16_t lid, uint8_t *gid)
{
    stq_be_p(gid, IB_GID_PREFIX_DEFAULT);
    stq_be_p(gid + 8, sa->ports[lid].guid);
}

static void sa_announce_lid(IbSa *sa, unsigned trap, uint16_t lid)
{
    uint8_t gid[IB_GID_SIZE];

    sa_write_gid(sa, lid, gid);
    sa_announce(sa, trap, gid);
}

void ib_sa_announce_port(IbSa *sa, uint16_t lid)
{
    if (sa->ports[lid].unannounced) {
        sa->ports[lid].unannounced = false;
        sa_announce_lid(sa, IB_TRAP_NUMBER_PORT_CAME, lid);
    }
}

void ib_sa_remove_port(IbSa *sa, uint16_t lid)
{
    sa_events_remove_port(sa, lid);
    sa_services_remove_port(sa, lid);
    sa_leave_all(sa, lid);
    if (sa_has_port(sa, lid) && !sa->ports[lid].unannounced) {
        sa_announce_lid(sa, IB_TRAP_NUMBER_PORT_LEFT, lid);
    }
    sa->ports[lid] = (IbSaPort) { };
}

static unsigned sa_get_class_port_info(SaQuery *query)
{
    g_byte_array_set_size(query->out, IB_CPI_SIZE);
    ib_class_port_info(query->out->data, IB_SA_VERSION,
                       SA_CAP_UD_MULTICAST | SA_CAP_MULTIPATH |
                       SA_CAP_CAPABILITY_MATCH);
    ib_put(query->out->data, CPI_SEND_ONLY_FULL, 1);
    return IB_MAD_OK;
}

typedef struct Operation {
    uint8_t method;
    uint16_t attribute;
    unsigned size;
    SaHandler *handler, *format1_handler;
} Operation;

static const Operation operations[] = {
    { IB_METHOD_GET, IB_ATTR_CLASS_PORT_INFO, IB_CPI_SIZE,
      sa_get_class_port_info, sa_format1_get_class_port_info },
    { IB_METHOD_GET, IB_ATTR_PATH_RECORD, IB_PR_SIZE,
      sa_get_paths, sa_format1_get_paths },
    { IB_METHOD_GET_TABLE, IB_ATTR_PATH_RECORD, IB_PR_SIZE,
      sa_get_paths, sa_format1_get_paths },
    { IB_METHOD_GET, IB_ATTR_MEMBER_RECORD, IB_MC_SIZE,
      sa_get_groups, sa_format1_get_groups },
    { IB_METHOD_GET_TABLE, IB_ATTR_MEMBER_RECORD, IB_MC_SIZE,
      sa_get_groups, sa_format1_get_groups },
    { IB_METHOD_SET, IB_ATTR_MEMBER_RECORD, IB_MC_SIZE,
      sa_join, sa_format1_join },
    { IB_METHOD_DELETE, IB_ATTR_MEMBER_RECORD, IB_MC_SIZE,
      sa_leave, sa_format1_leave },
    { IB_METHOD_GET_MULTI, IB_ATTR_MULTIPATH_RECORD, IB_PR_SIZE,
      sa_get_multipaths },
    { IB_METHOD_GET, IB_ATTR_SERVICE_RECORD, IB_SR_SIZE, sa_get_services },
    { IB_METHOD_GET_TABLE, IB_ATTR_SERVICE_RECORD, IB_SR_SIZE,
      sa_get_services },
    { IB_METHOD_SET, IB_ATTR_SERVICE_RECORD, IB_SR_SIZE, sa_set_service },
    { IB_METHOD_DELETE, IB_ATTR_SERVICE_RECORD, IB_SR_SIZE, sa_delete_service },
    { IB_METHOD_SET, IB_ATTR_INFORM_INFO, IB_II_SIZE, sa_set_inform_info },
    { IB_METHOD_GET, IB_ATTR_INFORM_RECORD, IB_IR_SIZE, sa_get_subscriptions },
    { IB_METHOD_GET_TABLE, IB_ATTR_INFORM_RECORD, IB_IR_SIZE,
      sa_get_subscriptions },
};

static bool sa_is_format1(const IbSa *sa)
{
    return ib_node_is_format1(sa->port->node);
}

/* Returns the status of the MAD if there is no such operation. */
static unsigned sa_find_operation(const SaQuery *query, Operation *found)
{
    const uint8_t *mad = query->gmp->mad;
    bool format1 = sa_is_format1(query->sa);
    unsigned status = IB_MAD_BAD_METHOD;

    if (ib_get(mad, IB_MAD_BASE_VERSION) != IB_MAD_VERSION ||
        ib_get(mad, IB_MAD_CLASS_VERSION) != IB_SA_VERSION) {
        return IB_MAD_BAD_VERSION;
    }
    for (unsigned i = 0; i < ARRAY_SIZE(operations); i++) {
        *found = operations[i];
        if (found->method != ib_get(mad, IB_MAD_METHOD) ||
            (format1 && !found->format1_handler)) {
            continue;
        }
        if (found->attribute == ib_get(mad, IB_MAD_ATTRIBUTE)) {
            return IB_MAD_OK;
        }
        status = IB_MAD_BAD_ATTRIBUTE;
    }
    *found = (Operation) {
        .size = sa_surveyed_size(query->gmp),
        .handler = sa_queue_survey,
    };
    return found->size && !format1 ? IB_MAD_OK : status;
}

static unsigned sa_serve(SaQuery *query)
{
    Operation op;
    unsigned status = sa_find_operation(query, &op);

    if (status) {
        return status;
    }
    query->size = op.size;
    if (op.format1_handler) {
        /* Released clients of paths and groups may send any key. */
        return (sa_is_format1(query->sa) ? op.format1_handler :
                                           op.handler)(query);
    }
    if (!sa_has_port(query->sa, query->lid) ||
        (query->trusted && ib_get(query->gmp->mad, IB_SA_SM_KEY) != SA_KEY)) {
        ib_gmp_drop(query->sa->port, query->gmp, IB_DROP_NO_QP);
        return SA_NO_RESPONSE;
    }
    return op.handler(query);
}

/*
 * Only a table that succeeds uses RMPP, and only records give AttributeOffset.
 * Format 1 has both in every response to GetTable.
 */
static void sa_respond_with_table(IbSa *sa, IbGmp *gmp, GByteArray *records)
{
    bool failed = ib_get(gmp->mad, IB_MAD_STATUS);

    if (!failed && records->len) {
        if (sa_table_send(sa, gmp, records)) {
            return;
        }
        trace_ib_sa_refuse(sa->port->guids[0], gmp->remote_lid,
                           IB_SA_NO_RESOURCES);
        ib_put(gmp->mad, IB_MAD_STATUS, IB_SA_NO_RESOURCES);
        failed = true;
    }
    if (!sa_is_format1(sa)) {
        ib_put(gmp->mad, IB_SA_RECORD_WORDS, 0);
    }
    if (failed && !sa_is_format1(sa)) {
        ib_gmp_send(sa->port, gmp);
    } else {
        sa_table_send(sa, gmp, g_byte_array_set_size(records, 0));
    }
}

void sa_respond(SaQuery *query, unsigned status)
{
    IbSa *sa = query->sa;
    GByteArray *records = query->out;
    IbGmp gmp = *query->gmp;
    uint8_t *mad = gmp.mad;

    if (!status && !query->is_table) {
        status = !records->len ? IB_SA_NO_RECORDS :
                 records->len > query->size ? IB_SA_TOO_MANY_RECORDS : 0;
    }
    /* Clear the SM_Key, and the RMPP header, which only a table uses. */
    memset(mad + IB_RMPP_HEADER, 0, IB_SA_DATA - 8 - IB_RMPP_HEADER);
    if (!ib_gmp_make_response(&gmp, status)) {
        ib_gmp_drop(sa->port, &gmp, IB_DROP_NO_QP);
        return;
    }
    ib_put(mad, IB_SA_RECORD_WORDS, query->size / 8);
    if (query->size && ib_get(mad, IB_MAD_ATTRIBUTE) ==
                       IB_ATTR_MULTIPATH_RECORD) {
        ib_put(mad, IB_MAD_ATTRIBUTE, IB_ATTR_PATH_RECORD);
    }
    if (status) {
        trace_ib_sa_refuse(sa->port->guids[0], query->lid, status);
    }

    if (query->is_table) {
        sa_respond_with_table(sa, &gmp, records);
        return;
    }
    if (!status) {
        memset(mad + IB_SA_DATA, 0, IB_SA_DATA_SIZE);
        memcpy(mad + IB_SA_DATA, records->data, records->len);
    } else if (!sa_is_format1(sa)) {
        ib_put(mad, IB_SA_RECORD_WORDS,
               ib_get(query->gmp->mad, IB_SA_RECORD_WORDS));
    }
    if (query->delay_response) {
        sa->delayed[sa->delayed_count++] = gmp;
    } else {
        ib_gmp_send(sa->port, &gmp);
    }
}

void sa_query_init(SaQuery *query, IbSa *sa, const IbGmp *gmp)
{
    uint8_t method = ib_get(gmp->mad, IB_MAD_METHOD);

    *query = (SaQuery) {
        .sa = sa,
        .gmp = gmp,
        .lid = gmp->remote_lid,
        .mask = ib_get(gmp->mad, IB_SA_MASK),
        .is_table = method == IB_METHOD_GET_TABLE ||
                    (method == IB_METHOD_GET_MULTI && !sa_is_format1(sa)),
        .trusted = ib_get(gmp->mad, IB_SA_SM_KEY),
        .out = g_byte_array_new(),
    };
    memcpy(query->in, gmp->mad + IB_SA_DATA, sizeof(query->in));
}

bool sa_same_transaction(const IbGmp *a, const IbGmp *b)
{
    return a->remote_lid == b->remote_lid && a->remote_qp == b->remote_qp &&
           ib_get(a->mad, IB_MAD_TID) == ib_get(b->mad, IB_MAD_TID);
}

void ib_sa_receive(IbSa *sa, IbGmp *gmp)
{
    const uint8_t *mad = gmp->mad;
    SaQuery query;
    unsigned status;

    if (ib_get(mad, IB_MAD_METHOD) == IB_METHOD_REPORT_RESPONSE) {
        sa_report_answered(sa, gmp);
        return;
    }
    if (ib_get(mad, IB_RMPP_ACTIVE) &&
        ib_get(mad, IB_RMPP_TYPE) != IB_RMPP_DATA) {
        sa_table_control(sa, gmp);
        return;
    }
    sa_query_init(&query, sa, gmp);
    status = sa_serve(&query);
    trace_ib_sa_request(sa->port->guids[0], query.lid,
                        ib_get(mad, IB_MAD_METHOD),
                        ib_get(mad, IB_MAD_ATTRIBUTE), query.mask);
    if (status != SA_NO_RESPONSE) {
        sa_respond(&query, status);
    }
    g_byte_array_unref(query.out);
}

void ib_sa_reset(IbSa *sa)
{
    sa_tables_clear(sa);
    memset(sa->ports, 0, sizeof(sa->ports));
    memset(sa->groups, 0, sizeof(sa->groups));
    sa->trunk = (IbSaLink) { };
    sa->group_top = sa->member_count = sa->delayed_count = 0;
    sa->unrouted = 0;
    sa->service_count = sa->subscription_count = sa->report_count = 0;
    sa->report_tid = sa->survey_count = 0;
    sa_reports_schedule(sa);
    sa_make_broadcast_groups(sa);
}

void ib_sa_init(IbSa *sa, IbPort *port)
{
    memset(sa, 0, sizeof(*sa));
    sa->port = port;
    sa->partitions = IB_DEFAULT_PARTITION;
    sa_tables_init(sa);
    sa_events_init(sa);
    ib_sa_reset(sa);
}

void ib_sa_destroy(IbSa *sa)
{
    sa_tables_clear(sa);
    timer_free(sa->table_timer);
    ib_work_cancel(&sa->report_work);
    timer_free(sa->report_timer);
}
