/*
 * The partitions of the built-in subnet manager and its administrator
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/cutils.h"
#include "sa-internal.h"

bool sa_has_partition(const IbPartitions *partitions, uint16_t pkey)
{
    for (unsigned i = 0; i < partitions->count; i++) {
        if (ib_pkey_match(pkey, partitions->pkeys[i])) {
            return true;
        }
    }
    return false;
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
