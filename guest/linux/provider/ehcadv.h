/*
 * <infiniband/ehcadv.h>: what the eHCA provider knows and the verbs do not tell
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef EHCADV_H
#define EHCADV_H

#include <stdbool.h>
#include <infiniband/verbs.h>

enum ehcadv_part {
    EHCADV_REGISTERS,
    EHCADV_RING,                /* of completions, or of receives */
    EHCADV_SEND_RING,
    EHCADV_PARTS,
};

/*
 * A mapping of the context's cmd_fd.  @start is NULL for a part that does not
 * exist, and with user ABI 5, where the driver makes the mappings.
 */
struct ehcadv_area {
    void *start;
    size_t length;
    off_t offset;
};

struct ehcadv_queue {
    struct ehcadv_area areas[EHCADV_PARTS];
    uint32_t send_laps;         /* how often the send ring has wrapped */
};

/* Whether the adapter is an eHCA, as the other functions require */
bool ehcadv_is_supported(struct ibv_context *context);

/* The version of the driver's user ABI */
int ehcadv_abi(struct ibv_context *context);

struct ehcadv_queue ehcadv_query_cq(struct ibv_cq *cq);
struct ehcadv_queue ehcadv_query_qp(struct ibv_qp *qp);
struct ehcadv_queue ehcadv_query_srq(struct ibv_srq *srq);

#endif
