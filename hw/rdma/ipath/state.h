/*
 * The state of an InfiniPath card
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_STATE_H
#define HW_RDMA_IPATH_STATE_H

#include "hw/pci/pci_device.h"
#include "hw/rdma/fabric/attach.h"
#include "qapi/qapi-types-ipath.h"
#include "abi.h"

#define TYPE_IPATH "ipath"
OBJECT_DECLARE_SIMPLE_TYPE(IpathState, IPATH)

/* Registers are 64 bits wide; registerfields.h's R_* count 32 bits. */
#define IPATH_REG(s, name) ((s)->chip.regs[A_##name / 8])
#define IPATH_FIELD(s, name, field) FIELD_EX64(IPATH_REG(s, name), name, field)

typedef struct IpathBuffer {
    bool generation;
    bool busy;              /* from the PBC until the packet has left */
    bool launched;          /* the packet is whole, and in the send queue */
    uint8_t bytes[IPATH_LARGE_SIZE];
} IpathBuffer;

typedef struct IpathContext {
    uint32_t header_tail;
    uint64_t header_head;
    uint32_t eager_tail;
    uint32_t eager_head;
    bool armed;             /* the head asks for an interrupt, not yet raised */
    uint32_t eager[IPATH_EAGER_COUNT];
} IpathContext;

/* What a reset clears */
typedef struct IpathChip {
    uint64_t regs[IPATH_REGISTERS];
    uint64_t counters[IPATH_COUNTERS];

    bool interrupting;      /* an unmasked cause is pending */
    bool msi_due;

    /* The IbPhysState that the driver wants while the link is down */
    uint8_t training;
    /* The IbPortState of the link in loopback; DOWN otherwise */
    uint8_t loopback_state;
    bool recovering;

    IpathBuffer buffers[IPATH_BUFFERS];
    uint8_t send_queue[IPATH_BUFFERS];  /* launched buffers, the oldest first */
    uint8_t send_count;

    IpathContext contexts[IPATH_CONTEXTS];
    bool overrunning;       /* the driver has left a full ring for too long */
} IpathChip;

typedef struct IpathEeprom {
    uint8_t bytes[IPATH_EEPROM_SIZE];

    bool clock;             /* the levels that the host gave the lines last */
    bool data;
    bool pulling;           /* the part holds the data line low */

    bool selected;          /* between a START and the end of the transfer */
    bool addressed;         /* the byte after the START is through */
    bool reading;
    uint8_t offset;
    uint8_t shift;          /* the byte that is on its way */
    uint8_t clocks;         /* of that byte so far; the ninth acknowledges */
} IpathEeprom;

typedef struct IpathDebug IpathDebug;

struct IpathState {
    PCIDevice parent_obj;

    uint64_t guid;
    bool link_at_start;
    IpathCheckMode check;
    IpathTiming timing;
    uint64_t linux_modules;
    char *linux_symbols;
    IbAttachment attachment;

    unsigned index;
    MemoryRegion bar;
    IbNode node;
    IpathChip chip;
    IpathEeprom eeprom;
    IpathDebug *debug;

    IbWork sender;
    IbWork interrupter;
    QEMUTimer training_timer;
    QEMUTimer overrun_timer;
};

static inline IpathState *ipath_of_node(const IbNode *node)
{
    return container_of(node, IpathState, node);
}

static inline IbPort *ipath_port(IpathState *s)
{
    return &s->node.ports[0];
}

static inline unsigned ipath_buffer_size(unsigned number)
{
    return number < IPATH_SMALL_BUFFERS ? IPATH_SMALL_SIZE : IPATH_LARGE_SIZE;
}

static inline unsigned ipath_buffer_dwords(const IpathBuffer *buffer)
{
    return FIELD_EX32(ldl_le_p(buffer->bytes), PBC, DWORDS);
}

static inline bool ipath_context_is_enabled(const IpathState *s,
                                            unsigned context)
{
    return IPATH_FIELD(s, RCV_CTRL, ENABLE) >> context & 1;
}

/* The dimensions of every header queue */
static inline uint32_t ipath_entry_dwords(const IpathState *s)
{
    return (uint16_t)IPATH_REG(s, RCV_HDR_ENT_SIZE);
}

static inline uint32_t ipath_queue_entries(const IpathState *s)
{
    return (uint16_t)IPATH_REG(s, RCV_HDR_CNT);
}

static inline uint32_t ipath_queue_dwords(const IpathState *s)
{
    return ipath_queue_entries(s) * ipath_entry_dwords(s);
}

static inline uint64_t ipath_queue_address(const IpathState *s,
                                           unsigned context)
{
    return s->chip.regs[A_RCV_HDR_ADDR / 8 + context];
}

static inline uint64_t ipath_tail_address(const IpathState *s, unsigned context)
{
    return s->chip.regs[A_RCV_HDR_TAIL_ADDR / 8 + context];
}

static inline void ipath_count(IpathState *s, IpathCounter counter,
                               uint64_t amount)
{
    if (!IPATH_FIELD(s, HW_DIAG_CTRL, COUNTERS_STOPPED)) {
        s->chip.counters[counter] += amount;
    }
}

#endif
