/*
 * Fields and headers of management datagrams
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bitops.h"
#include "hw/rdma/ib/core/packet.h"
#include "hw/rdma/ib/agent/smp.h"

/* The bytes that hold a field, at most 8: from @first up to @end */
typedef struct Span {
    unsigned first, end, shift, length;
} Span;

static Span ib_field_span(IbField field)
{
    unsigned offset = field >> 8, length = field & 0xff;

    return (Span) {
        .first = offset / 8,
        .end = DIV_ROUND_UP(offset + length, 8),
        .shift = -(offset + length) % 8,
        .length = length,
    };
}

static uint64_t ib_field_load_span(const uint8_t *data, Span span)
{
    uint64_t word = 0;

    for (unsigned i = span.first; i < span.end; i++) {
        word = word << 8 | data[i];
    }
    return word;
}

uint64_t ib_get(const uint8_t *data, IbField field)
{
    Span span = ib_field_span(field);

    return extract64(ib_field_load_span(data, span), span.shift, span.length);
}

void ib_put(uint8_t *data, IbField field, uint64_t value)
{
    Span span = ib_field_span(field);
    uint64_t word = deposit64(ib_field_load_span(data, span), span.shift,
                              span.length, value);

    for (unsigned i = span.end; i > span.first; i--, word >>= 8) {
        data[i - 1] = word;
    }
}

void ib_mad_init(uint8_t mad[IB_MAD_SIZE], uint8_t class, uint8_t method,
                 uint64_t tid, uint16_t attribute, uint32_t modifier)
{
    memset(mad, 0, IB_MAD_SIZE);
    ib_put(mad, IB_MAD_BASE_VERSION, IB_MAD_VERSION);
    ib_put(mad, IB_MAD_CLASS, class);
    ib_put(mad, IB_MAD_CLASS_VERSION, IB_MAD_VERSION);
    ib_put(mad, IB_MAD_METHOD, method);
    ib_put(mad, IB_MAD_TID, tid);
    ib_put(mad, IB_MAD_ATTRIBUTE, attribute);
    ib_put(mad, IB_MAD_MODIFIER, modifier);
}

void ib_smp_init_directed(uint8_t smp[IB_MAD_SIZE], uint8_t method,
                          uint64_t tid, uint16_t attribute, uint32_t modifier)
{
    ib_mad_init(smp, IB_CLASS_SMP_DIRECTED, method, tid, attribute, modifier);
    ib_put(smp, IB_SMP_DR_SLID, IB_LID_PERMISSIVE);
    ib_put(smp, IB_SMP_DR_DLID, IB_LID_PERMISSIVE);
}

IbMadStatus ib_mad_check_get_or_set(const uint8_t *mad)
{
    uint8_t method = ib_get(mad, IB_MAD_METHOD);

    if (ib_get(mad, IB_MAD_BASE_VERSION) != IB_MAD_VERSION ||
        ib_get(mad, IB_MAD_CLASS_VERSION) != IB_MAD_VERSION) {
        return IB_MAD_BAD_VERSION;
    }
    return method == IB_METHOD_GET || method == IB_METHOD_SET ?
           IB_MAD_OK : IB_MAD_BAD_METHOD;
}

const char *ib_mad_method_name(uint8_t method)
{
    static const char *const names[UINT8_MAX + 1] = {
        [IB_METHOD_GET] = "Get",
        [IB_METHOD_SET] = "Set",
        [IB_METHOD_TRAP] = "Trap",
        [IB_METHOD_REPORT] = "Report",
        [IB_METHOD_TRAP_REPRESS] = "TrapRepress",
        [IB_METHOD_GET_RESPONSE] = "GetResp",
        [IB_METHOD_GET_TABLE | IB_METHOD_RESPONSE] = "GetTableResp",
        [IB_METHOD_GET_MULTI | IB_METHOD_RESPONSE] = "GetMultiResp",
        [IB_METHOD_DELETE | IB_METHOD_RESPONSE] = "DeleteResp",
    };

    return names[method] ?: "unknown";
}

const char *ib_smp_attribute_name(uint16_t attribute)
{
    static const char *const names[] = {
        [IB_ATTR_NOTICE] = "Notice",
        [IB_ATTR_NODE_DESC] = "NodeDescription",
        [IB_ATTR_NODE_INFO] = "NodeInfo",
        [IB_ATTR_SWITCH_INFO] = "SwitchInfo",
        [IB_ATTR_GUID_INFO] = "GUIDInfo",
        [IB_ATTR_PORT_INFO] = "PortInfo",
        [IB_ATTR_PKEY_TABLE] = "P_KeyTable",
        [IB_ATTR_SL_TO_VL] = "SLtoVLMappingTable",
        [IB_ATTR_VL_ARBITRATION] = "VLArbitrationTable",
        [IB_ATTR_LINEAR_TABLE] = "LinearForwardingTable",
        [IB_ATTR_MULTICAST_TABLE] = "MulticastForwardingTable",
        [IB_ATTR_SM_INFO] = "SMInfo",
    };

    return attribute < ARRAY_SIZE(names) && names[attribute] ?
           names[attribute] : "unknown";
}
