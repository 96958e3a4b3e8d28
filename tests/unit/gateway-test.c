/*
 * The gateway on its subnet: joins, paths, queues, tables and snapshots
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "gateway-rig.h"

#define MS(n) ((int64_t)(n) * SCALE_MS)

static void assert_request(Output out, Bytes header, Bytes record)
{
    g_assert_cmpuint(out.pkt.dlid, ==, SA_LID);
    g_assert_cmphex(out.pkt.qkey, ==, 0x80010000);
    g_assert_cmpuint(out.pkt.src_qp, ==, 1);
    memset(out.data.at + 8, 0, 8);
    assert_bytes(out.data, slice(join(header, record), 0, 256));
}

UNIT_TEST("/gateway/join", gateway_join)
{
    Rig *r = rig_active();
    Output request = take(&r->mads);

    assert_request(request,
                   hex("01 03 02 02 %024x 0038 %060x 0000000000010083", 0, 0),
                   hex(BROADCAST_GID GATEWAY_GID "%016x ffff %012x 01", 0, 0));
    from_ethernet(r, host_answers());
    arrive(r, broadcast(0), guest_asks(0));
    assert_dropped(r, IB_GATEWAY_NOT_JOINED, 2);

    from_sa(r, join_answer(request.data, IB_MTU_2048));
    g_assert_true(r->gw.group.joined);
    settle();
}

UNIT_TEST("/gateway/join-retries", gateway_join_retries)
{
    static const int waits[] = { 100, 200, 400, 800, 1600, 3200, 6400, 6400 };
    Rig *r = rig_active();
    Bytes first = take(&r->mads).data;

    for (unsigned i = 0; i < ARRAY_SIZE(waits); i++) {
        clock_step(MS(waits[i] - 1));
        assert_quiet(r);
        clock_step(MS(1) + SCALE_US);
        assert_bytes(take(&r->mads).data, first);
    }
    from_sa(r, join_answer(first, IB_MTU_2048));
    g_assert_true(r->gw.group.joined);
}

UNIT_TEST("/gateway/wrong-answers", gateway_wrong_answers)
{
    static const struct {
        unsigned at;
        uint8_t value;
    } faults[] = {
        { 1, 0x04 }, { 3, 0x01 }, { 4, 0x02 }, { 5, 0x01 }, { 8, 1 },
        { 17, 0x35 }, { 56 + 36, 0x00 }, { 56 + 38, 0x80 }, { 56 + 38, 0x86 },
    };
    Rig *r = rig_active();
    Bytes answer = join_answer(take(&r->mads).data, IB_MTU_2048);
    IbPacket stranger = sa_packet();

    for (unsigned i = 0; i < ARRAY_SIZE(faults); i++) {
        Bytes wrong = answer;

        wrong.at[faults[i].at] = faults[i].value;
        from_sa(r, wrong);
        g_assert_false(r->gw.group.joined);
    }
    from_sa(r, slice(answer, 0, 255));
    stranger.slid = GUEST_LID;
    arrive(r, stranger, answer);
    g_assert_false(r->gw.group.joined);

    clock_step(MS(100));
    from_sa(r, join_answer(take(&r->mads).data, IB_MTU_2048));
    g_assert_true(r->gw.group.joined);
}

UNIT_TEST("/gateway/reregister", gateway_reregister)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    Bytes ip = sized_packet(false, 100, 0), request;

    manage(r, IB_PI_REREGISTER, 1);
    request = take(&r->mads).data;
    g_assert_cmphex(request.at[17], ==, 0x38);

    /* Traffic goes on meanwhile, but by a new path. */
    host_sends(r, ip);
    from_sa(r, path_answer(take(&r->mads).data, 77));
    g_assert_cmpuint(take(&r->packets).pkt.dlid, ==, 77);
    from_sa(r, join_answer(request, IB_MTU_2048));
    assert_quiet(r);
    settle();
}

UNIT_TEST("/gateway/cable-pull", gateway_cable_pull)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    Bytes ip = sized_packet(false, 100, 0);

    r->link_full = true;
    host_sends(r, ip);
    ib_port_plug(r->subnet->port, false);
    host_sends(r, ip);
    assert_dropped(r, IB_GATEWAY_NOT_JOINED, 2);
    settle();

    r->link_full = false;
    ib_port_plug(r->subnet->port, true);
    activate(r);
    from_sa(r, join_answer(take(&r->mads).data, IB_MTU_2048));
    host_sends(r, ip);
    from_sa(r, path_answer(take(&r->mads).data, GUEST_LID));
    assert_bytes(guest_gets(r), ip);
}

static Rig *rig_without_path(void)
{
    Rig *r = rig_joined(IB_MTU_2048);

    arrive(r, broadcast(0), guest_asks(0));
    take(&r->frames);
    return r;
}

UNIT_TEST("/gateway/path", gateway_path)
{
    Rig *r = rig_without_path();
    Output request;

    for (unsigned i = 0; i < IB_GATEWAY_WAITING + 3; i++) {
        host_sends(r, sized_packet(false, 100 + i, 0));
    }
    request = take(&r->mads);
    assert_request(request,
                   hex("01 03 02 01 %024x 0035 %060x 000000000000200c", 0, 0),
                   hex("%016x" GUEST_GID GATEWAY_GID "%020x ffff", 0, 0));
    assert_dropped(r, IB_GATEWAY_NO_PATH, 3);

    /* A broadcast does not wait behind the queued frames. */
    from_ethernet(r, join(hex(ALL_MACS HOST_MAC "0800"),
                          sized_packet(false, 50, 0)));
    g_assert_cmphex(take(&r->packets).pkt.dlid, ==, GROUP_LID);

    from_sa(r, path_answer(request.data, GUEST_LID));
    for (unsigned i = 0; i < IB_GATEWAY_WAITING; i++) {
        assert_bytes(guest_gets(r), sized_packet(false, 100 + i, 0));
    }
    assert_quiet(r);
    settle();
}

UNIT_TEST("/gateway/no-path", gateway_no_path)
{
    Rig *r = rig_without_path();
    Bytes refusal;

    from_ethernet(r, host_answers());
    clock_step(MS(3101));
    for (unsigned i = 0; i < 5; i++) {
        take(&r->mads);
    }
    assert_dropped(r, IB_GATEWAY_NO_PATH, 1);
    settle();

    from_ethernet(r, host_answers());
    refusal = path_answer(take(&r->mads).data, GUEST_LID);
    refusal.at[4] = 3;
    from_sa(r, refusal);
    from_ethernet(r, host_answers());
    from_sa(r, path_answer(take(&r->mads).data, GROUP_LID));
    assert_dropped(r, IB_GATEWAY_NO_PATH, 2);
    settle();
}

UNIT_TEST("/gateway/full-link", gateway_full_link)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    unsigned count = 0;

    r->link_full = true;
    while (ib_gateway_has_room(&r->gw)) {
        r->room_calls = 0;
        host_sends(r, sized_packet(false, 100 + count++, 0));
    }
    g_assert_cmpuint(r->room_calls, ==, 0);
    assert_quiet(r);
    settle();

    /* An Ethernet that ignores back pressure loses what exceeds the queue. */
    while (count < IB_GATEWAY_QUEUE + 5) {
        host_sends(r, sized_packet(false, 100 + count++, 0));
    }
    assert_dropped(r, IB_GATEWAY_QUEUE_FULL, 5);

    r->link_full = false;
    ib_loop_unblock();
    settle();
    g_assert_cmpuint(r->room_calls, >, 0);
    for (unsigned i = 0; i < IB_GATEWAY_QUEUE; i++) {
        assert_bytes(guest_gets(r), sized_packet(false, 100 + i, 0));
    }
    assert_quiet(r);
}

UNIT_TEST("/gateway/full-ethernet", gateway_full_ethernet)
{
    Rig *r = rig_acquainted(IB_MTU_2048);

    r->ethernet_full = true;
    for (unsigned i = 0; i < 1 + IB_GATEWAY_QUEUE + 5; i++) {
        guest_sends(r, sized_packet(true, 100 + i, 0));
    }
    assert_bytes(host_gets(r), sized_packet(true, 100, 0));
    assert_dropped(r, IB_GATEWAY_QUEUE_FULL, 5);

    r->ethernet_full = false;
    ib_gateway_resume(&r->gw);
    settle();
    for (unsigned i = 1; i <= IB_GATEWAY_QUEUE; i++) {
        assert_bytes(host_gets(r), sized_packet(true, 100 + i, 0));
    }
    assert_quiet(r);
}

static Bytes mac_of_guest(Rig *r, unsigned guest)
{
    arrive(r, broadcast(guest), guest_asks(guest));
    return slice(take(&r->frames).data, 6, 6);
}

UNIT_TEST("/gateway/full-table", gateway_full_table)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    Bytes ip = sized_packet(true, 100, 0), first = mac_of_guest(r, 1);

    for (unsigned i = 2; i <= IB_GATEWAY_STATIONS; i++) {
        mac_of_guest(r, i);
        guest_sends(r, ip);
        assert_bytes(host_gets(r), ip);
    }
    arrive(r, unicast(1, HOST_QPN), join(hex("08000000"), ip));
    assert_dropped(r, IB_GATEWAY_UNKNOWN_SOURCE, 1);
    assert_bytes(mac_of_guest(r, 1), first);
}

UNIT_TEST("/gateway/address-clash", gateway_address_clash)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    Bytes ip = sized_packet(true, 100, 0);
    IbPacket pkt = broadcast(1);

    stq_be_p(pkt.grh.sgid + 8, 0x00000a0100025500ULL);
    arrive(r, pkt, join(hex("08000000"), ip));
    assert_bytes(slice(take(&r->frames).data, 6, 6), hex("021b00025f02"));

    from_ethernet(r, join(hex(ALL_MACS "52550a8d00fe 0800"), ip));
    g_assert_cmphex(take(&r->packets).pkt.src_qp, ==, HOST_QPN + 1);
}

UNIT_TEST("/gateway/neighbour-moves", gateway_neighbour_moves)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    IbPacket pkt = broadcast(0);
    Output out;

    pkt.slid = 99;
    pkt.src_qp = 0x50;
    arrive(r, pkt, guest_asks(0));
    assert_bytes(slice(take(&r->frames).data, 6, 6), hex(GUEST_MAC));
    from_ethernet(r, host_answers());
    from_sa(r, path_answer(take(&r->mads).data, 99));
    out = take(&r->packets);
    g_assert_cmpuint(out.pkt.dlid, ==, 99);
    g_assert_cmphex(out.pkt.dest_qp, ==, 0x50);
}

UNIT_TEST("/gateway/snapshot", gateway_snapshot)
{
    Rig *r = rig_without_path(), *copy = rig_down();
    Bytes up = sized_packet(true, 1500, 0), down = sized_packet(false, 99, 0);
    g_autoptr(GBytes) state = NULL;

    host_sends(r, down);
    r->ethernet_full = true;
    guest_sends(r, up);
    guest_sends(r, up);
    state = save_state(&vmstate_ib_gateway, &r->gw);

    /* The second load must replace what the first has queued. */
    g_assert_cmpint(load_state(&vmstate_ib_gateway, &copy->gw, state), ==, 0);
    g_assert_cmpint(load_state(&vmstate_ib_gateway, &copy->gw, state), ==, 0);
    clock_step(MS(101));
    assert_bytes(host_gets(copy), up);
    from_sa(copy, path_answer(take(&copy->mads).data, GUEST_LID));
    assert_bytes(guest_gets(copy), down);
    assert_quiet(copy);
}

/* Spoil each byte in turn: the load fails, or leaves a gateway that works. */
UNIT_TEST("/gateway/damaged-snapshot", gateway_damaged_snapshot)
{
    Rig *r = rig_acquainted(IB_MTU_2048), *copy = rig_down();
    g_autoptr(GBytes) state = NULL, node = NULL;
    unsigned refused = 0;
    size_t size;

    r->link_full = true;
    host_sends(r, sized_packet(false, 30, 0));
    state = save_state(&vmstate_ib_gateway, &r->gw);
    node = save_state(&vmstate_ib_node, &r->gw.node);
    size = g_bytes_get_size(state);

    for (size_t at = g_bytes_get_size(node) + 1; at < size; at++) {
        uint8_t *data = g_memdup2(g_bytes_get_data(state, NULL), size);
        g_autoptr(GBytes) damaged = g_bytes_new_take(data, size);

        data[at] ^= 0xff;
        refused += !!load_state(&vmstate_ib_gateway, &copy->gw, damaged);
        g_free(take_reports());
        host_sends(copy, sized_packet(false, 3000, 0));
        guest_sends(copy, sized_packet(true, 2000, 0));
        for (unsigned side = 0; side < IB_SIDE_COUNT; side++) {
            g_assert_cmpuint(copy->gw.ifaces[side].station_count, <=,
                             IB_GATEWAY_STATIONS);
        }
    }
    g_assert_cmpuint(refused, >, 10);
}
