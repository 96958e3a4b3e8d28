/*
 * verbs-test: steps that many tests take
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "tests.h"

void expect_error(const char *what, int error, int expected)
{
    if (!error) {
        fail("%s is accepted", what);
    } else if (expected && error != expected) {
        fail("%s is refused with errno %d (%s), and not %d", what, error,
             strerror(error), expected);
    }
}

void expect_no_object(const char *what, const void *object, int expected)
{
    expect_error(what, object ? 0 : errno, expected);
}

void expect_event(const Pair *pair, const void *of, enum ibv_event_type type)
{
    int event = device_wait_event(pair->setup.dev, of, pair->setup.timeout_ms);

    if (event != (int)type) {
        fail("the event is '%s', and not '%s'",
             event < 0 ? "none" : ibv_event_type_str(event),
             ibv_event_type_str(type));
    }
}

void pass_message(Pair *pair, End *from, uint32_t size)
{
    static unsigned seed;
    End *to = &pair->ends[from == pair->ends];
    uint32_t skip = pair->setup.type == IBV_QPT_UD ? GRH_SIZE : 0;
    struct ibv_send_wr wr;
    Buffer source, target;

    buffer_place(&source, from->region, size, 1, ++seed);
    buffer_fill(&source, seed);
    buffer_place(&target, to->region, skip + size, 1, 0);
    qp_receive(to->qp, seed, target.sge, target.count);
    wr = pair_request(from, ~seed, IBV_WR_SEND, source.sge, source.count);
    pair_arm(pair, from, false);
    pair_arm(pair, to, false);
    qp_send(from->qp, &wr);
    pair_expect(pair, from, ~seed, IBV_WC_SEND, IBV_WC_SUCCESS);
    expect_equal("the received length",
                 pair_expect(pair, to, seed, IBV_WC_RECV,
                             IBV_WC_SUCCESS).byte_len, target.length);
    buffer_check(&target, skip, seed);
}

void send_empty(const End *from, uint64_t id, unsigned flags)
{
    struct ibv_send_wr wr = pair_request(from, id, IBV_WR_SEND, NULL, 0);

    wr.send_flags = flags;
    qp_send(from->qp, &wr);
}
