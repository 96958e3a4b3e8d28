/*
 * eHCA driver library: the header to include
 *
 * A small driver in freestanding C, for any byte order and word size.
 *
 *   hca-io.h     the accessors that its user supplies
 *   hca-hw.h     the adapter's codes
 *   hca-queue.h  posting, polling and arming
 *   hca-hcall.h  one function for each hcall
 *   hca.h        whole operations, in the order in which Linux does them
 *
 * A datagram from port 1 to itself, without the error checks:
 *
 *   hca_open(&hca, io, handle);
 *   hca_port_up(&hca, 1);
 *   hca_create_cq(&hca, &cq, 64);
 *   hca_create_qp(&hca, &qp, &(HcaQpAttr) { HCA_UD, &cq });
 *   hca_start_ud(&hca, &qp, 1, qkey);
 *   hca_create_mr(&hca, &mr, &(HcaMrAttr) { 4096, HCA_LOCAL_WRITE });
 *
 *   in = hca_sge(&mr, 0, HCA_GRH_SIZE + 5);
 *   out = hca_sge(&mr, 2048, 5);
 *   hca_mr_write(&mr, 2048, "hello", 5);
 *   hca_post_recv(&qp, 1, &in, 1);
 *   hca_post_send(&qp, &(HcaSend) {
 *       .op = HCA_OP_SEND, .sge = &out, .num_sge = 1,
 *       .to = hca_address(&hca, 1, qp.qpn, qkey),
 *   });
 *   hca_wait_cq(&cq, &wc);
 *
 * Comments cite functions of the ehca driver of Linux 4.4.
 *
 * The caller owns every structure.  A function that returns int gives
 * H_SUCCESS, the status of the hcall that failed, or an HCA_E_ code.  A
 * creation that fails leaves nothing behind; a destruction that fails leaves
 * the resource as it was.  Ports count from 1.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef HCA_H
#define HCA_H

#include "hca-hcall.h"

typedef struct HcaPort {
    HcaCq cq;                   /* of QP1 */
    HcaQp qp1;
    uint32_t pma_qpn;
    bool active;                /* as the last NEQE reported it */
    HcaPortInfo info;           /* queried after that NEQE */
} HcaPort;

typedef struct Hca {
    HcaFirmware fw;
    HcaInfo info;               /* as of hca_init() */
    uint32_t pd;                /* given to new QPs and MRs; any value does */
    uint32_t next_token;
    HcaEq eq, neq;
    HcaPort ports[HCA_MAX_PORTS];
} Hca;

/* The adapter */

/* Query the adapter, but allocate nothing on it. */
int hca_init(Hca *hca, HcaIo *io, uint64_t handle);

/* hca_init(), and create hca->eq and hca->neq, as ehca_probe() does. */
int hca_open(Hca *hca, HcaIo *io, uint64_t handle);

/*
 * Undo hca_init() or hca_open(), and hca_port_define().  All other resources
 * must be gone.
 */
int hca_close(Hca *hca);

/* Ports */

static inline HcaPort *hca_port(Hca *hca, unsigned port)
{
    return &hca->ports[port - 1];
}

/* Define QP1, wait until the port is active, and take QP1 to RTS. */
int hca_port_up(Hca *hca, unsigned port);

/*
 * Create the port's QP1 and define it to the adapter, which then activates the
 * port (ehca_create_aqp1(), ehca_define_sqp()).
 */
int hca_port_define(Hca *hca, unsigned port);
int hca_port_undefine(Hca *hca, unsigned port);

/* Handle the NEQ's interrupt: drain it into hca->ports (ehca_tasklet_neq()). */
int hca_handle_port_events(Hca *hca);

/* Handle port events and wait in turn, until the port's state is @active. */
int hca_wait_port(Hca *hca, unsigned port, bool active);

/* The address of a QP on one of @hca's ports.  Set .grh to use the GID. */
HcaAddress hca_address(Hca *hca, unsigned port, uint32_t qpn, uint32_t qkey);

/*
 * Queues
 *
 * hca_create_X() is hca_alloc_X(), which gets the resource and memory for its
 * rings, followed by the registration of their pages.
 */

int hca_create_eq(Hca *hca, HcaEq *eq, bool neq, uint32_t entries);
int hca_alloc_eq(Hca *hca, HcaEq *eq, bool neq, uint32_t entries);
int hca_destroy_eq(Hca *hca, HcaEq *eq);

/* Create a CQ whose events go to hca->eq (ehca_create_cq()). */
int hca_create_cq(Hca *hca, HcaCq *cq, uint32_t entries);
int hca_alloc_cq(Hca *hca, HcaCq *cq, const HcaEq *eq, uint32_t entries);

/* Like ehca_destroy_cq(), this uses force if the CQ is in error. */
int hca_destroy_cq(Hca *hca, HcaCq *cq);

/* Allocate @count pages of 1 << @shift bytes and start a ring on them. */
int hca_alloc_ring(Hca *hca, HcaRing *ring, uint32_t count, unsigned shift,
                   uint32_t entry_size);

/* Register one page of a ring, and return the adapter's status as it is. */
int hca_register_ring_page(Hca *hca, uint64_t handle, unsigned queue,
                           const HcaRing *ring, uint32_t page);

/*
 * Register all pages of a ring (init_qp_queue()).  @last says that they
 * complete the resource.
 */
int hca_register_ring(Hca *hca, uint64_t handle, unsigned queue,
                      const HcaRing *ring, bool last);

/* Queue pairs and shared receive queues */

/* A field that is 0 gets the default in brackets. */
typedef struct HcaQpAttr {
    HcaService service;
    const HcaCq *send_cq;
    const HcaCq *recv_cq;       /* [send_cq] */
    uint16_t send_wrs, recv_wrs;    /* outstanding requests [15] */
    uint8_t send_sges, recv_sges;   /* [1] */
    bool signal_all;
    bool small;                 /* use small queues where they fit */
    const HcaQp *srq;           /* the SRQ to take receives from */
    bool is_srq;                /* create an SRQ, which needs no CQ */
    uint16_t srq_limit;
} HcaQpAttr;

/*
 * A new QP is in RESET (internal_create_qp()); a new SRQ is taken to RTR, ready
 * for use (ehca_create_srq()).
 */
int hca_create_qp(Hca *hca, HcaQp *qp, const HcaQpAttr *attr);
int hca_alloc_qp(Hca *hca, HcaQp *qp, const HcaQpAttr *attr);
int hca_destroy_qp(Hca *hca, HcaQp *qp);

/* What hca_alloc_qp() would ask the adapter for. */
HcaQpRequest hca_qp_request(Hca *hca, const HcaQpAttr *attr);

/*
 * Move a QP to @state, with the fields set in @block, which may be NULL.  As in
 * internal_modify_qp(), a move to INIT also enables the QP, and one to RESET
 * rewinds its rings.
 */
int hca_move_qp(Hca *hca, HcaQp *qp, HcaQpState state, HcaQpBlock *block);

/* The QP's HcaQpState, or a negative status. */
int hca_qp_state(Hca *hca, const HcaQp *qp);

/* Take a UD QP from RESET to RTS.  @port is 0 for a QP1, as it is fixed. */
int hca_start_ud(Hca *hca, HcaQp *qp, unsigned port, uint32_t qkey);

/* The values are InfiniBand's encodings.  UC uses only port, peer and PSNs. */
typedef struct HcaConnection {
    unsigned port;
    HcaAddress peer;
    uint32_t send_psn, recv_psn;
    uint8_t timeout, retries, rnr_timer, rnr_retries;
    uint8_t reads;              /* max_rd_atomic and max_dest_rd_atomic */
} HcaConnection;

/* A connection with the usual timers and the most retries, to adjust. */
HcaConnection hca_connection(unsigned port, HcaAddress peer);

/* Take an RC or UC QP from RESET to RTS. */
int hca_connect(Hca *hca, HcaQp *qp, const HcaConnection *conn);

/* The halves of hca_connect(): to RTR, and from there to RTS. */
int hca_connect_receiver(Hca *hca, HcaQp *qp, const HcaConnection *conn);
int hca_connect_sender(Hca *hca, HcaQp *qp, const HcaConnection *conn);

/*
 * Ask for one event when an SRQ holds fewer than @limit requests
 * (ehca_modify_srq()).
 */
int hca_arm_srq(Hca *hca, const HcaQp *srq, uint16_t limit);

/*
 * Take a QP from SQE back to RTS (prepare_sqe_rts()).  The bad request and all
 * after it complete with HCA_WC_PURGED, so the bad one completes twice.
 */
int hca_recover_sq(Hca *hca, HcaQp *qp);

/* Memory.  Windows need only hca_h_alloc_mw(), HCA_OP_BIND and hca_h_free(). */

typedef struct HcaMrAttr {
    uint64_t length;
    uint32_t access;            /* HCA_LOCAL_WRITE and so on */
    uint64_t start;             /* need not be aligned, or near the memory */
    HcaPageSize page_size;
    const HcaPages *pages;      /* the memory, or NULL for new pages */
} HcaMrAttr;

typedef struct HcaMr {
    HcaRegion region;
    HcaPages pages;
} HcaMr;

int hca_create_mr(Hca *hca, HcaMr *mr, const HcaMrAttr *attr);
int hca_alloc_mr(Hca *hca, HcaMr *mr, const HcaMrAttr *attr);
int hca_destroy_mr(Hca *hca, HcaMr *mr);

/* Register up to HCA_PAGE_LIST_MAX pages; returns the status as it is. */
int hca_register_mr_pages(Hca *hca, const HcaMr *mr, uint32_t first,
                          uint32_t count);

/* New keys and rights for the memory of @parent, which still owns it. */
int hca_share_mr(Hca *hca, HcaMr *mr, const HcaMr *parent, uint64_t start,
                 uint32_t access);

/*
 * Give a region new keys and other memory, of up to HCA_PAGE_LIST_MAX pages, in
 * one hcall.
 */
int hca_remap_mr(Hca *hca, HcaMr *mr, const HcaMrAttr *attr);

/* Leave a region with no memory, as ehca_unmap_one_fmr() does. */
int hca_unmap_mr(Hca *hca, HcaMr *mr);

/* Offsets count from the region's start. */
HcaSge hca_sge(const HcaMr *mr, uint64_t offset, uint32_t length);
void hca_mr_read(const HcaMr *mr, uint64_t offset, void *buf, size_t len);
void hca_mr_write(const HcaMr *mr, uint64_t offset, const void *buf,
                  size_t len);

#endif
