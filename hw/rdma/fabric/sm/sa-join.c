/*
 * The subnet administrator's rules for joins, leaves and queries of groups
 *
 * The checks give the statuses of OpenSM's osm_mcmr_rcv_process(), also for a
 * request that breaks several rules.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/cutils.h"
#include "sa-internal.h"

/* RFC 4391 */
#define SIGNATURE_IPV4  0x401b
#define SIGNATURE_IPV6  0x601b

/* Byte 1 of an MGID has its flags and its scope. */
#define RESERVED_FLAGS  0xe0
#define SCOPE           0x0f

unsigned sa_get_groups(SaQuery *query)
{
    if (!sa_limits_valid(query, &sa_group_limits)) {
        return IB_SA_INVALID;
    }
    sa_list_groups(query);
    return IB_MAD_OK;
}

/* An IPoIB group needs the broadcast group of its scope and partition. */
static bool sa_join_suits_ipoib(const SaQuery *query)
{
    const uint8_t *mgid = query->in + IB_MC_MGID;
    uint8_t broadcast[IB_GID_SIZE] = { 0xff, 0x10 | (mgid[1] & SCOPE) };

    stw_be_p(broadcast + 2, SIGNATURE_IPV4);
    stw_be_p(broadcast + 4, lduw_be_p(mgid + 4));
    stl_be_p(broadcast + 12, UINT32_MAX);
    return !memcmp(mgid, broadcast, IB_GID_SIZE) ||
           sa_group_find(query->sa, broadcast) >= 0;
}

static bool sa_join_mgid_valid(const SaQuery *query)
{
    const uint8_t *mgid = query->in + IB_MC_MGID;
    uint16_t signature = lduw_be_p(mgid + 2);

    if (mgid[0] != 0xff) {
        return buffer_is_zero(mgid, IB_GID_SIZE);
    }
    if (signature == SIGNATURE_IPV4 || signature == SIGNATURE_IPV6) {
        return sa_join_suits_ipoib(query);
    }
    /* Only the SA makes link-local MGIDs with its signature. */
    return !(mgid[1] & RESERVED_FLAGS) &&
           (signature != SA_MGID_SIGNATURE ||
            (mgid[1] & SCOPE) != SA_SCOPE_LINK_LOCAL);
}

static unsigned sa_join_plan_group(const SaQuery *query, uint16_t lid,
                                   uint8_t *record)
{
    const SaLimits *limits = &sa_group_limits;
    uint16_t pkey = ib_get(query->in, IB_MC_PKEY);
    bool exact_life = sa_selector(query, &limits->lifetime) == IB_SA_EXACTLY;

    if (!(ib_get(query->in, IB_MC_JOIN_STATE) & IB_JOIN_ANY_FULL)) {
        return IB_SA_INVALID;
    }
    if (~query->mask & SA_TO_CREATE) {
        return IB_SA_TOO_FEW_COMPONENTS;
    }
    ib_put(record, IB_MC_PKEY, pkey);
    return sa_join_mgid_valid(query) &&
           sa_port_has_partition(query->sa, lid, pkey) &&
           sa_choose(query, &limits->mtu, sa_mtu(query->sa, lid), record) &&
           sa_choose(query, &limits->rate, sa_rate(query->sa, lid), record) &&
           sa_choose(query, &limits->lifetime,
                     exact_life ? limits->lifetime.greatest : SA_PACKET_LIFE,
                     record) ? IB_MAD_OK : IB_SA_INVALID;
}

/* The checks of both joins and leaves.  Sets @lid to that of the PortGID. */
static unsigned sa_join_check(const SaQuery *query, uint16_t *lid)
{
    const IbSa *sa = query->sa;
    const uint8_t *gid = query->in + IB_MC_PORT_GID;
    const IbSaMember *member;

    if (~query->mask & SA_TO_JOIN) {
        return IB_SA_TOO_FEW_COMPONENTS;
    }
    if (!sa_limits_valid(query, &sa_group_limits)) {
        return IB_SA_INVALID;
    }
    if (ldq_be_p(gid) != IB_GID_PREFIX_DEFAULT) {
        return IB_SA_INVALID_GID;
    }
    *lid = sa_find_gid(sa, gid);
    if (!*lid || !ib_get(query->in, IB_MC_JOIN_STATE) ||
        !sa_has_port(sa, query->lid)) {
        return IB_SA_INVALID;
    }
    /* A membership that a port has made for itself is its own to change. */
    member = sa_member_find(query, *lid);
    return member && !member->proxy && *lid != query->lid ? IB_SA_INVALID :
                                                            IB_MAD_OK;
}

unsigned sa_join(SaQuery *query)
{
    uint16_t lid;
    unsigned status = sa_join_check(query, &lid);

    if (status) {
        return status;
    }
    if (query->mask & IB_MC_HAS_PKEY &&
        !(ib_get(query->in, IB_MC_PKEY) & ~IB_PKEY_FULL)) {
        return IB_SA_INVALID;
    }
    return sa_member_join(query, lid, sa_join_plan_group);
}

static void sa_leave_make_exact(uint8_t *record, const SaLimit *limit)
{
    ib_put(record, limit->field,
           IB_SA_LIMIT(IB_SA_EXACTLY, sa_limit_value(record, limit)));
}

/* The response is the request, with the scope and the JoinState that stays. */
unsigned sa_leave(SaQuery *query)
{
    uint8_t state = ib_get(query->in, IB_MC_JOIN_STATE), *record;
    uint16_t lid;
    unsigned status = sa_join_check(query, &lid);
    IbSaMember *member = status ? NULL : sa_member_find(query, lid);

    if (!member || state & ~member->state) {
        return status ?: IB_SA_INVALID;
    }
    sa_member_leave(query->sa, member, state);
    member = sa_member_find(query, lid);

    record = g_byte_array_append(query->out, query->in, IB_MC_SIZE)->data;
    ib_put(record, IB_MC_SCOPE, record[IB_MC_MGID + 1] & SCOPE);
    ib_put(record, IB_MC_JOIN_STATE, member ? member->state : 0);
    sa_leave_make_exact(record, &sa_group_limits.mtu);
    sa_leave_make_exact(record, &sa_group_limits.rate);
    sa_leave_make_exact(record, &sa_group_limits.lifetime);
    return IB_MAD_OK;
}
