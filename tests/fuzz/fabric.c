/*
 * eHCA fuzzers: finding the ports, listening to them and sending to them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/iov.h"
#include "hw/rdma/fabric/switch/internal.h"
#include "hw/rdma/ib/agent/sa-mad.h"
#include "fabric.h"
#include "machine.h"

#define HEADERS_MAX (IB_WIRE_MAX - IB_MAX_PAYLOAD)

static GPtrArray *nodes, *ends, *cabled;

/* The MADs that this input has seen, and the tampering that it has set up */
static struct {
    uint8_t mads[4][IB_MAD_SIZE];
    unsigned heard;
    uint16_t pkey;          /* of its forgeries */

    unsigned skip, count;
    uint16_t attribute;     /* 0 for any packet */
    Edits edits;            /* with none, packets are dropped */
} stranger;

static void overhear(IbTap *tap, const IbPort *port, const IbPacket *pkt)
{
    if (pkt->length == IB_MAD_SIZE) {
        iov_to_buf(pkt->iov, pkt->iov_count, 0,
                   stranger.mads[++stranger.heard % ARRAY_SIZE(stranger.mads)],
                   IB_MAD_SIZE);
    }
}

const uint8_t *any_mad(Input *in)
{
    unsigned age = ONE_OF(in, 0, 0, 0, 0, 0, 1, 2, 3);

    return stranger.mads[(stranger.heard - age) % ARRAY_SIZE(stranger.mads)];
}

static bool pick_victim(const IbPacket *pkt)
{
    uint8_t mad[IB_MAD_SIZE] = { };

    if (!stranger.count) {
        return false;
    }
    iov_to_buf(pkt->iov, pkt->iov_count, 0, mad, MIN(pkt->length, sizeof(mad)));
    if (stranger.attribute &&
        ib_get(mad, IB_MAD_ATTRIBUTE) != stranger.attribute) {
        return false;
    }
    if (stranger.skip) {
        stranger.skip--;
        return false;
    }
    stranger.count--;
    return true;
}

static void link_transmit(IbLinkOps *ops, IbPort *from, const IbPacket *pkt)
{
    /* A switch passes a packet on after this has returned. */
    static uint8_t payload[IB_MAX_PAYLOAD];
    static struct iovec iov = { payload };
    IbPacket altered;

    if (!pick_victim(pkt)) {
        ib_port_arrive(from->peer, pkt);
    } else if (stranger.edits.count) {
        altered = *pkt;
        if (pkt->iov != &iov) {
            iov.iov_len = iov_to_buf(pkt->iov, pkt->iov_count, 0, payload,
                                     pkt->length);
        }
        apply_edits(&stranger.edits, payload, pkt->length);
        altered.iov = &iov;
        altered.iov_count = 1;
        if (!pkt->opaque) {
            /* Else the old bytes would travel on in place of the edits. */
            altered.bytes = NULL;
        }
        ib_port_arrive(from->peer, &altered);
    }
}

void step_tamper(Input *in)
{
    stranger.attribute = ONE_OF(in, 0, IB_ATTR_NODE_INFO, IB_ATTR_SWITCH_INFO,
                                IB_ATTR_PORT_INFO, IB_ATTR_SM_INFO,
                                IB_ATTR_PATH_RECORD, IB_ATTR_MEMBER_RECORD);
    stranger.skip = below(in, 16);
    stranger.count = ONE_OF(in, 1, 1, 2, 8, 64);
    stranger.edits = take_edits(in, IB_SMP_DATA + IB_SMP_DATA_SIZE);
}

static void add_node(IbNode *node)
{
    static IbTap tap = { overhear };
    static IbLinkOps ops = { link_transmit };

    if (g_ptr_array_find(nodes, node, NULL)) {
        return;
    }
    g_ptr_array_add(nodes, node);
    node->hooks.tap = &tap;
    for (IbPort *port = node->ports; port < node->ports + node->port_slots;
         port++) {
        if (ib_port_is_end(port)) {
            g_ptr_array_add(ends, port);
        }
        if (ib_port_is_cabled(port)) {
            g_ptr_array_add(cabled, port);
        }
        /* The RoCE gateway has its own, which hold senders back. */
        if (port->peer && !port->link_ops) {
            ib_port_set_link_ops(port, &ops);
        }
        if (port->peer) {
            add_node(port->peer->node);
        }
    }
}

void fabric_init(void)
{
    nodes = g_ptr_array_new();
    ends = g_ptr_array_new();
    cabled = g_ptr_array_new();
    add_node(ib_switch_device_node(IB_SWITCH(machine_device("sw"))));
    add_node(&adapter->hca.node);
}

void fabric_rewind(void)
{
    stranger = (typeof(stranger)) { .pkey = IB_PKEY_DEFAULT };
}

void fabric_manage(void)
{
    IbSwitchDevice *s = IB_SWITCH(machine_device("sw"));

    for (unsigned number = 1; !s->managed && number <= s->ports; number++) {
        IbPort *port = ib_node_port(&s->sw.node, number);

        s->sw.linear_top = s->sw.linear[number] = number;
        if (port->state != IB_PORT_INIT) {
            continue;
        }
        ib_port_set_state(port, IB_PORT_ACTIVE);
        if (!port->peer->node->ops->is_pipe) {
            port->peer->lid = number;
            ib_port_set_state(port->peer, IB_PORT_ACTIVE);
        }
    }
}

/* The manager of a node, if it is a switch; it need not be running. */
static IbSm *manager_of(unsigned index)
{
    IbNode *node = nodes->pdata[index];

    return node->type == IB_NODE_SWITCH ?
           &container_of(node, IbSwitchDevice, sw.node)->sm : NULL;
}

unsigned managers_settled(void)
{
    unsigned bits = 0;

    for (unsigned i = 0; i < nodes->len; i++) {
        bits |= (manager_of(i) && manager_of(i)->settled) << i;
    }
    return bits;
}

void managers_set_settled(unsigned bits)
{
    for (unsigned i = 0; i < nodes->len; i++) {
        if (manager_of(i)) {
            manager_of(i)->settled = bits >> i & 1;
        }
    }
}

uint16_t forged_pkey(void)
{
    return stranger.pkey;
}

void step_partition(Input *in)
{
    stranger.pkey = ONE_OF(in, 0x8001, 0x8001, 0x0001, 0x8002, 0x8003, 0x7fff,
                           0x8000, IB_PKEY_DEFAULT);
}

IbPort *fabric_port(unsigned index)
{
    return index < cabled->len ? cabled->pdata[index] : NULL;
}

IbPort *any_end(Input *in)
{
    return ends->pdata[below(in, ends->len)];
}

void forge_datagram(Forgery *f, const IbPort *from, IbPort *to, uint32_t qp)
{
    f->to = to;
    f->pkt = (IbPacket) {
        .dlid = to->lid,
        .slid = from->lid,
        .opcode = IB_OPCODE(IB_UD, IB_OP_SEND_ONLY),
        .migrated = true,
        .pkey = stranger.pkey,
        .dest_qp = qp,
        .qkey = IB_QKEY_GSI,
        .src_qp = qp,
    };
    ib_port_gid(from, 0, f->pkt.grh.sgid);
    ib_port_gid(to, 0, f->pkt.grh.dgid);
    memset(f->payload, 0, sizeof(f->payload));
}

size_t flatten_forgery(Input *in, Forgery *f, uint8_t wire[IB_WIRE_MAX])
{
    struct iovec iov = { f->payload, f->pkt.length };
    IbPacket pkt = f->pkt;
    size_t size;

    pkt.iov = &iov;
    pkt.iov_count = 1;
    size = ib_packet_flatten(&pkt, wire, false);
    if (rarely(in)) {
        edit(in, wire, MIN(size, HEADERS_MAX));
    }
    return size;
}

void send_forgery(Input *in, Forgery *f)
{
    uint8_t wire[IB_WIRE_MAX];
    size_t size = flatten_forgery(in, f, wire);
    /* Copy to a buffer of the exact size, so that ASan sees an overread. */
    g_autofree uint8_t *copy = g_memdup2(wire, size);
    IbPort *door = rarely(in) ? fabric_port(below(in, cabled->len)) :
                   f->to->number ? f->to : ib_node_port(f->to->node, 1);
    struct iovec payload;
    IbPacket pkt;

    if (ib_packet_parse(copy, size, &pkt, &payload)) {
        ib_loop_enter();
        ib_port_arrive(door, &pkt);
        ib_loop_leave();
    }
}
