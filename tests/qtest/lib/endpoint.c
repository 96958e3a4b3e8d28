/*
 * eHCA qtests: queue pairs that are ready for traffic
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/cutils.h"
#include "endpoint.h"

#define CQ_ENTRIES 32

void set_buffers(Endpoint *end, uint64_t size)
{
    HcaMrAttr out = { size, HCA_REMOTE_READ, 0xc000000000100000 };
    HcaMrAttr in = { size, ALL_RIGHTS, 0xc000000000200000 };

    assert_ok(hca_create_mr(end->hca, &end->out, &out));
    assert_ok(hca_create_mr(end->hca, &end->in, &in));
    fill_pattern(&end->out);
}

void create_endpoint(Hca *hca, Endpoint *end, unsigned port, HcaQpAttr attr)
{
    attr.send_cq = &end->send_cq;
    attr.recv_cq = &end->recv_cq;

    end->hca = hca;
    end->port = port;
    assert_ok(hca_create_cq(hca, &end->send_cq, CQ_ENTRIES));
    assert_ok(hca_create_cq(hca, &end->recv_cq, CQ_ENTRIES));
    assert_ok(hca_create_qp(hca, &end->qp, &attr));
    set_buffers(end, ENDPOINT_BUFFER);
}

void open_endpoint(Hca *hca, Endpoint *end, unsigned port,
                   const HcaQpAttr *attr)
{
    HcaQpAttr qp = attr ? *attr : (HcaQpAttr) { 0 };

    qp.service = HCA_UD;
    create_endpoint(hca, end, port, qp);
    assert_ok(hca_start_ud(hca, &end->qp, port, TEST_QKEY));
}

void close_endpoint(Endpoint *end)
{
    assert_ok(hca_destroy_qp(end->hca, &end->qp));
    assert_ok(hca_destroy_cq(end->hca, &end->send_cq));
    assert_ok(hca_destroy_cq(end->hca, &end->recv_cq));
    assert_ok(hca_destroy_mr(end->hca, &end->out));
    assert_ok(hca_destroy_mr(end->hca, &end->in));
}

void open_pair(Fixture *f, Endpoint *a, Endpoint *b)
{
    open_endpoint(f->hca, a, 1, NULL);
    open_endpoint(f->hca, b, f->hca->info.ports, NULL);
}

HcaAddress address_of(const Endpoint *end)
{
    return hca_address(end->hca, end->port, end->qp.qpn, TEST_QKEY);
}

void post_recv(Endpoint *end, uint64_t id, uint32_t length)
{
    HcaSge sge = hca_sge(&end->in, 0, HCA_GRH_SIZE + length);

    hca_post_recv(&end->qp, id, &sge, 1);
}

HcaSend datagram(HcaAddress to, uint64_t id, const HcaSge *sge)
{
    return (HcaSend) {
        .id = id,
        .op = HCA_OP_SEND,
        .flags = HCA_WR_SIGNALLED,
        .sge = sge,
        .num_sge = sge != NULL,
        .to = to,
    };
}

void post_send(Endpoint *from, const Endpoint *to, uint64_t id, uint32_t length)
{
    HcaSge sge = hca_sge(&from->out, 0, length);
    HcaSend wr = datagram(address_of(to), id, &sge);

    hca_post_send(&from->qp, &wr);
}

HcaCompletion expect_wc(HcaCq *cq, uint64_t id, uint32_t status)
{
    HcaCompletion wc;

    if (!hca_wait_cq(cq, &wc)) {
        g_error("request %" PRIu64 " did not complete", id);
    }
    g_assert_cmphex(wc.id, ==, id);
    g_assert_cmphex(wc.status, ==, status);
    return wc;
}

void assert_no_wc_yet(HcaCq *cq)
{
    HcaCompletion wc;

    if (hca_poll_cq(cq, &wc)) {
        g_error("request %" PRIu64 " completed with status 0x%x", wc.id,
                wc.status);
    }
}

void assert_no_wc(Fixture *f, HcaCq *cq)
{
    settle(f);
    assert_no_wc_yet(cq);
}

void transfer(Endpoint *from, Endpoint *to, uint64_t id, uint32_t length)
{
    HcaCompletion wc;

    post_recv(to, id, length);
    post_send(from, to, id, length);
    expect_wc(&from->send_cq, id, HCA_WC_OK);
    wc = expect_wc(&to->recv_cq, id, HCA_WC_OK);
    g_assert_cmpuint(wc.length, ==, HCA_GRH_SIZE + length);
    assert_received(to, length);
}

void assert_dropped(Fixture *f, Endpoint *from, Endpoint *to, const HcaSend *wr)
{
    hca_post_send(&from->qp, wr);
    expect_wc(&from->send_cq, wr->id, HCA_WC_OK);
    assert_no_wc(f, &to->recv_cq);
}

static uint8_t *endpoint_pattern(uint64_t from, size_t length)
{
    uint8_t *data = g_malloc(length);

    for (size_t i = 0; i < length; i++) {
        data[i] = 1 + (from + i) % PATTERN_PERIOD;
    }
    return data;
}

void fill_pattern(const HcaMr *mr)
{
    g_autofree uint8_t *data = endpoint_pattern(0, mr->region.length);

    hca_mr_write(mr, 0, data, mr->region.length);
}

void assert_pattern(const HcaMr *mr, uint64_t offset, uint64_t from,
                    uint32_t length)
{
    g_autofree uint8_t *expected = endpoint_pattern(from, length);
    g_autofree uint8_t *data = g_malloc(length);

    hca_mr_read(mr, offset, data, length);
    g_assert_cmpmem(data, length, expected, length);
}

void assert_zero(const HcaMr *mr, uint64_t offset, uint32_t length)
{
    g_autofree uint8_t *data = g_malloc(length);

    hca_mr_read(mr, offset, data, length);
    g_assert_true(buffer_is_zero(data, length));
}

void assert_received(const Endpoint *end, uint32_t length)
{
    g_autofree uint8_t *zeros = g_malloc0(length);

    assert_pattern(&end->in, HCA_GRH_SIZE, 0, length);
    assert_zero(&end->in, HCA_GRH_SIZE + length, 8);
    hca_mr_write(&end->in, HCA_GRH_SIZE, zeros, length);
}

void assert_gaps_untouched(const HcaPages *pages)
{
    size_t size = (size_t)1 << pages->shift;
    g_autofree uint8_t *gap = g_malloc(size);

    for (uint32_t i = 0; i < pages->count; i++) {
        pages->io->read(pages->io, hca_page(pages, i) + size, gap, size);
        g_assert_true(buffer_is_zero(gap, size));
    }
}
