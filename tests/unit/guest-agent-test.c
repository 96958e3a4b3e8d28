/*
 * The subnet manager, and agents and managers that are software in a guest
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/iov.h"
#include "qapi/error.h"
#include "client.h"

#define MS  ((int64_t)SCALE_MS)

typedef struct Response {
    int64_t due;
    IbPacket pkt;
    uint8_t smp[IB_MAD_SIZE];
} Response;

/* An adapter whose responses are those of a guest's driver */
typedef struct Guest {
    IbLinkOps ops;
    TestAdapter *a;
    QEMUTimer timer;
    GQueue responses;
    bool absent;            /* no response leaves */
    int64_t latency;
    unsigned stale_states;  /* so many responses to a Set show the old state */
    unsigned pkey_reads;

    /* The SMInfo of an OpenSM, which answers if the port has IsSM */
    bool sm_silent;
    uint8_t sm_key, sm_priority, sm_state;
    unsigned handovers;
} Guest;

static IbSwitch *sw;
static IbSm *sm;
static TestAdapter *healthy;

static void guest_respond(void *opaque)
{
    Guest *g = opaque;
    g_autofree Response *r = g_queue_pop_head(&g->responses);
    Response *next = g_queue_peek_head(&g->responses);
    struct iovec iov = { r->smp, sizeof(r->smp) };

    if (next) {
        timer_mod(&g->timer, next->due);
    }
    r->pkt.iov = &iov;
    ib_port_arrive(g->a->port->peer, &r->pkt);
}

/* Returns false if the response is lost. */
static bool guest_rewrite(Guest *g, uint8_t *smp)
{
    uint8_t *data = smp + IB_SMP_DATA;

    switch (ib_get(smp, IB_MAD_ATTRIBUTE)) {
    case IB_ATTR_NODE_INFO:
        ib_put(data, IB_NI_PARTITION_CAP, 4);
        break;
    case IB_ATTR_PKEY_TABLE:
        g->pkey_reads++;
        break;
    case IB_ATTR_PORT_INFO:
        if (g->stale_states && ib_get(data, IB_PI_STATE) == IB_PORT_ARMED) {
            g->stale_states--;
            ib_put(data, IB_PI_STATE, IB_PORT_INIT);
        }
        break;
    case IB_ATTR_SM_INFO:
        ib_put(smp, IB_SMP_STATUS, 0);
        ib_put(data, IB_SMI_KEY, g->sm_key);
        ib_put(data, IB_SMI_PRIORITY, g->sm_priority);
        ib_put(data, IB_SMI_STATE, g->sm_state);
        if (ib_get(smp, IB_MAD_MODIFIER) == IB_SM_HANDOVER) {
            g->handovers++;
            if (g->sm_state == IB_SM_STANDBY) {
                g->sm_state = IB_SM_MASTER;
            }
        }
        return !g->sm_silent;
    }
    return true;
}

static void guest_transmit(IbLinkOps *ops, IbPort *from, const IbPacket *pkt)
{
    Guest *g = container_of(ops, Guest, ops);
    Response r = { clock_now() + g->latency, *pkt };

    iov_to_buf(pkt->iov, pkt->iov_count, 0, r.smp, sizeof(r.smp));
    if (pkt->vl != IB_VL_MANAGEMENT) {
        ib_port_arrive(from->peer, pkt);
    } else if (!g->absent && guest_rewrite(g, r.smp)) {
        g_queue_push_tail(&g->responses, g_memdup2(&r, sizeof(r)));
        timer_mod_anticipate(&g->timer, r.due);
    }
}

static void guest_free(void *opaque)
{
    Guest *g = opaque;

    ib_port_set_link_ops(g->a->port, NULL);
    timer_del(&g->timer);
    g_queue_clear_full(&g->responses, g_free);
    g_free(g);
}

static Guest *guest_at(unsigned port)
{
    Guest *g = g_new0(Guest, 1);

    g->ops.transmit = guest_transmit;
    g->sm_state = IB_SM_STANDBY;
    g->a = adapter_at(switch_port(sw, port), TEST_GUID(port));
    timer_init_ns(&g->timer, QEMU_CLOCK_VIRTUAL, guest_respond, g);
    ib_port_set_link_ops(g->a->port, &g->ops);
    fixture_defer(guest_free, g);
    return g;
}

static void make_subnet(void)
{
    sw = new_switch(TEST_GUID(100), 8);
    healthy = adapter_at(switch_port(sw, 1), TEST_GUID(1));
    sm = new_manager(switch_port(sw, 0));
}

static void assert_active_within(const TestAdapter *a, int64_t time)
{
    clock_step(time);
    g_assert_cmpuint(a->port->state, ==, IB_PORT_ACTIVE);
    g_assert_cmpuint(a->port->peer->state, ==, IB_PORT_ACTIVE);
}

static void bounce(TestAdapter *a)
{
    ib_port_plug(a->port, false);
    ib_port_plug(a->port, true);
}

/* The healthy adapter comes back, and joins a group, with no delay. */
static void assert_not_held_up(void)
{
    bounce(healthy);
    assert_active_within(healthy, SCALE_US);
    join_group(healthy, 0);
}

UNIT_TEST("/guest-agent/late", test_late)
{
    Guest *g;

    make_subnet();
    g = guest_at(2);
    g->absent = true;
    assert_active_within(healthy, 401 * MS);
    clock_step(1000 * SECOND);
    assert_not_held_up();
    clock_step(SECOND);

    g->absent = false;
    assert_active_within(g->a, 501 * MS);
    settle();
}

UNIT_TEST("/guest-agent/never-loaded", test_never_loaded)
{
    Guest *g;

    make_subnet();
    g = guest_at(2);
    g->absent = true;
    clock_step(10 * SECOND);
    ib_port_plug(g->a->port, false);
    settle();
}

UNIT_TEST("/guest-agent/slow", test_slow)
{
    static const int64_t latencies[] = { 3 * MS, 350 * MS, SECOND, 9 * SECOND };

    for (unsigned i = 0; i < ARRAY_SIZE(latencies); i++) {
        Guest *g, *absent;

        make_subnet();
        g = guest_at(2);
        g->latency = latencies[i];
        absent = guest_at(3);
        absent->absent = true;
        /* The response that came too late, and NodeInfo, PortInfo, two Sets */
        assert_active_within(g->a, 5 * g->latency + 401 * MS);
        ib_port_plug(absent->a->port, false);
        clock_step(6 * g->latency + SECOND);
        settle();
        fixture_clear();
    }
}

UNIT_TEST("/guest-agent/patience-ends", test_patience_ends)
{
    Guest *g;

    make_subnet();
    g = guest_at(2);
    g->latency = 5 * SECOND;
    clock_step(7 * SECOND);
    g_assert_nonnull(sm->sweep);
    assert_not_held_up();

    clock_step(5 * SECOND);
    g_assert_nonnull(sm->sweep);
    begin_member(healthy, SET, 7, 1);
    healthy->received = 0;
    ask_sa(healthy);
    clock_step(SCALE_US);
    g_assert_cmpuint(healthy->received, ==, 1);
    assert_active_within(g->a, 25 * SECOND);
}

UNIT_TEST("/guest-agent/state-shows-late", test_state_shows_late)
{
    Guest *g;

    make_subnet();
    g = guest_at(2);
    g->stale_states = 1;
    assert_active_within(g->a, 101 * MS);
    settle();
}

UNIT_TEST("/guest-agent/reloaded", test_reloaded)
{
    Guest *g;

    make_subnet();
    g = guest_at(2);
    settle();
    join_group(g->a, 7);
    g->absent = true;
    bounce(g->a);
    g->a->port->lid = g->a->port->sm_lid = 0;
    clock_step(3 * SECOND);
    g_assert_cmpuint(sm->sa.member_count, ==, 0);

    /* Nothing that was sent meanwhile has reached the driver. */
    g_assert_cmpuint(g->a->port->lid, ==, 0);
    g->absent = false;
    assert_active_within(g->a, 501 * MS);
    g_assert_cmpuint(g->a->port->lid, ==, 3);
    settle();
}

UNIT_TEST("/guest-agent/short-pkey-table", test_short_pkey_table)
{
    g_autofree char *reports = NULL;
    IbPartitions partitions;
    Guest *g;

    make_subnet();
    g = guest_at(2);
    ib_partitions_parse(&partitions, "1:2:3:4", &error_abort);
    ib_sa_set_partitions(&sm->sa, &partitions);
    settle();
    g_assert_cmphex(g->a->port->pkeys[3], ==, 0x8003);
    g_assert_cmphex(g->a->port->pkeys[4], ==, 0);
    reports = take_reports();
    g_assert_nonnull(strstr(reports, "only the first 4 of the subnet's 5"));

    /* The port has paths and groups only in the partitions that it holds. */
    for (uint16_t pkey = 0x8003; pkey <= 0x8004; pkey++) {
        uint8_t *record = begin_member(g->a, SET, 0, 1);

        stw_be_p(record + 4, pkey);
        stw_be_p(record + 40, pkey);
        g_assert_cmphex(ask_sa(g->a), ==, pkey == 0x8003 ? 0 : 0x200);
        record = begin_sa(GET, 0x35, 0x2030);
        stl_be_p(record + 40, 0x00020003);
        stw_be_p(record + 50, pkey);
        g_assert_cmphex(ask_sa(healthy), ==, pkey == 0x8003 ? 0 : 0x300);
    }

    /* A later sweep reads the table, and neither writes it nor warns. */
    g->pkey_reads = 0;
    ib_trap_link(&sw->node);
    settle();
    g_assert_cmpuint(g->pkey_reads, ==, 1);
}

static void set_is_sm(Guest *g, bool on)
{
    IbPort *port = g->a->port;

    ib_port_set_capabilities(port, (port->capabilities & ~IB_CAP_SM) |
                                   (on ? IB_CAP_SM : 0));
    clock_step(SCALE_US);
}

static Guest *start_opensm(uint8_t key, uint8_t priority, bool silent)
{
    Guest *g;

    make_subnet();
    g = guest_at(2);
    settle();
    g->sm_key = key;
    g->sm_priority = priority;
    g->sm_silent = silent;
    set_is_sm(g, true);
    return g;
}

UNIT_TEST("/guest-agent/opensm-rank", test_opensm_rank)
{
    static const struct {
        uint8_t key, priority;
        bool wins;
    } rows[] = { { 1, 0, true }, { 0, 0, false }, { 0, 1, true } };

    for (unsigned i = 0; i < ARRAY_SIZE(rows); i++) {
        Guest *g = start_opensm(rows[i].key, rows[i].priority, false);

        clock_step(10 * SECOND);
        g_assert_cmpuint(sm->state, ==,
                         rows[i].wins ? IB_SM_STANDBY : IB_SM_MASTER);
        g_assert_cmpuint(g->handovers, ==, rows[i].wins);
        g_assert_cmpint(clock_is_idle(), !=, rows[i].wins);
        fixture_clear();
    }
}

UNIT_TEST("/guest-agent/opensm-starts-slowly", test_opensm_starts_slowly)
{
    Guest *g = start_opensm(1, 0, true);

    clock_step(100 * SECOND);
    g_assert_cmpuint(sm->state, ==, IB_SM_MASTER);
    assert_not_held_up();
    join_group(g->a, 0);
    g->sm_silent = false;
    clock_step(501 * MS);
    g_assert_cmpuint(sm->state, ==, IB_SM_STANDBY);
}

/* Returns an OpenSM that got the handover too early, and then stood by. */
static Guest *lose_handover(void)
{
    Guest *g = start_opensm(0, 2, true);

    g->sm_state = IB_SM_DISCOVERING;
    g->sm_silent = false;
    clock_step(5 * SECOND);
    g_assert_cmpuint(sm->state, ==, IB_SM_STANDBY);
    g_assert_cmpuint(g->handovers, ==, 1);
    g->sm_state = IB_SM_STANDBY;
    return g;
}

UNIT_TEST("/guest-agent/opensm-loses-handover", test_opensm_loses_handover)
{
    Guest *g = lose_handover();

    clock_step(2001 * MS);
    g_assert_cmpuint(g->sm_state, ==, IB_SM_MASTER);
    clock_step(10 * SECOND);
    g_assert_cmpuint(g->handovers, ==, 2);
}

UNIT_TEST("/guest-agent/opensm-has-a-master", test_opensm_has_a_master)
{
    Guest *g = lose_handover();

    /* A third manager has configured the subnet. */
    sm->port->sm_lid = healthy->port->lid;
    clock_step(10 * SECOND);
    g_assert_cmpuint(g->handovers, ==, 1);
}

UNIT_TEST("/guest-agent/format-1-hands-over-once", test_format1_handover)
{
    Guest *g = lose_handover();

    sm->port->node->compat = IB_COMPAT_FORMAT1;
    clock_step(10 * SECOND);
    g_assert_cmpuint(g->handovers, ==, 1);
}

UNIT_TEST("/guest-agent/opensm-ends", test_opensm_ends)
{
    Guest *g = start_opensm(1, 0, false);

    /* OpenSM's trap goes to its own port; a silent node changes nothing. */
    g->a->port->sm_lid = healthy->port->sm_lid = g->a->port->lid;
    guest_at(3)->absent = true;
    clock_step(5 * SECOND);
    healthy->changes = 0;
    set_is_sm(g, false);
    clock_step(2401 * MS);
    g_assert_cmpuint(sm->state, ==, IB_SM_MASTER);
    g_assert_cmphex(healthy->changes, ==,
                    IB_CHANGED_SM | IB_CHANGED_REREGISTER);
    join_group(healthy, 0);
}

UNIT_TEST("/guest-agent/opensm-hangs", test_opensm_hangs)
{
    Guest *g = start_opensm(1, 0, false);
    g_autoptr(GBytes) state = save_state(&vmstate_ib_sm, sm);

    g->sm_silent = true;
    sm->foreign_master = 0;
    g_assert_cmpint(load_state(&vmstate_ib_sm, sm, state), ==, 0);
    clock_step(15 * SECOND);
    g_assert_cmpuint(sm->state, ==, IB_SM_STANDBY);
    clock_step(SECOND);
    g_assert_cmpuint(sm->state, ==, IB_SM_MASTER);

    g->sm_silent = false;
    clock_step(501 * MS);
    g_assert_cmpuint(sm->state, ==, IB_SM_STANDBY);
    g_assert_cmpuint(g->handovers, ==, 2);
}
