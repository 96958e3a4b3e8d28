/*
 * The run loop
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "qemu/units.h"
#include "hw/rdma/ib/loop.h"

#define BUDGET      (1 * MiB)

typedef QTAILQ_HEAD(, IbWork) IbWorkQueue;

static IbWorkQueue ready = QTAILQ_HEAD_INITIALIZER(ready);
static IbWorkQueue blocked = QTAILQ_HEAD_INITIALIZER(blocked);
static IbWorkQueue deferred = QTAILQ_HEAD_INITIALIZER(deferred);
static QEMUTimer *timer;
static unsigned depth;
static int64_t budget;

static void resume(void *opaque)
{
    ib_loop_enter();
    ib_loop_leave();
}

static void run_later(void)
{
    if (!timer) {
        timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, resume, NULL);
    }
    /*
     * With no delay, a clock that stands still would run it for ever.  A
     * pending timer may lie far ahead, once a snapshot has set the clock back.
     */
    timer_mod_anticipate(timer, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + 1);
}

void ib_work_init(IbWork *work, IbWorkFn *run)
{
    *work = (IbWork) { .run = run };
}

void ib_work_cancel(IbWork *work)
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

void ib_work_mark(IbWork *work)
{
    if (work->state == IB_WORK_READY) {
        return;
    }
    ib_work_cancel(work);
    work->state = IB_WORK_READY;
    QTAILQ_INSERT_TAIL(&ready, work, link);
    if (!depth) {
        run_later();
    }
}

void ib_work_defer(IbWork *work)
{
    if (work->state == IB_WORK_IDLE) {
        work->state = IB_WORK_DEFERRED;
        QTAILQ_INSERT_TAIL(&deferred, work, link);
    }
    if (!depth) {
        run_later();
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
        ib_work_mark(QTAILQ_FIRST(&blocked));
    }
}

void ib_loop_charge(uint32_t bytes)
{
    budget -= bytes;
}

void ib_loop_enter(void)
{
    depth++;
}

static IbWork *next_work(void)
{
    return budget > 0 && !QTAILQ_EMPTY(&ready) ? QTAILQ_FIRST(&ready) :
                                                 QTAILQ_FIRST(&deferred);
}

void ib_loop_leave(void)
{
    if (depth == 1) {
        IbWork *work;

        budget = BUDGET;
        while ((work = next_work())) {
            ib_work_cancel(work);
            budget -= IB_STEP_COST;
            work->run(work);
        }
        if (!QTAILQ_EMPTY(&ready)) {
            run_later();
        }
    }
    depth--;
}
