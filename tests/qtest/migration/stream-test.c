/*
 * eHCA qtests: streams that are damaged or foreign
 *
 * The emulator does not write format 1.  For the tests of that format,
 * tests/streams/frames has the sections that the first release saved at the
 * same points, and they replace the emulator's own.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "heap.h"
#include "endpoint.h"
#include "sections.h"
#include "kept/file.h"

/* Of the images that attach_image() formats */
#define CLUSTER_SIZE (2 * MiB)

static const char *const sections[] = { "ib-switch", "ehca" };
static const char *const devices[] = { "ib-switch", "ehca0" };
enum { SWITCH, ADAPTER, FRAMES };

typedef struct Stream {
    char *path;
    GBytes *bytes;              /* of the whole file */
} Stream;

static const char *start_of(const Stream *s)
{
    return g_bytes_get_data(s->bytes, NULL);
}

static const char *find_frame(const Stream *s, const char *section)
{
    return start_of(s) + section_offset(s->bytes, section);
}

static GBytes *with_frames(GBytes *stream, const char *file)
{
    g_autoptr(Kept) kept = kept_read(file);

    return sections_replace(stream, kept->sections);
}

static void save_stream(Fixture *f, Stream *s, bool format_1)
{
    g_autoptr(GBytes) own = NULL;

    s->path = temp_file();
    machine_save(f, s->path);
    own = read_file(s->path);
    s->bytes = format_1 ? with_frames(own, "frames/used.xz") : g_bytes_ref(own);
    write_file(s->path, s->bytes);
}

static void overwrite(const Stream *s, size_t offset, const void *bytes,
                      size_t size)
{
    int fd = open(s->path, O_WRONLY);

    g_assert_cmpint(pwrite(fd, bytes, size, offset), ==, size);
    close(fd);
}

/* The image's only snapshot has our sections in its last cluster. */
static void put_frames_in_image(Stream *s, const char *file)
{
    g_autoptr(GBytes) image = read_file(s->path), own = NULL, old = NULL;
    size_t start = QEMU_ALIGN_DOWN(section_offset(image, "ib-switch"),
                                   CLUSTER_SIZE);

    own = g_bytes_new_from_bytes(image, start, MIN(g_bytes_get_size(image) -
                                                   start, CLUSTER_SIZE));
    old = with_frames(own, file);
    overwrite(s, start, g_bytes_get_data(old, NULL),
              MIN(g_bytes_get_size(old), CLUSTER_SIZE));
    s->bytes = read_file(s->path);
}

static void drop_stream(Stream *s)
{
    unlink(s->path);
    g_free(s->path);
    g_bytes_unref(s->bytes);
}

static void assert_says(const char *text, const char *device,
                        const char *words)
{
    g_autofree char *name = g_strconcat(device, ": ", NULL);

    assert_contains(text, name);
    assert_contains(text, words);
}

/* Migrate into a machine with @options, which must refuse. */
static void assert_not_taken(Fixture *f, const Stream *s, const char *options,
                             int frame, const char *words)
{
    g_autofree char *errors = temp_file();
    g_autofree char *quoted = g_shell_quote(errors);
    g_autofree char *command = g_strdup_printf("%s 2>%s", options, quoted);
    g_autofree char *text = NULL;
    const char *usual = f->devices;

    f->devices = command;
    g_assert_false(machine_load(f, s->path));
    f->devices = usual;
    g_assert_true(g_file_get_contents(errors, &text, NULL, NULL));
    unlink(errors);
    assert_says(text, devices[frame], words);
}

static Fixture *start_used(void)
{
    Fixture *f = machine_start("-device ehca");

    attach_adapter(f, f->hca, 0, PORTS_UP);
    return f;
}

static void test_truncated(const void *format_1)
{
    Fixture *f = start_used();
    Stream s;

    save_stream(f, &s, GPOINTER_TO_INT(format_1));
    for (int i = 0; i < FRAMES; i++) {
        const char *frame = find_frame(&s, sections[i]);
        size_t size = section_size(s.bytes, sections[i]);
        const size_t cuts[] = { FRAME_LENGTH, size / 2, size - 1 };

        for (size_t n = 0; n < ARRAY_SIZE(cuts); n++) {
            g_autoptr(GBytes) part = g_bytes_new_from_bytes(
                s.bytes, 0, frame - start_of(&s) + cuts[n]);

            write_file(s.path, part);
            assert_not_taken(f, &s, f->devices, i, "is truncated");
        }
    }
    drop_stream(&s);
    machine_stop(f);
}

static void test_mismatched(const void *format_1)
{
    static const char *const properties[][2] = {
        { "guid", "0x1000" }, { "model", "ehca1" }, { "max-qp", "100" },
        { "max-cq", "100" }, { "max-mr", "100" }, { "max-mw", "100" },
        { "max-eq", "100" }, { "max-pages", "100000" }, { "timing", "link" },
        { "full-flush", "on" }, { "always-solicit", "off" },
        { "always-fence", "off" }, { "events", "latched" }, { "width", "12x" },
        { "speed", "qdr" },
    };
    Fixture *f = start_used();
    Stream s;

    save_stream(f, &s, GPOINTER_TO_INT(format_1));
    for (size_t i = 0; i < ARRAY_SIZE(properties); i++) {
        g_autofree char *options = g_strdup_printf("-device ehca,%s=%s",
            properties[i][0], properties[i][1]);
        g_autofree char *words = g_strdup_printf("'%s' differs",
                                                 properties[i][0]);

        assert_not_taken(f, &s, options, ADAPTER, words);
    }
    assert_not_taken(f, &s, "-device ehca,ports=1", SWITCH,
                     "does not fit the cabling");
    assert_not_taken(f, &s, "-device ehca -global ib-switch.ports=8", SWITCH,
                     "'ports' differs");
    assert_not_taken(f, &s, "-device ehca -global ib-switch.managed=off",
                     SWITCH, "'managed' differs");
    drop_stream(&s);
    machine_stop(f);
}

/* Flip bits of a frame inside the image, see loadvm refuse, and undo that. */
static void alter_frame(Fixture *f, const Stream *s, const char *good,
                        const char *device, size_t offset, bool forged,
                        const char *words)
{
    size_t size = frame_size(good);
    g_autofree char *bad = g_memdup2(good, size), *said = NULL;

    bad[offset] ^= 0x41;
    if (forged) {
        frame_forge(bad);
    }
    overwrite(s, good - start_of(s), bad, size);
    said = qtest_hmp(f->qts, "loadvm s0");
    assert_says(said, device, words);
    assert_contains(said, "while loading VM state");
    overwrite(s, good - start_of(s), good, size);
}

static void alter(Fixture *f, const Stream *s, int frame, size_t offset,
                  bool forged, const char *words)
{
    alter_frame(f, s, find_frame(s, sections[frame]), devices[frame], offset,
                forged, words);
}

static void alter_byte(Fixture *f, const Stream *s, const char *good,
                       const char *device, const char *words)
{
    const char bad = *good ^ 0x41;
    g_autofree char *said = NULL;

    overwrite(s, good - start_of(s), &bad, 1);
    said = qtest_hmp(f->qts, "loadvm s0");
    assert_says(said, device, words);
    overwrite(s, good - start_of(s), good, 1);
}

static void assert_reset_helps(Fixture *f)
{
    Endpoint a, b;

    machine_reset(f);
    qtest_qmp_assert_success(f->qts, "{'execute': 'cont'}");
    assert_no_resources(f);
    attach_adapter(f, f->hca, 0, PORTS_UP);
    open_pair(f, &a, &b);
    transfer(&a, &b, 1, 100);
}

static void save_unplugged(Fixture *f, const Stream *s)
{
    excuse_qemu_leaks();
    machine_replace(f, "");
    attach_adapter(f, f->hca, 0, PORTS_UP);

    /* The machine has a link that the snapshot's switch knows nothing of. */
    attach_image(f, s->path, true);
    set_link(f, 2, false);
    snapshot(f, "savevm", 0);
    set_link(f, 2, true);
}

EHCA_TEST_WITH(stream, altered, UNOPENED, "-device ehca")
{
    Stream s = { temp_file() };

    save_unplugged(f, &s);
    put_frames_in_image(&s, "frames/unplugged.xz");

    for (int i = 0; i < FRAMES; i++) {
        size_t size = frame_size(find_frame(&s, sections[i]));

        alter(f, &s, i, 0, false, "magic number");
        for (size_t at = FRAME_VERSION; at < FRAME_BODY; at += 4) {
            alter(f, &s, i, at, false, "wrong checksum in its header");
        }
        for (size_t at = FRAME_BODY; at < size; at += size / 4) {
            alter(f, &s, i, at, false, "wrong checksum");
        }
        alter(f, &s, i, size - 1, false, "wrong checksum");
        alter(f, &s, i, FRAME_VERSION + 3, true, "has format version 64,");
        assert_reset_helps(f);
    }

    /* The first field; and the last, when all resources have been made */
    alter(f, &s, ADAPTER, FRAME_BODY, true, "'guid' differs");
    assert_reset_helps(f);
    alter(f, &s, ADAPTER,
          frame_size(find_frame(&s, "ehca")) - FRAME_TRAILER - 1, true,
          "ehca0: ");
    assert_no_resources(f);
    assert_reset_helps(f);

    snapshot(f, "loadvm", 0);
    g_assert_cmpint(resource_count(f, "qp"), ==, 2);
    set_link(f, 2, true);
    drop_stream(&s);
}

/* Format 2 has no checksum, so these are bytes that a validator looks at. */
EHCA_TEST_WITH(stream, refused, UNOPENED, "-device ehca")
{
    Stream s = { temp_file() };
    const char *start;
    size_t size;

    save_unplugged(f, &s);
    s.bytes = read_file(s.path);

    /* The first field of each section */
    alter_byte(f, &s, find_frame(&s, "ib-switch"), "ib-switch",
               "'managed' differs");
    assert_reset_helps(f);
    start = find_frame(&s, "ehca");
    alter_byte(f, &s, start, "ehca0", "'guid' differs");
    assert_reset_helps(f);

    /* The end of the last list, when all resources have been made */
    size = section_size(s.bytes, "ehca");
    alter_byte(f, &s, start + size - 1, "ehca0", "saved schedule is invalid");
    assert_no_resources(f);
    assert_reset_helps(f);

    /* A later version, which QEMU refuses after it has loaded the switch */
    alter_byte(f, &s, start - 1, "savevm", "unsupported version 67 for 'ehca'");
    assert_reset_helps(f);

    snapshot(f, "loadvm", 0);
    g_assert_cmpint(resource_count(f, "qp"), ==, 2);
    set_link(f, 2, true);
    drop_stream(&s);
}

static void test_altered_fabric(const void *unused)
{
    static const struct {
        const char *section, *device;
        size_t field;           /* one that must be as on the command line */
        const char *words;
    } cases[] = {
        { "ib-netdev", "InfiniBand link on netdev 'cable'", 5, "another GUID" },
        { "ib-gateway", "ib-gateway 'gw'", 0, "'mtu' differs" },
    };
    Stream s = { temp_file() };
    int cable[2], ethernet[2];
    Fixture f = { };

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, cable));
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, ethernet));
    excuse_qemu_leaks();
    f.qts = qtest_initf("-M none -netdev socket,id=ethernet,fd=%d"
                        " -netdev stream,id=cable,addr.type=fd,addr.str=%d"
                        " -device ib-link,netdev=cable"
                        " -device ib-gateway,id=gw,netdev=ethernet",
                        ethernet[1], cable[1]);
    settle(&f);
    attach_image(&f, s.path, true);
    snapshot(&f, "savevm", 0);
    put_frames_in_image(&s, "frames/fabric.xz");

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *frame = find_frame(&s, cases[i].section);
        const char *device = cases[i].device;
        size_t size = frame_size(frame);

        alter_frame(&f, &s, frame, device, 0, false, "magic number");
        alter_frame(&f, &s, frame, device, size / 2, false, "wrong checksum");
        alter_frame(&f, &s, frame, device, FRAME_VERSION + 3, true,
                    "has format version 64,");
        alter_frame(&f, &s, frame, device, FRAME_BODY + cases[i].field, true,
                    cases[i].words);

        /* The devices are as they were, so their state can be used again. */
        g_assert_true(qtest_qom_get_bool(f.qts, "gw", "joined"));
        snapshot(&f, "savevm", 1 + i);
        snapshot(&f, "loadvm", 1 + i);
    }
    snapshot(&f, "loadvm", 0);
    qtest_quit(f.qts);
    for (int i = 0; i < 2; i++) {
        close(cable[i]);
        close(ethernet[i]);
    }
    drop_stream(&s);
}

static void __attribute__((constructor)) add_streams(void)
{
    add_plain_test("stream/truncated", test_truncated, NULL);
    add_plain_test("stream/truncated-format-1", test_truncated,
                   GINT_TO_POINTER(true));
    add_plain_test("stream/mismatched", test_mismatched, NULL);
    add_plain_test("stream/mismatched-format-1", test_mismatched,
                   GINT_TO_POINTER(true));
    add_plain_test("stream/altered-fabric", test_altered_fabric, NULL);
}
