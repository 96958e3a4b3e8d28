/*
 * eHCA fuzzers: two InfiniPath cards, their guest, wire and snapshots
 *
 * The cards have no agents, so the switch that they share with the eHCA has no
 * manager.  Card n has LID n + 1.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/pci/pci_host.h"
#include "hw/rdma/debug/qmp.h"
#include "hw/rdma/ipath/state.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ipath.h"
#include "qemu/units.h"
#include "fabric.h"
#include "rig.h"

#define CARDS       2
#define ENTRIES     16
#define ENTRY       32
#define FIRST_BAR   0x80000000

/* Each card's memory.  The last page of both leads to a BAR instead. */
#define MEMORY      (64 * MiB)
#define CARD_MEMORY (4 * MiB)
#define BAR_ALIAS   (MEMORY + CARDS * CARD_MEMORY - IPATH_PAGE)
enum { AT_MSI = 0, AT_AVAIL = 64, AT_TAIL = 128, AT_QUEUE = IPATH_PAGE,
       AT_EAGER = 2 * IPATH_PAGE };

static IpathState *card_at(unsigned index)
{
    return container_of(ib_debug_node(1 + index)->node, IpathState, node);
}

static IpathState *some_card(Input *in)
{
    return card_at(below(in, CARDS));
}

static void store(IpathState *s, uint64_t offset, uint64_t value, unsigned size)
{
    memory_region_dispatch_write(&s->bar, offset, value,
                                 size_memop(size) | MO_LE,
                                 MEMTXATTRS_UNSPECIFIED);
}

static void put(IpathState *s, uint64_t offset, uint64_t value)
{
    store(s, offset, value, 8);
}

static void configure(IpathState *s, uint32_t offset, uint32_t value)
{
    pci_host_config_write_common(PCI_DEVICE(s), offset, PCI_CONFIG_SPACE_SIZE,
                                 value, 4);
}

static void probe(IpathState *s)
{
    uint64_t memory = MEMORY + s->index * CARD_MEMORY;
    unsigned msi = PCI_DEVICE(s)->msi_cap;

    configure(s, PCI_BASE_ADDRESS_0, FIRST_BAR + s->index * IPATH_BAR_SIZE);
    configure(s, PCI_COMMAND, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
    configure(s, msi + PCI_MSI_ADDRESS_LO, memory + AT_MSI);
    configure(s, msi, PCI_MSI_FLAGS_ENABLE << 16);
    put(s, A_RCV_CTRL, 0);
    for (unsigned i = 0; i < IPATH_EAGER_COUNT; i++) {
        put(s, IPATH_EAGER_BASE + 8 * i,
            (memory + AT_EAGER + i * IPATH_PAGE) >> 11 | 2 << 29);
    }
    put(s, A_RCV_HDR_CNT, ENTRIES);
    put(s, A_RCV_HDR_ENT_SIZE, ENTRY);
    put(s, A_RCV_HDR_ADDR, memory + AT_QUEUE);
    put(s, A_RCV_HDR_TAIL_ADDR, memory + AT_TAIL);
    put(s, A_SEND_PIO_AVAIL_ADDR, memory + AT_AVAIL);
    put(s, A_IBC_CTRL, R_IBC_CTRL_MAX_DWORDS_MASK);
    put(s, A_CONTROL, R_CONTROL_LINK_ENABLE_MASK);
    put(s, A_SEND_CTRL,
        R_SEND_CTRL_ENABLE_MASK | R_SEND_CTRL_AVAIL_UPDATE_MASK);
    put(s, A_RCV_CTRL, 0x10001 | R_RCV_CTRL_TAIL_UPDATE_MASK);
    put(s, A_HW_ERR_MASK, UINT64_MAX);
    put(s, A_ERR_MASK, UINT64_MAX);
    put(s, A_INT_MASK, UINT64_MAX);
}

static void command(IpathState *s, unsigned training, unsigned state)
{
    uint64_t value = FIELD_DP64(IPATH_REG(s, IBC_CTRL), IBC_CTRL, TRAINING_CMD,
                                training);

    put(s, A_IBC_CTRL, FIELD_DP64(value, IBC_CTRL, STATE_CMD, state));
}

static void activate(IpathState *s)
{
    machine_wait(100 * SCALE_MS);
    command(s, 0, IPATH_CMD_ARM);
    command(s, 0, IPATH_CMD_ACTIVATE);
    fabric_manage();
}

static void map_memory(void)
{
    for (uint64_t at = MEMORY; at < BAR_ALIAS; at += IPATH_PAGE) {
        machine_map_dma(at, at);
    }
    machine_map_dma(BAR_ALIAS, BIT_ULL(45) + FIRST_BAR + IPATH_SMALL_BASE);
}

static void prepare(void)
{
    for (unsigned i = 0; i < CARDS; i++) {
        probe(card_at(i));
        activate(card_at(i));
        g_assert(ipath_port(card_at(i))->state == IB_PORT_ACTIVE);
    }
    rig.far_lid = 1;
    for (unsigned i = QP_LONELY; i < QP_LONELY + 2; i++) {
        hca_move_qp(&rig.hca, &rig.qps[i], HCA_QPS_RESET, NULL);
        g_assert_cmpint(rig_connect(i), ==, H_SUCCESS);
    }
}

static uint64_t some_offset(Input *in)
{
    uint64_t base = ONE_OF(in, 0, 0, 0, 0, IPATH_COUNTER_BASE, IPATH_EAGER_BASE,
                           IPATH_CONTEXT_BASE, IPATH_CONTEXT_BASE + IPATH_PAGE,
                           IPATH_TID_BASE, IPATH_SMALL_BASE, IPATH_LARGE_BASE);

    return rarely(in) ? take(in, 3) % (IPATH_BAR_SIZE - 8) :
                        base + 8 * below(in, base ? 4 : IPATH_REGISTERS);
}

/* A store of a new value, or of the old one with a bit changed */
static void step_bar(Input *in)
{
    IpathState *s = some_card(in);
    uint64_t offset = some_offset(in), value = 0;
    unsigned size = ONE_OF(in, 8, 8, 8, 8, 8, 4, 2, 1);

    if (below(in, 2)) {
        memory_region_dispatch_read(&s->bar, offset, &value,
                                    size_memop(size) | MO_LE,
                                    MEMTXATTRS_UNSPECIFIED);
        value ^= BIT_ULL(below(in, 64));
    } else {
        value = rarely(in) ? ONE_OF(in, BAR_ALIAS, BAR_ALIAS >> 11 | 2 << 29) :
                             take(in, ONE_OF(in, 1, 2, 4, 8));
    }
    store(s, offset, value, size);
}

/* From the LRH to the VCRC; returns the size, of at least an LRH and both. */
static size_t some_packet(Input *in, uint8_t wire[2 * IPATH_PAGE])
{
    unsigned dwords = around(in, ONE_OF(in, 6, 7, 13, 23, 72, 540, 1030, 1047));

    dwords = MIN(MAX((int)dwords, 3), 1100);
    memset(wire, 0, 2 * IPATH_PAGE);
    wire[0] = ONE_OF(in, 0, 0, 0, 0xf0);
    wire[1] = ONE_OF(in, 2, 2, 3, 0);
    stw_be_p(wire + 2, ONE_OF(in, 1, 2, 3, IB_LID_PERMISSIVE, 5));
    stw_be_p(wire + 4, dwords);
    for (uint8_t *bth = wire + 8; bth <= wire + 48; bth += IB_GRH_SIZE) {
        bth[0] = take(in, 1);
        stw_be_p(bth + 2, IB_PKEY_DEFAULT);
        bth[7] = take(in, 1);
    }
    edit(in, wire, 128);
    return 4 * dwords + IB_VCRC_SIZE;
}

static uint64_t buffer_offset(unsigned number)
{
    return IPATH_SMALL_BASE +
           IPATH_PAGE * (number + MAX((int)number - IPATH_SMALL_BUFFERS, 0));
}

static void step_send_bytes(Input *in)
{
    IpathState *s = some_card(in);
    uint64_t at = buffer_offset((take(in, 1) + in->round) % IPATH_BUFFERS);
    uint8_t wire[2 * IPATH_PAGE];
    unsigned dwords = some_packet(in, wire) / 4;
    unsigned stored = rarely(in) ? below(in, dwords) : dwords - 1;

    put(s, at, dwords);
    for (unsigned i = 0; i < stored; i++) {
        /* Most of a long payload is left out, which is faster. */
        if (i < 32 || i == stored - 1) {
            store(s, at + IPATH_PBC_SIZE + 4 * i, ldl_le_p(wire + 4 * i), 4);
        }
    }
}

/* A packet that makes sense to the eHCA; the card adds its ICRC. */
static void step_send_packet(Input *in)
{
    IpathState *s = some_card(in);
    uint64_t at = buffer_offset(IPATH_BUFFERS - 1 - below(in, 4));
    uint8_t wire[IB_WIRE_MAX];
    unsigned dwords;
    Forgery f;

    forge_any(in, &f);
    dwords = flatten_forgery(in, &f, wire) / 4;
    put(s, at, dwords);
    for (unsigned i = 0; i < dwords - 1; i++) {
        store(s, at + IPATH_PBC_SIZE + 4 * i, ldl_le_p(wire + 4 * i), 4);
    }
    charge_steps(dwords / 16);
}

static void step_arrive(Input *in)
{
    IpathState *s = some_card(in);
    uint8_t bytes[2 * IPATH_PAGE];
    size_t size = some_packet(in, bytes);
    g_autofree uint8_t *wire = g_memdup2(bytes, size);
    struct iovec payload;
    IbPacket pkt;

    stl_le_p(wire + size - IB_VCRC_SIZE - IB_ICRC_SIZE, rarely(in));
    ib_wire_set_vcrc(wire, size);
    if (ib_packet_from_wire(wire, size, false, &pkt, &payload)) {
        ib_loop_enter();
        ib_port_arrive(ipath_port(s), &pkt);
        ib_loop_leave();
    }
}

/* As an interrupt handler does */
static void step_consume(Input *in)
{
    IpathState *s = some_card(in);
    unsigned context = rarely(in) ? below(in, IPATH_CONTEXTS) : 0;
    const IpathContext *c = &s->chip.contexts[context];
    uint64_t page = IPATH_CONTEXT_BASE + context * IPATH_PAGE;

    put(s, A_HW_ERR_CLEAR, UINT64_MAX);
    put(s, A_ERR_CLEAR, UINT64_MAX);
    put(s, A_INT_CLEAR, UINT64_MAX);
    put(s, page + A_EGR_HEAD, (c->eager_tail - 1) % IPATH_EAGER_COUNT);
    put(s, page + A_HDR_HEAD, around(in, c->header_tail) | BIT_ULL(32));
}

static void step_link(Input *in)
{
    IpathState *s = some_card(in);

    switch (below(in, 5)) {
    case 0:
        command(s, below(in, 4), below(in, 4));
        break;
    case 1:
        put(s, A_IBC_CTRL, IPATH_REG(s, IBC_CTRL) ^ R_IBC_CTRL_LOOPBACK_MASK);
        break;
    case 2:
        ib_qmp_set_link(s->node.hooks.debug, 1, below(in, 2), &error_abort);
        break;
    case 3:
        probe(s);
        charge_steps(20);
        break;
    default:
        activate(s);
    }
}

static void step_config(Input *in)
{
    IpathState *s = some_card(in);

    if (below(in, 2)) {
        configure(s, PCI_DEVICE(s)->msi_cap + PCI_MSI_ADDRESS_LO,
                  BAR_ALIAS + 4 * below(in, 8));
    } else {
        configure(s, PCI_COMMAND, take(in, 1));
    }
}

/* A START, and then clocks with any data */
static void step_eeprom(Input *in)
{
    IpathState *s = some_card(in);
    uint32_t bits = take(in, 4);

    put(s, A_EXT_CTRL, 0);
    put(s, A_EXT_CTRL, BIT_ULL(49));
    for (unsigned clocks = below(in, 32); clocks--; bits >>= 1) {
        for (unsigned phase = 0; phase < 3; phase++) {
            uint64_t low = (bits & 1) << 1 | !(phase & 1);

            put(s, A_EXT_CTRL, low << 48);
        }
    }
}

static void step_pause(Input *in)
{
    machine_wait(ONE_OF(in, 1, 20 * SCALE_US, 10 * SCALE_MS, 100 * SCALE_MS,
                        3 * NANOSECONDS_PER_SECOND));
}

static void step_inspect(Input *in)
{
    g_autofree char *name = ib_debug_name(some_card(in)->node.hooks.debug);

    qapi_free_IpathInfoList(qmp_query_ipath(&error_abort));
    qapi_free_IpathContextInfoList(qmp_query_ipath_contexts(name,
                                                            &error_abort));
    qapi_free_IpathBufferInfoList(qmp_query_ipath_buffers(name, &error_abort));
    qapi_free_IbHistoryInfoList(qmp_query_ipath_history(name, true, 20,
                                                        &error_abort));
    charge_steps(20);
}

static void step_human(Input *in)
{
    static const char *const words[] = {
        "", "registers", "contexts", "buffers", "counters", "faults", "history",
        NULL
    };

    human_query(in, "info ipath -a card", words);
}

/*
 * Change a few bytes of the first card's section, from its EEPROM's lines to
 * its first context, or in its first buffer, and load that.
 */
static void step_forge(Input *in)
{
    enum { BEFORE = 9, CONTEXT = 21 + 4 * IPATH_EAGER_COUNT,
           FLAGS = BEFORE + IPATH_EEPROM_SIZE +
                   8 * (IPATH_REGISTERS + IPATH_COUNTERS),
           CONTEXTS = FLAGS + 7 + IPATH_BUFFERS };
    g_autoptr(State) state = NULL;
    const Section *section;
    Stream *stream;
    uint8_t *start, before[24];

    charge_steps(200);
    state = state_save();
    stream = state_stream(state);
    section = stream->sections;
    while (strcmp(section->name, TYPE_IPATH)) {
        section++;
    }
    start = memmem(stream_at(stream, section->start), section->size,
                   card_at(0)->eeprom.bytes, IPATH_EEPROM_SIZE);
    g_assert(start);
    start += ONE_OF(in, 0, FLAGS, FLAGS, CONTEXTS,
                    CONTEXTS + IPATH_CONTEXTS * CONTEXT) - BEFORE;
    start += rarely(in) ? below(in, FLAGS) : 0;
    memcpy(before, start, sizeof(before));
    edit(in, start, sizeof(before));
    if (!state_load(state)) {
        forget_irqs();
        memcpy(start, before, sizeof(before));
        state_restore(state, "the state before a refusal");
    }
}

const Target ipath_target = {
    .name = "ipath",
    .devices = "-device ib-switch,id=sw,ports=4,managed=off "
               "-device ipath,id=card,switch=sw "
               "-device ipath,switch=sw,check=off,timing=link "
               ADAPTER ON_SWITCH,
    .steps = STEPS(step_bar, step_bar, step_bar, step_send_bytes,
                   step_send_bytes, step_send_bytes, step_arrive, step_arrive,
                   step_consume, step_link, step_link, step_config, step_eeprom,
                   step_fault, step_fault, step_pause, step_pause, step_inspect,
                   step_forge, step_migrate, step_send_packet, step_send_packet,
                   step_send, step_send, step_receive, step_poll, step_human,
                   step_query_node),
    .init = map_memory,
    .prepare = prepare,
    .begin = tools_begin,
    .end = tools_end,
};
