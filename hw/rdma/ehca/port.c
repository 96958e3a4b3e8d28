/*
 * Ports as the guest sees them: special QPs, activation and port events
 *
 * The subnet manager configures a port whether or not a driver is loaded.
 * The guest sees it as active only from the event that follows H_DEFINE_AQP1.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/agent/agent.h"
#include "hw/rdma/ib/agent/smp.h"
#include "eq.h"
#include "port.h"
#include "table.h"
#include "trace.h"

/*
 * With nr_ports=-1, ehca_define_sqp does not wait for the port, so receives are
 * posted to QP1 in RESET, and ehca_recover_sqp rings for them again on the
 * port-active event.  The driver counts them wrongly if the event comes while
 * they are being posted; on hardware it came much later.  So the event waits
 * until no such doorbell has come for this long.
 */
#define ACTIVATION_DELAY_MS 200

static IbPort *ehca_ib_port(const EhcaState *s, uint8_t number)
{
    return &s->hca.node.ports[number - 1];
}

const IbPort *ehca_port(const EhcaState *s, uint8_t number)
{
    return ehca_ib_port(s, number);
}

bool ehca_port_was_activated(const EhcaState *s, uint8_t number)
{
    return s->ports[number - 1].activated;
}

bool ehca_port_has_special(const EhcaState *s, uint8_t number, unsigned special)
{
    return s->ports[number - 1].special[special];
}

void ehca_port_clear_qkey_violations(EhcaState *s, uint8_t number)
{
    ehca_ib_port(s, number)->qkey_violations = 0;
}

static void ehca_port_announce(EhcaState *s, uint8_t number)
{
    EhcaPort *port = &s->ports[number - 1];
    bool active = port->special[IB_QPN_GSI] &&
                  !timer_pending(&port->activation) &&
                  ehca_ib_port(s, number)->state == IB_PORT_ACTIVE;

    if (active != port->announced) {
        trace_ehca_port_state(s->index, number, active ? "active" : "down");
        port->announced = active;
        port->activated |= active;
        ehca_adapter_event(s, number, active ? EHCA_EVENT_PORT_ACTIVE :
                                               EHCA_EVENT_PORT_DOWN);
    }
}

static void ehca_port_activate(void *opaque)
{
    EhcaPort *port = opaque;

    ehca_port_announce(port->adapter, port - port->adapter->ports + 1);
}

static void ehca_port_delay_activation(EhcaPort *port)
{
    timer_mod(&port->activation, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) +
                                 ACTIVATION_DELAY_MS * SCALE_MS);
}

void ehca_ports_hold_activation(EhcaState *s)
{
    for (unsigned i = 0; i < s->port_count; i++) {
        if (timer_pending(&s->ports[i].activation)) {
            ehca_port_delay_activation(&s->ports[i]);
        }
    }
}

void ehca_port_changed(IbHca *hca, IbPort *port, unsigned changes)
{
    EhcaState *s = ehca_of(hca);
    bool was_active = s->ports[port->number - 1].announced;

    ehca_port_announce(s, port->number);
    if (!was_active || !s->ports[port->number - 1].announced) {
        return;
    }
    if (changes & (IB_CHANGED_LID | IB_CHANGED_PKEY | IB_CHANGED_GID |
                   IB_CHANGED_SM)) {
        ehca_adapter_event(s, port->number, EHCA_EVENT_PORT_CHANGED);
    }
    if (changes & IB_CHANGED_REREGISTER) {
        ehca_adapter_event(s, port->number, EHCA_EVENT_CLIENT_REREGISTER);
    }
}

IbPortState ehca_port_state(const EhcaState *s, uint8_t number)
{
    IbPortState state = ehca_ib_port(s, number)->state;

    return s->ports[number - 1].announced || state == IB_PORT_DOWN ?
           state : IB_PORT_INIT;
}

static void ehca_port_update_link(EhcaState *s, uint8_t number)
{
    const EhcaPort *port = &s->ports[number - 1];
    bool up = port->cable && !port->shut_down;

    if (up != ehca_ib_port(s, number)->plugged) {
        ib_port_plug(ehca_ib_port(s, number), up);
    }
}

void ehca_port_set_cable(EhcaState *s, uint8_t number, bool in)
{
    s->ports[number - 1].cable = in;
    ehca_port_update_link(s, number);
}

/* Inferred: a shutdown lasts until the next H_DEFINE_AQP1. */
void ehca_port_shut_down(EhcaState *s, uint8_t number)
{
    s->ports[number - 1].shut_down = true;
    ehca_port_update_link(s, number);
}

/* The capability mask of @port, if the guest asks for @mask */
static uint32_t ehca_port_capabilities(const EhcaState *s, const IbPort *port,
                                       uint32_t mask)
{
    return (mask & EHCA_GUEST_CAPABILITIES) |
           (ehca_is_format1(s) ? 0 : IB_CAP_MIGRATION) |
           (port->capabilities & ~(EHCA_GUEST_CAPABILITIES | IB_CAP_MIGRATION));
}

void ehca_port_set_capabilities(EhcaState *s, uint8_t number, uint32_t mask)
{
    IbPort *port = ehca_ib_port(s, number);

    mask = ehca_port_capabilities(s, port, mask);
    if (mask != port->capabilities) {
        ib_port_set_capabilities(port, mask);
    }
}

void ehca_port_define(EhcaState *s, uint8_t number, unsigned special,
                      const EhcaQp *chosen)
{
    EhcaPort *port = &s->ports[number - 1];
    EhcaQp *qp = ehca_writable(s, &chosen->res);

    trace_ehca_port_define(s->index, number, special, qp->res.number);
    port->special[special] = qp->res.number;
    qp->ib.attr.path.port = number;
    if (special == IB_QPN_GSI) {
        qp->ib.is_gsi = true;
        port->shut_down = false;
        ehca_port_delay_activation(port);
        ehca_port_update_link(s, number);
    }
}

int ehca_qp_special(const EhcaState *s, const EhcaQp *qp)
{
    for (unsigned i = 0; i < s->port_count; i++) {
        for (int special = 0; special < 2; special++) {
            if (s->ports[i].special[special] == qp->res.number) {
                return special;
            }
        }
    }
    return -1;
}

static void ehca_port_deactivate(EhcaPort *port)
{
    port->special[IB_QPN_GSI] = 0;
    port->announced = port->activated = false;
    timer_del(&port->activation);
}

void ehca_ports_forget_qp(EhcaState *s, const EhcaQp *qp)
{
    for (EhcaPort *port = s->ports; port < s->ports + s->port_count; port++) {
        if (port->special[IB_QPN_SMI] == qp->res.number) {
            port->special[IB_QPN_SMI] = 0;
        }
        if (port->special[IB_QPN_GSI] == qp->res.number) {
            ehca_port_deactivate(port);
        }
    }
}

void ehca_ports_reset(EhcaState *s)
{
    for (unsigned i = 0; i < EHCA_MAX_PORTS; i++) {
        s->ports[i].special[IB_QPN_SMI] = 0;
        ehca_port_deactivate(&s->ports[i]);
    }
    for (uint8_t number = 1; number <= s->port_count; number++) {
        s->ports[number - 1].shut_down = false;
        ehca_port_update_link(s, number);
        ehca_port_set_capabilities(s, number, 0);
    }
}

void ehca_ports_init(EhcaState *s)
{
    for (unsigned i = 0; i < EHCA_MAX_PORTS; i++) {
        EhcaPort *port = &s->ports[i];

        port->adapter = s;
        timer_init_ns(&port->activation, QEMU_CLOCK_VIRTUAL, ehca_port_activate,
                      port);
        if (i < s->port_count) {
            IbPort *ib = ehca_ib_port(s, i + 1);

            ib->capabilities = ehca_port_capabilities(s, ib, 0);
            ehca_port_set_cable(s, i + 1, port->link_at_start);
        }
    }
}
