/*
 * eHCA qtests: RC and UC connections between endpoints
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

#define OP_ID 0x1122334455667788

void create_pair(Fixture *f, Pair *p, HcaQpAttr attr)
{
    create_endpoint(f->hca, &p->a, 1, attr);
    create_endpoint(f->hca, &p->b, 2, attr);
    p->conn = hca_connection(1, address_of(&p->b));
}

HcaConnection towards(const Endpoint *end, const Endpoint *peer,
                      HcaConnection conn)
{
    HcaAddress address = address_of(peer);

    conn.port = end->port;
    conn.peer.lid = address.lid;
    conn.peer.qpn = address.qpn;
    conn.peer.dgid = address.dgid;
    return conn;
}

void connect_end(Endpoint *end, const Endpoint *peer, HcaConnection conn)
{
    conn = towards(end, peer, conn);
    move_to(end, HCA_QPS_RESET);
    assert_ok(hca_connect(end->hca, &end->qp, &conn));
}

void connect_pair(Pair *p)
{
    connect_end(&p->a, &p->b, p->conn);
    connect_end(&p->b, &p->a, p->conn);
}

void open_connection(Fixture *f, Pair *p, HcaService service)
{
    create_pair(f, p, (HcaQpAttr) { service });
    connect_pair(p);
    start_counting(f);
}

void open_long_connection(Fixture *f, Pair *p, HcaService service)
{
    open_connection(f, p, service);
    set_buffers(&p->a, LONG_MESSAGE);
    set_buffers(&p->b, LONG_MESSAGE);
}

HcaQp *add_connected_qps(Fixture *f, int count)
{
    const HcaQpAttr attr = { HCA_RC, &hca_port(f->hca, 1)->cq, .send_wrs = 1,
                             .recv_wrs = 1, .small = true };
    HcaQp *qps = g_new(HcaQp, count);

    for (HcaQp *qp = qps; qp < qps + count; qp++) {
        HcaConnection conn;

        assert_ok(hca_create_qp(f->hca, qp, &attr));
        conn = hca_connection(1, hca_address(f->hca, 1, qp->qpn, 0));
        conn.rnr_timer = 1;
        conn.timeout = 0;
        assert_ok(hca_connect(f->hca, qp, &conn));
    }
    return qps;
}

void move_to(Endpoint *end, HcaQpState state)
{
    assert_ok(hca_move_qp(end->hca, &end->qp, state, NULL));
}

void set_field(Endpoint *end, HcaQpField field, uint32_t value)
{
    HcaQpBlock block = { 0 };

    hca_qp_set(&block, field, value);
    assert_ok(hca_h_modify_qp(&end->hca->fw, end->qp.handle, &block));
}

uint32_t get_field(Endpoint *end, HcaQpField field)
{
    HcaQpBlock block;

    assert_ok(hca_h_query_qp(&end->hca->fw, end->qp.handle, &block));
    return hca_qp_get(&block, field);
}

HcaSend request(uint8_t op, uint64_t id, const HcaSge *sge,
                const HcaMr *remote, uint64_t offset)
{
    return (HcaSend) {
        .id = id,
        .op = op,
        .flags = HCA_WR_SIGNALLED,
        .sge = sge,
        .num_sge = sge != NULL,
        .remote_addr = remote ? remote->region.start + offset : 0,
        .rkey = remote ? remote->region.rkey : 0,
        .compare_add = 1,
    };
}

void write_op(Endpoint *from, const Endpoint *to, uint8_t op, uint64_t id,
              uint32_t length, uint8_t flags)
{
    bool sends = op == HCA_OP_SEND || op == HCA_OP_RDMA_WRITE;
    HcaSge sge = hca_sge(sends ? &from->out : &from->in, 0, length);
    HcaSend wr = request(op, id, &sge,
                         op == HCA_OP_RDMA_READ ? &to->out : &to->in, 0);

    wr.flags = flags;
    wr.imm = id;
    hca_write_send(&from->qp, &wr);
}

void post_op(Endpoint *from, const Endpoint *to, uint8_t op, uint64_t id,
             uint32_t length)
{
    write_op(from, to, op, id, length, HCA_WR_SIGNALLED);
    hca_ring_send(&from->qp, 1);
}

void fill_send_queue(HcaQp *qp, const HcaSend *wr)
{
    HcaRing *sq = &qp->sq;
    g_autofree uint8_t *slot = g_malloc(sq->entry_size);

    hca_write_send(qp, wr);
    hca_pages_read(&sq->pages, 0, slot, sq->entry_size);
    for (uint64_t i = 1; i < sq->slots; i++) {
        hca_pages_write(&sq->pages, i * sq->entry_size, slot, sq->entry_size);
    }
}

void post_bind(Endpoint *end, HcaMw *mw, HcaSge range, uint8_t rights)
{
    HcaSend wr = request(HCA_OP_BIND, 1, &range, NULL, 0);

    wr.old_rkey = mw->rkey;
    wr.rkey = mw->rkey = (mw->rkey & ~0xff) | (uint8_t)(mw->rkey + 1);
    wr.rights = rights;
    hca_post_send(&end->qp, &wr);
}

void post_buffer(Endpoint *end, uint64_t id, uint32_t length)
{
    HcaSge sge = hca_sge(&end->in, 0, length);

    hca_post_recv(&end->qp, id, &sge, 1);
}

void start_op(Endpoint *from, Endpoint *to, uint8_t op, uint32_t length)
{
    if (op == HCA_OP_SEND) {
        post_buffer(to, OP_ID, length);
    }
    post_op(from, to, op, OP_ID, length);
}

static void connection_expect_success(const Endpoint *end, HcaCq *cq,
                                      uint8_t op, uint32_t length)
{
    HcaCompletion wc = expect_wc(cq, OP_ID, HCA_WC_OK);

    g_assert_cmphex(wc.op, ==, op);
    g_assert_cmphex(wc.flags & ~HCA_WC_SOLICITED, ==,
                    op == HCA_OP_RECV ? HCA_WC_RECV : 0);
    g_assert_cmpuint(wc.length, ==, length);
    g_assert_cmpuint(wc.qpn, ==, end->qp.qpn);
    g_assert_cmpuint(wc.qp_token, ==, end->qp.token);
}

void finish_op(Endpoint *from, Endpoint *to, uint8_t op, uint32_t length)
{
    connection_expect_success(from, &from->send_cq, op, length);
    if (op == HCA_OP_SEND) {
        connection_expect_success(to, &to->recv_cq, HCA_OP_RECV, length);
    }
    assert_no_wc_yet(&to->recv_cq);
    assert_arrived(op == HCA_OP_RDMA_READ ? &from->in : &to->in, length);
}

void run_op(Endpoint *from, Endpoint *to, uint8_t op, uint32_t length)
{
    start_op(from, to, op, length);
    finish_op(from, to, op, length);
}

void assert_arrived(const HcaMr *mr, uint32_t length)
{
    g_autofree uint8_t *zeros = g_malloc0(length);

    assert_pattern(mr, 0, 0, length);
    assert_zero(mr, length, MIN(mr->region.length - length, HCA_PAGE_SIZE));
    hca_mr_write(mr, 0, zeros, length);
}

uint64_t first_word(const HcaMr *mr)
{
    uint8_t word[8];

    hca_mr_read(mr, 0, word, sizeof(word));
    return hca_load(word, sizeof(word));
}

void expect_qp_event(Fixture *f, uint8_t code, const HcaQp *qp)
{
    HcaEvent event = expect_event(f, &f->hca->eq);

    g_assert_false(event.completion);
    g_assert_cmphex(event.code, ==, code);
    g_assert_cmpuint(event.token, ==, qp->token);
}

void assert_running(Endpoint *end)
{
    HcaErrorData data;

    g_assert_cmpint(hca_qp_state(end->hca, &end->qp), ==, HCA_QPS_RTS);
    assert_status(hca_h_error_data(&end->hca->fw, end->qp.handle, &data),
                  H_R_STATE);
}

void assert_stopped(Endpoint *end, HcaQpState state)
{
    HcaErrorData data;

    g_assert_cmpint(hca_qp_state(end->hca, &end->qp), ==, state);
    assert_ok(hca_h_error_data(&end->hca->fw, end->qp.handle, &data));
    g_assert_cmpuint(data.type, ==, HCA_ERROR_OF_QP);
    g_assert_cmphex(data.resource, ==, end->qp.handle);
    g_assert_cmphex(data.aer, !=, 0);
}

static void connection_expect_failure(Endpoint *end, uint64_t id,
                                      uint32_t status)
{
    HcaCompletion wc = expect_wc(&end->send_cq, id, status);

    g_assert_false(wc.flags & HCA_WC_RECV);
    g_assert_cmpuint(wc.qp_token, ==, end->qp.token);
    assert_stopped(end, end->qp.service == HCA_RC ? HCA_QPS_ERR : HCA_QPS_SQE);
}

void expect_local_failure(Fixture *f, Pair *p, uint64_t id, uint32_t status)
{
    connection_expect_failure(&p->a, id, status);
    assert_running(&p->b);
    assert_no_wc_yet(&p->b.recv_cq);
    assert_no_event(f, &f->hca->eq);
}

void expect_refusal(Fixture *f, Pair *p, uint64_t id, uint32_t status)
{
    connection_expect_failure(&p->a, id, status);
    assert_stopped(&p->b, HCA_QPS_ERR);
    expect_qp_event(f, HCA_EV_QP_ERROR, &p->b.qp);
}

void expect_bad_receive(Fixture *f, Pair *p, uint64_t id, uint32_t status,
                        uint32_t cause)
{
    HcaCompletion wc;

    connection_expect_failure(&p->a, id, status);
    wc = expect_wc(&p->b.recv_cq, id, HCA_WC_ON_RECV(cause));
    g_assert_cmphex(wc.op, ==, HCA_OP_RECV);
    g_assert_true(wc.flags & HCA_WC_RECV);
    assert_stopped(&p->b, HCA_QPS_ERR);
    assert_no_event(f, &f->hca->eq);
}
