/*
 * Saving and loading the fabric
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/agent/internal.h"
#include "fixture.h"

typedef struct Subnet {
    IbSwitch *sw;
    IbSm *sm;
    TestAdapter *a, *b;
} Subnet;

enum { PARTS = 4 };

static const VMStateDescription *const descriptions[PARTS] = {
    &vmstate_ib_switch, &vmstate_ib_sm, &vmstate_ib_node, &vmstate_ib_node,
};

static void *part(const Subnet *s, unsigned i)
{
    void *parts[PARTS] = { s->sw, s->sm, &s->a->node, &s->b->node };

    return parts[i];
}

static Subnet make_subnet(void)
{
    Subnet s = { .sw = new_switch(TEST_GUID(10), 2) };

    s.a = adapter_at(switch_port(s.sw, 1), TEST_GUID(1));
    s.b = adapter_at(switch_port(s.sw, 2), TEST_GUID(2));
    s.sm = new_manager(switch_port(s.sw, 0));
    return s;
}

static Subnet migrate(const Subnet *from)
{
    GBytes *states[PARTS];
    Subnet to;

    for (unsigned i = 0; i < PARTS; i++) {
        states[i] = save_state(descriptions[i], part(from, i));
    }
    fixture_clear();
    to = make_subnet();
    for (unsigned i = 0; i < PARTS; i++) {
        g_assert_cmpint(load_state(descriptions[i], part(&to, i), states[i]),
                        ==, 0);
        g_bytes_unref(states[i]);
    }
    return to;
}

static void assert_works(const Subnet *s)
{
    g_assert_cmpuint(s->a->port->lid, ==, 2);
    send_datagram(s->a->port, 3);
    send_datagram(s->b->port, 0xc000);
    g_assert_cmpuint(s->a->received, ==, 1);
    g_assert_cmpuint(s->b->received, ==, 2);
}

UNIT_TEST("/migration/at-rest", test_at_rest)
{
    Subnet s = make_subnet();
    uint32_t tid;

    settle();
    tid = s.sm->tid;
    s.b->port->pkeys[3] = 0x8003;
    s = migrate(&s);
    settle();
    g_assert_cmpuint(s.sm->tid, ==, tid);
    g_assert_cmphex(s.b->port->pkeys[3], ==, 0x8003);
    assert_works(&s);

    ib_port_plug(s.a->port, false);
    settle();
    s = migrate(&s);
    g_assert_cmpuint(s.a->port->state, ==, IB_PORT_DOWN);
    s.a->port->lid = 0;
    ib_port_plug(s.a->port, true);
    settle();
    assert_works(&s);
}

static unsigned steps_left;

/* Alternates with the other work, and ends the run after so many steps. */
static void brake(IbWork *work)
{
    if (steps_left--) {
        ib_work_schedule(work);
    } else {
        ib_loop_charge(UINT32_MAX);
    }
}

static void run_steps(unsigned steps)
{
    IbWork work;

    steps_left = steps;
    ib_work_init(&work, brake);
    ib_loop_enter();
    ib_work_schedule(&work);
    ib_loop_leave();
}

UNIT_TEST("/migration/every-step", test_every_step)
{
    for (unsigned replug = 0; replug < 2; replug++) {
        bool done = false;
        unsigned steps;

        for (steps = 0; !done; steps++) {
            Subnet s = make_subnet();

            if (replug) {
                settle();
                ib_port_plug(s.a->port, false);
                ib_port_plug(s.a->port, true);
            }
            run_steps(steps);
            done = steps > 10 && s.sm->settled;
            s = migrate(&s);
            settle();
            assert_works(&s);
            fixture_clear();
        }
        g_assert_cmpuint(steps, >, 50);
    }
}

UNIT_TEST("/migration/open-trap", test_open_trap)
{
    Subnet s = make_subnet();

    settle();
    new_link(s.a->port)->to_lose = 1;
    ib_port_set_capabilities(s.a->port, 0);
    clock_step(SCALE_US);
    s = migrate(&s);
    clock_step(NANOSECONDS_PER_SECOND / 2);
    g_assert_true(ib_agent_port(s.a->port)->traps[IB_TRAP_CAPABILITIES].open);
    clock_step(NANOSECONDS_PER_SECOND);
    g_assert_false(ib_agent_port(s.a->port)->traps[IB_TRAP_CAPABILITIES].open);
    g_assert_true(clock_is_idle());
}

static void assert_refused(const Subnet *s, unsigned i, GBytes *state)
{
    g_assert_cmpint(load_state(descriptions[i], part(s, i), state), !=, 0);
    g_free(take_reports());
    g_bytes_unref(state);
    fixture_clear();
}

#define ASSERT_REFUSES(i, damage) do { \
    Subnet s = make_subnet(); \
    settle(); \
    damage; \
    assert_refused(&s, i, save_state(descriptions[i], part(&s, i))); \
} while (0)

UNIT_TEST("/migration/bad-values", test_bad_values)
{
    ASSERT_REFUSES(0, s.sw->linear_top = IB_SWITCH_LIDS);
    ASSERT_REFUSES(0, switch_port(s.sw, 0)->state = IB_PORT_DOWN);
    ASSERT_REFUSES(1, s.sm->failures = 64);
    ASSERT_REFUSES(1, s.sm->guids[0] = 1);
    ASSERT_REFUSES(2, s.a->node.compat = IB_COMPAT_LATEST + 1);
    ASSERT_REFUSES(2, s.a->port->state = 5);
    ASSERT_REFUSES(2, s.a->port->plugged = false);
    ASSERT_REFUSES(2, s.a->port->lmc = 8);
    ASSERT_REFUSES(2, s.a->port->mtu = 6);
    ASSERT_REFUSES(2, s.a->port->width = 0);
    ASSERT_REFUSES(2, s.a->port->operational_vls = 0);
    ASSERT_REFUSES(2, s.a->port->subnet_timeout = 32);
    ASSERT_REFUSES(2, s.a->port->guids[0]++);
    /* An SMP that waits at port 0, which an adapter lacks */
    ASSERT_REFUSES(2, (s.a->node.agent->smi.count = 1,
                       s.a->node.agent->smi.queue[0].port = 0));
}

UNIT_TEST("/migration/bad-streams", test_bad_streams)
{
    Subnet s = make_subnet();
    GBytes *state;
    uint8_t *bytes, *count;
    size_t size;

    assert_refused(&s, 3, save_state(&vmstate_ib_node, &s.a->node));

    /* A link that is up, on a port that has no cable here */
    s = make_subnet();
    state = save_state(&vmstate_ib_node, &s.a->node);
    s.a = new_adapter(TEST_GUID(1), IB_MTU_4096);
    assert_refused(&s, 2, state);

    /* In format 1, a queue of one SMP is last but for the end mark. */
    s = make_subnet();
    s.a->node.compat = IB_COMPAT_FORMAT1;
    s.a->node.agent->smi.count = 1;
    bytes = g_bytes_unref_to_data(save_state(&vmstate_ib_node, &s.a->node),
                                  &size);
    bytes = g_realloc(bytes, size + 0x10000);
    memset(bytes + size, 1, 0x10000);
    count = &bytes[size - 2 - (7 + IB_MAD_SIZE)];
    g_assert_cmpuint(*count, ==, 1);
    *count = UINT8_MAX;
    assert_refused(&s, 2, g_bytes_new_take(bytes, size + 0x10000));
}
