/*
 * The subnet administrator's multicast groups and their members
 *
 * A group lasts from the join that creates it until its last full member
 * leaves.  IPoIB's broadcast groups are always there.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/cutils.h"
#include "sa-internal.h"
#include "hw/rdma/fabric/trace.h"

#define BROADCAST_QKEY  0xb1b

const SaLimits sa_group_limits = SA_LIMITS(IB_MC);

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

int sa_group_find(const IbSa *sa, const uint8_t *mgid)
{
    for (unsigned i = 0; i < sa->group_top; i++) {
        if (sa_group_exists(sa, i) &&
            !memcmp(sa->groups[i].record + IB_MC_MGID, mgid, IB_GID_SIZE)) {
            return i;
        }
    }
    return -1;
}

static bool sa_group_admitted(const SaQuery *query, const uint8_t *record,
                              const SaLimit *limit)
{
    return sa_admits(query, limit, sa_limit_value(record, limit));
}

/* Whether @group has the query's components, other than a member's own */
static bool sa_group_matches(const SaQuery *query, unsigned group)
{
    const uint8_t *record = query->sa->groups[group].record;
    uint8_t wanted[IB_MC_SIZE];

    memcpy(wanted, record, sizeof(wanted));
    sa_copy(query, settings, wanted);
    if (query->mask & IB_MC_HAS_MGID) {
        memcpy(wanted + IB_MC_MGID, query->in + IB_MC_MGID, IB_GID_SIZE);
    }
    return sa_group_exists(query->sa, group) &&
           !memcmp(wanted, record, sizeof(wanted)) &&
           (!(query->mask & IB_MC_HAS_PKEY) ||
            ib_pkey_match(ib_get(query->in, IB_MC_PKEY),
                          ib_get(record, IB_MC_PKEY))) &&
           sa_group_admitted(query, record, &sa_group_limits.mtu) &&
           sa_group_admitted(query, record, &sa_group_limits.rate) &&
           sa_group_admitted(query, record, &sa_group_limits.lifetime);
}

IbSaMember *sa_member_find(const SaQuery *query, uint16_t lid)
{
    IbSa *sa = query->sa;
    int group = sa_group_find(sa, query->in + IB_MC_MGID);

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
        ib_put(record, IB_MC_PROXY_JOIN, member->proxy);
    }
    g_byte_array_append(query->out, record, sizeof(record));
}

void sa_list_groups(SaQuery *query)
{
    const IbSa *sa = query->sa;
    bool by_port = query->mask & IB_MC_HAS_PORT_GID;
    uint16_t lid = sa_find_gid(sa, query->in + IB_MC_PORT_GID);

    if (!by_port && !query->trusted) {
        for (unsigned group = 0; group < sa->group_top; group++) {
            if (sa_group_matches(query, group)) {
                sa_group_add_record(query, group, NULL);
            }
        }
        return;
    }
    for (unsigned i = 0; i < sa->member_count; i++) {
        const IbSaMember *member = &sa->members[i];

        if ((!by_port || member->lid == lid) &&
            sa_group_matches(query, member->group) &&
            (!(query->mask & IB_MC_HAS_JOIN_STATE) ||
             member->state == ib_get(query->in, IB_MC_JOIN_STATE))) {
            sa_group_add_record(query, member->group,
                                query->trusted ? member : NULL);
        }
    }
}

static void sa_group_install(IbSa *sa, unsigned group, uint8_t *record)
{
    ib_put(record, IB_MC_MLID, IB_LID_MULTICAST + group);
    ib_put(record, IB_MC_SCOPE, record[IB_MC_MGID + 1] & 15);
    memcpy(sa->groups[group].record, record, IB_MC_SIZE);
    sa->group_top = MAX(sa->group_top, group + 1);
}

void sa_make_broadcast_groups(IbSa *sa)
{
    uint8_t record[IB_MC_SIZE] = { };

    /* RFC 4391: scope, the signature of IPv4, the P_Key, 255.255.255.255 */
    stl_be_p(record + IB_MC_MGID, 0xff12401b);
    stq_be_p(record + IB_MC_MGID + 8, UINT32_MAX);
    ib_put(record, IB_MC_QKEY, BROADCAST_QKEY);
    ib_put(record, IB_MC_MTU, IB_SA_LIMIT(IB_SA_EXACTLY, SA_BROADCAST_MTU));
    ib_put(record, IB_MC_RATE, IB_SA_LIMIT(IB_SA_EXACTLY, SA_BROADCAST_RATE));
    ib_put(record, IB_MC_LIFETIME, IB_SA_LIMIT(IB_SA_EXACTLY, SA_PACKET_LIFE));
    for (unsigned i = 0; i < sa->partitions.count; i++) {
        stw_be_p(record + IB_MC_MGID + 4, sa->partitions.pkeys[i]);
        ib_put(record, IB_MC_PKEY, sa->partitions.pkeys[i]);
        sa_group_install(sa, i, record);
    }
}

/* Make an MGID for a creator that gave none.  It ends with the MLID if free. */
static void sa_group_make_mgid(SaQuery *query, unsigned group, uint8_t *record)
{
    uint8_t *mgid = record + IB_MC_MGID;
    uint32_t id = IB_LID_MULTICAST + group;

    stw_be_p(mgid, 0xff10);
    mgid[1] |= query->mask & IB_MC_HAS_SCOPE ? ib_get(record, IB_MC_SCOPE) :
                                               SA_SCOPE_LINK_LOCAL;
    stw_be_p(mgid + 2, SA_MGID_SIGNATURE);
    stq_be_p(mgid + 4, IB_GID_PREFIX_DEFAULT);
    do {
        stl_be_p(mgid + 12, id++);
    } while (sa_group_find(query->sa, mgid) >= 0);
}

static unsigned sa_group_create(SaQuery *query, uint16_t lid, SaGroupPlan *plan,
                                int *result)
{
    IbSa *sa = query->sa;
    uint8_t record[IB_MC_SIZE] = { };
    unsigned status = plan(query, lid, record), group;

    if (status) {
        return status;
    }
    sa_copy(query, settings, record);
    /* The creator gets the MLID that it asks for, or the lowest free one. */
    group = ib_get(record, IB_MC_MLID) - IB_LID_MULTICAST;
    if (group >= IB_SA_GROUPS || sa_group_exists(sa, group)) {
        group = 0;
        while (sa_group_exists(sa, group)) {
            group++;
        }
    }
    if (group == IB_SA_GROUPS) {
        return IB_SA_NO_RESOURCES;
    }
    memcpy(record + IB_MC_MGID, query->in + IB_MC_MGID, IB_GID_SIZE);
    if (buffer_is_zero(record + IB_MC_MGID, IB_GID_SIZE)) {
        sa_group_make_mgid(query, group, record);
    }
    sa_group_install(sa, group, record);
    sa_announce(sa, IB_TRAP_NUMBER_GROUP_BEGAN, record + IB_MC_MGID);
    *result = group;
    return IB_MAD_OK;
}

static bool sa_group_can_join(const SaQuery *query, unsigned group,
                              uint16_t lid)
{
    const IbSa *sa = query->sa;
    const uint8_t *record = sa->groups[group].record;
    uint8_t rate = sa_limit_value(record, &sa_group_limits.rate);

    return sa_group_matches(query, group) &&
           sa_port_has_partition(sa, lid, ib_get(record, IB_MC_PKEY)) &&
           sa_limit_value(record, &sa_group_limits.mtu) <= sa_mtu(sa, lid) &&
           sa_slower(rate, sa_rate(sa, lid)) == rate;
}

static void sa_member_set_state(IbSa *sa, IbSaMember *member, uint8_t state)
{
    member->state = state;
    sa->unrouted |= 1u << member->group / IB_MULTICAST_BLOCK;
    trace_ib_sa_member(sa->port->guids[0], member->lid,
                       IB_LID_MULTICAST + member->group, state);
}

unsigned sa_member_join(SaQuery *query, uint16_t lid, SaGroupPlan *plan)
{
    IbSa *sa = query->sa;
    int group = sa_group_find(sa, query->in + IB_MC_MGID);
    IbSaMember *member = sa_member_find(query, lid);
    unsigned status;

    if (sa->delayed_count == IB_SA_DELAYED ||
        (!member && sa->member_count == IB_SA_MEMBERS)) {
        return IB_SA_NO_RESOURCES;
    }
    status = group < 0 ? sa_group_create(query, lid, plan, &group) :
             sa_group_can_join(query, group, lid) ? IB_MAD_OK : IB_SA_INVALID;
    if (status) {
        return status;
    }
    if (!member) {
        member = &sa->members[sa->member_count++];
        *member = (IbSaMember) {
            .group = group, .lid = lid, .proxy = lid != query->lid,
        };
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
    bool alive[IB_SA_GROUPS] = { };
    unsigned kept = 0;

    for (unsigned group = 0; group < sa->partitions.count; group++) {
        alive[group] = true;
    }
    for (unsigned i = 0; i < sa->member_count; i++) {
        alive[sa->members[i].group] |= sa->members[i].state & IB_JOIN_ANY_FULL;
    }
    for (unsigned i = 0; i < sa->member_count; i++) {
        if (sa->members[i].state && alive[sa->members[i].group]) {
            sa->members[kept++] = sa->members[i];
        }
    }
    sa->member_count = kept;
    for (unsigned group = 0; group < sa->group_top; group++) {
        if (!alive[group] && sa_group_exists(sa, group)) {
            sa_announce(sa, IB_TRAP_NUMBER_GROUP_ENDED,
                        sa->groups[group].record + IB_MC_MGID);
            sa->groups[group] = (IbSaGroup) { };
        }
    }
}

void sa_member_leave(IbSa *sa, IbSaMember *member, uint8_t state)
{
    sa_member_set_state(sa, member, member->state & ~state);
    sa_group_prune(sa);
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
