/*
 * eHCA provider: what it keeps with each object of libibverbs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef OBJECTS_H
#define OBJECTS_H

#include <infiniband/driver.h>

#include "mapping.h"
#include "queues.h"

extern const struct verbs_device_ops ehca_device_ops;

typedef struct EhcaContext {
    struct verbs_context verbs;
    int abi;
    int locked;
    Queues queues;
    unsigned idle_polls;
    int64_t next_search_ms;
} EhcaContext;

typedef struct EhcaCq {
    struct ibv_cq ibv;
    Cq cq;
    Mappings mappings;
    unsigned users;             /* work queues */
    bool unmapped;
} EhcaCq;

typedef struct EhcaQp {
    struct verbs_qp verbs;      /* for ibv_qp_to_qp_ex() */
    Qp qp;
    Mappings mappings;
} EhcaQp;

typedef struct EhcaSrq {
    struct ibv_srq ibv;
    Srq srq;
    Mappings mappings;
    bool unmapped;
} EhcaSrq;

static inline EhcaContext *to_context(struct ibv_context *ibv)
{
    return container_of(ibv, EhcaContext, verbs.context);
}

static inline EhcaCq *to_cq(struct ibv_cq *ibv)
{
    return container_of(ibv, EhcaCq, ibv);
}

static inline EhcaQp *to_qp(struct ibv_qp *ibv)
{
    return container_of(ibv, EhcaQp, verbs.qp);
}

static inline EhcaSrq *to_srq(struct ibv_srq *ibv)
{
    return container_of(ibv, EhcaSrq, ibv);
}

#endif
