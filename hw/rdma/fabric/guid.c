/*
 * The GUIDs that a machine's nodes have claimed
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "device.h"

/* The machine's switches and adapters, none of which can be unplugged */
static GSList *nodes;

/* An adapter's ports have the GUIDs that follow its own. */
static uint64_t guid_count(const IbNode *node)
{
    return node->type == IB_NODE_SWITCH || node->ops->is_pipe ?
           1 : 1 + node->port_count;
}

bool ib_check_guid_range(uint64_t first, uint64_t count, Error **errp)
{
    for (const GSList *item = nodes; item; item = item->next) {
        const IbNode *other = item->data;

        if (first - other->guid < guid_count(other) ||
            other->guid - first < count) {
            error_setg(errp, "GUID 0x%016" PRIx64 " is already in use",
                       MAX(first, other->guid));
            error_append_hint(errp, "Choose another 'guid'. An adapter also "
                              "takes the next GUID for each of its ports.\n");
            return false;
        }
    }
    return true;
}

bool ib_check_guids(const IbNode *node, Error **errp)
{
    return ib_check_guid_range(node->guid, guid_count(node), errp);
}

void ib_claim_guids(IbNode *node)
{
    nodes = g_slist_prepend(nodes, node);
}
