/*
 * The partitions of the built-in subnet manager and its administrator
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/cutils.h"
#include "sa-internal.h"

/* The index of the partition of @pkey, or the count of partitions */
static unsigned sa_find_partition(const IbPartitions *partitions, uint16_t pkey)
{
    unsigned i = 0;

    while (i < partitions->count &&
           !ib_pkey_match(pkey, partitions->pkeys[i])) {
        i++;
    }
    return i;
}

bool sa_has_partition(const IbPartitions *partitions, uint16_t pkey)
{
    return sa_find_partition(partitions, pkey) < partitions->count;
}

bool sa_port_has_partition(const IbSa *sa, uint16_t lid, uint16_t pkey)
{
    return sa_has_port(sa, lid) &&
           sa_find_partition(&sa->partitions, pkey) +
           sa->ports[lid].missing_pkeys < sa->partitions.count;
}

static bool sa_add_partition(IbPartitions *partitions, const char *text,
                             Error **errp)
{
    uint64_t pkey;

    if (parse_uint_full(text, 0, &pkey) || pkey > UINT16_MAX ||
        !(pkey & ~IB_PKEY_FULL)) {
        error_setg(errp, "'pkeys' has '%s', which is not a P_Key such as "
                   "0x8001", text);
    } else if (sa_has_partition(partitions, pkey)) {
        error_setg(errp, "'pkeys' has '%s', but the subnet already has that "
                   "partition", text);
    } else if (partitions->count == IB_PORT_PKEYS) {
        error_setg(errp, "'pkeys' can have up to %d P_Keys", IB_PORT_PKEYS - 1);
    } else {
        partitions->pkeys[partitions->count++] = pkey | IB_PKEY_FULL;
        return true;
    }
    return false;
}

bool ib_partitions_parse(IbPartitions *partitions, const char *text,
                         Error **errp)
{
    g_auto(GStrv) words = g_strsplit(text, ":", -1);

    *partitions = IB_DEFAULT_PARTITION;
    for (char **word = words; *word; word++) {
        if (!sa_add_partition(partitions, *word, errp)) {
            return false;
        }
    }
    return true;
}

void ib_sa_set_partitions(IbSa *sa, const IbPartitions *partitions)
{
    sa->partitions = *partitions;
    ib_sa_reset(sa);
}
