/*
 * The InfiniPath's send side: buffers that the CPU stores packets into
 *
 * There is no doorbell and no completion.  The PBC makes a buffer busy, the
 * packet's last dword launches it, and it is free once the packet has left.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/core/wire.h"
#include "dma.h"
#include "hooks.h"
#include "irq.h"
#include "link.h"
#include "receive.h"
#include "send.h"
#include "trace.h"

static const uint8_t *ipath_buffer_lrh(const IpathBuffer *buffer)
{
    return buffer->bytes + IPATH_PBC_SIZE;
}

static unsigned ipath_buffer_vl(const IpathBuffer *buffer)
{
    return ipath_buffer_lrh(buffer)[0] >> 4;
}

static bool ipath_buffer_fits(const IpathBuffer *buffer, unsigned number)
{
    return IPATH_PBC_SIZE + 4 * ipath_buffer_dwords(buffer) - IB_ICRC_SIZE <=
           ipath_buffer_size(number);
}

static void ipath_send_publish(IpathState *s)
{
    uint8_t bits[IPATH_AVAIL_SIZE] = { };

    if (!IPATH_FIELD(s, SEND_CTRL, AVAIL_UPDATE) ||
        IPATH_FIELD(s, CONTROL, FREEZE)) {
        return;
    }
    for (unsigned i = 0; i < IPATH_BUFFERS; i++) {
        const IpathBuffer *buffer = &s->chip.buffers[i];

        bits[i / 4] |= (buffer->generation * IPATH_AVAIL_GENERATION |
                        buffer->busy * IPATH_AVAIL_BUSY) << i % 4 * 2;
    }
    ipath_dma_write(s, "the send buffers' availability",
                    IPATH_REG(s, SEND_PIO_AVAIL_ADDR), bits, sizeof(bits));
}

static void ipath_send_free(IpathState *s, unsigned number)
{
    IpathChip *chip = &s->chip;
    IpathBuffer *buffer = &chip->buffers[number];

    if (buffer->launched) {
        uint8_t *place = memchr(chip->send_queue, number, chip->send_count);

        chip->send_count--;
        memmove(place, place + 1, chip->send_queue + chip->send_count - place);
    }
    buffer->busy = buffer->launched = false;
    ipath_send_publish(s);
    if (IPATH_FIELD(s, SEND_CTRL, INTERRUPT)) {
        ipath_irq_raise(s, R_INT_BUFFER_AVAIL_MASK);
    }
}

/*
 * SendBufErr stays 0, and the buffer is freed here: sendctrl_6120_mod() puts
 * the numbers in the wrong field when it means to disarm all buffers.
 */
static void ipath_send_fail(IpathState *s, unsigned number, IpathError error,
                            IpathCounter counter)
{
    trace_ipath_send_drop(s->index, number, error);
    ipath_count(s, counter, 1);
    ipath_raise_error(s, error);
    ipath_send_free(s, number);
}

static bool ipath_send_link_allows(IpathState *s, const IpathBuffer *buffer)
{
    return ipath_link_state(s) >= (ipath_buffer_vl(buffer) == IB_VL_MANAGEMENT ?
                                   IB_PORT_INIT : IB_PORT_ACTIVE);
}

/* Whether a data packet can leave, or be dropped, without waiting */
static bool ipath_send_has_room(IpathState *s, const IpathBuffer *buffer)
{
    if (!ipath_send_link_allows(s, buffer)) {
        return true;
    }
    if (ipath_link_is_looped(s)) {
        return ipath_receive_has_room(ipath_port(s));
    }
    return ib_port_request_room(ipath_port(s),
                                lduw_be_p(ipath_buffer_lrh(buffer) + 2));
}

static void ipath_send_transmit(IpathState *s, unsigned number)
{
    const IpathBuffer *buffer = &s->chip.buffers[number];
    unsigned dwords = ipath_buffer_dwords(buffer);
    uint8_t wire[IPATH_LARGE_SIZE];
    size_t size = 4 * dwords + IB_VCRC_SIZE;
    IbPort *port = ipath_port(s);
    struct iovec payload;
    IbPacket pkt;

    memcpy(wire, ipath_buffer_lrh(buffer), 4 * dwords - IB_ICRC_SIZE);
    ib_wire_set_crcs(wire, size);
    ib_loop_charge(size);
    if (!ib_packet_from_wire(wire, size, true, &pkt, &payload)) {
        ipath_guest_error(s, IPATH_RULE_PACKET, "buffer %u: no link "
                          "carries %u dwords with link version %u", number,
                          dwords, wire[0] & 15);
        ipath_send_fail(s, number, IPATH_ERR_SEND_LENGTH,
                        IPATH_CNT_SEND_LENGTH);
        return;
    }
    if (!ipath_send_link_allows(s, buffer)) {
        ib_port_drop(port, &pkt, IB_DROP_PORT_STATE);
        ipath_send_fail(s, number, pkt.vl ? IPATH_ERR_DROPPED_SMP :
                                            IPATH_ERR_DROPPED_DATA,
                        IPATH_CNT_SEND_DROPS);
        return;
    }
    trace_ipath_send(s->index, number, dwords);
    ipath_hook_sent(s, number, &pkt);
    ipath_count(s, IPATH_CNT_SENT_PACKETS, 1);
    ipath_count(s, IPATH_CNT_SENT_DWORDS, dwords);
    if (ipath_link_is_looped(s)) {
        ipath_receive(port, &pkt);
    } else {
        ib_port_send(port, &pkt);
    }
    ipath_send_free(s, number);
}

/* VL15 has no flow control, so an SMP passes data that waits for room. */
static void ipath_send_run(IbWork *work)
{
    IpathState *s = container_of(work, IpathState, sender);
    const IpathChip *chip = &s->chip;

    if (!chip->send_count || !IPATH_FIELD(s, SEND_CTRL, ENABLE) ||
        IPATH_FIELD(s, CONTROL, FREEZE)) {
        return;
    }
    for (unsigned i = 0; i < chip->send_count; i++) {
        const IpathBuffer *buffer = &chip->buffers[chip->send_queue[i]];

        if (ipath_buffer_vl(buffer) == IB_VL_MANAGEMENT ||
            (!i && ipath_send_has_room(s, buffer))) {
            ipath_send_transmit(s, chip->send_queue[i]);
            ib_work_schedule(work);
            return;
        }
    }
    trace_ipath_send_wait(s->index, chip->send_queue[0]);
    ipath_count(s, IPATH_CNT_SEND_STALLS, 1);
    ib_work_block(work);
}

void ipath_send_init(IpathState *s)
{
    ib_work_init(&s->sender, ipath_send_run);
}

static void ipath_send_launch(IpathState *s, unsigned number)
{
    IpathBuffer *buffer = &s->chip.buffers[number];
    unsigned dwords = ipath_buffer_dwords(buffer), vl = ipath_buffer_vl(buffer);
    unsigned in_lrh = extract32(lduw_be_p(ipath_buffer_lrh(buffer) + 4), 0, 11);

    ipath_hook_launch(s, number, dwords);
    if (4 * dwords < IB_MIN_PACKET) {
        ipath_guest_error(s, IPATH_RULE_PACKET, "buffer %u: %u dwords are "
                          "too few for an LRH and a BTH", number, dwords);
        ipath_send_fail(s, number, IPATH_ERR_SEND_TOO_SHORT,
                        IPATH_CNT_SEND_RANGE);
    } else if (dwords > IPATH_FIELD(s, IBC_CTRL, MAX_DWORDS)) {
        /* Not a driver's mistake: a user's QP can exceed the port's MTU. */
        ipath_send_fail(s, number, IPATH_ERR_SEND_TOO_LONG,
                        IPATH_CNT_SEND_RANGE);
    } else if (dwords != in_lrh) {
        ipath_guest_error(s, IPATH_RULE_PACKET, "buffer %u: the PBC says "
                          "%u dwords, and the LRH %u", number, dwords, in_lrh);
        ipath_send_fail(s, number, IPATH_ERR_SEND_LENGTH,
                        IPATH_CNT_SEND_LENGTH);
    } else if (vl && vl != IB_VL_MANAGEMENT) {
        ipath_guest_error(s, IPATH_RULE_PACKET, "buffer %u: the packet is "
                          "for VL%u, but the chip has VL0 and VL15", number,
                          vl);
        ipath_send_fail(s, number, IPATH_ERR_SEND_VL, IPATH_CNT_SEND_VL);
    } else {
        buffer->launched = true;
        s->chip.send_queue[s->chip.send_count++] = number;
        ib_work_schedule(&s->sender);
    }
}

/* The PBC has been stored.  Returns false if the chip refuses it. */
static bool ipath_send_begin(IpathState *s, unsigned number)
{
    IpathBuffer *buffer = &s->chip.buffers[number];
    unsigned dwords = ipath_buffer_dwords(buffer);

    if (buffer->busy) {
        ipath_guest_error(s, IPATH_RULE_BUFFER_BUSY, "buffer %u gets a second "
                          "PBC before its packet is whole", number);
    } else {
        buffer->busy = true;
        buffer->generation = !buffer->generation;
        ipath_send_publish(s);
    }
    if (!ipath_buffer_fits(buffer, number)) {
        ipath_guest_error(s, IPATH_RULE_PACKET, "buffer %u has %u bytes, "
                          "but its PBC says %u dwords", number,
                          ipath_buffer_size(number), dwords);
        ipath_send_fail(s, number, IPATH_ERR_SEND_TOO_LONG,
                        IPATH_CNT_SEND_RANGE);
    }
    return buffer->busy;
}

static void ipath_buffer_store(IpathState *s, unsigned number, unsigned offset,
                               uint64_t value, unsigned size)
{
    IpathBuffer *buffer = &s->chip.buffers[number];
    unsigned last;

    if (buffer->launched) {
        ipath_guest_error(s, IPATH_RULE_BUFFER_BUSY, "store at byte %u of "
                          "buffer %u, whose packet has not left", offset,
                          number);
        ipath_raise_error(s, IPATH_ERR_ARM_LAUNCH);
        return;
    }
    if (offset && !buffer->busy) {
        /* No mistake: qib_cancel_sends() disarms what another CPU fills. */
        ipath_raise_error(s, IPATH_ERR_ARM_LAUNCH);
        return;
    }
    stn_le_p(buffer->bytes + offset, size, value);
    ipath_hook_store(s, number, offset, size);
    if (!offset && !ipath_send_begin(s, number)) {
        return;
    }
    /* qib_verify_pioperf() writes a PBC of 0, which must launch nothing. */
    last = 4 * ipath_buffer_dwords(buffer);
    if (last && last - offset < size) {
        ipath_send_launch(s, number);
    }
}

bool ipath_send_store(IpathState *s, uint64_t offset, uint64_t value,
                      unsigned size)
{
    bool is_large = offset >= IPATH_LARGE_BASE;
    unsigned stride = is_large ? 2 * IPATH_PAGE : IPATH_PAGE;
    uint64_t number;

    offset -= is_large ? IPATH_LARGE_BASE : IPATH_SMALL_BASE;
    number = offset / stride + is_large * IPATH_SMALL_BUFFERS;
    offset %= stride;
    if (number >= IPATH_BUFFERS || offset + size > ipath_buffer_size(number)) {
        return false;
    }
    ipath_buffer_store(s, number, offset, value, size);
    return true;
}

static void ipath_send_disarm(IpathState *s, unsigned number)
{
    if (number < IPATH_BUFFERS && s->chip.buffers[number].busy) {
        trace_ipath_disarm(s->index, number);
        ipath_send_free(s, number);
    }
}

void ipath_send_write_control(IpathState *s, uint64_t value)
{
    uint64_t risen = value & ~IPATH_REG(s, SEND_CTRL);

    IPATH_REG(s, SEND_CTRL) = value & ~(R_SEND_CTRL_ABORT_MASK |
                                        R_SEND_CTRL_DISARM_MASK);
    if (value & R_SEND_CTRL_ABORT_MASK && s->chip.send_count) {
        ipath_send_disarm(s, s->chip.send_queue[0]);
    }
    if (value & R_SEND_CTRL_DISARM_MASK) {
        ipath_send_disarm(s, FIELD_EX64(value, SEND_CTRL, BUFFER));
    }
    if (risen & R_SEND_CTRL_AVAIL_UPDATE_MASK) {
        ipath_send_publish(s);
    }
    /*
     * A buffer may have become free since no_bufs_available() looked.  While
     * packets wait, the next to leave raises the interrupt.  To raise it now
     * would make a driver spin that wants a large buffer and has small ones.
     */
    if (s->chip.send_count) {
        ib_work_schedule(&s->sender);
    } else if (risen & R_SEND_CTRL_INTERRUPT_MASK) {
        ipath_irq_raise(s, R_INT_BUFFER_AVAIL_MASK);
    }
}

void ipath_send_resume(IpathState *s)
{
    ipath_send_publish(s);
    ib_work_schedule(&s->sender);
}

bool ipath_send_is_valid(const IpathState *s)
{
    const IpathChip *chip = &s->chip;
    unsigned launched = 0;

    if (chip->send_count > IPATH_BUFFERS) {
        return false;
    }
    for (unsigned i = 0; i < IPATH_BUFFERS; i++) {
        const IpathBuffer *buffer = &chip->buffers[i];

        if (buffer->busy && !ipath_buffer_fits(buffer, i)) {
            return false;
        }
        if (buffer->launched &&
            (!buffer->busy || 4 * ipath_buffer_dwords(buffer) < IB_MIN_PACKET ||
             !memchr(chip->send_queue, i, chip->send_count))) {
            return false;
        }
        launched += buffer->launched;
    }
    return launched == chip->send_count;
}
