/*
 * A guest with a random workload, for test_replay_random.py to record
 *
 * It takes "seed=N" from its command line.  All its buffers lie in the same few
 * pages, which it keeps changing while the adapters work.  It goes on whatever
 * fails.  After each round it pauses the machine, with its requests under way.
 *
 * It prints "saw WHAT" for each kind of completion that it polls.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "adapter.h"

#define PAGES 4
#define BUFFER_SIZE (PAGES * HCA_PAGE_SIZE)
#define MAX_LENGTH 3000
#define MAX_SGES 3
#define MAX_POSTED 12
#define STEPS_PER_ROUND 60

#define QKEY 0x1234
#define MLID 0xc001
/* The immediate data of every multicast datagram, and of no other message */
#define MULTICAST_MARK 0xffffffffu

#define MAD_SIZE 256

#define ALL_RIGHTS (HCA_LOCAL_WRITE | HCA_REMOTE_WRITE | HCA_REMOTE_READ | \
                    HCA_REMOTE_ATOMIC | HCA_MW_BIND)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ANY_OF(array) ((array)[below(COUNT_OF(array))])

typedef struct Card {
    Adapter adapter;
    HcaCq cq;
    HcaQp srq;                  /* with no slots if the adapter has no SRQs */
    unsigned srq_posted;
    HcaMr mrs[2];               /* the second has the pages in reverse */
    HcaMw window;
} Card;

typedef struct End {
    Card *card;
    unsigned port;
    HcaQp qp;
    unsigned sends, receives;   /* posted and not completed */
} End;

/* ends[i] is the peer of ends[i ^ 1], and the ID of its requests is i. */
enum { PAIR_RC, PAIR_SRQ, PAIR_UC, PAIR_UD, PAIRS };

static const HcaGid mgid = { 0xff12401bffff0000, 1 };

static uint8_t buffer[BUFFER_SIZE] __attribute__((aligned(HCA_PAGE_SIZE)));
static Card cards[2];
static unsigned card_count;
static End ends[2 * PAIRS];
static uint64_t random_state;

/* SplitMix64 */
static uint64_t random_word(void)
{
    uint64_t z = random_state += 0x9e3779b97f4a7c15;

    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static unsigned below(unsigned limit)
{
    return random_word() % limit;
}

static bool one_in(unsigned times)
{
    return !below(times);
}

static Hca *hca_of(const End *end)
{
    return &end->card->adapter.hca;
}

static End *peer_of(const End *end)
{
    return &ends[(end - ends) ^ 1];
}

static HcaAddress address_of(const End *end)
{
    return hca_address(hca_of(end), end->port, end->qp.qpn, QKEY);
}

/* Setting up */

static bool card_open(Card *card, uint64_t handle)
{
    Hca *hca = &card->adapter.hca;
    HcaPages pages = hca_pages_at(&machine_io, (uintptr_t)buffer, PAGES,
                                  HCA_PAGE_SHIFT);
    const HcaMrAttr region = { BUFFER_SIZE, ALL_RIGHTS, .pages = &pages };
    const HcaQpAttr srq = { .is_srq = true, .recv_sges = MAX_SGES };

    if (hca_open(hca, &machine_io, handle)) {
        return false;
    }
    irq_request(&card->adapter.eq_irq, hca->eq.irq);
    irq_request(&card->adapter.neq_irq, hca->neq.irq);
    for (unsigned port = 1; port <= hca->info.ports; port++) {
        if (hca_port_up(hca, port)) {
            return false;
        }
    }
    if (hca_create_cq(hca, &card->cq, 256) ||
        hca_h_alloc_mw(&hca->fw, hca->pd, &card->window) ||
        hca_create_mr(hca, &card->mrs[0], &region)) {
        return false;
    }
    pages.first += BUFFER_SIZE - HCA_PAGE_SIZE;
    pages.stride = -pages.stride;
    return !hca_create_mr(hca, &card->mrs[1], &region) &&
           !(hca->info.caps & HCA_CAP_SRQ &&
             hca_create_qp(hca, &card->srq, &srq));
}

static bool end_open(End *end, unsigned pair, bool first)
{
    Card *card = &cards[first ? 0 : card_count - 1];
    Hca *hca = &card->adapter.hca;
    const HcaQpAttr attr = {
        pair == PAIR_UD ? HCA_UD : pair == PAIR_UC ? HCA_UC : HCA_RC, &card->cq,
        .send_sges = MAX_SGES, .recv_sges = MAX_SGES, .signal_all = true,
        .srq = pair == PAIR_SRQ && card->srq.rq.slots ? &card->srq : NULL,
    };

    end->card = card;
    end->port = first ? 1 : hca->info.ports;
    return !hca_create_qp(hca, &end->qp, &attr);
}

/* Take a pair to RTS from any state, with timers short enough to expire. */
static void pair_connect(End *one)
{
    End *pair[] = { one, peer_of(one) };
    unsigned mtu = HCA_MTU_256 + below(4);

    for (unsigned i = 0; i < 2; i++) {
        End *end = pair[i];
        HcaConnection conn = hca_connection(end->port, address_of(pair[!i]));

        hca_move_qp(hca_of(end), &end->qp, HCA_QPS_RESET, NULL);
        end->sends = end->receives = 0;
        if (end->qp.service == HCA_UD) {
            hca_start_ud(hca_of(end), &end->qp, end->port, QKEY);
            hca_h_attach(&hca_of(end)->fw, end->qp.handle, MLID, mgid);
            continue;
        }
        conn.peer.mtu = mtu;
        conn.timeout = 2 + below(7);
        conn.rnr_timer = 1 + below(10);
        conn.rnr_retries = below(7);
        hca_connect(hca_of(end), &end->qp, &conn);
    }
}

static bool set_up(const AdapterNode *nodes)
{
    for (unsigned i = 0; i < card_count; i++) {
        if (!card_open(&cards[i], nodes[i].handle)) {
            return false;
        }
    }
    for (unsigned pair = 0; pair < PAIRS; pair++) {
        End *end = &ends[2 * pair];

        if (!end_open(end, pair, true) || !end_open(end + 1, pair, false)) {
            return false;
        }
        pair_connect(end);
    }
    return true;
}

/* Completions and events */

static void report_completion(const End *end, const HcaCompletion *wc)
{
    static const char *const ops[] = {
        "receive", "receive-write", "bind", "fetch-add", "compare-swap",
        "write", "read", "send",
    };
    static const char *const services[] = {
        [HCA_RC] = "rc", [HCA_UC] = "uc", [HCA_RD] = "srq", [HCA_UD] = "ud",
    };
    static const char *const details[] = {
        "", "-immediate", "-multicast", "-error",
    };
    static bool seen[COUNT_OF(services)][COUNT_OF(ops)][COUNT_OF(details)];
    unsigned service = end->qp.rq.slots ? end->qp.service : HCA_RD;
    unsigned op = __builtin_ctz(wc->op | HCA_OP_SEND);
    unsigned detail = wc->status ? 3 : !(wc->flags & HCA_WC_IMM) ? 0 :
                      wc->imm == MULTICAST_MARK ? 2 : 1;

    if (!seen[service][op][detail]) {
        seen[service][op][detail] = true;
        print("saw %s-%s%s\n", services[service], ops[op], details[detail]);
    }
}

static unsigned *posted_receives(End *end)
{
    return end->qp.rq.slots ? &end->receives : &end->card->srq_posted;
}

static void poll_card(End *any)
{
    Card *card = any->card;
    HcaCompletion wc;
    HcaEvent event;

    while (hca_poll_cq(&card->cq, &wc)) {
        /* A fault may have altered or duplicated the entry. */
        End *end = &ends[wc.id % COUNT_OF(ends)];
        unsigned *posted = wc.flags & HCA_WC_RECV ? posted_receives(end) :
                                                    &end->sends;

        *posted -= *posted > 0;
        report_completion(end, &wc);
    }
    while (hca_poll_eq(&hca_of(any)->eq, &event)) {
        if (event.completion) {
            hca_ack_cq_event(&card->cq);
        }
    }
    hca_handle_port_events(hca_of(any));
    hca_arm_cq(&card->cq, one_in(4) ? HCA_ARM_SOLICITED : HCA_ARM_NEXT);
}

/* Requests */

static unsigned any_length(void)
{
    return below(one_in(2) ? MAX_LENGTH : 100);
}

/* Where @length bytes fit; half of the time they overlap those at @near. */
static unsigned any_offset(unsigned length, unsigned near)
{
    return (one_in(2) ? near + below(length + 1) - length / 2 :
                        below(BUFFER_SIZE)) % (BUFFER_SIZE - length);
}

/* Cut @length bytes into pieces, and return their number. */
static unsigned fill_sges(const Card *card, HcaSge *sges, unsigned length)
{
    static unsigned last;
    unsigned count = 1 + below(MAX_SGES);

    for (unsigned i = 0; i < count; i++) {
        unsigned part = i == count - 1 ? length : below(length + 1);

        last = any_offset(part, last);
        sges[i] = hca_sge(&card->mrs[one_in(4)], last, part);
        sges[i].lkey += one_in(150);
        length -= part;
    }
    return count;
}

static void post_receive(End *end)
{
    unsigned length = one_in(30) ? any_length() : MAX_LENGTH + HCA_GRH_SIZE;
    HcaSge sges[MAX_SGES];
    unsigned count = fill_sges(end->card, sges, length);

    if (*posted_receives(end) < MAX_POSTED) {
        ++*posted_receives(end);
        hca_post_recv(end->qp.rq.slots ? &end->qp : &end->card->srq, end - ends,
                      sges, count);
    }
}

static void prepare_bind(End *end, HcaSend *wr, HcaSge *range)
{
    HcaMw *window = &end->card->window;

    hca_h_query_mw(&hca_of(end)->fw, window->handle, window);
    *range = hca_sge(&end->card->mrs[0], 0, BUFFER_SIZE);
    wr->num_sge = 1;
    wr->old_rkey = window->rkey;
    wr->rkey = window->rkey ^= below(256);
    wr->rights = HCA_BIND_WRITE | HCA_BIND_READ | HCA_BIND_ATOMIC;
}

static void write_request(End *end)
{
    /* UD takes the first of these, and UC the first three. */
    static const uint8_t ops[] = {
        HCA_OP_SEND, HCA_OP_RDMA_WRITE, HCA_OP_BIND, HCA_OP_SEND,
        HCA_OP_RDMA_WRITE, HCA_OP_RDMA_READ, HCA_OP_RDMA_READ,
        HCA_OP_COMPARE_SWAP, HCA_OP_FETCH_ADD,
    };
    End *peer = peer_of(end);
    bool datagram = end->qp.service == HCA_UD;
    unsigned length = any_length() / (datagram ? 2 : 1);
    HcaSge sges[MAX_SGES];
    HcaSend wr = {
        .id = end - ends,
        .op = ops[below(datagram ? 1 : end->qp.service == HCA_UC ? 3 :
                                                           COUNT_OF(ops))],
        .flags = random_word() & (HCA_WR_FENCE | HCA_WR_SOLICITED),
        .sge = sges,
        .num_sge = fill_sges(end->card, sges, length),
        .imm = below(MULTICAST_MARK),
        .to = address_of(peer),
        .rkey = one_in(20) ? peer->card->window.rkey :
                peer->card->mrs[one_in(4)].region.rkey + one_in(60),
        .compare_add = random_word(),
        .swap = random_word(),
    };

    wr.remote_addr = any_offset(length + 8, sges[0].addr);
    if (wr.op == HCA_OP_BIND) {
        prepare_bind(end, &wr, sges);
    } else if (wr.op == HCA_OP_COMPARE_SWAP || wr.op == HCA_OP_FETCH_ADD) {
        wr.remote_addr &= ~7;
        if (one_in(2)) {
            wr.compare_add = hca_load(buffer + wr.remote_addr, 8);
        }
        sges[0] = hca_sge(&end->card->mrs[0], any_offset(8, wr.remote_addr), 8);
        wr.num_sge = 1;
    } else if (wr.op != HCA_OP_RDMA_READ && one_in(2)) {
        wr.flags |= HCA_WR_IMM;
    }
    if (datagram && one_in(3)) {
        wr.to.lid = MLID;
        wr.to.qpn = HCA_MULTICAST_QPN;
        wr.to.grh = true;
        wr.to.dgid = mgid;
        wr.flags |= HCA_WR_IMM;
        wr.imm = MULTICAST_MARK;
        post_receive(end);
    }
    if ((wr.op == HCA_OP_SEND || wr.flags & HCA_WR_IMM) && !one_in(8)) {
        post_receive(peer);
    }
    hca_write_send(&end->qp, &wr);
}

static bool is_ready(const End *end)
{
    return hca_qp_state(hca_of(end), &end->qp) == HCA_QPS_RTS;
}

/* One doorbell for several requests lets one read what another has written. */
static void post_requests(End *end)
{
    unsigned count = 1 + below(3);

    if (end->sends + count > MAX_POSTED ||
        (one_in(2) && !(is_ready(end) && is_ready(peer_of(end))))) {
        poll_card(end);
        pair_connect(end);
    }
    for (unsigned i = 0; i < count; i++) {
        write_request(end);
    }
    end->sends += count;
    hca_ring_send(&end->qp, count);
}

/* Ask the SA for all paths.  Nothing acknowledges them, so its timer runs. */
static void ask_administrator(End *end)
{
    static const uint8_t get_table[MAD_SIZE] = { 1, 3, 2, 0x12, [17] = 0x35 };
    HcaPort *port = hca_port(hca_of(end), end->port);
    const HcaMr *mr = &end->card->mrs[0];
    HcaSge out = hca_sge(mr, any_offset(MAD_SIZE, 0), MAD_SIZE);
    HcaSge in = hca_sge(mr, any_offset(2 * MAD_SIZE, 0), 2 * MAD_SIZE);
    const HcaSend wr = {
        .op = HCA_OP_SEND, .sge = &out, .num_sge = 1,
        .to = { .lid = port->info.sm_lid, .qpn = 1, .qkey = HCA_QP1_QKEY },
    };
    HcaCompletion wc;

    while (hca_poll_cq(&port->cq, &wc)) {
        continue;
    }
    hca_mr_write(mr, out.addr, get_table, MAD_SIZE);
    hca_post_recv(&port->qp1, 0, &in, 1);
    hca_post_send(&port->qp1, &wr);
}

/* Other steps */

/* Keep the CPU busy without an access, so that only timers run meanwhile. */
static void scribble(End *unused)
{
    for (unsigned left = below(3000); left; left--) {
        buffer[below(BUFFER_SIZE)] = left;
    }
}

static void doze(End *unused)
{
    cpu_sleep(1 + below(1u << below(22)));
}

/* Accesses in quick succession, which are likely to overtake a timer */
static void read_registers(End *end)
{
    for (unsigned left = below(20); left; left--) {
        machine_io.reg_read(&machine_io, end->card->cq.regs + HCA_REG_CQ_FREE);
    }
}

static void manage(End *end)
{
    Hca *hca = hca_of(end);
    HcaErrorData error;

    switch (below(5)) {
    case 0:
        hca_move_qp(hca, &end->qp, one_in(2) ? HCA_QPS_SQD : HCA_QPS_ERR, NULL);
        break;
    case 1:
        hca_h_error_data(&hca->fw, end->qp.handle, &error);
        break;
    case 2:
        hca_h_query_int_state(&hca->fw, hca->eq.irq);
        break;
    case 3:
        hca_arm_srq(hca, &end->card->srq, 1 + below(MAX_POSTED));
        break;
    default:
        ask_administrator(end);
    }
}

/* Returns false if the first adapter has failed. */
static bool run_round(void)
{
    static void (*const steps[])(End *end) = {
        post_requests, post_requests, post_requests, post_requests,
        post_receive, poll_card, poll_card, scribble, scribble, doze,
        read_registers, manage,
    };
    HcaInfo info;

    for (unsigned i = 0; i < STEPS_PER_ROUND; i++) {
        ANY_OF(steps)(&ANY_OF(ends));
    }
    return hca_h_query_hca(&cards[0].adapter.hca.fw, &info) != H_HARDWARE;
}

void guest_main(uint32_t client_interface)
{
    AdapterNode nodes[COUNT_OF(cards)];
    bool up;

    firmware_init(client_interface);
    card_count = firmware_find_adapters(nodes, COUNT_OF(cards));
    if (!card_count || card_count > COUNT_OF(cards)) {
        fail("this guest needs one or two adapters");
    }
    /* The timebase gives each boot of a machine another workload. */
    random_state = (uint64_t)firmware_argument("seed=") << 40 ^ deadline_in(0);
    irq_init();
    for (unsigned i = 0; i < BUFFER_SIZE; i++) {
        buffer[i] = random_word();
    }

    for (up = set_up(nodes); up; rtas_report_panic("the round is over")) {
        up = run_round();
    }
    for (;;) {
        rtas_report_panic("the guest needs a reset");
    }
}
