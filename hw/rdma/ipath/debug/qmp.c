/*
 * The QMP commands of qapi/ipath.json
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/qmp.h"
#include "hw/rdma/ipath/irq.h"
#include "hw/rdma/ipath/link.h"
#include "hw/rdma/ipath/receive.h"
#include "hw/rdma/ipath/registers.h"
#include "hw/rdma/ib/vmstate.h"
#include "qapi/qapi-commands-ipath.h"
#include "debug.h"

static IpathState *ipath_qmp_card(const char *name, Error **errp)
{
    IbDebug *debug = ib_qmp_adapter(TYPE_IPATH, name, errp);

    return debug ? ipath_of_node(debug->node) : NULL;
}

static IpathInfo *ipath_qmp_info(IpathState *s)
{
    IpathInfo *info = g_new(IpathInfo, 1);

    *info = (IpathInfo) {
        .adapter = ib_debug_name(ipath_ib_debug(s)),
        .guid = s->guid,
        .link = ipath_port(s)->plugged,
        .training = g_strdup(ipath_name(ipath_training_names,
                                        IPATH_FIELD(s, IBC_STATUS, TRAINING))),
        .state = ib_qmp_port_state(ipath_link_state(s)),
        .lid = s->debug->lid,
        .loopback = ipath_link_is_looped(s),
        .frozen = IPATH_FIELD(s, CONTROL, FREEZE),
        .overrunning = s->chip.overrunning,
        .interrupts = ipath_bit_names(ipath_interrupt_names,
                                      ipath_irq_status(s)),
        .errors = ipath_bit_names(ipath_error_names, IPATH_REG(s, ERR_STATUS)),
        .hardware_errors = ipath_bit_names(ipath_hardware_names,
                                           IPATH_REG(s, HW_ERR_STATUS)),
    };
    return info;
}

IpathInfoList *qmp_query_ipath(Error **errp)
{
    IpathInfoList *list = NULL, **tail = &list;
    IbDebug *debug;

    if (!ib_vmstate_check_idle(errp)) {
        return NULL;
    }
    for (unsigned i = 0; (debug = ib_debug_adapter(TYPE_IPATH, i)); i++) {
        QAPI_LIST_APPEND(tail, ipath_qmp_info(ipath_of_node(debug->node)));
    }
    return list;
}

IpathRegisterInfoList *qmp_query_ipath_registers(const char *adapter,
                                                 Error **errp)
{
    IpathRegisterInfoList *list = NULL, **tail = &list;
    IpathState *s = ipath_qmp_card(adapter, errp);

    for (const IbName *at = ipath_register_names; s && at->name; at++) {
        IpathRegisterInfo *info = g_new(IpathRegisterInfo, 1);

        *info = (IpathRegisterInfo) {
            .name = g_strdup(at->name),
            .offset = at->value,
            .value = ipath_register_read(s, at->value),
        };
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}

IpathContextInfoList *qmp_query_ipath_contexts(const char *adapter,
                                               Error **errp)
{
    IpathContextInfoList *list = NULL, **tail = &list;
    const IpathState *s = ipath_qmp_card(adapter, errp);

    for (unsigned i = 0; s && i < IPATH_CONTEXTS; i++) {
        const IpathContext *c = &s->chip.contexts[i];
        IpathContextInfo *info = g_new(IpathContextInfo, 1);

        *info = (IpathContextInfo) {
            .context = i,
            .enabled = ipath_context_is_enabled(s, i),
            .armed = c->armed,
            .address = ipath_queue_address(s, i),
            .tail_address = ipath_tail_address(s, i),
            .header_head = FIELD_EX64(c->header_head, HDR_HEAD, OFFSET),
            .header_tail = c->header_tail,
            .waiting = ipath_headers_used(s, c),
            .eager_head = c->eager_head,
            .eager_tail = c->eager_tail,
            .eager_free = ipath_eager_free(c),
        };
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}

IpathBufferInfoList *qmp_query_ipath_buffers(const char *adapter, Error **errp)
{
    IpathBufferInfoList *list = NULL, **tail = &list;
    const IpathState *s = ipath_qmp_card(adapter, errp);

    for (unsigned i = 0; s && i < IPATH_BUFFERS; i++) {
        const IpathBuffer *buffer = &s->chip.buffers[i];

        if (buffer->busy) {
            IpathBufferInfo *info = g_new(IpathBufferInfo, 1);

            *info = (IpathBufferInfo) {
                .buffer = i,
                .generation = buffer->generation,
                .launched = buffer->launched,
                .dwords = ipath_buffer_dwords(buffer),
            };
            QAPI_LIST_APPEND(tail, info);
        }
    }
    return list;
}

IpathCounterInfoList *qmp_query_ipath_counters(const char *adapter,
                                               Error **errp)
{
    IpathCounterInfoList *list = NULL, **tail = &list;
    const IpathState *s = ipath_qmp_card(adapter, errp);

    for (const IbName *at = ipath_counter_names; s && at->name; at++) {
        IpathCounterInfo *info = g_new(IpathCounterInfo, 1);

        *info = (IpathCounterInfo) {
            .name = g_strdup(at->name),
            .count = s->chip.counters[at->value],
        };
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}

IbFaultInfoList *qmp_query_ipath_faults(const char *adapter, Error **errp)
{
    const IbDebug *debug = ib_qmp_adapter(TYPE_IPATH, adapter, errp);

    return debug ? ib_qmp_faults(debug) : NULL;
}

IbHistoryInfoList *qmp_query_ipath_history(const char *adapter, bool has_count,
                                           uint32_t count, Error **errp)
{
    const IbDebug *debug = ib_qmp_adapter(TYPE_IPATH, adapter, errp);

    return debug ? ib_qmp_history(debug, has_count ? count : UINT32_MAX) : NULL;
}

IbCpuStackList *qmp_query_ipath_stacks(Error **errp)
{
    return ib_qmp_require_adapter(TYPE_IPATH, errp) ? ib_qmp_stacks() : NULL;
}
