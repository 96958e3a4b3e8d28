/*
 * The tables of an adapter's resources
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_TABLE_H
#define HW_RDMA_EHCA_TABLE_H

#include "state.h"

uint32_t ehca_kind_capacity(EhcaKind kind);
size_t ehca_kind_size(EhcaKind kind);
void ehca_tables_init(EhcaState *s);
void ehca_tables_destroy(EhcaState *s);

/* Allocate a zeroed resource.  The table must not be full. */
void *ehca_table_add(EhcaState *s, EhcaKind kind);
/*
 * Allocate a loaded resource; NULL if @handle is invalid or its slot is used.
 */
void *ehca_table_restore(EhcaState *s, EhcaKind kind, uint64_t handle);
/* Free a resource that holds nothing any more. */
void ehca_table_remove(EhcaState *s, EhcaResource *res);

/*
 * Count or uncount a user of a resource; nothing happens if it does not exist.
 */
void ehca_use(EhcaState *s, EhcaKind kind, uint32_t number);
void ehca_unuse(EhcaState *s, EhcaKind kind, uint32_t number);

/* QP numbers below EHCA_QPN_FIRST are QP0, QP1 and the agents' QPs. */
static inline uint32_t ehca_first_number(EhcaKind kind)
{
    return kind == EHCA_QP ? EHCA_QPN_FIRST : 1;
}

static inline void *ehca_find(const EhcaState *s, EhcaKind kind,
                              uint64_t number)
{
    uint64_t slot = number - ehca_first_number(kind);

    return slot < s->tables[kind].size ? s->tables[kind].slots[slot] : NULL;
}

/* The adapter's own pointer to a resource that an hcall can only read */
static inline void *ehca_writable(EhcaState *s, const EhcaResource *res)
{
    return ehca_find(s, res->kind, res->number);
}

/* The QP itself, or the SRQ that it is attached to */
static inline EhcaQp *ehca_receive_queue(EhcaQp *qp)
{
    return qp->srq ? ehca_find(ehca_of(qp->ib.hca), EHCA_QP, qp->srq) : qp;
}

static inline EhcaPageList *ehca_mr_page_list(const EhcaState *s,
                                              const EhcaMr *mr)
{
    return ehca_find(s, EHCA_PAGE_LIST, mr->page_list);
}

void *ehca_find_from(const EhcaState *s, EhcaKind kind, uint32_t number);
void *ehca_find_next(const EhcaState *s, EhcaKind kind, const void *after);

#define EHCA_FOREACH(var, s, kind)                  \
    for (var = ehca_find_next(s, kind, NULL); var;  \
         var = ehca_find_next(s, kind, var))

/* Visit at most @count resources from number @first on; decrements @count. */
#define EHCA_FOR_SOME(var, s, kind, first, count)               \
    for (var = ehca_find_from(s, kind, first); var && count--;  \
         var = ehca_find_next(s, kind, var))

#endif
