/*
 * The types and sizes of QPs, and the ways in which making one fails
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

enum { MAX_SIZE_CODE = 5 };

static struct ib_qp_init_attr sized_qp(int type, u32 depth, u32 sges)
{
    struct ib_qp_init_attr init = qp_init(type);

    init.cap.max_send_wr = init.cap.max_recv_wr = depth;
    init.cap.max_send_sge = init.cap.max_recv_sge = sges;
    return init;
}

/* The error of a creation, or 0 */
static long try_qp(struct ib_qp_init_attr init)
{
    struct ib_cq *cq = KEEP(create_cq(rig.device, 1, NULL, NULL, NULL),
                            destroy_cq);
    struct ib_qp *qp;

    init.send_cq = init.recv_cq = cq;
    qp = ib_create_qp(rig.pd, &init);
    return IS_ERR(qp) ? PTR_ERR(qp) : ib_destroy_qp(qp);
}

/* Fill both queues to the depth that the driver has given, for two laps. */
static void fill_queues(Endpoint *e)
{
    u32 depth = min(e->cap.max_send_wr, e->peer->cap.max_recv_wr), i;
    int lap, wrong = 0;

    for (lap = 0; lap < 2; lap++) {
        post_receives(e->peer, depth);
        EQUAL(move_to(e, IB_QPS_SQD), 0);
        CHECK(await_event(e, IB_EVENT_SQ_DRAINED));
        for (i = 0; i < depth; i++) {
            wrong += post_send(e, IB_WR_SEND) != 0;
        }
        CHECK(is_empty(e->send_cq));
        EQUAL(move_to(e, IB_QPS_RTS), 0);
        for (i = depth; i--;) {
            struct ib_wc sent = next_wc(e->send_cq);
            struct ib_wc received = next_wc(e->peer->recv_cq);

            wrong += sent.status || sent.wr_id != e->sends - i ||
                     received.status || received.wr_id != e->peer->receives - i;
        }
    }
    EQUAL(wrong, 0);
}

static void test_qp_sizes(void)
{
    static const int types[] = { IB_QPT_RC, IB_QPT_UC, IB_QPT_UD };
    /* On an eHCA2, the first two are small queues of 512 and 1024 bytes. */
    static const struct {
        u32 depth, sges;
    } sizes[] = { { 1, 1 }, { 5, 2 }, { 31, 5 }, { 3, 250 }, { 2000, 1 } };
    size_t type, i;

    for (type = 0; type < ARRAY_SIZE(types); type++) {
        for (i = 0; i < ARRAY_SIZE(sizes); i++) {
            struct ib_qp_init_attr init = sized_qp(types[type], sizes[i].depth,
                                                   sizes[i].sges);
            Endpoint *e = new_endpoint(1, init);

            about("type %d, %u requests, %u SGEs", types[type], sizes[i].depth,
                  sizes[i].sges);
            CHECK(e->cap.max_send_wr >= init.cap.max_send_wr &&
                  e->cap.max_recv_wr >= init.cap.max_recv_wr &&
                  e->cap.max_send_sge >= init.cap.max_send_sge &&
                  e->cap.max_recv_sge >= init.cap.max_recv_sge);
            fill_queues(connect_pair(e, new_endpoint(2, init)));
            CHECK(delivers(e));
        }
    }
}

/* Small queues share kernel pages.  Fill pages, and use the gaps again. */
static void test_small_queues(void)
{
    enum { PAIRS = 2 + PAGE_SIZE / 1024 };
    Endpoint *pairs[PAIRS];
    int round, i;

    for (round = 0; round < 2; round++) {
        for (i = 0; i < PAIRS; i += 1 + round) {
            struct ib_qp_init_attr init = sized_qp(IB_QPT_RC, i % 3 ? 1 : 5, 1);

            if (round) {
                EQUAL(destroy(pairs[i]->qp), 0);
            }
            pairs[i] = new_endpoint(1, init);
            connect_pair(pairs[i], new_endpoint(2, init));
        }
        for (i = 0; i < PAIRS; i++) {
            about("round %d, pair %d", round, i);
            CHECK(delivers(pairs[i]) && delivers(pairs[i]->peer));
        }
    }
}

/* These carry no traffic, and have size codes in place of SGE counts. */
static void test_low_latency_qps(void)
{
    int code, datagram;

    for (code = 1; code <= MAX_SIZE_CODE; code++) {
        for (datagram = 0; datagram < 2; datagram++) {
            int type = (datagram ? IB_QPT_UD : IB_QPT_RC) | LOW_LATENCY |
                       (code % 2 ? LOW_LATENCY_CQES : 0);
            Endpoint *e = new_endpoint(1, sized_qp(type, 2, code));

            about("type 0x%x, code %d", type, code);
            EQUAL(e->cap.max_send_sge, 1);
            bring_up(e, connection_of(e), IB_QPS_INIT, IB_QPS_RTS);
            /* ehca_query_qp takes 2 SGEs off any UD QP, for its address. */
            EQUAL(attributes_of(e).cap.max_send_sge + 2 * datagram, code);
            EQUAL(move_to(e, IB_QPS_ERR), 0);
            EQUAL(state_of(e), IB_QPS_ERR);
            CHECK(is_empty(e->send_cq));
        }
    }
}

static void test_bad_qps(void)
{
    struct ib_qp_init_attr init = qp_init(IB_QPT_RC);

    init.sq_sig_type = 2;
    EQUAL(try_qp(init), -EINVAL);
#ifdef HAVE_create_flags
    init = qp_init(IB_QPT_UD);
    init.create_flags = IB_QP_CREATE_IPOIB_UD_LSO;
    EQUAL(try_qp(init), -EINVAL);
#endif
    EQUAL(try_qp(qp_init(IB_QPT_RAW_IPV6)), -EINVAL);
    EQUAL(try_qp(sized_qp(IB_QPT_RC, 1, 252)), 0);
    EQUAL(try_qp(sized_qp(IB_QPT_RC, 1, 253)), -EINVAL);
    EQUAL(try_qp(sized_qp(IB_QPT_UD, 1, 251)), -EINVAL);
    EQUAL(try_qp(sized_qp(IB_QPT_RC, rig.attr.max_qp_wr, 1)), 0);
    EQUAL(try_qp(qp_init(IB_QPT_UC | LOW_LATENCY)), -EINVAL);
    EQUAL(try_qp(sized_qp(IB_QPT_RC | LOW_LATENCY, 256, 1)), -EINVAL);
    EQUAL(try_qp(sized_qp(IB_QPT_UD | LOW_LATENCY, 256, 1)), -EINVAL);
    EQUAL(try_qp(sized_qp(IB_QPT_UD | LOW_LATENCY, 1, 0)), -EINVAL);
    EQUAL(try_qp(sized_qp(IB_QPT_UD | LOW_LATENCY, 1, 6)), -EINVAL);
}

static void test_very_deep_qp(void)
{
    struct ib_qp_init_attr init = sized_qp(IB_QPT_UD, 0x10008, 1);
    struct ib_qp *qp;

    init.send_cq = init.recv_cq =
        KEEP(create_cq(rig.device, 1, NULL, NULL, NULL), destroy_cq);
    qp = ib_create_qp(rig.pd, &init);
    if (IS_ERR(qp)) {
        REFUSED(qp, -EINVAL);
    } else {
        KEEP(qp, destroy_qp);
        CLAIM(init.cap.max_send_wr >= 0x10008, "asked for %d sends, got %u",
              0x10008, init.cap.max_send_wr);
    }
}

static void test_qp_creation_hcalls(void)
{
    /* Each queue has two pages. */
    struct ib_qp_init_attr init = sized_qp(IB_QPT_RC, 40, 1);
    int page;

    fail_hcall("ALLOC_RESOURCE,type=qp", 1);
    EQUAL(try_qp(init), -ENOMEM);
    for (page = 1; page <= 4; page++) {
        about("page %d", page);
        fail_hcall("REGISTER_RPAGES,type=qp", page);
        EQUAL(try_qp(init), -ENOMEM);
    }
    about("destruction");
    inject("hcall=DISABLE_AND_GETC,status=H_HARDWARE,nth=1");
    EQUAL(try_qp(init), 0);
}

/* The kernel does not map a register page at address 0. */
static void test_unmappable_registers(void)
{
    inject("hcall=ALLOC_RESOURCE,type=cq,set=r9,value=0,nth=1");
    REFUSED(create_cq(rig.device, 1, NULL, NULL, NULL), -ENOMEM);
    inject("hcall=ALLOC_RESOURCE,type=qp,set=r10,value=0,nth=1");
    EQUAL(try_qp(qp_init(IB_QPT_RC)), -ENOMEM);
}

/*
 * A QP whose free has failed keeps its small queues, and its PD then frees
 * their page.  ib_core would keep the PD, so this calls the driver.
 */
static void test_pd_with_leftovers(void)
{
    struct ib_qp_init_attr init = sized_qp(IB_QPT_RC, 1, 1);
    struct ib_pd *pd = rig.device->alloc_pd(rig.device, NULL, NULL);
    struct ib_qp *qp;

    MUST(REFUSED(pd, 0));
    pd->device = rig.device;
    init.send_cq = init.recv_cq =
        KEEP(create_cq(rig.device, 1, NULL, NULL, NULL), destroy_cq);
    qp = rig.device->create_qp(pd, &init, NULL);
    MUST(REFUSED(qp, 0));
    inject("hcall=FREE_RESOURCE,type=qp,status=H_RESOURCE,effect=on,nth=1");
    EQUAL(rig.device->destroy_qp(qp), -EBUSY);
    EQUAL(rig.device->dealloc_pd(pd), 0);
}

static void test_failed_free_of_a_qp(void)
{
    Endpoint *e = new_endpoint(1, qp_init(IB_QPT_RC));
    int error;

    inject("hcall=FREE_RESOURCE,type=qp,status=H_RESOURCE,nth=1");
    EQUAL(destroy(e->qp), -EBUSY);
    error = destroy(e->qp);
    CLAIM(!error, "the QP cannot be destroyed any more: %d", error);
}

/* This needs small number_of_qps and number_of_cqs. */
static void test_queue_limits(void)
{
    struct ib_qp_init_attr init = qp_init(IB_QPT_RC);
    struct ib_qp *qp, *last_qp = NULL;
    struct ib_cq *cq;

    while (!IS_ERR(cq = create_cq(rig.device, 1, NULL, NULL, NULL))) {
        init.send_cq = init.recv_cq = KEEP(cq, destroy_cq);
    }
    REFUSED(cq, -ENOSPC);
    MUST(EQUAL(destroy(init.send_cq), 0));
    init.send_cq = init.recv_cq =
        KEEP(create_cq(rig.device, 1, NULL, NULL, NULL), destroy_cq);

    while (!IS_ERR(qp = ib_create_qp(rig.pd, &init))) {
        last_qp = KEEP(qp, destroy_qp);
    }
    REFUSED(qp, -ENOSPC);
    MUST(EQUAL(destroy(last_qp), 0));
    KEEP(ib_create_qp(rig.pd, &init), destroy_qp);
}

static const Test qp_creation_tests[] = {
    TEST(qp_sizes),
    TEST(small_queues),
    TEST(low_latency_qps),
    TEST(bad_qps),
    TEST(very_deep_qp),
    TEST(qp_creation_hcalls),
    TEST(unmappable_registers),
    TEST(pd_with_leftovers),
    TEST(failed_free_of_a_qp),
    TEST(queue_limits),
    { }
};
