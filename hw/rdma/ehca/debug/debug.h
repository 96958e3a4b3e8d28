/*
 * What the adapter's debugging tools share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_DEBUG_DEBUG_H
#define HW_RDMA_EHCA_DEBUG_DEBUG_H

#include "hw/rdma/debug/backtrace.h"
#include "hw/rdma/debug/debug.h"
#include "hw/rdma/debug/timeline.h"
#include "hw/rdma/ehca/state.h"

#define EHCA_FREED_RESOURCES 256

/* The checker's copy of a freed resource, or of a region's replaced keys */
typedef struct EhcaFreedResource {
    EhcaResource res;
    uint32_t keys[2];
    IbStack freed;
} EhcaFreedResource;

struct EhcaDebug {
    uint64_t free_count;    /* since the last reset */
    EhcaFreedResource freed[EHCA_FREED_RESOURCES];
};

/* The adapter's faults, history and reports, which any node has */
static inline IbDebug *ehca_ib_debug(const EhcaState *s)
{
    return s->hca.node.hooks.debug;
}

static inline EhcaState *ehca_of_node(const IbNode *node)
{
    return container_of(node, EhcaState, hca.node);
}

/* check.c */
void ehca_guest_stack(EhcaState *s, IbStack *stack);
void ehca_claim_all_pages(EhcaState *s);

/* debug.c: the vCPU whose hcall or register access is under way, or NULL */
CPUState *ehca_accessing_cpu(void);
/* "QP", "CQ" or "port" for what @eqe is about, or NULL */
const char *ehca_eqe_subject_name(uint64_t eqe);
/* The count or the flag in @value, which is written to the register @name */
uint32_t ehca_cq_register_field(const char *name, uint64_t value);

/* faults.c */
extern const IbFaultKind ehca_fault_kinds[];
extern const IbFaultParam ehca_fault_on, ehca_fault_type;

/* recorder.c.  One of the last four must follow ehca_recorder_begin(). */
bool ehca_recorder_open(const char *path, Error **errp);
void ehca_recorder_count_irq(uint32_t source);
void ehca_recorder_begin(void);
void ehca_recorder_end_mmio(uint64_t address, unsigned size, uint64_t value,
                            bool is_write);
void ehca_recorder_end_hcall(const EhcaHcall *call, int64_t status);
/* Frees @arguments. */
void ehca_recorder_end_qmp(EhcaState *s, const char *command, QDict *arguments);
/* The step has had no effect. */
void ehca_recorder_cancel(void);

/*
 * shadow.c, which appends a recording's "write" and "read" lines to @text.
 * ehca_shadow_access() returns false if memory has changed within the step.
 */
bool ehca_shadow_access(GString *text, uint64_t address, const uint8_t *data,
                        size_t length, bool is_write);
void ehca_shadow_end_step(GString *text);
void ehca_shadow_forget(void);

/* timeline.c; call these only if the timeline is on. */
void ehca_timeline_doorbell(EhcaState *s, uint32_t qp, const char *queue,
                            uint32_t count);
void ehca_timeline_cq_register(EhcaState *s, uint32_t cq, const char *name,
                               uint64_t value);
void ehca_timeline_completion(EhcaState *s, uint32_t cq, uint32_t qp,
                              const IbCompletion *done);
void ehca_timeline_event(const EhcaEq *eq, const char *name, uint32_t subject,
                         uint64_t eqe);
void ehca_timeline_interrupt(uint32_t source);

/* qmp.c: the adapter that a command names, or the only one */
EhcaState *ehca_qmp_adapter(const char *name, Error **errp);

#endif
