/*
 * The faults of every node: of the packets that leave it, and of its cables
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/debug.h"

#define DEFAULT_PACKET_DELAY    (1 * SCALE_MS)
#define DEFAULT_FLAP            (100 * SCALE_MS)

/* Flags.  A MAD that a QP sends, or that a switch forwards, has both. */
enum { TRAFFIC_DATA = 1, TRAFFIC_MANAGEMENT = 2 };

/* An opcode given by name is this plus an operation, and fits any service. */
#define ANY_SERVICE 0x100

enum { LINK_DOWN, LINK_FLAP };

static void ib_packet_fault_add_opcodes(GArray *words)
{
    for (IbOperation op = 0; op < IB_OP_COUNT; op++) {
        ib_fault_add_word(words, ANY_SERVICE | op, ib_operations[op].name);
    }
}

static bool ib_packet_fault_parse_opcode(const char *text, int64_t *value,
                                         Error **errp)
{
    uint64_t number;

    if (!ib_fault_read_number(text, &number) || number > UINT8_MAX) {
        return false;
    }
    *value = number;
    return true;
}

static const IbFaultParam packet_param = {
    "packet",
    .words = IB_NAMES({ IB_PACKET_FAULT_DROP, "drop" },
                      { IB_PACKET_FAULT_DELAY, "delay" },
                      { IB_PACKET_FAULT_DUPLICATE, "duplicate" },
                      { IB_PACKET_FAULT_CORRUPT, "corrupt" }),
};
const IbFaultParam ib_fault_opcode = {
    "opcode",
    .add_words = ib_packet_fault_add_opcodes,
    .parse = ib_packet_fault_parse_opcode,
};
const IbFaultParam ib_fault_traffic = {
    "traffic",
    .words = IB_NAMES({ TRAFFIC_DATA, "data" },
                      { TRAFFIC_MANAGEMENT, "management" },
                      { TRAFFIC_DATA | TRAFFIC_MANAGEMENT, "all" }),
};
static const IbFaultParam link_param = {
    "link", .words = IB_NAMES({ LINK_DOWN, "down" }, { LINK_FLAP, "flap" }),
};

static int64_t ib_packet_traffic(const IbPacket *pkt)
{
    if (pkt->vl == IB_VL_MANAGEMENT || pkt->origin == IB_ORIGIN_AGENT) {
        return TRAFFIC_MANAGEMENT;
    }
    if (ib_opcode_flags(pkt->opcode) & IB_HAS_DETH &&
        (pkt->dest_qp == IB_QPN_GSI || pkt->src_qp == IB_QPN_GSI)) {
        return TRAFFIC_DATA | TRAFFIC_MANAGEMENT;
    }
    return TRAFFIC_DATA;
}

void ib_fault_describe_packet(IbFaultValues *context, const IbPacket *pkt)
{
    ib_fault_put(context, &ib_fault_opcode, pkt->opcode);
    ib_fault_put(context, &ib_fault_traffic, ib_packet_traffic(pkt));
}

bool ib_packet_fault_applies(const IbFault *fault,
                             const IbFaultValues *context)
{
    int64_t opcode = ib_fault_get(context, &ib_fault_opcode, 0);
    int64_t wanted = ib_fault_get(&fault->params, &ib_fault_opcode, opcode);

    if (wanted & ANY_SERVICE && ib_opcode_flags(opcode)) {
        opcode = ANY_SERVICE | IB_OPCODE_OPERATION(opcode);
    }
    return opcode == wanted &&
           (ib_fault_get(&fault->params, &ib_fault_traffic, TRAFFIC_DATA) &
            ib_fault_get(context, &ib_fault_traffic, 0));
}

static IbPacketFault ib_packet_fault_at_egress(IbPort *port,
                                               const IbPacket *pkt,
                                               int64_t *delay)
{
    IbFaultValues context = { };
    const IbFault *fault;

    ib_fault_put(&context, &ib_fault_port, port->number);
    ib_fault_put(&context, &ib_fault_qp, pkt->origin);
    ib_fault_describe_packet(&context, pkt);
    fault = ib_fault_match(port->node->hooks.debug, &packet_param, &context);
    if (!fault) {
        return IB_PACKET_FAULT_NONE;
    }
    *delay = ib_fault_get(&fault->params, &ib_fault_delay,
                          DEFAULT_PACKET_DELAY);
    return fault->what;
}

static bool ib_link_fault_act(IbFault *fault, const IbFaultValues *context)
{
    uint8_t port = ib_fault_port_of(fault, context);

    if (!ib_debug_has_cable(fault->debug, port) || fault->flapped_port) {
        return false;
    }
    ib_debug_set_cable(fault->debug, port, false);
    if (fault->what == LINK_FLAP) {
        fault->flapped_port = port;
        ib_fault_end_after(fault, DEFAULT_FLAP);
    }
    return true;
}

static void ib_link_fault_end(IbFault *fault)
{
    if (fault->flapped_port) {
        ib_debug_set_cable(fault->debug, fault->flapped_port, true);
        fault->flapped_port = 0;
    }
}

void ib_faults_cancel_flap(IbDebug *debug, uint8_t port)
{
    if (ib_node_is_format1(debug->node)) {
        return;
    }
    for (uint32_t i = 0; i < debug->faults.count; i++) {
        IbFault *fault = debug->faults.list[i];

        if (fault->flapped_port == port) {
            fault->flapped_port = 0;
            timer_del(&fault->end);
        }
    }
}

const IbFaultKind ib_link_fault_kinds[] = {
    {
        &packet_param,
        IB_PACKET_FAULT_DELAY,
        IB_FAULT_PARAMS(&ib_fault_delay, &ib_fault_qp, &ib_fault_port,
                        &ib_fault_opcode, &ib_fault_traffic),
        .applies = ib_packet_fault_applies,
        .at_egress = ib_packet_fault_at_egress,
    },
    {
        &packet_param,
        IB_FAULT_ANY,
        IB_FAULT_PARAMS(&ib_fault_qp, &ib_fault_port, &ib_fault_opcode,
                        &ib_fault_traffic),
        .applies = ib_packet_fault_applies,
        .at_egress = ib_packet_fault_at_egress,
    },
    {
        &link_param,
        LINK_DOWN,
        IB_FAULT_PARAMS(&ib_fault_port),
        .act = ib_link_fault_act,
    },
    {
        &link_param,
        LINK_FLAP,
        IB_FAULT_PARAMS(&ib_fault_delay, &ib_fault_port),
        .act = ib_link_fault_act,
        .end = ib_link_fault_end,
    },
    {}
};
