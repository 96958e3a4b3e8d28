/*
 * The subnet manager maps the subnet, breadth first
 *
 * What a node says of itself may be false, and may change at any time.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "sweep.h"

static SmHandler sm_discovered_node;

bool sm_recent_add(IbSmRecent *recent, uint64_t guid)
{
    for (unsigned i = 0; guid && i < IB_SM_RECENT; i++) {
        if (recent->values[i] == guid) {
            return false;
        }
    }
    recent->values[recent->next++ % IB_SM_RECENT] = guid;
    return true;
}

static void sm_report_duplicate(IbSweep *sweep, uint64_t guid)
{
    if (sm_recent_add(&sweep->sm->duplicates, guid)) {
        warn_report("InfiniBand subnet manager: GUID 0x%016" PRIx64 " is in "
                    "use twice; only the first to be found is configured",
                    guid);
    }
}

static void sm_follow_link(IbSweep *sweep, SmPort *port)
{
    QEMU_BUILD_BUG_ON(IB_PORT_DOWN != 1);   /* higher states have a link */
    if (port->number && !port->remote && sm_port_state(port) > IB_PORT_DOWN) {
        sm_request(sweep, port, IB_ATTR_NODE_INFO, 0, NULL,
                   sm_discovered_node)->via = port;
    }
}

static void sm_discovered_port(IbSweep *sweep, const SmRequest *req,
                               const uint8_t *data)
{
    SmPort *port = req->port;

    memcpy(port->info, data, sizeof(port->info));
    port->has_info = true;
    g_ptr_array_add(sweep->ports, port);
    sm_query_manager(sweep, port);
    if (sweep->probes_new_links || sm_port_state(port) == IB_PORT_ACTIVE) {
        sm_follow_link(sweep, port);
    }
}

static void sm_read_port(IbSweep *sweep, SmPort *port)
{
    sm_request(sweep, port, IB_ATTR_PORT_INFO, port->number, NULL,
               sm_discovered_port);
}

static void sm_read_ports(IbSweep *sweep, const SmRequest *req,
                          const uint8_t *data)
{
    SmNode *node = req->port->node;

    memcpy(node->switch_info, data, sizeof(node->switch_info));
    node->has_switch_info = true;
    for (unsigned i = 0; i <= node->port_count; i++) {
        sm_read_port(sweep, &node->ports[i]);
    }
}

/* Clear PortStateChange before reading the ports, so as to miss no change. */
static void sm_discovered_switch(IbSweep *sweep, const SmRequest *req,
                                 const uint8_t *data)
{
    /* Only the master may clear PortStateChange, which cancels the trap. */
    if (ib_get(data, IB_SI_PORT_CHANGED) && sweep->sm->state == IB_SM_MASTER) {
        sm_request(sweep, req->port, IB_ATTR_SWITCH_INFO, 0, data,
                   sm_read_ports);
    } else {
        sm_read_ports(sweep, req, data);
    }
}

static SmNode *sm_find_node(const IbSweep *sweep, uint64_t guid)
{
    for (unsigned i = 0; i < sweep->nodes->len; i++) {
        SmNode *node = sweep->nodes->pdata[i];

        if (node->guid == guid) {
            return node;
        }
    }
    return NULL;
}

static bool sm_port_guid_is_taken(const IbSweep *sweep, uint64_t guid)
{
    for (unsigned i = 0; i < sweep->nodes->len; i++) {
        const SmNode *node = sweep->nodes->pdata[i];
        unsigned last = node->is_switch ? 0 : node->port_count;

        for (unsigned number = 0; number <= last; number++) {
            if (node->ports[number].guid == guid) {
                return true;
            }
        }
    }
    return false;
}

static SmNode *sm_add_node(IbSweep *sweep, const uint8_t *info, SmPort *via)
{
    unsigned count = ib_get(info, IB_NI_PORT_COUNT);
    SmNode *node = g_malloc0(sizeof(*node) + (count + 1) * sizeof(SmPort));

    node->guid = ib_get(info, IB_NI_NODE_GUID);
    node->is_switch = ib_get(info, IB_NI_TYPE) == IB_NODE_SWITCH;
    node->port_count = count;
    node->partition_cap = ib_get(info, IB_NI_PARTITION_CAP);
    for (unsigned i = 0; i <= count; i++) {
        node->ports[i] = (SmPort) { .node = node, .number = i, .via = via };
    }
    g_ptr_array_add(sweep->nodes, node);
    return node;
}

static void sm_discovered_node(IbSweep *sweep, const SmRequest *req,
                               const uint8_t *data)
{
    bool is_switch = ib_get(data, IB_NI_TYPE) == IB_NODE_SWITCH;
    unsigned count = ib_get(data, IB_NI_PORT_COUNT);
    unsigned number = ib_get(data, IB_NI_LOCAL_PORT);
    uint64_t guid = ib_get(data, IB_NI_PORT_GUID);
    SmNode *node = sm_find_node(sweep, ib_get(data, IB_NI_NODE_GUID));
    SmPort *via = req->via, *end;

    if (!guid || number > count || (!number && (via || !is_switch)) ||
        (!node && sweep->nodes->len == IB_SM_LIDS)) {
        sweep->incomplete = true;
        return;
    }
    if (node && (node->is_switch != is_switch || node->port_count != count ||
                 (!is_switch && node->ports[number].guid))) {
        sm_report_duplicate(sweep, node->guid);
        return;
    }
    if (node && is_switch) {
        /* The GUID may be a duplicate, which sm_check_links() detects. */
        via->remote = &node->ports[number];
        return;
    }
    if (sm_port_guid_is_taken(sweep, guid)) {
        sm_report_duplicate(sweep, guid);
        return;
    }

    node = node ?: sm_add_node(sweep, data, via);
    end = &node->ports[is_switch ? 0 : number];
    end->guid = guid;
    end->via = via;
    if (via) {
        via->remote = &node->ports[number];
        via->remote->remote = via;
    } else {
        sweep->local = end;
    }
    if (is_switch) {
        sm_request(sweep, end, IB_ATTR_SWITCH_INFO, 0, NULL,
                   sm_discovered_switch);
    } else {
        sm_read_port(sweep, end);
    }
}

void sm_discover(IbSweep *sweep)
{
    sm_request(sweep, NULL, IB_ATTR_NODE_INFO, 0, NULL, sm_discovered_node);
}

/*
 * Inactive links are probed last, so that of two nodes with the same GUID the
 * active one stays configured.
 */
void sm_discover_new(IbSweep *sweep)
{
    sweep->probes_new_links = true;
    for (unsigned i = 0; i < sweep->ports->len; i++) {
        SmPort *port = sweep->ports->pdata[i];

        if (sm_port_state(port) != IB_PORT_ACTIVE) {
            sm_follow_link(sweep, port);
        }
    }
}

/* Keep the links of which both ends are known, and know of each other. */
void sm_check_links(IbSweep *sweep)
{
    for (unsigned i = 0; i < sweep->ports->len; i++) {
        SmPort *port = sweep->ports->pdata[i];
        SmPort *remote = port->remote;

        if (remote && remote->remote != port &&
            !sweep->incomplete && !sweep->sm->stale) {
            sm_report_duplicate(sweep, remote->node->guid);
        }
        if (remote && (remote->remote != port || !remote->has_info)) {
            port->remote = NULL;
        }
    }
}

static void sm_got_switch_changes(IbSweep *sweep, const SmRequest *req,
                                  const uint8_t *data)
{
    if (ib_get(data, IB_SI_PORT_CHANGED)) {
        sm_schedule_sweep(sweep->sm);
    }
}

/* Poll for link changes: a switch without a LID and routes sends no trap. */
void sm_look_for_changes(IbSweep *sweep)
{
    for (unsigned i = 0; i < sweep->nodes->len; i++) {
        SmNode *node = sweep->nodes->pdata[i];

        if (node->has_switch_info) {
            sm_request(sweep, node->ports, IB_ATTR_SWITCH_INFO, 0, NULL,
                       sm_got_switch_changes);
        }
    }
}
