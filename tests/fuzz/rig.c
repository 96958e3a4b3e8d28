/*
 * eHCA fuzzers: the resources that every input starts with
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "fabric.h"
#include "rig.h"

#define ALL_RIGHTS  (HCA_LOCAL_WRITE | HCA_REMOTE_WRITE | HCA_REMOTE_READ | \
                     HCA_REMOTE_ATOMIC | HCA_MW_BIND)
#define NOBODY      0x777
/* Start near the limit, so that the numbers wrap within one input. */
#define FIRST_PSN   0xfffff8

#define must(call) g_assert_cmpint(call, ==, H_SUCCESS)

Rig rig;

HcaAddress rig_peer(unsigned index)
{
    unsigned pair = index & ~1;
    HcaAddress peer = hca_address(&rig.hca, rig_port(index ^ 1),
                                  pair == QP_LONELY ? NOBODY :
                                  rig.qps[index ^ 1].qpn, RIG_QKEY);

    if (rig.far_lid && (pair == QP_LONELY || index == QP_UD + 1)) {
        peer.lid = rig.far_lid;
    }
    peer.grh = pair == QP_ON_SRQ;
    peer.sgid = hca_port(&rig.hca, rig_port(index))->info.gid;
    if (pair != QP_UD && pair != QP_ON_SRQ) {
        peer.mtu = HCA_MTU_256;
    }
    return peer;
}

HcaAddress rig_group(void)
{
    return (HcaAddress) {
        .lid = IB_LID_MULTICAST,
        .qpn = HCA_MULTICAST_QPN,
        .qkey = RIG_QKEY,
        .mtu = HCA_MTU_2048,
        .grh = true,
        .dgid = { 0xff12401bffff0000, UINT32_MAX },
    };
}

int rig_connect(unsigned index)
{
    HcaQp *qp = &rig.qps[index];
    HcaConnection conn = hca_connection(rig_port(index), rig_peer(index));

    if (qp->service == HCA_UD) {
        return hca_start_ud(&rig.hca, qp, conn.port, RIG_QKEY);
    }
    conn.send_psn = conn.recv_psn = FIRST_PSN;
    if (index % 2) {
        conn.retries = conn.rnr_retries = 1;
    }
    return hca_connect(&rig.hca, qp, &conn);
}

static void open_ring(const HcaRing *ring)
{
    for (uint32_t i = 0; i < ring->pages.count; i++) {
        ram_open(hca_page(&ring->pages, i), HCA_PAGE_SIZE);
    }
}

static void build_region(unsigned index, uint64_t start, uint32_t length,
                         uint32_t access)
{
    const HcaMrAttr attr = { length, access, start };
    HcaMr *mr = &rig.mrs[index];

    must(hca_create_mr(&rig.hca, mr, &attr));
    for (uint32_t i = 0; i < length; i++) {
        uint8_t byte = 1 + (i + index) % 251;

        hca_mr_write(mr, i, &byte, 1);
        if (access & HCA_LOCAL_WRITE) {
            ram_open(hca_pages_addr(&mr->pages, start % HCA_PAGE_SIZE + i), 1);
        }
    }
}

static void build_qps(void)
{
    /* An ehca1 has neither small queues nor SRQs. */
    bool ehca2 = adapter->model == EHCA_MODEL_EHCA2;
    const HcaQpAttr pairs[] = {
        [QP_UD / 2] = { HCA_UD, .send_sges = 2 },
        [QP_RC / 2] = { HCA_RC, .send_sges = 4, .recv_sges = 4 },
        [QP_UC / 2] = { HCA_UC, .send_wrs = 3, .small = ehca2 },
        [QP_ON_SRQ / 2] = { HCA_RC, .srq = ehca2 ? &rig.qps[QP_SRQ] : NULL },
        [QP_LONELY / 2] = { HCA_RC, .signal_all = true },
    };
    const HcaQpAttr srq = { .is_srq = true, .recv_sges = 3 };

    if (ehca2) {
        must(hca_create_qp(&rig.hca, &rig.qps[QP_SRQ], &srq));
    }
    for (unsigned i = 0; i < QP_SRQ; i++) {
        HcaQpAttr attr = pairs[i / 2];

        attr.send_cq = &rig.cqs[i % 2];
        attr.recv_cq = &rig.cqs[i / 2 == QP_UC / 2 ? 2 : i % 2];
        must(hca_create_qp(&rig.hca, &rig.qps[i], &attr));
    }
    for (unsigned i = 0; i < QP_SRQ; i++) {
        must(rig_connect(i));
    }
    for (unsigned i = QP_UD; i < QP_UD + 2; i++) {
        must(hca_h_attach(&rig.hca.fw, rig.qps[i].handle, rig_group().lid,
                          rig_group().dgid));
    }
}

void rig_build(void)
{
    Hca *hca = &rig.hca;

    rig = (Rig) { };
    must(hca_open(hca, &machine_io, ehca_adapter_handle(adapter)));
    ram_open(hca->fw.block, HCA_PAGE_SIZE);
    open_ring(&hca->eq.ring);
    open_ring(&hca->neq.ring);
    for (unsigned port = 1; port <= HCA_MAX_PORTS; port++) {
        must(hca_port_define(hca, port));
        fabric_manage();
        must(hca_wait_port(hca, port, true));
        must(hca_start_ud(hca, &hca_port(hca, port)->qp1, 0, HCA_QP1_QKEY));
        open_ring(&hca_port(hca, port)->cq.ring);
    }
    /* Several managers take a while to agree on the LIDs. */
    machine_wait(10 * NANOSECONDS_PER_SECOND);
    must(hca_handle_port_events(hca));
    g_assert_cmpuint(adapter->hca.node.ports->width, ==, adapter->width);
    g_assert_cmpuint(adapter->hca.node.ports->speed, ==, adapter->speed);

    for (unsigned i = 0; i < ARRAY_SIZE(rig.cqs) - 1; i++) {
        must(hca_create_cq(hca, &rig.cqs[i], i < 2 ? 60 : 4));
        open_ring(&rig.cqs[i].ring);
    }
    build_region(MR_ODD, 0x10f08, 0x2200, ALL_RIGHTS);
    build_region(MR_PLAIN, 0x20000, 0x4000, ALL_RIGHTS);
    build_region(MR_LOCAL, 0x30000, 0x1000, HCA_LOCAL_WRITE);
    build_region(MR_READ_ONLY, 0x40000, 0x1000, HCA_REMOTE_READ | HCA_MW_BIND);
    must(hca_h_alloc_mw(&hca->fw, hca->pd, &rig.window));
    build_qps();

    for (unsigned i = 0; i <= QP_SRQ; i++) {
        HcaSge sge = hca_sge(&rig.mrs[MR_ODD], 0, 0x2200);

        for (int n = 0; n < 2 && rig.qps[i].rq.slots; n++) {
            hca_post_recv(&rig.qps[i], n, &sge, 1);
        }
    }
}
