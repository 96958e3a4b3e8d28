/*
 * eHCA qtests: the sections of the InfiniBand devices in a migration stream
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "sections.h"

/* From QEMU's migration/savevm.h */
enum { STREAM_END = 0, SECTION_FULL = 4, SECTION_FOOTER = 0x7e };

/* A header has the type, an id, the name, the instance and the version. */
enum { AT_ID = 1, AT_NAME_LENGTH = 5, AT_NAME = 6, AFTER_NAME = 8 };

/* A footer has the type and the same id. */
#define FOOTER_SIZE 5

typedef struct Section {
    size_t start, contents, end;
} Section;

/* The section of a PCI device has the device's path before its name. */
static bool is_named(const uint8_t *at, const uint8_t *end, const char *name)
{
    const uint8_t *after = at + AT_NAME + at[AT_NAME_LENGTH];
    const uint8_t *start = after - strlen(name);

    return start >= at + AT_NAME && after <= end &&
           (start == at + AT_NAME || start[-1] == '/') &&
           !memcmp(start, name, strlen(name));
}

static bool is_our_header(const uint8_t *at, const uint8_t *end)
{
    return at[0] == SECTION_FULL && !lduw_be_p(at + AT_ID) &&
           (!memcmp(at + AT_NAME, "ib-", 3) ||
            !memcmp(at + AT_NAME, "ehca", 4) || is_named(at, end, "ipath"));
}

/* Go on to our next section.  @s starts zeroed. */
static bool next_section(GBytes *stream, Section *s)
{
    size_t size, at = s->end;
    const uint8_t *bytes = g_bytes_get_data(stream, &size);
    uint8_t footer[FOOTER_SIZE] = { SECTION_FOOTER };

    for (;; at++) {
        if (at + AT_NAME + AFTER_NAME > size) {
            return false;
        }
        if (is_our_header(bytes + at, bytes + size)) {
            break;
        }
    }
    s->start = at;
    s->contents = at + AT_NAME + bytes[at + AT_NAME_LENGTH] + AFTER_NAME;
    g_assert_cmpuint(s->contents, <, size);
    memcpy(footer + AT_ID, bytes + at + AT_ID, 4);
    s->end = s->contents;
    do {
        const uint8_t *found = memmem(bytes + s->end, size - s->end, footer,
                                      sizeof(footer));

        g_assert_nonnull(found);
        s->end = found - bytes + sizeof(footer);
    } while (s->end < size && bytes[s->end] != SECTION_FULL &&
             bytes[s->end] != STREAM_END);
    return true;
}

static void append_range(GByteArray *to, GBytes *from, size_t start, size_t end)
{
    const uint8_t *bytes = g_bytes_get_data(from, NULL);

    g_byte_array_append(to, bytes + start, end - start);
}

GBytes *sections_extract(GBytes *stream)
{
    GByteArray *ours = g_byte_array_new();

    for (Section s = { }; next_section(stream, &s);) {
        append_range(ours, stream, s.start, s.end);
    }
    g_assert_cmpuint(ours->len, >, 0);
    return g_byte_array_free_to_bytes(ours);
}

/* @sections go where our last section was, after all that they depend on. */
GBytes *sections_replace(GBytes *stream, GBytes *sections)
{
    GByteArray *result = g_byte_array_new();
    size_t done = 0;

    for (Section s = { }; next_section(stream, &s); done = s.end) {
        append_range(result, stream, done, s.start);
    }
    g_assert_cmpuint(done, >, 0);
    append_range(result, sections, 0, g_bytes_get_size(sections));
    append_range(result, stream, done, g_bytes_get_size(stream));
    return g_byte_array_free_to_bytes(result);
}

void sections_append(GByteArray *sections, const char *name, uint32_t version,
                     const void *contents, size_t size)
{
    const uint8_t start[AT_NAME] = { SECTION_FULL, 0, 0, 1, 0, strlen(name) };
    const uint8_t footer[FOOTER_SIZE] = { SECTION_FOOTER, 0, 0, 1, 0 };
    uint8_t numbers[AFTER_NAME] = { };

    stl_be_p(numbers + 4, version);
    g_byte_array_append(sections, start, sizeof(start));
    g_byte_array_append(sections, (const uint8_t *)name, strlen(name));
    g_byte_array_append(sections, numbers, sizeof(numbers));
    g_byte_array_append(sections, contents, size);
    g_byte_array_append(sections, footer, sizeof(footer));
}

static Section find_section(GBytes *stream, const char *name)
{
    const uint8_t *bytes = g_bytes_get_data(stream, NULL);

    for (Section s = { }; next_section(stream, &s);) {
        if (is_named(bytes + s.start, bytes + s.end, name)) {
            return s;
        }
    }
    g_error("the stream has no section '%s'", name);
}

size_t section_offset(GBytes *stream, const char *name)
{
    return find_section(stream, name).contents;
}

size_t section_size(GBytes *stream, const char *name)
{
    Section s = find_section(stream, name);

    return s.end - FOOTER_SIZE - s.contents;
}

uint32_t crc32_of(const void *bytes, size_t size)
{
    uint32_t sum = UINT32_MAX;

    for (const uint8_t *at = bytes; size--; at++) {
        sum ^= *at;
        for (int bit = 0; bit < 8; bit++) {
            sum = sum >> 1 ^ (sum & 1 ? 0xedb88320 : 0);
        }
    }
    return ~sum;
}

size_t frame_size(const char *frame)
{
    g_assert_cmpmem(frame, 4, "IBST", 4);
    return FRAME_BODY + ldl_be_p(frame + FRAME_LENGTH) + FRAME_TRAILER;
}

void frame_forge(char *frame)
{
    size_t length = ldl_be_p(frame + FRAME_LENGTH);

    stl_be_p(frame + FRAME_CRC, crc32_of(frame, FRAME_CRC));
    stl_be_p(frame + FRAME_BODY + length, crc32_of(frame + FRAME_BODY, length));
}

GBytes *read_file(const char *path)
{
    char *bytes;
    size_t size;

    g_assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    return g_bytes_new_take(bytes, size);
}

void write_file(const char *path, GBytes *bytes)
{
    g_assert_true(g_file_set_contents(path, g_bytes_get_data(bytes, NULL),
                                      g_bytes_get_size(bytes), NULL));
}

GBytes *save_to_bytes(Fixture *f)
{
    g_autofree char *path = temp_file();
    GBytes *stream;

    machine_save(f, path);
    stream = read_file(path);
    unlink(path);
    return stream;
}

bool load_from_bytes(Fixture *f, GBytes *stream)
{
    g_autofree char *path = temp_file();
    bool loaded;

    write_file(path, stream);
    loaded = machine_load(f, path);
    unlink(path);
    return loaded;
}

static bool is_loading(Fixture *f)
{
    g_autoptr(QDict) reply = qtest_qmp(f->qts, "{'execute': 'query-ib-nodes'}");

    return qdict_haskey(reply, "error");
}

bool load_in_two_parts(Fixture *f, const char *section,
                       void (*meanwhile)(Fixture *f))
{
    g_autoptr(GBytes) stream = save_to_bytes(f);
    size_t size, cut = section_offset(stream, section) +
                       section_size(stream, section) - 16;
    const char *bytes = g_bytes_get_data(stream, &size);
    int fds[2];

    machine_replace(f, "-incoming defer -global migration.x-events=on");
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds));
    qtest_qmp_fds_assert_success(f->qts, &fds[1], 1,
        "{'execute': 'getfd', 'arguments': {'fdname': 'stream'}}");
    close(fds[1]);
    qtest_qmp_assert_success(f->qts,
        "{'execute': 'migrate-incoming',"
        " 'arguments': {'uri': 'fd:stream', 'exit-on-error': false}}");

    g_assert_cmpint(qemu_write_full(fds[0], bytes, cut), ==, cut);
    while (!is_loading(f)) {
        continue;
    }
    meanwhile(f);
    /* A QEMU that refuses the stream need not read it to its end. */
    send(fds[0], bytes + cut, size - cut, MSG_NOSIGNAL);
    close(fds[0]);
    return migration_reaches(f, "completed");
}
