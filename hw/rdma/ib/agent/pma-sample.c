/*
 * The performance management agent counts for an interval of virtual time
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "migration/vmstate.h"
#include "pma.h"

/* PortSamplesControl */
enum {
    CONTROL_TICK        = IB_FIELD(16, 8),
    CONTROL_WIDTH       = IB_FIELD(29, 3),
    CONTROL_STATUS      = IB_FIELD(94, 2),
    CONTROL_START       = IB_FIELD(224, 32),
    CONTROL_INTERVAL    = IB_FIELD(256, 32),
    CONTROL_TAG         = IB_FIELD(288, 16),
};
#define CONTROL_MASK(n)     IB_FIELD(((n) < 10 ? 34 : 35) + 3 * (n), 3)
#define CONTROL_SELECT(n)   IB_FIELD(304 + 16 * (n), 16)

/* PortSamplesResult */
enum {
    RESULT_TAG          = IB_FIELD(0, 16),
    RESULT_STATUS       = IB_FIELD(30, 2),
};
#define RESULT_COUNTER(n)   IB_FIELD(32 + 32 * (n), 32)

enum { DONE, WAITING, RUNNING };

#define WIDTH_32_BITS       4
#define MASK_MANDATORY      1

/* Selects 1 to 4 are our first counters.  The 5th, time spent waiting, is 0. */
#define SELECT_LAST_COUNTED 4
#define SELECT_LAST         5

/* A tick is 10 bit times of a lane, times one more than this: 1 us at SDR */
#define TICK                249
#define SDR_TICK_NS         (4 * (TICK + 1))

static uint64_t selected_count(const PmaSampler *s, unsigned n)
{
    unsigned select = s->selects[n];

    return select && select <= SELECT_LAST_COUNTED ?
           pma_count(ib_node_port(s->node, s->port), select - 1) : 0;
}

static void set_timer(PmaSampler *s)
{
    if (s->status == DONE) {
        timer_del(&s->timer);
    } else {
        timer_mod(&s->timer, s->status == WAITING ? s->begin : s->end);
    }
}

/* At the beginning of the interval, when the values are 0, and at its end */
static void take_sample(void *opaque)
{
    PmaSampler *s = opaque;

    for (unsigned n = 0; n < PMA_SAMPLE_COUNTERS; n++) {
        s->values[n] = selected_count(s, n) - s->values[n];
    }
    s->status = s->status == WAITING ? RUNNING : DONE;
    set_timer(s);
}

void pma_sampler_init(PmaSampler *s, IbNode *node)
{
    s->node = node;
    timer_init_ns(&s->timer, QEMU_CLOCK_VIRTUAL, take_sample, s);
}

static IbMadStatus start(PmaSampler *s, const IbPort *port, const uint8_t *in)
{
    int64_t tick = SDR_TICK_NS / port->speed;

    for (unsigned n = 0; n < PMA_SAMPLE_COUNTERS; n++) {
        if (ib_get(in, CONTROL_SELECT(n)) > SELECT_LAST) {
            return IB_MAD_BAD_VALUE;
        }
    }
    for (unsigned n = 0; n < PMA_SAMPLE_COUNTERS; n++) {
        s->selects[n] = ib_get(in, CONTROL_SELECT(n));
        s->values[n] = 0;
    }
    s->port = port->number;
    s->start = ib_get(in, CONTROL_START);
    s->interval = ib_get(in, CONTROL_INTERVAL);
    s->tag = ib_get(in, CONTROL_TAG);
    s->begin = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + s->start * tick;
    s->end = s->begin + s->interval * tick;
    s->status = WAITING;
    set_timer(s);
    return IB_MAD_OK;
}

/* A Set during a sample changes nothing; the tag shows whose sample runs. */
IbMadStatus pma_samples_control(const PmaRequest *req)
{
    PmaSampler *s = &pma_of(req->port)->sampler;
    const IbPort *port = pma_selected_port(req);
    IbMadStatus status = !port ? IB_MAD_BAD_VALUE :
                         req->set && s->status == DONE ?
                         start(s, port, req->in) : IB_MAD_OK;

    ib_put(req->out, PMA_PORT_SELECT,
           s->status == DONE ? ib_get(req->in, PMA_PORT_SELECT) : s->port);
    ib_put(req->out, CONTROL_TICK, TICK);
    ib_put(req->out, CONTROL_WIDTH, WIDTH_32_BITS);
    ib_put(req->out, CONTROL_STATUS, s->status);
    ib_put(req->out, CONTROL_START, s->start);
    ib_put(req->out, CONTROL_INTERVAL, s->interval);
    ib_put(req->out, CONTROL_TAG, s->tag);
    for (unsigned n = 0; n < PMA_SAMPLE_COUNTERS; n++) {
        ib_put(req->out, CONTROL_MASK(n), MASK_MANDATORY);
        ib_put(req->out, CONTROL_SELECT(n), s->selects[n]);
    }
    return status;
}

IbMadStatus pma_samples_result(const PmaRequest *req)
{
    const PmaSampler *s = &pma_of(req->port)->sampler;

    ib_put(req->out, RESULT_TAG, s->tag);
    ib_put(req->out, RESULT_STATUS, s->status);
    for (unsigned n = 0; s->status == DONE && n < PMA_SAMPLE_COUNTERS; n++) {
        ib_put(req->out, RESULT_COUNTER(n), MIN(s->values[n], UINT32_MAX));
    }
    return IB_MAD_OK;
}

static int sampler_post_load(void *opaque, int version_id)
{
    PmaSampler *s = opaque;
    bool valid = s->status == DONE ||
                 (s->status <= RUNNING && ib_node_port(s->node, s->port) &&
                  s->begin >= 0 && s->end >= s->begin);

    if (!valid) {
        s->status = DONE;
    }
    set_timer(s);
    return valid ? 0 : -EINVAL;
}

static int sampler_pre_load(void *opaque)
{
    PmaSampler *s = opaque;

    timer_del(&s->timer);
    return 0;
}

const VMStateDescription vmstate_ib_sampler = {
    .name = "ib-sampler",
    .pre_load = sampler_pre_load,
    .post_load = sampler_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(status, PmaSampler),
        VMSTATE_UINT8(port, PmaSampler),
        VMSTATE_UINT32(start, PmaSampler),
        VMSTATE_UINT32(interval, PmaSampler),
        VMSTATE_UINT16(tag, PmaSampler),
        VMSTATE_UINT16_ARRAY(selects, PmaSampler, PMA_SAMPLE_COUNTERS),
        VMSTATE_INT64(begin, PmaSampler),
        VMSTATE_INT64(end, PmaSampler),
        VMSTATE_UINT64_ARRAY(values, PmaSampler, PMA_SAMPLE_COUNTERS),
        VMSTATE_END_OF_LIST()
    },
};
