/*
 * Test the provider's posting, polling and flush against the adapter
 *
 * guest/lib stands in for the kernel.  Every test must pass with full-flush on
 * and off.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdlib.h>

#include "adapter.h"
#include "queues.h"

#define DEPTH 6
#define QKEY 0x1234
#define BAD_KEY 0x7fffff00
#define FIRST_ID UINT64_C(0xfedc000000000000)

#define EXPECT(condition) do { \
    if (!(condition)) { \
        fail("line %u: not so: %s", __LINE__, #condition); \
    } \
} while (0)

typedef struct End {
    Cq send_cq, recv_cq;
    Qp qp;
    Ah peer;
    unsigned port;
} End;

static Hca *hca;
static Queues queues;
static HcaMr memory;
static End a, b;
static Srq srq;

/* The C library: memory is never reused, but each block must be freed. */

static unsigned blocks;
static bool out_of_memory;

void *malloc(size_t size)
{
    static uint64_t heap[0x8000], *next = heap;
    uint64_t *block = next;

    if (out_of_memory) {
        return NULL;
    }
    next += 1 + (size + 7) / 8;
    EXPECT(next <= heap + sizeof(heap) / sizeof(*heap));
    blocks++;
    *block = size;
    return block + 1;
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void free(void *block)
{
    if (block) {
        memset(block, 0xdd, ((uint64_t *)block)[-1]);
        blocks--;
    }
}

void *realloc(void *old, size_t size)
{
    void *block = malloc(size);

    if (block && old) {
        memcpy(block, old, ((uint64_t *)old)[-1]);
        free(old);
    }
    return block;
}

/* The kernel */

static enum ibv_qp_state query_state(Qp *qp)
{
    int state = hca_qp_state(hca, &qp->hca);

    return state == HCA_QPS_ERR ? IBV_QPS_ERR :
           state == HCA_QPS_SQE ? IBV_QPS_SQE : IBV_QPS_RTS;
}

static void move(End *end, HcaQpState state, enum ibv_qp_state verbs_state)
{
    qp_will_move(&end->qp, verbs_state);
    check(hca_move_qp(hca, &end->qp.hca, state, NULL), "move a QP");
    qp_has_moved(&end->qp, verbs_state);
}

static void start(End *end, const End *peer)
{
    HcaAddress to = hca_address(hca, peer->port, peer->qp.hca.qpn, QKEY);
    HcaConnection connection = hca_connection(end->port, to);

    end->peer.address = to;
    check(end->qp.hca.service == HCA_UD ?
          hca_start_ud(hca, &end->qp.hca, end->port, QKEY) :
          hca_connect(hca, &end->qp.hca, &connection), "start a QP");
    qp_has_moved(&end->qp, IBV_QPS_RTS);
}

static void create_qp(End *end, HcaService service, const Srq *shared)
{
    HcaQpAttr attr = {
        service, &end->send_cq.hca, &end->recv_cq.hca, DEPTH, DEPTH,
        .small = true, .srq = shared ? &shared->hca : NULL,
    };

    end->qp = (Qp) { 0 };
    check(hca_create_qp(hca, &end->qp.hca, &attr), "create a QP");
    EXPECT(!qp_init(&end->qp, &end->send_cq, &end->recv_cq,
                    &(struct ibv_qp_cap) { DEPTH, DEPTH }));
}

static void destroy_qp(End *end)
{
    HcaQp copy = end->qp.hca;

    end->qp.unmapped = true;
    check(hca_destroy_qp(hca, &copy), "free a QP");
    qp_release(&end->qp);
}

/* Whether the CQ has had a completion event since the last call */
static bool woken(const Cq *cq)
{
    HcaEvent event;
    bool found = false;

    while (hca_poll_eq(&hca->eq, &event)) {
        found |= event.completion && event.token == cq->hca.token;
    }
    hca_ack_cq_event(&cq->hca);
    return found;
}

/* The consumer */

static struct ibv_send_wr request(End *end, unsigned id, unsigned flags)
{
    return (struct ibv_send_wr) {
        .wr_id = FIRST_ID + id, .opcode = IBV_WR_SEND, .send_flags = flags,
        .wr.ud = { &end->peer.ibv, end->peer.address.qpn, QKEY },
    };
}

static int send(End *end, unsigned id, unsigned flags)
{
    struct ibv_send_wr wr = request(end, id, flags), *bad;

    return qp_post_send(&end->qp, &wr, &bad);
}

/* A request with a bad key, local or remote, and then two good sends */
static void send_bad(End *end, unsigned id, bool remote)
{
    HcaSge good = hca_sge(&memory, 0, 1);
    struct ibv_sge sge = { good.addr, 1, remote ? good.lkey : BAD_KEY };
    struct ibv_send_wr wr[3], *bad;

    for (unsigned i = 0; i < 3; i++) {
        wr[i] = request(end, id + i, 0);
        wr[i].next = i < 2 ? &wr[i + 1] : NULL;
    }
    wr->sg_list = &sge;
    wr->num_sge = 1;
    if (remote) {
        wr->opcode = IBV_WR_RDMA_WRITE;
        wr->wr.rdma.rkey = BAD_KEY;
    }
    EXPECT(!qp_post_send(&end->qp, wr, &bad));
}

static int receive(End *end, unsigned id)
{
    HcaSge room = hca_sge(&memory, 0, HCA_GRH_SIZE);
    struct ibv_sge sge = { room.addr, room.length, room.lkey };
    struct ibv_recv_wr wr = { FIRST_ID + id, NULL, &sge, 1 }, *bad;

    return end ? qp_post_recv(&end->qp, &wr, &bad)
               : srq_post_recv(&srq, &wr, &bad);
}

static void receive_many(End *end, unsigned count)
{
    for (unsigned id = 0; id < count; id++) {
        EXPECT(!receive(end, id));
    }
}

/* Whether the next completions have these ids and this status */
static bool gives(Cq *cq, unsigned first, unsigned count,
                  enum ibv_wc_status status)
{
    for (unsigned id = first; id < first + count; id++) {
        uint64_t deadline = new_deadline();
        struct ibv_wc wc;
        int got;

        while (!(got = cq_poll(cq, 1, &wc)) && !has_passed(deadline)) {
            continue;
        }
        if (got < 0) {
            fail("the provider reports an invalid completion");
        } else if (!got || wc.wr_id != FIRST_ID + id || wc.status != status) {
            return false;
        }
    }
    return true;
}

#define SUCCEEDS(cq, first, count) \
    EXPECT(gives(cq, first, count, IBV_WC_SUCCESS))
#define FLUSHES(cq, first, count) \
    EXPECT(gives(cq, first, count, IBV_WC_WR_FLUSH_ERR))

static bool is_empty(Cq *cq)
{
    struct ibv_wc wc;

    return !cq_poll(cq, 1, &wc);
}

/* The tests */

static void pass_messages(End *from, End *to, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        receive_many(to, 2);
        EXPECT(!send(from, 2 * i, 0));
        EXPECT(!send(from, 2 * i + 1, IBV_SEND_SIGNALED));
        SUCCEEDS(&from->send_cq, 2 * i + 1, 1);
        SUCCEEDS(&to->recv_cq, 0, 2);
    }
}

static void test_full_queues(void)
{
    receive_many(&b, DEPTH);
    EXPECT(receive(&b, DEPTH) == ENOMEM);
    for (unsigned id = 0; id < DEPTH; id++) {
        EXPECT(!send(&a, id, id == DEPTH - 1 ? IBV_SEND_SIGNALED : 0));
    }
    EXPECT(send(&a, DEPTH, 0) == ENOMEM);
    SUCCEEDS(&a.send_cq, DEPTH - 1, 1);
    SUCCEEDS(&b.recv_cq, 0, DEPTH);
    pass_messages(&a, &b, 1);
}

/*
 * The provider lacks the defect "Flush of the last lap" of docs/defects.rst.
 * The QP is then used in ERR, and after a reset.
 */
static void test_move_to_error(void)
{
    pass_messages(&a, &b, 50);
    receive_many(&a, DEPTH);
    move(&a, HCA_QPS_SQD, IBV_QPS_SQD);
    EXPECT(!send(&a, 7, 0) && !send(&a, 8, IBV_SEND_SIGNALED));
    cq_arm(&a.recv_cq, true);
    EXPECT(!woken(&a.recv_cq));
    move(&a, HCA_QPS_ERR, IBV_QPS_ERR);
    EXPECT(woken(&a.recv_cq));
    FLUSHES(&a.recv_cq, 0, DEPTH);
    FLUSHES(&a.send_cq, 7, 2);

    for (unsigned id = 0; id < 100; id++) {
        cq_arm(&a.send_cq, true);
        EXPECT(!send(&a, id, 0) && !receive(&a, id));
        EXPECT(woken(&a.send_cq));
        FLUSHES(&a.send_cq, id, 1);
        FLUSHES(&a.recv_cq, id, 1);
    }
    EXPECT(!receive(&a, 0));
    move(&a, HCA_QPS_RESET, IBV_QPS_RESET);
    move(&b, HCA_QPS_RESET, IBV_QPS_RESET);
    EXPECT(receive(&a, 0) == EINVAL && send(&a, 0, 0) == EINVAL);
    start(&a, &b);
    start(&b, &a);
    pass_messages(&a, &b, 10);
    pass_messages(&b, &a, 10);
}

/*
 * The provider lacks the defects "Receives lost to a send error" and "No flush
 * after an event" of docs/defects.rst.
 */
static void test_failure(void)
{
    receive_many(&a, 4);
    receive_many(&b, 3);
    EXPECT(!send(&b, 0, 0) && !send(&b, 1, IBV_SEND_SIGNALED));
    SUCCEEDS(&b.send_cq, 1, 1);
    EXPECT(!send(&a, 0, 0));
    send_bad(&a, 1, true);
    EXPECT(gives(&a.send_cq, 1, 1, IBV_WC_REM_ACCESS_ERR));
    FLUSHES(&a.send_cq, 2, 2);
    SUCCEEDS(&a.recv_cq, 0, 2);
    FLUSHES(&a.recv_cq, 2, 2);

    qp_check(&b.qp);
    SUCCEEDS(&b.recv_cq, 0, 1);
    FLUSHES(&b.recv_cq, 1, 2);
}

/* The consumer polls only its receives, and reads no events. */
static void test_unnoticed_failure(void)
{
    receive_many(&a, 2);
    receive_many(&b, 2);
    send_bad(&a, 0, true);
    queues_find_failures(&queues, false);
    FLUSHES(&a.recv_cq, 0, 2);
    queues_find_failures(&queues, true);
    FLUSHES(&b.recv_cq, 0, 2);
    EXPECT(gives(&a.send_cq, 0, 1, IBV_WC_REM_ACCESS_ERR));
    FLUSHES(&a.send_cq, 1, 2);
}

static void test_send_queue_error(void)
{
    for (unsigned round = 0; round < 20; round++) {
        uint8_t op;

        send_bad(&a, 0, false);
        EXPECT(gives(&a.send_cq, 0, 1, IBV_WC_LOC_PROT_ERR));
        pass_messages(&b, &a, 1);
        /* In odd rounds, more wake-ups are asked for than the ring holds. */
        for (unsigned id = 3; id < (round % 2 ? 40 : 4); id++) {
            cq_arm(&a.send_cq, true);
            EXPECT(!send(&a, id, 0));
            FLUSHES(&a.send_cq, id - 2, 1);
        }
        qp_will_move(&a.qp, IBV_QPS_RTS);
        machine_io.read(&machine_io,
                        hca_ring_addr(&a.qp.hca.sq, a.qp.hca.sq.next) + 8,
                        &op, 1);
        EXPECT(op == 0xff);
        check(a.qp.hca.service == HCA_UD ? hca_recover_sq(hca, &a.qp.hca) :
              hca_move_qp(hca, &a.qp.hca, HCA_QPS_RTS, NULL), "recover a QP");
        qp_has_moved(&a.qp, IBV_QPS_RTS);

        /* The last two flushes come before the new request's completion. */
        receive_many(&b, 1);
        EXPECT(!send(&a, 99, IBV_SEND_SIGNALED));
        FLUSHES(&a.send_cq, round % 2 ? 38 : 2, 2);
        SUCCEEDS(&a.send_cq, 99, 1);
        SUCCEEDS(&b.recv_cq, 0, 1);
    }
}

/* The next QP takes the old one's place in the table, but not its CQEs. */
static void test_destroy(void)
{
    struct ibv_wc wc;

    for (int starved = 0; starved < 2; starved++) {
        receive_many(&b, 3);
        EXPECT(!send(&a, 0, IBV_SEND_SIGNALED));
        SUCCEEDS(&a.send_cq, 0, 1);
        out_of_memory = starved;
        destroy_qp(&b);
        out_of_memory = false;
        create_qp(&b, HCA_RC, NULL);
        move(&a, HCA_QPS_RESET, IBV_QPS_RESET);
        start(&a, &b);
        start(&b, &a);
        EXPECT(!receive(&b, 7));
        EXPECT(!send(&a, 1, IBV_SEND_SIGNALED));
        SUCCEEDS(&a.send_cq, 1, 1);
        if (starved) {
            EXPECT(cq_poll(&b.recv_cq, 1, &wc) == -EIO);
        } else {
            SUCCEEDS(&b.recv_cq, 0, 1);
        }
        SUCCEEDS(&b.recv_cq, 7, 1);
    }
}

/* Receive 0 stays unpolled while the ring goes round. */
static void test_srq(void)
{
    receive_many(NULL, DEPTH);
    EXPECT(receive(NULL, DEPTH) == ENOMEM && receive(&a, 0) == EINVAL);
    EXPECT(!send(&b, 0, IBV_SEND_SIGNALED));
    SUCCEEDS(&b.send_cq, 0, 1);
    for (unsigned id = 1; id < 100; id++) {
        EXPECT(!send(&a, id, IBV_SEND_SIGNALED));
        SUCCEEDS(&a.send_cq, id, 1);
        SUCCEEDS(&b.recv_cq, id, 1);
        EXPECT(!receive(NULL, id + DEPTH - 1));
    }
    SUCCEEDS(&a.recv_cq, 0, 1);
    move(&a, HCA_QPS_ERR, IBV_QPS_ERR);
}

static void run_test(const char *name, void (*test)(void), HcaService service)
{
    const Srq *shared = test == test_srq ? &srq : NULL;
    Cq *cqs[] = { &a.send_cq, &a.recv_cq, &b.send_cq, &b.recv_cq };

    a = (End) { .port = 1 };
    b = (End) { .port = 2 };
    for (unsigned i = 0; i < 4; i++) {
        check(hca_create_cq(hca, &cqs[i]->hca, 32), "create a CQ");
        cq_init(cqs[i], &queues);
    }
    create_qp(&a, service, shared);
    create_qp(&b, service, shared);
    start(&a, &b);
    start(&b, &a);
    test();
    for (unsigned i = 0; i < 4; i++) {
        EXPECT(is_empty(cqs[i]));
    }
    destroy_qp(&a);
    destroy_qp(&b);
    for (unsigned i = 0; i < 4; i++) {
        cq_unlist(cqs[i]);
        cq_release(cqs[i]);
        check(hca_destroy_cq(hca, &cqs[i]->hca), "free a CQ");
    }
    print("ok: %s\n", name);
}

#define RUN(test, service) run_test(#test " " #service, test, service)

static void run_tests(Adapter *adapter)
{
    hca = &adapter->hca;
    for (unsigned port = 1; port <= 2; port++) {
        check(hca_port_define(hca, port), "give a port its QP1");
        adapter_await_port(adapter, port, PEER_TIMEOUT_MS);
    }
    queues.query_state = query_state;
    check(hca_create_mr(hca, &memory, &(HcaMrAttr) { 4096, HCA_LOCAL_WRITE }),
          "register memory");
    check(hca_create_qp(hca, &srq.hca,
                        &(HcaQpAttr) { .recv_wrs = DEPTH, .is_srq = true }),
          "create an SRQ");
    EXPECT(!srq_init(&srq, &queues, &(struct ibv_srq_attr) { DEPTH, 1 }));

    RUN(test_full_queues, HCA_RC);
    RUN(test_move_to_error, HCA_RC);
    RUN(test_move_to_error, HCA_UC);
    RUN(test_move_to_error, HCA_UD);
    RUN(test_failure, HCA_RC);
    RUN(test_unnoticed_failure, HCA_RC);
    RUN(test_send_queue_error, HCA_UC);
    RUN(test_send_queue_error, HCA_UD);
    RUN(test_destroy, HCA_RC);
    RUN(test_srq, HCA_RC);

    srq_release(&srq);
    queues_release(&queues);
    EXPECT(!blocks);
    check(hca_destroy_qp(hca, &srq.hca), "free an SRQ");
    check(hca_destroy_mr(hca, &memory), "free a memory region");
}

void guest_main(uint32_t client_interface)
{
    AdapterNode node;

    firmware_init(client_interface);
    EXPECT(firmware_find_adapters(&node, 1) == 1);
    irq_init();
    adapter_run(&node, run_tests);
    print("PASSED\n");
    rtas_power_off();
}
