/*
 * eHCA qtests: the kept scenario of an adapter under timing=link and faults
 *
 * Port 2 is in the middle of a flap at the save, so all connections but one
 * have both ends on port 1.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "gsi.h"

/* 100 us at the link's rate */
#define LARGE (200 * KiB)
#define SMALL 5000
#define MLID 0xc005

/* Every connection's PSNs wrap soon. */
#define FIRST_PSN 0xfffff0

enum {
    BULK,                       /* a write and a read, losing packets */
    READING,                    /* in the middle of a read's responses */
    UNRELIABLE,                 /* in the middle of a UC send */
    UNREADY,                    /* in an RNR wait, and being drained */
    CROSSING,                   /* to port 2, retrying through the flap */
    DOOMED,                     /* with half of its retries left */
    SHARED,                     /* on an SRQ, with an alternate path */
    WINDOWED,                   /* has done atomics through a window */
    FAILED,                     /* both ends are in ERR */
    PAIRS
};

typedef struct Adapter {
    Gsi gsi;
    Pair pairs[PAIRS];
    Endpoint sender, listener, stalled, freed;
    HcaQp srq;
    HcaMw bound, unbound;
    HcaMr half, alias, remapped;
    HcaCq unfinished;
    HcaEq second_eq;
    HcaSge stale;
} Adapter;

static Pma own_pma(Adapter *a, unsigned port)
{
    return (Pma) { a->gsi.port->info.lid, a->gsi.port->pma_qpn, port };
}

/* The settings differ, so that fields cannot change places unseen. */
static void open_numbered_pair(Fixture *f, Adapter *a, unsigned number)
{
    HcaQpAttr attr = { number == UNRELIABLE ? HCA_UC : HCA_RC, .send_sges = 2,
                       .signal_all = number == READING };
    Pair *p = &a->pairs[number];
    HcaConnection conn;

    create_endpoint(f->hca, &p->a, 1, attr);
    attr.srq = number == SHARED ? &a->srq : NULL;
    create_endpoint(f->hca, &p->b, number == CROSSING ? 2 : 1, attr);
    p->conn = hca_connection(1, address_of(&p->b));
    p->conn.send_psn = p->conn.recv_psn = FIRST_PSN + number;
    p->conn.timeout = number == BULK ? 8 : 13;
    p->conn.retries = number == DOOMED ? 4 : 7;
    p->conn.rnr_timer = 22;
    p->conn.rnr_retries = 6;
    p->conn.peer.mtu = HCA_MTU_2048;
    p->conn.peer.sl = 5;
    p->conn.peer.grh = number % 2;
    p->conn.peer.traffic_class = 0x28;
    p->conn.peer.flow_label = 0x54321;
    p->conn.peer.hop_limit = 9;
    connect_end(&p->b, &p->a, p->conn);
    conn = p->conn;
    conn.reads = 1;
    assert_ok(hca_connect_receiver(f->hca, &p->a.qp, &conn));
    assert_ok(hca_connect_sender(f->hca, &p->a.qp, &p->conn));
    if (number <= UNRELIABLE) {
        set_buffers(&p->a, LARGE);
        set_buffers(&p->b, LARGE);
    }
}

static void load_alternate_path(Endpoint *end)
{
    HcaQpBlock block = { 0 };

    hca_qp_set(&block, HCA_QP_ALT_PORT, 2);
    hca_qp_set(&block, HCA_QP_ALT_DLID, 0x33);
    hca_qp_set(&block, HCA_QP_ALT_SL, 4);
    hca_qp_set(&block, HCA_QP_ALT_TIMEOUT, 10);
    hca_qp_set(&block, HCA_QP_ALT_RETRIES, 1);
    hca_qp_set(&block, HCA_QP_ALT_RNR_RETRIES, 5);
    hca_qp_set(&block, HCA_QP_ALT_RATE, 3);
    hca_qp_set(&block, HCA_QP_MIGRATION_STATE, HCA_REARM);
    assert_ok(hca_h_modify_qp(&end->hca->fw, end->qp.handle, &block));
}

static void make_resources(Fixture *f, Adapter *a)
{
    const HcaMrAttr attr = { 4 * HCA_PAGE_SIZE, HCA_LOCAL_WRITE, 0x5000 };
    Endpoint copy;

    assert_ok(hca_create_qp(f->hca, &a->srq, &(HcaQpAttr) { .is_srq = true }));
    open_endpoint(f->hca, &a->freed, 1, NULL);
    open_endpoint(f->hca, &a->sender, 1, NULL);
    open_endpoint(f->hca, &a->listener, 1,
                  &(HcaQpAttr) { .send_wrs = 3, .recv_wrs = 7, .small = true });
    open_endpoint(f->hca, &a->stalled, 1, NULL);
    for (unsigned i = 0; i < PAIRS; i++) {
        open_numbered_pair(f, a, i);
    }
    load_alternate_path(&a->pairs[SHARED].a);
    assert_ok(hca_h_attach(f->fw, a->listener.qp.handle, MLID, group_gid(1)));
    assert_ok(hca_h_attach(f->fw, a->sender.qp.handle, MLID + 1, group_gid(2)));

    assert_ok(hca_alloc_mr(f->hca, &a->half, &attr));
    assert_status(hca_register_mr_pages(f->hca, &a->half, 0, 2),
                  H_PAGE_REGISTERED);
    assert_ok(hca_share_mr(f->hca, &a->alias, &a->sender.out, 0x70000, 0));
    assert_ok(hca_create_mr(f->hca, &a->remapped, &attr));
    assert_ok(hca_remap_mr(f->hca, &a->remapped,
                           &(HcaMrAttr) { 6000, HCA_LOCAL_WRITE, 0x9123 }));
    assert_ok(hca_create_eq(f->hca, &a->second_eq, false, 1));
    assert_ok(hca_alloc_cq(f->hca, &a->unfinished, &a->second_eq, 100));
    assert_status(hca_register_ring_page(f->hca, a->unfinished.handle,
                                         HCA_PAGES_MAIN, &a->unfinished.ring,
                                         0), H_PAGE_REGISTERED);
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &a->bound));
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &a->unbound));

    a->stale = hca_sge(&a->freed.out, 0, 8);
    copy = a->freed;
    close_endpoint(&copy);
}

static void post_stale(Adapter *a, Endpoint *end)
{
    HcaSend wr = datagram(address_of(end), 1, &a->stale);

    hca_post_send(&end->qp, &wr);
    expect_wc(&end->send_cq, 1, HCA_WC_PROTECTION_ERROR);
}

/* Leave counters, drops, error states and saved atomic results behind. */
static void make_history(Fixture *f, Adapter *a)
{
    Pair *windowed = &a->pairs[WINDOWED], *failed = &a->pairs[FAILED];
    HcaSend wr = datagram(address_of(&a->listener), 0, NULL);

    for (unsigned id = 0; id < a->listener.qp.rq.slots + 1; id++) {
        transfer(&a->sender, &a->listener, id, 8 + id);
    }
    wr.flags = 0;
    for (unsigned i = 0; i < 6; i++) {
        wr.to.qkey = TEST_QKEY + (i < 2);
        wr.to.qpn = a->listener.qp.qpn + (i > 2 ? 500 : 0);
        hca_post_send(&a->sender.qp, &wr);
    }
    run_op(&a->pairs[CROSSING].b, &a->pairs[CROSSING].a, HCA_OP_SEND, SMALL);
    pma_clear(&a->gsi, own_pma(a, 1));
    pma_start_sample(&a->gsi, own_pma(a, 1), 100, 200000);

    post_bind(&windowed->b, &a->bound, hca_sge(&windowed->b.in, 0, 24),
              HCA_BIND_ATOMIC | HCA_BIND_READ);
    expect_wc(&windowed->b.send_cq, 1, HCA_WC_OK);
    windowed->b.in.region.rkey = a->bound.rkey;
    for (unsigned id = 0; id < 2; id++) {
        post_op(&windowed->a, &windowed->b, HCA_OP_FETCH_ADD, id, 8);
        expect_wc(&windowed->a.send_cq, id, HCA_WC_OK);
    }

    failed->b.in.region.rkey++;
    post_op(&failed->a, &failed->b, HCA_OP_RDMA_WRITE, 1, 8);
    expect_wc(&failed->a.send_cq, 1, HCA_WC_REMOTE_ACCESS_ERROR);
    inject(f, "cq-error", "cq", failed->b.recv_cq.handle & 0xffff);
    post_stale(a, &a->stalled);
    assert_logged(f, "stale-key");
}

static void arm_faults(Fixture *f, Adapter *a)
{
    HcaMw mw;

    end_fault(f, add_fault(f, "irq=lost"), 0);
    add_fault(f, "link=flap,port=2,delay=110ms");
    add_fault(f, "event=comm-established,qp=%u,every=30ms,count=4",
              a->sender.qp.qpn);
    add_fault(f, "hcall=H_QUERY_MW,status=H_HARDWARE,nth=3,count=1");
    add_fault(f, "packet=drop,qp=%u,probability=0.03",
              a->pairs[BULK].a.qp.qpn);
    add_fault(f, "packet=delay,qp=%u,delay=20ms,count=3", a->sender.qp.qpn);
    add_fault(f, "cqe=alter,qp=%u,queue=send,set=id,value=99,nth=3",
              a->sender.qp.qpn);
    assert_ok(hca_h_query_mw(f->fw, a->unbound.handle, &mw));
}

static void start_waits(Fixture *f, Adapter *a)
{
    Pair *unready = &a->pairs[UNREADY], *doomed = &a->pairs[DOOMED];
    HcaSge parts[] = { hca_sge(&unready->a.out, 0, 1000),
                       hca_sge(&unready->a.out, 1000, SMALL - 1000) };
    HcaSge word = hca_sge(&unready->a.in, 0, 8);
    HcaSend send = request(HCA_OP_SEND, 2, parts, NULL, 0);
    HcaSend swap = request(HCA_OP_COMPARE_SWAP, 3, &word, &unready->b.in, 8192);

    send.num_sge = ARRAY_SIZE(parts);
    send.flags |= HCA_WR_IMM | HCA_WR_SOLICITED;
    send.imm = 0xfeedf00d;
    swap.compare_add = 0;
    swap.swap = 0x0123456789abcdef;
    hca_post_send(&unready->a.qp, &send);
    hca_post_send(&unready->a.qp, &swap);
    post_bind(&unready->a, &a->unbound, hca_sge(&unready->a.in, 64, 128),
              HCA_BIND_WRITE);
    post_op(&a->pairs[CROSSING].a, &a->pairs[CROSSING].b, HCA_OP_RDMA_READ, 4,
            SMALL);
    set_field(&doomed->b, HCA_QP_ENABLE, 0);
    post_op(&doomed->a, &doomed->b, HCA_OP_RDMA_WRITE, 5, SMALL);
    step_clock(f, 70 * SCALE_MS);
    move_to(&unready->a, HCA_QPS_SQD);
}

/* The first event's interrupt is late, and the CQ holds the second back. */
static void start_events(Fixture *f, Adapter *a)
{
    HcaSge sge = hca_sge(&a->pairs[SHARED].b.in, 0, SMALL);

    add_fault(f, "irq=late,type=eq,delay=5ms,count=1");
    for (unsigned id = 6; id <= 7; id++) {
        hca_arm_cq(&a->sender.send_cq, HCA_ARM_NEXT);
        post_recv(&a->listener, id, 300);
        post_send(&a->sender, &a->listener, id, 10 * id);
        hca_post_recv(&a->srq, id, &sge, 1);
        step_clock(f, SCALE_MS);
    }
    assert_ok(hca_arm_srq(f->hca, &a->srq, 2));
    hca_arm_cq(&a->listener.recv_cq, HCA_ARM_NEXT);
    hca_arm_cq(&a->pairs[UNREADY].b.recv_cq, HCA_ARM_SOLICITED);
}

/* One QP has the port until it is done, so each is halted for the next. */
static void start_transfers(Fixture *f, Adapter *a)
{
    Pair *bulk = &a->pairs[BULK], *uc = &a->pairs[UNRELIABLE];
    Pair *reading = &a->pairs[READING];

    post_op(&bulk->a, &bulk->b, HCA_OP_RDMA_WRITE, 9, LARGE);
    post_op(&bulk->a, &bulk->b, HCA_OP_RDMA_READ, 10, LARGE);
    step_clock(f, 60 * SCALE_US);
    set_field(&bulk->a, HCA_QP_ENABLE, 0);
    post_buffer(&uc->b, 11, LARGE);
    post_op(&uc->a, &uc->b, HCA_OP_SEND, 11, LARGE);
    step_clock(f, 40 * SCALE_US);
    set_field(&uc->a, HCA_QP_ENABLE, 0);
    write_op(&reading->a, &reading->b, HCA_OP_RDMA_READ, 8, LARGE, 0);
    hca_ring_send(&reading->a.qp, 1);
    step_clock(f, 50 * SCALE_US);
    set_field(&uc->a, HCA_QP_ENABLE, 1);
    set_field(&bulk->a, HCA_QP_ENABLE, 1);

    /* The adapter has yet to notice this doorbell. */
    post_op(&a->pairs[SHARED].a, &a->pairs[SHARED].b, HCA_OP_SEND, 12, SMALL);
}

static void prepare_adapter(Run *r, void *state)
{
    Adapter *a = state;

    gsi_open(r, &a->gsi, 1);
    assert_ok(hca_port_up(r->f->hca, 2));
    make_resources(r->f, a);
    make_history(r->f, a);
    arm_faults(r->f, a);
    step_clock(r->f, SCALE_MS);
    start_waits(r->f, a);
    start_events(r->f, a);
    start_transfers(r->f, a);
}

static void note_error_data(Run *r, uint64_t handle)
{
    HcaErrorData data;

    if (hca_h_error_data(r->f->fw, handle, &data) == H_SUCCESS) {
        note(r, "error data of 0x%" PRIx64 ": type %u, 0x%" PRIx64, handle,
             data.type, data.aer);
    }
}

/* Note the state of @qp that only hcalls show. */
static void note_qp(Run *r, const HcaQp *qp)
{
    g_autofree char *what = g_strdup_printf("control block of QP %u", qp->qpn);
    HcaQpBlock block;

    assert_ok(hca_h_query_qp(r->f->fw, qp->handle, &block));
    note_bytes(r, what, block.bytes, sizeof(block.bytes));
    note_error_data(r, qp->handle);
}

static void observe(Run *r, Adapter *a, const char *name, bool with_hcalls)
{
    Endpoint *ends[3 + 2 * PAIRS] = { &a->sender, &a->listener, &a->stalled };

    for (unsigned i = 0; i < PAIRS; i++) {
        ends[3 + 2 * i] = &a->pairs[i].a;
        ends[4 + 2 * i] = &a->pairs[i].b;
    }
    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
        note_completions(r, &ends[i]->send_cq);
        note_completions(r, &ends[i]->recv_cq);
        if (with_hcalls) {
            note_qp(r, &ends[i]->qp);
        }
    }
    if (with_hcalls) {
        note_qp(r, &a->srq);
        note_error_data(r, a->pairs[FAILED].b.recv_cq.handle);
    }
    note_events(r);
    checkpoint(r, name);
}

static void finish_traffic(Run *r, Adapter *a)
{
    Pair *p = a->pairs;
    uint8_t swapped[8];

    step_clock(r->f, 20 * SCALE_US);
    observe(r, a, "in mid message", false);
    step_clock(r->f, 4 * SCALE_MS);
    observe(r, a, "late interrupt", false);
    hca_ack_cq_event(&a->sender.send_cq);
    step_clock(r->f, 14500 * SCALE_US);
    observe(r, a, "first delayed packet", false);
    assert_received(&a->listener, 60);
    post_buffer(&p[UNREADY].b, 2, SMALL);
    step_clock(r->f, 25 * SCALE_MS);
    observe(r, a, "end of the flap", false);
    assert_received(&a->listener, 70);
    settle(r->f);
    observe(r, a, "at rest", true);

    assert_pattern(&p[BULK].a.in, 0, 0, LARGE);
    assert_pattern(&p[BULK].b.in, 0, 0, LARGE);
    assert_pattern(&p[READING].a.in, 0, 0, LARGE);
    assert_pattern(&p[UNRELIABLE].b.in, 0, 0, LARGE);
    assert_arrived(&p[CROSSING].a.in, SMALL);
    assert_arrived(&p[SHARED].b.in, SMALL);
    assert_pattern(&p[UNREADY].b.in, 0, 0, SMALL);
    hca_mr_read(&p[UNREADY].b.in, 8192, swapped, sizeof(swapped));
    g_assert_cmphex(ldq_be_p(swapped), ==, 0x0123456789abcdef);
    assert_stopped(&p[DOOMED].a, HCA_QPS_ERR);
}

static void use_windows(Run *r, Adapter *a)
{
    Pair *p = &a->pairs[WINDOWED], *unready = &a->pairs[UNREADY];
    HcaSge sge = hca_sge(&unready->b.out, 0, 128);
    HcaSend wr = request(HCA_OP_RDMA_WRITE, 1, &sge, &unready->a.in, 64);
    HcaMw mw;

    assert_ok(hca_h_query_mw(r->f->fw, a->bound.handle, &mw));
    g_assert_cmphex(mw.rkey, ==, a->bound.rkey);
    assert_status(hca_h_query_mw(r->f->fw, a->bound.handle, &mw), H_HARDWARE);

    /* The first of these repeats a PSN, and gets the saved result. */
    p->conn.send_psn++;
    connect_end(&p->a, &p->b, p->conn);
    for (unsigned old = 1; old <= 2; old++) {
        post_op(&p->a, &p->b, HCA_OP_FETCH_ADD, old, 8);
        expect_wc(&p->a.send_cq, old, HCA_WC_OK);
        g_assert_cmpuint(first_word(&p->a.in), ==, old);
    }
    g_assert_cmpuint(first_word(&p->b.in), ==, 3);

    /* This window's bind was waiting at the save. */
    wr.rkey = a->unbound.rkey;
    hca_post_send(&unready->b.qp, &wr);
    expect_wc(&unready->b.send_cq, 1, HCA_WC_OK);
    assert_pattern(&unready->a.in, 64, 0, 128);
}

static void use_resources(Run *r, Adapter *a)
{
    Fixture *f = r->f;
    Endpoint fresh;

    /* The last of the delay fault's three packets */
    assert_ok(hca_register_mr_pages(f->hca, &a->half, 2, 2));
    a->listener.in = a->half;
    post_recv(&a->listener, 13, 3000);
    post_multicast(&a->sender, 1, MLID, TEST_QKEY, hca_sge(&a->alias, 0, 3000));
    step_clock(f, 19 * SCALE_MS);
    assert_no_wc_yet(&a->listener.recv_cq);
    expect_wc(&a->listener.recv_cq, 13, HCA_WC_OK);
    assert_received(&a->listener, 3000);

    a->listener.in = a->remapped;
    post_recv(&a->listener, 14, 4000);
    post_send(&a->sender, &a->listener, 14, 4000);
    expect_wc(&a->sender.send_cq, 99, HCA_WC_OK);
    expect_wc(&a->listener.recv_cq, 14, HCA_WC_OK);
    assert_received(&a->listener, 4000);

    assert_ok(hca_h_detach(f->fw, a->sender.qp.handle, MLID + 1, group_gid(2)));
    assert_ok(hca_register_ring_page(f->hca, a->unfinished.handle,
                                     HCA_PAGES_MAIN, &a->unfinished.ring, 1));
    assert_ok(hca_recover_sq(f->hca, &a->stalled.qp));
    expect_wc(&a->stalled.send_cq, 1, HCA_WC_PURGED);

    /* The checker remembers what was freed before the save. */
    assert_status(hca_h_free(f->fw, a->freed.qp.handle, false), H_RH_PARM);
    assert_logged(f, "use-after-free");
    post_stale(a, &a->stalled);
    assert_logged(f, "stale-key");

    /* Numbers, handles, keys and the ids of faults go on where they were. */
    open_endpoint(f->hca, &fresh, 1, NULL);
    add_fault(f, "irq=lost,type=neq");
    end_fault(f, add_fault(f, "irq=lost"), 0);
}

static void note_port(Run *r, unsigned port)
{
    HcaPortInfo info;

    assert_ok(hca_h_query_port(r->f->fw, port, &info));
    note(r, "port %u: state %u, LID %u, manager %u, %u bad Q_Keys, "
         "capabilities 0x%x", port, info.state, info.lid, info.sm_lid,
         info.bad_qkeys, info.caps);
}

static void assert_under_way(const HcaMr *mr)
{
    assert_pattern(mr, 0, 0, 8);
    assert_zero(mr, LARGE - 8, 8);
}

static void resume_adapter(Run *r, void *state)
{
    Adapter *a = state;

    note_port(r, 1);
    note_port(r, 2);
    observe(r, a, "loaded", true);
    assert_under_way(&a->pairs[BULK].b.in);
    assert_under_way(&a->pairs[READING].a.in);
    assert_under_way(&a->pairs[UNRELIABLE].b.in);
    finish_traffic(r, a);
    use_windows(r, a);
    use_resources(r, a);
    pma_read(&a->gsi, own_pma(a, 1));
    pma_read(&a->gsi, own_pma(a, 2));
    inject(r->f, "port-changed", "port", 1);
    observe(r, a, "used", false);
}

const Scenario adapter_scenario = {
    "adapter", "-device ehca,timing=link,seed=0x5eed", 0, sizeof(Adapter),
    prepare_adapter, resume_adapter,
};
