/*
 * Cabling an adapter's ports to a switch or to netdevs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/vmstate.h"
#include "qapi/error.h"
#include "system/runstate.h"
#include "device.h"

static NICConf *attach_port_netdev(IbAttachment *a, unsigned number)
{
    if (number > IB_ATTACH_NETDEVS ||
        !ib_netdev_named(&a->netdevs[number - 1])) {
        return NULL;
    }
    return &a->netdevs[number - 1];
}

/* Returns the number of ports that have a netdev, or -1 on error. */
static int attach_check_netdevs(IbAttachment *a, const IbNode *node,
                                Error **errp)
{
    int count = 0;

    for (unsigned number = 1; number <= IB_ATTACH_NETDEVS; number++) {
        const NICConf *conf = attach_port_netdev(a, number);

        if (conf && number > node->port_count) {
            error_setg(errp, "netdev%u needs ports=%u", number, number);
            return -1;
        }
        if (conf && !ib_netdev_check(conf, errp)) {
            return -1;
        }
        count += !!conf;
    }
    if (count == 2 &&
        ib_netdev_named(&a->netdevs[0]) == ib_netdev_named(&a->netdevs[1])) {
        error_setg(errp, "netdev and netdev2 must differ");
        return -1;
    }
    if (count == node->port_count && a->switch_dev) {
        error_setg(errp, "no port is left for 'switch': each has a netdev");
        return -1;
    }
    return count;
}

static IbSwitchDevice *attach_find_switch(IbAttachment *a, unsigned needed,
                                          Error **errp)
{
    IbSwitchDevice *s = a->switch_dev ?: ib_builtin_switch(errp);
    unsigned count = 0;

    if (!s) {
        return NULL;
    }
    for (const IbPort *port = ib_switch_free_port(s, 0); port;
         port = ib_switch_free_port(s, port->number)) {
        count++;
    }
    if (count < needed) {
        error_setg(errp, "too many adapters: this one needs %u of the "
                   "InfiniBand switch's %u ports, and %u are free",
                   needed, ib_switch_device_node(s)->port_count, count);
        return NULL;
    }
    return s;
}

static void attach_run_state_changed(void *unused, bool running, RunState state)
{
    if (running) {
        ib_undo_finish(false);
    }
}

bool ib_attach(IbAttachment *a, DeviceState *owner, IbNode *node, Error **errp)
{
    int netdevs = attach_check_netdevs(a, node, errp);
    IbSwitchDevice *s = NULL;

    if (netdevs < 0 || !ib_check_priority(a->priority, errp)) {
        return false;
    }
    if (netdevs < node->port_count) {
        s = attach_find_switch(a, node->port_count - netdevs, errp);
        if (!s) {
            return false;
        }
    }
    if (!ib_check_guids(node, errp) ||
        !ib_debug_attach(node, owner, &a->debug, errp)) {
        return false;
    }

    ib_claim_guids(node);
    qemu_add_vm_change_state_handler(attach_run_state_changed, NULL);
    if (s && !a->switch_dev) {
        IbNode *builtin = ib_switch_device_node(s);

        /* A recording describes only the adapters. */
        builtin->compat = MIN(builtin->compat, node->compat);
    }
    for (unsigned number = 1; number <= node->port_count; number++) {
        IbPort *port = ib_node_port(node, number);
        NICConf *conf = attach_port_netdev(a, number);

        if (!conf) {
            ib_port_connect(port, ib_switch_free_port(s, 0));
            continue;
        }
        ib_netdev_connect(port, conf, &a->options, owner);
        /* Two adapters cabled back to back have no switch to run a manager. */
        if (a->managed) {
            ib_port_manager_add(owner, port, a->priority);
        }
    }
    return true;
}
