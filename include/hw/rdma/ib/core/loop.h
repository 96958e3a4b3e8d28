/*
 * The run loop, from which every packet is sent
 *
 * Doorbells, hcalls, timers and arriving packets only schedule work.  The loop
 * runs the scheduled items in order, so nothing recurses, and within a budget,
 * so that no guest can hold up the monitor.  What is left continues from one
 * timer on the virtual clock, which also serves the deadlines.  The owner of an
 * item saves its schedule, or derives it again after a load.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_CORE_LOOP_H
#define HW_RDMA_IB_CORE_LOOP_H

#include "qemu/queue.h"

typedef struct IbWork IbWork;

/* Does a small step, and marks the item again if there is more to do. */
typedef void IbWorkFn(IbWork *work);

struct IbWork {
    IbWorkFn *run;
    enum {
        IB_WORK_IDLE, IB_WORK_READY, IB_WORK_BLOCKED, IB_WORK_DEFERRED
    } state;
    QTAILQ_ENTRY(IbWork) link;
    int64_t due;            /* of its alarm; 0 if it has none */
    GSequenceIter *deadline_node;
};

void ib_work_init(IbWork *work, IbWorkFn *run);
void ib_work_schedule(IbWork *work);
/* Take back its mark and its alarm. */
void ib_work_cancel(IbWork *work);

/*
 * Mark an item at @due, unless its alarm is set to an earlier time.  This is
 * for what a guest can have thousands of.  QEMU keeps timers in a list, and
 * runs all that are due without a break.
 */
void ib_work_schedule_at(IbWork *work, int64_t due);

/*
 * Run an item once the marked ones are done or the budget is spent, in the
 * same run.  It must not defer itself without end.
 */
void ib_work_defer(IbWork *work);

/* Park an item that found no room on a link, until ib_loop_unblock(). */
void ib_work_block(IbWork *work);

/* A link has room again, or has changed: mark every parked item. */
void ib_loop_unblock(void);

/*
 * For saving: visit the parked items, then the marked ones, both with a @due
 * of 0, and then the deadlines, each kind in its order.
 */
typedef void IbWorkVisitor(IbWork *work, int64_t due, void *opaque);
void ib_loop_foreach(IbWorkVisitor *visit, void *opaque);

/* In bytes; it bounds a run whose steps move no data. */
#define IB_STEP_COST 256

/* In bytes; for each piece of a payload, which costs a key and a lookup */
#define IB_PIECE_COST 64

/* Count bytes moved against the budget of this run. */
void ib_loop_charge(uint32_t bytes);

/* What all runs have cost so far */
uint64_t ib_loop_spent(void);

/* The virtual clock, which is read only once for each run */
int64_t ib_loop_time(void);

/*
 * Work that is marked between these two runs in ib_loop_leave(), without
 * waiting for the timer.  They nest.
 */
void ib_loop_enter(void);
void ib_loop_leave(void);

#endif
