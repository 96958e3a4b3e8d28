/*
 * What faults do, other than those of hcalls
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/cq.h"
#include "hw/rdma/ehca/eq.h"
#include "hw/rdma/ehca/port.h"
#include "hw/rdma/ehca/qp.h"
#include "hw/rdma/ehca/spapr.h"
#include "hw/rdma/ehca/table.h"

#define DEFAULT_IRQ_DELAY       (10 * SCALE_MS)
#define DEFAULT_PACKET_DELAY    (1 * SCALE_MS)
#define DEFAULT_FLAP            (100 * SCALE_MS)

/* The one that the fault names, else that of its hcall, else the first */
static void *subject(const EhcaFault *fault, const EhcaTerms *facts,
                     EhcaKey key, EhcaKind kind)
{
    int64_t number = ehca_get(&fault->terms, key, ehca_get(facts, key, 0));

    return number ? ehca_find(fault->adapter, kind, number) :
                    ehca_find_next(fault->adapter, kind, NULL);
}

static uint8_t port_of(const EhcaFault *fault, const EhcaTerms *facts)
{
    int64_t port = ehca_get(facts, FAULT_PORT, 1);

    return ehca_get(&fault->terms, FAULT_PORT,
                    port >= 1 && port <= fault->adapter->port_count ? port : 1);
}

static bool raise_event(EhcaFault *fault, const EhcaTerms *facts)
{
    EhcaState *s = fault->adapter;
    EhcaEvent event = fault->terms.value[FAULT_EVENT];
    void *res;

    switch (ehca_event_subject(event)) {
    case EHCA_SUBJECT_QP:
        res = subject(fault, facts, FAULT_QP, EHCA_QP);
        if (res) {
            ehca_qp_inject(s, res, event);
        }
        return res;
    case EHCA_SUBJECT_CQ:
        res = subject(fault, facts, FAULT_CQ, EHCA_CQ);
        if (res) {
            ehca_cq_inject(s, res, event);
        }
        return res;
    case EHCA_SUBJECT_PORT:
        return ehca_adapter_event(s, port_of(fault, facts), event);
    default:
        return ehca_adapter_event(s, 0, event);
    }
}

static bool spurious_irq(EhcaFault *fault, const EhcaTerms *facts)
{
    const EhcaTerms *t = &fault->terms;
    int64_t number = ehca_get(t, FAULT_EQ, ehca_get(facts, FAULT_EQ, 0));
    bool neq = ehca_get(t, FAULT_TYPE, EHCA_EQ) == FAULT_TYPE_NEQ;
    const EhcaEq *eq;

    EHCA_FOREACH(eq, fault->adapter, EHCA_EQ) {
        if (number ? eq->res.number == number : eq->notification == neq) {
            ehca_irq_pulse(eq->irq);
            return true;
        }
    }
    return false;
}

static void end_after(EhcaFault *fault, int64_t otherwise)
{
    timer_mod_anticipate(&fault->end, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) +
                         ehca_get(&fault->terms, FAULT_DELAY, otherwise));
}

static bool pull_cable(EhcaFault *fault, const EhcaTerms *facts)
{
    uint8_t port = port_of(fault, facts);

    if (!fault->adapter->ports[port - 1].cable || fault->flapped_port) {
        return false;
    }
    ehca_port_set_cable(fault->adapter, port, false);
    if (fault->terms.value[FAULT_LINK] == LINK_FLAP) {
        fault->flapped_port = port;
        end_after(fault, DEFAULT_FLAP);
    }
    return true;
}

/* Inferred.  It waits for a driver to see it, and lasts until a reset. */
static bool fail_adapter(EhcaState *s)
{
    EhcaQp *qp;

    if (s->failed ||
        !ehca_adapter_event(s, 0, EHCA_EVENT_ADAPTER_MALFUNCTION)) {
        return false;
    }
    s->failed = true;
    EHCA_FOREACH(qp, s, EHCA_QP) {
        ehca_qp_inject(s, qp, EHCA_EVENT_QP_ERROR);
    }
    for (uint8_t port = 1; port <= s->port_count; port++) {
        ehca_port_shut_down(s, port);
    }
    return true;
}

bool ehca_fault_act(EhcaFault *fault, const EhcaTerms *facts)
{
    switch (fault->kind) {
    case FAULT_EVENT:
        return raise_event(fault, facts);
    case FAULT_IRQ:
        return spurious_irq(fault, facts);
    case FAULT_LINK:
        return pull_cable(fault, facts);
    default:
        return fail_adapter(fault->adapter);
    }
}

void ehca_fault_end(void *opaque)
{
    EhcaFault *fault = opaque;
    EhcaEq *eq;

    if (fault->flapped_port) {
        ehca_port_set_cable(fault->adapter, fault->flapped_port, true);
        fault->flapped_port = 0;
    }
    EHCA_FOREACH(eq, fault->adapter, EHCA_EQ) {
        if (eq->late_fault == fault->id) {
            eq->late_fault = 0;
            ehca_irq_pulse(eq->irq);
        }
    }
}

/* Interrupts that are late together come as one. */
bool ehca_fault_holds_irq(EhcaState *s, EhcaEq *eq)
{
    EhcaTerms facts = { };
    EhcaFault *fault;

    ehca_describe_resource(&facts, &eq->res);
    fault = ehca_fault_strike(s, FAULT_IRQ, &facts);
    if (fault && fault->terms.value[FAULT_IRQ] == IRQ_LATE) {
        eq->late_fault = fault->id;
        end_after(fault, DEFAULT_IRQ_DELAY);
    }
    return fault;
}

static const EhcaTerms *strike_cqe(EhcaQp *qp, int moment, IbWrOpcode opcode)
{
    bool receive = opcode >= IB_WR_RECEIVE;
    EhcaTerms facts = { };
    EhcaFault *fault;

    ehca_describe_resource(&facts, &qp->res);
    ehca_put(&facts, FAULT_CQE, moment);
    ehca_put(&facts, FAULT_CQ, receive ? qp->rq.cq : qp->sq.cq);
    ehca_put(&facts, FAULT_QUEUE, receive ? QUEUE_RECEIVE : QUEUE_SEND);
    ehca_put(&facts, FAULT_OPCODE, opcode);
    fault = ehca_fault_strike(ehca_of(qp->ib.hca), FAULT_CQE, &facts);
    return fault ? &fault->terms : NULL;
}

/* The request really fails, so that the QP's state agrees with its CQE. */
void ehca_fault_request(EhcaQp *qp, IbWorkRequest *req)
{
    const EhcaTerms *t;

    if (req->status || qp->ib.attr.state == IB_QP_ERR) {
        return;
    }
    t = strike_cqe(qp, CQE_ERROR, req->opcode);
    if (t) {
        req->status = ehca_get(t, FAULT_STATUS, IB_WC_LOCAL_PROTECTION);
        qp->explained = true;
    }
}

unsigned ehca_fault_cqe(EhcaQp *qp, IbWrOpcode opcode, EhcaCqe *cqe)
{
    const EhcaTerms *t = strike_cqe(qp, CQE_ALTER, opcode);

    if (t && t->value[FAULT_CQE] == CQE_ALTER) {
        stn_be_p((char *)cqe + t->value[FAULT_SET] % FAULT_SET_SIZE,
                 t->value[FAULT_SET] / FAULT_SET_SIZE, t->value[FAULT_VALUE]);
    }
    return t && t->value[FAULT_CQE] == CQE_DUPLICATE ? 2 : 1;
}

IbPacketFault ehca_fault_packet(IbPort *port, const IbPacket *pkt,
                                int64_t *delay)
{
    EhcaState *s = container_of(port->node, EhcaState, hca.node);
    const EhcaResource *qp = ehca_find(s, EHCA_QP, pkt->origin);
    const EhcaFault *fault = NULL;

    if (s->faults.count && qp) {
        EhcaTerms facts = { };

        ehca_describe_resource(&facts, qp);
        ehca_put(&facts, FAULT_OPCODE, IB_OPCODE_OPERATION(pkt->opcode));
        fault = ehca_fault_strike(s, FAULT_PACKET, &facts);
    }
    if (!fault) {
        return IB_PACKET_FAULT_NONE;
    }
    *delay = ehca_get(&fault->terms, FAULT_DELAY, DEFAULT_PACKET_DELAY);
    return fault->terms.value[FAULT_PACKET];
}
