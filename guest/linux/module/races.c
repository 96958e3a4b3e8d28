/*
 * Races between a consumer and the driver's handling of events
 *
 * These tests need two CPUs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <linux/console.h>
#include <linux/hardirq.h>
#include "fixture.h"

/*
 * An interrupt may come to either CPU, and then holds up whatever runs there.
 * So each CPU has a rival, which polls until its moment has come.  The first
 * to see that acts.
 */
static struct {
    int (*has_moment_come)(void);
    int (*act)(void);
    atomic_t claims, has_acted;
    struct completion ended;
    unsigned long deadline;
    /* No sleep ends on an old kernel while CPU 0 has its interrupts off. */
    int spins;
    Endpoint *endpoint;
    /* For the handlers */
    atomic_t entered, overtaken;
    void *victim;
    int error;
} race;

static int rival_thread(void *unused)
{
    while (!atomic_read(&race.claims) && time_before(jiffies, race.deadline)) {
        if (race.has_moment_come() && atomic_inc_return(&race.claims) == 1) {
            race.error = race.act();
            atomic_set(&race.has_acted, 1);
        }
        if (race.spins) {
            cond_resched();
        } else {
            msleep(1);
        }
    }
    complete_and_exit(&race.ended, 0);
}

static void start_rivals(int (*has_moment_come)(void), int (*act)(void))
{
    int cpu;

    skip_unless(num_online_cpus() == 2, "the kernel has not started two CPUs");
    race.has_moment_come = has_moment_come;
    race.act = act;
    race.deadline = jiffies + TIMEOUT_SECONDS * HZ;
    atomic_set(&race.claims, 0);
    atomic_set(&race.has_acted, 0);
    init_completion(&race.ended);
    for_each_online_cpu(cpu) {
        struct task_struct *rival = kthread_create(rival_thread, NULL, "rival");

        BUG_ON(IS_ERR(rival));
        kthread_bind(rival, cpu);
        wake_up_process(rival);
    }
}

static void await_rivals(void)
{
    wait_for_completion(&race.ended);
    wait_for_completion(&race.ended);
    MUST(CLAIM(atomic_read(&race.claims), "the rivals' moment never came"));
    MUST(EQUAL(race.error, 0));
}

/* Spin for at most @ms, with or without interrupts, until the rival is done. */
static int stall(int ms)
{
    while (ms-- && !atomic_read(&race.has_acted)) {
        udelay(1000);
    }
    return atomic_read(&race.has_acted);
}

static int has_handler_begun(void)
{
    return atomic_read(&race.entered);
}

static int destroy_victim(void)
{
    return destroy(race.victim);
}

static void start_destroyers(void *victim)
{
    race.victim = victim;
    atomic_set(&race.entered, 0);
    atomic_set(&race.overtaken, 0);
    race.spins = 0;
    start_rivals(has_handler_begun, destroy_victim);
}

/* A correct driver keeps the destruction waiting until this gives up. */
static void slow_handler(void)
{
    atomic_set(&race.entered, 1);
    atomic_set(&race.overtaken, stall(1000) ? 1 : -1);
}

static void slow_event_handler(struct ib_event *event, void *context)
{
    slow_handler();
}

static void slow_completion_handler(struct ib_cq *cq, void *context)
{
    slow_handler();
}

static void check_destruction(const char *what)
{
    await_rivals();
    CHECK(EVENTUALLY(atomic_read(&race.overtaken)));
    CLAIM(atomic_read(&race.overtaken) < 0,
          "the %s was destroyed while its handler ran", what);
}

static void test_qp_destroyed_in_its_event(void)
{
    struct ib_qp_init_attr init = qp_init(IB_QPT_RC);
    Endpoint *e;

    init.event_handler = slow_event_handler;
    e = new_endpoint(1, init);
    bring_up(e, connection_of(e), IB_QPS_INIT, IB_QPS_RTS);
    start_destroyers(e->qp);
    inject("event=sq-drained,qp=%u", e->qp->qp_num);
    check_destruction("QP");
}

/* A CQ without QPs can still have an event on its way. */
static void race_for_a_cq(ib_comp_handler handler)
{
    start_destroyers(KEEP(create_cq(rig.device, 1, handler, NULL, NULL),
                          destroy_cq));
    ask_host("completion");
}

static void test_cq_destroyed_in_its_event(void)
{
    race_for_a_cq(slow_completion_handler);
    check_destruction("CQ");
}

/*
 * With scaling_code=1, a thread calls the handler.  This handler sets a timer
 * and returns just before the next tick, so that the timer may hold the thread
 * up on its way from the handler back to its list of CQs.
 */
static struct timer_list stalling_timer;
static unsigned long lead_ticks;

static void stalling_timer_expired(unsigned long unused)
{
    stall(50);
}

static void handler_before_a_tick(struct ib_cq *cq, void *context)
{
    unsigned long tick;

    atomic_set(&race.entered, 1);
    /* Give a rival the time to go to sleep in ehca_destroy_cq. */
    stall(20);
    tick = get_tb() + get_dec();
    mod_timer(&stalling_timer, jiffies + 1);
    while ((long)(tick - get_tb()) > (long)lead_ticks) {
        cpu_relax();
    }
}

/* The kernel reports the use of a freed CQ, if it poisons freed memory. */
static void test_cq_destroyed_behind_its_thread(void)
{
    int attempt;

    setup_timer(&stalling_timer, stalling_timer_expired, 0);
    for (attempt = 0; attempt < 60; attempt++) {
        lead_ticks = attempt % 6 * 10 * tb_ticks_per_usec;
        race_for_a_cq(handler_before_a_tick);
        await_rivals();
        del_timer_sync(&stalling_timer);
    }
}

static int has_qp1_left_reset(void)
{
    struct ib_qp_attr attr;
    struct ib_qp_init_attr init;

    return !ib_query_qp(race.endpoint->qp, &attr, 0, &init) &&
           attr.qp_state != IB_QPS_RESET;
}

static int post_one_receive(void)
{
    return post_receive(race.endpoint);
}

/* As a serial line would, this holds up a tasklet that logs a line. */
static void slow_console_write(struct console *console, const char *text,
                               unsigned length)
{
    if (in_interrupt()) {
        stall(200);
    }
}

static int drop_console(void *console)
{
    return unregister_console(console);
}

/*
 * This needs a kernel in which ib_mad is not loaded.  With debug_level=1 and
 * loglevel=8, ehca_recover_sqp logs each move that it makes.
 */
static void test_receive_during_activation(void)
{
    static struct console console = {
        .name = "slow", .write = slow_console_write,
    };
    Endpoint *e;
    long rung;

    ask_host("link 1 down");
    e = race.endpoint = new_endpoint(1, qp_init(IB_QPT_GSI));
    bring_up(e, connection_of(e), IB_QPS_INIT, IB_QPS_RTS);
    race.spins = 1;
    start_rivals(has_qp1_left_reset, post_one_receive);
    console.flags = CON_ENABLED;
    register_console(&console);
    KEEP(&console, drop_console);
    ask_host("link 1 up");
    await_rivals();
    /* This waits for the lock under which ehca_recover_sqp runs. */
    EQUAL(move_to(e, IB_QPS_RTS), 0);
    rung = simple_strtol(ask_host("value qp1-receives"), NULL, 0);
    CLAIM(rung == 1, "the adapter was told of %ld receives, not 1", rung);
}

static const Test race_tests[] = {
    TEST(qp_destroyed_in_its_event),
    TEST(cq_destroyed_in_its_event),
    TEST(cq_destroyed_behind_its_thread),
    TEST(receive_during_activation),
    { }
};
