/*
 * eHCA qtests: messages of the largest size
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

#define LARGEST (2 * GiB)
#define PAGE (64 * KiB)
#define PAGES (LARGEST / PAGE)

/* Odd, so that an offset which loses its high bits reads another page. */
#define SOURCE_PAGES 13

/*
 * Each of these pages of a message lands in a real page of its own; all the
 * others share one.
 */
static const uint32_t samples[] = {
    0, 1, 255, 256, 4099, PAGES / 2 - 1, PAGES / 2, 3 * PAGES / 4 + 5,
    PAGES - 2, PAGES - 1, PAGES,
};
#define SAMPLES ARRAY_SIZE(samples)

static uint32_t source_page(uint32_t index)
{
    return index % SOURCE_PAGES;
}

static uint32_t sink_page(uint32_t index)
{
    uint32_t i = 0;

    while (i < SAMPLES && samples[i] != index) {
        i++;
    }
    return i;
}

/*
 * Create @real with @count pages, and @alias, one page longer than the largest
 * message, whose pages @page_of maps onto those of @real.
 */
static void create_alias(Fixture *f, HcaMr *alias, HcaMr *real, uint32_t count,
                         uint32_t (*page_of)(uint32_t index))
{
    HcaMrAttr attr = { count * PAGE, ALL_RIGHTS, .page_size = HCA_64K };
    uint64_t list = new_page(f);

    assert_ok(hca_create_mr(f->hca, real, &attr));
    attr.length = LARGEST + PAGE;
    attr.pages = &real->pages;
    assert_ok(hca_alloc_mr(f->hca, alias, &attr));

    for (uint32_t first = 0; first < PAGES; first += HCA_PAGE_LIST_MAX) {
        uint8_t bytes[HCA_PAGE_LIST_MAX * 8];

        for (uint32_t i = 0; i < HCA_PAGE_LIST_MAX; i++) {
            hca_store(bytes + 8 * i, 8,
                      hca_page(&real->pages, page_of(first + i)));
        }
        qtest_bufwrite(f->qts, list, bytes, sizeof(bytes));
        assert_status(hca_h_register_pages(f->fw, alias->region.handle, 0,
                                           HCA_64K, list, HCA_PAGE_LIST_MAX),
                      H_PAGE_REGISTERED);
    }
    assert_ok(hca_h_register_pages(f->fw, alias->region.handle, 0, HCA_64K,
                                   hca_page(&real->pages, page_of(PAGES)), 1));
}

static void transfer_largest(Fixture *f, uint8_t op, uint8_t mtu)
{
    HcaMr source, sink;
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    p.conn.peer.mtu = mtu;
    connect_pair(&p);
    g_assert_cmpuint(hca_port(f->hca, 1)->info.max_message, ==, LARGEST);
    create_alias(f, &p.a.out, &source, SOURCE_PAGES, source_page);
    create_alias(f, &p.a.in, &sink, SAMPLES + 1, sink_page);
    fill_pattern(&source);
    p.b.out = p.a.out;
    p.b.in = p.a.in;

    post_buffer(&p.b, 1, LARGEST + 1);
    post_op(&p.a, &p.b, op, 2, LARGEST + 1);
    expect_local_failure(f, &p, 2, HCA_WC_LENGTH_ERROR);
    assert_logged(f, "local-length");
    assert_zero(&sink, 0, PAGE);

    connect_end(&p.a, &p.b, p.conn);
    post_op(&p.a, &p.b, op, 3, LARGEST);
    g_assert_cmpuint(expect_wc(&p.a.send_cq, 3, HCA_WC_OK).length, ==, LARGEST);
    if (op == HCA_OP_SEND) {
        g_assert_cmpuint(expect_wc(&p.b.recv_cq, 1, HCA_WC_OK).length, ==,
                         LARGEST);
    }
    for (size_t i = 0; i < SAMPLES - 1; i++) {
        assert_pattern(&sink, i * PAGE, source_page(samples[i]) * PAGE, PAGE);
    }
    assert_zero(&sink, sink_page(PAGES) * PAGE, PAGE);
}

EHCA_TEST(large, send, PORTS_UP)
{
    transfer_largest(f, HCA_OP_SEND, HCA_MTU_4096);
}

EHCA_TEST(large, write, PORTS_UP)
{
    transfer_largest(f, HCA_OP_RDMA_WRITE, HCA_MTU_4096);
}

/* At MTU 256, 2 GiB takes 2^23 PSNs, the most that a message may span. */
EHCA_TEST(large, read, PORTS_UP)
{
    transfer_largest(f, HCA_OP_RDMA_READ, HCA_MTU_256);
}

EHCA_TEST(large, lengths_that_add_up_to_4g, PORTS_UP)
{
    HcaSge sge[2];
    HcaSend wr;
    Pair p;

    open_connection(f, &p, HCA_RC);
    sge[0] = hca_sge(&p.a.out, 0, UINT32_MAX);
    sge[1] = hca_sge(&p.a.out, 0, 9);
    wr = request(HCA_OP_RDMA_WRITE, 1, sge, &p.b.in, 0);
    wr.num_sge = 2;
    hca_post_send(&p.a.qp, &wr);
    expect_local_failure(f, &p, 1, HCA_WC_LENGTH_ERROR);
    assert_logged(f, "local-length");
}
