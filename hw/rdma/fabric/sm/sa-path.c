/*
 * The subnet administrator's path records
 *
 * With LMC 0, two ports have one path, good both ways and in every partition.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "sa-internal.h"

#define SERVICE_ID  (IB_PR_HAS_SERVICE_HIGH | IB_PR_HAS_SERVICE_LOW)

/* The paths between so many ports fill the longest table. */
#define MAX_WORLD_PORTS 128
QEMU_BUILD_BUG_ON(MAX_WORLD_PORTS * MAX_WORLD_PORTS * IB_PR_SIZE >
                  SA_TABLE_MAX_SIZE);

/*
 * A MultiPathRecord starts with the 13 bytes and 16 components that a
 * PathRecord has from RawTraffic to PacketLifeTime.
 */
#define SHARED_OFFSET       44
#define SHARED_SIZE         13
#define SHARED_COMPONENTS   0xffff

/* One end of a path, as a query can name it */
typedef struct PathEnd {
    uint64_t gid_bit;
    unsigned gid;
    SaComponent lid;
} PathEnd;

static const PathEnd source = {
    IB_PR_HAS_SGID, IB_PR_SGID, { IB_PR_HAS_SLID, IB_PR_SLID }
};
static const PathEnd destination = {
    IB_PR_HAS_DGID, IB_PR_DGID, { IB_PR_HAS_DLID, IB_PR_DLID }
};

const SaLimits sa_path_limits = SA_LIMITS(IB_PR);

/* The response repeats these components of the query, whatever their values. */
static const SaComponent free_choices[] = {
    { IB_PR_HAS_SERVICE_HIGH, IB_PR_SERVICE_HIGH },
    { IB_PR_HAS_SERVICE_LOW, IB_PR_SERVICE_LOW },
    { IB_PR_HAS_FLOW_LABEL, IB_PR_FLOW_LABEL },
    { IB_PR_HAS_HOP_LIMIT, IB_PR_HOP_LIMIT },
    { IB_PR_HAS_TRAFFIC_CLASS, IB_PR_TRAFFIC_CLASS },
    { IB_PR_HAS_QOS_CLASS, IB_PR_QOS_CLASS },
    { IB_PR_HAS_SL, IB_PR_SL },
    { }
};

static bool sa_path_end_is_given(const SaQuery *query, const PathEnd *end)
{
    return query->mask & (end->gid_bit | end->lid.bit);
}

static bool sa_path_end_is_off_subnet(const SaQuery *query, const PathEnd *end)
{
    return query->mask & end->gid_bit &&
           ldq_be_p(query->in + end->gid) != IB_GID_PREFIX_DEFAULT;
}

static bool sa_path_end_matches(const SaQuery *query, const PathEnd *end,
                                uint16_t lid)
{
    uint64_t guid = query->sa->ports[lid].guid;

    return guid &&
           (!(query->mask & IB_PR_HAS_PKEY) ||
            sa_port_has_partition(query->sa, lid,
                                  ib_get(query->in, IB_PR_PKEY))) &&
           (!(query->mask & end->gid_bit) ||
            ldq_be_p(query->in + end->gid + 8) == guid) &&
           (!(query->mask & end->lid.bit) ||
            ib_get(query->in, end->lid.field) == lid);
}

static bool sa_path_end_is_unknown(const SaQuery *query, const PathEnd *end)
{
    unsigned lid = ib_get(query->in, end->lid.field);

    return (query->mask & end->gid_bit &&
            !sa_find_gid(query->sa, query->in + end->gid)) ||
           (query->mask & end->lid.bit && !sa_has_port(query->sa, lid));
}

static bool sa_path_end_is_two_ports(const SaQuery *query, const PathEnd *end)
{
    return query->mask & end->gid_bit && query->mask & end->lid.bit &&
           sa_find_gid(query->sa, query->in + end->gid) !=
               ib_get(query->in, end->lid.field);
}

static void sa_path_add(SaQuery *query, uint16_t slid, uint16_t dlid,
                        SaPathFinish *finish)
{
    const IbSa *sa = query->sa;
    const IbSaLink link = {
        .mtu = MIN(sa_mtu(sa, slid), sa_mtu(sa, dlid)),
        .rate = sa_slower(sa_rate(sa, slid), sa_rate(sa, dlid)),
    };
    uint8_t record[IB_PR_SIZE] = { };

    sa_write_gid(sa, slid, record + IB_PR_SGID);
    sa_write_gid(sa, dlid, record + IB_PR_DGID);
    ib_put(record, IB_PR_SLID, slid);
    ib_put(record, IB_PR_DLID, dlid);
    ib_put(record, IB_PR_REVERSIBLE, 1);
    ib_put(record, IB_PR_PKEY, IB_PKEY_DEFAULT);
    sa_copy(query, free_choices, record);
    if (sa_choose(query, &sa_path_limits.mtu, link.mtu, record) &&
        sa_choose(query, &sa_path_limits.rate, link.rate, record) &&
        finish(query, link, record)) {
        g_byte_array_append(query->out, record, sizeof(record));
    }
}

/* Returns the status for a query that names neither end. */
static unsigned sa_path_check_world(const SaQuery *query)
{
    unsigned ports = 0;

    if (!query->is_table || ib_node_is_format1(query->sa->port->node)) {
        return IB_SA_TOO_FEW_COMPONENTS;
    }
    for (unsigned lid = 1; lid < IB_SM_LIDS; lid++) {
        ports += sa_has_port(query->sa, lid);
    }
    return ports > MAX_WORLD_PORTS ? IB_SA_NO_RESOURCES : IB_MAD_OK;
}

unsigned sa_list_paths(SaQuery *query, SaPathFinish *finish)
{
    unsigned status = sa_path_end_is_given(query, &source) ||
                      sa_path_end_is_given(query, &destination) ?
                      IB_MAD_OK : sa_path_check_world(query);

    if (status) {
        return status;
    }
    if (sa_path_end_is_off_subnet(query, &source) ||
        sa_path_end_is_off_subnet(query, &destination)) {
        return IB_SA_INVALID_GID;
    }
    if (query->mask & IB_PR_HAS_RAW && ib_get(query->in, IB_PR_RAW)) {
        return IB_MAD_OK;
    }
    for (unsigned slid = 1; slid < IB_SM_LIDS; slid++) {
        if (!sa_path_end_matches(query, &source, slid)) {
            continue;
        }
        for (unsigned dlid = 1; dlid < IB_SM_LIDS; dlid++) {
            if (sa_path_end_matches(query, &destination, dlid)) {
                sa_path_add(query, slid, dlid, finish);
            }
        }
    }
    return IB_MAD_OK;
}

static bool sa_path_finish(const SaQuery *query, IbSaLink link, uint8_t *record)
{
    const SaLimits *limits = &sa_path_limits;
    bool loopback = ib_get(record, IB_PR_SLID) == ib_get(record, IB_PR_DLID);

    if (query->mask & IB_PR_HAS_PKEY) {
        ib_put(record, IB_PR_PKEY, ib_get(query->in, IB_PR_PKEY));
    }
    /* As in OpenSM, an exact MTU may be below the path's, but no exact rate. */
    return (sa_selector(query, &limits->rate) != IB_SA_EXACTLY ||
            sa_admits(query, &limits->rate, link.rate)) &&
           sa_choose(query, &limits->lifetime, loopback ? 0 : SA_PACKET_LIFE,
                     record) &&
           !(query->is_table && query->mask & IB_PR_HAS_NUMB_PATH &&
             !ib_get(query->in, IB_PR_NUMB_PATH));
}

unsigned sa_get_paths(SaQuery *query)
{
    if (!sa_limits_valid(query, &sa_path_limits)) {
        return IB_SA_INVALID;
    }
    if (query->mask & SERVICE_ID && ~query->mask & SERVICE_ID) {
        return IB_SA_TOO_FEW_COMPONENTS;
    }
    if (!sa_path_end_is_unknown(query, &source) &&
        !sa_path_end_is_unknown(query, &destination) &&
        (sa_path_end_is_two_ports(query, &source) ||
         sa_path_end_is_two_ports(query, &destination))) {
        return IB_SA_INVALID;
    }
    return sa_list_paths(query, sa_path_finish);
}

/* Make the path query that each pair of a MultiPathRecord's GIDs gets. */
static SaQuery sa_multipath_convert(const SaQuery *multi)
{
    SaQuery query = *multi;

    query.mask = (multi->mask & SHARED_COMPONENTS) * IB_PR_HAS_RAW |
                 IB_PR_HAS_SGID | IB_PR_HAS_DGID;
    query.mask |= multi->mask & IB_MP_HAS_SERVICE_HIGH ?
                  IB_PR_HAS_SERVICE_HIGH : 0;
    query.mask |= multi->mask & IB_MP_HAS_SERVICE_LOW ?
                  IB_PR_HAS_SERVICE_LOW : 0;
    memcpy(query.in + SHARED_OFFSET, multi->in, SHARED_SIZE);
    ib_put(query.in, IB_PR_SERVICE_HIGH, ib_get(multi->in, IB_MP_SERVICE_HIGH));
    ib_put(query.in, IB_PR_SERVICE_LOW, ib_get(multi->in, IB_MP_SERVICE_LOW));
    return query;
}

unsigned sa_get_multipaths(SaQuery *multi)
{
    unsigned sources = ib_get(multi->in, IB_MP_SOURCES);
    unsigned count = sources + ib_get(multi->in, IB_MP_DESTINATIONS);
    unsigned most = ib_get(multi->in, IB_MP_NUMB_PATH) * IB_PR_SIZE;
    const uint8_t *gids = multi->in + IB_MP_GIDS;
    SaQuery query = sa_multipath_convert(multi);
    unsigned status = IB_MAD_OK;

    if (ib_get(multi->gmp->mad, IB_RMPP_ACTIVE) &&
        !sa_accept_segment(multi->sa, multi->gmp)) {
        return SA_NO_RESPONSE;
    }
    if (~multi->mask & (IB_MP_HAS_SOURCES | IB_MP_HAS_DESTINATIONS)) {
        return IB_SA_TOO_FEW_COMPONENTS;
    }
    if (!sources || sources == count ||
        IB_MP_GIDS + count * IB_GID_SIZE > sizeof(multi->in)) {
        return IB_SA_INVALID;
    }
    for (unsigned i = 0; i < sources; i++) {
        for (unsigned j = sources; j < count && !status; j++) {
            memcpy(query.in + IB_PR_SGID, gids + i * IB_GID_SIZE, IB_GID_SIZE);
            memcpy(query.in + IB_PR_DGID, gids + j * IB_GID_SIZE, IB_GID_SIZE);
            status = sa_get_paths(&query);
        }
    }
    if (multi->mask & IB_MP_HAS_NUMB_PATH && multi->out->len > most) {
        g_byte_array_set_size(multi->out, most);
    }
    return status;
}
