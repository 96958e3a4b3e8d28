/*
 * The run loop, from which every packet is sent
 *
 * Doorbells, hcalls, timers and arriving packets only schedule work.  The loop
 * runs the scheduled items in order, so nothing recurses, and within a budget,
 * so that no guest can stall the monitor.  The remaining work continues from
 * one timer on the virtual clock, which also serves the deadlines.  The owner
 * of an item saves its schedule, or derives it again after a load.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_CORE_LOOP_H
#define HW_RDMA_IB_CORE_LOOP_H

#include "qemu/queue.h"

typedef struct IbWork IbWork;

/* Does a small step, and schedules the item again if there is more to do. */
typedef void IbWorkFn(IbWork *work);

struct IbWork {
    IbWorkFn *run;
    enum {
        IB_WORK_IDLE, IB_WORK_READY, IB_WORK_BLOCKED, IB_WORK_DEFERRED
    } state;
    QTAILQ_ENTRY(IbWork) link;
    int64_t due;            /* the item's deadline; 0 if it has none */
    GSequenceIter *deadline_node;
};

void ib_work_init(IbWork *work, IbWorkFn *run);
void ib_work_schedule(IbWork *work);
/* Unschedule an item and clear its deadline. */
void ib_work_cancel(IbWork *work);

/*
 * Schedule an item at @due, unless it has an earlier deadline.  Use this in
 * place of a QEMUTimer for objects that a guest can have thousands of: QEMU
 * keeps timers in a list, and runs all that are due without a break.
 */
void ib_work_schedule_at(IbWork *work, int64_t due);

/*
 * Run an item at the end of the current run, once the scheduled items are done
 * or the budget is spent.  An item must not defer itself without end.
 */
void ib_work_defer(IbWork *work);

/* Block an item that found no room on a link, until ib_loop_unblock(). */
void ib_work_block(IbWork *work);

/* A link has room again, or has changed: schedule every blocked item. */
void ib_loop_unblock(void);

/*
 * For saving: visit the blocked items, then the scheduled ones, both with a
 * @due of 0, and then the items with deadlines, each group in its order.
 */
typedef void IbWorkVisitor(IbWork *work, int64_t due, void *opaque);
void ib_loop_foreach(IbWorkVisitor *visit, void *opaque);

/* What a step costs, in bytes of budget; bounds a run that moves no data. */
#define IB_STEP_COST 256

/* What a piece of a payload costs, for its key check and address lookup */
#define IB_PIECE_COST 64

/* Count bytes moved against the budget of this run. */
void ib_loop_charge(uint32_t bytes);

/* The budget that all runs have used so far, in bytes */
uint64_t ib_loop_spent(void);

/* The virtual clock, which is read only once for each run */
int64_t ib_loop_time(void);

/*
 * Work that is scheduled between these two calls runs in the outermost
 * ib_loop_leave(), without waiting for the timer.  The calls nest.
 */
void ib_loop_enter(void);
void ib_loop_leave(void);

#endif
