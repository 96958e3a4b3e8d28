/*
 * eHCA provider: the queries of <infiniband/ehcadv.h>
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "objects.h"

bool ehcadv_is_supported(struct ibv_context *context)
{
    return verbs_get_device(context->device)->ops == &ehca_device_ops;
}

int ehcadv_abi(struct ibv_context *context)
{
    return to_context(context)->abi;
}

static struct ehcadv_queue ehca_describe(const Mappings *mappings,
                                         uint32_t send_laps)
{
    struct ehcadv_queue queue = { .send_laps = send_laps };

    memcpy(queue.areas, mappings->areas, sizeof(queue.areas));
    return queue;
}

struct ehcadv_queue ehcadv_query_cq(struct ibv_cq *cq)
{
    return ehca_describe(&to_cq(cq)->mappings, 0);
}

struct ehcadv_queue ehcadv_query_qp(struct ibv_qp *qp)
{
    return ehca_describe(&to_qp(qp)->mappings, to_qp(qp)->qp.hca.sq.laps);
}

struct ehcadv_queue ehcadv_query_srq(struct ibv_srq *srq)
{
    return ehca_describe(&to_srq(srq)->mappings, 0);
}
