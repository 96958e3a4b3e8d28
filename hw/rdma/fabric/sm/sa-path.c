/*
 * The subnet administrator's path records
 *
 * With LMC 0 and one partition, two ports have one path, good both ways.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "sa-internal.h"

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

static const SaLimit mtu = { IB_PR_HAS_MTU_SELECTOR, IB_PR_MTU, sa_mtus };
static const SaLimit rate = { IB_PR_HAS_RATE_SELECTOR, IB_PR_RATE, sa_rates };
static const SaLimit lifetime = {
    IB_PR_HAS_LIFETIME_SELECTOR, IB_PR_LIFETIME, sa_lifetimes
};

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
           (!(query->mask & end->gid_bit) ||
            ldq_be_p(query->in + end->gid + 8) == guid) &&
           (!(query->mask & end->lid.bit) ||
            ib_get(query->in, end->lid.field) == lid);
}

static void sa_path_add(SaQuery *query, uint16_t slid, uint16_t dlid)
{
    const IbSa *sa = query->sa;
    uint16_t slower = sa_at_most(sa_rates, sa_rate(sa, slid),
                                 sa_rate(sa, dlid)) ? slid : dlid;
    uint8_t record[IB_PR_SIZE] = { };

    if (sa_choose(query, &mtu, MIN(sa_mtu(sa, slid), sa_mtu(sa, dlid)),
                  record) &&
        sa_choose(query, &rate, sa_rate(sa, slower), record) &&
        sa_choose(query, &lifetime, SA_PACKET_LIFE, record)) {
        sa_write_gid(sa, slid, record + IB_PR_SGID);
        sa_write_gid(sa, dlid, record + IB_PR_DGID);
        ib_put(record, IB_PR_SLID, slid);
        ib_put(record, IB_PR_DLID, dlid);
        ib_put(record, IB_PR_REVERSIBLE, 1);
        ib_put(record, IB_PR_PKEY, IB_PKEY_DEFAULT);
        sa_copy(query, free_choices, record);
        g_byte_array_append(query->out, record, sizeof(record));
    }
}

unsigned sa_get_paths(SaQuery *query)
{
    /* Requiring one end limits a table to one record for each LID. */
    if (!sa_path_end_is_given(query, &source) &&
        !sa_path_end_is_given(query, &destination)) {
        return IB_SA_TOO_FEW_COMPONENTS;
    }
    if (sa_path_end_is_off_subnet(query, &source) ||
        sa_path_end_is_off_subnet(query, &destination)) {
        return IB_SA_INVALID_GID;
    }
    if ((query->mask & IB_PR_HAS_RAW && ib_get(query->in, IB_PR_RAW)) ||
        (query->mask & IB_PR_HAS_PKEY &&
         !ib_pkey_match(ib_get(query->in, IB_PR_PKEY), IB_PKEY_DEFAULT))) {
        return IB_MAD_OK;
    }
    for (unsigned slid = 1; slid < IB_SM_LIDS; slid++) {
        if (!sa_path_end_matches(query, &source, slid)) {
            continue;
        }
        for (unsigned dlid = 1; dlid < IB_SM_LIDS; dlid++) {
            if (sa_path_end_matches(query, &destination, dlid)) {
                sa_path_add(query, slid, dlid);
            }
        }
    }
    return IB_MAD_OK;
}
