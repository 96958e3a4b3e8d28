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
#include "eeprom.h"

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

    IpathBuffer buffers[IPATH_BUFFERS];
    uint8_t send_queue[IPATH_BUFFERS];  /* launched buffers, the oldest first */
    uint8_t send_count;

    IpathContext contexts[IPATH_CONTEXTS];
    bool overrunning;       /* the driver has left a full ring for too long */
} IpathChip;

struct IpathState {
    PCIDevice parent_obj;

    uint64_t guid;
    bool link_at_start;
    IpathCheckMode check;
    IpathTiming timing;
    uint64_t linux_modules;
    IbAttachment attachment;

    unsigned index;
    MemoryRegion bar;
    IbNode node;
    IpathChip chip;
    IpathEeprom eeprom;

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

static inline void ipath_count(IpathState *s, IpathCounter counter,
                               uint64_t amount)
{
    if (!IPATH_FIELD(s, HW_DIAG_CTRL, COUNTERS_STOPPED)) {
        s->chip.counters[counter] += amount;
    }
}

#endif
