/*
 * The performance management agent: a view of what the ports have counted
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bitops.h"
#include "internal.h"

#define DATA            64      /* the offset of the attribute in the MAD */
#define ALL_PORTS       0xff
#define COUNTER_SELECT  IB_FIELD(16, 16)

enum { CAP_ALL_PORTS = 1 << 8, CAP_EXTENDED = 1 << 9 };

typedef struct PmaRequest {
    IbPort *port;           /* the end port */
    bool set;
    const uint8_t *in;
    uint8_t *out;           /* cleared */
} PmaRequest;

/* The PortSelect field, which has this place in every attribute with one */
#define PMA_PORT_SELECT IB_FIELD(8, 8)

typedef struct Column {
    PmaCounter counter;
    uint16_t select;        /* its bit in CounterSelect; 0 ends a table */
    IbField field;
} Column;

/*
 * PortCounters.  The fields not listed count what cannot happen in the model,
 * such as symbol errors, and stay 0.
 */
static const Column basic_columns[] = {
    { PMA_LINK_DOWNS, BIT(2), IB_FIELD(56, 8) },
    { PMA_RECEIVE_ERRORS, BIT(3), IB_FIELD(64, 16) },
    { PMA_RELAY_ERRORS, BIT(5), IB_FIELD(96, 16) },
    { PMA_DISCARDS, BIT(6), IB_FIELD(112, 16) },
    { PMA_BARRED_OUTBOUND, BIT(7), IB_FIELD(128, 8) },
    { PMA_BARRED_INBOUND, BIT(8), IB_FIELD(136, 8) },
    { PMA_SMP_OVERFLOWS, BIT(11), IB_FIELD(176, 16) },
    { PMA_SENT_WORDS, BIT(12), IB_FIELD(192, 32) },
    { PMA_RECEIVED_WORDS, BIT(13), IB_FIELD(224, 32) },
    { PMA_SENT_PACKETS, BIT(14), IB_FIELD(256, 32) },
    { PMA_RECEIVED_PACKETS, BIT(15), IB_FIELD(288, 32) },
    { }
};

static const Column extended_columns[] = {
    { PMA_SENT_WORDS, BIT(0), IB_FIELD(64, 64) },
    { PMA_RECEIVED_WORDS, BIT(1), IB_FIELD(128, 64) },
    { PMA_SENT_PACKETS, BIT(2), IB_FIELD(192, 64) },
    { PMA_RECEIVED_PACKETS, BIT(3), IB_FIELD(256, 64) },
    { PMA_SENT_UNICAST, BIT(4), IB_FIELD(320, 64) },
    { PMA_RECEIVED_UNICAST, BIT(5), IB_FIELD(384, 64) },
    { PMA_SENT_MULTICAST, BIT(6), IB_FIELD(448, 64) },
    { PMA_RECEIVED_MULTICAST, BIT(7), IB_FIELD(512, 64) },
    { }
};

static IbPma *ib_pma_of(const IbPort *port)
{
    return &ib_agent_port(port)->pma;
}

static uint64_t ib_pma_total(const uint64_t by_opcode[IB_OPCODE_COUNT])
{
    uint64_t sum = 0;

    for (unsigned i = 0; i < IB_OPCODE_COUNT; i++) {
        sum += by_opcode[i];
    }
    return sum;
}

static uint64_t ib_pma_count(const IbPort *port, PmaCounter counter)
{
    const IbCounters *c = &port->counters;

    switch (counter) {
    case PMA_SENT_WORDS:
        return ib_pma_total(c->sent.bytes) / 4;
    case PMA_RECEIVED_WORDS:
        return ib_pma_total(c->received.bytes) / 4;
    case PMA_SENT_PACKETS:
        return ib_pma_total(c->sent.packets);
    case PMA_RECEIVED_PACKETS:
        return ib_pma_total(c->received.packets);
    case PMA_SENT_UNICAST:
        return ib_pma_total(c->sent.packets) - c->sent.multicast;
    case PMA_RECEIVED_UNICAST:
        return ib_pma_total(c->received.packets) - c->received.multicast;
    case PMA_SENT_MULTICAST:
        return c->sent.multicast;
    case PMA_RECEIVED_MULTICAST:
        return c->received.multicast;
    case PMA_LINK_DOWNS:
        return c->link_downs;
    case PMA_RECEIVE_ERRORS:
        return c->drops[IB_DROP_MALFORMED];
    case PMA_RELAY_ERRORS:
        return port->node->type == IB_NODE_SWITCH ? c->drops[IB_DROP_NO_ROUTE] :
                                                    0;
    case PMA_DISCARDS:
        return c->drops[IB_DROP_PORT_STATE] + c->drops[IB_DROP_QUEUE_FULL] -
               c->smp_overflows;
    case PMA_SMP_OVERFLOWS:
        return c->smp_overflows;
    case PMA_BARRED_OUTBOUND:
        return c->pkeys_outbound;
    case PMA_BARRED_INBOUND:
        return ib_port_is_end(port) ? 0 :
               c->drops[IB_DROP_PKEY] - c->pkeys_outbound;
    default:
        g_assert_not_reached();
    }
}

/* PortSelect 0 means the end port that was asked, on an adapter too. */
static IbPort *ib_pma_selected_port(const PmaRequest *req)
{
    unsigned number = ib_get(req->in, PMA_PORT_SELECT);

    return number ? ib_node_port(req->port->node, number) : req->port;
}

/* A Set first clears the selected counters.  Counters saturate. */
static IbMadStatus ib_pma_show_counters(const PmaRequest *req,
                                        const Column *columns)
{
    IbNode *node = req->port->node;
    unsigned number = ib_get(req->in, PMA_PORT_SELECT);
    unsigned select = ib_get(req->in, COUNTER_SELECT);
    IbPort *first = ib_pma_selected_port(req), *last = first;

    if (number == ALL_PORTS) {
        first = ib_node_port(node, 1);
        last = ib_node_port(node, node->port_count);
    } else if (!first) {
        return IB_MAD_BAD_VALUE;
    }
    ib_put(req->out, PMA_PORT_SELECT, number);
    ib_put(req->out, COUNTER_SELECT, select);
    for (const Column *column = columns; column->select; column++) {
        uint64_t sum = 0;

        for (const IbPort *port = first; port <= last; port++) {
            uint64_t *offsets =
                ib_pma_of(port)->offsets[columns != basic_columns];
            uint64_t count = ib_pma_count(port, column->counter);

            if (req->set && select & column->select) {
                offsets[column->counter] = count;
            }
            sum += count - offsets[column->counter];
        }
        ib_put(req->out, column->field, UINT64_MAX);
        ib_put(req->out, column->field,
               MIN(sum, ib_get(req->out, column->field)));
    }
    return IB_MAD_OK;
}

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

#define WIDTH_32_BITS       4
#define MASK_MANDATORY      1

/* The last select, PortXmitWait, is accepted and always counts 0. */
#define SELECT_LAST         5

/* A tick is 10 * (TICK + 1) bit times of a lane: 1 us at SDR. */
#define TICK                249
#define SDR_TICK_NS         (4 * (TICK + 1))

static uint64_t ib_pma_selected_count(const PmaSampler *s, unsigned n)
{
    /* The counters that the values 1 to 4 of a CounterSelect stand for */
    static const PmaCounter counters[] = {
        PMA_SENT_WORDS, PMA_RECEIVED_WORDS,
        PMA_SENT_PACKETS, PMA_RECEIVED_PACKETS,
    };
    unsigned select = s->selects[n];

    if (!select || select > ARRAY_SIZE(counters)) {
        return 0;
    }
    return ib_pma_count(ib_node_port(s->node, s->port), counters[select - 1]);
}

void ib_pma_set_timer(PmaSampler *s)
{
    if (s->status == PMA_DONE) {
        timer_del(&s->timer);
    } else {
        timer_mod(&s->timer, s->status == PMA_WAITING ? s->begin : s->end);
    }
}

/* Runs at the start of the interval, when s->values are 0, and at its end. */
static void ib_pma_take_sample(void *opaque)
{
    PmaSampler *s = opaque;

    for (unsigned n = 0; n < PMA_SAMPLE_COUNTERS; n++) {
        s->values[n] = ib_pma_selected_count(s, n) - s->values[n];
    }
    s->status = s->status == PMA_WAITING ? PMA_RUNNING : PMA_DONE;
    ib_pma_set_timer(s);
}

static void ib_pma_sampler_init(PmaSampler *s, IbNode *node)
{
    s->node = node;
    timer_init_ns(&s->timer, QEMU_CLOCK_VIRTUAL, ib_pma_take_sample, s);
}

static IbMadStatus ib_pma_start_sample(PmaSampler *s, const IbPort *port,
                                       const uint8_t *in)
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
    s->status = PMA_WAITING;
    ib_pma_set_timer(s);
    return IB_MAD_OK;
}

/* A Set during a sample changes nothing; the tag shows whose sample runs. */
static IbMadStatus ib_pma_samples_control(const PmaRequest *req)
{
    PmaSampler *s = &ib_pma_of(req->port)->sampler;
    const IbPort *port = ib_pma_selected_port(req);
    IbMadStatus status = !port ? IB_MAD_BAD_VALUE :
                         req->set && s->status == PMA_DONE ?
                         ib_pma_start_sample(s, port, req->in) : IB_MAD_OK;

    ib_put(req->out, PMA_PORT_SELECT,
           s->status == PMA_DONE ? ib_get(req->in, PMA_PORT_SELECT) : s->port);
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

static IbMadStatus ib_pma_samples_result(const PmaRequest *req)
{
    const PmaSampler *s = &ib_pma_of(req->port)->sampler;

    ib_put(req->out, RESULT_TAG, s->tag);
    ib_put(req->out, RESULT_STATUS, s->status);
    for (unsigned n = 0; s->status == PMA_DONE && n < PMA_SAMPLE_COUNTERS;
         n++) {
        ib_put(req->out, RESULT_COUNTER(n), MIN(s->values[n], UINT32_MAX));
    }
    return IB_MAD_OK;
}

static IbMadStatus ib_pma_port_counters(const PmaRequest *req)
{
    return ib_pma_show_counters(req, basic_columns);
}

static IbMadStatus ib_pma_port_counters_extended(const PmaRequest *req)
{
    return ib_pma_show_counters(req, extended_columns);
}

static IbMadStatus ib_pma_class_port_info(const PmaRequest *req)
{
    ib_class_port_info(req->out, IB_MAD_VERSION, CAP_ALL_PORTS | CAP_EXTENDED);
    return IB_MAD_OK;
}

static IbMadStatus ib_pma_serve(IbPort *port, const uint8_t *mad, uint8_t *out)
{
    static const struct {
        uint16_t id;
        bool settable;
        IbMadStatus (*access)(const PmaRequest *req);
    } attributes[] = {
        { IB_ATTR_CLASS_PORT_INFO, false, ib_pma_class_port_info },
        { 0x10, true, ib_pma_samples_control },
        { 0x11, false, ib_pma_samples_result },
        { 0x12, true, ib_pma_port_counters },
        { 0x1d, true, ib_pma_port_counters_extended },
    };
    const PmaRequest req = {
        .port = port,
        .set = ib_get(mad, IB_MAD_METHOD) == IB_METHOD_SET,
        .in = mad + DATA,
        .out = out,
    };
    IbMadStatus status = ib_mad_check_get_or_set(mad);

    if (status) {
        return status;
    }
    for (unsigned i = 0; i < ARRAY_SIZE(attributes); i++) {
        if (attributes[i].id == ib_get(mad, IB_MAD_ATTRIBUTE) &&
            (attributes[i].settable || !req.set)) {
            /* The modifier would choose among several samplers. */
            return ib_get(mad, IB_MAD_MODIFIER) ? IB_MAD_BAD_VALUE :
                                                  attributes[i].access(&req);
        }
    }
    return IB_MAD_BAD_ATTRIBUTE;
}

void ib_pma_receive(IbPort *port, IbGmp *gmp)
{
    uint8_t out[IB_MAD_SIZE - DATA] = { };

    if (ib_gmp_make_response(gmp, ib_pma_serve(port, gmp->mad, out))) {
        memcpy(gmp->mad + DATA, out, sizeof(out));
        ib_gmp_send(port, gmp);
    } else {
        ib_gmp_drop(port, gmp, IB_DROP_NO_QP);
    }
}

void ib_pma_init(IbNode *node)
{
    for (unsigned i = 0; i < node->port_slots; i++) {
        ib_pma_sampler_init(&node->agent->ports[i].pma.sampler, node);
    }
}

void ib_pma_destroy(IbNode *node)
{
    for (unsigned i = 0; i < node->port_slots; i++) {
        timer_del(&node->agent->ports[i].pma.sampler.timer);
    }
}
