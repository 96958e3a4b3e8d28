/*
 * The hypervisor calls of the eHCA: what their handlers share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_PPC_HCALL_HCALL_H
#define HW_PPC_HCALL_HCALL_H

#include "hw/ppc/spapr.h"
#include "hw/rdma/ehca/check.h"
#include "hw/rdma/ehca/ehca.h"
#include "hw/rdma/ehca/fault.h"

typedef struct Hcall {
    EhcaState *s;
    const char *name;
    /* By register number.  Outputs that are not set are 0. */
    uint64_t in[13];
    uint64_t out[13];
    /* Set by a refusal */
    int64_t status;
    /* The control block that the call has filled, if any */
    uint64_t block;
    bool has_block;
} Hcall;

/* A handler returns the status.  A call that is refused has had no effect. */
typedef int64_t HcallFn(Hcall *call);

/* Report the guest's mistake as ehca_guest_error_about(); returns @status. */
int64_t hcall_refuse_about(Hcall *call, int64_t status, EhcaRule rule,
                           const EhcaResource *res, const EhcaStack *freed,
                           const char *format, ...) G_GNUC_PRINTF(6, 7);

#define hcall_refuse(call, status, rule, ...) \
    hcall_refuse_about(call, status, rule, NULL, NULL, __VA_ARGS__)

/*
 * Each of these checks an argument.  If it returns NULL or false, it has
 * refused the call, and the handler returns call->status.
 */
const void *hcall_resource(Hcall *call, int reg, EhcaKind kind, int64_t status);
const EhcaEq *hcall_eq(Hcall *call, int reg);
bool hcall_port(Hcall *call, uint64_t port);
bool hcall_room(Hcall *call, EhcaKind kind);
/* Reserve host memory for a new resource, or free it again. */
bool hcall_keep(Hcall *call, const EhcaResource *res);
bool hcall_memory(Hcall *call, uint64_t address, uint64_t size, int64_t status);

/* Fill the control block whose address is in @reg; returns the status. */
int64_t hcall_write_block(Hcall *call, int reg, const void *data, size_t size);

#define HCALL_MAX_LIST (EHCA_PAGE_SIZE / sizeof(uint64_t))

/* Read a list of @count pages of a region, and check them. */
bool hcall_page_list(Hcall *call, uint64_t address, uint32_t count,
                     uint8_t page_code, uint64_t list[HCALL_MAX_LIST]);

/* faults.c: run a call as the adapter's faults would have it */
typedef struct HcallInfo {
    target_ulong opcode;
    const char *name;
    HcallFn *fn;
    int handle_reg;         /* where its resource and its port are, or 0 */
    int port_reg;
} HcallInfo;

int64_t hcall_run_with_faults(Hcall *call, const HcallInfo *info);

/* adapter.c */
HcallFn h_query_hca, h_query_port, h_modify_port, h_define_aqp0, h_define_aqp1;
/* events.c */
HcallFn h_reset_events, h_query_int_state, h_error_data;
/* resource.c */
/* What H_ALLOC_RESOURCE asks for, as a value of FAULT_TYPE, or -1 */
int hcall_alloc_type(const Hcall *call);
HcallFn h_alloc_resource, h_free_resource, h_register_rpages;
/* memory.c */
HcallFn h_alloc_mr, h_alloc_mw, h_register_smr, h_reregister_pmr;
HcallFn h_query_mr, h_query_mw;
/* qp.c */
HcallFn h_alloc_qp, h_disable_and_getc, h_attach_mcqp, h_detach_mcqp;
/* qp-attr.c */
HcallFn h_modify_qp, h_query_qp;

#endif
