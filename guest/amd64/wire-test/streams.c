/*
 * wire-test: many requests at once, for a wire that may lose packets
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdio.h>

#include "tests.h"

#define DEPTH 40
#define ROUNDS 3
/* Each request has a slot of its own in both regions. */
#define SLOT 16384

static const enum ibv_wr_opcode rc_opcodes[] = {
    IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
    IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_RDMA_READ,
};

static uint8_t *slot_of(const End *end, unsigned number)
{
    return (uint8_t *)end->region->addr + number * SLOT;
}

/* A UC send fills its receive; test_short_uc() has one that does not. */
static uint32_t length_of(const Pair *pair, unsigned number)
{
    if (number == DEPTH) {
        return 0;
    }
    return pair->setup.type == IBV_QPT_UC ? SLOT : SLOT - 1 - 397 * number;
}

static struct ibv_sge slot_sge(const End *end, unsigned number, uint32_t length)
{
    return (struct ibv_sge) {
        (uintptr_t)slot_of(end, number), length, end->region->lkey,
    };
}

static void stream_open(Pair *pair, Setup setup)
{
    setup.depth = DEPTH + 1;
    setup.max_size = DEPTH * SLOT;
    pair_open(pair, &setup);
}

/* The two regions differ in every slot, and from those of any other round. */
static void stream_fill(const Pair *pair, unsigned round)
{
    for (int i = 0; i < 2; i++) {
        uint32_t *words = pair->ends[i].region->addr;

        for (unsigned at = 0; at < DEPTH * SLOT / sizeof(*words); at++) {
            words[at] = (at * 2 * ROUNDS + 2 * round + i) * 2654435761u;
        }
    }
}

static void stream_post(const Pair *pair, unsigned number,
                        enum ibv_wr_opcode opcode)
{
    const End *from = &pair->ends[0], *to = &pair->ends[1];
    bool atomic = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    struct ibv_sge sge = slot_sge(from, number,
                                  atomic ? 8 : length_of(pair, number));
    struct ibv_send_wr wr = pair_request(from, number, opcode, &sge,
                                         sge.length != 0);

    request_aim(&wr, to->region, number * SLOT);
    wr.imm_data = number;
    qp_send(from->qp, &wr);
}

/* The second end's @slot must be like the first's for request @number. */
static void expect_copy(const Pair *pair, unsigned number, unsigned slot)
{
    if (memcmp(slot_of(&pair->ends[0], number), slot_of(&pair->ends[1], slot),
               length_of(pair, number))) {
        fail("the data of request %u differs", number);
    }
}

static void rc_round(Pair *pair)
{
    End *from = &pair->ends[0], *to = &pair->ends[1];
    uint64_t before[DEPTH];

    for (unsigned i = 0; i < DEPTH; i++) {
        enum ibv_wr_opcode opcode = rc_opcodes[i % LENGTH_OF(rc_opcodes)];
        struct ibv_sge room = slot_sge(to, i, SLOT);

        before[i] = *(uint64_t *)slot_of(to, i);
        if (opcode == IBV_WR_SEND) {
            qp_receive(to->qp, i, &room, 1);
        }
        stream_post(pair, i, opcode);
    }
    for (unsigned i = 0; i < DEPTH; i++) {
        enum ibv_wr_opcode opcode = rc_opcodes[i % LENGTH_OF(rc_opcodes)];

        set_context(AT_MESSAGE, "request %u", i);
        end_expect_status(pair, from, i, IBV_WC_SUCCESS);
        if (opcode == IBV_WR_SEND) {
            pair_expect(pair, to, i, IBV_WC_RECV, IBV_WC_SUCCESS);
        }
        if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
            expect_equal("the fetched value", *(uint64_t *)slot_of(from, i),
                         before[i]);
            expect_equal("the sum", *(uint64_t *)slot_of(to, i), before[i] + 1);
        } else {
            expect_copy(pair, i, i);
        }
    }
}

const char *test_rc_stream(Setup setup)
{
    Pair pair;

    stream_open(&pair, setup);
    for (unsigned round = 0; round < ROUNDS; round++) {
        stream_fill(&pair, round);
        rc_round(&pair);
    }
    pair_close(&pair);
    return NULL;
}

/* Messages may be lost, but only whole ones arrive, and in their order. */
const char *test_uc_stream(Setup setup)
{
    unsigned arrived = 0, next = 0;
    Pair pair;
    End *from = &pair.ends[0], *to = &pair.ends[1];

    setup.type = IBV_QPT_UC;
    stream_open(&pair, setup);
    stream_fill(&pair, 0);
    /* Sends land in the first half of the region, and writes in the second. */
    for (unsigned i = 0; i <= DEPTH; i++) {
        struct ibv_sge room = slot_sge(to, i % (DEPTH / 2), SLOT);

        qp_receive(to->qp, i % (DEPTH / 2), &room, 1);
    }
    /* The last write is one empty packet, which must not be lost. */
    for (unsigned i = 0; i <= DEPTH; i++) {
        stream_post(&pair, i, i < DEPTH / 2 ? IBV_WR_SEND_WITH_IMM
                                            : IBV_WR_RDMA_WRITE_WITH_IMM);
        end_expect_status(&pair, from, i, IBV_WC_SUCCESS);
    }
    while (next <= DEPTH) {
        struct ibv_wc wc = pair_next_completion(&pair, to);
        unsigned number = wc.imm_data;

        expect_equal("the status", wc.status, IBV_WC_SUCCESS);
        if (number < next || number > DEPTH) {
            fail("message %u arrives in place of %u or later", number, next);
        }
        expect_equal("the length", wc.byte_len, length_of(&pair, number));
        expect_copy(&pair, number, number < DEPTH / 2 ? wc.wr_id : number);
        next = number + 1;
        arrived += number < DEPTH;
    }
    printf("%u of %d messages have arrived\n", arrived, DEPTH);
    pair_close(&pair);
    return NULL;
}
