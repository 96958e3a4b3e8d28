/*
 * The subnet administrator's answers in recordings and snapshots of format 1
 *
 * These must never change; the unit test /sa/format-1 has their digest.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/cutils.h"
#include "sa-internal.h"

/*
 * Rewrite the query to what format 1 took it to mean.  A value without its
 * selector is exact, and a rate after QDR's is faster than any link.
 */
static void sa_format1_convert_limit(SaQuery *query, const SaLimit *limit)
{
    uint8_t value = sa_limit_value(query->in, limit);
    unsigned selector = query->mask & limit->selector_bit ?
                        sa_selector(query, limit) : IB_SA_EXACTLY;

    if (limit->is_rate && value > IB_RATE_120) {
        value = IB_RATE_600;
    }
    ib_put(query->in, limit->field, IB_SA_LIMIT(selector, value));
    query->mask |= limit->selector_bit;
}

static void sa_format1_convert(SaQuery *query, const SaLimits *limits)
{
    sa_format1_convert_limit(query, &limits->mtu);
    sa_format1_convert_limit(query, &limits->rate);
    sa_format1_convert_limit(query, &limits->lifetime);
}

/* All paths and groups have the same lifetime. */
static bool sa_format1_set_lifetime(const SaQuery *query, const SaLimit *limit,
                                    uint8_t *record)
{
    ib_put(record, limit->field, IB_SA_LIMIT(IB_SA_EXACTLY, SA_PACKET_LIFE));
    return sa_admits(query, limit, SA_PACKET_LIFE);
}

unsigned sa_format1_get_class_port_info(SaQuery *query)
{
    ib_class_port_info(g_byte_array_set_size(query->out, IB_CPI_SIZE)->data,
                       IB_SA_VERSION, SA_CAP_UD_MULTICAST);
    return IB_MAD_OK;
}

static bool sa_format1_finish_path(const SaQuery *query, IbSaLink link,
                                   uint8_t *record)
{
    return sa_format1_set_lifetime(query, &sa_path_limits.lifetime, record);
}

unsigned sa_format1_get_paths(SaQuery *query)
{
    sa_format1_convert(query, &sa_path_limits);
    return sa_list_paths(query, sa_format1_finish_path);
}

/* Any client sees the memberships of the port that it names. */
unsigned sa_format1_get_groups(SaQuery *query)
{
    sa_format1_convert(query, &sa_group_limits);
    query->trusted = query->mask & IB_MC_HAS_PORT_GID;
    sa_list_groups(query);
    return IB_MAD_OK;
}

/* A port joins and leaves for itself only, and needs @components. */
static unsigned sa_format1_check(const SaQuery *query, uint64_t components)
{
    unsigned state = ib_get(query->in, IB_MC_JOIN_STATE);
    uint16_t lid = sa_find_gid(query->sa, query->in + IB_MC_PORT_GID);

    if (~query->mask & components) {
        return IB_SA_TOO_FEW_COMPONENTS;
    }
    return state && !(state & IB_JOIN_SEND_ONLY_FULL) && lid &&
           lid == query->lid ? IB_MAD_OK : IB_SA_INVALID;
}

/* A new group stays within the broadcast group's MTU and rate if it can. */
static unsigned sa_format1_plan_group(const SaQuery *query, uint16_t lid,
                                      uint8_t *record)
{
    const SaLimit *mtu = &sa_group_limits.mtu, *rate = &sa_group_limits.rate;
    const uint8_t *mgid = query->in + IB_MC_MGID;
    uint8_t most_mtu = sa_mtu(query->sa, lid);
    uint8_t most_rate = sa_rate(query->sa, lid);

    if (~query->mask & SA_TO_CREATE) {
        return IB_SA_TOO_FEW_COMPONENTS;
    }
    if ((!buffer_is_zero(mgid, IB_GID_SIZE) &&
         (mgid[0] != 0xff || lduw_be_p(mgid + 2) == SA_MGID_SIGNATURE)) ||
        query->mask & IB_MC_HAS_MLID ||
        !(ib_get(query->in, IB_MC_JOIN_STATE) & IB_JOIN_FULL) ||
        !ib_pkey_match(ib_get(query->in, IB_MC_PKEY), IB_PKEY_DEFAULT)) {
        return IB_SA_INVALID;
    }
    ib_put(record, IB_MC_PKEY, IB_PKEY_DEFAULT);
    return (sa_choose(query, mtu, MIN(most_mtu, SA_BROADCAST_MTU), record) ||
            sa_choose(query, mtu, most_mtu, record)) &&
           (sa_choose(query, rate, sa_slower(most_rate, SA_BROADCAST_RATE),
                      record) ||
            sa_choose(query, rate, most_rate, record)) &&
           sa_format1_set_lifetime(query, &sa_group_limits.lifetime, record) ?
           IB_MAD_OK : IB_SA_INVALID;
}

/* A join needs no MGID. */
unsigned sa_format1_join(SaQuery *query)
{
    sa_format1_convert(query, &sa_group_limits);
    if (!(query->mask & IB_MC_HAS_MGID)) {
        memset(query->in + IB_MC_MGID, 0, IB_GID_SIZE);
    }
    return sa_format1_check(query, SA_TO_JOIN & ~IB_MC_HAS_MGID) ?:
           sa_member_join(query, query->lid, sa_format1_plan_group);
}

/*
 * A leave may name states that the member lacks.  The response is the
 * membership, with the states that have ended.
 */
unsigned sa_format1_leave(SaQuery *query)
{
    IbSaMember *member = sa_member_find(query, query->lid);
    uint8_t state = ib_get(query->in, IB_MC_JOIN_STATE);
    unsigned status = sa_format1_check(query, SA_TO_JOIN);

    if (status || !member || !(member->state & state)) {
        return status ?: IB_SA_INVALID;
    }
    query->mask = IB_MC_HAS_MGID | IB_MC_HAS_PORT_GID;
    query->trusted = true;
    sa_list_groups(query);
    ib_put(query->out->data, IB_MC_JOIN_STATE, member->state & state);
    sa_member_leave(query->sa, member, state);
    return IB_MAD_OK;
}
