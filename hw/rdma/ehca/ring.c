/*
 * Lists of registered pages, and the rings that lie on them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/host-utils.h"
#include "ring.h"

/* The array's size for @count pages: a power of two, up to pages->needed */
static uint32_t ehca_pages_capacity(const EhcaPages *pages, uint32_t count)
{
    return count ? MIN(pow2ceil(count), pages->needed) : 0;
}

bool ehca_pages_add(EhcaState *s, EhcaPages *pages, const uint64_t *address,
                    uint32_t count)
{
    uint32_t size = ehca_pages_capacity(pages, pages->count + count);

    if (count > s->max_pages - s->pages) {
        return false;
    }
    if (size > ehca_pages_capacity(pages, pages->count)) {
        pages->address = g_renew(uint64_t, pages->address, size);
    }
    for (uint32_t i = 0; i < count; i++) {
        pages->address[pages->count++] = address[i];
    }
    s->pages += count;
    return true;
}

void ehca_pages_release(EhcaState *s, EhcaPages *pages)
{
    s->pages -= pages->count;
    g_free(pages->address);
    *pages = (EhcaPages) { };
}

void ehca_ring_init(EhcaRing *ring, uint32_t entry_size, uint32_t bytes,
                    bool small)
{
    uint32_t size = small ? bytes : ROUND_UP(bytes, EHCA_PAGE_SIZE);

    *ring = (EhcaRing) {
        .pages.needed = DIV_ROUND_UP(size, EHCA_PAGE_SIZE),
        .entry_size = entry_size,
        .slots = size / entry_size,
        .toggle = true,
    };
}

/* @count is at most the number of slots. */
void ehca_ring_advance(EhcaRing *ring, uint32_t count)
{
    ring->head += count;
    if (ring->head >= ring->slots) {
        ring->head -= ring->slots;
        ring->toggle = !ring->toggle;
    }
}

EhcaRing *ehca_ring_of(EhcaResource *res, bool receive)
{
    switch (res->kind) {
    case EHCA_EQ:
        return &container_of(res, EhcaEq, res)->ring;
    case EHCA_CQ:
        return &container_of(res, EhcaCq, res)->ring;
    case EHCA_QP:
        return receive ? &container_of(res, EhcaQp, res)->rq.ring :
                         &container_of(res, EhcaQp, res)->sq.ring;
    default:
        g_assert_not_reached();
    }
}
