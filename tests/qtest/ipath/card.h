/*
 * InfiniPath qtests: a small driver, which shares no header with the model
 *
 * A test runs as /ARCH/ehca/ipath/AREA/NAME, in either emulator, on a machine
 * of its own.  It has its first card in "c", its second in "c + 1", and so on.
 * It fails if a card logs a guest error that assert_logged() does not take.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef CARD_H
#define CARD_H

#include "fixture.h"
#include "qemu/bitops.h"
#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"

enum {
    REVISION = 0x000, CONTROL = 0x008, SCRATCH = 0x048,
    INT_MASK = 0x068, INT_STATUS = 0x070, INT_CLEAR = 0x078,
    ERR_MASK = 0x080, ERR_STATUS = 0x088, ERR_CLEAR = 0x090,
    HW_MASK = 0x098, HW_STATUS = 0x0a0, HW_CLEAR = 0x0a8, DIAG = 0x0b0,
    MDIO = 0x0b8, IBC_STATUS = 0x0c0, IBC_CTRL = 0x0c8,
    EXT_STATUS = 0x0d0, EXT_CTRL = 0x0d8,
    GPIO_MASK = 0x0e8, GPIO_STATUS = 0x0f0, GPIO_CLEAR = 0x0f8,
    RCV_CTRL = 0x100, BTH_QP = 0x108, HDR_COUNT = 0x118, HDR_ENTRY = 0x120,
    PKEYS = 0x168, SEND_CTRL = 0x1c0, AVAIL_ADDR = 0x1e0,
    HDR_ADDR = 0x280, TAIL_ADDR = 0x300,
    COUNTERS = 0x12000, EAGER = 0x14000, TIDS = 0x54000,
    /* The registers of context 0; each further context is one page higher. */
    HDR_TAIL = 0x20000, HDR_HEAD = 0x20008, EGR_TAIL = 0x20010,
    EGR_HEAD = 0x20018,
};

enum { CHIP_RESET = 1, FREEZE = 2, LINK_ENABLE = 4 };
enum { ABORT = 1, WANT_BUFFER = 2, UPDATE_AVAIL = 4, SEND_ENABLE = 8 };
#define SENDING         (UPDATE_AVAIL | SEND_ENABLE)
#define DISARM(buffer)  (BIT_ULL(31) | (buffer) << 16)
#define ANY_PKEY        BIT_ULL(30)
#define UPDATE_TAILS    BIT_ULL(31)
#define ARM_HEAD        BIT_ULL(32)

#define DO_DISABLE      (1 << 16)
#define DO_POLL         (2 << 16)
#define DO_SLEEP        (3 << 16)
#define DO_DOWN         (1 << 18)
#define DO_ARM          (2 << 18)
#define DO_ACTIVATE     (3 << 18)
#define MAX_DWORDS(n)   ((uint64_t)(n) << 20)
#define DOWN_SLEEPS     BIT_ULL(62)
#define LOOPBACK        BIT_ULL(63)

enum {
    DISABLED = 0x00, POLLING = 0x02, QUIET = 0x03, SLEEPING = 0x05,
    INIT = 0x11, ARMED = 0x21, ACTIVE = 0x31, RECOVERING = 0x4c,
};
#define TRAINING_NS     (100 * SCALE_MS)

#define I_RECEIVE(n)    BIT_ULL(12 + (n))
#define I_GPIO          BIT_ULL(28)
#define I_BUFFER        BIT_ULL(29)
#define I_ERROR         BIT_ULL(31)

#define E_VCRC          BIT_ULL(1)
#define E_ICRC          BIT_ULL(2)
#define E_RCV_LONG      BIT_ULL(4)
#define E_EAGER_FULL    BIT_ULL(12)
#define E_HEADER_FULL   BIT_ULL(13)
#define E_BAD_TID       BIT_ULL(14)
#define E_HEADER_LENGTH BIT_ULL(15)
#define E_SEND_SHORT    BIT_ULL(29)
#define E_SEND_LONG     BIT_ULL(30)
#define E_SEND_LENGTH   BIT_ULL(32)
#define E_DROPPED_SMP   BIT_ULL(33)
#define E_DROPPED_DATA  BIT_ULL(34)
#define E_ARM_LAUNCH    BIT_ULL(35)
#define E_SEND_VL       BIT_ULL(37)
#define E_LINK          BIT_ULL(48)
#define E_ADDRESS       BIT_ULL(49)
#define E_RESET         BIT_ULL(50)
#define E_HARDWARE      BIT_ULL(51)

/* In the RHF's second dword */
#define RHF_TID         (1u << 25)
#define RHF_MTU         (1u << 27)
#define RHF_LENGTH      (1u << 28)
#define RHF_VCRC        (1u << 30)
#define RHF_ICRC        (1u << 31)

enum {
    N_INTERRUPTS = 0, N_SENT = 4, N_SENT_DWORDS = 6, N_SEND_DROPS = 11,
    N_RCV_DROPS = 12, N_RECEIVED = 13, N_RECEIVED_DWORDS = 15, N_ICRC = 18,
    N_VCRC = 19, N_EAGER_FULL = 26, N_BAD_TID = 27, N_PKEY = 28,
    N_OVERFLOW = 29, N_RECOVERIES = 41, N_LINK_DOWNS = 42, N_SYMBOL = 43,
};

#define PAGE            4096
#define EAGER_COUNT     512
#define SMALL_BUFFERS   112
#define ENTRY_DWORDS    32
#define MAX_PACKET      4224
#define EEPROM_SIZE     128

/* A header queue of this size makes senders wait after RING_FILL packets. */
#define SMALL_RING      32
#define RING_FILL       23

typedef struct Ring {
    uint64_t queue, tail, eager;
    uint32_t head;
} Ring;

typedef struct Card {
    Fixture *f;
    unsigned index;
    uint64_t bar, msi, avail;
    unsigned entries;           /* of each header queue */
    uint64_t ibc;               /* IBCCtrl, without commands */
    Ring rings[4];
    unsigned sends;
    uint8_t port_info[64];      /* as the subnet manager has set it */
} Card;

/* How far the cards have been taken when a test starts */
typedef enum CardStage {
    MAPPED,                     /* card_map() */
    PROBED,                     /* and card_probe(), with SMALL_RING */
    LOOPED,                     /* and card_loop() */
    JOINED,                     /* PROBED, and then cards_join() */
} CardStage;

typedef struct CardTest {
    CardStage stage;
    const char *cards;          /* the properties of each, separated by '|' */
    const char *options;
    void (*run)(Fixture *f, Card *c);
} CardTest;

#define CARD_TEST(area, name, stage) CARD_TEST_WITH(area, name, stage, "", "")

#define CARD_TEST_WITH(area, name, stage, cards, options)                   \
    static void area##_##name(Fixture *f, Card *c);                         \
    static void __attribute__((constructor)) add_##area##_##name(void)      \
    {                                                                       \
        static const CardTest test = { stage, cards, options,               \
                                       area##_##name };                     \
                                                                            \
        add_plain_test("ipath/" #area "/" #name, run_card_test, &test);     \
    }                                                                       \
    static void area##_##name(Fixture *f, Card *c)

/* A test that starts its machines itself */
#define CARD_PLAIN_TEST(area, name)                                         \
    static void area##_##name(const void *unused);                          \
    static void __attribute__((constructor)) add_##area##_##name(void)      \
    {                                                                       \
        add_plain_test("ipath/" #area "/" #name, area##_##name, NULL);      \
    }                                                                       \
    static void area##_##name(const void *unused)

/* machine.c.  Card n has the ID "cN", and a bridge of its own. */
void run_card_test(const void *test);
const char *card_options(const char *cards, const char *options);
bool is_pseries(void);
/* If this is not pSeries, skip the test and return true. */
bool skip_unless_pseries(void);
/* Give the card its BAR, bus mastering, and an MSI that goes to memory. */
void card_map(Card *c, Fixture *f, unsigned index);
uint32_t card_config(Card *c, uint8_t offset);
void card_set_config(Card *c, uint8_t offset, uint32_t value);
uint8_t card_capability(Card *c, uint8_t id);
/* Zeroed memory that the card can reach, at the same address */
uint64_t card_alloc(Card *c, uint64_t size);
/* pSeries only: let the card reach @page at @bus_address too. */
void card_map_dma(Card *c, uint64_t bus_address, uint64_t page);

/* The caller owns these two replies.  @command takes an adapter or a node. */
QList *card_query(Card *c, const char *command);
QDict *card_info(Card *c);
void card_set_cable(Card *c, bool in);
int64_t card_add_fault(Card *c, const char *spec);
/* Remove the fault, and check that it has fired @hits times. */
void card_end_fault(Card *c, int64_t id, int64_t hits);

/* card.c */
uint64_t card_get(Card *c, uint32_t offset);
void card_put(Card *c, uint32_t offset, uint64_t value);
void card_store(Card *c, uint32_t offset, const void *bytes, size_t size);

#define assert_register(c, offset, value) \
    g_assert_cmphex(card_get(c, offset), ==, value)
#define assert_counter(c, index, value) \
    g_assert_cmpuint(card_get(c, COUNTERS + 8 * (index)), ==, value)

/* Set the card up as ib_qib does, with context 0.  The link is then QUIET. */
void card_probe(Card *c, unsigned entries);
void card_open_context(Card *c, unsigned context);
void card_command(Card *c, uint64_t command);
/* Make a probed card's link active, against itself. */
void card_loop(Card *c);

/* Return the error bits, or whether an MSI has come, and clear that. */
uint64_t card_take_errors(Card *c);
bool card_take_msi(Card *c);
/* Clear all errors, causes and MSIs. */
void card_calm(Card *c);

#define assert_errors(c, errors) \
    g_assert_cmphex(card_take_errors(c), ==, errors)

/* These return false if the EEPROM does not acknowledge. */
bool eeprom_read(Card *c, unsigned offset, uint8_t *bytes, size_t count);
bool eeprom_write(Card *c, unsigned offset, const uint8_t *bytes, size_t count);
/* Whether the checksum of the whole contents is right */
bool eeprom_is_sound(const uint8_t bytes[EEPROM_SIZE]);

/* packet.c */
typedef struct Packet {
    uint8_t vl, opcode;
    uint16_t dlid, slid;
    uint16_t pkey;              /* 0 for the default one */
    bool grh;
    uint32_t qp, psn;           /* the PSN also shifts the payload's pattern */
    unsigned extension;         /* the bytes between BTH and payload */
    unsigned length;
} Packet;

/* An RC send of a whole message, and an SMP that a switch drops */
#define DATA(psn_, length_, ...) \
    (&(Packet) { .opcode = 4, .qp = 8, .psn = psn_, .length = length_, \
                 __VA_ARGS__ })
#define SMP(psn_) \
    (&(Packet) { .vl = 15, .opcode = 0x64, .dlid = 99, .psn = psn_, \
                 .extension = 8, .length = 256 })

/* What the chip has written of a packet */
typedef struct Arrival {
    uint32_t dwords, type, eager, flags;
    uint8_t header[4 * ENTRY_DWORDS - 8];
    uint8_t payload[PAGE];
} Arrival;

uint32_t buffer_offset(unsigned buffer);
/* Write the PBC and the packet, and return their size. */
size_t packet_build(const Packet *p, uint8_t out[MAX_PACKET]);
void card_send_from(Card *c, unsigned buffer, const Packet *p);
/* Use the buffers in turn, which must be free. */
void card_send(Card *c, const Packet *p);
/* The two bits of @buffer in the array at AVAIL_ADDR */
enum { GENERATION = 1, BUSY = 2 };
unsigned card_avail(Card *c, unsigned buffer);

unsigned card_waiting(Card *c, unsigned context);
/* Take the next packet, which must be there, and move both heads. */
void card_take(Card *c, unsigned context, Arrival *in);
/* card_take(), with a check of the packet's bytes or only of its RHF flags */
void expect_packet_in(Card *c, unsigned context, const Packet *p);
void expect_flags(Card *c, uint32_t flags);
#define expect_packet(c, p) expect_packet_in(c, 0, p)
#define assert_waiting(c, count) g_assert_cmpuint(card_waiting(c, 0), ==, count)

/* agent.c: answer the subnet manager until all @count cards are active. */
void cards_join(Card *cards, unsigned count);
uint16_t card_lid(const Card *c);

#endif
