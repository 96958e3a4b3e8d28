/*
 * eHCA qtests: streams that are damaged, foreign or from an earlier build
 *
 * The frames around the devices' states are described in ib/sealed.h.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "heap.h"
#include "workload.h"

enum { AT_VERSION = 4, AT_LENGTH = 8, AT_CRC = 12, AT_BODY = 16, TRAILER = 4 };

/* In the order of their frames */
static const char *const devices[] = { "ib-switch", "ehca0" };
enum { SWITCH, ADAPTER, FRAMES };

typedef struct Stream {
    char *path;
    char *bytes;
    size_t size;
    char *frames[FRAMES];
} Stream;

static uint32_t crc(const char *bytes, size_t size)
{
    uint32_t sum = UINT32_MAX;

    while (size--) {
        sum ^= (uint8_t)*bytes++;
        for (int bit = 0; bit < 8; bit++) {
            sum = sum >> 1 ^ (sum & 1 ? 0xedb88320 : 0);
        }
    }
    return ~sum;
}

static size_t frame_size(const char *frame)
{
    return AT_BODY + ldl_be_p(frame + AT_LENGTH) + TRAILER;
}

static void forge(char *frame)
{
    size_t length = ldl_be_p(frame + AT_LENGTH);

    stl_be_p(frame + AT_CRC, crc(frame, AT_CRC));
    stl_be_p(frame + AT_BODY + length, crc(frame + AT_BODY, length));
}

static void read_stream(Stream *s)
{
    char *at;

    g_assert_true(g_file_get_contents(s->path, &s->bytes, &s->size, NULL));
    at = s->bytes;
    for (int i = 0; i < FRAMES; i++) {
        do {
            at = memmem(at + 1, s->bytes + s->size - at - 1, "IBST", 4);
            g_assert_nonnull(at);
        } while ((uint32_t)ldl_be_p(at + AT_CRC) != crc(at, AT_CRC));
        s->frames[i] = at;
    }
}

static void save_stream(Fixture *f, Stream *s)
{
    s->path = temp_file();
    machine_save(f, s->path);
    read_stream(s);
}

static void drop_stream(Stream *s)
{
    unlink(s->path);
    g_free(s->path);
    g_free(s->bytes);
}

static void write_file(const char *path, const void *bytes, size_t size)
{
    g_assert_true(g_file_set_contents(path, bytes, size, NULL));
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

static void test_truncated(const void *unused)
{
    Fixture *f = start_used();
    Stream s;

    save_stream(f, &s);
    for (int i = 0; i < FRAMES; i++) {
        size_t size = frame_size(s.frames[i]);
        const size_t cuts[] = { AT_LENGTH, size / 2, size - 1 };

        for (size_t n = 0; n < ARRAY_SIZE(cuts); n++) {
            write_file(s.path, s.bytes, s.frames[i] - s.bytes + cuts[n]);
            assert_not_taken(f, &s, f->devices, i, "is truncated");
        }
    }
    drop_stream(&s);
    machine_stop(f);
}

static void test_mismatched(const void *unused)
{
    static const char *const properties[][2] = {
        { "guid", "0x1000" }, { "model", "ehca1" }, { "max-qp", "100" },
        { "max-cq", "100" }, { "max-mr", "100" }, { "max-mw", "100" },
        { "max-eq", "100" }, { "max-pages", "100000" }, { "timing", "link" },
        { "full-flush", "on" }, { "always-solicit", "off" },
        { "always-fence", "off" },
    };
    Fixture *f = start_used();
    Stream s;

    save_stream(f, &s);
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
    int fd = open(s->path, O_WRONLY);

    bad[offset] ^= 0x41;
    if (forged) {
        forge(bad);
    }
    g_assert_cmpint(pwrite(fd, bad, size, good - s->bytes), ==, size);
    said = qtest_hmp(f->qts, "loadvm s0");
    assert_says(said, device, words);
    assert_contains(said, "while loading VM state");
    g_assert_cmpint(pwrite(fd, good, size, good - s->bytes), ==, size);
    close(fd);
}

static void alter(Fixture *f, const Stream *s, int frame, size_t offset,
                  bool forged, const char *words)
{
    alter_frame(f, s, s->frames[frame], devices[frame], offset, forged, words);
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

EHCA_TEST_WITH(stream, altered, UNOPENED, "-device ehca")
{
    Stream s = { temp_file() };

    excuse_qemu_leaks();
    machine_replace(f, "");
    attach_adapter(f, f->hca, 0, PORTS_UP);

    /* The machine has a link that the snapshot's switch knows nothing of. */
    attach_image(f, s.path, true);
    set_link(f, 2, false);
    snapshot(f, "savevm", 0);
    set_link(f, 2, true);
    read_stream(&s);

    for (int i = 0; i < FRAMES; i++) {
        size_t size = frame_size(s.frames[i]);

        alter(f, &s, i, 0, false, "magic number");
        for (size_t at = AT_VERSION; at < AT_BODY; at += 4) {
            alter(f, &s, i, at, false, "wrong checksum in its header");
        }
        for (size_t at = AT_BODY; at < size; at += size / 4) {
            alter(f, &s, i, at, false, "wrong checksum");
        }
        alter(f, &s, i, size - 1, false, "wrong checksum");
        alter(f, &s, i, AT_VERSION + 3, true, "has format version 64,");
        assert_reset_helps(f);
    }

    /* The first field; and the last, when all resources have been made */
    alter(f, &s, ADAPTER, AT_BODY, true, "'guid' differs");
    assert_reset_helps(f);
    alter(f, &s, ADAPTER, frame_size(s.frames[ADAPTER]) - TRAILER - 1, true,
          "ehca0: ");
    assert_no_resources(f);
    assert_reset_helps(f);

    snapshot(f, "loadvm", 0);
    g_assert_cmpint(resource_count(f, "qp"), ==, 2);
    set_link(f, 2, true);
    drop_stream(&s);
}

/* The frame follows the section's name, instance and version. */
static const char *find_frame(const Stream *s, const char *section)
{
    g_autofree char *name = g_strconcat("?", section, NULL);
    const char *at;

    name[0] = strlen(section);
    at = memmem(s->bytes, s->size, name, strlen(name));
    g_assert_nonnull(at);
    at += strlen(name) + 8;
    g_assert_cmpmem(at, 4, "IBST", 4);
    return at;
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
    read_stream(&s);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *frame = find_frame(&s, cases[i].section);
        const char *device = cases[i].device;
        size_t size = frame_size(frame);

        alter_frame(&f, &s, frame, device, 0, false, "magic number");
        alter_frame(&f, &s, frame, device, size / 2, false, "wrong checksum");
        alter_frame(&f, &s, frame, device, AT_VERSION + 3, true,
                    "has format version 64,");
        alter_frame(&f, &s, frame, device, AT_BODY + cases[i].field, true,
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

/*
 * A kept stream has only what is ours: the clock in 8 bytes, the memory that
 * the workload has allocated, and the frames.
 */

static void xz(const char *option, const char *from, const char *to)
{
    const char *argv[] = { "/bin/sh", "-c", "xz \"$0\" <\"$1\" >\"$2\"", option,
                           from, to, NULL };
    int status;

    g_assert_true(g_spawn_sync(NULL, (char **)argv, NULL, 0, NULL, NULL, NULL,
                               NULL, &status, NULL));
    g_assert_cmpint(status, ==, 0);
}

static void run_until(Fixture *f, Workload *w, unsigned steps)
{
    while (w->done < steps) {
        workload_step(f, w);
        if (w->done > WORKLOAD_BUSY) {
            g_free(workload_observe(f, w));
        }
    }
}

static Fixture *start_busy(Workload *w)
{
    Fixture *f = machine_start("-device ehca,seed=7");

    attach_adapter(f, f->hca, 0, OPENED);
    run_until(f, w, WORKLOAD_BUSY);
    return f;
}

static void write_kept(const char *path)
{
    Workload w = { };
    Fixture *f = start_busy(&w);
    g_autoptr(GBytes) heap = read_heap(f);
    g_autoptr(GString) kept = g_string_new(NULL);
    uint64_t clock = cpu_to_be64(f->now);
    Stream s;

    save_stream(f, &s);
    g_string_append_len(kept, (char *)&clock, sizeof(clock));
    g_string_append_len(kept, g_bytes_get_data(heap, NULL),
                        g_bytes_get_size(heap));
    for (int i = 0; i < FRAMES; i++) {
        g_string_append_len(kept, s.frames[i], frame_size(s.frames[i]));
    }
    write_file(s.path, kept->str, kept->len);
    xz("-z", s.path, path);
    drop_stream(&s);
    machine_stop(f);
}

/*
 * The workload's first steps only tell the driver library where things are.
 * The rest of the stream is that of a machine with nothing but interrupts.
 */
static void load_kept(const char *path)
{
    Workload w = { };
    Fixture *f = start_busy(&w), *blank = machine_start(f->devices);
    g_autoptr(GString) spliced = g_string_new(NULL);
    Stream kept = { temp_file() }, s;
    const char *from;

    xz("-d", path, kept.path);
    read_stream(&kept);
    attach_adapter(blank, blank->hca, 0, OPENED);
    save_stream(blank, &s);
    machine_stop(blank);
    from = s.bytes;
    for (int i = 0; i < FRAMES; i++) {
        g_string_append_len(spliced, from, s.frames[i] - from);
        g_string_append_len(spliced, kept.frames[i],
                            frame_size(kept.frames[i]));
        from = s.frames[i] + frame_size(s.frames[i]);
    }
    g_string_append_len(spliced, from, s.bytes + s.size - from);
    write_file(s.path, spliced->str, spliced->len);

    f->now = ldq_be_p(kept.bytes);
    g_assert_true(machine_load(f, s.path));
    f->io.write(&f->io, HEAP_BASE, kept.bytes + 8,
                kept.frames[0] - kept.bytes - 8);
    run_until(f, &w, WORKLOAD_STEPS);
    drop_stream(&kept);
    drop_stream(&s);
    machine_stop(f);
}

/* The program is somewhere below the top of the checkout. */
static char *find_streams(void)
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

static void test_kept(const void *unused)
{
    g_autofree char *folder = find_streams();
    g_autoptr(GDir) dir = NULL;
    unsigned count = 0;

    if (g_getenv("EHCA_WRITE_STREAM")) {
        write_kept(g_getenv("EHCA_WRITE_STREAM"));
    }
    dir = g_dir_open(folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(dir)); count++) {
        g_autofree char *path = g_build_filename(folder, name, NULL);

        g_test_message("%s", name);
        load_kept(path);
    }
    g_assert_cmpuint(count, >, 0);
}

static void __attribute__((constructor)) add_streams(void)
{
    add_plain_test("stream/truncated", test_truncated, NULL);
    add_plain_test("stream/mismatched", test_mismatched, NULL);
    add_plain_test("stream/altered-fabric", test_altered_fabric, NULL);
    add_plain_test("stream/kept", test_kept, NULL);
}
