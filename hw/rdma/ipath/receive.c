/*
 * The InfiniPath's receive side: header queues and eager buffers
 *
 * Every packet takes one entry of each.  The order of stores is payload,
 * header, tail, interrupt.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/log.h"
#include "hw/rdma/ib/core/wire.h"
#include "dma.h"
#include "hooks.h"
#include "irq.h"
#include "receive.h"
#include "trace.h"

/*
 * A real link is paced, and the chip drops what finds a ring full.  Emulated
 * senders take no time, so they wait instead once a ring has this few free
 * entries.  The rest is for SMPs and duplicates, which do not wait.
 */
#define RESERVE         16

/* Senders wait this long for a driver that takes no packet at all. */
#define OVERRUN_MS      2000

/* A packet as the chip splits it */
typedef struct IpathArrival {
    const uint8_t *wire;
    uint32_t size;          /* from the LRH to the ICRC */
    uint32_t header;
    uint32_t payload;       /* with its padding */
    uint64_t errors;        /* the RHF's flags */
    IpathReceiveFault fault;
} IpathArrival;

static bool ipath_queue_is_sized(const IpathState *s)
{
    return ipath_entry_dwords(s) * 4 >= IPATH_RHF_SIZE &&
           ipath_queue_entries(s) > 1;
}

uint32_t ipath_headers_used(const IpathState *s, const IpathContext *c)
{
    uint64_t dwords = ipath_queue_dwords(s);
    uint32_t head = FIELD_EX64(c->header_head, HDR_HEAD, OFFSET);

    return !dwords ? 0 : (c->header_tail + dwords - head % dwords) % dwords /
                         ipath_entry_dwords(s);
}

static uint32_t ipath_headers_free(const IpathState *s, const IpathContext *c)
{
    return ipath_queue_entries(s) - 1 - ipath_headers_used(s, c);
}

uint32_t ipath_eager_free(const IpathContext *c)
{
    QEMU_BUILD_BUG_ON(IPATH_EAGER_COUNT & (IPATH_EAGER_COUNT - 1));
    return (c->eager_head - c->eager_tail - 1) % IPATH_EAGER_COUNT;
}

static bool ipath_rings_have_room(const IpathState *s)
{
    uint32_t reserve = MIN(RESERVE, ipath_queue_entries(s) / 4);

    for (unsigned i = 0; i <= IPATH_FIELD(s, RCV_BTH_QP, CONTEXT_MASK); i++) {
        const IpathContext *c = &s->chip.contexts[i];

        if (ipath_context_is_enabled(s, i) && ipath_queue_is_sized(s) &&
            MIN(ipath_headers_free(s, c), ipath_eager_free(c)) <= reserve) {
            return false;
        }
    }
    return true;
}

bool ipath_receive_has_room(IbPort *port)
{
    IpathState *s = ipath_of_node(port->node);

    if (s->chip.overrunning || ipath_rings_have_room(s)) {
        return true;
    }
    if (!timer_pending(&s->overrun_timer)) {
        trace_ipath_receive_hold(s->index);
        timer_mod(&s->overrun_timer,
                  ib_loop_time() + (int64_t)OVERRUN_MS * SCALE_MS);
    }
    return false;
}

static void ipath_receive_overrun(void *opaque)
{
    IpathState *s = opaque;

    ib_loop_enter();
    trace_ipath_receive_overrun(s->index);
    s->chip.overrunning = true;
    ib_loop_unblock();
    ib_loop_leave();
}

void ipath_receive_init(IpathState *s)
{
    timer_init_ns(&s->overrun_timer, QEMU_CLOCK_VIRTUAL, ipath_receive_overrun,
                  s);
}

/* The driver has moved a head, or has changed which contexts receive. */
static void ipath_receive_progress(IpathState *s)
{
    s->chip.overrunning = false;
    if (timer_pending(&s->overrun_timer)) {
        timer_del(&s->overrun_timer);
        ib_loop_unblock();
    }
}

/*
 * qib_kreceive() samples the tail once, so packets may already be waiting when
 * it writes the head.
 */
static void ipath_receive_interrupt(IpathState *s, unsigned context)
{
    IpathContext *c = &s->chip.contexts[context];

    if (c->armed && IPATH_FIELD(s, RCV_CTRL, INTERRUPT) >> context & 1 &&
        ipath_headers_used(s, c) >= FIELD_EX64(c->header_head, HDR_HEAD,
                                               INTERRUPT_AFTER)) {
        c->armed = false;
        ipath_irq_raise(s, BIT_ULL(R_INT_RCV_AVAIL_SHIFT + context));
    }
}

/* Whether a head passes @tail between @from and @to, in a ring of @size */
static bool ipath_head_passes(uint64_t from, uint64_t to, uint64_t tail,
                              uint64_t size)
{
    from %= size;
    return (to + size - from) % size > (tail + size - from) % size;
}

static void ipath_check_header_head(IpathState *s, unsigned context,
                                    uint32_t head)
{
    const IpathContext *c = &s->chip.contexts[context];
    uint32_t before = FIELD_EX64(c->header_head, HDR_HEAD, OFFSET);

    if (!ipath_context_is_enabled(s, context) || !ipath_queue_is_sized(s)) {
        return;
    }
    if (head >= ipath_queue_dwords(s) || head % ipath_entry_dwords(s)) {
        ipath_guest_error(s, IPATH_RULE_HEAD, "context %u: the header head is "
                          "%u, where none of %u entries of %u dwords starts",
                          context, head, ipath_queue_entries(s),
                          ipath_entry_dwords(s));
    } else if (ipath_head_passes(before, head, c->header_tail,
                                 ipath_queue_dwords(s))) {
        ipath_guest_error(s, IPATH_RULE_HEAD, "context %u: the header head "
                          "moves from %u to %u, past the tail at %u", context,
                          before, head, c->header_tail);
    }
}

void ipath_receive_write_header_head(IpathState *s, unsigned context,
                                     uint64_t value)
{
    IpathContext *c = &s->chip.contexts[context];
    bool moved = FIELD_EX64(c->header_head ^ value, HDR_HEAD, OFFSET);

    ipath_check_header_head(s, context, FIELD_EX64(value, HDR_HEAD, OFFSET));
    c->header_head = value;
    c->armed = FIELD_EX64(value, HDR_HEAD, INTERRUPT_AFTER);
    if (moved) {
        ipath_receive_progress(s);
    }
    ipath_receive_interrupt(s, context);
}

void ipath_receive_write_eager_head(IpathState *s, unsigned context,
                                    uint64_t value)
{
    IpathContext *c = &s->chip.contexts[context];

    if (value >= IPATH_EAGER_COUNT) {
        ipath_guest_error(s, IPATH_RULE_HEAD, "context %u: the eager head is %"
                          PRIu64 ", but there are %u buffers", context, value,
                          IPATH_EAGER_COUNT);
        return;
    }
    if (ipath_context_is_enabled(s, context) &&
        ipath_head_passes(c->eager_head, value, c->eager_tail,
                          IPATH_EAGER_COUNT)) {
        ipath_guest_error(s, IPATH_RULE_HEAD, "context %u: the eager head "
                          "moves from %u to %" PRIu64 ", past the tail at %u",
                          context, c->eager_head, value, c->eager_tail);
    }
    if (value != c->eager_head) {
        c->eager_head = value;
        ipath_receive_progress(s);
    }
}

static bool ipath_check_queue_size(IpathState *s, unsigned context)
{
    if (!ipath_queue_is_sized(s)) {
        ipath_guest_error(s, IPATH_RULE_NOT_READY, "context %u is enabled, but "
                          "its queue has %u entries of %u dwords", context,
                          ipath_queue_entries(s), ipath_entry_dwords(s));
    }
    return ipath_queue_is_sized(s);
}

void ipath_receive_write_control(IpathState *s, uint64_t value)
{
    unsigned before = IPATH_FIELD(s, RCV_CTRL, ENABLE);

    IPATH_REG(s, RCV_CTRL) = value;
    for (unsigned i = 0; i < IPATH_CONTEXTS; i++) {
        IpathContext *c = &s->chip.contexts[i];

        if (ipath_context_is_enabled(s, i) && !(before >> i & 1)) {
            c->header_head = c->header_tail = c->eager_head = c->eager_tail = 0;
            c->armed = false;
            ipath_check_queue_size(s, i);
        }
        ipath_receive_interrupt(s, i);
    }
    if (before != IPATH_FIELD(s, RCV_CTRL, ENABLE)) {
        trace_ipath_contexts(s->index, IPATH_FIELD(s, RCV_CTRL, ENABLE));
        ipath_receive_progress(s);
    }
    if (IPATH_FIELD(s, RCV_CTRL, ENABLE) & ~before) {
        ipath_hook_memory_changed(s);
    }
}

/* The drivers never load the default key (add_pkey), so it always passes. */
static bool ipath_pkey_passes(const IpathState *s, const IbPacket *pkt)
{
    uint16_t key = pkt->pkey | IB_PKEY_FULL;

    if (pkt->vl == IB_VL_MANAGEMENT || key == IB_PKEY_DEFAULT ||
        IPATH_FIELD(s, RCV_CTRL, ANY_PKEY)) {
        return true;
    }
    for (unsigned i = 0; i < 4 && key != IB_PKEY_FULL; i++) {
        if (key == (extract64(IPATH_REG(s, RCV_PARTITION_KEY), 16 * i, 16) |
                    IB_PKEY_FULL)) {
            return true;
        }
    }
    return false;
}

/* Why the chip drops @pkt whatever its context, or IB_DROP_COUNT to keep it */
static IbDrop ipath_receive_check(IpathState *s, const IbPacket *pkt,
                                  uint32_t size)
{
    bool too_long = size / 4 > IPATH_FIELD(s, IBC_CTRL, MAX_DWORDS);

    if (IPATH_FIELD(s, CONTROL, FREEZE)) {
        return IB_DROP_PORT_STATE;
    }
    if (too_long || size < IB_MIN_PACKET) {
        ipath_count(s, IPATH_CNT_RCV_RANGE, 1);
        ipath_raise_error(s, too_long ? IPATH_ERR_RCV_TOO_LONG :
                                        IPATH_ERR_RCV_TOO_SHORT);
        return IB_DROP_MALFORMED;
    }
    if (pkt->vl && pkt->vl != IB_VL_MANAGEMENT) {
        ipath_raise_error(s, IPATH_ERR_RCV_VL);
        return IB_DROP_MALFORMED;
    }
    ipath_count(s, IPATH_CNT_RCV_PACKETS, 1);
    ipath_count(s, IPATH_CNT_RCV_DWORDS, size / 4);
    if (!ipath_pkey_passes(s, pkt)) {
        ipath_count(s, IPATH_CNT_PKEY, 1);
        return IB_DROP_PKEY;
    }
    if (pkt->dest_qp && pkt->dest_qp == IPATH_FIELD(s, RCV_BTH_QP, NUMBER)) {
        qemu_log_mask(LOG_UNIMP, "ipath%u: QLogic's own protocol (PSM) is not "
                      "modelled\n", s->index);
        return IB_DROP_NO_QP;
    }
    return IB_DROP_COUNT;
}

static bool ipath_rings_overflow(IpathState *s, unsigned context,
                                 IpathReceiveFault fault)
{
    const IpathContext *c = &s->chip.contexts[context];
    bool no_header = !ipath_headers_free(s, c) ||
                     fault == IPATH_RECEIVE_FAULT_HEADER_FULL;

    if (!no_header && ipath_eager_free(c) &&
        fault != IPATH_RECEIVE_FAULT_EAGER_FULL) {
        return false;
    }
    trace_ipath_receive_full(s->index, context,
                             no_header ? "header queue" : "eager ring");
    ipath_count(s, IPATH_CNT_OVERFLOW + context, 1);
    ipath_count(s, IPATH_CNT_EAGER_FULL, !no_header);
    ipath_raise_error(s, no_header ? IPATH_ERR_HEADER_FULL :
                                     IPATH_ERR_EAGER_FULL);
    return true;
}

static void ipath_store_payload(IpathState *s, unsigned context,
                                IpathArrival *in)
{
    const IpathContext *c = &s->chip.contexts[context];
    uint32_t entry = c->eager[c->eager_tail], size = ipath_eager_size(entry);

    if (!size) {
        ipath_guest_error(s, IPATH_RULE_NOT_READY, "context %u: eager entry %u "
                          "is 0x%08x, which names no buffer", context,
                          c->eager_tail, entry);
    }
    if (!size || in->fault == IPATH_RECEIVE_FAULT_NO_BUFFER) {
        ipath_count(s, IPATH_CNT_BAD_TID, 1);
        ipath_raise_error(s, IPATH_ERR_BAD_TID);
        in->errors |= R_RHF_TID_ERROR_MASK;
    } else if (in->payload > size) {
        in->errors |= R_RHF_MTU_ERROR_MASK;
    } else if (in->payload &&
               !ipath_dma_write(s, "an eager buffer",
                                ipath_eager_address(entry),
                                in->wire + in->header, in->payload)) {
        in->errors |= R_RHF_TID_ERROR_MASK;
    }
}

static void ipath_store_header(IpathState *s, unsigned context,
                               IpathArrival *in)
{
    const IpathContext *c = &s->chip.contexts[context];
    uint32_t room = 4 * ipath_entry_dwords(s) - IPATH_RHF_SIZE;
    uint8_t entry[IPATH_RHF_SIZE + IB_WIRE_MAX - IB_MAX_PAYLOAD];
    uint32_t length = MIN(in->header, room);
    uint64_t rhf;

    if (in->header > room) {
        ipath_guest_error(s, IPATH_RULE_NOT_READY, "context %u: %u bytes of "
                          "headers do not fit an entry of %u dwords", context,
                          in->header, ipath_entry_dwords(s));
        ipath_raise_error(s, IPATH_ERR_HEADER_LENGTH);
        in->errors |= R_RHF_LENGTH_ERROR_MASK;
    }
    rhf = FIELD_DP64(in->errors, RHF, DWORDS, in->size / 4);
    rhf = FIELD_DP64(rhf, RHF, TYPE, IPATH_RHF_TYPE_IB);
    rhf = FIELD_DP64(rhf, RHF, EAGER_INDEX, c->eager_tail);
    stq_le_p(entry, rhf);
    memcpy(entry + IPATH_RHF_SIZE, in->wire, length);
    ipath_dma_write(s, "a header queue",
                    ipath_queue_address(s, context) + 4ull * c->header_tail,
                    entry, IPATH_RHF_SIZE + length);
}

static void ipath_advance_tails(IpathState *s, unsigned context)
{
    IpathContext *c = &s->chip.contexts[context];
    uint64_t next = (uint64_t)c->header_tail + ipath_entry_dwords(s), tail;

    c->header_tail = next % ipath_queue_dwords(s);
    c->eager_tail = (c->eager_tail + 1) % IPATH_EAGER_COUNT;
    if (IPATH_FIELD(s, RCV_CTRL, TAIL_UPDATE)) {
        tail = cpu_to_le64(c->header_tail);
        ipath_dma_write(s, "a header queue's tail",
                        ipath_tail_address(s, context), &tail, sizeof(tail));
    }
}

/* The chip splits by the opcode, after every extension header. */
static IpathArrival ipath_split(IpathState *s, const IbPacket *pkt,
                                IpathReceiveFault fault,
                                uint8_t wire[IB_WIRE_MAX])
{
    size_t size = ib_packet_flatten(pkt, wire, false);
    IpathArrival in = {
        .wire = wire,
        .size = size - IB_VCRC_SIZE,
        .header = ib_wire_header_size(wire, size),
        .fault = fault,
    };

    if (in.header + IB_ICRC_SIZE > in.size) {
        in.header = in.size - IB_ICRC_SIZE;
        in.errors = R_RHF_LENGTH_ERROR_MASK;
    }
    if (fault == IPATH_RECEIVE_FAULT_VCRC) {
        ipath_count(s, IPATH_CNT_VCRC, 1);
        ipath_raise_error(s, IPATH_ERR_RCV_VCRC);
        in.errors |= R_RHF_VCRC_ERROR_MASK;
    } else if (fault == IPATH_RECEIVE_FAULT_ICRC ||
               (pkt->opaque && ib_wire_icrc_is_wrong(wire, size))) {
        ipath_count(s, IPATH_CNT_ICRC, 1);
        ipath_raise_error(s, IPATH_ERR_RCV_ICRC);
        in.errors |= R_RHF_ICRC_ERROR_MASK;
    }
    in.payload = in.size - in.header - IB_ICRC_SIZE;
    return in;
}

/* With krcvqs above 1, alloc_qpn() spreads its numbers by this rule. */
static unsigned ipath_context_of(const IpathState *s, const IbPacket *pkt)
{
    return pkt->dest_qp == IB_QPN_MULTICAST ? 0 :
           pkt->dest_qp >> 1 & IPATH_FIELD(s, RCV_BTH_QP, CONTEXT_MASK);
}

/* Returns why @pkt is dropped, or IB_DROP_COUNT if it is not. */
static IbDrop ipath_context_receive(IpathState *s, unsigned context,
                                    const IbPacket *pkt)
{
    const IpathContext *c = &s->chip.contexts[context];
    uint8_t wire[IB_WIRE_MAX];
    IpathReceiveFault fault;
    IpathArrival in;

    if (!ipath_context_is_enabled(s, context) ||
        !ipath_check_queue_size(s, context)) {
        return IB_DROP_NO_RECEIVE;
    }
    fault = ipath_hook_arrival(s, pkt);
    if (ipath_rings_overflow(s, context, fault)) {
        return IB_DROP_QUEUE_FULL;
    }
    in = ipath_split(s, pkt, fault, wire);
    ipath_store_payload(s, context, &in);
    ipath_store_header(s, context, &in);
    trace_ipath_receive(s->index, context, c->header_tail, c->eager_tail,
                        in.header, in.payload, in.errors >> 32);
    ipath_advance_tails(s, context);
    ipath_hook_received(s, context, pkt, in.errors);
    ipath_receive_interrupt(s, context);
    return IB_DROP_COUNT;
}

void ipath_receive(IbPort *port, const IbPacket *pkt)
{
    IpathState *s = ipath_of_node(port->node);
    IbDrop cause = ipath_receive_check(s, pkt, ib_packet_size(pkt));

    if (cause == IB_DROP_COUNT) {
        cause = ipath_context_receive(s, ipath_context_of(s, pkt), pkt);
    }
    if (cause != IB_DROP_COUNT) {
        ipath_count(s, IPATH_CNT_RCV_DROPS, 1);
        ib_port_drop(port, pkt, cause);
    }
}
