/*
 * The MADs of subnet administration, and their records
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_AGENT_SA_MAD_H
#define HW_RDMA_IB_AGENT_SA_MAD_H

#include "hw/rdma/ib/agent/mad.h"

#define IB_SA_VERSION   2

enum {
    IB_RMPP_VERSION         = IB_FIELD(192, 8),
    IB_RMPP_TYPE            = IB_FIELD(200, 8),
    IB_RMPP_RESPONSE_TIME   = IB_FIELD(208, 5),
    IB_RMPP_LAST            = IB_FIELD(213, 1),
    IB_RMPP_FIRST           = IB_FIELD(214, 1),
    IB_RMPP_ACTIVE          = IB_FIELD(215, 1),
    IB_RMPP_STATUS          = IB_FIELD(216, 8),
    IB_RMPP_SEGMENT         = IB_FIELD(224, 32),
    IB_RMPP_LENGTH          = IB_FIELD(256, 32),    /* in a DATA segment */
    IB_RMPP_WINDOW          = IB_FIELD(256, 32),    /* in an ACK */

    IB_SA_SM_KEY            = IB_FIELD(288, 64),
    IB_SA_RECORD_WORDS      = IB_FIELD(352, 16),    /* 8-byte words */
    IB_SA_MASK              = IB_FIELD(384, 64),
};

enum {
    IB_RMPP_DATA  = 1,
    IB_RMPP_ACK   = 2,
    IB_RMPP_STOP  = 3,
    IB_RMPP_ABORT = 4,
};

/* The status of a STOP */
#define IB_RMPP_NO_RESOURCES    1

/* Offsets in bytes */
#define IB_RMPP_HEADER  IB_MAD_HEADER_SIZE
#define IB_SA_HEADER    36
#define IB_SA_DATA      56

#define IB_SA_DATA_SIZE (IB_MAD_SIZE - IB_SA_DATA)

enum {
    IB_ATTR_INFORM_INFO         = 0x03,
    IB_ATTR_NODE_RECORD         = 0x11,
    IB_ATTR_PORT_INFO_RECORD    = 0x12,
    IB_ATTR_SL_TO_VL_RECORD     = 0x13,
    IB_ATTR_SWITCH_RECORD       = 0x14,
    IB_ATTR_LINEAR_RECORD       = 0x15,
    IB_ATTR_MULTICAST_RECORD    = 0x17,
    IB_ATTR_SM_INFO_RECORD      = 0x18,
    IB_ATTR_LINK_RECORD         = 0x20,
    IB_ATTR_GUID_RECORD         = 0x30,
    IB_ATTR_SERVICE_RECORD      = 0x31,
    IB_ATTR_PKEY_RECORD         = 0x33,
    IB_ATTR_PATH_RECORD         = 0x35,
    IB_ATTR_ARBITRATION_RECORD  = 0x36,
    IB_ATTR_MEMBER_RECORD       = 0x38,
    IB_ATTR_MULTIPATH_RECORD    = 0x3a,
    IB_ATTR_INFORM_RECORD       = 0xf3,
};

enum {
    IB_SA_NO_RESOURCES      = 1 << 8,
    IB_SA_INVALID           = 2 << 8,
    IB_SA_NO_RECORDS        = 3 << 8,
    IB_SA_TOO_MANY_RECORDS  = 4 << 8,
    IB_SA_INVALID_GID       = 5 << 8,
    IB_SA_TOO_FEW_COMPONENTS = 6 << 8,
};

/* The selector, which is the top two bits of an MTU, a rate or a lifetime */
enum {
    IB_SA_ABOVE   = 0,
    IB_SA_BELOW   = 1,
    IB_SA_EXACTLY = 2,
    IB_SA_BEST    = 3,
};
#define IB_SA_LIMIT(selector, value)    ((selector) << 6 | (value))
#define IB_SA_SELECTOR(limit)           ((limit) >> 6)
#define IB_SA_VALUE(limit)              ((limit) & 0x3f)

enum {
    IB_RATE_2_5 = 2,
    IB_RATE_10  = 3,
    IB_RATE_30  = 4,
    IB_RATE_5   = 5,
    IB_RATE_20  = 6,
    IB_RATE_40  = 7,
    IB_RATE_60  = 8,
    IB_RATE_80  = 9,
    IB_RATE_120 = 10,
    /* The codes from 11 on are those of FDR and later links. */
    IB_RATE_600 = 22,
};

/* PathRecord */
#define IB_PR_DGID  8
#define IB_PR_SGID  24
#define IB_PR_SIZE  64

enum {
    IB_PR_SERVICE_HIGH      = IB_FIELD(0, 8),
    IB_PR_SERVICE_LOW       = IB_FIELD(8, 56),
    IB_PR_DLID              = IB_FIELD(320, 16),
    IB_PR_SLID              = IB_FIELD(336, 16),
    IB_PR_RAW               = IB_FIELD(352, 1),
    IB_PR_FLOW_LABEL        = IB_FIELD(356, 20),
    IB_PR_HOP_LIMIT         = IB_FIELD(376, 8),
    IB_PR_TRAFFIC_CLASS     = IB_FIELD(384, 8),
    IB_PR_REVERSIBLE        = IB_FIELD(392, 1),
    IB_PR_NUMB_PATH         = IB_FIELD(393, 7),
    IB_PR_PKEY              = IB_FIELD(400, 16),
    IB_PR_QOS_CLASS         = IB_FIELD(416, 12),
    IB_PR_SL                = IB_FIELD(428, 4),
    IB_PR_MTU               = IB_FIELD(432, 8),
    IB_PR_RATE              = IB_FIELD(440, 8),
    IB_PR_LIFETIME          = IB_FIELD(448, 8),
};

enum {
    IB_PR_HAS_SERVICE_HIGH      = 1 << 0,
    IB_PR_HAS_SERVICE_LOW       = 1 << 1,
    IB_PR_HAS_DGID              = 1 << 2,
    IB_PR_HAS_SGID              = 1 << 3,
    IB_PR_HAS_DLID              = 1 << 4,
    IB_PR_HAS_SLID              = 1 << 5,
    IB_PR_HAS_RAW               = 1 << 6,
    IB_PR_HAS_FLOW_LABEL        = 1 << 8,
    IB_PR_HAS_HOP_LIMIT         = 1 << 9,
    IB_PR_HAS_TRAFFIC_CLASS     = 1 << 10,
    IB_PR_HAS_NUMB_PATH         = 1 << 12,
    IB_PR_HAS_PKEY              = 1 << 13,
    IB_PR_HAS_QOS_CLASS         = 1 << 14,
    IB_PR_HAS_SL                = 1 << 15,
    IB_PR_HAS_MTU_SELECTOR      = 1 << 16,
    IB_PR_HAS_RATE_SELECTOR     = 1 << 18,
    IB_PR_HAS_LIFETIME_SELECTOR = 1 << 20,
};

/* MultiPathRecord: a PathRecord's components, with lists of GIDs */
#define IB_MP_GIDS  24

enum {
    IB_MP_NUMB_PATH         = IB_FIELD(41, 7),
    IB_MP_SERVICE_HIGH      = IB_FIELD(104, 8),
    IB_MP_SOURCES           = IB_FIELD(120, 8),
    IB_MP_DESTINATIONS      = IB_FIELD(128, 8),
    IB_MP_SERVICE_LOW       = IB_FIELD(136, 56),
};

enum {
    IB_MP_HAS_NUMB_PATH     = 1 << 6,
    IB_MP_HAS_SERVICE_HIGH  = 1 << 16,
    IB_MP_HAS_SOURCES       = 1 << 19,
    IB_MP_HAS_DESTINATIONS  = 1 << 20,
    IB_MP_HAS_SERVICE_LOW   = 1 << 21,
};

/* ServiceRecord */
#define IB_SR_GID       8
#define IB_SR_KEY       32
#define IB_SR_KEY_SIZE  16
#define IB_SR_SIZE      176

enum {
    IB_SR_PKEY              = IB_FIELD(192, 16),
    IB_SR_LEASE             = IB_FIELD(224, 32),    /* in seconds */
};

enum {
    IB_SR_HAS_ID            = 1 << 0,
    IB_SR_HAS_GID           = 1 << 1,
    IB_SR_HAS_PKEY          = 1 << 2,
    IB_SR_HAS_LEASE         = 1 << 4,
    IB_SR_HAS_KEY           = 1 << 5,
};

/* InformInfo, which starts with a GID */
#define IB_II_LENGTH    36
#define IB_II_SIZE      40      /* with its padding */

enum {
    IB_II_FIRST_LID         = IB_FIELD(128, 16),
    IB_II_LAST_LID          = IB_FIELD(144, 16),
    IB_II_GENERIC           = IB_FIELD(176, 8),
    IB_II_SUBSCRIBE         = IB_FIELD(184, 8),
    IB_II_TYPE              = IB_FIELD(192, 16),
    IB_II_TRAP              = IB_FIELD(208, 16),
    IB_II_QP                = IB_FIELD(224, 24),
    IB_II_PRODUCER          = IB_FIELD(264, 24),
};

/* InformInfoRecord: the subscriber's GID, a number, and its InformInfo */
#define IB_IR_ENUM      IB_FIELD(128, 16)
#define IB_IR_INFO      24
#define IB_IR_SIZE      64

enum {
    IB_IR_HAS_GID           = 1 << 0,
    IB_IR_HAS_ENUM          = 1 << 1,
};

/* The Notice of a Report is that of a trap, followed by the issuer's GID. */
#define IB_NOTICE_GID           16      /* in traps 64 to 67 */
#define IB_NOTICE_ISSUER_GID    64
#define IB_NOTICE_SIZE          80

enum {
    IB_TRAP_NUMBER_PORT_CAME    = 64,
    IB_TRAP_NUMBER_PORT_LEFT    = 65,
    IB_TRAP_NUMBER_GROUP_BEGAN  = 66,
    IB_TRAP_NUMBER_GROUP_ENDED  = 67,
};

/* MCMemberRecord */
#define IB_MC_MGID      0
#define IB_MC_PORT_GID  16
#define IB_MC_SIZE      56      /* with its padding */

enum {
    IB_MC_QKEY              = IB_FIELD(256, 32),
    IB_MC_MLID              = IB_FIELD(288, 16),
    IB_MC_MTU               = IB_FIELD(304, 8),
    IB_MC_TRAFFIC_CLASS     = IB_FIELD(312, 8),
    IB_MC_PKEY              = IB_FIELD(320, 16),
    IB_MC_RATE              = IB_FIELD(336, 8),
    IB_MC_LIFETIME          = IB_FIELD(344, 8),
    IB_MC_SL                = IB_FIELD(352, 4),
    IB_MC_FLOW_LABEL        = IB_FIELD(356, 20),
    IB_MC_HOP_LIMIT         = IB_FIELD(376, 8),
    IB_MC_SCOPE             = IB_FIELD(384, 4),
    IB_MC_JOIN_STATE        = IB_FIELD(388, 4),
    IB_MC_PROXY_JOIN        = IB_FIELD(392, 1),
};

enum {
    IB_MC_HAS_MGID              = 1 << 0,
    IB_MC_HAS_PORT_GID          = 1 << 1,
    IB_MC_HAS_QKEY              = 1 << 2,
    IB_MC_HAS_MLID              = 1 << 3,
    IB_MC_HAS_MTU_SELECTOR      = 1 << 4,
    IB_MC_HAS_TRAFFIC_CLASS     = 1 << 6,
    IB_MC_HAS_PKEY              = 1 << 7,
    IB_MC_HAS_RATE_SELECTOR     = 1 << 8,
    IB_MC_HAS_LIFETIME_SELECTOR = 1 << 10,
    IB_MC_HAS_SL                = 1 << 12,
    IB_MC_HAS_FLOW_LABEL        = 1 << 13,
    IB_MC_HAS_HOP_LIMIT         = 1 << 14,
    IB_MC_HAS_SCOPE             = 1 << 15,
    IB_MC_HAS_JOIN_STATE        = 1 << 16,
};

/* JoinState.  A non-member receives, but does not keep the group alive. */
enum {
    IB_JOIN_FULL            = 1,
    IB_JOIN_NON_MEMBER      = 2,
    IB_JOIN_SEND_ONLY       = 4,
    IB_JOIN_SEND_ONLY_FULL  = 8,
};
#define IB_JOIN_ANY_FULL    (IB_JOIN_FULL | IB_JOIN_SEND_ONLY_FULL)
#define IB_JOIN_RECEIVES    (IB_JOIN_FULL | IB_JOIN_NON_MEMBER)

#endif
