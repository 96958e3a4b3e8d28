/*
 * The InfiniPath IBA6120 (QLE7140): all that the guest sees
 *
 * The names are those of Linux's ib_ipath and ib_qib.  docs/specs/ipath.rst
 * says which values are read from those drivers, and which are chosen.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_ABI_H
#define HW_RDMA_IPATH_ABI_H

#include "hw/registerfields.h"

#define IPATH_PCI_VENDOR        0x1fc1
#define IPATH_PCI_DEVICE        0x0010
#define IPATH_PCI_REVISION      2
#define IPATH_GUID_OUI          0x001175

/* Board 2, software version 2, architecture 1, chip 4.2 */
#define IPATH_REVISION          0x0000000202010402ULL
#define IPATH_ADDRESS_BITS      40

/* BAR 0 */

#define IPATH_BAR_SIZE          0x200000
#define IPATH_PAGE              0x1000
#define IPATH_COUNTER_BASE      0x12000
#define IPATH_EAGER_BASE        0x14000
#define IPATH_CONTEXT_BASE      0x20000
#define IPATH_TID_BASE          0x54000
#define IPATH_SMALL_BASE        0x100000
#define IPATH_LARGE_BASE        0x170000

#define IPATH_CONTEXTS          5
#define IPATH_EAGER_COUNT       512     /* for each context */
#define IPATH_TID_COUNT         512     /* for each context */

/* A small buffer takes one page of the BAR, and a large one two. */
#define IPATH_SMALL_BUFFERS     112
#define IPATH_LARGE_BUFFERS     8
#define IPATH_BUFFERS           (IPATH_SMALL_BUFFERS + IPATH_LARGE_BUFFERS)
#define IPATH_SMALL_SIZE        0x880
#define IPATH_LARGE_SIZE        0x1080

/* Registers */

REG64(REVISION, 0x000)
REG64(CONTROL, 0x008)
    FIELD(CONTROL, RESET, 0, 1)
    FIELD(CONTROL, FREEZE, 1, 1)
    FIELD(CONTROL, LINK_ENABLE, 2, 1)
REG64(PAGE_ALIGN, 0x010)
REG64(PORT_CNT, 0x018)
REG64(SEND_REG_BASE, 0x030)
REG64(USER_REG_BASE, 0x038)
REG64(CNTR_REG_BASE, 0x040)
REG64(SCRATCH, 0x048)
REG64(INT_MASK, 0x068)
REG64(INT_STATUS, 0x070)
    FIELD(INT, RCV_AVAIL, 12, IPATH_CONTEXTS)
    FIELD(INT, GPIO, 28, 1)
    FIELD(INT, BUFFER_AVAIL, 29, 1)
    FIELD(INT, ERROR, 31, 1)
REG64(INT_CLEAR, 0x078)
REG64(ERR_MASK, 0x080)
REG64(ERR_STATUS, 0x088)
REG64(ERR_CLEAR, 0x090)
REG64(HW_ERR_MASK, 0x098)
REG64(HW_ERR_STATUS, 0x0a0)
REG64(HW_ERR_CLEAR, 0x0a8)
REG64(HW_DIAG_CTRL, 0x0b0)
    FIELD(HW_DIAG_CTRL, COUNTERS_STOPPED, 60, 1)
    FIELD(HW_DIAG_CTRL, COUNTERS_WRITABLE, 61, 1)
REG64(MDIO, 0x0b8)
    FIELD(MDIO, DATA_VALID, 31, 1)
REG64(IBC_STATUS, 0x0c0)
    FIELD(IBC_STATUS, TRAINING, 0, 4)
    FIELD(IBC_STATUS, STATE, 4, 3)      /* an IbPortState less 1 */
REG64(IBC_CTRL, 0x0c8)
    FIELD(IBC_CTRL, TRAINING_CMD, 16, 2)
    FIELD(IBC_CTRL, STATE_CMD, 18, 2)
    FIELD(IBC_CTRL, MAX_DWORDS, 20, 11)
    FIELD(IBC_CTRL, DOWN_SLEEPS, 62, 1)
    FIELD(IBC_CTRL, LOOPBACK, 63, 1)
REG64(EXT_STATUS, 0x0d0)
    FIELD(EXT_STATUS, MEMORY_TESTED, 14, 1)
    FIELD(EXT_STATUS, GPIO, 48, 16)
REG64(EXT_CTRL, 0x0d8)
    FIELD(EXT_CTRL, GPIO_DRIVEN, 48, 16)
REG64(GPIO_OUT, 0x0e0)
    FIELD(GPIO, CLOCK, 0, 1)
    FIELD(GPIO, DATA, 1, 1)
    /* In GPIOStatus, these report errors of the link. */
    FIELD(GPIO, FLOW_CONTROL, 3, 1)
    FIELD(GPIO, OVERRUN, 4, 1)
    FIELD(GPIO, INTEGRITY, 5, 1)
REG64(GPIO_MASK, 0x0e8)
REG64(GPIO_STATUS, 0x0f0)
REG64(GPIO_CLEAR, 0x0f8)
REG64(RCV_CTRL, 0x100)
    FIELD(RCV_CTRL, ENABLE, 0, IPATH_CONTEXTS)
    FIELD(RCV_CTRL, INTERRUPT, 16, IPATH_CONTEXTS)
    FIELD(RCV_CTRL, ANY_PKEY, 30, 1)
    FIELD(RCV_CTRL, TAIL_UPDATE, 31, 1)
REG64(RCV_BTH_QP, 0x108)
    FIELD(RCV_BTH_QP, NUMBER, 0, 24)
    FIELD(RCV_BTH_QP, CONTEXT_MASK, 30, 2)
REG64(RCV_HDR_SIZE, 0x110)
REG64(RCV_HDR_CNT, 0x118)
REG64(RCV_HDR_ENT_SIZE, 0x120)
REG64(RCV_TID_BASE, 0x128)
REG64(RCV_TID_CNT, 0x130)
REG64(RCV_EGR_BASE, 0x138)
REG64(RCV_EGR_CNT, 0x140)
REG64(RCV_PARTITION_KEY, 0x168)
REG64(SEND_CTRL, 0x1c0)
    FIELD(SEND_CTRL, ABORT, 0, 1)
    FIELD(SEND_CTRL, INTERRUPT, 1, 1)
    FIELD(SEND_CTRL, AVAIL_UPDATE, 2, 1)
    FIELD(SEND_CTRL, ENABLE, 3, 1)
    FIELD(SEND_CTRL, BUFFER, 16, 7)
    FIELD(SEND_CTRL, DISARM, 31, 1)
REG64(SEND_PIO_BUF_BASE, 0x1c8)
REG64(SEND_PIO_SIZE, 0x1d0)
REG64(SEND_PIO_BUF_CNT, 0x1d8)
REG64(SEND_PIO_AVAIL_ADDR, 0x1e0)
REG64(SEND_BUF_ERR, 0x240)              /* and the next */
REG64(RCV_HDR_ADDR, 0x280)              /* one for each context */
REG64(RCV_HDR_TAIL_ADDR, 0x300)         /* one for each context */
REG64(SERDES_CFG0, 0x3c0)
REG64(SERDES_CFG1, 0x3c8)
REG64(SERDES_STAT, 0x3d0)
REG64(XGXS_CFG, 0x3d8)
#define IPATH_REGISTERS         (0x438 / 8)

/* In a context's page.  Header offsets count dwords. */
REG64(HDR_TAIL, 0x00)
REG64(HDR_HEAD, 0x08)
    FIELD(HDR_HEAD, OFFSET, 0, 32)
    FIELD(HDR_HEAD, INTERRUPT_AFTER, 32, 16)    /* in packets; 0 for never */
REG64(EGR_TAIL, 0x10)
REG64(EGR_HEAD, 0x18)                   /* the buffer that was consumed last */

/* The bits of ErrStatus */
typedef enum IpathError {
    IPATH_ERR_RCV_VCRC          = 1,
    IPATH_ERR_RCV_ICRC          = 2,
    IPATH_ERR_RCV_TOO_SHORT     = 3,
    IPATH_ERR_RCV_TOO_LONG      = 4,
    IPATH_ERR_RCV_VL            = 8,
    IPATH_ERR_EAGER_FULL        = 12,
    IPATH_ERR_HEADER_FULL       = 13,
    IPATH_ERR_BAD_TID           = 14,
    IPATH_ERR_HEADER_LENGTH     = 15,
    IPATH_ERR_SEND_TOO_SHORT    = 29,
    IPATH_ERR_SEND_TOO_LONG     = 30,
    IPATH_ERR_SEND_LENGTH       = 32,
    IPATH_ERR_DROPPED_SMP       = 33,
    IPATH_ERR_DROPPED_DATA      = 34,
    IPATH_ERR_ARM_LAUNCH        = 35,
    IPATH_ERR_SEND_VL           = 37,
    IPATH_ERR_LINK_CHANGED      = 48,
    IPATH_ERR_ADDRESS           = 49,
    IPATH_ERR_RESET             = 50,
    IPATH_ERR_HARDWARE          = 51,
} IpathError;

typedef enum IpathTraining {
    IPATH_TRAINING_DISABLED     = 0,
    IPATH_TRAINING_UP           = 1,
    IPATH_TRAINING_POLL_ACTIVE  = 2,
    IPATH_TRAINING_POLL_QUIET   = 3,
    IPATH_TRAINING_SLEEP        = 5,
    IPATH_TRAINING_RECOVERING   = 12,
} IpathTraining;

/* IBCStatus's state while an active link recovers */
#define IPATH_STATE_DEFERRED    4

enum { IPATH_CMD_DISABLE = 1, IPATH_CMD_POLL = 2, IPATH_CMD_SLEEP = 3 };
enum { IPATH_CMD_DOWN = 1, IPATH_CMD_ARM = 2, IPATH_CMD_ACTIVATE = 3 };

typedef enum IpathCounter {
    IPATH_CNT_INTERRUPTS        = 0,
    IPATH_CNT_SEND_VL           = 3,
    IPATH_CNT_SENT_PACKETS      = 4,
    IPATH_CNT_SENT_DWORDS       = 6,
    IPATH_CNT_SEND_LENGTH       = 7,
    IPATH_CNT_SEND_RANGE        = 8,
    IPATH_CNT_SEND_STALLS       = 10,
    IPATH_CNT_SEND_DROPS        = 11,
    IPATH_CNT_RCV_DROPS         = 12,
    IPATH_CNT_RCV_PACKETS       = 13,
    IPATH_CNT_RCV_DWORDS        = 15,
    IPATH_CNT_RCV_RANGE         = 17,
    IPATH_CNT_ICRC              = 18,
    IPATH_CNT_VCRC              = 19,
    IPATH_CNT_EAGER_FULL        = 26,
    IPATH_CNT_BAD_TID           = 27,
    IPATH_CNT_PKEY              = 28,
    IPATH_CNT_OVERFLOW          = 29,   /* one for each context */
    IPATH_CNT_LINK_CHANGES      = 40,
    IPATH_CNT_LINK_RECOVERIES   = 41,
    IPATH_CNT_LINK_DOWNS        = 42,
    IPATH_CNT_SYMBOL_ERRORS     = 43,
    IPATH_COUNTERS              = 44,
} IpathCounter;

/* A send buffer starts with the PBC, whose length counts the ICRC. */
#define IPATH_PBC_SIZE          8
FIELD(PBC, DWORDS, 0, 11)

/* Each buffer has these two bits in the array at SendPIOAvailAddr. */
#define IPATH_AVAIL_GENERATION  1
#define IPATH_AVAIL_BUSY        2
#define IPATH_AVAIL_SIZE        32

/* An entry of a header queue starts with the RHF, a little-endian word. */
#define IPATH_RHF_SIZE          8
FIELD(RHF, DWORDS, 0, 11)
FIELD(RHF, TYPE, 11, 3)
FIELD(RHF, EAGER_INDEX, 16, 11)
FIELD(RHF, TID_ERROR, 57, 1)
FIELD(RHF, MTU_ERROR, 59, 1)
FIELD(RHF, LENGTH_ERROR, 60, 1)
FIELD(RHF, PARITY_ERROR, 61, 1)
FIELD(RHF, VCRC_ERROR, 62, 1)
FIELD(RHF, ICRC_ERROR, 63, 1)
#define IPATH_RHF_TYPE_IB       2

/* An entry of the eager array; see qib_6120_put_tid(). */
FIELD(EAGER, ADDRESS, 0, 29)
FIELD(EAGER, SIZE, 29, 3)

static inline uint64_t ipath_eager_address(uint32_t entry)
{
    return FIELD_EX32(entry, EAGER, ADDRESS) * 2048ULL;
}

/* As QLOGIC_IB_RT_BUFSIZE(); 0 if the entry is not valid */
static inline uint32_t ipath_eager_size(uint32_t entry)
{
    unsigned code = FIELD_EX32(entry, EAGER, SIZE);

    return code && code < 7 ? 1024 << code : 0;
}

/* The EEPROM's contents: struct ipath_flash */
#define IPATH_EEPROM_SIZE       128

typedef struct QEMU_PACKED IpathFlash {
    uint8_t version;
    uint8_t checksum;
    uint8_t length;
    uint64_t guid;          /* big-endian */
    uint8_t guid_count;
    char serial[12];
    char made[8];
    char tested[8];
    uint8_t error_counts[4];
    uint8_t hours[2];
    char comment[32];
    char serial_prefix[4];
} IpathFlash;

#endif
