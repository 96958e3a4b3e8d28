/*
 * eHCA fuzzers: a saved stream and its sections
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-builtin-types.h"
#include "migration/qemu-file.h"
#include "migration/savevm.h"
#include "migration/vmstate.h"
#include "qemu/cutils.h"
#include "fuzz.h"
#include "stream.h"

/* The magic number and the version */
#define HEADER      8
/* QEMU peeks this far for a subsection; a whole stream has its vmdesc there. */
#define PADDING     (2 + UINT8_MAX)
/* Of two sections, on each side of their first difference */
#define SHOWN_BYTES 128

static Stream *saving;

/* Closing the file would free the stream's bytes. */
static void close_file(QEMUFile *f, QIOChannelBuffer *bytes)
{
    uint8_t *data = g_steal_pointer(&bytes->data);
    size_t capacity = bytes->capacity, usage = bytes->usage;

    qemu_fclose(f);
    bytes->data = data;
    bytes->capacity = capacity;
    bytes->usage = usage;
}

/* QEMU calls this for each section, between its header and its footer. */
WRAP(vmstate_save_state_with_err);
int __wrap_vmstate_save_state_with_err(QEMUFile *f,
                                       const VMStateDescription *vmsd,
                                       void *opaque, JSONWriter *vmdesc,
                                       Error **errp)
{
    Section *section = &saving->sections[saving->count++];
    int error;

    qemu_fflush(f);
    *section = (Section) { vmsd->name, saving->bytes->usage };
    error = REAL(vmstate_save_state_with_err)(f, vmsd, opaque, vmdesc, errp);
    qemu_fflush(f);
    section->size = saving->bytes->usage - section->start;
    return error;
}

void stream_save(Stream *stream)
{
    QEMUFile *f;

    stream->bytes = stream->bytes ?: qio_channel_buffer_new(0);
    stream->count = stream->bytes->offset = stream->bytes->usage = 0;
    saving = stream;
    f = qemu_file_new_output(QIO_CHANNEL(stream->bytes));
    if (qemu_save_device_state(f) || qemu_fflush(f)) {
        fail("the state cannot be saved");
    }
    close_file(f, stream->bytes);
}

void stream_replace_end(Stream *stream, size_t from, const void *bytes,
                        size_t size)
{
    stream->bytes->offset = stream->bytes->usage = from;
    qio_channel_write_all(QIO_CHANNEL(stream->bytes), bytes, size,
                          &error_abort);
}

bool stream_load(Stream *stream)
{
    static const uint8_t padding[PADDING];
    QIOChannelBuffer *bytes = stream->bytes;
    QEMUFile *f = qemu_file_new_input(QIO_CHANNEL(bytes));
    int error;

    stream_replace_end(stream, bytes->usage, padding, PADDING);
    bytes->offset = HEADER;
    error = qemu_load_device_state(f);
    close_file(f, bytes);
    bytes->usage -= PADDING;
    return !error;
}

static void report_difference(const Section *section, const uint8_t *old,
                              const uint8_t *new, size_t size, const char *by)
{
    size_t at = 0, from;

    while (at < size && old[at] == new[at]) {
        at++;
    }
    from = at - MIN(at, SHOWN_BYTES);
    size = MIN(size - from, 2 * SHOWN_BYTES);
    qemu_hexdump(stderr, "before", old + from, size);
    qemu_hexdump(stderr, "after ", new + from, size);
    fail("%s changes the section '%s', first at byte %zu of %zu", by,
         section->name, at, section->size);
}

void stream_check_same(const Stream *old, const Stream *new, const char *by,
                       const char *except)
{
    g_assert_cmpuint(old->count, ==, new->count);
    for (unsigned i = 0; i < old->count; i++) {
        const Section *before = &old->sections[i], *after = &new->sections[i];
        const uint8_t *was = stream_at(old, before->start);
        const uint8_t *is = stream_at(new, after->start);

        if (g_strcmp0(before->name, except) &&
            (before->size != after->size || memcmp(was, is, before->size))) {
            report_difference(before, was, is, MIN(before->size, after->size),
                              by);
        }
    }
}
