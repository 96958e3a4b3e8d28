/*
 * eHCA qtests: a link through shared memory, with the test as the peer
 *
 * The ring is written from docs/specs/link-protocol.rst.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <sys/ioctl.h>
#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "link-peer.h"
#include "tracing.h"

#define RING        3
#define WAKE        4
#define HEADER_SIZE 16
#define ENTRIES     (1 << 20)
#define FRAME_MAX   32768
#define FILE_SIZE   (4096 + ENTRIES + FRAME_MAX)
#define TICK_NS     (100 * SCALE_MS)
#define SMP_FRAME   (DATA_SIZE + 4 + SMP_SIZE)

enum { HEAD = 0, TAIL = 128 / 4, ASLEEP = 256 / 4 };

/* The ring that QEMU reads, and the one that it writes */
static uint32_t *to_qemu, *from_qemu;

static uint32_t *map_ring(int fd)
{
    uint32_t *ring = mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
                          fd, 0);

    g_assert_true(ring != MAP_FAILED);
    return ring;
}

static int new_file(size_t size, int seals)
{
    int fd = memfd_create("peer", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    g_assert_cmpint(ftruncate(fd, size), ==, 0);
    g_assert_cmpint(fcntl(fd, F_ADD_SEALS, seals), ==, 0);
    return fd;
}

static uint32_t *entry_at(uint32_t *ring, uint32_t position)
{
    return ring + (4096 + position % ENTRIES) / 4;
}

static void send_signal(Peer *p, uint8_t type)
{
    peer_begin(p, type);
    peer_put(p, HEADER_SIZE, false);
}

static void ring_add(Peer *p, size_t size)
{
    uint32_t *entry = entry_at(to_qemu, to_qemu[HEAD]);

    entry[0] = size;
    memcpy(entry + 2, p->frame, size);
    qatomic_store_release(&to_qemu[HEAD],
                          to_qemu[HEAD] + ROUND_UP(8 + size, 64));
}

/* Wake QEMU, and wait until it has read everything and sleeps again. */
static void ring_flush(Peer *p)
{
    qatomic_set(&to_qemu[ASLEEP], 0);
    send_signal(p, WAKE);
    for (int i = 0; !qatomic_load_acquire(&to_qemu[ASLEEP]); i++) {
        g_assert_cmpint(i, <, MAX_POLL_ROUNDS);
        g_usleep(1000);
    }
    /* The answers are complete once QEMU is back in its main loop. */
    link_is_shared(p->f);
}

static void ring_put(Peer *p, size_t size)
{
    ring_add(p, size);
    ring_flush(p);
}

static size_t ring_get(Peer *p)
{
    const uint32_t *entry = entry_at(from_qemu, from_qemu[TAIL]);
    size_t size;

    if (qatomic_load_acquire(&from_qemu[HEAD]) == from_qemu[TAIL]) {
        return 0;
    }
    size = entry[0];
    g_assert_cmpuint(size, <=, FRAME_MAX);
    memcpy(p->frame, entry + 2, size);
    qatomic_store_release(&from_qemu[TAIL],
                          from_qemu[TAIL] + ROUND_UP(8 + size, 64));
    return size;
}

static void say_hello(Peer *p)
{
    peer_begin_hello(p);
    stw_be_p(p->frame + 30, 2);
    peer_put(p, HELLO_SIZE, true);
}

/* Train on the socket; returns the features that QEMU has announced. */
static unsigned train_with_feature(Peer *p)
{
    unsigned features = 0;

    say_hello(p);
    while (peer_get(p)) {
        if (p->frame[5] == HELLO) {
            p->echo = ldl_be_p(p->frame + 8);
            features = lduw_be_p(p->frame + 30);
        } else {
            g_assert_cmpuint(p->frame[5], ==, RING);
        }
    }
    say_hello(p);
    g_assert_true(link_is(p->f, "up"));
    return features;
}

/* Offer @fd, which this closes, and wait until QEMU has dealt with that. */
static void offer(Peer *p, int fd)
{
    p->fd_to_send = fd;
    send_signal(p, RING);
    p->fd_to_send = -1;
    if (fd >= 0) {
        close(fd);
    }
    peer_put(p, peer_begin_data(p, 0, p->smps_sent + SMP_WINDOW), true);
}

static void expect_smp(Peer *p, size_t size)
{
    const uint8_t *mad = p->frame + DATA_SIZE + 4 + 28;

    g_assert_cmpuint(size, ==, SMP_FRAME);
    g_assert_cmphex(mad[3], ==, 0x81);
    g_assert_cmpuint(ldq_be_p(mad + 8), ==, p->smps_sent - 1);
}

static size_t begin_smp(Peer *p)
{
    return peer_begin_data(p, 1, p->smps_sent + SMP_WINDOW);
}

static void ask_on_socket(Peer *p)
{
    peer_put(p, begin_smp(p), true);
    expect_smp(p, peer_get(p));
    g_assert_false(link_is_shared(p->f));
}

static void ask_in_ring(Peer *p)
{
    ring_put(p, begin_smp(p));
    expect_smp(p, ring_get(p));
}

static void with_rings(const void *test)
{
    g_autofree Peer *p = peer_start("");
    int fd = new_file(FILE_SIZE, F_SEAL_SHRINK);

    g_assert_cmpuint(train_with_feature(p), ==, 2);
    g_assert_cmpint(ftruncate(p->fd_received, 0), ==, -1);
    to_qemu = map_ring(p->fd_received);
    close(p->fd_received);
    from_qemu = map_ring(fd);
    offer(p, fd);
    g_assert_cmpuint(peer_get(p), ==, HEADER_SIZE);
    g_assert_cmpuint(p->frame[5], ==, WAKE);
    g_assert_false(link_is_shared(p->f));
    ask_in_ring(p);
    g_assert_true(link_is_shared(p->f));

    ((void (*)(Peer *))test)(p);
    peer_stop(p);
    munmap(to_qemu, FILE_SIZE);
    munmap(from_qemu, FILE_SIZE);
}

#define RING_TEST(name)                 \
    static void name(Peer *p);          \
    LINK_TEST(name, with_rings, name)   \
    static void name(Peer *p)

RING_TEST(shm_wakes_only_a_sleeper)
{
    g_assert_cmpuint(link_number(p->f, "credits"), ==, 192);
    g_assert_cmpuint(peer_get(p), ==, 0);
    from_qemu[ASLEEP] = 1;
    ask_in_ring(p);
    ask_in_ring(p);
    g_assert_cmpuint(peer_get(p), ==, HEADER_SIZE);
    g_assert_cmpuint(p->frame[5], ==, WAKE);
    g_assert_cmpuint(peer_get(p), ==, 0);
}

/* Frames of the largest size start at the very end of the ring too. */
RING_TEST(shm_wraps)
{
    for (unsigned lap = 0; lap < 2; lap++) {
        while (to_qemu[HEAD] % ENTRIES != ENTRIES - 64) {
            ring_add(p, peer_begin_data(p, 0, p->smps_sent + SMP_WINDOW));
        }
        ring_flush(p);
        begin_smp(p);
        stl_be_p(p->frame + SMP_FRAME, 77 << 16 | (FRAME_MAX - SMP_FRAME - 4));
        ring_put(p, FRAME_MAX);
        expect_smp(p, ring_get(p));
    }
    g_assert_cmpuint(link_number(p->f, "junk-frames"), ==, 0);
}

RING_TEST(shm_waits_while_stopped)
{
    uint64_t frames = link_number(p->f, "frames-received");

    qtest_qmp_assert_success(p->f->qts, "{'execute': 'stop'}");
    ring_add(p, begin_smp(p));
    send_signal(p, WAKE);
    g_assert_cmpuint(link_number(p->f, "frames-received"), ==, frames);
    qtest_qmp_assert_success(p->f->qts, "{'execute': 'cont'}");
    peer_wait_for_frames(p, frames + 1);
    expect_smp(p, ring_get(p));
}

RING_TEST(shm_survives_a_lost_wakeup)
{
    uint64_t frames = link_number(p->f, "frames-received");

    ring_add(p, begin_smp(p));
    step_clock(p->f, TICK_NS);
    peer_wait_for_frames(p, frames + 1);
    expect_smp(p, ring_get(p));
}

RING_TEST(shm_bad_entries)
{
    static const struct {
        uint32_t size, advance;
    } cases[] = {
        { FRAME_MAX + 1, 2 * FRAME_MAX }, { UINT32_MAX, 64 }, { 57, 64 },
        { 0, 64 }, { 0, ENTRIES + 64 }, { 0, -64 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        entry_at(to_qemu, to_qemu[HEAD])[0] = cases[i].size;
        to_qemu[HEAD] += cases[i].advance;
        ring_flush(p);
        g_assert_cmpuint(link_number(p->f, "junk-frames"), ==, i + 1);
        g_assert_cmpuint(to_qemu[TAIL], ==, to_qemu[HEAD]);
        ask_in_ring(p);
    }
}

/* QEMU overwrites nothing unread, and goes on when there is room again. */
RING_TEST(shm_full)
{
    unsigned probes = ENTRIES / 64 + 100, answers = 0;

    for (unsigned i = 0; i < probes; i++) {
        peer_begin_data(p, 0, p->smps_sent + SMP_WINDOW);
        p->frame[7] = 1;
        ring_add(p, DATA_SIZE);
        qatomic_set(&to_qemu[ASLEEP], 0);
        send_signal(p, WAKE);
        while (!qatomic_load_acquire(&to_qemu[ASLEEP])) {
            g_thread_yield();
        }
    }
    ring_put(p, begin_smp(p));
    g_assert_cmpuint(from_qemu[HEAD] - from_qemu[TAIL], ==, ENTRIES);
    g_assert_cmpuint(link_number(p->f, "queued"), ==, 1);
    while (ring_get(p)) {
        answers++;
    }
    g_assert_cmpuint(answers, ==, ENTRIES / 64);

    step_clock(p->f, TICK_NS);
    g_assert_cmpuint(ring_get(p), ==, DATA_SIZE);
    expect_smp(p, ring_get(p));
}

static bool scribbling;

static void *scribble(void *unused)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    while (qatomic_read(&scribbling)) {
        uint32_t *ring = g_rand_boolean(random) ? to_qemu : from_qemu;
        uint8_t *entry = (uint8_t *)entry_at(ring, qatomic_read(&ring[TAIL]));

        qatomic_set(&entry[g_rand_int_range(random, 0, 96)],
                    g_rand_int(random));
    }
    return NULL;
}

/* The peer changes the frames while QEMU reads and writes them. */
RING_TEST(shm_scribbles)
{
    GThread *thread;

    qatomic_set(&scribbling, true);
    thread = g_thread_new("scribble", scribble, NULL);
    for (int round = 0; round < 200; round++) {
        for (int i = 0; i < 100; i++) {
            peer_begin_data(p, 0, SMP_WINDOW);
            stl_be_p(p->frame + DATA_SIZE, 1 << 16 | 4122);
            stq_be_p(p->frame + DATA_SIZE + 4, 0x0002000104060002);
            ring_add(p, DATA_SIZE + 4 + 4122);
        }
        ring_flush(p);
        from_qemu[TAIL] = from_qemu[HEAD] + (round % 2 ? 0 : round << 20);
    }
    qatomic_set(&scribbling, false);
    g_thread_join(thread);
    g_assert_cmpuint(link_number(p->f, "junk-frames"), >, 0);

    /* A new session works. */
    p->echo = p->smps_sent = 0;
    for (int i = 0; i < 2; i++) {
        peer_begin_hello(p);
        ring_put(p, HELLO_SIZE);
        while (ring_get(p)) {
            p->echo = ldl_be_p(p->frame + 8);
        }
    }
    ask_in_ring(p);
}

static unsigned count_descriptors(Peer *p)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd",
                                            qtest_pid(p->f->qts));
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    unsigned count = 0;

    while (g_dir_read_name(dir)) {
        count++;
    }
    return count;
}

/* Files with which the peer could make QEMU crash, and no file at all */
static void test_descriptors(const void *unused)
{
    const int files[] = {
        new_file(FILE_SIZE, 0),
        new_file(FILE_SIZE - 4096, F_SEAL_SHRINK),
        new_file(FILE_SIZE, F_SEAL_SHRINK | F_SEAL_WRITE),
        open("/dev/zero", O_RDWR | O_CLOEXEC),
        -1,
    };

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        g_autofree Peer *p = peer_start("");
        unsigned before;

        train_with_feature(p);
        close(p->fd_received);
        before = count_descriptors(p);
        offer(p, files[i]);
        ask_on_socket(p);
        g_assert_cmpuint(count_descriptors(p), ==, before);

        /* Only the first offer counts, and the others' files do not pile up. */
        for (int n = 0; n < 20; n++) {
            offer(p, new_file(FILE_SIZE, F_SEAL_SHRINK));
        }
        ask_on_socket(p);
        g_assert_cmpuint(link_number(p->f, "junk-frames"), ==, 20);
        g_assert_cmpuint(count_descriptors(p), <=, before + 1);
        shutdown(p->fd, SHUT_RDWR);
        qtest_qmp_eventwait(p->f->qts, "NETDEV_STREAM_DISCONNECTED");
        g_assert_true(link_is(p->f, "disconnected"));
        g_assert_cmpuint(count_descriptors(p), ==, before - 1);
        peer_stop(p);
    }
}

LINK_TEST(shm_descriptors, test_descriptors, NULL)

static int unread_bytes(Peer *p)
{
    int count;

    g_assert_cmpint(ioctl(p->fd, FIONREAD, &count), ==, 0);
    return count;
}

/* Read all hellos, with any that waits for room in the socket. */
static void drain_hellos(Peer *p, bool up)
{
    for (;;) {
        /* QEMU sees the room in its socket before it answers this query. */
        g_assert_cmpint(link_is(p->f, "up"), ==, up);
        if (!peer_get(p)) {
            return;
        }
        g_assert_cmpuint(p->frame[5], ==, HELLO);
        p->echo = ldl_be_p(p->frame + 8);
    }
}

/*
 * Read QEMU's hellos, and draw up to @most more that stay unread.  Returns how
 * many of those the socket has taken.
 */
static unsigned refill_socket(Peer *p, unsigned most)
{
    unsigned count;

    drain_hellos(p, false);
    for (count = 0; count < most; count++) {
        int before = unread_bytes(p);

        peer_begin_hello(p);
        stl_be_p(p->frame + 12, 0);
        peer_put(p, HELLO_SIZE, true);
        if (unread_bytes(p) == before) {
            break;
        }
    }
    return count;
}

static unsigned count_failed_offers(Peer *p)
{
    g_autofree char *log = take_log(p->f);
    g_auto(GStrv) parts = g_strsplit(log, "offers a ring: sent 0", 0);

    return *log ? g_strv_length(parts) - 1 : 0;
}

/* Each offer costs a ring, so a peer that does not read gets one in a tick. */
static void test_offer_to_full_socket(const void *unused)
{
    g_autofree Peer *p = peer_start("");

    /* The second time, the socket becomes full and no frame waits for it. */
    refill_socket(p, refill_socket(p, UINT_MAX));
    set_tracing(p->f, "ib_remote_shm_offer", true);
    for (int i = 0; i < 20; i++) {
        say_hello(p);
    }
    g_assert_cmpuint(count_failed_offers(p), ==, 1);

    drain_hellos(p, true);
    step_clock(p->f, TICK_NS);
    assert_trace(p->f, "*offers a ring: sent 1");
    g_assert_cmpuint(peer_get(p), ==, HEADER_SIZE);
    g_assert_cmpuint(p->frame[5], ==, RING);
    close(p->fd_received);
    peer_stop(p);
}

LINK_TEST(shm_offer_to_full_socket, test_offer_to_full_socket, NULL)

static void test_not_offered(const void *options)
{
    g_autofree Peer *p = peer_start(options);

    g_assert_cmpuint(train_with_feature(p), ==, 0);
    g_assert_cmpint(p->fd_received, ==, -1);
    g_assert_cmpuint(link_number(p->f, "credits"), ==, 10);
    offer(p, new_file(FILE_SIZE, F_SEAL_SHRINK));
    ask_on_socket(p);
    peer_stop(p);
}

LINK_TEST(shm_off, test_not_offered, ",link-shm=off")
LINK_TEST(shm_not_past_a_filter, test_not_offered,
          " -object filter-dump,id=f,netdev=n,file=/dev/null")
