/*
 * The subnet administrator: its requests, its ports and the limits of links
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

/* MTU codes are compared as numbers. */
QEMU_BUILD_BUG_ON(IB_MTU_256 != 1 || IB_MTU_512 != 2 || IB_MTU_1024 != 3 ||
                  IB_MTU_2048 != 4 || IB_MTU_4096 != 5);

/* Rate codes are not in order of speed.  Returns Gb/s of data, or 0. */
static unsigned sa_data_rate(uint8_t rate)
{
    static const uint16_t rates[IB_RATE_600 + 1] = {
        [IB_RATE_2_5] = 2, 8, 24, 4, 16, 32, 48, 64, 96,
        14, 54, 109, 164, 25, 100, 200, 300, 27, 50, 400, 600,
    };

    return rate < ARRAY_SIZE(rates) ? rates[rate] : 0;
}

uint8_t sa_slower(uint8_t rate, uint8_t other)
{
    return !other || (rate && sa_data_rate(rate) <= sa_data_rate(other)) ?
           rate : other;
}

static unsigned sa_rank(const SaLimit *limit, uint8_t value)
{
    return limit->is_rate ? sa_data_rate(value) : value;
}

uint8_t sa_limit_value(const uint8_t *record, const SaLimit *limit)
{
    return IB_SA_VALUE(ib_get(record, limit->field));
}

unsigned sa_selector(const SaQuery *query, const SaLimit *limit)
{
    return ~query->mask & limit->selector_bit * 3 ? IB_SA_BEST :
           IB_SA_SELECTOR(ib_get(query->in, limit->field));
}

static bool sa_limit_valid(const SaQuery *query, const SaLimit *limit)
{
    uint8_t given = sa_limit_value(query->in, limit);

    return ~query->mask & limit->selector_bit * 3 ||
           (given >= limit->least && given <= limit->greatest);
}

bool sa_limits_valid(const SaQuery *query, const SaLimits *limits)
{
    return sa_limit_valid(query, &limits->mtu) &&
           sa_limit_valid(query, &limits->rate);
}

bool sa_admits(const SaQuery *query, const SaLimit *limit, uint8_t value)
{
    unsigned given = sa_rank(limit, sa_limit_value(query->in, limit));

    switch (sa_selector(query, limit)) {
    case IB_SA_ABOVE:
        return sa_rank(limit, value) > given;
    case IB_SA_BELOW:
        return sa_rank(limit, value) < given;
    case IB_SA_EXACTLY:
        return sa_rank(limit, value) == given;
    default:
        return true;
    }
}

/* The next lower code, or 0.  Older drivers know no rates after QDR's. */
static uint8_t sa_next_lower(const SaLimit *limit, uint8_t value)
{
    uint8_t top = limit->is_rate ? IB_RATE_120 : limit->greatest, lower = 0;

    for (uint8_t code = limit->least; code <= top; code++) {
        if (sa_rank(limit, code) < sa_rank(limit, value) &&
            sa_rank(limit, code) > sa_rank(limit, lower)) {
            lower = code;
        }
    }
    return lower;
}

bool sa_choose(const SaQuery *query, const SaLimit *limit, uint8_t most,
               uint8_t *record)
{
    uint8_t given = sa_limit_value(query->in, limit);
    uint8_t value = sa_admits(query, limit, most) ? most :
                    sa_selector(query, limit) == IB_SA_EXACTLY ? given :
                    sa_next_lower(limit, given);

    ib_put(record, limit->field, IB_SA_LIMIT(IB_SA_EXACTLY, value));
    return value >= limit->least && sa_admits(query, limit, value) &&
           sa_rank(limit, value) <= sa_rank(limit, most);
}

void sa_copy(const SaQuery *query, const SaComponent *components,
             uint8_t *record)
{
    for (const SaComponent *c = components; c->bit; c++) {
        if (query->mask & c->bit) {
            ib_put(record, c->field, ib_get(query->in, c->field));
        }
    }
}

void ib_sa_limit_link(IbSaLink *link, const uint8_t *port_info)
{
    static const uint8_t rates[IB_WIDTH_12X + 1][IB_SPEED_QDR + 1] = {
        [IB_WIDTH_1X] = {
            [IB_SPEED_SDR] = IB_RATE_2_5,
            [IB_SPEED_DDR] = IB_RATE_5,
            [IB_SPEED_QDR] = IB_RATE_10,
        },
        [IB_WIDTH_4X] = {
            [IB_SPEED_SDR] = IB_RATE_10,
            [IB_SPEED_DDR] = IB_RATE_20,
            [IB_SPEED_QDR] = IB_RATE_40,
        },
        [IB_WIDTH_8X] = {
            [IB_SPEED_SDR] = IB_RATE_20,
            [IB_SPEED_DDR] = IB_RATE_40,
            [IB_SPEED_QDR] = IB_RATE_80,
        },
        [IB_WIDTH_12X] = {
            [IB_SPEED_SDR] = IB_RATE_30,
            [IB_SPEED_DDR] = IB_RATE_60,
            [IB_SPEED_QDR] = IB_RATE_120,
        },
    };
    unsigned width = ib_get(port_info, IB_PI_WIDTH_ACTIVE);
    unsigned speed = ib_get(port_info, IB_PI_SPEED_ACTIVE);
    unsigned mtu = ib_get(port_info, IB_PI_MTU_CAP);
    uint8_t rate = width <= IB_WIDTH_12X && speed <= IB_SPEED_QDR ?
                   rates[width][speed] : 0;

    mtu = CLAMP(mtu, IB_MTU_256, IB_MTU_4096);
    link->mtu = MIN_NON_ZERO(link->mtu, mtu);
    link->rate = sa_slower(link->rate, rate ?: IB_RATE_2_5);
}

uint8_t sa_mtu(const IbSa *sa, uint16_t lid)
{
    return MIN_NON_ZERO(sa->ports[lid].link.mtu, sa->trunk.mtu);
}

uint8_t sa_rate(const IbSa *sa, uint16_t lid)
{
    return sa_slower(sa->ports[lid].link.rate, sa->trunk.rate);
}

uint16_t sa_find_gid(const IbSa *sa, const uint8_t *gid)
{
    uint64_t guid = ldq_be_p(gid + 8);

    if (guid && ldq_be_p(gid) == IB_GID_PREFIX_DEFAULT) {
        for (unsigned lid = 1; lid < IB_SM_LIDS; lid++) {
            if (sa->ports[lid].guid == guid) {
                return lid;
            }
        }
    }
    return 0;
}

void sa_write_gid(const IbSa *sa, uint16_t lid, uint8_t *gid)
{
    stq_be_p(gid, IB_GID_PREFIX_DEFAULT);
    stq_be_p(gid + 8, sa->ports[lid].guid);
}

void ib_sa_remove_port(IbSa *sa, uint16_t lid)
{
    sa_leave_all(sa, lid);
    sa->ports[lid] = (IbSaPort) { };
}

static unsigned sa_get_class_port_info(SaQuery *query)
{
    g_byte_array_set_size(query->out, IB_CPI_SIZE);
    ib_class_port_info(query->out->data, IB_SA_VERSION, SA_CAP_UD_MULTICAST);
    ib_put(query->out->data, CPI_SEND_ONLY_FULL, 1);
    return IB_MAD_OK;
}

static const struct {
    uint8_t method;
    uint16_t attribute;
    unsigned size;
    SaHandler *handler, *format1_handler;
} services[] = {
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
};

static bool sa_is_format1(const IbSa *sa)
{
    return ib_node_is_format1(sa->port->node);
}

static unsigned sa_serve(SaQuery *query, uint8_t *mad)
{
    uint8_t method = ib_get(mad, IB_MAD_METHOD);
    unsigned status = IB_MAD_BAD_METHOD;

    if (ib_get(mad, IB_MAD_BASE_VERSION) != IB_MAD_VERSION ||
        ib_get(mad, IB_MAD_CLASS_VERSION) != IB_SA_VERSION) {
        return IB_MAD_BAD_VERSION;
    }
    for (unsigned i = 0; i < ARRAY_SIZE(services); i++) {
        if (services[i].method != method) {
            continue;
        }
        if (services[i].attribute != ib_get(mad, IB_MAD_ATTRIBUTE)) {
            status = IB_MAD_BAD_ATTRIBUTE;
            continue;
        }
        ib_put(mad, IB_SA_RECORD_WORDS, services[i].size / 8);
        status = sa_is_format1(query->sa) ? services[i].format1_handler(query) :
                                            services[i].handler(query);
        if (status || query->is_table) {
            return status;
        }
        return !query->out->len ? IB_SA_NO_RECORDS :
               query->out->len > services[i].size ? IB_SA_TOO_MANY_RECORDS :
               IB_MAD_OK;
    }
    return status;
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

void ib_sa_receive(IbSa *sa, IbGmp *gmp)
{
    g_autoptr(GByteArray) records = g_byte_array_new();
    uint8_t *mad = gmp->mad;
    unsigned request_words = ib_get(mad, IB_SA_RECORD_WORDS);
    SaQuery query = {
        .sa = sa,
        .lid = gmp->remote_lid,
        .mask = ib_get(mad, IB_SA_MASK),
        .is_table = ib_get(mad, IB_MAD_METHOD) == IB_METHOD_GET_TABLE,
        .trusted = ib_get(mad, IB_SA_SM_KEY),
        .out = records,
    };
    unsigned status;

    if (ib_get(mad, IB_RMPP_ACTIVE) &&
        ib_get(mad, IB_RMPP_TYPE) != IB_RMPP_DATA) {
        sa_table_control(sa, gmp);
        return;
    }
    /* Clear the SM_Key, and the RMPP header, which only a table uses. */
    memset(mad + IB_RMPP_HEADER, 0, IB_SA_DATA - 8 - IB_RMPP_HEADER);
    memcpy(query.in, mad + IB_SA_DATA, sizeof(query.in));
    status = sa_serve(&query, mad);
    trace_ib_sa_request(sa->port->guids[0], query.lid,
                        ib_get(mad, IB_MAD_METHOD),
                        ib_get(mad, IB_MAD_ATTRIBUTE), query.mask);
    if (!ib_gmp_make_response(gmp, status)) {
        ib_gmp_drop(sa->port, gmp, IB_DROP_NO_QP);
        return;
    }
    if (status) {
        trace_ib_sa_refuse(sa->port->guids[0], query.lid, status);
    }

    if (query.is_table) {
        sa_respond_with_table(sa, gmp, records);
        return;
    }
    if (!status) {
        memset(mad + IB_SA_DATA, 0, IB_SA_DATA_SIZE);
        memcpy(mad + IB_SA_DATA, records->data, records->len);
    } else if (!sa_is_format1(sa)) {
        ib_put(mad, IB_SA_RECORD_WORDS, request_words);
    }
    if (query.delay_response) {
        sa->delayed[sa->delayed_count++] = *gmp;
    } else {
        ib_gmp_send(sa->port, gmp);
    }
}

void ib_sa_reset(IbSa *sa)
{
    sa_tables_clear(sa);
    memset(sa->ports, 0, sizeof(sa->ports));
    memset(sa->groups, 0, sizeof(sa->groups));
    sa->trunk = (IbSaLink) { };
    sa->group_top = sa->member_count = sa->delayed_count = 0;
    sa->unrouted = 0;
    sa_make_broadcast_groups(sa);
}

void ib_sa_init(IbSa *sa, IbPort *port)
{
    memset(sa, 0, sizeof(*sa));
    sa->port = port;
    sa->partitions = IB_DEFAULT_PARTITION;
    sa_tables_init(sa);
    ib_sa_reset(sa);
}

void ib_sa_destroy(IbSa *sa)
{
    sa_tables_clear(sa);
    timer_free(sa->table_timer);
}
