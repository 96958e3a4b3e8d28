/*
 * The run loop
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "qemu/units.h"
#include "hw/rdma/ib/core/loop.h"

#define BUDGET      (1 * MiB)

typedef QTAILQ_HEAD(, IbWork) IbWorkQueue;

static IbWorkQueue ready = QTAILQ_HEAD_INITIALIZER(ready);
static IbWorkQueue blocked = QTAILQ_HEAD_INITIALIZER(blocked);
static IbWorkQueue deferred = QTAILQ_HEAD_INITIALIZER(deferred);
static GSequence *deadlines; /* sorted by time, then by order of setting */
static QEMUTimer *timer;
static unsigned depth;
static int64_t budget;
static uint64_t spent;
static int64_t run_time = -1;

static IbWork *ib_loop_first_deadline(void)
{
    return deadlines && !g_sequence_is_empty(deadlines) ?
           g_sequence_get(g_sequence_get_begin_iter(deadlines)) : NULL;
}

static void ib_work_clear_deadline(IbWork *work)
{
    g_clear_pointer(&work->deadline_node, g_sequence_remove);
    work->due = 0;
}

static void ib_loop_timer_expired(void *opaque);

/*
 * Arm the timer even if it is pending: it may be set far ahead, once a snapshot
 * has put the clock back.
 */
static void ib_loop_run_at(int64_t due)
{
    if (!timer) {
        timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, ib_loop_timer_expired, NULL);
    }
    timer_mod_anticipate(timer, due);
}

/*
 * Wait 1 ns.  With no delay, the timer would fire for ever while the clock
 * stands still.
 */
static void ib_loop_run_later(void)
{
    ib_loop_run_at(qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + 1);
}

static void ib_loop_timer_expired(void *opaque)
{
    IbWork *work;

    ib_loop_enter();
    while ((work = ib_loop_first_deadline()) && work->due <= ib_loop_time()) {
        ib_work_clear_deadline(work);
        ib_work_schedule(work);
    }
    ib_loop_leave();
    work = ib_loop_first_deadline();
    if (work) {
        ib_loop_run_at(work->due);
    }
}

void ib_work_init(IbWork *work, IbWorkFn *run)
{
    *work = (IbWork) { .run = run, .state = IB_WORK_IDLE };
}

static void ib_work_unqueue(IbWork *work)
{
    if (work->state == IB_WORK_READY) {
        QTAILQ_REMOVE(&ready, work, link);
    } else if (work->state == IB_WORK_BLOCKED) {
        QTAILQ_REMOVE(&blocked, work, link);
    } else if (work->state == IB_WORK_DEFERRED) {
        QTAILQ_REMOVE(&deferred, work, link);
    }
    work->state = IB_WORK_IDLE;
}

void ib_work_cancel(IbWork *work)
{
    ib_work_unqueue(work);
    ib_work_clear_deadline(work);
    if (timer && !ib_loop_first_deadline() && QTAILQ_EMPTY(&ready) &&
        QTAILQ_EMPTY(&deferred)) {
        timer_del(timer);
    }
}

static gint ib_work_compare_due(gconstpointer a, gconstpointer b,
                                gpointer unused)
{
    int64_t first = ((const IbWork *)a)->due, second = ((const IbWork *)b)->due;

    return (first > second) - (first < second);
}

void ib_work_schedule_at(IbWork *work, int64_t due)
{
    if (work->deadline_node && work->due <= due) {
        return;
    }
    ib_work_clear_deadline(work);
    deadlines = deadlines ?: g_sequence_new(NULL);
    work->due = due;
    work->deadline_node = g_sequence_insert_sorted(deadlines, work,
                                                   ib_work_compare_due, NULL);
    ib_loop_run_at(due);
}

void ib_work_schedule(IbWork *work)
{
    if (work->state == IB_WORK_READY) {
        return;
    }
    ib_work_unqueue(work);
    work->state = IB_WORK_READY;
    QTAILQ_INSERT_TAIL(&ready, work, link);
    if (!depth) {
        ib_loop_run_later();
    }
}

void ib_work_defer(IbWork *work)
{
    if (work->state == IB_WORK_IDLE) {
        work->state = IB_WORK_DEFERRED;
        QTAILQ_INSERT_TAIL(&deferred, work, link);
    }
    if (!depth) {
        ib_loop_run_later();
    }
}

void ib_work_block(IbWork *work)
{
    if (work->state == IB_WORK_IDLE) {
        work->state = IB_WORK_BLOCKED;
        QTAILQ_INSERT_TAIL(&blocked, work, link);
    }
}

void ib_loop_unblock(void)
{
    while (!QTAILQ_EMPTY(&blocked)) {
        ib_work_schedule(QTAILQ_FIRST(&blocked));
    }
}

void ib_loop_foreach(IbWorkVisitor *visit, void *opaque)
{
    IbWork *work;

    QTAILQ_FOREACH(work, &blocked, link) {
        visit(work, 0, opaque);
    }
    QTAILQ_FOREACH(work, &ready, link) {
        visit(work, 0, opaque);
    }
    if (!deadlines) {
        return;
    }
    for (GSequenceIter *it = g_sequence_get_begin_iter(deadlines);
         !g_sequence_iter_is_end(it); it = g_sequence_iter_next(it)) {
        work = g_sequence_get(it);
        visit(work, work->due, opaque);
    }
}

void ib_loop_charge(uint32_t bytes)
{
    budget -= bytes;
}

uint64_t ib_loop_spent(void)
{
    return spent;
}

int64_t ib_loop_time(void)
{
    if (!depth) {
        return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
    }
    if (run_time < 0) {
        run_time = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
    }
    return run_time;
}

void ib_loop_enter(void)
{
    depth++;
}

static IbWork *ib_loop_next_work(void)
{
    return budget > 0 && !QTAILQ_EMPTY(&ready) ? QTAILQ_FIRST(&ready) :
                                                 QTAILQ_FIRST(&deferred);
}

void ib_loop_leave(void)
{
    if (depth == 1) {
        IbWork *work;

        budget = BUDGET;
        while ((work = ib_loop_next_work())) {
            ib_work_unqueue(work);
            budget -= IB_STEP_COST;
            work->run(work);
        }
        if (!QTAILQ_EMPTY(&ready)) {
            ib_loop_run_later();
        }
        spent += BUDGET - budget;
        run_time = -1;
    }
    depth--;
}
