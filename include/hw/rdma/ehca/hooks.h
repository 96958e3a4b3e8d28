/*
 * All that the adapter and its hcalls know of their debugging tools
 *
 * The checker, the history, the timeline, the faults and the recorder lie
 * behind these hooks, in hw/rdma/ehca/debug.  Only a fault changes what the
 * guest sees.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_HOOKS_H
#define HW_RDMA_EHCA_HOOKS_H

#include "hw/rdma/ehca/ehca.h"
#include "migration/vmstate.h"

typedef struct EhcaDebug EhcaDebug;

/* The guest's mistakes; docs/debugging.rst explains each rule. */
typedef enum EhcaRule {
    EHCA_RULE_HANDLE,       /* unknown, or of the wrong kind */
    EHCA_RULE_ARGUMENT,
    EHCA_RULE_ADDRESS,      /* not RAM, or not aligned */
    EHCA_RULE_ORDER,        /* used before it is ready */
    EHCA_RULE_LIMIT,
    EHCA_RULE_IN_USE,
    EHCA_RULE_TRANSITION,
    EHCA_RULE_REGISTER,
    EHCA_RULE_OVERRUN,
    EHCA_RULE_CREDITS,
    EHCA_RULE_WQE,
    EHCA_RULE_KEY,
    EHCA_RULE_REMOTE_KEY,
    EHCA_RULE_STALE_KEY,
    EHCA_RULE_USE_AFTER_FREE,
    EHCA_RULE_WQE_CHANGED,
    EHCA_RULE_PAGE_OVERLAP,
    EHCA_RULE_LEAK,
    EHCA_RULE_NOT_REARMED,
    EHCA_RULES,
} EhcaRule;

/* Report a mistake of the guest's.  @res may be NULL, or a freed resource. */
void ehca_guest_error_about(EhcaState *s, EhcaRule rule,
                            const EhcaResource *res, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
#define ehca_guest_error(s, rule, ...) \
    ehca_guest_error_about(s, rule, NULL, __VA_ARGS__)

/* ehca_hook_find_freed() gives the last freed resource with @value, or NULL. */
typedef enum EhcaFreedBy {
    EHCA_BY_HANDLE,
    EHCA_BY_KEY,
    EHCA_BY_QP_NUMBER,
    EHCA_BY_CQ_NUMBER,
} EhcaFreedBy;

const EhcaResource *ehca_hook_find_freed(EhcaState *s, EhcaFreedBy by,
                                         uint64_t value);

/* ehca_hook_realize() runs before the ports are cabled, these events after. */
typedef enum EhcaDeviceEvent {
    EHCA_DEVICE_REALIZED,
    EHCA_DEVICE_RESET,
    EHCA_DEVICE_LOADED,
} EhcaDeviceEvent;

bool ehca_hook_realize(EhcaState *s, Error **errp);
void ehca_hook_device(EhcaState *s, EhcaDeviceEvent event);

/* Resources */
typedef enum EhcaResourceEvent {
    EHCA_RESOURCE_ALLOCATED,
    EHCA_RESOURCE_REVOKED,      /* the guest frees it, or renews its keys */
    EHCA_RESOURCE_DESTROYED,    /* by the guest, a reset or a load */
} EhcaResourceEvent;

void ehca_hook_resource(EhcaState *s, EhcaResource *res,
                        EhcaResourceEvent event);
/* The guest has registered another page of @ring. */
void ehca_hook_ring_page(EhcaState *s, const EhcaResource *res,
                         const EhcaRing *ring);

/* Work requests */
typedef enum EhcaWqeEvent {
    EHCA_WQES_POSTED,       /* @n of them are about to be added to the queue */
    EHCA_WQE_USED,          /* the one @n past the head is read or completed */
    EHCA_WQES_REWRITTEN,    /* the guest has changed the queue, as it may */
} EhcaWqeEvent;

void ehca_hook_wqe(EhcaQp *qp, EhcaWq *wq, EhcaWqeEvent event, uint32_t n);
/* @qp has taken @req; a fault may give it an error status. */
void ehca_hook_request(EhcaQp *qp, IbWorkRequest *req);
/* This may alter @cqe, and returns how many times it is to be written. */
unsigned ehca_hook_cqe(EhcaQp *qp, const IbCompletion *done, EhcaCqe *cqe);
/*
 * An EQE has been written; returns false if a fault drops or delays its
 * interrupt.
 */
bool ehca_hook_irq(EhcaState *s, EhcaEq *eq);
/* An adapter raises an interrupt source of the machine, for whatever cause. */
void ehca_hook_irq_raised(uint32_t source);

/* For the history and the timeline.  The strings are constants. */
void ehca_hook_doorbell(EhcaState *s, uint32_t qp, const char *queue,
                        uint32_t count);
void ehca_hook_cq_register(EhcaState *s, uint32_t cq, const char *name,
                           uint64_t value);
void ehca_hook_completion(EhcaState *s, uint32_t cq, uint32_t qp,
                          const IbCompletion *done);
/* @subject is the number of the CQ, QP or port that @eqe is about. */
void ehca_hook_event(const EhcaEq *eq, const char *name, uint32_t subject,
                     uint64_t eqe);

/* The adapter accesses guest memory; call this only if ehca_hook_dma_wanted. */
extern bool ehca_hook_dma_wanted;
void ehca_hook_dma(uint64_t address, const void *bytes, size_t length,
                   bool is_write);

/*
 * ehca_hook_access() begins a register access or an hcall, and
 * ehca_hook_mmio_done() or ehca_hook_hcall_done() ends it.
 */
typedef struct EhcaHcall EhcaHcall;

void ehca_hook_access(void);
void ehca_hook_mmio_done(uint64_t address, unsigned size, uint64_t value,
                         bool is_write);
void ehca_hook_hcall_done(const EhcaHcall *call, int64_t status);

struct EhcaHcall {
    EhcaState *s;
    uint64_t opcode;
    const char *name;
    /* By register number.  Outputs that are not set are 0. */
    uint64_t in[13];
    uint64_t out[13];
    /* The registers that hold the call's resource and port, or 0 */
    int handle_reg;
    int port_reg;
    bool allocates;
    /* The status of a refusal */
    int64_t status;
    /* The control block that the call has filled, if any */
    uint64_t block;
    bool has_block;
};

/* Faults may act before a call, and may replace or alter what @fn does. */
void ehca_hook_before_hcall(EhcaHcall *call);
int64_t ehca_hook_run_hcall(EhcaHcall *call, int64_t (*fn)(EhcaHcall *call));
/* For the history: the call has run, and returns the status named @status. */
void ehca_hook_hcall_status(const EhcaHcall *call, const char *status);

/*
 * For the timeline, if it is wanted: @cpu has made @call from @start, a value
 * of get_clock(), to now.  The caller adds the call's arguments to the line.
 */
bool ehca_hook_timeline_wanted(void);
JSONWriter *ehca_hook_timeline_begin(const EhcaHcall *call, int cpu,
                                     int64_t start);
void ehca_hook_timeline_end(JSONWriter *line);

/* The platform names its calls and their statuses, for the syntax of faults. */
void ehca_hook_name_hcall(uint64_t opcode, const char *name);
void ehca_hook_name_status(int64_t status, const char *name);

/* The tools' saved state: of an EhcaDebug, and of an IbStack */
extern const VMStateDescription vmstate_ehca_checker;
extern const VMStateDescription vmstate_ehca_stack;

#endif
