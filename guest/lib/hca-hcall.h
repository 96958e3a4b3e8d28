/*
 * eHCA driver library: one function for each hcall
 *
 * The functions check nothing and return the adapter's status, so they can be
 * given wrong values.  Outputs are written only on H_SUCCESS.  hca-hcall.c
 * names the driver function that each one follows.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef HCA_HCALL_H
#define HCA_HCALL_H

#include "hca-queue.h"

/* The firmware of one adapter. */
typedef struct HcaFirmware {
    HcaIo *io;
    uint64_t handle;            /* ibm,hca-handle */
    uint64_t block;             /* a page for control blocks and page lists */
    uint64_t out[HCA_HCALL_REGS];
} HcaFirmware;

/* Register r@n as the last call left it. */
#define HCA_OUT(fw, n) ((fw)->out[(n) - 4])

/*
 * Make any hcall, as in hca_call(fw, H_QUERY_PORT, 1, addr).  The arguments
 * start at r5.  Like ehca_plpar_hcall_norets(), it makes up to five attempts
 * while the status is "long busy".
 */
#define hca_call(fw, opcode, ...) \
    hca_callv(fw, opcode, (const uint64_t[HCA_HCALL_REGS - 1]) { __VA_ARGS__ })
int hca_callv(HcaFirmware *fw, uint64_t opcode,
              const uint64_t args[HCA_HCALL_REGS - 1]);

const char *hca_status_name(int status);

/* Adapter and ports */

typedef struct HcaInfo {
    uint32_t cur_qp, cur_cq, cur_eq, cur_mr, cur_mw;
    uint32_t cur_mcast_groups, cur_mcast_attach;
    uint32_t max_qp, max_cq, max_eq, max_mr, max_mw;
    uint32_t max_mcast_groups, max_mcast_attach, max_qp_per_group;
    uint32_t max_cqe, max_wqe, max_sge;
    uint32_t max_responder_reads, max_initiator_reads;
    uint32_t page_sizes;        /* HCA_SUPPORTS_PAGES() */
    uint64_t max_mr_size;
    uint32_t ports;
    uint32_t vendor, part, version;
    uint64_t guid;
    uint64_t caps;              /* HCA_CAP_ */
} HcaInfo;

typedef struct HcaPortInfo {
    uint32_t port;
    uint32_t state;             /* HCA_PORT_ */
    uint32_t lid, lmc, sm_lid;
    uint32_t bad_pkeys, bad_qkeys;
    uint32_t caps;
    uint32_t num_pkeys, num_gids;
    uint16_t pkey[16];
    HcaGid gid;                 /* the first */
    uint64_t max_message;
    uint32_t mtu;               /* HCA_MTU_ */
    uint32_t vl_cap;
    /* Later drivers report these four, if the firmware fills them in. */
    uint32_t physical_state, logical_state, speed, width;
} HcaPortInfo;

int hca_h_query_hca(HcaFirmware *fw, HcaInfo *info);
int hca_h_query_port(HcaFirmware *fw, unsigned port, HcaPortInfo *info);

/* Commands that can be added to @caps */
#define HCA_PORT_SHUT_DOWN HCA_BIT(48)
#define HCA_PORT_CLEAR_QKEY_COUNTER HCA_BIT(49)
int hca_h_modify_port(HcaFirmware *fw, unsigned port, uint64_t caps);

/* Any resource */

/*
 * Register the page at @addr if @count is 0 (a small queue) or 1, or else the
 * @count pages that are listed at @addr.
 */
int hca_h_register_pages(HcaFirmware *fw, uint64_t handle, unsigned queue,
                         HcaPageSize size, uint64_t addr, uint64_t count);
int hca_h_free(HcaFirmware *fw, uint64_t handle, bool force);

typedef struct HcaErrorData {
    uint32_t length;
    uint64_t resource;
    uint8_t type;               /* HCA_ERROR_OF_ */
    uint64_t aer;               /* why; a QP with 0 is not logged */
} HcaErrorData;

int hca_h_error_data(HcaFirmware *fw, uint64_t handle, HcaErrorData *data);

/* Event and completion queues.  The caller allocates the ring's *@pages. */

int hca_h_alloc_eq(HcaFirmware *fw, bool neq, uint32_t entries, HcaEq *eq,
                   uint32_t *pages);
int hca_h_alloc_cq(HcaFirmware *fw, uint64_t eq, uint32_t token,
                   uint32_t entries, HcaCq *cq, uint32_t *pages);
int hca_h_reset_events(HcaFirmware *fw, uint64_t neq);
int hca_h_query_int_state(HcaFirmware *fw, uint32_t irq);

/* Queue pairs */

typedef struct HcaQueueRequest {
    uint16_t wrs;               /* slots */
    uint8_t sges;
    uint8_t small;              /* 0, or 2 for 512 bytes, or 3 for 1024 */
} HcaQueueRequest;

typedef struct HcaQpRequest {
    HcaQpKind kind;
    HcaService service;
    unsigned signalling;        /* HCA_SIGNAL_ */
    uint64_t send_cq, recv_cq, eq;
    uint32_t token, pd;
    HcaQueueRequest sq, rq;
    uint32_t srq_qpn;           /* HCA_QP_ON_SRQ */
    uint16_t srq_limit;         /* HCA_QP_SRQ */
} HcaQpRequest;

typedef struct HcaQueueGrant {
    uint16_t wrs;
    uint8_t sges;               /* fixes the size of a WQE */
    uint32_t size;              /* pages, or bytes of a small queue */
} HcaQueueGrant;

typedef struct HcaQpGrant {
    uint64_t handle, regs;
    uint32_t qpn;
    HcaQueueGrant sq, rq;
} HcaQpGrant;

int hca_h_alloc_qp(HcaFirmware *fw, const HcaQpRequest *req, HcaQpGrant *grant);

/* The control block, and which of its fields have been set. */
typedef struct HcaQpBlock {
    uint64_t mask;
    uint8_t bytes[512];
} HcaQpBlock;

uint32_t hca_qp_get(const HcaQpBlock *block, HcaQpField field);
void hca_qp_set(HcaQpBlock *block, HcaQpField field, uint32_t value);
HcaGid hca_qp_get_gid(const HcaQpBlock *block, HcaQpField field);
void hca_qp_set_gid(HcaQpBlock *block, HcaQpField field, HcaGid gid);

int hca_h_query_qp(HcaFirmware *fw, uint64_t qp, HcaQpBlock *block);
int hca_h_modify_qp(HcaFirmware *fw, uint64_t qp, const HcaQpBlock *block);

/* The addresses of the WQEs that the adapter would process next */
typedef struct HcaNextWqes {
    uint64_t send, recv;
} HcaNextWqes;

int hca_h_disable_qp(HcaFirmware *fw, unsigned function, uint64_t qp,
                     HcaNextWqes *next);
int hca_h_define_aqp0(HcaFirmware *fw, uint64_t qp, unsigned port);
int hca_h_define_aqp1(HcaFirmware *fw, uint64_t qp, unsigned port,
                      uint32_t *pma_qpn);
int hca_h_attach(HcaFirmware *fw, uint64_t qp, uint16_t lid, HcaGid gid);
int hca_h_detach(HcaFirmware *fw, uint64_t qp, uint16_t lid, HcaGid gid);

/* Memory regions and windows */

typedef struct HcaRegion {
    uint64_t start, length;     /* in the addresses that requests use */
    uint32_t access;            /* rights and HCA_ACCESS_PAGES() */
    uint32_t pd;
    uint64_t handle;            /* this and the keys come from the adapter */
    uint32_t lkey, rkey;
} HcaRegion;

int hca_h_alloc_mr(HcaFirmware *fw, HcaRegion *mr);
int hca_h_register_shared_mr(HcaFirmware *fw, uint64_t parent, HcaRegion *mr);
int hca_h_reregister_mr(HcaFirmware *fw, HcaRegion *mr, uint64_t page_list);

/* Fills in all of @mr but the PD. */
int hca_h_query_mr(HcaFirmware *fw, uint64_t handle, HcaRegion *mr);

typedef struct HcaMw {
    uint64_t handle;
    uint32_t rkey;
    uint32_t pd;
} HcaMw;

int hca_h_alloc_mw(HcaFirmware *fw, uint32_t pd, HcaMw *mw);
int hca_h_query_mw(HcaFirmware *fw, uint64_t handle, HcaMw *mw);

#endif
