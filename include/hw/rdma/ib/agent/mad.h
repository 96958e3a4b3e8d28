/*
 * Management datagrams: the header that all classes share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_AGENT_MAD_H
#define HW_RDMA_IB_AGENT_MAD_H

#define IB_MAD_SIZE         256
#define IB_MAD_HEADER_SIZE  24
#define IB_MAD_VERSION      1

/* A field as the specification's tables give it: offset and length in bits */
typedef uint32_t IbField;
#define IB_FIELD(offset, length)    ((offset) << 8 | (length))

uint64_t ib_get(const uint8_t *data, IbField field);
void ib_put(uint8_t *data, IbField field, uint64_t value);

enum {
    IB_MAD_BASE_VERSION     = IB_FIELD(0, 8),
    IB_MAD_CLASS            = IB_FIELD(8, 8),
    IB_MAD_CLASS_VERSION    = IB_FIELD(16, 8),
    IB_MAD_METHOD           = IB_FIELD(24, 8),
    IB_MAD_STATUS           = IB_FIELD(32, 16),
    IB_MAD_TID              = IB_FIELD(64, 64),
    IB_MAD_ATTRIBUTE        = IB_FIELD(128, 16),
    IB_MAD_MODIFIER         = IB_FIELD(160, 32),
};

enum {
    IB_CLASS_SMP_LID        = 0x01,
    IB_CLASS_SA             = 0x03,
    IB_CLASS_PERFORMANCE    = 0x04,
    IB_CLASS_SMP_DIRECTED   = 0x81,
};

enum {
    IB_METHOD_GET           = 0x01,
    IB_METHOD_SET           = 0x02,
    IB_METHOD_SEND          = 0x03,
    IB_METHOD_TRAP          = 0x05,
    IB_METHOD_REPORT        = 0x06,
    IB_METHOD_TRAP_REPRESS  = 0x07,
    IB_METHOD_GET_TABLE     = 0x12,
    IB_METHOD_GET_MULTI     = 0x14,
    IB_METHOD_DELETE        = 0x15,
    IB_METHOD_RESPONSE      = 0x80,     /* a flag, ORed into a method */
    IB_METHOD_GET_RESPONSE  = 0x81,
    IB_METHOD_REPORT_RESPONSE = 0x86,
};

typedef enum IbMadStatus {
    IB_MAD_OK               = 0,
    IB_MAD_BAD_VERSION      = 1 << 2,
    IB_MAD_BAD_METHOD       = 2 << 2,
    IB_MAD_BAD_ATTRIBUTE    = 3 << 2,   /* or a bad method for it */
    IB_MAD_BAD_VALUE        = 7 << 2,   /* in the attribute or its modifier */
} IbMadStatus;

/* Clear @mad and fill in its header. */
void ib_mad_init(uint8_t mad[IB_MAD_SIZE], uint8_t class, uint8_t method,
                 uint64_t tid, uint16_t attribute, uint32_t modifier);

/* Check the versions and method, for a class that has only Get and Set. */
IbMadStatus ib_mad_check_get_or_set(const uint8_t *mad);

const char *ib_mad_method_name(uint8_t method);

#endif
