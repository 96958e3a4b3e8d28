/*
 * The exchange with a RoCE peer: each case once in each direction
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "script.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define MTU_1024 3
#define MTU_4096 5
#define MAX_DATAGRAM 4096

/* 4 s and 0.5 s for each try, as either end may be short of host CPU time */
#define ACK_TIMEOUT 20
#define LOSSY_ACK_TIMEOUT 17
#define LOSSY_ROUNDS 4
#define RETRY_FOR_EVER 7

/* The messages of a round are all under way at once, each in its own slot. */
static const uint32_t lengths[] = {
    1, 0, 1023, 1024, 4096, 4097, 12002, 32000,
};
#define SLOTS COUNT(lengths)
#define SLOT_SIZE 32768
#define UNTOUCHED 0xee
#define GUARD 8

#define FIRST_VALUE UINT64_C(0x01020304fffffffe)
#define INCREMENT UINT64_C(0x100000003)

typedef enum Variant {
    PLAIN, IMMEDIATE, LOSSY, LATE_RECEIVE,
    /* The request fails in the variants below. */
    NO_RECEIVE, SHORT_RECEIVE, WRONG_KEY, NO_RIGHT, PAST_END, MISALIGNED,
} Variant;

typedef struct Case {
    const char *name;
    Service service;
    Verb verb;
    Variant variant;
    Status request, receive;
} Case;

static const Case cases[] = {
    { "RC send", RC, DO_SEND },
    { "RC send with immediate", RC, DO_SEND, IMMEDIATE },
    { "RC write", RC, DO_WRITE },
    { "RC write with immediate", RC, DO_WRITE, IMMEDIATE },
    { "RC read", RC, DO_READ },
    { "RC fetch and add", RC, DO_ADD },
    { "RC compare and swap", RC, DO_SWAP },
    { "UC send", UC, DO_SEND },
    { "UC send with immediate", UC, DO_SEND, IMMEDIATE },
    { "UC write", UC, DO_WRITE },
    { "UC write with immediate", UC, DO_WRITE, IMMEDIATE },
    { "UD send", UD, DO_SEND },
    { "UD send with immediate", UD, DO_SEND, IMMEDIATE },
    { "late receive", RC, DO_SEND, LATE_RECEIVE },
    { "no receive", RC, DO_SEND, NO_RECEIVE, RNR_EXCEEDED },
    { "short receive", RC, DO_SEND, SHORT_RECEIVE, REMOTE_INVALID,
      LOCAL_LENGTH },
    { "write with a wrong key", RC, DO_WRITE, WRONG_KEY, REMOTE_ACCESS,
      FLUSHED },
    { "write with no right", RC, DO_WRITE, NO_RIGHT, REMOTE_ACCESS, FLUSHED },
    { "read past the end", RC, DO_READ, PAST_END, REMOTE_ACCESS, FLUSHED },
    { "atomic with no right", RC, DO_ADD, NO_RIGHT, REMOTE_ACCESS, FLUSHED },
    { "misaligned atomic", RC, DO_ADD, MISALIGNED, REMOTE_INVALID, FLUSHED },
    { "lossy send", RC, DO_SEND, LOSSY },
    { "lossy write", RC, DO_WRITE, LOSSY },
    { "lossy read", RC, DO_READ, LOSSY },
    { "lossy fetch and add", RC, DO_ADD, LOSSY },
    { "lossy compare and swap", RC, DO_SWAP, LOSSY },
};

static Side own_side;
static const Case *current;
static QpInfo other;
static unsigned round_number;
static uint8_t data[SLOT_SIZE];

static void expect(const char *what, uint64_t got, uint64_t expected)
{
    if (got != expected) {
        side_fail(current->name, what, got, expected);
    }
}

/* Exchange QP information.  This is also a barrier for both ends. */
static QpInfo exchange_info(QpInfo info)
{
    uint64_t *words[] = {
        &info.qpn, &info.address, &info.key, &info.local_only_key,
    };
    uint8_t out[sizeof(QpInfo)], in[sizeof(QpInfo)];

    for (unsigned i = 0; i < sizeof(QpInfo); i++) {
        out[i] = *words[i / 8] >> (56 - i % 8 * 8);
    }
    if (own_side == SIDE_EHCA) {
        side_send_info(out);
    }
    side_receive_info(in);
    if (own_side == SIDE_PEER) {
        side_send_info(out);
    }
    for (unsigned i = 0; i < sizeof(QpInfo); i++) {
        *words[i / 8] = *words[i / 8] << 8 | in[i];
    }
    return info;
}

static void barrier(void)
{
    expect("the peer's round number",
           exchange_info((QpInfo) { round_number }).qpn, round_number);
}

static bool is_atomic(void)
{
    return current->verb == DO_ADD || current->verb == DO_SWAP;
}

static uint32_t length_of(unsigned slot)
{
    /*
     * Soft-RoCE looks at the length of its latest request when it repeats a
     * read, and reports an access error if only one of the two is empty.
     */
    if (current->verb == DO_READ && current->variant == LOSSY &&
        !lengths[slot]) {
        return 2;
    }
    return is_atomic() ? sizeof(uint64_t) :
           current->service == UD && lengths[slot] > MAX_DATAGRAM ?
           MAX_DATAGRAM - slot : lengths[slot];
}

static uint32_t immediate_of(unsigned slot)
{
    return 0xa1b20000 | round_number << 4 | slot;
}

/* Byte @i of a slot that holds @length bytes of its message */
static uint8_t byte_of(unsigned slot, uint32_t length, uint32_t i)
{
    return i < length ? round_number * 31 + slot * 17 + i * 7 + i / 251 :
                        UNTOUCHED;
}

static void fill_slots(bool with_messages)
{
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        uint32_t size = SCRIPT_GRH + length_of(slot) + GUARD;

        for (uint32_t i = 0; i < size; i++) {
            data[i] = byte_of(slot, with_messages ? length_of(slot) : 0, i);
        }
        side_store(slot * SLOT_SIZE, data, size);
    }
}

static void check_slot(unsigned slot, uint32_t length)
{
    side_load(slot * SLOT_SIZE + (current->service == UD ? SCRIPT_GRH : 0),
              data, length + GUARD);
    for (uint32_t i = 0; i < length + GUARD; i++) {
        expect("a byte", data[i], byte_of(slot, length, i));
    }
}

static void check_slots(void)
{
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        check_slot(slot, length_of(slot));
    }
}

/* The word at offset 0 after @count atomics.  Every other swap misses. */
static uint64_t word_after(unsigned count)
{
    return FIRST_VALUE +
           INCREMENT * (current->verb == DO_ADD ? count : (count + 1) / 2);
}

static void check_word(uint32_t offset, uint64_t expected)
{
    uint64_t word;

    side_load(offset, &word, sizeof(word));
    expect("an atomic's word", word, expected);
}

static Request request_for(unsigned slot)
{
    return (Request) {
        .verb = current->verb,
        .offset = slot * SLOT_SIZE,
        .length = length_of(slot),
        .has_immediate = current->variant == IMMEDIATE,
        .immediate = immediate_of(slot),
        .address = other.address + (is_atomic() ? 0 : slot * SLOT_SIZE),
        .key = other.key,
        .compare_add = current->verb == DO_ADD ? INCREMENT :
                       word_after(slot) + slot % 2,
        .swap = word_after(slot) + INCREMENT,
    };
}

static Completion await(bool receive, unsigned slot, Status status)
{
    Completion completion = side_wait(receive);

    expect(receive ? "a receive's status" : "a request's status",
           completion.status, status);
    if (status != FLUSHED) {
        expect("a completion's offset", completion.offset, slot * SLOT_SIZE);
    }
    return completion;
}

/* Plain writes are followed by a send, so that the responder sees their end. */
static bool ends_with_send(void)
{
    return current->verb == DO_WRITE && current->variant != IMMEDIATE;
}

static void request_round(void)
{
    fill_slots(current->verb == DO_SEND || current->verb == DO_WRITE);
    barrier();
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        Request request = request_for(slot);

        side_post(&request);
    }
    if (ends_with_send()) {
        side_post(&(Request) { DO_SEND, SLOTS * SLOT_SIZE, 1 });
    }
    if (current->variant == LATE_RECEIVE) {
        barrier();
    }
    for (unsigned slot = 0; slot < SLOTS + ends_with_send(); slot++) {
        await(false, slot, DONE);
        if (is_atomic()) {
            check_word(slot * SLOT_SIZE, word_after(slot));
        }
    }
    if (current->verb == DO_READ) {
        check_slots();
    }
    barrier();
}

static void respond_round(void)
{
    bool receives = current->verb == DO_SEND || current->variant == IMMEDIATE;
    uint32_t grh = current->service == UD ? SCRIPT_GRH : 0;

    fill_slots(current->verb == DO_READ);
    if (is_atomic()) {
        side_store(0, &(uint64_t) { FIRST_VALUE }, sizeof(uint64_t));
    }
    if (current->variant == LATE_RECEIVE) {
        barrier();
        barrier();
        side_sleep(100);
    }
    for (unsigned slot = 0; receives && slot < SLOTS; slot++) {
        side_post_receive(slot * SLOT_SIZE, SLOT_SIZE);
    }
    if (ends_with_send()) {
        side_post_receive(SLOTS * SLOT_SIZE, 1);
    }
    if (current->variant != LATE_RECEIVE) {
        barrier();
    }
    for (unsigned slot = 0; receives && slot < SLOTS; slot++) {
        Completion got = await(true, slot, DONE);

        expect("a receive's length", got.length, grh + length_of(slot));
        expect("immediate data", got.has_immediate ? got.immediate : 0,
               current->variant == IMMEDIATE ? immediate_of(slot) : 0);
    }
    if (ends_with_send()) {
        await(true, SLOTS, DONE);
    }
    barrier();
    if (is_atomic()) {
        check_word(0, word_after(SLOTS));
    } else {
        check_slots();
    }
}

/*
 * A send that overruns its buffer is an invalid request, and a length error
 * for the receive.  Soft-RoCE takes it for a malformed receive instead.
 */
static Status expected_status(Side responder, Status status)
{
    if (responder == SIDE_EHCA || current->variant != SHORT_RECEIVE) {
        return status;
    }
    return status == LOCAL_LENGTH ? LOCAL_OPERATION : REMOTE_OPERATION;
}

static void request_failure(void)
{
    Side responder = own_side == SIDE_EHCA ? SIDE_PEER : SIDE_EHCA;
    Request request = request_for(0);

    request.length = sizeof(uint64_t);
    request.key = current->variant == NO_RIGHT ? other.local_only_key :
                  other.key ^ (current->variant == WRONG_KEY);
    request.address += current->variant == PAST_END ? SCRIPT_MEMORY - 4 :
                       current->variant == MISALIGNED ? 4 : 0;
    fill_slots(true);
    barrier();
    side_post(&request);
    await(false, 0, expected_status(responder, current->request));
    barrier();
    expect("the requester's RTS flag", side_is_in_rts(), false);
}

static void respond_failure(void)
{
    fill_slots(false);
    if (current->variant != NO_RECEIVE) {
        side_post_receive(SLOT_SIZE, 4);
    }
    barrier();
    if (current->variant != NO_RECEIVE) {
        await(true, 1, expected_status(own_side, current->receive));
    }
    barrier();
    check_slot(0, 0);
    expect("the responder's RTS flag", side_is_in_rts(),
           current->variant == NO_RECEIVE);
}

static void run_case(Side requester)
{
    bool lossy = current->variant == LOSSY;

    other = exchange_info(side_open(current->service));
    side_connect(&(Link) {
        .qpn = other.qpn,
        .mtu = lossy || current->variant == IMMEDIATE ? MTU_1024 : MTU_4096,
        .timeout = lossy ? LOSSY_ACK_TIMEOUT : ACK_TIMEOUT,
        .rnr_retries = current->variant == NO_RECEIVE ? 2 : RETRY_FOR_EVER,
        .traffic_class = lossy ? SCRIPT_LOSSY_CLASS : 0,
    });
    for (unsigned left = lossy ? LOSSY_ROUNDS : 1; left; left--) {
        round_number++;
        if (current->request != DONE) {
            (own_side == requester ? request_failure : respond_failure)();
        } else {
            (own_side == requester ? request_round : respond_round)();
        }
    }
    side_close();
    side_passed(current->name, requester == SIDE_EHCA ? "to" : "from");
}

void run_script(Side side)
{
    own_side = side;
    for (current = cases; current < cases + COUNT(cases); current++) {
        run_case(SIDE_EHCA);
        /* Soft-RoCE's library refuses to post a misaligned atomic. */
        if (current->variant != MISALIGNED) {
            run_case(SIDE_PEER);
        }
    }
}
