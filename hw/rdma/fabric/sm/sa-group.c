/*
 * The subnet administrator's multicast groups and their members
 *
 * A group lasts from the join that creates it until its last full member
 * leaves.  IPoIB's broadcast group is always there.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/cutils.h"
#include "sa-internal.h"
#include "hw/rdma/fabric/trace.h"

#define BROADCAST_QKEY  0xb1b
#define LINK_LOCAL      2

/* Defaults for a new group, which every port supports */
#define DEFAULT_MTU     IB_MTU_2048
#define DEFAULT_RATE    IB_RATE_10

#define TO_JOIN     (IB_MC_HAS_PORT_GID | IB_MC_HAS_JOIN_STATE)
#define TO_CREATE   (IB_MC_HAS_QKEY | IB_MC_HAS_PKEY | IB_MC_HAS_SL | \
                     IB_MC_HAS_FLOW_LABEL | IB_MC_HAS_TRAFFIC_CLASS)

static const SaLimit mtu = { IB_MC_HAS_MTU_SELECTOR, IB_MC_MTU, sa_mtus };
static const SaLimit rate = { IB_MC_HAS_RATE_SELECTOR, IB_MC_RATE, sa_rates };
static const SaLimit lifetime = {
    IB_MC_HAS_LIFETIME_SELECTOR, IB_MC_LIFETIME, sa_lifetimes
};

/* A group's creator sets these components, and later queries must match. */
static const SaComponent settings[] = {
    { IB_MC_HAS_QKEY, IB_MC_QKEY },
    { IB_MC_HAS_MLID, IB_MC_MLID },
    { IB_MC_HAS_TRAFFIC_CLASS, IB_MC_TRAFFIC_CLASS },
    { IB_MC_HAS_SL, IB_MC_SL },
    { IB_MC_HAS_FLOW_LABEL, IB_MC_FLOW_LABEL },
    { IB_MC_HAS_HOP_LIMIT, IB_MC_HOP_LIMIT },
    { IB_MC_HAS_SCOPE, IB_MC_SCOPE },
    { }
};

bool sa_group_exists(const IbSa *sa, unsigned group)
{
    return group < sa->group_top && sa->groups[group].record[IB_MC_MGID];
}

static uint8_t sa_limit_value(const uint8_t *record, const SaLimit *limit)
{
    return IB_SA_VALUE(ib_get(record, limit->field));
}

static bool sa_group_has_mgid(const SaQuery *query, const uint8_t *record)
{
    return !memcmp(record + IB_MC_MGID, query->in + IB_MC_MGID, IB_GID_SIZE);
}

static bool sa_group_settings_match(const SaQuery *query, const uint8_t *record)
{
    uint8_t wanted[IB_MC_SIZE];

    memcpy(wanted, record, sizeof(wanted));
    sa_copy(query, settings, wanted);
    return !memcmp(wanted, record, sizeof(wanted)) &&
           (!(query->mask & IB_MC_HAS_PKEY) ||
            ib_pkey_match(ib_get(query->in, IB_MC_PKEY), IB_PKEY_DEFAULT)) &&
           sa_admits(query, &mtu, sa_limit_value(record, &mtu)) &&
           sa_admits(query, &rate, sa_limit_value(record, &rate)) &&
           sa_admits(query, &lifetime, sa_limit_value(record, &lifetime));
}

/* The index of the group with the query's MGID, or -1 */
static int sa_group_find(const SaQuery *query)
{
    const IbSa *sa = query->sa;

    for (unsigned i = 0; query->mask & IB_MC_HAS_MGID && i < sa->group_top;
         i++) {
        if (sa_group_exists(sa, i) &&
            sa_group_has_mgid(query, sa->groups[i].record)) {
            return i;
        }
    }
    return -1;
}

static IbSaMember *sa_member_find(IbSa *sa, int group, uint16_t lid)
{
    for (unsigned i = 0; i < sa->member_count; i++) {
        if (sa->members[i].group == group && sa->members[i].lid == lid) {
            return &sa->members[i];
        }
    }
    return NULL;
}

/* Append @member's record to the response, or with NULL the group's own. */
static void sa_group_add_record(SaQuery *query, unsigned group,
                                const IbSaMember *member)
{
    uint8_t record[IB_MC_SIZE];

    memcpy(record, query->sa->groups[group].record, sizeof(record));
    if (member) {
        sa_write_gid(query->sa, member->lid, record + IB_MC_PORT_GID);
        ib_put(record, IB_MC_JOIN_STATE, member->state);
    }
    g_byte_array_append(query->out, record, sizeof(record));
}

static bool sa_group_matches(const SaQuery *query, unsigned group)
{
    const uint8_t *record = query->sa->groups[group].record;

    return sa_group_exists(query->sa, group) &&
           sa_group_settings_match(query, record) &&
           (!(query->mask & IB_MC_HAS_MGID) ||
            sa_group_has_mgid(query, record));
}

unsigned sa_get_groups(SaQuery *query)
{
    const IbSa *sa = query->sa;
    uint16_t lid = sa_find_gid(sa, query->in + IB_MC_PORT_GID);

    if (!(query->mask & IB_MC_HAS_PORT_GID)) {
        for (unsigned group = 0; group < sa->group_top; group++) {
            if (sa_group_matches(query, group)) {
                sa_group_add_record(query, group, NULL);
            }
        }
        return IB_MAD_OK;
    }
    for (unsigned i = 0; i < sa->member_count; i++) {
        const IbSaMember *member = &sa->members[i];

        if (member->lid == lid && sa_group_matches(query, member->group) &&
            (!(query->mask & IB_MC_HAS_JOIN_STATE) ||
             member->state == ib_get(query->in, IB_MC_JOIN_STATE))) {
            sa_group_add_record(query, member->group, member);
        }
    }
    return IB_MAD_OK;
}

static void sa_group_install(IbSa *sa, unsigned group, uint8_t *record)
{
    ib_put(record, IB_MC_MLID, IB_LID_MULTICAST + group);
    ib_put(record, IB_MC_PKEY, IB_PKEY_DEFAULT);
    ib_put(record, IB_MC_LIFETIME, IB_SA_LIMIT(IB_SA_EXACTLY, SA_PACKET_LIFE));
    ib_put(record, IB_MC_SCOPE, record[IB_MC_MGID + 1] & 15);
    memcpy(sa->groups[group].record, record, IB_MC_SIZE);
    sa->group_top = MAX(sa->group_top, group + 1);
}

void sa_make_broadcast_group(IbSa *sa)
{
    uint8_t record[IB_MC_SIZE] = { };

    /* RFC 4391: scope, the signature of IPv4, the P_Key, 255.255.255.255 */
    stq_be_p(record + IB_MC_MGID, 0xff12401bffff0000);
    stq_be_p(record + IB_MC_MGID + 8, UINT32_MAX);
    ib_put(record, IB_MC_QKEY, BROADCAST_QKEY);
    ib_put(record, IB_MC_MTU, IB_SA_LIMIT(IB_SA_EXACTLY, DEFAULT_MTU));
    ib_put(record, IB_MC_RATE, IB_SA_LIMIT(IB_SA_EXACTLY, DEFAULT_RATE));
    sa_group_install(sa, SA_BROADCAST_GROUP, record);
}

/* Make an MGID for a creator that gave none; the MLID makes it unique. */
static void sa_group_make_mgid(SaQuery *query, unsigned group, uint8_t *record)
{
    uint8_t *mgid = record + IB_MC_MGID;

    stl_be_p(mgid, 0xff10a01b);
    mgid[1] |= query->mask & IB_MC_HAS_SCOPE ? ib_get(record, IB_MC_SCOPE) :
                                               LINK_LOCAL;
    stq_be_p(mgid + 4, IB_GID_PREFIX_DEFAULT);
    stl_be_p(mgid + 12, IB_LID_MULTICAST + group);
}

static bool sa_group_choose_limit(const SaQuery *query, const SaLimit *limit,
                                  uint8_t usual, uint8_t most, uint8_t *record)
{
    return (sa_at_most(limit->values, usual, most) &&
            sa_choose(query, limit, usual, record)) ||
           sa_choose(query, limit, most, record);
}

static unsigned sa_group_create(SaQuery *query, int *result)
{
    IbSa *sa = query->sa;
    const uint8_t *mgid = query->in + IB_MC_MGID;
    bool named = query->mask & IB_MC_HAS_MGID &&
                 !buffer_is_zero(mgid, IB_GID_SIZE);
    uint8_t record[IB_MC_SIZE] = { };
    unsigned group = 0;

    if ((query->mask & TO_CREATE) != TO_CREATE) {
        return IB_SA_TOO_FEW_COMPONENTS;
    }
    sa_copy(query, settings, record);
    /* Clients may not use the signature of SA-assigned MGIDs. */
    if ((named && (mgid[0] != 0xff || lduw_be_p(mgid + 2) == 0xa01b)) ||
        query->mask & IB_MC_HAS_MLID ||
        !(ib_get(query->in, IB_MC_JOIN_STATE) & IB_JOIN_FULL) ||
        !sa_group_choose_limit(query, &mtu, DEFAULT_MTU, sa_mtu(sa, query->lid),
                               record) ||
        !sa_group_choose_limit(query, &rate, DEFAULT_RATE,
                               sa_rate(sa, query->lid), record) ||
        !sa_choose(query, &lifetime, SA_PACKET_LIFE, record) ||
        !sa_group_settings_match(query, record)) {
        return IB_SA_INVALID;
    }
    while (sa_group_exists(sa, group)) {
        group++;
    }
    if (group == IB_SA_GROUPS) {
        return IB_SA_NO_RESOURCES;
    }
    if (named) {
        memcpy(record + IB_MC_MGID, mgid, IB_GID_SIZE);
    } else {
        sa_group_make_mgid(query, group, record);
    }
    sa_group_install(sa, group, record);
    *result = group;
    return IB_MAD_OK;
}

/* A port joins and leaves for itself only. */
static unsigned sa_group_check_client(const SaQuery *query)
{
    unsigned state = ib_get(query->in, IB_MC_JOIN_STATE);

    if ((query->mask & TO_JOIN) != TO_JOIN) {
        return IB_SA_TOO_FEW_COMPONENTS;
    }
    return state && !(state & ~SA_JOIN_STATES) &&
           sa_find_gid(query->sa, query->in + IB_MC_PORT_GID) == query->lid ?
           IB_MAD_OK : IB_SA_INVALID;
}

static bool sa_group_can_join(const SaQuery *query, const uint8_t *record)
{
    return sa_group_settings_match(query, record) &&
           sa_limit_value(record, &mtu) <= sa_mtu(query->sa, query->lid) &&
           sa_at_most(sa_rates, sa_limit_value(record, &rate),
                      sa_rate(query->sa, query->lid));
}

static void sa_member_set_state(IbSa *sa, IbSaMember *member, uint8_t state)
{
    member->state = state;
    sa->unrouted |= 1u << member->group / IB_MULTICAST_BLOCK;
    trace_ib_sa_member(sa->port->guids[0], member->lid,
                       IB_LID_MULTICAST + member->group, state);
}

unsigned sa_join(SaQuery *query)
{
    IbSa *sa = query->sa;
    int group = sa_group_find(query);
    IbSaMember *member = sa_member_find(sa, group, query->lid);
    unsigned status = sa_group_check_client(query);

    if (status) {
        return status;
    }
    if (sa->delayed_count == IB_SA_DELAYED ||
        (!member && sa->member_count == IB_SA_MEMBERS)) {
        return IB_SA_NO_RESOURCES;
    }
    status = group < 0 ? sa_group_create(query, &group) :
             sa_group_can_join(query, sa->groups[group].record) ? IB_MAD_OK :
             IB_SA_INVALID;
    if (status) {
        return status;
    }
    if (!member) {
        member = &sa->members[sa->member_count++];
        *member = (IbSaMember) { .group = group, .lid = query->lid };
    }
    sa_member_set_state(sa, member,
                        member->state | ib_get(query->in, IB_MC_JOIN_STATE));
    sa_group_add_record(query, group, member);
    query->delay_response = true;
    return IB_MAD_OK;
}

/*
 * Remove the groups with no full member, and the memberships that have ended.
 */
static void sa_group_prune(IbSa *sa)
{
    bool alive[IB_SA_GROUPS] = { [SA_BROADCAST_GROUP] = true };
    unsigned kept = 0;

    for (unsigned i = 0; i < sa->member_count; i++) {
        alive[sa->members[i].group] |= sa->members[i].state & IB_JOIN_FULL;
    }
    for (unsigned i = 0; i < sa->member_count; i++) {
        if (sa->members[i].state && alive[sa->members[i].group]) {
            sa->members[kept++] = sa->members[i];
        }
    }
    sa->member_count = kept;
    for (unsigned group = 0; group < sa->group_top; group++) {
        if (!alive[group]) {
            sa->groups[group] = (IbSaGroup) { };
        }
    }
}

unsigned sa_leave(SaQuery *query)
{
    IbSaMember *member = sa_member_find(query->sa, sa_group_find(query),
                                        query->lid);
    unsigned status = query->mask & IB_MC_HAS_MGID ?
                          sa_group_check_client(query) :
                          IB_SA_TOO_FEW_COMPONENTS;
    IbSaMember leaving;

    if (status) {
        return status;
    }
    if (!member || !(member->state & ib_get(query->in, IB_MC_JOIN_STATE))) {
        return IB_SA_INVALID;
    }
    leaving = *member;
    leaving.state &= ib_get(query->in, IB_MC_JOIN_STATE);
    sa_group_add_record(query, member->group, &leaving);
    sa_member_set_state(query->sa, member, member->state & ~leaving.state);
    sa_group_prune(query->sa);
    return IB_MAD_OK;
}

void sa_leave_all(IbSa *sa, uint16_t lid)
{
    for (unsigned i = 0; i < sa->member_count; i++) {
        if (sa->members[i].lid == lid) {
            sa_member_set_state(sa, &sa->members[i], 0);
        }
    }
    sa_group_prune(sa);
}
