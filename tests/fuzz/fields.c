/*
 * eHCA fuzzers: saving and loading plain fields in bulk
 *
 * QEMU interprets a VMStateDescription one element at a time, and moves each
 * element one byte at a time.  That took longer than all the steps of an input.
 * So QEMU gets a copy of each description, in which every run of integers is
 * one field.  The bytes are the same, and hooks, validators, lists and
 * subsections stay as they are.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "migration/qemu-file.h"
#include "migration/vmstate.h"
#include "qemu/bswap.h"
#include "qemu/units.h"
#include "machine.h"

#define RUN_BYTES   (64 * KiB)
/* An array of at least so many structs, of integers alone, is one field too. */
#define LONG_ARRAY  256

/* Integers of one size, at even distances in the object and in the stream */
typedef struct Span {
    unsigned size;          /* 0 for a bool */
    unsigned count;
    size_t offset, stride;
    size_t at, step;
} Span;

typedef struct Run {
    VMStateInfo info;
    GArray *spans;
    size_t bytes;           /* in the stream */
    size_t extent;          /* in the object */
} Run;

bool fields_in_bulk;

static uint8_t scratch[RUN_BYTES];

#define COPY(type, convert)                                         \
    for (; count--; to += to_step, from += from_step) {             \
        *(type *)to = convert(*(type *)from);                       \
    }

/* The callers have ASan check the object as a whole. */
static UNCHECKED void
copy_spans(const Span *span, const Span *end, uint8_t *object, bool load)
{
    for (; span < end; span++) {
        uint8_t *in_object = object + span->offset, *wire = scratch + span->at;
        uint8_t *to = load ? in_object : wire, *from = load ? wire : in_object;
        size_t to_step = load ? span->stride : span->step;
        size_t from_step = load ? span->step : span->stride;
        unsigned count = span->count;

        switch (span->size) {
        case 0:
            COPY(uint8_t, !!);
            break;
        case 1:
            COPY(uint8_t, (uint8_t));
            break;
        case 2:
            COPY(uint16_t, GUINT16_TO_BE);
            break;
        case 4:
            COPY(uint32_t, GUINT32_TO_BE);
            break;
        default:
            COPY(uint64_t, GUINT64_TO_BE);
        }
    }
}

/* ASan checks these reads of the object's ends. */
static const Run *run_of(const VMStateField *field, const uint8_t *object)
{
    const Run *run = container_of(field->info, Run, info);

    (void)qatomic_read(&object[0]);
    (void)qatomic_read(&object[run->extent - 1]);
    return run;
}

/* If the stream ends early, the spans before its end are still loaded. */
static int run_get(QEMUFile *f, void *object, size_t size,
                   const VMStateField *field)
{
    const Run *run = run_of(field, object);
    const Span *first = (Span *)run->spans->data;
    const Span *end = first + run->spans->len;
    size_t got = qemu_get_buffer(f, scratch, run->bytes);

    while (got < run->bytes && end > first &&
           end[-1].at + end[-1].count * end[-1].step > got) {
        end--;
    }
    copy_spans(first, end, object, true);
    return 0;
}

static int run_put(QEMUFile *f, void *object, size_t size,
                   const VMStateField *field, JSONWriter *vmdesc)
{
    const Run *run = run_of(field, object);
    const Span *first = (Span *)run->spans->data;

    copy_spans(first, first + run->spans->len, object, false);
    qemu_put_buffer(f, scratch, run->bytes);
    return 0;
}

static bool is_always_saved(const VMStateField *field)
{
    return !field->field_exists && !field->version_id;
}

/* The size of the field's integers as in a Span, or -1 if it has none */
static int integer_size(const VMStateField *field)
{
    static const VMStateInfo *const infos[] = {
        &vmstate_info_uint8, &vmstate_info_uint16, &vmstate_info_uint32,
        &vmstate_info_uint64, &vmstate_info_int64, &vmstate_info_bool,
    };

    for (size_t i = 0; i < ARRAY_SIZE(infos); i++) {
        if (field->info == infos[i] && is_always_saved(field) &&
            (field->flags == VMS_SINGLE || field->flags == VMS_ARRAY)) {
            return field->info == &vmstate_info_bool ? 0 : field->size;
        }
    }
    return -1;
}

/* The bytes of each struct, if @field is a long array of plain ones; else 0 */
static size_t row_bytes(const VMStateField *field)
{
    const VMStateDescription *row = field->vmsd;
    size_t bytes = 0;

    if (field->flags != (VMS_STRUCT | VMS_ARRAY) || field->num < LONG_ARRAY ||
        !is_always_saved(field) || row->pre_load || row->post_load ||
        row->pre_save || row->post_save || row->subsections) {
        return 0;
    }
    for (const VMStateField *column = row->fields; column->name; column++) {
        if (integer_size(column) < 0 || column->flags != VMS_SINGLE) {
            return 0;
        }
        bytes += column->size;
    }
    return bytes;
}

static void add_span(Run *run, Span span)
{
    g_array_append_val(run->spans, span);
    run->extent = MAX(run->extent, span.offset + (span.size ?: 1) +
                                   (span.count - 1) * span.stride);
}

static void add_field(Run *run, const VMStateField *field)
{
    unsigned count = field->flags & VMS_ARRAY ? field->num : 1;
    size_t step = row_bytes(field) ?: field->size, at = run->bytes;

    run->bytes += count * step;
    g_assert(run->bytes <= RUN_BYTES);
    if (!row_bytes(field)) {
        add_span(run, (Span) { integer_size(field), count, field->offset,
                               field->size, at, step });
        return;
    }
    for (const VMStateField *column = field->vmsd->fields; column->name;
         at += column++->size) {
        add_span(run, (Span) { integer_size(column), count,
                               field->offset + column->offset, field->size, at,
                               step });
    }
}

static const VMStateDescription *in_bulk(const VMStateDescription *vmsd);

static const VMStateField *join_fields(const VMStateField *field)
{
    GArray *fields = g_array_new(false, false, sizeof(*field));
    Run *run = NULL;

    do {
        VMStateField copy = *field;

        if (integer_size(field) < 0 && !row_bytes(field)) {
            if (field->flags & VMS_STRUCT) {
                copy.vmsd = in_bulk(field->vmsd);
            }
            g_array_append_val(fields, copy);
            run = NULL;
            continue;
        }
        if (!run) {
            run = g_new(Run, 1);
            *run = (Run) { { "run", run_get, run_put },
                           g_array_new(false, false, sizeof(Span)) };
            copy = (VMStateField) { .name = field->name, .info = &run->info,
                                    .flags = VMS_SINGLE };
            g_array_append_val(fields, copy);
        }
        add_field(run, field);
    } while (field++->name);
    return (VMStateField *)g_array_free(fields, false);
}

static const VMStateDescription *in_bulk(const VMStateDescription *vmsd)
{
    static GHashTable *copies;
    VMStateDescription *copy;
    GPtrArray *subsections;

    copies = copies ?: g_hash_table_new(NULL, NULL);
    copy = g_hash_table_lookup(copies, vmsd);
    if (copy) {
        return copy;
    }
    copy = g_memdup2(vmsd, sizeof(*vmsd));
    g_hash_table_insert(copies, (void *)vmsd, copy);
    copy->fields = join_fields(vmsd->fields);
    if (vmsd->subsections) {
        subsections = g_ptr_array_new();
        for (size_t i = 0; vmsd->subsections[i]; i++) {
            g_ptr_array_add(subsections, (void *)in_bulk(vmsd->subsections[i]));
        }
        g_ptr_array_add(subsections, NULL);
        copy->subsections = (void *)g_ptr_array_free(subsections, false);
    }
    return copy;
}

WRAP(vmstate_load_state);
int __wrap_vmstate_load_state(QEMUFile *f, const VMStateDescription *vmsd,
                              void *opaque, int version_id)
{
    return REAL(vmstate_load_state)(f, fields_in_bulk ? in_bulk(vmsd) : vmsd,
                                     opaque, version_id);
}

WRAP(vmstate_save_state);
int __wrap_vmstate_save_state(QEMUFile *f, const VMStateDescription *vmsd,
                              void *opaque, JSONWriter *vmdesc)
{
    return REAL(vmstate_save_state)(f, fields_in_bulk ? in_bulk(vmsd) : vmsd,
                                     opaque, vmdesc);
}
