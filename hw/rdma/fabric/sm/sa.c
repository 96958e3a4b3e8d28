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

#define CAP_UD_MULTICAST    (1 << 9)

/* MTU codes are compared as numbers. */
QEMU_BUILD_BUG_ON(IB_MTU_256 != 1 || IB_MTU_512 != 2 || IB_MTU_1024 != 3 ||
                  IB_MTU_2048 != 4 || IB_MTU_4096 != 5);

const uint8_t sa_mtus[] = {
    IB_MTU_256, IB_MTU_512, IB_MTU_1024, IB_MTU_2048, IB_MTU_4096, 0
};
const uint8_t sa_rates[] = {
    IB_RATE_2_5, IB_RATE_5, IB_RATE_10, IB_RATE_20, IB_RATE_30, IB_RATE_40,
    IB_RATE_60, IB_RATE_80, IB_RATE_120, 0
};
const uint8_t sa_lifetimes[] = { SA_PACKET_LIFE, 0 };

/* Rate codes are not in order of speed.  Unknown, newer ones rank highest. */
static unsigned sa_rank(const uint8_t *values, uint8_t value)
{
    const char *list = (const char *)values, *found = strchr(list, value);

    /* The codes below the lowest rate's are reserved. */
    QEMU_BUILD_BUG_ON(IB_RATE_2_5 != 2);

    return values != sa_rates ? value :
           value < IB_RATE_2_5 ? 0 : found ? 1 + found - list : UINT8_MAX;
}

bool sa_at_most(const uint8_t *values, uint8_t a, uint8_t b)
{
    return sa_rank(values, a) <= sa_rank(values, b);
}

static uint8_t sa_lesser(const uint8_t *values, uint8_t a, uint8_t b)
{
    return !b || (a && sa_at_most(values, a, b)) ? a : b;
}

bool sa_admits(const SaQuery *query, const SaLimit *limit, uint8_t value)
{
    uint8_t given = ib_get(query->in, limit->field);

    if (!(query->mask & limit->selector_bit << 1)) {
        return true;
    }
    switch (query->mask & limit->selector_bit ? IB_SA_SELECTOR(given) :
                                                IB_SA_EXACTLY) {
    case IB_SA_ABOVE:
        return !sa_at_most(limit->values, value, IB_SA_VALUE(given));
    case IB_SA_BELOW:
        return !sa_at_most(limit->values, IB_SA_VALUE(given), value);
    case IB_SA_EXACTLY:
        return value == IB_SA_VALUE(given);
    default:
        return true;
    }
}

bool sa_choose(const SaQuery *query, const SaLimit *limit, uint8_t most,
               uint8_t *record)
{
    bool found = false;

    for (const uint8_t *value = limit->values; *value; value++) {
        if (sa_at_most(limit->values, *value, most) &&
            sa_admits(query, limit, *value)) {
            ib_put(record, limit->field, IB_SA_LIMIT(IB_SA_EXACTLY, *value));
            found = true;
        }
    }
    return found;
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

    link->mtu = sa_lesser(sa_mtus, link->mtu,
                          CLAMP(mtu, IB_MTU_256, IB_MTU_4096));
    link->rate = sa_lesser(sa_rates, link->rate, rate ?: IB_RATE_2_5);
}

uint8_t sa_mtu(const IbSa *sa, uint16_t lid)
{
    return sa_lesser(sa_mtus, sa->ports[lid].link.mtu, sa->trunk.mtu);
}

uint8_t sa_rate(const IbSa *sa, uint16_t lid)
{
    return sa_lesser(sa_rates, sa->ports[lid].link.rate, sa->trunk.rate);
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
    ib_class_port_info(query->out->data, IB_SA_VERSION, CAP_UD_MULTICAST);
    return IB_MAD_OK;
}

static const struct {
    uint8_t method;
    uint16_t attribute;
    unsigned size;
    SaHandler *handler;
} services[] = {
    { IB_METHOD_GET, IB_ATTR_CLASS_PORT_INFO, IB_CPI_SIZE,
      sa_get_class_port_info },
    { IB_METHOD_GET, IB_ATTR_PATH_RECORD, IB_PR_SIZE, sa_get_paths },
    { IB_METHOD_GET_TABLE, IB_ATTR_PATH_RECORD, IB_PR_SIZE, sa_get_paths },
    { IB_METHOD_GET, IB_ATTR_MEMBER_RECORD, IB_MC_SIZE, sa_get_groups },
    { IB_METHOD_GET_TABLE, IB_ATTR_MEMBER_RECORD, IB_MC_SIZE, sa_get_groups },
    { IB_METHOD_SET, IB_ATTR_MEMBER_RECORD, IB_MC_SIZE, sa_join },
    { IB_METHOD_DELETE, IB_ATTR_MEMBER_RECORD, IB_MC_SIZE, sa_leave },
};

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
        status = services[i].handler(query);
        if (status || method == IB_METHOD_GET_TABLE) {
            return status;
        }
        return !query->out->len ? IB_SA_NO_RECORDS :
               query->out->len > services[i].size ? IB_SA_TOO_MANY_RECORDS :
               IB_MAD_OK;
    }
    return status;
}

void ib_sa_receive(IbSa *sa, IbGmp *gmp)
{
    g_autoptr(GByteArray) records = g_byte_array_new();
    uint8_t *mad = gmp->mad;
    bool is_table = ib_get(mad, IB_MAD_METHOD) == IB_METHOD_GET_TABLE;
    SaQuery query = {
        .sa = sa,
        .lid = gmp->remote_lid,
        .mask = ib_get(mad, IB_SA_MASK),
        .in = mad + IB_SA_DATA,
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
        g_byte_array_set_size(records, 0);
    }

    if (is_table) {
        if (!sa_table_send(sa, gmp, records)) {
            trace_ib_sa_refuse(sa->port->guids[0], query.lid,
                               IB_SA_NO_RESOURCES);
            ib_put(mad, IB_MAD_STATUS, IB_SA_NO_RESOURCES);
            sa_table_send(sa, gmp, g_byte_array_set_size(records, 0));
        }
        return;
    }
    if (!status) {
        memset(mad + IB_SA_DATA, 0, IB_SA_DATA_SIZE);
        memcpy(mad + IB_SA_DATA, records->data, records->len);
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
    sa_make_broadcast_group(sa);
}

void ib_sa_init(IbSa *sa, IbPort *port)
{
    memset(sa, 0, sizeof(*sa));
    sa->port = port;
    sa_tables_init(sa);
    ib_sa_reset(sa);
}

void ib_sa_destroy(IbSa *sa)
{
    sa_tables_clear(sa);
    timer_free(sa->table_timer);
}
