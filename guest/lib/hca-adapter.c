/*
 * eHCA driver library: the adapter, its ports, and event and completion queues
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hca.h"

/* The sizes that early drivers ask for; ehca_probe() still has the NEQ's. */
#define EQ_ENTRIES 2048
#define NEQ_ENTRIES 513

#define QP1_CQ_ENTRIES 64

/* ehca_alloc_pd() uses a pointer's low 32 bits, so test with a large PD. */
#define DEFAULT_PD 0xc0de1000u

int hca_alloc_ring(Hca *hca, HcaRing *ring, uint32_t count, unsigned shift,
                   uint32_t entry_size)
{
    if (!count) {
        return HCA_E_BAD_ANSWER;
    }
    if (!hca_pages_alloc(&ring->pages, hca->fw.io, count, shift)) {
        return HCA_E_NO_MEMORY;
    }
    hca_ring_init(ring, entry_size);
    return H_SUCCESS;
}

int hca_register_ring_page(Hca *hca, uint64_t handle, unsigned queue,
                           const HcaRing *ring, uint32_t page)
{
    bool small = ring->pages.shift < HCA_PAGE_SHIFT;

    return hca_h_register_pages(&hca->fw, handle, queue, HCA_4K,
                                hca_page(&ring->pages, page), small ? 0 : 1);
}

int hca_register_ring(Hca *hca, uint64_t handle, unsigned queue,
                      const HcaRing *ring, bool last)
{
    for (uint32_t page = 0; page < ring->pages.count; page++) {
        bool complete = last && page + 1 == ring->pages.count;
        int status = hca_register_ring_page(hca, handle, queue, ring, page);

        if (status != (complete ? H_SUCCESS : H_PAGE_REGISTERED)) {
            return status < 0 ? status : HCA_E_BAD_ANSWER;
        }
    }
    return H_SUCCESS;
}

int hca_alloc_eq(Hca *hca, HcaEq *eq, bool neq, uint32_t entries)
{
    uint32_t pages;
    int status;

    *eq = (HcaEq) { 0 };
    status = hca_h_alloc_eq(&hca->fw, neq, entries, eq, &pages);
    if (status) {
        return status;
    }
    status = hca_alloc_ring(hca, &eq->ring, pages, HCA_PAGE_SHIFT,
                            HCA_EQE_SIZE);
    if (status) {
        hca_destroy_eq(hca, eq);
    }
    return status;
}

int hca_create_eq(Hca *hca, HcaEq *eq, bool neq, uint32_t entries)
{
    int status = hca_alloc_eq(hca, eq, neq, entries);

    if (status) {
        return status;
    }
    status = hca_register_ring(hca, eq->handle, HCA_PAGES_MAIN, &eq->ring,
                               true);
    if (status) {
        hca_destroy_eq(hca, eq);
    }
    return status;
}

int hca_destroy_eq(Hca *hca, HcaEq *eq)
{
    int status = hca_h_free(&hca->fw, eq->handle, false);

    if (!status) {
        hca_pages_free(&eq->ring.pages);
        *eq = (HcaEq) { 0 };
    }
    return status;
}

int hca_alloc_cq(Hca *hca, HcaCq *cq, const HcaEq *eq, uint32_t entries)
{
    uint32_t pages;
    int status;

    *cq = (HcaCq) { 0 };
    status = hca_h_alloc_cq(&hca->fw, eq->handle, hca->next_token++, entries,
                            cq, &pages);
    if (status) {
        return status;
    }
    status = hca_alloc_ring(hca, &cq->ring, pages, HCA_PAGE_SHIFT,
                            HCA_CQE_SIZE);
    if (status) {
        hca_destroy_cq(hca, cq);
    }
    return status;
}

int hca_create_cq(Hca *hca, HcaCq *cq, uint32_t entries)
{
    int status = hca_alloc_cq(hca, cq, &hca->eq, entries);

    if (status) {
        return status;
    }
    status = hca_register_ring(hca, cq->handle, HCA_PAGES_MAIN, &cq->ring,
                               true);
    if (status) {
        hca_destroy_cq(hca, cq);
    }
    return status;
}

int hca_destroy_cq(Hca *hca, HcaCq *cq)
{
    int status = hca_h_free(&hca->fw, cq->handle, false);

    if (status == H_R_STATE) {
        status = hca_h_free(&hca->fw, cq->handle, true);
    }
    if (!status) {
        hca_pages_free(&cq->ring.pages);
        *cq = (HcaCq) { 0 };
    }
    return status;
}

int hca_init(Hca *hca, HcaIo *io, uint64_t handle)
{
    int status;

    *hca = (Hca) {
        .fw.io = io,
        .fw.handle = handle,
        .fw.block = io->alloc(io, HCA_PAGE_SIZE, HCA_PAGE_SIZE),
        .pd = DEFAULT_PD,
    };
    if (!hca->fw.block) {
        return HCA_E_NO_MEMORY;
    }
    status = hca_h_query_hca(&hca->fw, &hca->info);
    if (!status && (hca->info.ports < 1 || hca->info.ports > HCA_MAX_PORTS)) {
        status = HCA_E_BAD_ANSWER;
    }
    if (status) {
        hca_close(hca);
    }
    return status;
}

int hca_open(Hca *hca, HcaIo *io, uint64_t handle)
{
    int status = hca_init(hca, io, handle);

    if (status) {
        return status;
    }
    status = hca_create_eq(hca, &hca->eq, false, EQ_ENTRIES);
    if (!status) {
        status = hca_create_eq(hca, &hca->neq, true, NEQ_ENTRIES);
    }
    if (status) {
        hca_close(hca);
    }
    return status;
}

int hca_close(Hca *hca)
{
    int status = H_SUCCESS;

    for (unsigned port = 1; !status && port <= HCA_MAX_PORTS; port++) {
        status = hca_port_undefine(hca, port);
    }
    if (!status && hca->eq.handle) {
        status = hca_destroy_eq(hca, &hca->eq);
    }
    if (!status && hca->neq.handle) {
        status = hca_destroy_eq(hca, &hca->neq);
    }
    if (!status && hca->fw.block) {
        hca->fw.io->free(hca->fw.io, hca->fw.block, HCA_PAGE_SIZE);
        hca->fw.block = 0;
    }
    return status;
}

static bool hca_has_port(const Hca *hca, unsigned port)
{
    return port >= 1 && port <= hca->info.ports;
}

int hca_port_define(Hca *hca, unsigned port)
{
    HcaPort *p;
    int status;

    if (!hca_has_port(hca, port)) {
        return H_PORT_PARM;
    }
    p = hca_port(hca, port);
    if (p->qp1.handle) {
        return H_ALIAS_EXIST;
    }
    p->active = false;
    status = hca_create_cq(hca, &p->cq, QP1_CQ_ENTRIES);
    if (!status) {
        status = hca_create_qp(hca, &p->qp1, &(HcaQpAttr) { HCA_UD, &p->cq });
    }
    if (!status) {
        status = hca_h_define_aqp1(&hca->fw, p->qp1.handle, port, &p->pma_qpn);
    }
    if (status) {
        hca_port_undefine(hca, port);
    }
    return status;
}

int hca_port_undefine(Hca *hca, unsigned port)
{
    HcaPort *p = hca_port(hca, port);
    int status = H_SUCCESS;

    if (p->qp1.handle) {
        status = hca_destroy_qp(hca, &p->qp1);
    }
    if (!status && p->cq.handle) {
        status = hca_destroy_cq(hca, &p->cq);
    }
    return status;
}

int hca_handle_port_events(Hca *hca)
{
    HcaEvent event;

    while (hca_poll_eq(&hca->neq, &event)) {
        HcaPort *p;
        int status;

        if (event.code != HCA_EV_PORT_STATE &&
            event.code != HCA_EV_PORT_CONFIG) {
            continue;
        }
        if (!hca_has_port(hca, event.port)) {
            return HCA_E_BAD_ANSWER;
        }
        p = hca_port(hca, event.port);
        if (event.code == HCA_EV_PORT_STATE) {
            p->active = event.flag;
        }
        status = hca_h_query_port(&hca->fw, event.port, &p->info);
        if (status) {
            return status;
        }
    }
    return hca_h_reset_events(&hca->fw, hca->neq.handle);
}

int hca_wait_port(Hca *hca, unsigned port, bool active)
{
    unsigned round = 0;

    do {
        int status = hca_handle_port_events(hca);

        if (status || hca_port(hca, port)->active == active) {
            return status;
        }
    } while (hca->fw.io->wait(hca->fw.io, round++));
    return HCA_E_TIMEOUT;
}

int hca_port_up(Hca *hca, unsigned port)
{
    int status = hca_port_define(hca, port);

    if (status) {
        return status;
    }
    status = hca_wait_port(hca, port, true);
    if (!status) {
        status = hca_start_ud(hca, &hca_port(hca, port)->qp1, 0, HCA_QP1_QKEY);
    }
    if (status) {
        hca_port_undefine(hca, port);
    }
    return status;
}

HcaAddress hca_address(Hca *hca, unsigned port, uint32_t qpn, uint32_t qkey)
{
    const HcaPortInfo *info = &hca_port(hca, port)->info;

    return (HcaAddress) {
        .lid = info->lid,
        .qpn = qpn,
        .qkey = qkey,
        .mtu = info->mtu,
        .dgid = info->gid,
    };
}
