/*
 * The machine's adapters, and what the hcalls read of one
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "state.h"

#define FIRST_HANDLE    0x1000000023000100ULL

/* Adapters cannot be hot-plugged or unplugged, so this array has no holes. */
static EhcaState *adapters[EHCA_MAX_ADAPTERS];

EhcaState *ehca_adapter(unsigned index)
{
    return index < EHCA_MAX_ADAPTERS ? adapters[index] : NULL;
}

bool ehca_adapter_assign_index(EhcaState *s)
{
    s->index = 0;
    while (ehca_adapter(s->index)) {
        s->index++;
    }
    s->handle = FIRST_HANDLE + s->index;
    return s->index < EHCA_MAX_ADAPTERS;
}

void ehca_adapter_add(EhcaState *s)
{
    adapters[s->index] = s;
}

uint64_t ehca_adapter_handle(const EhcaState *s)
{
    return s->handle;
}

const EhcaGeneration *ehca_generation(const EhcaState *s)
{
    return &s->generation;
}

const IbHca *ehca_hca(const EhcaState *s)
{
    return &s->hca;
}

bool ehca_has_failed(const EhcaState *s)
{
    return s->failed;
}

bool ehca_is_format1(const EhcaState *s)
{
    return ib_node_is_format1(&s->hca.node);
}

EhcaUsage ehca_resource_usage(const EhcaState *s, EhcaKind kind)
{
    return (EhcaUsage) { s->tables[kind].count, s->tables[kind].size };
}

EhcaUsage ehca_page_usage(const EhcaState *s)
{
    return (EhcaUsage) { s->pages, s->max_pages };
}

EhcaUsage ehca_memory_usage(const EhcaState *s)
{
    return (EhcaUsage) { s->reserved, s->max_memory };
}
