/*
 * The InfiniPath's link controller (IBC)
 *
 * The link layer trains a cable at once, but the drivers must see Down before
 * Init (qib_6120_ib_updown).  So after each loss of the link, the port is quiet
 * for a while: its peer sees it as disabled, and the driver as polling.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hooks.h"
#include "irq.h"
#include "link.h"
#include "trace.h"

#define QUIET_MS        100

/*
 * ipath_init_chip() clears all errors after it has enabled the link, and would
 * miss Init.  So the port stays quiet until interrupts are on, or for this long
 * if a driver uses none.
 */
#define QUIET_MASKED_MS 5000

bool ipath_link_is_looped(const IpathState *s)
{
    return s->chip.loopback_state != IB_PORT_DOWN;
}

IbPortState ipath_link_state(IpathState *s)
{
    return ipath_link_is_looped(s) ? s->chip.loopback_state :
                                     ipath_port(s)->state;
}

static IpathTraining ipath_link_training(IpathState *s)
{
    if (ipath_link_state(s) != IB_PORT_DOWN) {
        return s->chip.recovering ? IPATH_TRAINING_RECOVERING :
                                    IPATH_TRAINING_UP;
    }
    switch (s->chip.training) {
    case IB_PHYS_POLLING:
        return timer_pending(&s->training_timer) ? IPATH_TRAINING_POLL_QUIET :
                                                   IPATH_TRAINING_POLL_ACTIVE;
    case IB_PHYS_SLEEP:
        return IPATH_TRAINING_SLEEP;
    default:
        return IPATH_TRAINING_DISABLED;
    }
}

uint64_t ipath_link_status(IpathState *s)
{
    IbPortState state = ipath_link_state(s);
    bool deferred = s->chip.recovering && state == IB_PORT_ACTIVE;

    return FIELD_DP64(ipath_link_training(s), IBC_STATUS, STATE,
                      deferred ? IPATH_STATE_DEFERRED : state - IB_PORT_DOWN);
}

static void ipath_link_publish(IpathState *s)
{
    uint64_t before = IPATH_REG(s, IBC_STATUS), status = ipath_link_status(s);

    if (status != before) {
        trace_ipath_link(s->index, status);
        IPATH_REG(s, IBC_STATUS) = status;
        ipath_hook_link(s, before);
        ipath_count(s, IPATH_CNT_LINK_CHANGES, 1);
        ipath_raise_error(s, IPATH_ERR_LINK_CHANGED);
        /* Packets that wait for room may now have to be dropped. */
        ib_loop_unblock();
    }
}

static int64_t ipath_link_quiet_end(const IpathState *s)
{
    return ib_loop_time() +
           (int64_t)(IPATH_REG(s, INT_MASK) ? QUIET_MS : QUIET_MASKED_MS) *
           SCALE_MS;
}

static void ipath_link_go_quiet(IpathState *s, IbPhysState training)
{
    s->chip.training = training;
    s->chip.loopback_state = IB_PORT_DOWN;
    s->chip.recovering = false;
    if (training == IB_PHYS_DISABLED) {
        timer_del(&s->training_timer);
    } else {
        timer_mod(&s->training_timer, ipath_link_quiet_end(s));
    }
}

/* Drop the link, and train again unless @training is IB_PHYS_DISABLED. */
static void ipath_link_restart(IpathState *s, IbPhysState training)
{
    if (ipath_port(s)->phys_state != IB_PHYS_DISABLED) {
        ib_port_retrain(ipath_port(s), IB_PHYS_DISABLED);
    }
    ipath_link_go_quiet(s, training);
    ipath_link_publish(s);
}

static void ipath_link_train(void *opaque)
{
    IpathState *s = opaque;

    ib_loop_enter();
    if (IPATH_FIELD(s, IBC_CTRL, LOOPBACK)) {
        s->chip.loopback_state = IB_PORT_INIT;
    } else {
        ib_port_retrain(ipath_port(s), s->chip.training);
    }
    ipath_link_publish(s);
    ib_loop_leave();
}

static IbPhysState ipath_link_down_default(const IpathState *s)
{
    return IPATH_FIELD(s, IBC_CTRL, DOWN_SLEEPS) ? IB_PHYS_SLEEP :
                                                   IB_PHYS_POLLING;
}

void ipath_link_port_changed(IbPort *port, unsigned changes)
{
    IpathState *s = ipath_of_node(port->node);

    if (changes & IB_CHANGED_LINK && port->state == IB_PORT_DOWN) {
        ipath_count(s, IPATH_CNT_LINK_DOWNS, 1);
        ipath_link_go_quiet(s, ipath_link_down_default(s));
        port->phys_state = IB_PHYS_DISABLED;
    }
    ipath_link_publish(s);
}

void ipath_link_enable_changed(IpathState *s)
{
    ipath_link_restart(s, IPATH_FIELD(s, CONTROL, LINK_ENABLE) ?
                          IB_PHYS_POLLING : IB_PHYS_DISABLED);
}

void ipath_link_mask_changed(IpathState *s)
{
    if (timer_pending(&s->training_timer)) {
        timer_mod_anticipate(&s->training_timer, ipath_link_quiet_end(s));
    }
}

static void ipath_link_set_state(IpathState *s, IbPortState state)
{
    if (ipath_link_is_looped(s)) {
        s->chip.loopback_state = state;
        ipath_link_publish(s);
    } else {
        ib_port_set_state(ipath_port(s), state);
    }
}

void ipath_link_set_recovering(IpathState *s, bool recovering)
{
    ipath_count(s, IPATH_CNT_LINK_RECOVERIES, recovering);
    s->chip.recovering = recovering;
    ipath_link_publish(s);
}

void ipath_link_write_control(IpathState *s, uint64_t value)
{
    static const IbPhysState trainings[] = {
        [IPATH_CMD_DISABLE] = IB_PHYS_DISABLED,
        [IPATH_CMD_POLL] = IB_PHYS_POLLING,
        [IPATH_CMD_SLEEP] = IB_PHYS_SLEEP,
    };
    unsigned training = FIELD_EX64(value, IBC_CTRL, TRAINING_CMD);
    unsigned command = FIELD_EX64(value, IBC_CTRL, STATE_CMD);
    uint64_t changed = IPATH_REG(s, IBC_CTRL) ^ value;

    IPATH_REG(s, IBC_CTRL) = value;
    /* qib_6120_bringup_serdes() disables the link first, and never polls. */
    if (!IPATH_FIELD(s, CONTROL, LINK_ENABLE)) {
        return;
    }
    if (training) {
        ipath_link_restart(s, trainings[training]);
    } else if (command == IPATH_CMD_DOWN) {
        ipath_link_restart(s, ipath_link_down_default(s));
    } else if (changed & R_IBC_CTRL_LOOPBACK_MASK) {
        ipath_link_restart(s, s->chip.training);
    } else if (command == IPATH_CMD_ARM &&
               ipath_link_state(s) != IB_PORT_DOWN) {
        ipath_link_set_state(s, IB_PORT_ARMED);
    } else if (command == IPATH_CMD_ACTIVATE &&
               ipath_link_state(s) == IB_PORT_ARMED) {
        ipath_link_set_state(s, IB_PORT_ACTIVE);
    }
}

void ipath_link_init(IpathState *s)
{
    timer_init_ns(&s->training_timer, QEMU_CLOCK_VIRTUAL, ipath_link_train, s);
    ipath_port(s)->phys_state = IB_PHYS_DISABLED;
    ipath_port(s)->plugged = s->link_at_start;
    ipath_link_go_quiet(s, IB_PHYS_DISABLED);
}

void ipath_link_reset(IpathState *s)
{
    ipath_link_restart(s, IB_PHYS_DISABLED);
}
