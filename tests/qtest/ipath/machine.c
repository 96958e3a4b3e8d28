/*
 * InfiniPath qtests: the machine, PCI and QMP
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "libqos/pci-pc.h"
#include "libqos/pci-spapr.h"
#include "qobject/qjson.h"
#include "standard-headers/linux/pci_regs.h"
#include "card.h"

#define FIRST_BRIDGE    4
#define FIRST_BAR       0xc0000000
#define BAR_SIZE        (2 * MiB)
#define MSI_DATA        0x4d53

/* On pSeries: where the CPU sees the bus, and how memory is opened to it */
#define PCI_WINDOW      BIT_ULL(45)
#define PCI_LIOBN       0x80000000
#define PUT_TCE         0x20
#define PUT_TCE_LIST    0x13c
#define TCE_READ_WRITE  3
#define TCES_PER_CALL   (PAGE / 8)

bool is_pseries(void)
{
    return g_str_equal(qtest_get_arch(), "ppc64");
}

bool skip_unless_pseries(void)
{
    if (!is_pseries()) {
        g_test_skip("only for pSeries");
    }
    return !is_pseries();
}

static GStrv split_cards(const char *cards)
{
    return g_strsplit(*cards ? cards : " ", "|", 0);
}

const char *card_options(const char *cards, const char *options)
{
    g_autoptr(GString) all = g_string_new(options);
    g_auto(GStrv) each = split_cards(cards);

    for (unsigned i = 0; each[i]; i++) {
        g_string_append_printf(
            all, " -device %s=%u,id=b%u,addr=%u -device 'ipath,bus=b%u,id=c%u",
            is_pseries() ? "pci-bridge,shpc=off,chassis_nr" :
                           "pcie-root-port,chassis",
            i + 1, i, FIRST_BRIDGE + i, i, i);
        g_strstrip(each[i]);
        g_string_append_printf(all, "%s%s'", *each[i] ? "," : "", each[i]);
    }
    return g_intern_string(all->str);
}

/* libqos' bus is made anew each time, since a migration replaces the QEMU. */
static uint32_t config_access(Fixture *f, int devfn, uint8_t offset,
                              const uint32_t *value)
{
    QGuestAllocator rtas_memory;
    uint32_t result = 0;
    QPCIBus *bus;

    alloc_init(&rtas_memory, 0, HEAP_BASE / 2, HEAP_BASE, PAGE);
    bus = (is_pseries() ? qpci_new_spapr : qpci_new_pc)(f->qts, &rtas_memory);
    if (value) {
        bus->config_writel(bus, devfn, offset, *value);
    } else {
        result = bus->config_readl(bus, devfn, offset);
    }
    (is_pseries() ? qpci_free_spapr : qpci_free_pc)(bus);
    alloc_destroy(&rtas_memory);
    return result;
}

uint32_t card_config(Card *c, uint8_t offset)
{
    return config_access(c->f, (c->index + 1) << 8, offset, NULL);
}

void card_set_config(Card *c, uint8_t offset, uint32_t value)
{
    config_access(c->f, (c->index + 1) << 8, offset, &value);
}

static void bridge_set_config(Card *c, uint8_t offset, uint32_t value)
{
    config_access(c->f, QPCI_DEVFN(FIRST_BRIDGE + c->index, 0), offset, &value);
}

uint8_t card_capability(Card *c, uint8_t id)
{
    uint8_t at = card_config(c, PCI_CAPABILITY_LIST);

    while (at && (uint8_t)card_config(c, at) != id) {
        at = card_config(c, at) >> 8;
    }
    g_assert_cmpuint(at, !=, 0);
    return at;
}

uint64_t card_alloc(Card *c, uint64_t size)
{
    uint64_t pages = DIV_ROUND_UP(size, PAGE);
    uint64_t start = c->f->io.alloc(&c->f->io, pages * PAGE, PAGE);

    for (uint64_t at = 0; is_pseries() && at < pages; at += TCES_PER_CALL) {
        uint64_t list[TCES_PER_CALL];
        uint64_t regs[HCA_HCALL_REGS] = { PCI_LIOBN, start + at * PAGE,
                                          HEAP_BASE / 4,
                                          MIN(pages - at, TCES_PER_CALL) };

        for (unsigned i = 0; i < TCES_PER_CALL; i++) {
            list[i] = cpu_to_be64((regs[1] + i * PAGE) | TCE_READ_WRITE);
        }
        qtest_bufwrite(c->f->qts, regs[2], list, sizeof(list));
        assert_ok(qtest_hcall(c->f->qts, PUT_TCE_LIST, regs));
    }
    return start;
}

void card_map_dma(Card *c, uint64_t bus_address, uint64_t page)
{
    uint64_t regs[HCA_HCALL_REGS] = { PCI_LIOBN, bus_address,
                                      page | TCE_READ_WRITE };

    assert_ok(qtest_hcall(c->f->qts, PUT_TCE, regs));
}

void card_map(Card *c, Fixture *f, unsigned index)
{
    const uint32_t on = PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER;
    uint32_t bar = FIRST_BAR + index * BAR_SIZE;
    uint8_t msi;

    *c = (Card) { f, index, bar + (is_pseries() ? PCI_WINDOW : 0) };
    bridge_set_config(c, PCI_PRIMARY_BUS, (index + 1) * 0x010100);
    bridge_set_config(c, PCI_MEMORY_BASE, bar >> 16 | (bar + BAR_SIZE - MiB));
    bridge_set_config(c, PCI_COMMAND, on);
    card_set_config(c, PCI_BASE_ADDRESS_0, bar);
    card_set_config(c, PCI_COMMAND, on);

    c->msi = card_alloc(c, PAGE);
    msi = card_capability(c, PCI_CAP_ID_MSI);
    card_set_config(c, msi + PCI_MSI_ADDRESS_LO, c->msi);
    card_set_config(c, msi + PCI_MSI_DATA_64, MSI_DATA);
    card_set_config(c, msi, PCI_MSI_FLAGS_ENABLE << 16);
}

void run_card_test(const void *data)
{
    const CardTest *test = data;
    Fixture *f = machine_start(card_options(test->cards, test->options));
    g_auto(GStrv) each = split_cards(test->cards);
    unsigned count = g_strv_length(each);
    g_autofree Card *cards = g_new(Card, count);
    g_autofree char *unexpected = NULL;

    for (unsigned i = 0; i < count; i++) {
        card_map(&cards[i], f, i);
        if (test->stage != MAPPED) {
            card_probe(&cards[i], SMALL_RING);
        }
        if (test->stage == LOOPED) {
            card_loop(&cards[i]);
        }
    }
    if (test->stage == JOINED) {
        cards_join(cards, count);
    }
    test->run(f, cards);
    unexpected = take_log(f);
    g_assert_cmpstr(unexpected, ==, "");
    machine_stop(f);
}

static QObject *card_execute(Card *c, const char *command, QDict *arguments)
{
    g_autofree char *id = g_strdup_printf("c%u", c->index);
    g_autoptr(QDict) reply = NULL;

    qdict_put_str(arguments, strstr(command, "ib-") ? "node" : "adapter", id);
    reply = qtest_qmp(c->f->qts, "{'execute': %s, 'arguments': %p}", command,
                      arguments);
    if (qdict_haskey(reply, "error")) {
        g_error("%s: %s", command,
                qdict_get_str(qdict_get_qdict(reply, "error"), "desc"));
    }
    return qobject_ref(qdict_get(reply, "return"));
}

QList *card_query(Card *c, const char *command)
{
    return qobject_to(QList, card_execute(c, command, qdict_new()));
}

QDict *card_info(Card *c)
{
    g_autoptr(QDict) reply = qtest_qmp(c->f->qts, "{'execute': 'query-ipath'}");
    const QListEntry *entry = qlist_first(qdict_get_qlist(reply, "return"));

    for (unsigned i = 0; i < c->index; i++) {
        entry = qlist_next(entry);
    }
    return qobject_ref(qobject_to(QDict, entry->value));
}

void card_set_cable(Card *c, bool in)
{
    qobject_unref(card_execute(c, "ib-set-link", qdict_from_jsonf_nofail(
        "{'port': 1, 'up': %i}", in)));
}

int64_t card_add_fault(Card *c, const char *spec)
{
    g_autoptr(QDict) info = qobject_to(QDict, card_execute(
        c, "ib-add-fault",
        qdict_from_jsonf_nofail("{'type': 'spec', 'spec': %s}", spec)));

    return qdict_get_int(info, "id");
}

void card_end_fault(Card *c, int64_t id, int64_t hits)
{
    g_autoptr(QDict) info = qobject_to(QDict, card_execute(
        c, "ib-remove-fault", qdict_from_jsonf_nofail("{'id': %d}", (int)id)));

    g_assert_cmpint(qdict_get_int(info, "hits"), ==, hits);
}
