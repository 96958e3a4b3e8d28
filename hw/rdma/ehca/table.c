/*
 * The tables of an adapter's resources, and their handles
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "table.h"
#include "trace.h"

/*
 * H_FREE_RESOURCE and H_REGISTER_RPAGES take no resource type, so the handle
 * holds it.  The layout is the model's own.
 */
EHCA_FIELD(HANDLE, TYPE, 0, 7)
EHCA_FIELD(HANDLE, ADAPTER, 8, 15)
EHCA_FIELD(HANDLE, SERIAL, 16, 47)
EHCA_FIELD(HANDLE, NUMBER, 48, 63)

static const struct {
    const char *name;
    uint8_t type;
    size_t size;
} kinds[EHCA_KINDS] = {
    [EHCA_QP] = { "QP", EHCA_TYPE_QP, sizeof(EhcaQp) },
    [EHCA_CQ] = { "CQ", EHCA_TYPE_CQ, sizeof(EhcaCq) },
    [EHCA_EQ] = { "EQ", EHCA_TYPE_EQ, sizeof(EhcaEq) },
    [EHCA_MW] = { "MW", EHCA_TYPE_MW, sizeof(EhcaMw) },
    [EHCA_MR] = { "MR", EHCA_TYPE_MR, sizeof(EhcaMr) },
    [EHCA_PAGE_LIST] = { "page list", 0, sizeof(EhcaPageList) },
};

const char *ehca_kind_name(EhcaKind kind)
{
    return kinds[kind].name;
}

const char *ehca_type_name(uint8_t type)
{
    for (EhcaKind kind = 0; kind < EHCA_PAGE_LIST; kind++) {
        if (kinds[kind].type == type) {
            return kinds[kind].name;
        }
    }
    return NULL;
}

char *ehca_handle_text(const EhcaState *s, uint64_t handle)
{
    const char *name = ehca_type_name(FIELD_EX64(handle, HANDLE, TYPE));
    uint32_t number = FIELD_EX64(handle, HANDLE, NUMBER);

    return name && FIELD_EX64(handle, HANDLE, ADAPTER) == s->index ?
           g_strdup_printf("%s %u", name, number) :
           g_strdup_printf("handle 0x%" PRIx64, handle);
}

uint32_t ehca_kind_capacity(EhcaKind kind)
{
    return R_HANDLE_NUMBER_MASK + 1 - ehca_first_number(kind);
}

size_t ehca_kind_size(EhcaKind kind)
{
    return kinds[kind].size;
}

/* The max-* properties have set the tables' sizes. */
void ehca_tables_init(EhcaState *s)
{
    s->tables[EHCA_PAGE_LIST].size = s->tables[EHCA_MR].size;
    for (EhcaKind kind = 0; kind < EHCA_KINDS; kind++) {
        s->tables[kind].slots = g_new0(EhcaResource *, s->tables[kind].size);
    }
}

void ehca_tables_destroy(EhcaState *s)
{
    for (EhcaKind kind = 0; kind < EHCA_KINDS; kind++) {
        g_clear_pointer(&s->tables[kind].slots, g_free);
    }
}

static uint64_t ehca_make_handle(const EhcaState *s, EhcaKind kind,
                                 uint32_t serial, uint32_t number)
{
    uint64_t handle = FIELD_DP64(0, HANDLE, TYPE, kinds[kind].type);

    handle = FIELD_DP64(handle, HANDLE, ADAPTER, s->index);
    handle = FIELD_DP64(handle, HANDLE, SERIAL, serial);
    return FIELD_DP64(handle, HANDLE, NUMBER, number);
}

void *ehca_table_restore(EhcaState *s, EhcaKind kind, uint64_t handle)
{
    EhcaTable *table = &s->tables[kind];
    uint32_t number = FIELD_EX64(handle, HANDLE, NUMBER);
    uint32_t slot = number - ehca_first_number(kind);
    EhcaResource *res;

    if (slot >= table->size || table->slots[slot] ||
        handle != ehca_make_handle(s, kind, FIELD_EX64(handle, HANDLE, SERIAL),
                                   number)) {
        return NULL;
    }
    res = g_malloc0(kinds[kind].size);
    *res = (EhcaResource) { .handle = handle, .number = number, .kind = kind };
    table->slots[slot] = res;
    table->count++;
    return res;
}

void *ehca_table_add(EhcaState *s, EhcaKind kind)
{
    EhcaTable *table = &s->tables[kind];
    uint32_t slot, number;
    EhcaResource *res;
    uint64_t handle;

    assert(table->count < table->size);
    do {
        slot = table->next % table->size;
        table->next = slot + 1;
    } while (table->slots[slot]);
    number = ehca_first_number(kind) + slot;
    handle = ehca_make_handle(s, kind, ++s->serial, number);
    trace_ehca_allocate(s->index, kinds[kind].name, number, handle);
    res = ehca_table_restore(s, kind, handle);
    ehca_hook_resource(s, res, EHCA_RESOURCE_ALLOCATED);
    return res;
}

void ehca_table_remove(EhcaState *s, EhcaResource *res)
{
    EhcaKind kind = res->kind;

    trace_ehca_free(s->index, kinds[kind].name, res->number, res->handle);
    s->tables[kind].slots[res->number - ehca_first_number(kind)] = NULL;
    s->tables[kind].count--;
    s->reserved -= res->reserved;
    g_free(res);
}

const void *ehca_lookup(const EhcaState *s, EhcaKind kind, uint32_t number)
{
    return ehca_find(s, kind, number);
}

const EhcaResource *ehca_lookup_handle(const EhcaState *s, uint64_t handle)
{
    for (EhcaKind kind = 0; kind < EHCA_PAGE_LIST; kind++) {
        EhcaResource *res = ehca_find(s, kind,
                                      FIELD_EX64(handle, HANDLE, NUMBER));

        if (res && res->handle == handle) {
            return res;
        }
    }
    return NULL;
}

void *ehca_find_from(const EhcaState *s, EhcaKind kind, uint32_t number)
{
    const EhcaTable *table = &s->tables[kind];
    uint32_t first = ehca_first_number(kind);

    for (uint32_t slot = MAX(number, first) - first; slot < table->size;
         slot++) {
        if (table->slots[slot]) {
            return table->slots[slot];
        }
    }
    return NULL;
}

void *ehca_find_next(const EhcaState *s, EhcaKind kind, const void *after)
{
    const EhcaResource *res = after;

    return ehca_find_from(s, kind, res ? res->number + 1 : 0);
}

void ehca_use(EhcaState *s, EhcaKind kind, uint32_t number)
{
    EhcaResource *res = ehca_find(s, kind, number);

    if (res) {
        res->users++;
    }
}

/* A reset frees a table in any order, so the resource may be gone already. */
void ehca_unuse(EhcaState *s, EhcaKind kind, uint32_t number)
{
    EhcaResource *res = ehca_find(s, kind, number);

    if (res) {
        res->users--;
    }
}
