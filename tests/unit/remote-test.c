/*
 * The link protocol: training, credits, holds, losses and snapshots
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "medium.h"

#define HOSTS   3
#define GROUP   0xc123

/* Adapters around a switch, each in a process of its own; no manager */
static TestAdapter *hosts[HOSTS];
static End *cables[HOSTS];
static IbSwitch *hub;

static uint16_t lid(unsigned host)
{
    return 10 + host;
}

static void activate(End *end)
{
    g_assert_true(end->remote.up && end->other->remote.up);
    end->remote.port->state = end->other->remote.port->state = IB_PORT_ACTIVE;
}

static void make_star(void)
{
    hub = new_switch(TEST_GUID(9), 4);
    hub->linear_top = lid(HOSTS);
    for (unsigned i = 0; i < HOSTS; i++) {
        hosts[i] = new_adapter(TEST_GUID(i + 1), IB_MTU_2048);
        hosts[i]->port->lid = lid(i);
        cables[i] = new_medium(hosts[i]->port, switch_port(hub, i + 1));
        hub->linear[lid(i)] = i + 1;
        hub->multicast[GROUP - IB_LID_MULTICAST] |= 2 << i;
        pump();
        activate(cables[i]);
    }
}

static void assert_no_loss(void)
{
    static const uint64_t none[IB_DROP_COUNT];

    for (unsigned i = 0; i < 2 * HOSTS; i++) {
        const IbRemote *r = i & 1 ? &cables[i / 2]->other->remote :
                                    &cables[i / 2]->remote;

        g_assert_true(r->up);
        g_assert_cmpuint(r->backlog, ==, 0);
        g_assert_cmpuint(r->counters.lost_packets, ==, 0);
        g_assert_cmpuint(r->counters.junk_frames, ==, 0);
        g_assert_cmpmem(r->port->counters.drops, sizeof(none), none,
                        sizeof(none));
    }
}

static void assert_state(End *end, IbPortState state)
{
    g_assert_cmpuint(end->remote.port->state, ==, state);
    g_assert_cmpuint(end->other->remote.port->state, ==, state);
}

UNIT_TEST("/remote/training", test_training)
{
    IbPort *near, *far;

    make_star();
    near = hosts[0]->port;
    far = switch_port(hub, 1);
    g_assert_cmpuint(far->width, ==, IB_WIDTH_4X);
    g_assert_cmpuint(far->speed, ==, IB_SPEED_DDR);
    g_assert_cmpuint(far->mtu, ==, IB_MTU_2048);

    far->width_enabled = IB_WIDTH_12X;
    ib_remote_restart(&cables[0]->other->remote);
    pass_seconds(cables[0], 3);
    assert_state(cables[0], IB_PORT_DOWN);

    far->width_enabled = IB_WIDTH_1X;
    ib_remote_restart(&cables[0]->other->remote);
    pump();
    assert_state(cables[0], IB_PORT_INIT);
    g_assert_cmpuint(near->width, ==, IB_WIDTH_1X);
}

/*
 * Pull the cable at both ends, at every moment of training, with frames lost.
 */
UNIT_TEST("/remote/pulls", test_pulls)
{
    make_star();
    for (unsigned round = 0; round < 300; round++) {
        End *ends[] = { cables[0], cables[0]->other };

        for (unsigned i = 0; i < 6; i++) {
            End *end = ends[g_test_rand_bit()];

            end->paused = g_test_rand_bit();
            end->to_lose += round & 1 && g_test_rand_bit();
            ib_port_plug(end->remote.port, !end->remote.port->plugged);
            pump();
        }
        for (unsigned i = 0; i < 2; i++) {
            ends[i]->paused = false;
            ends[i]->to_lose = 0;
            ib_port_plug(ends[i]->remote.port, true);
        }
        pump();
        pass_seconds(ends[0], round & 1);
        pass_seconds(ends[1], round & 1);
        assert_state(cables[0], IB_PORT_INIT);
        g_assert_cmpuint(ends[0]->remote.peer.session, ==,
                         ends[1]->remote.own.session);
    }
    ib_port_plug(hosts[0]->port, false);
    pump();
    assert_state(cables[0], IB_PORT_DOWN);
}

UNIT_TEST("/remote/batches", test_batches)
{
    const GQueue *inbox;

    make_star();
    inbox = &cables[0]->other->inbox;
    ib_loop_enter();
    new_source(hosts[0]->port, lid(1), 1);
    ib_loop_leave();
    g_assert_cmpuint(inbox->length, ==, 1);

    ib_loop_enter();
    new_source(hosts[0]->port, lid(1), 10);
    ib_loop_leave();
    g_assert_cmpuint(inbox->length, ==, 2);
    pump();
    g_assert_cmpuint(hosts[1]->received, ==, 11);
}

UNIT_TEST("/remote/numbers-wrap", test_numbers_wrap)
{
    IbLane *out, *in;
    unsigned *count;

    make_star();
    out = &cables[0]->remote.lanes[IB_LANE_DATA];
    in = &cables[0]->other->remote.lanes[IB_LANE_DATA];
    out->sent = in->received = -100;
    out->limit = in->granted = -100 + TEST_WINDOW;
    count = count_in_order(hosts[1], lid(0), lid(1));
    new_source(hosts[0]->port, lid(1), 300);
    pump();
    g_assert_cmpuint(*count, ==, 300);
    assert_no_loss();
}

UNIT_TEST("/remote/one-peer-pauses", test_one_peer_pauses)
{
    unsigned *stuck, *flowing;
    Source *source;

    make_star();
    cables[2]->paused = true;
    stuck = count_in_order(hosts[2], lid(0), lid(2));
    flowing = count_in_order(hosts[1], lid(0), lid(1));
    source = new_source(hosts[0]->port, lid(2), 5000);
    pump();
    g_assert_cmpuint(source->sent, <, 200);

    /* Over the same cable, and to a group that the paused one is in */
    new_source(hosts[0]->port, lid(1), 5000);
    new_source(hosts[1]->port, GROUP, 500);
    pass_seconds(cables[2]->other, 300);
    g_assert_cmpuint(*flowing, ==, 5000);
    g_assert_cmpuint(hosts[0]->received, ==, 500);
    g_assert_cmpuint(cables[2]->inbox.length, <, 2 * TEST_WINDOW);

    cables[2]->paused = false;
    pump();
    g_assert_cmpuint(*stuck, ==, 5000);
    g_assert_cmpuint(hosts[2]->received, ==, 5500);
    assert_no_loss();
}

UNIT_TEST("/remote/multicast-waits-too", test_multicast_waits)
{
    unsigned *count;
    Source *source;

    make_star();
    cables[2]->paused = true;
    count = count_in_order(hosts[2], lid(0), GROUP);
    source = new_source(hosts[0]->port, GROUP, 10000);
    pump();
    g_assert_cmpuint(source->sent, <, 2200);
    cables[2]->paused = false;
    pump();
    g_assert_cmpuint(*count, ==, 10000);
    assert_no_loss();
}

/* So many destinations wait that the credits stop; SMPs still pass. */
static void check_full_backlog(bool shares_memory, unsigned limit)
{
    const unsigned lids = 3 * IB_REMOTE_HOLDS, each = 100;
    uint8_t smp[IB_MAD_SIZE];

    make_star();
    if (shares_memory) {
        cables[0]->remote.config.shares_memory = true;
        cables[0]->other->remote.config.shares_memory = true;
        ib_remote_restart(&cables[0]->remote);
        pump();
        activate(cables[0]);
    }
    hub->linear_top = 511;
    hosts[2]->port->lid = 256;
    hosts[2]->port->lmc = 8;
    cables[2]->paused = true;
    for (unsigned i = 0; i < lids; i++) {
        hub->linear[256 + i] = 3;
        new_source(hosts[0]->port, 256 + i, each);
    }
    pump();
    g_assert_cmpuint(cables[0]->other->remote.backlog, ==, limit);

    listen_for_smps(hosts[0]);
    directed_smp(smp, "\1\2", IB_METHOD_GET, IB_ATTR_NODE_INFO, 0);
    ib_smp_send(hosts[0]->port, smp, IB_LID_PERMISSIVE);
    pump();
    g_assert_cmphex(ib_get(hosts[0]->smp + IB_SMP_DATA, IB_NI_NODE_GUID), ==,
                    TEST_GUID(2));

    cables[2]->paused = false;
    pump();
    g_assert_cmpuint(hosts[2]->received, ==, lids * each);
    assert_no_loss();
}

UNIT_TEST("/remote/full-backlog", test_full_backlog)
{
    check_full_backlog(false, 2048);
}

UNIT_TEST("/remote/full-shared-backlog", test_full_shared_backlog)
{
    check_full_backlog(true, 5120);
}

UNIT_TEST("/remote/death-frees-senders", test_death_frees_senders)
{
    Source *source;

    make_star();
    cables[2]->paused = true;
    source = new_source(hosts[0]->port, lid(2), 1000);
    pump();
    ib_remote_restart(&cables[2]->other->remote);
    pump();
    g_assert_cmpuint(source->sent, ==, 1000);
    g_assert_cmpuint(cables[0]->other->remote.backlog, ==, 0);
}

UNIT_TEST("/remote/lost-frames", test_lost_frames)
{
    make_star();
    cables[0]->to_lose = 1;
    new_source(hosts[0]->port, lid(1), 100);
    pass_seconds(cables[0], 1);
    g_assert_cmpuint(cables[0]->other->remote.counters.lost_packets, ==,
                     TEST_WINDOW);
    g_assert_cmpuint(hosts[1]->received, ==, 100 - TEST_WINDOW);

    /* Now lose a frame that carries credits. */
    hosts[1]->received = 0;
    cables[0]->other->to_lose = 1;
    new_source(hosts[0]->port, lid(1), 100);
    pass_seconds(cables[0], 2);
    g_assert_cmpuint(hosts[1]->received, ==, 100);
}

UNIT_TEST("/remote/timeout", test_timeout)
{
    make_star();
    cables[0]->remote.config.timeout = 3;
    pass_seconds(cables[0], 10);
    cables[0]->other->paused = true;
    pass_seconds(cables[0], 3);
    g_assert_true(cables[0]->remote.up);
    pass_seconds(cables[0], 1);
    g_assert_false(cables[0]->remote.up);
    cables[0]->other->paused = false;
    pump();
    assert_state(cables[0], IB_PORT_INIT);
}

UNIT_TEST("/remote/other-version", test_other_version)
{
    g_autofree char *warning = NULL;

    make_star();
    for (unsigned i = 0; i < 3; i++) {
        ib_remote_receive(&cables[0]->remote, (const uint8_t *)"IBLK\7\1", 6);
    }
    warning = take_reports();
    g_assert_cmpstr(strstr(warning, "warning"), ==,
                    "warning: InfiniBand link on netdev 'test': "
                    "the peer speaks version 7 of the link protocol and this "
                    "QEMU version 1, so the link stays down\n");
    g_assert_cmpuint(hosts[0]->port->state, ==, IB_PORT_DOWN);
}

/* Whatever is done to a frame, nothing wrong comes out and the link heals. */
UNIT_TEST("/remote/damaged-frames", test_damaged_frames)
{
    End *in;

    make_star();
    in = cables[0]->other;
    for (unsigned round = 0; round < 2000; round++) {
        g_autofree uint8_t *frame = NULL;
        size_t size;

        ib_loop_enter();
        send_datagram(hosts[0]->port, lid(1));
        ib_loop_leave();
        frame = g_bytes_unref_to_data(g_queue_pop_tail(&in->inbox), &size);
        if (round % 4) {
            /* Past the version, whose change would give a warning */
            frame[g_test_rand_int_range(5, 60)] ^= 1 << round % 8;
        } else {
            size = g_test_rand_int_range(0, size);
        }
        ib_remote_receive(&in->remote, frame, size);
        pass_seconds(cables[0], 2);
        activate(cables[0]);
        g_assert_true(!hosts[1]->received || hosts[1]->last.length == 100);
    }
    g_assert_cmpuint(in->remote.counters.junk_frames, >, 0);
    g_assert_cmpuint(in->remote.counters.bad_packets, >, 0);
    hosts[1]->received = 0;
    new_source(hosts[0]->port, lid(1), 100);
    pump();
    g_assert_cmpuint(hosts[1]->received, ==, 100);
}

UNIT_TEST("/remote/saved-queues", test_saved_queues)
{
    unsigned *count;

    make_star();
    cables[2]->paused = true;
    count = count_in_order(hosts[2], lid(0), lid(2));
    new_source(hosts[0]->port, lid(2), 1000);
    pump();
    g_assert_cmpuint(cables[0]->other->remote.backlog, >, 0);
    for (unsigned i = 0; i < HOSTS; i++) {
        IbRemote *r = &cables[i]->other->remote;
        g_autoptr(GBytes) state = save_state(&vmstate_ib_remote, r);

        r->lanes[IB_LANE_DATA].sent = r->lanes[IB_LANE_DATA].received = 77;
        g_assert_cmpint(load_state(&vmstate_ib_remote, r, state), ==, 0);
    }
    cables[2]->paused = false;
    pump();
    g_assert_cmpuint(*count, ==, 1000);
    assert_no_loss();
}

UNIT_TEST("/remote/old-snapshot", test_old_snapshot)
{
    make_star();
    for (unsigned i = 0; i < 3; i++) {
        IbRemote *r = &cables[0]->remote;
        g_autoptr(GBytes) state = save_state(&vmstate_ib_remote, r);

        /* After the save, the link sends, receives, or starts a session. */
        if (i < 2) {
            new_source(hosts[i]->port, lid(!i), 100);
        } else {
            ib_remote_restart(r);
        }
        pump();
        activate(cables[0]);
        g_assert_cmpint(load_state(&vmstate_ib_remote, r, state), ==, 0);
        pump();
        assert_state(cables[0], IB_PORT_INIT);
        activate(cables[0]);
    }
}

static bool try_load(IbRemote *r, GBytes *state)
{
    return load_state(&vmstate_ib_remote, r, state) >= 0;
}

UNIT_TEST("/remote/damaged-snapshot", test_damaged_snapshot)
{
    g_autoptr(GBytes) good = NULL;
    unsigned refused = 0;
    IbRemote *r;
    size_t size;

    make_star();
    cables[2]->paused = true;
    new_source(hosts[0]->port, lid(2), 60);
    pump();
    r = &cables[0]->other->remote;
    good = save_state(&vmstate_ib_remote, r);
    size = g_bytes_get_size(good);
    g_assert_false(try_load(&cables[1]->other->remote, good));
    for (size_t i = 0; i < size; i++) {
        uint8_t *bytes = g_memdup2(g_bytes_get_data(good, NULL), size);
        g_autoptr(GBytes) bad = g_bytes_new_take(bytes, size);

        bytes[i] ^= 0xff;
        refused += !try_load(r, bad);
        g_assert_cmpuint(r->hold_count, <=, IB_REMOTE_HOLDS);
        pump();
    }
    g_assert_cmpuint(refused, >, 30);
    g_free(take_reports());
}
