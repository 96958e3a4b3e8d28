/*
 * eHCA qtests: the files in tests/streams
 *
 * Inside its xz compression a file has, with big-endian numbers:
 *
 *   8 bytes  the virtual clock
 *   4 bytes  the size of the heap
 *   4 bytes  the size of the sections
 *   the heap, the sections, and the transcript in JSON
 *
 * v1.xz has only the clock, the heap, and the frames of a switch and an
 * adapter.  The files in frames/ have sections alone, for stream-test.c.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/bswap.h"
#include "qobject/qjson.h"
#include "fixture.h"
#include "../sections.h"
#include "file.h"

enum { AT_HEAP_SIZE = 8, AT_SECTIONS_SIZE = 12, HEADER_SIZE = 16 };

/* The program is somewhere below the top of the checkout. */
char *kept_folder(void)
{
    g_autofree char *up = g_canonicalize_filename(g_test_get_dir(G_TEST_DIST),
                                                  NULL);

    for (char *end = strchr(up, 0); end; end = strrchr(up, '/')) {
        g_autofree char *folder = NULL;

        *end = 0;
        folder = g_strconcat(up, "/tests/streams", NULL);
        if (g_file_test(folder, G_FILE_TEST_IS_DIR)) {
            return g_steal_pointer(&folder);
        }
    }
    g_error("tests/streams is not above the program; set G_TEST_SRCDIR");
}

static void xz(const char *option, const char *from, const char *to)
{
    const char *argv[] = { "/bin/sh", "-c", "xz \"$0\" <\"$1\" >\"$2\"", option,
                           from, to, NULL };
    int status;

    g_assert_true(g_spawn_sync(NULL, (char **)argv, NULL, 0, NULL, NULL, NULL,
                               NULL, &status, NULL));
    g_assert_cmpint(status, ==, 0);
}

static void parse_bare_frames(Kept *kept, const char *at, const char *end)
{
    const char *first = memmem(at, end - at, "IBST", 4), *second;
    GByteArray *sections = g_byte_array_new();

    g_assert_nonnull(first);
    second = first + frame_size(first);
    g_assert_true(second + frame_size(second) == end);
    sections_append(sections, "ib-switch", 1, first, second - first);
    sections_append(sections, "ehca", 1, second, end - second);
    kept->heap = g_bytes_new(at, first - at);
    kept->sections = g_byte_array_free_to_bytes(sections);
}

static void parse_parts(Kept *kept, const char *bytes)
{
    const char *heap = bytes + HEADER_SIZE;
    const char *sections = heap + ldl_be_p(bytes + AT_HEAP_SIZE);
    const char *json = sections + ldl_be_p(bytes + AT_SECTIONS_SIZE);

    kept->heap = g_bytes_new(heap, sections - heap);
    kept->sections = g_bytes_new(sections, json - sections);
    kept->transcript = qobject_to(QList, qobject_from_json(json, &error_abort));
    g_assert_nonnull(kept->transcript);
}

Kept *kept_read(const char *name)
{
    g_autofree char *folder = kept_folder(), *plain = temp_file();
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *bytes = NULL;
    Kept *kept = g_new0(Kept, 1);
    size_t size;

    xz("-d", path, plain);
    g_assert_true(g_file_get_contents(plain, &bytes, &size, NULL));
    unlink(plain);
    kept->clock = ldq_be_p(bytes);
    if (g_str_equal(name, "v1.xz")) {
        parse_bare_frames(kept, bytes + sizeof(kept->clock), bytes + size);
    } else {
        parse_parts(kept, bytes);
    }
    return kept;
}

void kept_write(const Kept *kept, const char *path)
{
    g_autoptr(GString) json = qobject_to_json(QOBJECT(kept->transcript));
    GBytes *parts[] = { kept->heap, kept->sections };
    GString *all = g_string_new(NULL);
    g_autofree char *plain = temp_file();
    g_autoptr(GBytes) bytes = NULL;

    g_string_set_size(all, HEADER_SIZE);
    stq_be_p(all->str, kept->clock);
    stl_be_p(all->str + AT_HEAP_SIZE, g_bytes_get_size(kept->heap));
    stl_be_p(all->str + AT_SECTIONS_SIZE, g_bytes_get_size(kept->sections));
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        g_string_append_len(all, g_bytes_get_data(parts[i], NULL),
                            g_bytes_get_size(parts[i]));
    }
    g_string_append(all, json->str);
    bytes = g_string_free_to_bytes(all);
    write_file(plain, bytes);
    xz("-z", plain, path);
    unlink(plain);
}

void kept_free(Kept *kept)
{
    g_bytes_unref(kept->heap);
    g_bytes_unref(kept->sections);
    qobject_unref(kept->transcript);
    g_free(kept);
}
