/*
 * eHCA fuzzers: a saved stream and its sections
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FUZZ_STREAM_H
#define FUZZ_STREAM_H

#include "io/channel-buffer.h"

/* Where the contents of a section lie in a stream */
typedef struct Section {
    const char *name;
    size_t start, size;
} Section;

/* The sections are those that were saved, whatever happens to the bytes. */
typedef struct Stream {
    QIOChannelBuffer *bytes;
    unsigned count;
    Section sections[32];
} Stream;

/* @stream is zeroed, or has been used before. */
void stream_save(Stream *stream);
bool stream_load(Stream *stream);
void stream_replace_end(Stream *stream, size_t from, const void *bytes,
                        size_t size);
/* Fail if @by has changed a section that is not called @except. */
void stream_check_same(const Stream *old, const Stream *new, const char *by,
                       const char *except);

static inline uint8_t *stream_at(const Stream *stream, size_t offset)
{
    return stream->bytes->data + offset;
}

#endif
