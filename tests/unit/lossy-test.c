/*
 * RC over a link that loses, duplicates, delays and stalls
 *
 * Both ends run random operations.  Each is also applied, when it is posted, to
 * a copy of the peer's memory, which says what a read or an atomic must return.
 * So a request that is lost, repeated or reordered shows in the data.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/iov.h"
#include "host.h"

#define DEPTH       32
#define MAX_LENGTH  2000
#define MAX_SGES    6

/* Memory: a slot for each send request and each receive, then the target */
#define SLOT        (MAX_SGES * MAX_LENGTH)
#define TARGET      (2 * DEPTH * SLOT)
#define TARGET_SIZE (16 * KiB)

typedef struct Plan {
    uint32_t seed;
    unsigned messages;      /* in both directions together */
    double loss, duplication, delay, reload;
} Plan;

typedef struct Message {
    IbWorkRequest *request; /* a copy, for its opcode and its SGEs */
    uint32_t length;
    uint8_t data[MAX_LENGTH];
} Message;

typedef struct Side {
    Host *host;
    const Plan *plan;
    GRand *rand;
    QEMUTimer stall;
    GQueue in_flight;       /* of Message: not completed here */
    GQueue to_arrive;       /* of Message: not yet received by the peer */
    IbWorkRequest *receives[DEPTH];
    uint64_t posted, completed, receives_posted, received;
    uint8_t shadow[TARGET_SIZE];
} Side;

typedef struct Delayed {
    QEMUTimer timer;
    IbPort *to;
    IbPacket pkt;
    struct iovec iov;
    uint8_t payload[];
} Delayed;

static void deliver(void *opaque)
{
    g_autofree Delayed *late = opaque;

    ib_loop_enter();
    ib_port_arrive(late->to, &late->pkt);
    ib_loop_leave();
}

/* Delay by up to twice the timeout, so some packets follow their resend. */
static void delay(Side *side, const IbPacket *pkt)
{
    Delayed *late = g_malloc0(sizeof(*late) + pkt->length);

    iov_to_buf(pkt->iov, pkt->iov_count, 0, late->payload, pkt->length);
    late->to = side->host->peer->port;
    late->iov = (struct iovec) { late->payload, pkt->length };
    late->pkt = *pkt;
    late->pkt.iov = &late->iov;
    late->pkt.iov_count = 1;
    timer_init_ns(&late->timer, QEMU_CLOCK_VIRTUAL, deliver, late);
    timer_mod(&late->timer, clock_now() + 1 + (g_rand_int_range(side->rand, 0,
              2 * SCALE_MS) >> g_rand_int_range(side->rand, 0, 10)));
}

static bool happens(Side *side, double probability)
{
    return g_rand_double(side->rand) < probability;
}

static void end_stall(void *opaque)
{
    ((Host *)opaque)->link_full = false;
    ib_loop_unblock();
}

static bool disturb(Host *host, const IbPacket *pkt)
{
    Side *side = host->opaque;

    if (happens(side, 0.01)) {
        host->link_full = true;
        timer_mod(&side->stall, clock_now() + 100 * SCALE_US);
    }
    if (happens(side, side->plan->duplication)) {
        delay(side, pkt);
    }
    if (happens(side, side->plan->delay)) {
        delay(side, pkt);
        return false;
    }
    return !happens(side, side->plan->loss);
}

/* Pieces of any length, 0 too, in descending order of address */
static IbWorkRequest *scattered(Side *side, IbWrOpcode opcode, uint64_t id,
                                unsigned slot, uint32_t length)
{
    IbWorkRequest *req = ib_wr_new(g_rand_int_range(side->rand, 1,
                                                    MAX_SGES + 1));

    req->id = id;
    req->opcode = opcode;
    req->rkey = HOST_KEY;
    for (unsigned i = 0; i < req->sge_count; i++) {
        uint32_t part = i + 1 == req->sge_count ? length :
                        g_rand_int_range(side->rand, 0, length + 1);

        req->sge[i] = (IbSge) { (slot + 1) * SLOT - (i + 1) * MAX_LENGTH,
                                HOST_KEY, part };
        length -= part;
    }
    return req;
}

static IbWorkRequest *copy_request(const IbWorkRequest *req)
{
    return g_memdup2(req, sizeof(*req) + req->sge_count * sizeof(IbSge));
}

static void fill(Host *host, const IbWorkRequest *req, const uint8_t *data)
{
    for (unsigned i = 0; i < req->sge_count; i++) {
        memcpy(host->memory + req->sge[i].va, data, req->sge[i].length);
        data += req->sge[i].length;
    }
}

static void assert_holds(const Host *host, const IbWorkRequest *req,
                         const Message *message)
{
    uint32_t at = 0;

    for (unsigned i = 0; i < req->sge_count; i++) {
        uint32_t part = MIN(req->sge[i].length, message->length - at);

        g_assert_cmpmem(host->memory + req->sge[i].va, part,
                        message->data + at, part);
        at += part;
    }
    g_assert_cmpuint(at, ==, message->length);
}

static Message *keep(const Message *message, const IbWorkRequest *req)
{
    Message *copy = g_memdup2(message, sizeof(*message));

    copy->request = copy_request(req);
    return copy;
}

static void free_message(Message *message)
{
    g_free(message->request);
    g_free(message);
}

static void post_random(Side *side)
{
    static const IbWrOpcode opcodes[] = {
        IB_WR_SEND, IB_WR_WRITE, IB_WR_READ, IB_WR_COMPARE_SWAP,
        IB_WR_FETCH_ADD,
    };
    GRand *rand = side->rand;
    IbWrOpcode opcode = opcodes[g_rand_int_range(rand, 0, ARRAY_SIZE(opcodes))];
    bool atomic = opcode == IB_WR_COMPARE_SWAP || opcode == IB_WR_FETCH_ADD;
    uint32_t length = atomic ? 8 : g_rand_int_range(rand, 0, MAX_LENGTH + 1) >>
                                   g_rand_int_range(rand, 0, 5);
    uint32_t offset = g_rand_int_range(rand, 0, TARGET_SIZE - length) &
                      (atomic ? ~7 : ~0);
    IbWorkRequest *req = scattered(side, opcode, side->posted,
                                   side->posted % DEPTH, length);
    uint8_t *target = side->shadow + offset;
    uint32_t noise = g_rand_int(rand);
    Message message = { .length = length };

    for (uint32_t i = 0; i < length; i++) {
        noise = noise * 1664525 + 1013904223;
        message.data[i] = noise >> 24;
    }
    fill(side->host, req, message.data);
    req->remote_va = TARGET + offset;
    /*
     * Without a fence a write may overtake a read, whose data is then
     * undefined.
     */
    req->fence = opcode == IB_WR_WRITE || atomic || happens(side, 0.1);
    if (ib_wr_is_read(req)) {
        memcpy(message.data, target, length);
    } else {
        req->has_immediate = happens(side, 0.5);
        req->immediate = req->has_immediate ? noise : 0;
    }

    req->swap_add = (uint64_t)noise << 20 | 1;
    if (opcode == IB_WR_WRITE) {
        memcpy(target, message.data, length);
    } else if (opcode == IB_WR_FETCH_ADD) {
        stq_be_p(target, ldq_be_p(target) + req->swap_add);
    } else if (opcode == IB_WR_COMPARE_SWAP) {
        req->compare = ldq_be_p(target) + happens(side, 0.5);
        if (req->compare == ldq_be_p(target)) {
            stq_be_p(target, req->swap_add);
        }
    }

    g_queue_push_tail(&side->in_flight, keep(&message, req));
    if (opcode == IB_WR_SEND || req->has_immediate) {
        g_queue_push_tail(&side->to_arrive, keep(&message, req));
    }
    side->posted++;
    post(side->host, req);
}

static void post_receive(Side *side)
{
    unsigned slot = side->receives_posted % DEPTH;
    IbWorkRequest *req = scattered(side, IB_WR_RECEIVE, side->receives_posted++,
                                   DEPTH + slot, MAX_LENGTH);

    side->receives[slot] = copy_request(req);
    post(side->host, req);
}

static void collect(Side *side, Side *peer)
{
    Host *host = side->host;

    while (host->sent.length) {
        Done done = take_done(&host->sent, side->completed++, IB_WC_SUCCESS);
        Message *message = g_queue_pop_head(&side->in_flight);

        g_assert_cmpuint(done.length, ==, message->length);
        assert_holds(host, message->request, message);
        free_message(message);
    }
    while (host->received.length) {
        IbWorkRequest **req = &side->receives[side->received % DEPTH];
        Done done = take_done(&host->received, side->received++, IB_WC_SUCCESS);
        Message *message = g_queue_pop_head(&peer->to_arrive);

        g_assert_nonnull(message);
        g_assert_cmpuint(done.length, ==, message->length);
        g_assert_cmphex(done.immediate, ==, message->request->immediate);
        if (message->request->opcode == IB_WR_SEND) {
            g_assert_cmpint(done.opcode, ==, IB_WR_RECEIVE);
            assert_holds(host, *req, message);
        } else {
            g_assert_cmpint(done.opcode, ==, IB_WR_RECEIVE_WRITE);
        }
        g_clear_pointer(req, g_free);
        free_message(message);
    }
}

static void play(Side *side, Side *peer)
{
    collect(side, peer);
    while (side->posted < side->plan->messages / 2 &&
           side->posted - side->completed < DEPTH && happens(side, 0.9)) {
        post_random(side);
    }
    /* Post receives slowly enough that the peer runs into RNR NAKs. */
    while (side->receives_posted - side->received < DEPTH / 8 &&
           happens(side, 0.4)) {
        post_receive(side);
    }
    if (happens(side, side->plan->reload)) {
        reload_qp(side->host);
    }
}

static void check_side(Side *side, Side *peer)
{
    const IbCounters *counters = &side->host->port->counters;

    collect(side, peer);
    g_assert_cmpuint(peer->to_arrive.length, ==, 0);
    g_assert_cmpint(side->host->qp.attr.state, ==, IB_QP_RTS);
    g_assert_cmpmem(peer->host->memory + TARGET, TARGET_SIZE,
                    side->shadow, TARGET_SIZE);

    /* The run has shown something only if each kind of recovery was needed. */
    g_assert_cmpuint(counters->timeouts, >, 0);
    g_assert_cmpuint(counters->received.naks[IB_NAK_SEQUENCE], >, 0);
    g_assert_cmpuint(counters->received.naks[IB_NAK_RNR], >, 0);
    g_test_message("%" PRIu64 " messages, %u packets, %" PRIu64 " resent, %"
                   PRIu64 " timeouts", side->completed, side->host->packets,
                   counters->resends, counters->timeouts);
    for (int i = 0; i < DEPTH; i++) {
        g_free(side->receives[i]);
    }
}

static void run_plan(const Plan *plan)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(plan->seed);
    g_autofree Side *sides = g_new0(Side, 2);
    IbQpAttr attr = default_attributes();
    Host *host;

    g_test_message("seed %u", plan->seed);
    attr.mtu = IB_MTU_256 + plan->seed % 3;
    attr.max_dest_rd_atomic = attr.max_rd_atomic = 1 + plan->seed % 2;
    attr.send_psn = IB_24_BITS - g_rand_int_range(rand, 0, 1000);
    host = new_connection(IB_RC, attr);
    for (int i = 0; i < 2; i++, host = host->peer) {
        sides[i] = (Side) { .host = host, .plan = plan, .rand = rand };
        timer_init_ns(&sides[i].stall, QEMU_CLOCK_VIRTUAL, end_stall, host);
        host->opaque = &sides[i];
        host->filter = disturb;
    }

    for (uint64_t rounds = 0;
         sides[0].completed + sides[1].completed < plan->messages; rounds++) {
        g_assert_cmpuint(rounds, <, 1000ULL * plan->messages);
        play(&sides[0], &sides[1]);
        play(&sides[1], &sides[0]);
        clock_step_next();
    }
    /* Late duplicates must change nothing. */
    run_out();
    check_side(&sides[0], &sides[1]);
    check_side(&sides[1], &sides[0]);
    fixture_clear();
}

/* "-m slow" tries more seeds. */
UNIT_TEST("/transport/lossy/seeds", test_seeds)
{
    for (uint32_t seed = 0; seed < (g_test_slow() ? 1000 : 12); seed++) {
        run_plan(&(Plan) { .seed = seed, .messages = 4000, .loss = 0.03,
                           .duplication = 0.05, .delay = 0.05 });
    }
}

UNIT_TEST("/transport/lossy/with-snapshots", test_with_snapshots)
{
    for (uint32_t seed = 0; seed < 2; seed++) {
        run_plan(&(Plan) { .seed = seed, .messages = 2000, .loss = 0.05,
                           .duplication = 0.05, .delay = 0.05, .reload = 0.3 });
    }
}

UNIT_TEST("/transport/lossy/million", test_million)
{
    run_plan(&(Plan) { .seed = 1, .messages = 1000000, .loss = 0.05,
                       .duplication = 0.01, .delay = 0.01 });
}
