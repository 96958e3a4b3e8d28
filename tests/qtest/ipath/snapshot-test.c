/*
 * InfiniPath qtests: snapshots and migration
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "card.h"
#include "heap.h"
#include "../migration/kept/file.h"
#include "../migration/sections.h"

#define KEPT_STREAM "ipath/v2.xz"

/* Places in a card's section, which must never move */
enum {
    AT_EEPROM = 8 + 1 + 4 + 4096 + 16,
    AT_REGISTERS = AT_EEPROM + 9 + EEPROM_SIZE,
    AT_TRAINING = AT_REGISTERS + 8 * (135 + 44) + 2,
    AT_SEND_COUNT = AT_TRAINING + 4,
    AT_CONTEXTS = AT_SEND_COUNT + 1 + 120,
    AT_BUFFERS = AT_CONTEXTS + 5 * (21 + 4 * EAGER_COUNT),
    BUFFER_SIZE = 3 + MAX_PACKET,
};

/*
 * The first card is in loopback, with a full ring, packets that wait, one that
 * is half stored, a late MSI, a half-spent fault and a changed EEPROM.  The
 * second has a delayed packet, a hardware error and a link that recovers.  The
 * third one's link is quiet.
 */
#define BUSY_CARDS  "switch=sw|switch=sw,timing=link,seed=5|switch=sw"
#define BUSY_SWITCH "-device ib-switch,id=sw,ports=3,managed=off"
#define BUSY_PACKETS 30

static void make_busy(Fixture *f, Card *c)
{
    uint8_t bytes[MAX_PACKET];

    card_loop(c);
    card_command(c + 1, DO_ARM);
    card_command(c + 1, DO_ACTIVATE);
    card_put(c + 1, HW_MASK, 0);
    card_add_fault(c + 1, "hardware=buffer-parity");
    card_add_fault(c + 1, "phy=recovery,delay=20ms");
    card_add_fault(c + 1, "packet=delay,delay=30ms,traffic=all");
    card_send(c + 1, SMP(1));
    step_clock(f, 1);
    card_command(c + 2, DO_DOWN);

    g_assert_true(eeprom_write(c, 100, (const uint8_t *)"kept", 4));
    card_add_fault(c, "irq=late,count=1");
    card_add_fault(c, "receive=bad-vcrc,nth=" stringify(BUSY_PACKETS));
    for (unsigned i = 0; i < BUSY_PACKETS; i++) {
        card_send(c, DATA(i, 100, .slid = 9));
    }
    packet_build(DATA(99, 4096), bytes);
    card_store(c, buffer_offset(SMALL_BUFFERS), bytes, 2000);
}

static uint64_t packets_on_link(Card *c)
{
    g_autoptr(QList) ports = card_query(c, "query-ib-counters");
    const QDict *port = qobject_to(QDict, qlist_peek(ports));

    return qlist_size(qdict_get_qlist(qdict_get_qdict(port, "sent"),
                                      "opcodes"));
}

static void finish_busy(Fixture *f, Card *c)
{
    g_autoptr(QDict) info = card_info(c);
    uint8_t bytes[MAX_PACKET];
    size_t size = packet_build(DATA(99, 4096), bytes);

    g_assert_cmpint(qdict_get_int(info, "lid"), ==, 9);
    step_clock(f, 10 * SCALE_MS - 1);
    g_assert_false(card_take_msi(c));
    step_clock(f, 1);
    g_assert_true(card_take_msi(c));
    assert_register(c + 1, HW_STATUS, BIT_ULL(40));
    assert_register(c + 1, IBC_STATUS, RECOVERING);
    assert_register(c + 2, IBC_STATUS, QUIET);
    g_assert_cmpuint(packets_on_link(c + 1), ==, 0);
    step_clock(f, TRAINING_NS);
    assert_register(c + 1, IBC_STATUS, ACTIVE);
    assert_register(c + 2, IBC_STATUS, INIT);
    g_assert_cmpuint(packets_on_link(c + 1), ==, 1);

    card_store(c, buffer_offset(SMALL_BUFFERS) + 2000, bytes + 2000,
               size - 2000);
    assert_waiting(c, RING_FILL);
    for (unsigned i = 0; i < BUSY_PACKETS - 1; i++) {
        expect_packet(c, DATA(i, 100, .slid = 9));
    }
    expect_flags(c, RHF_VCRC);
    expect_packet(c, DATA(99, 4096));
    g_assert_cmpuint(card_avail(c, BUSY_PACKETS - 1), ==, GENERATION);
    assert_counter(c, N_SENT, BUSY_PACKETS + 1);
    g_assert_true(eeprom_read(c, 100, bytes, 4));
    g_assert_cmpmem(bytes, 4, "kept", 4);
}

CARD_TEST_WITH(snapshot, migration, PROBED, BUSY_CARDS, BUSY_SWITCH)
{
    make_busy(f, c);
    machine_migrate(f);
    finish_busy(f, c);
}

static void save_and_go_back(Fixture *f, Card *c)
{
    g_autofree char *image = temp_file();
    Card saved;

    attach_image(f, image, true);
    make_busy(f, c);
    snapshot(f, "savevm", 1);
    saved = *c;
    expect_packet(c, DATA(0, 100, .slid = 9));
    card_command(c + 1, DO_DISABLE);
    card_add_fault(c, "receive=header-full");
    snapshot(f, "loadvm", 1);
    unlink(image);
    *c = saved;
    finish_busy(f, c);
}

CARD_PLAIN_TEST(snapshot, loadvm)
{
    excuse_qemu_leaks();
    run_card_test(&(CardTest) { PROBED, BUSY_CARDS, BUSY_SWITCH,
                                save_and_go_back });
}

/* The MSI for a cable that QMP has pulled waits for the clock. */
CARD_TEST(snapshot, msi_due, JOINED)
{
    card_set_cable(c, false);
    g_assert_false(card_take_msi(c));
    machine_migrate(f);
    step_clock(f, 1);
    g_assert_true(card_take_msi(c));
}

/*
 * Only our sections are kept, so the bridges and the DMA windows are those of
 * the present machine.  EHCA_WRITE_STREAM=NAME writes NAME.xz instead.
 */
static void load_kept(Fixture *f, Card *c)
{
    g_autoptr(GBytes) own = NULL, stream = NULL;
    g_autoptr(Kept) kept = NULL;

    if (g_getenv("EHCA_WRITE_STREAM")) {
        g_autofree char *path = g_strconcat(g_getenv("EHCA_WRITE_STREAM"),
                                            ".xz", NULL);

        make_busy(f, c);
        own = save_to_bytes(f);
        kept = g_new(Kept, 1);
        *kept = (Kept) { f->now, read_heap(f), sections_extract(own),
                         qlist_new() };
        kept_write(kept, path);
        return;
    }
    kept = kept_read(KEPT_STREAM);
    f->io.write(&f->io, HEAP_BASE, g_bytes_get_data(kept->heap, NULL),
                g_bytes_get_size(kept->heap));
    own = save_to_bytes(f);
    stream = sections_replace(own, kept->sections);
    f->now = kept->clock;
    g_assert_true(load_from_bytes(f, stream));
    finish_busy(f, c);
}

CARD_PLAIN_TEST(snapshot, kept)
{
    if (!skip_unless_pseries()) {
        run_card_test(&(CardTest) { PROBED, BUSY_CARDS, BUSY_SWITCH,
                                    load_kept });
    }
}

/* The sender waits for room in the other card, and goes on after each load. */
CARD_TEST_WITH(snapshot, during_a_transfer, JOINED, "timing=link|", "")
{
    const uint16_t lid = card_lid(c + 1);

    for (unsigned i = 0; i < 80; i++) {
        card_send(c, DATA(i, 2048, .dlid = lid));
    }
    for (unsigned i = 0; i < 80; i++) {
        step_clock(f, 10 * SCALE_US);
        if (i % 25 == 1) {
            machine_migrate(f);
        }
        expect_packet(c + 1, DATA(i, 2048, .dlid = lid));
    }
    assert_errors(c + 1, 0);
}

/* A migration does not restart the 2 s that a stalled driver is given. */
CARD_TEST(snapshot, stalled_driver, LOOPED)
{
    for (unsigned i = 0; i < 40; i++) {
        card_send(c, DATA(i, 8));
    }
    step_clock(f, NANOSECONDS_PER_SECOND);
    machine_migrate(f);
    step_clock(f, NANOSECONDS_PER_SECOND);
    assert_errors(c, E_HEADER_FULL);
}

/* The card must refuse, and be left as a reset leaves it. */
static void assert_not_taken(Card *c, GBytes *stream, const char *properties,
                             const char *words)
{
    g_autofree char *path = temp_file(), *errors = NULL;
    g_autofree char *options = g_strdup_printf("2>'%s'", path);
    g_autofree char *shown = NULL;

    c->f->devices = card_options(properties, options);
    g_assert_false(load_from_bytes(c->f, stream));
    g_assert_true(g_file_get_contents(path, &errors, NULL, NULL));
    unlink(path);
    assert_contains(errors, "ipath0: ");
    assert_contains(errors, words);
    shown = qtest_hmp(c->f->qts, "info ipath");
    assert_contains(shown, "training=disabled state=down lid=0 loopback=no");
}

CARD_TEST(snapshot, refused, LOOPED)
{
    static const struct {
        size_t offset;
        uint8_t value;
        const char *words;
    } forgeries[] = {
        { AT_EEPROM + 6, EEPROM_SIZE, "EEPROM transfer" },
        { AT_REGISTERS + 0x140, 1, "geometry" },
        { AT_REGISTERS + IBC_STATUS + 7, INIT, "link state" },
        { AT_TRAINING, 9, "link state" },
        { AT_SEND_COUNT, 121, "send queue" },
        { AT_SEND_COUNT + 1, 200, "send queue" },
        { AT_BUFFERS + 3 + 1, 7, "send queue" },
        { AT_BUFFERS + BUFFER_SIZE + 2, 1, "send queue" },
        { AT_CONTEXTS + 12, 1, "eager ring" },
    };
    g_autoptr(GBytes) stream = NULL, truncated = NULL;
    size_t start, size;

    card_put(c, SEND_CTRL, 0);
    card_send(c, DATA(1, 8, .slid = 9));
    stream = save_to_bytes(f);
    start = section_offset(stream, "ipath");
    size = g_bytes_get_size(stream);
    for (size_t i = 0; i < ARRAY_SIZE(forgeries); i++) {
        uint8_t *bytes = g_memdup2(g_bytes_get_data(stream, NULL), size);
        g_autoptr(GBytes) forged = NULL;

        bytes[start + forgeries[i].offset] = forgeries[i].value;
        forged = g_bytes_new_take(bytes, size);
        assert_not_taken(c, forged, "", forgeries[i].words);
    }
    truncated = g_bytes_new_from_bytes(stream, 0, start + AT_BUFFERS);
    assert_not_taken(c, truncated, "", "truncated");
    assert_not_taken(c, stream, "guid=0x1234560000000000", "'guid' differs");
    assert_not_taken(c, stream, "timing=link", "'timing' differs");
}

static void reset(Fixture *f)
{
    qtest_system_reset(f->qts);
}

CARD_TEST(snapshot, reset_during_load, LOOPED)
{
    g_autoptr(QDict) info = NULL;

    g_assert_true(load_in_two_parts(f, "ipath", reset));
    info = card_info(c);
    g_assert_cmpstr(qdict_get_str(info, "state"), ==, "active");
}
