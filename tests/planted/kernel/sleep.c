/*
 * The toy kernel: delays, sleeps, mutexes and completions
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "kernel.h"

#define HUNG_TASK_SECONDS 120

static uint64_t ticks_per_us;

/* Requires Open Firmware. */
void sleep_init(void)
{
    ticks_per_us = firmware_timebase_hz() / 1000000;
}

void udelay(unsigned us)
{
    uint64_t deadline = __builtin_ppc_get_timebase() + us * ticks_per_us;

    while (!has_passed(deadline)) {
        /* Spin. */
    }
}

bool might_sleep(void)
{
    if (msr_get() & MSR_EE) {
        return true;
    }
    print("BUG: sleeping function called from invalid context at %s:%u\n"
          "in_atomic(): %u, irqs_disabled(): 1, pid: 1, name: sh\n",
          __FILE_NAME__, __LINE__, in_interrupt);
    dump_stack();
    return false;
}

/*
 * Idle until an interrupt has been handled, or until @deadline.  Interrupts are
 * off before and after, so that the caller cannot miss its wake-up.
 */
static HOOKED void schedule(uint64_t deadline)
{
    uint64_t next_heartbeat = heartbeat();

    sleep_before(deadline < next_heartbeat ? deadline : next_heartbeat);
}

static void sleep_report_hung_task(void)
{
    print("INFO: task sh:1 blocked for more than %u seconds.\n",
          HUNG_TASK_SECONDS);
    dump_stack();
}

bool sleep_until(bool (*is_over)(void *data), void *data, uint64_t deadline)
{
    uint64_t msr, hung_at = deadline != NO_DEADLINE ? NO_DEADLINE :
                            deadline_in(HUNG_TASK_SECONDS * 1000);
    bool over;

    if (!might_sleep()) {
        return false;
    }
    msr = msr_clear(MSR_EE);
    while (!(over = is_over(data)) && !has_passed(deadline)) {
        if (has_passed(hung_at)) {
            sleep_report_hung_task();
            hung_at = NO_DEADLINE;
        }
        schedule(deadline);
    }
    msr_set(msr);
    return over;
}

static bool sleep_never_over(void *data)
{
    return false;
}

void msleep(unsigned ms)
{
    sleep_until(sleep_never_over, NULL, deadline_in(ms));
}

static bool mutex_take(void *data)
{
    Mutex *mutex = data;
    bool was_open = !mutex->locked;

    mutex->locked = true;
    return was_open;
}

void mutex_lock(Mutex *mutex)
{
    sleep_until(mutex_take, mutex, NO_DEADLINE);
}

void mutex_unlock(Mutex *mutex)
{
    if (!mutex->locked) {
        WARN("mutex_unlock: the mutex is not locked");
    }
    mutex->locked = false;
}

void complete(Completion *completion)
{
    completion->done = true;
}

static bool completion_take(void *data)
{
    Completion *completion = data;
    bool done = completion->done;

    completion->done = false;
    return done;
}

bool wait_for_completion_timeout(Completion *completion, unsigned ms)
{
    return sleep_until(completion_take, completion, deadline_in(ms));
}
