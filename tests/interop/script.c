/*
 * One case of traffic between two InfiniBand stacks
 *
 * Waits for the other end have no timeout; the Python test enforces one.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "byte-order.h"
#include "pattern.h"
#include "script.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define RETRY_FOR_EVER 7

/* The messages of a round are all under way at once, each in its own slot. */
static const uint32_t lengths[] = {
    1, 0, 1023, 1024, 4096, 4097, 12002, 32000,
};
#define SLOTS COUNT(lengths)
#define UNTOUCHED 0xee
#define GUARD 8

/* The length of the receive posted for a bad request, and of a closing send */
#define SHORT_LENGTH 4

#define FIRST_VALUE UINT64_C(0x01020304fffffffe)
#define INCREMENT UINT64_C(0x100000003)

static bool is_client;
static Case test;
static QpInfo other;
static unsigned round_number;
static uint8_t data[SCRIPT_SLOT];

static void expect(const char *what, uint64_t got, uint64_t expected)
{
    if (got != expected) {
        fail("in round %u, %s is 0x%lx and not 0x%lx", round_number, what, got,
             expected);
    }
}

static Message converted(Message message)
{
    for (unsigned i = 0; i < COUNT(message.words); i++) {
        message.words[i] = be64(message.words[i]);
    }
    return message;
}

/* Send a message and receive one.  This is also a barrier for both ends. */
static Message exchange(Message own)
{
    Message out = converted(own), in;

    if (is_client) {
        side_send_message(&out);
    }
    side_receive_message(&in);
    if (!is_client) {
        side_send_message(&out);
    }
    return converted(in);
}

static void barrier(void)
{
    expect("the other end's round",
           exchange((Message) { .words = { round_number } }).words[0],
           round_number);
}

static bool is_atomic(void)
{
    return test.verb == DO_ADD || test.verb == DO_SWAP;
}

static uint32_t grh_room(void)
{
    return test.service == UD ? SCRIPT_GRH : 0;
}

static uint32_t length_of(unsigned slot)
{
    return is_atomic() ? sizeof(uint64_t) :
           test.length ? test.length :
           test.service != UD || lengths[slot] <= test.mtu ? lengths[slot] :
           test.mtu - slot % 4;
}

static uint32_t immediate_of(unsigned slot)
{
    return 0xa1b20000 | round_number << 4 | slot;
}

/* Byte @i of a slot that holds @length bytes of its message */
static uint8_t byte_of(unsigned slot, uint32_t length, uint32_t i)
{
    return i < length ? pattern_byte(round_number * SLOTS + slot, i) :
                        UNTOUCHED;
}

static void fill(uint32_t offset, uint32_t size, unsigned slot, uint32_t length)
{
    for (uint32_t i = 0; i < size; i++) {
        data[i] = byte_of(slot, length, i);
    }
    side_store(offset, data, size);
}

static void check(uint32_t offset, uint32_t size, unsigned slot,
                  uint32_t length)
{
    side_load(offset, data, size);
    for (uint32_t i = 0; i < size; i++) {
        if (data[i] != byte_of(slot, length, i)) {
            fail("in round %u, byte %u of slot %u is 0x%x and not 0x%x",
                 round_number, i, slot, data[i], byte_of(slot, length, i));
        }
    }
}

static void fill_slots(bool with_messages)
{
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        fill(slot * SCRIPT_SLOT, SCRIPT_GRH + length_of(slot) + 2 * GUARD, slot,
             with_messages ? length_of(slot) : 0);
    }
}

static void check_slots(uint32_t excess)
{
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        uint32_t start = slot * SCRIPT_SLOT + grh_room();

        check(start, length_of(slot), slot, length_of(slot));
        check(start + length_of(slot) + excess, GUARD, slot, 0);
    }
}

/* The word at offset 0 after @count atomics.  Every other swap misses. */
static uint64_t word_after(unsigned count)
{
    return FIRST_VALUE +
           INCREMENT * (test.verb == DO_ADD ? count : (count + 1) / 2);
}

static void check_word(uint32_t offset, uint64_t expected)
{
    uint64_t word;

    side_load(offset, &word, sizeof(word));
    expect("an atomic's word", word, expected);
}

/* Every other request is solicited, for the capture to show. */
static Request request_for(unsigned slot)
{
    return (Request) {
        .verb = test.verb,
        .offset = slot * SCRIPT_SLOT,
        .length = length_of(slot),
        .has_immediate = test.immediate,
        .solicited = slot % 2,
        .immediate = immediate_of(slot),
        .address = other.address + (is_atomic() ? 0 : slot * SCRIPT_SLOT),
        .key = other.key,
        .compare_add = test.verb == DO_ADD ? INCREMENT :
                       word_after(slot) + slot % 2,
        .swap = word_after(slot) + INCREMENT,
    };
}

/* Wait for a completion, and give up after at least @ms. */
static Completion await_for(bool receive, unsigned slot, uint64_t ms)
{
    Completion got;

    while ((got = side_poll(receive)).status == NO_COMPLETION && ms--) {
        side_sleep(1);
    }
    if (got.status != FLUSHED && got.status != NO_COMPLETION) {
        expect("a completion's offset", got.offset, slot * SCRIPT_SLOT);
    }
    return got;
}

static Completion await(bool receive, unsigned slot)
{
    return await_for(receive, slot, UINT64_MAX);
}

static Completion await_success(bool receive, unsigned slot)
{
    Completion got = await(receive, slot);

    expect(receive ? "a receive's status" : "a request's status", got.status,
           DONE);
    return got;
}

/* Plain writes are followed by a send, so that the responder sees their end. */
static bool ends_with_send(void)
{
    return test.verb == DO_WRITE && !test.immediate;
}

static void post_last_send(void)
{
    side_post(&(Request) { DO_SEND, SLOTS * SCRIPT_SLOT, SHORT_LENGTH });
}

static void request_round(Outcome *outcome)
{
    fill_slots(test.verb == DO_SEND || test.verb == DO_WRITE);
    barrier();
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        Request request = request_for(slot);

        side_post(&request);
    }
    if (ends_with_send()) {
        post_last_send();
    }
    if (test.variant == LATE_RECEIVE) {
        barrier();
    }
    for (unsigned slot = 0; slot < SLOTS + ends_with_send(); slot++) {
        await_success(false, slot);
        if (is_atomic()) {
            check_word(slot * SCRIPT_SLOT, word_after(slot));
        }
    }
    if (test.verb == DO_READ) {
        check_slots(0);
    }
    barrier();
}

/* A connection's last receive fits exactly, unless the case says otherwise. */
static uint32_t room_in(unsigned slot)
{
    return slot == SLOTS - 1 && test.service != UD &&
           test.variant != ROOMY_RECEIVE ? length_of(slot) : SCRIPT_SLOT;
}

/* All requests have completed, but UC's and UD's may still be on their way. */
static bool take_receives(Outcome *outcome)
{
    uint64_t ms = (UINT64_C(4096) << test.timeout) / 1000000;

    for (unsigned slot = 0; slot < SLOTS; slot++) {
        Completion got = await_for(true, slot, ms);
        uint64_t excess = got.length - grh_room() - length_of(slot);

        outcome->receive = got.status;
        if (got.status != DONE) {
            return false;
        }
        if (!slot && excess <= GUARD) {
            outcome->excess = excess;
        }
        expect("a receive's excess", excess, outcome->excess);
        expect("immediate data", got.has_immediate ? got.immediate : 0,
               test.immediate ? immediate_of(slot) : 0);
    }
    return true;
}

static void respond_round(Outcome *outcome)
{
    bool receives = test.verb == DO_SEND || test.immediate;

    fill_slots(test.verb == DO_READ);
    if (is_atomic()) {
        side_store(0, &(uint64_t) { FIRST_VALUE }, sizeof(uint64_t));
    }
    if (test.variant == LATE_RECEIVE) {
        barrier();
        barrier();
        side_sleep(100);
    }
    for (unsigned slot = 0; receives && slot < SLOTS; slot++) {
        side_post_receive(slot * SCRIPT_SLOT, room_in(slot));
    }
    if (ends_with_send()) {
        side_post_receive(SLOTS * SCRIPT_SLOT, SHORT_LENGTH);
    }
    if (test.variant != LATE_RECEIVE) {
        barrier();
    }
    barrier();
    if (receives && !take_receives(outcome)) {
        return;
    }
    if (ends_with_send()) {
        await_success(true, SLOTS);
    }
    if (is_atomic()) {
        check_word(0, word_after(SLOTS));
    } else {
        check_slots(outcome->excess);
    }
}

/* Whether the responder drops the request for its GRH, with no completion */
static bool path_differs(void)
{
    return test.variant >= WITHOUT_GRH;
}

/* UC and UD drop a bad request, so a good send follows it. */
static void request_failure(Outcome *outcome)
{
    Request request = request_for(0);

    request.key = test.variant == NO_RIGHT ? other.local_only_key :
                  other.key ^ (test.variant == WRONG_KEY);
    request.address += test.variant == MISALIGNED ? 4 :
                       test.variant == PAST_END ?
                       SCRIPT_MEMORY - request.length + 1 : 0;
    fill_slots(true);
    barrier();
    side_post(&request);
    outcome->request = await(false, 0).status;
    if (test.service != RC) {
        post_last_send();
        await_success(false, SLOTS);
    }
    barrier();
}

static void respond_failure(Outcome *outcome)
{
    const uint32_t length = length_of(0), end = SCRIPT_MEMORY - length;
    bool completes = test.variant != NO_RECEIVE && !path_differs();
    Completion got = { NO_COMPLETION };

    fill_slots(false);
    fill(end, length, 0, 0);
    if (test.variant != NO_RECEIVE) {
        side_post_receive(SCRIPT_SLOT, grh_room() + SHORT_LENGTH);
    }
    barrier();
    if (completes) {
        got = await(true, 1);
    }
    barrier();
    if (!completes) {
        got = side_poll(true);
    }
    outcome->receive = got.status;
    if (got.status == DONE) {
        expect("a receive's length", got.length, grh_room() + SHORT_LENGTH);
    }
    check(0, length + GUARD, 0, 0);
    check(end, length, 0, 0);
    check(SCRIPT_SLOT + grh_room() + SHORT_LENGTH, GUARD, 0, 0);
}

static void connect_qp(bool requests)
{
    Link link = {
        .qpn = other.qpn,
        .timeout = test.timeout,
        .rnr_retries = test.variant == NO_RECEIVE ? 2 : RETRY_FOR_EVER,
        .grh = test.grh,
        .multicast = test.multicast,
        .requests = requests,
    };

    while (128u << link.mtu < test.mtu) {
        link.mtu++;
    }
    /* The requester's packets differ from what the responder's path says. */
    if (path_differs()) {
        link.grh = test.variant != (requests ? WITHOUT_GRH : WITH_GRH);
        link.gid_error = !requests && test.variant == OTHER_GID ? 0x80 : 0;
    }
    side_connect(&link);
}

static Outcome run_case(void)
{
    bool requests = is_client == test.client_requests;
    Outcome own = { DONE, DONE }, others;

    other = exchange((Message) { .qp = side_open(test.service) }).qp;
    connect_qp(requests);
    for (round_number = 1; round_number <= test.rounds; round_number++) {
        expect("the last round's receive", own.receive, DONE);
        if (test.variant >= NO_RECEIVE) {
            (requests ? request_failure : respond_failure)(&own);
        } else {
            (requests ? request_round : respond_round)(&own);
        }
    }
    own.requester_runs = own.responder_runs = side_is_in_rts();
    side_close();

    others = exchange((Message) { .outcome = own }).outcome;
    if (requests) {
        own.receive = others.receive;
        own.responder_runs = others.responder_runs;
        own.excess = others.excess;
    } else {
        own.request = others.request;
        own.requester_runs = others.requester_runs;
    }
    return own;
}

Outcome script_run(const Case *wanted)
{
    is_client = true;
    test = *wanted;
    exchange((Message) { .test = test });
    return test.rounds ? run_case() : (Outcome) { };
}

void script_serve(void)
{
    while ((test = exchange((Message) { }).test).rounds) {
        run_case();
    }
}
