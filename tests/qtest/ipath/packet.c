/*
 * InfiniPath qtests: sending and receiving
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "card.h"
#include "endpoint.h"

#define SMALL_SIZE  0x880
#define PBC_SIZE    8

static size_t header_size(const Packet *p)
{
    return 8 + 40 * p->grh + 12 + p->extension;
}

uint32_t buffer_offset(unsigned buffer)
{
    return 0x100000 + PAGE * (buffer < SMALL_BUFFERS ? buffer :
                                                  2 * buffer - SMALL_BUFFERS);
}

/* The payload has the pattern of fill_pattern(), and a DETH its Q_Key. */
size_t packet_build(const Packet *p, uint8_t out[MAX_PACKET])
{
    size_t size = header_size(p) + ROUND_UP(p->length, 4);
    uint8_t *lrh = out + PBC_SIZE, *bth = lrh + 8 + 40 * p->grh;
    uint8_t *payload = lrh + header_size(p);

    memset(out, 0, MAX_PACKET);
    stl_le_p(out, size / 4 + 1);
    lrh[0] = p->vl << 4;
    lrh[1] = p->grh ? 3 : 2;
    stw_be_p(lrh + 2, p->dlid);
    stw_be_p(lrh + 4, size / 4 + 1);
    stw_be_p(lrh + 6, p->slid);
    if (p->grh) {
        lrh[8] = 0x60;
        stw_be_p(lrh + 12, size + 4 - 48);
        lrh[14] = 0x1b;
    }
    bth[0] = p->opcode;
    bth[1] = -p->length % 4 << 4;
    stw_be_p(bth + 2, p->pkey ?: 0xffff);
    stl_be_p(bth + 4, p->qp);
    stl_be_p(bth + 8, p->psn);
    if (p->extension) {
        memset(bth + 12, 0x5a, p->extension);
        stl_be_p(bth + 12, TEST_QKEY);
    }
    for (unsigned i = 0; i < p->length; i++) {
        payload[i] = 1 + (p->psn + i) % PATTERN_PERIOD;
    }
    return PBC_SIZE + size;
}

void card_send_from(Card *c, unsigned buffer, const Packet *p)
{
    uint8_t bytes[MAX_PACKET];

    card_store(c, buffer_offset(buffer), bytes, packet_build(p, bytes));
}

void card_send(Card *c, const Packet *p)
{
    bool is_large = PBC_SIZE + header_size(p) + p->length > SMALL_SIZE;

    card_send_from(c, is_large ? SMALL_BUFFERS + c->sends % 8 :
                                 c->sends % SMALL_BUFFERS, p);
    c->sends++;
}

unsigned card_avail(Card *c, unsigned buffer)
{
    return qtest_readb(c->f->qts, c->avail + buffer / 4) >> buffer % 4 * 2 & 3;
}

unsigned card_waiting(Card *c, unsigned context)
{
    const Ring *ring = &c->rings[context];
    uint64_t tail;

    qtest_memread(c->f->qts, ring->tail, &tail, sizeof(tail));
    return (le64_to_cpu(tail) / ENTRY_DWORDS + c->entries -
            ring->head / ENTRY_DWORDS) % c->entries;
}

void card_take(Card *c, unsigned context, Arrival *in)
{
    Ring *ring = &c->rings[context];
    uint8_t entry[4 * ENTRY_DWORDS];
    uint32_t low;

    g_assert_cmpuint(card_waiting(c, context), >, 0);
    qtest_bufread(c->f->qts, ring->queue + 4 * ring->head, entry,
                  sizeof(entry));
    low = ldl_le_p(entry);
    *in = (Arrival) { extract32(low, 0, 11), extract32(low, 11, 3), low >> 16,
                      ldl_le_p(entry + 4) };
    memcpy(in->header, entry + 8, sizeof(in->header));
    qtest_bufread(c->f->qts, ring->eager + in->eager * PAGE, in->payload,
                  MIN(4 * in->dwords, PAGE));

    ring->head = (ring->head + ENTRY_DWORDS) % (ENTRY_DWORDS * c->entries);
    card_put(c, EGR_HEAD + context * PAGE, in->eager);
    card_put(c, HDR_HEAD + context * PAGE, ring->head | ARM_HEAD);
}

void expect_packet_in(Card *c, unsigned context, const Packet *p)
{
    uint8_t sent[MAX_PACKET];
    size_t size = packet_build(p, sent) - PBC_SIZE, header = header_size(p);
    Arrival in;

    card_take(c, context, &in);
    g_assert_cmphex(in.flags, ==, 0);
    g_assert_cmpuint(in.type, ==, 2);
    g_assert_cmpuint(in.dwords, ==, size / 4 + 1);
    g_assert_cmpmem(in.header, header, sent + PBC_SIZE, header);
    g_assert_cmpmem(in.payload, size - header, sent + PBC_SIZE + header,
                    size - header);
}

void expect_flags(Card *c, uint32_t flags)
{
    Arrival in;

    card_take(c, 0, &in);
    g_assert_cmphex(in.flags, ==, flags);
}
