/*
 * The hypervisor calls of the eHCA: what their handlers share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_PPC_HCALL_HCALL_H
#define HW_PPC_HCALL_HCALL_H

#include "hw/ppc/spapr.h"
#include "hw/rdma/ehca/hooks.h"

/* A handler returns the status.  A call that is refused has had no effect. */
typedef int64_t HcallFn(EhcaHcall *call);

/* Report the guest's mistake, set call->status, and return @status. */
int64_t hcall_refuse_about(EhcaHcall *call, int64_t status, EhcaRule rule,
                           const EhcaResource *res, const char *format, ...)
    G_GNUC_PRINTF(5, 6);

#define hcall_refuse(call, status, rule, ...) \
    hcall_refuse_about(call, status, rule, NULL, __VA_ARGS__)

/*
 * Every hcall_require_*(), hcall_parse_*(), hcall_read_*() and hcall_commit()
 * is an action, not a predicate.  When it returns NULL or false it has refused
 * the call: it has reported the mistake and set call->status, which the handler
 * then returns.
 */
const void *hcall_require_handle(EhcaHcall *call, int reg, EhcaKind kind,
                                 int64_t status);
const EhcaEq *hcall_require_eq(EhcaHcall *call, int reg);
bool hcall_require_port(EhcaHcall *call, uint64_t port);
bool hcall_require_ud(EhcaHcall *call, const EhcaQp *qp);
bool hcall_require_room(EhcaHcall *call, EhcaKind kind);
/* Reserve host memory for the new @res; if there is no room, free @res. */
bool hcall_commit(EhcaHcall *call, const EhcaResource *res);
bool hcall_require_ram(EhcaHcall *call, uint64_t address, uint64_t size,
                       int64_t status);

/* Fill the control block whose address is in @reg; returns the status. */
int64_t hcall_write_block(EhcaHcall *call, int reg, const void *data,
                          size_t size);

#define HCALL_MAX_LIST (EHCA_PAGE_SIZE / sizeof(uint64_t))

/* The most bytes that a region of such pages can have */
uint64_t hcall_max_mr_length(const EhcaState *s, uint8_t page_code);

/* Make *@page of a region a guest-physical address; it must be aligned RAM. */
bool hcall_parse_page(EhcaHcall *call, uint64_t *page, uint8_t page_code);
/* Read a list of @count pages, and parse each with hcall_parse_page(). */
bool hcall_read_page_list(EhcaHcall *call, uint64_t address, uint32_t count,
                          uint8_t page_code, uint64_t list[HCALL_MAX_LIST]);

/* adapter.c */
HcallFn h_query_hca, h_query_port, h_modify_port, h_define_aqp0, h_define_aqp1;
/* events.c */
HcallFn h_reset_events, h_query_int_state, h_error_data;
/* resource.c */
HcallFn h_alloc_resource, h_free_resource, h_register_rpages;
/* memory.c */
HcallFn h_alloc_mr, h_alloc_mw, h_register_smr, h_reregister_pmr;
HcallFn h_query_mr, h_query_mw;
/* qp.c */
HcallFn h_alloc_qp, h_disable_and_getc, h_attach_mcqp, h_detach_mcqp;
/* qp-attr.c */
HcallFn h_modify_qp, h_query_qp;
/* Write the attributes in @mask of the QP control block at @address. */
void hcall_describe_qp_block(JSONWriter *json, uint64_t address, uint64_t mask);

/* describe.c: write the arguments and results of a call that has ended. */
void hcall_describe(JSONWriter *json, const EhcaHcall *call, int64_t status);
void hcall_describe_gid(JSONWriter *json, const char *name, const uint8_t *gid);

#endif
