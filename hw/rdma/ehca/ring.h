/*
 * Lists of registered pages, and the rings that lie on them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_RING_H
#define HW_RDMA_EHCA_RING_H

#include "state.h"

/*
 * Append @count pages, no more than are still needed; false if that would
 * exceed max-pages.
 */
bool ehca_pages_add(EhcaState *s, EhcaPages *pages, const uint64_t *address,
                    uint32_t count);
void ehca_pages_release(EhcaState *s, EhcaPages *pages);

/* @bytes is a small queue's size, or is rounded up to whole pages. */
void ehca_ring_init(EhcaRing *ring, uint32_t entry_size, uint32_t bytes,
                    bool small);
void ehca_ring_advance(EhcaRing *ring, uint32_t count);

/* The ring of an EQ, CQ or QP; @receive chooses among a QP's two. */
EhcaRing *ehca_ring_of(EhcaResource *res, bool receive);

#endif
