/*
 * IBM eHCA InfiniBand adapter: what its hypervisor calls can ask of it
 *
 * The caller has checked the arguments.  A port counts from 1.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_EHCA_H
#define HW_RDMA_EHCA_EHCA_H

#include "hw/rdma/ehca/resource.h"
#include "qemu/units.h"

typedef struct EhcaGeneration {
    uint16_t number;
    uint32_t vendor_id;
    uint16_t device_id;
    uint32_t hw_version;
    IbMtu mtu;
    uint8_t width;          /* this and the next unless a property differs */
    uint8_t speed;
    uint8_t max_page_code;
    bool srq;
    bool small_queues;
    bool parallel_hcalls;
} EhcaGeneration;

/* The adapter */
EhcaState *ehca_adapter(unsigned index);    /* NULL past the last */
uint64_t ehca_adapter_handle(const EhcaState *s);
const EhcaGeneration *ehca_generation(const EhcaState *s);
const IbHca *ehca_hca(const EhcaState *s);
bool ehca_has_failed(const EhcaState *s);
/* Whether it answers as in a recording or snapshot of format 1 */
bool ehca_is_format1(const EhcaState *s);
/* Call this after a vCPU's hcall or doorbell has run the fabric's scheduler. */
void ehca_throttle_vcpu(void);

/* The adapter's limits, and how much of each is in use */
typedef struct EhcaUsage {
    uint64_t used;
    uint64_t limit;
} EhcaUsage;

EhcaUsage ehca_resource_usage(const EhcaState *s, EhcaKind kind);
EhcaUsage ehca_page_usage(const EhcaState *s);
EhcaUsage ehca_memory_usage(const EhcaState *s);

/* Guest memory: each fails unless all its bytes, 1 or more, are in RAM. */
bool ehca_dma_valid(uint64_t address, uint64_t length);
bool ehca_dma_read(uint64_t address, void *data, size_t length);
bool ehca_dma_write(uint64_t address, const void *data, size_t length);

/* Ports */
const IbPort *ehca_port(const EhcaState *s, uint8_t number);
/* The port's state as the guest sees it */
IbPortState ehca_port_state(const EhcaState *s, uint8_t number);
/* Whether the guest has seen the port active since H_DEFINE_AQP1 */
bool ehca_port_was_activated(const EhcaState *s, uint8_t number);
bool ehca_port_has_special(const EhcaState *s, uint8_t number,
                           unsigned special);
/* Make @qp the port's AQP0 or AQP1. */
void ehca_port_define(EhcaState *s, uint8_t number, unsigned special,
                      const EhcaQp *qp);
void ehca_port_set_capabilities(EhcaState *s, uint8_t number, uint32_t mask);
void ehca_port_clear_qkey_violations(EhcaState *s, uint8_t number);
void ehca_port_shut_down(EhcaState *s, uint8_t number);

/* Resources of any kind.  The lookups give NULL if there is none. */
const char *ehca_kind_name(EhcaKind kind);
/* The name of an EHCA_TYPE_*, or NULL if there is no such type */
const char *ehca_type_name(uint8_t type);
/*
 * Such as "QP 9", also after that is freed, or "handle 0x5" for what is not a
 * handle of @s.  The caller frees the text.
 */
char *ehca_handle_text(const EhcaState *s, uint64_t handle);
const void *ehca_lookup(const EhcaState *s, EhcaKind kind, uint32_t number);
const EhcaResource *ehca_lookup_handle(const EhcaState *s, uint64_t handle);
/* The guest-physical address of a QP's or CQ's page of registers */
uint64_t ehca_register_page(const EhcaState *s, const EhcaResource *res);

/*
 * Every ehca_*_new() needs room in its table, and must be followed by this
 * call.  If max-memory cannot hold @res, it frees @res and returns false.
 */
bool ehca_resource_commit(EhcaState *s, const EhcaResource *res);

/* Add pages to a ring or region; false if max-pages has no room for them. */
bool ehca_register_pages(EhcaState *s, const EhcaResource *res, bool receive,
                         const uint64_t *address, uint32_t count);
/* No other resource may refer to @res. */
void ehca_free_resource(EhcaState *s, const EhcaResource *res);

/* EQs and CQs.  ehca_eq_new() gives NULL if no interrupt source is left. */
const EhcaEq *ehca_eq_new(EhcaState *s, bool notification, uint32_t entries);
const EhcaEq *ehca_eq_of_irq(const EhcaState *s, uint64_t irq);
/* Whether an entry or its interrupt is on its way; never with events=pulse */
bool ehca_eq_is_busy(const EhcaEq *eq);
/* Let @neq interrupt again, which it does if entries have come meanwhile. */
void ehca_eq_rearm(EhcaState *s, const EhcaEq *neq);
const EhcaCq *ehca_cq_new(EhcaState *s, const EhcaEq *eq, uint32_t token,
                          uint32_t entries);

/* QPs and SRQs */
typedef struct EhcaWqInit {
    uint32_t entry_size;    /* 0 if there is no such queue */
    uint32_t bytes;
    bool small;
    uint32_t cq;
} EhcaWqInit;

typedef struct EhcaQpInit {
    IbService service;
    EhcaWqInit sq, rq;
    uint32_t eq;
    uint32_t srq;
    uint32_t token;
    uint32_t pd;
    bool signal_all;
    bool low_latency;
    uint16_t srq_limit;
} EhcaQpInit;

typedef struct EhcaQpAttr {
    IbQpAttr ib;
    uint8_t rdma_control;
    uint16_t srq_limit;
    bool arm_srq_limit;
} EhcaQpAttr;

const EhcaQp *ehca_qp_new(EhcaState *s, const EhcaQpInit *init);
void ehca_qp_modify(EhcaState *s, const EhcaQp *qp, const EhcaQpAttr *attr);
void ehca_qp_disable(EhcaState *s, const EhcaQp *qp);
/* The driver has asked where its software flush of @qp is to start. */
void ehca_qp_expect_flush(EhcaState *s, const EhcaQp *qp);
/* 0 or 1 if @qp is a port's AQP0 or AQP1, else -1 */
int ehca_qp_special(const EhcaState *s, const EhcaQp *qp);
/* Attach to a multicast group; false if a limit is reached. */
bool ehca_qp_attach(EhcaState *s, const EhcaQp *qp, const uint8_t *mgid,
                    uint16_t mlid);
/* Detach from a multicast group; false if @qp was not attached. */
bool ehca_qp_detach(EhcaState *s, const EhcaQp *qp, const uint8_t *mgid,
                    uint16_t mlid);

/* Regions and windows */
typedef struct EhcaMrAttr {
    uint64_t start;
    uint64_t length;
    uint32_t access;
    uint32_t pd;
} EhcaMrAttr;

uint64_t ehca_pages_spanned(uint64_t start, uint64_t length, uint8_t page_code);
const EhcaPageList *ehca_mr_pages(const EhcaState *s, const EhcaMr *mr);
/* The region shares the pages of @parent, if that is given. */
const EhcaMr *ehca_mr_new(EhcaState *s, const EhcaMr *parent,
                          const EhcaMrAttr *attr);
/* Replace the keys and all pages of @mr, which must not share its pages. */
void ehca_mr_reregister(EhcaState *s, const EhcaMr *mr, const EhcaMrAttr *attr,
                        const uint64_t *address, uint32_t count);
const EhcaMw *ehca_mw_new(EhcaState *s, uint32_t pd);

#endif
