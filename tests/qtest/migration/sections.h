/*
 * eHCA qtests: the sections of the InfiniBand devices in a migration stream
 *
 * A section is found by QEMU's header and footer, whatever lies between them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SECTIONS_H
#define SECTIONS_H

#include "fixture.h"

/* Our sections in @stream, in its order and with their headers and footers */
GBytes *sections_extract(GBytes *stream);

/* @stream with @sections in place of ours */
GBytes *sections_replace(GBytes *stream, GBytes *sections);

/* Add a section for the first device of a type. */
void sections_append(GByteArray *sections, const char *name, uint32_t version,
                     const void *contents, size_t size);

/* Where the contents of the first section that is called @name start */
size_t section_offset(GBytes *stream, const char *name);
size_t section_size(GBytes *stream, const char *name);

/*
 * In format 1 a section holds one frame: "IBST", the version, the length of
 * the body, a CRC of those, the body, and its CRC.
 */
enum {
    FRAME_VERSION = 4, FRAME_LENGTH = 8, FRAME_CRC = 12, FRAME_BODY = 16,
    FRAME_TRAILER = 4,
};

size_t frame_size(const char *frame);

/* Make both CRCs fit a frame that has been altered. */
void frame_forge(char *frame);

/* The CRC-32 of frames, which is also that of Ethernet and of the ICRC */
uint32_t crc32_of(const void *bytes, size_t size);

GBytes *read_file(const char *path);
void write_file(const char *path, GBytes *bytes);

/* machine_save() and machine_load(), with the stream in memory */
GBytes *save_to_bytes(Fixture *f);
bool load_from_bytes(Fixture *f, GBytes *stream);

/*
 * Send a new QEMU the stream up to near the end of @section, call @meanwhile,
 * and send the rest.  Returns whether the load has succeeded.
 */
bool load_in_two_parts(Fixture *f, const char *section,
                       void (*meanwhile)(Fixture *f));

#endif
