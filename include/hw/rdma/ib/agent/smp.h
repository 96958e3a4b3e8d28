/*
 * Subnet management packets and their attributes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_AGENT_SMP_H
#define HW_RDMA_IB_AGENT_SMP_H

#include "hw/rdma/ib/agent/mad.h"

enum {
    IB_SMP_RETURNING        = IB_FIELD(32, 1),
    IB_SMP_STATUS           = IB_FIELD(33, 15),
    IB_SMP_HOP_POINTER      = IB_FIELD(48, 8),
    IB_SMP_HOP_COUNT        = IB_FIELD(56, 8),
    IB_SMP_MKEY             = IB_FIELD(192, 64),
    IB_SMP_DR_SLID          = IB_FIELD(256, 16),
    IB_SMP_DR_DLID          = IB_FIELD(272, 16),
};

/* Offsets in bytes.  The paths count their hops from 1. */
#define IB_SMP_DATA         64
#define IB_SMP_INITIAL_PATH 128
#define IB_SMP_RETURN_PATH  192

#define IB_SMP_DATA_SIZE    64
#define IB_SMP_MAX_HOPS     63

enum {
    IB_ATTR_NOTICE          = 0x02,
    IB_ATTR_NODE_DESC       = 0x10,
    IB_ATTR_NODE_INFO       = 0x11,
    IB_ATTR_SWITCH_INFO     = 0x12,
    IB_ATTR_GUID_INFO       = 0x14,
    IB_ATTR_PORT_INFO       = 0x15,
    IB_ATTR_PKEY_TABLE      = 0x16,
    IB_ATTR_SL_TO_VL        = 0x17,
    IB_ATTR_VL_ARBITRATION  = 0x18,
    IB_ATTR_LINEAR_TABLE    = 0x19,
    IB_ATTR_MULTICAST_TABLE = 0x1b,
    IB_ATTR_SM_INFO         = 0x20,
};

/* NodeInfo */
enum {
    IB_NI_BASE_VERSION      = IB_FIELD(0, 8),
    IB_NI_CLASS_VERSION     = IB_FIELD(8, 8),
    IB_NI_TYPE              = IB_FIELD(16, 8),
    IB_NI_PORT_COUNT        = IB_FIELD(24, 8),
    IB_NI_SYSTEM_GUID       = IB_FIELD(32, 64),
    IB_NI_NODE_GUID         = IB_FIELD(96, 64),
    IB_NI_PORT_GUID         = IB_FIELD(160, 64),
    IB_NI_PARTITION_CAP     = IB_FIELD(224, 16),
    IB_NI_DEVICE_ID         = IB_FIELD(240, 16),
    IB_NI_REVISION          = IB_FIELD(256, 32),
    IB_NI_LOCAL_PORT        = IB_FIELD(288, 8),
    IB_NI_VENDOR_ID         = IB_FIELD(296, 24),
};

/* PortInfo */
enum {
    IB_PI_MKEY              = IB_FIELD(0, 64),
    IB_PI_GID_PREFIX        = IB_FIELD(64, 64),
    IB_PI_LID               = IB_FIELD(128, 16),
    IB_PI_SM_LID            = IB_FIELD(144, 16),
    IB_PI_CAPABILITIES      = IB_FIELD(160, 32),
    IB_PI_MKEY_LEASE        = IB_FIELD(208, 16),
    IB_PI_LOCAL_PORT        = IB_FIELD(224, 8),
    IB_PI_WIDTH_ENABLED     = IB_FIELD(232, 8),
    IB_PI_WIDTH_SUPPORTED   = IB_FIELD(240, 8),
    IB_PI_WIDTH_ACTIVE      = IB_FIELD(248, 8),
    IB_PI_SPEED_SUPPORTED   = IB_FIELD(256, 4),
    IB_PI_STATE             = IB_FIELD(260, 4),
    IB_PI_PHYS_STATE        = IB_FIELD(264, 4),
    IB_PI_DOWN_DEFAULT      = IB_FIELD(268, 4),
    IB_PI_MKEY_PROTECT      = IB_FIELD(272, 2),
    IB_PI_LMC               = IB_FIELD(277, 3),
    IB_PI_SPEED_ACTIVE      = IB_FIELD(280, 4),
    IB_PI_SPEED_ENABLED     = IB_FIELD(284, 4),
    IB_PI_NEIGHBOR_MTU      = IB_FIELD(288, 4),
    IB_PI_SM_SL             = IB_FIELD(292, 4),
    IB_PI_VL_CAP            = IB_FIELD(296, 4),
    IB_PI_VL_HIGH_LIMIT     = IB_FIELD(304, 8),
    IB_PI_VL_HIGH_CAP       = IB_FIELD(312, 8),
    IB_PI_VL_LOW_CAP        = IB_FIELD(320, 8),
    IB_PI_MTU_CAP           = IB_FIELD(332, 4),
    IB_PI_VL_STALL_COUNT    = IB_FIELD(336, 3),
    IB_PI_HOQ_LIFE          = IB_FIELD(339, 5),
    IB_PI_OPERATIONAL_VLS   = IB_FIELD(344, 4),
    IB_PI_ENFORCE_INBOUND   = IB_FIELD(348, 1),
    IB_PI_ENFORCE_OUTBOUND  = IB_FIELD(349, 1),
    IB_PI_MKEY_VIOLATIONS   = IB_FIELD(352, 16),
    IB_PI_PKEY_VIOLATIONS   = IB_FIELD(368, 16),
    IB_PI_QKEY_VIOLATIONS   = IB_FIELD(384, 16),
    IB_PI_GUID_CAP          = IB_FIELD(400, 8),
    IB_PI_REREGISTER        = IB_FIELD(408, 1),
    IB_PI_SUBNET_TIMEOUT    = IB_FIELD(411, 5),
    IB_PI_RESPONSE_TIME     = IB_FIELD(419, 5),
    IB_PI_PHY_ERRORS        = IB_FIELD(424, 4),
    IB_PI_OVERRUN_ERRORS    = IB_FIELD(428, 4),
};

/* PortInfo's CapabilityMask */
enum {
    IB_CAP_SM               = 1 << 1,
    IB_CAP_TRAP             = 1 << 3,
    IB_CAP_MIGRATION        = 1 << 5,
    IB_CAP_SL_MAPPING       = 1 << 6,
    IB_CAP_SYSTEM_GUID      = 1 << 11,
    IB_CAP_MASK_NOTICE      = 1 << 22,
    IB_CAP_REREGISTER       = 1 << 25,
};

/* SwitchInfo */
enum {
    IB_SI_LINEAR_CAP        = IB_FIELD(0, 16),
    IB_SI_MULTICAST_CAP     = IB_FIELD(32, 16),
    IB_SI_LINEAR_TOP        = IB_FIELD(48, 16),
    IB_SI_MULTICAST_PRIMARY = IB_FIELD(72, 8),
    IB_SI_MULTICAST_OTHER   = IB_FIELD(80, 8),
    IB_SI_LIFE_TIME         = IB_FIELD(88, 5),
    IB_SI_PORT_CHANGED      = IB_FIELD(93, 1),
    IB_SI_PARTITION_CAP     = IB_FIELD(112, 16),
    IB_SI_INBOUND_CAP       = IB_FIELD(128, 1),
    IB_SI_OUTBOUND_CAP      = IB_FIELD(129, 1),
    IB_SI_ENHANCED_PORT0    = IB_FIELD(132, 1),
};

/*
 * A block of the multicast table covers 32 LIDs and one position, which is a
 * range of 16 ports.
 */
#define IB_LINEAR_BLOCK             64
#define IB_NO_PORT                  255
#define IB_MULTICAST_BLOCK          32
#define IB_MULTICAST_POSITION_PORTS 16
#define IB_MULTICAST_POSITION_SHIFT 28      /* in the modifier */

/* SMInfo */
enum {
    IB_SMI_GUID             = IB_FIELD(0, 64),
    IB_SMI_KEY              = IB_FIELD(64, 64),
    IB_SMI_ACTIVITY         = IB_FIELD(128, 32),
    IB_SMI_PRIORITY         = IB_FIELD(160, 4),
    IB_SMI_STATE            = IB_FIELD(164, 4),
};

enum {
    IB_SM_INACTIVE    = 0,
    IB_SM_DISCOVERING = 1,
    IB_SM_STANDBY     = 2,
    IB_SM_MASTER      = 3,
};

/* The attribute modifier of a Set of SMInfo */
enum { IB_SM_HANDOVER = 1, IB_SM_ACKNOWLEDGE = 2, IB_SM_DISCOVER = 5 };

/* Notice, and the details of each trap */
enum {
    IB_NOTICE_GENERIC       = IB_FIELD(0, 1),
    IB_NOTICE_TYPE          = IB_FIELD(1, 7),
    IB_NOTICE_PRODUCER      = IB_FIELD(8, 24),
    IB_NOTICE_TRAP          = IB_FIELD(32, 16),
    IB_NOTICE_ISSUER        = IB_FIELD(48, 16),

    IB_LINK_TRAP_LID        = IB_FIELD(80, 16),

    IB_CAP_TRAP_LID         = IB_FIELD(96, 16),
    IB_CAP_TRAP_MASK        = IB_FIELD(128, 32),

    IB_MKEY_TRAP_LID        = IB_FIELD(96, 16),
    IB_MKEY_TRAP_METHOD     = IB_FIELD(128, 8),
    IB_MKEY_TRAP_ATTRIBUTE  = IB_FIELD(144, 16),
    IB_MKEY_TRAP_MODIFIER   = IB_FIELD(160, 32),
    IB_MKEY_TRAP_MKEY       = IB_FIELD(192, 64),

    IB_KEY_TRAP_SLID        = IB_FIELD(96, 16),
    IB_KEY_TRAP_DLID        = IB_FIELD(112, 16),
    IB_KEY_TRAP_KEY         = IB_FIELD(128, 32),
    IB_KEY_TRAP_SL          = IB_FIELD(160, 4),
    IB_KEY_TRAP_SRC_QP      = IB_FIELD(168, 24),
    IB_KEY_TRAP_DEST_QP     = IB_FIELD(200, 24),
};

/* Offsets in bytes */
#define IB_KEY_TRAP_SGID    28
#define IB_KEY_TRAP_DGID    44

#define IB_TRAP_NUMBER_LINK         128
#define IB_TRAP_NUMBER_CAPABILITIES 144

/* Start a request whose whole route is directed, with a hop count of 0. */
void ib_smp_init_directed(uint8_t smp[IB_MAD_SIZE], uint8_t method,
                          uint64_t tid, uint16_t attribute, uint32_t modifier);

const char *ib_smp_attribute_name(uint16_t attribute);

#endif
