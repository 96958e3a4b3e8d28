/*
 * Cables, and the physical and logical states of their ports
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/host-utils.h"
#include "hw/rdma/ib/trace.h"
#include "core.h"

void ib_port_notify(IbPort *port, unsigned changes)
{
    if (!changes) {
        return;
    }
    port->node->ops->port_changed(port, changes);
    if (port->node->agent_ops) {
        port->node->agent_ops->port_changed(port, changes);
    }
    /* A sender that waits for room may now have to drop its packet instead. */
    ib_loop_unblock();
}

void ib_port_set_state(IbPort *port, IbPortState state)
{
    static const char *const names[] = {
        [IB_PORT_DOWN] = "down",
        [IB_PORT_INIT] = "init",
        [IB_PORT_ARMED] = "armed",
        [IB_PORT_ACTIVE] = "active",
    };
    bool link = state == IB_PORT_DOWN || port->state == IB_PORT_DOWN;

    if (port->state == state) {
        return;
    }
    port->state = state;
    port->counters.link_downs += state == IB_PORT_DOWN;
    trace_ib_port_state(port->node->guid, port->number, names[state],
                        port->lid);
    ib_port_event(port, IB_PORT_EVENT_STATE, names[state], NULL);
    ib_port_notify(port, IB_CHANGED_STATE | (link ? IB_CHANGED_LINK : 0));
}

bool ib_phys_can_link(IbPhysState a, IbPhysState b)
{
    return (a == IB_PHYS_POLLING && b <= IB_PHYS_POLLING) ||
           (b == IB_PHYS_POLLING && a <= IB_PHYS_POLLING);
}

static void ib_link_set_rate(IbPort *port, uint8_t widths, uint8_t speeds)
{
    port->width = pow2floor(widths);
    port->speed = pow2floor(speeds);
    port->phys_state = IB_PHYS_LINK_UP;
}

void ib_port_gain_link(IbPort *port, uint8_t widths, uint8_t speeds)
{
    ib_link_set_rate(port, widths, speeds);
    ib_port_set_state(port, IB_PORT_INIT);
}

/* Try to bring the link up; called after any change to a port that is down. */
static void ib_link_train(IbPort *a)
{
    IbPort *b = a->peer;
    uint8_t widths, speeds;

    if (a->link_ops && a->link_ops->retrain) {
        a->link_ops->retrain(a->link_ops);
    }
    if (!b || !a->plugged || !b->plugged ||
        !ib_phys_can_link(a->phys_state, b->phys_state)) {
        return;
    }
    widths = a->width_enabled & b->width_enabled;
    speeds = a->speed_enabled & b->speed_enabled;
    if (widths && speeds) {
        ib_link_set_rate(b, widths, speeds);
        ib_port_gain_link(a, widths, speeds);
        ib_port_set_state(b, IB_PORT_INIT);
    }
}

void ib_port_lose_link(IbPort *port)
{
    if (port && port->phys_state == IB_PHYS_LINK_UP) {
        port->phys_state = port->down_default;
        ib_port_set_state(port, IB_PORT_DOWN);
    }
}

void ib_port_retrain(IbPort *port, IbPhysState phys_state)
{
    if (!port->number) {
        /* The link to a switch's own port is internal, and always there. */
        ib_port_set_state(port, IB_PORT_INIT);
        return;
    }
    ib_port_lose_link(port);
    ib_port_lose_link(port->peer);
    port->phys_state = phys_state;
    ib_link_train(port);
}

void ib_port_plug(IbPort *port, bool plugged)
{
    if (port->plugged == plugged) {
        return;
    }
    port->plugged = plugged;
    if (!plugged) {
        ib_port_lose_link(port);
        ib_port_lose_link(port->peer);
    }
    ib_link_train(port);
}

void ib_port_connect(IbPort *a, IbPort *b)
{
    assert(a != b && a->number && b->number && !a->peer && !b->peer);
    a->peer = b;
    b->peer = a;
    ib_link_train(a);
}

void ib_port_disconnect(IbPort *port)
{
    IbPort *peer = port->peer;

    ib_port_set_link_ops(port, NULL);
    if (peer) {
        port->peer = peer->peer = NULL;
        if (peer->node != port->node) {
            ib_port_lose_link(peer);
        }
    }
}
