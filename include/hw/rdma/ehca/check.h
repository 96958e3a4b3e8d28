/*
 * The checker, which names what a driver does wrong, and the adapter's history
 *
 * Nothing here changes what the guest sees.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_CHECK_H
#define HW_RDMA_EHCA_CHECK_H

#include "hw/rdma/ehca/resource.h"
#include "migration/vmstate.h"
#include "qapi/qapi-types-ehca-debug.h"

#define EHCA_FREED_RESOURCES     256
#define EHCA_HISTORY    512

typedef struct EhcaState EhcaState;

typedef enum EhcaRule {
    EHCA_RULE_HANDLE,       /* of nothing, or of the wrong kind */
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
    EHCA_RULES,
} EhcaRule;

/* What is remembered of a resource, or of a region's keys, that has gone */
typedef struct EhcaFreedResource {
    EhcaResource res;
    uint32_t keys[2];
    EhcaStack freed;
} EhcaFreedResource;

/* The strings are constants. */
typedef struct EhcaRecord {
    int64_t time;
    EhcaOperationKind kind;
    const char *name;
    const char *result;
    uint32_t subject;
    uint64_t value;
} EhcaRecord;

typedef struct EhcaChecker {
    EhcaCheckMode mode;
    unsigned reports[EHCA_RULES];
    EhcaFreedResource *graves;
    uint64_t buried;
    EhcaRecord *history;
    uint64_t recorded;
    uint64_t module_list;   /* the address of Linux's, or 0 */
    uint64_t module_digest; /* of the modules last announced */
} EhcaChecker;

/* report.c: the one way to say that the guest did wrong */
void ehca_guest_error(EhcaState *s, EhcaRule rule, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* The same, with where @res was allocated and, if it is in a grave, freed */
void ehca_guest_error_about(EhcaState *s, EhcaRule rule,
                            const EhcaResource *res, const EhcaStack *freed,
                            const char *format, ...) G_GNUC_PRINTF(5, 6);

/* The addresses, each after a space; the caller frees it. */
char *ehca_stack_text(const EhcaStack *stack);

/* history.c */
void ehca_history_add(EhcaState *s, EhcaOperationKind kind, const char *name,
                      uint32_t subject, uint64_t value, const char *result);

/* check.c: the rules that need a memory of their own */
void ehca_checker_init(EhcaState *s);
void ehca_checker_reset(EhcaState *s);
void ehca_note_allocation(EhcaState *s, EhcaResource *res);
void ehca_note_free(EhcaState *s, const EhcaResource *res);
const EhcaFreedResource *ehca_grave_of_handle(const EhcaState *s,
                                              uint64_t handle);
const EhcaFreedResource *ehca_grave_of_number(const EhcaState *s, EhcaKind kind,
                                              uint32_t number);
const EhcaFreedResource *ehca_grave_of_key(const EhcaState *s, uint32_t key);

/* The guest has freed an EQ. */
void ehca_check_leaks(EhcaState *s);

/* Page @index has joined @ring. */
void ehca_claim_page(EhcaState *s, const EhcaResource *res,
                     const EhcaRing *ring, uint32_t index);
void ehca_claim_all_pages(EhcaState *s);
void ehca_disclaim_pages(EhcaState *s, const EhcaRing *ring);

/* @count WQEs are about to be added to those that are posted. */
void ehca_hash_wqes(EhcaState *s, EhcaWq *wq, uint32_t count);
void ehca_check_wqe_hash(EhcaQp *qp, EhcaWq *wq, uint32_t past_head);
void ehca_forget_wqe_hashes(EhcaWq *wq);

/* Of the CPU that is in the adapter now; empty if none is */
void ehca_guest_stack(EhcaState *s, EhcaStack *stack);
void ehca_watch_modules(EhcaState *s, CPUState *cs);

/* The adapter that a QMP command names, or the only one */
EhcaState *ehca_qmp_adapter(const char *name, Error **errp);
/* Its ID or else its QOM path; the caller frees it. */
char *ehca_adapter_name(EhcaState *s);
/* NULL if there is no such ring or connection */
EhcaRingInfo *ehca_describe_ring(const EhcaRing *ring);
EhcaConnectionInfo *ehca_describe_connection(const EhcaQp *qp);

/* recorder.c: each operation on an adapter lies between a begin and an end */
extern bool ehca_recording;
bool ehca_recorder_open(const char *path, Error **errp);
void ehca_recorder_begin(void);
void ehca_recorder_end(const char *format, ...) G_GNUC_PRINTF(1, 2);
void ehca_recorder_end_qmp(EhcaState *s, const char *command, QDict *arguments);
void ehca_recorder_dma(uint64_t address, const void *bytes, size_t length,
                       bool is_write);
void ehca_recorder_reset(void);

/* check-vmstate.c */
extern const VMStateDescription vmstate_ehca_stack;
extern const VMStateInfo vmstate_info_ehca_graves;

#endif
