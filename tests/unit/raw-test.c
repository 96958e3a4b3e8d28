/*
 * Nodes with no QP and no agent, which send and take any bytes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/debug.h"
#include "hw/rdma/ib/core/wire.h"
#include "qapi/error.h"
#include "qemu/bswap.h"
#include "medium.h"

#define UNKNOWN_OPCODE  0xc3
#define PACKET_SIZE     (IB_LRH_SIZE + IB_BTH_SIZE + 16 + IB_ICRC_SIZE)
#define WIRE_SIZE       (PACKET_SIZE + IB_VCRC_SIZE)

enum { LID_A = 1, LID_B = 2 };

typedef struct RawNode {
    IbNode node;
    IbPort *port;
    GPtrArray *received;    /* of GBytes, from the LRH to the VCRC */
    bool last_was_opaque;
    bool is_full;
} RawNode;

typedef struct Subnet {
    RawNode *a, *b;
    IbSwitch *sw;           /* the one next to a */
    IbDebug *debug;         /* of that switch */
} Subnet;

static void raw_receive(IbPort *port, const IbPacket *pkt)
{
    RawNode *raw = container_of(port->node, RawNode, node);
    uint8_t bytes[IB_WIRE_MAX];

    g_ptr_array_add(raw->received,
                    g_bytes_new(bytes, ib_packet_flatten(pkt, bytes, true)));
    raw->last_was_opaque = pkt->opaque;
}

static void raw_port_changed(IbPort *port, unsigned changes)
{
    /* The test sets every state itself. */
}

static bool raw_has_room(IbPort *port)
{
    return !container_of(port->node, RawNode, node)->is_full;
}

static void raw_free(void *opaque)
{
    RawNode *raw = opaque;

    ib_node_destroy(&raw->node);
    g_ptr_array_unref(raw->received);
    g_free(raw);
}

static void connect_active(IbPort *a, IbPort *b)
{
    ib_port_connect(a, b);
    ib_port_set_state(a, IB_PORT_ACTIVE);
    ib_port_set_state(b, IB_PORT_ACTIVE);
}

static RawNode *raw_with(IbPort *far, uint16_t lid, const IbNodeOps *ops)
{
    const IbNodeInfo info = {
        .guid = TEST_GUID(lid), .port_count = 1, .mtu = IB_MTU_2048,
        .width = IB_WIDTH_4X, .speed = IB_SPEED_SDR, .description = "raw",
    };
    RawNode *raw = g_new0(RawNode, 1);

    ib_adapter_init(&raw->node, &info, ops);
    g_assert_null(raw->node.agent);
    raw->port = ib_node_port(&raw->node, 1);
    raw->port->lid = lid;
    raw->received =
        g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    fixture_defer(raw_free, raw);
    connect_active(raw->port, far);
    return raw;
}

static RawNode *raw_at(IbPort *far, uint16_t lid, bool takes_opaque)
{
    static const IbNodeOps ops[] = {
        { .receive = raw_receive, .port_changed = raw_port_changed },
        { .receive = raw_receive, .port_changed = raw_port_changed,
          .takes_opaque = true },
    };

    return raw_with(far, lid, &ops[takes_opaque]);
}

/* A node whose port has no LID, like that of an InfiniPath card */
static RawNode *pipe_at(IbPort *far)
{
    static const IbNodeOps ops = {
        .receive = raw_receive, .port_changed = raw_port_changed,
        .takes_opaque = true, .is_pipe = true, .has_room = raw_has_room,
    };

    return raw_with(far, 0, &ops);
}

/* Port 1 leads to LID_A, and port 2 to LID_B. */
static IbSwitch *routed_switch(unsigned number)
{
    IbSwitch *sw = new_switch(TEST_GUID(10 + number), 2);

    sw->linear_top = LID_B;
    sw->linear[LID_A] = 1;
    sw->linear[LID_B] = 2;
    return sw;
}

static void free_debug(void *debug)
{
    ib_debug_free(debug);
}

static IbDebug *new_debug(IbNode *node)
{
    IbDebug *debug = ib_debug_new(node, "test", NULL);

    fixture_defer(free_debug, debug);
    return debug;
}

typedef enum Between { ONE_SWITCH, TWO_SWITCHES, TWO_PROCESSES } Between;

static Subnet make_subnet(Between between, bool b_takes_opaque)
{
    Subnet s = { .sw = routed_switch(0) };
    IbSwitch *last = between == ONE_SWITCH ? s.sw : routed_switch(1);

    if (between == TWO_SWITCHES) {
        connect_active(switch_port(s.sw, 2), switch_port(last, 1));
    } else if (between == TWO_PROCESSES) {
        new_medium(switch_port(s.sw, 2), switch_port(last, 1));
        pump();
        ib_port_set_state(switch_port(s.sw, 2), IB_PORT_ACTIVE);
        ib_port_set_state(switch_port(last, 1), IB_PORT_ACTIVE);
    }
    s.a = raw_at(switch_port(s.sw, 1), LID_A, true);
    s.b = raw_at(switch_port(last, 2), LID_B, b_takes_opaque);
    s.debug = new_debug(&s.sw->node);
    return s;
}

/* From a to b, with an ICRC that is no CRC at all */
static GBytes *unknown_packet(uint8_t fill)
{
    uint8_t wire[WIRE_SIZE] = { 0x00, 0x02 };

    stw_be_p(wire + 2, LID_B);
    stw_be_p(wire + 4, PACKET_SIZE / 4);
    stw_be_p(wire + 6, LID_A);
    memset(wire + IB_LRH_SIZE, fill, PACKET_SIZE - IB_LRH_SIZE);
    wire[IB_LRH_SIZE] = UNKNOWN_OPCODE;
    ib_wire_set_vcrc(wire, sizeof(wire));
    return g_bytes_new(wire, sizeof(wire));
}

static void send_bytes(RawNode *from, GBytes *wire)
{
    struct iovec payload;
    IbPacket pkt;

    g_assert_true(ib_packet_from_wire(g_bytes_get_data(wire, NULL),
                                      g_bytes_get_size(wire), true, &pkt,
                                      &payload));
    ib_loop_enter();
    ib_port_send(from->port, &pkt);
    ib_loop_leave();
}

/* Check that the oldest packet that @raw has received is @wire, and take it. */
static void expect_bytes(RawNode *raw, GBytes *wire)
{
    g_autoptr(GBytes) got = NULL;

    g_assert_cmpuint(raw->received->len, >, 0);
    got = g_ptr_array_steal_index(raw->received, 0);
    g_assert_cmpmem(g_bytes_get_data(got, NULL), g_bytes_get_size(got),
                    g_bytes_get_data(wire, NULL), g_bytes_get_size(wire));
}

static IbFault *add_fault(IbDebug *debug, const char *spec)
{
    return ib_fault_add(debug, spec, &error_abort);
}

/* The capture has exactly @count packets, which are @packets. */
static void assert_captured(const char *path, GBytes *const *packets,
                            unsigned count)
{
    enum { FILE_HEADER = 24, RECORD_HEADERS = 32 };
    const size_t stride = RECORD_HEADERS + WIRE_SIZE;
    g_autofree char *file = NULL;
    size_t size;

    g_assert_true(g_file_get_contents(path, &file, &size, NULL));
    g_assert_cmpuint(size, ==, FILE_HEADER + count * stride);
    for (unsigned i = 0; i < count; i++) {
        g_assert_cmpmem(file + FILE_HEADER + i * stride + RECORD_HEADERS,
                        WIRE_SIZE, g_bytes_get_data(packets[i], NULL),
                        WIRE_SIZE);
    }
}

UNIT_TEST("/raw/unknown-opcode", test_unknown_opcode)
{
    Subnet s = make_subnet(ONE_SWITCH, true);
    g_autoptr(GBytes) first = unknown_packet(1), second = unknown_packet(2);
    g_autofree char *path = NULL;
    const IbCounters *out = &switch_port(s.sw, 2)->counters;
    IbFault *drop, *delay;
    GBytes *expected[3];

    close(g_file_open_tmp(NULL, &path, NULL));
    ib_capture_start(&new_debug(&s.b->node)->capture, &s.b->node, path,
                     &error_abort);
    send_bytes(s.a, first);
    expect_bytes(s.b, first);
    g_assert_true(s.b->last_was_opaque);
    g_assert_cmpuint(out->sent.packets[UNKNOWN_OPCODE], ==, 1);
    g_assert_cmpuint(out->sent.bytes[UNKNOWN_OPCODE], ==, PACKET_SIZE);

    /* The first two faults do not match the packet. */
    add_fault(s.debug, "packet=drop,opcode=0xc2");
    add_fault(s.debug, "packet=drop,port=1");
    drop = add_fault(s.debug, "packet=drop,opcode=0xc3,port=2,count=1");
    send_bytes(s.a, first);
    g_assert_cmpuint(s.b->received->len, ==, 0);
    g_assert_cmpuint(drop->hits, ==, 1);
    g_assert_cmpuint(out->drops[IB_DROP_FAULT], ==, 1);

    delay = add_fault(s.debug, "packet=delay,delay=1ms,count=1");
    send_bytes(s.a, first);
    send_bytes(s.a, second);
    expect_bytes(s.b, second);
    clock_step(SCALE_MS - 1);
    g_assert_cmpuint(s.b->received->len, ==, 0);
    clock_step(1);
    expect_bytes(s.b, first);
    g_assert_cmpuint(delay->hits, ==, 1);

    expected[0] = expected[2] = first;
    expected[1] = second;
    assert_captured(path, expected, ARRAY_SIZE(expected));
    unlink(path);
}

/* The second switch handles a packet only after the first is done with it. */
UNIT_TEST("/raw/duplicate-and-corrupt", test_duplicate_and_corrupt)
{
    Subnet s = make_subnet(TWO_SWITCHES, true);
    g_autoptr(GBytes) wire = unknown_packet(1);
    const uint8_t *sent = g_bytes_get_data(wire, NULL), *got;
    unsigned flipped = 0;

    add_fault(s.debug, "packet=duplicate,count=1");
    send_bytes(s.a, wire);
    expect_bytes(s.b, wire);
    expect_bytes(s.b, wire);

    add_fault(s.debug, "packet=corrupt");
    send_bytes(s.a, wire);
    g_assert_cmpuint(s.b->received->len, ==, 1);
    got = g_bytes_get_data(s.b->received->pdata[0], NULL);
    for (unsigned i = 0; i < PACKET_SIZE; i++) {
        flipped += ctpop8(got[i] ^ sent[i]);
    }
    g_assert_cmpuint(flipped, ==, 1);
}

UNIT_TEST("/raw/full-egress", test_full_egress)
{
    Subnet s = make_subnet(ONE_SWITCH, true);
    g_autoptr(GBytes) wire = unknown_packet(1);

    add_fault(s.debug, "packet=delay");
    for (unsigned i = 0; i < 1100; i++) {
        send_bytes(s.a, wire);
    }
    clock_step(2 * SCALE_MS);
    g_assert_cmpuint(s.b->received->len, ==, 1025);
    g_assert_cmpuint(switch_port(s.sw, 2)->counters.drops[IB_DROP_QUEUE_FULL],
                     ==, 75);
}

static GBytes *datagram_bytes(const IbPort *from, bool good_icrc)
{
    IbPacket pkt = datagram(from, LID_B, 100);
    uint8_t wire[IB_WIRE_MAX];
    size_t size = ib_packet_flatten(&pkt, wire, true);

    wire[size - IB_VCRC_SIZE - 1] ^= !good_icrc;
    ib_wire_set_vcrc(wire, size);
    return g_bytes_new(wire, size);
}

UNIT_TEST("/raw/bad-icrc", test_bad_icrc)
{
    for (unsigned variant = 0; variant < 6; variant++) {
        bool takes_opaque = variant % 2;
        Subnet s = make_subnet(variant / 2, takes_opaque);
        g_autoptr(GBytes) good = datagram_bytes(s.a->port, true);
        g_autoptr(GBytes) bad = datagram_bytes(s.a->port, false);

        /* The packets keep their bytes in a queue too. */
        add_fault(s.debug, "packet=delay,delay=1us");
        send_bytes(s.a, bad);
        clock_step(SCALE_US);
        pump();
        g_assert_cmpuint(s.b->port->counters.drops[IB_DROP_MALFORMED], ==,
                         !takes_opaque);
        if (takes_opaque) {
            expect_bytes(s.b, bad);
            g_assert_true(s.b->last_was_opaque);
        }
        send_bytes(s.a, good);
        clock_step(SCALE_US);
        pump();
        expect_bytes(s.b, good);
        g_assert_false(s.b->last_was_opaque);
        fixture_clear();
    }
}

UNIT_TEST("/raw/lrh-alone", test_lrh_alone)
{
    Subnet s = make_subnet(ONE_SWITCH, true);
    uint8_t wire[IB_LRH_SIZE + IB_VCRC_SIZE] = { 0, 0, 0, LID_B, 0, 2 };
    g_autoptr(GBytes) bytes = NULL;
    struct iovec payload;
    IbPacket pkt;

    g_assert_false(ib_packet_from_wire(wire, sizeof(wire), true, &pkt,
                                       &payload));
    ib_wire_set_vcrc(wire, sizeof(wire));
    bytes = g_bytes_new(wire, sizeof(wire));
    send_bytes(s.a, bytes);
    expect_bytes(s.b, bytes);
    g_assert_cmpuint(s.b->port->counters.received.packets[IB_OPCODE_NONE], ==,
                     1);

    /* The packet's size now differs from the LRH's packet length. */
    wire[5]++;
    g_assert_false(ib_packet_from_wire(wire, sizeof(wire), false, &pkt,
                                       &payload));
}

/* No agent answers for the node, so its driver would have to. */
UNIT_TEST("/raw/smp", test_smp)
{
    Subnet s = make_subnet(ONE_SWITCH, true);
    IbPacket smp = datagram(s.a->port, LID_B, IB_MAD_SIZE);
    IbFault *data = add_fault(s.debug, "packet=drop");
    IbFault *management = add_fault(s.debug,
                                    "packet=drop,traffic=management,nth=2");

    smp.vl = IB_VL_MANAGEMENT;
    smp.dest_qp = IB_QPN_SMI;
    for (unsigned i = 0; i < 3; i++) {
        ib_port_send(s.a->port, &smp);
    }
    settle();
    g_assert_cmpuint(s.b->received->len, ==, 2);
    g_assert_cmpuint(s.a->received->len, ==, 0);
    g_assert_cmpuint(data->matches, ==, 0);
    g_assert_cmpuint(management->hits, ==, 1);
}

UNIT_TEST("/raw/pipe-has-no-addresses", test_pipe_addresses)
{
    IbSwitch *sw = routed_switch(0);
    RawNode *a = raw_at(switch_port(sw, 1), LID_A, true);
    RawNode *pipe = pipe_at(switch_port(sw, 2));
    g_autoptr(GBytes) bytes = unknown_packet(1);
    IbPacket multicast = datagram(a->port, IB_LID_MULTICAST, 8);

    g_assert_cmphex(pipe->port->guids[0], ==, pipe->node.guid);
    g_assert_cmphex(a->port->guids[0], ==, a->node.guid + 1);
    send_bytes(a, bytes);
    expect_bytes(pipe, bytes);

    ib_port_send(a->port, &multicast);
    ib_port_send(pipe->port, &multicast);
    g_assert_cmpuint(a->received->len, ==, 1);
    g_assert_cmpuint(pipe->received->len, ==, 0);
}

UNIT_TEST("/raw/full-node-holds-its-senders", test_full_node)
{
    IbSwitch *near = routed_switch(0), *far = routed_switch(1);
    RawNode *a = raw_at(switch_port(near, 1), LID_A, true);
    RawNode *pipe = pipe_at(switch_port(far, 2));

    connect_active(switch_port(near, 2), switch_port(far, 1));
    for (int full = 0; full < 2; full++) {
        pipe->is_full = full;
        g_assert_cmpint(ib_port_request_room(a->port, LID_B), ==, !full);
        g_assert_cmpint(ib_port_can_take(pipe->port, LID_B), ==, !full);
        g_assert_cmpint(ib_port_can_take(switch_port(far, 1), LID_B), ==,
                        !full);
        g_assert_true(ib_port_request_room(pipe->port, LID_A));
    }

    /* A packet that would be dropped on its way does not wait. */
    g_assert_true(ib_port_request_room(a->port, LID_B + 1));
    ib_port_plug(pipe->port, false);
    g_assert_true(ib_port_request_room(a->port, LID_B));
}
