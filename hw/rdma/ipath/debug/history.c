/*
 * What the InfiniPath does, for its history and the timeline
 *
 * The hooks lie on the fast path, so a history's entry has only numbers and
 * constant strings, and is put into words at the time of a query.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/timeline.h"
#include "hw/rdma/ib/agent/smp.h"
#include "hw/rdma/ipath/link.h"
#include "qemu/iov.h"
#include "debug.h"

/* Packets */

/* A packet's entry has its destination QP as the detail. */
static IbHistoryEntry ipath_packet_entry(const IbHistoryKind *kind,
                                         unsigned subject, const IbPacket *pkt,
                                         uint64_t value)
{
    return (IbHistoryEntry) {
        .kind = kind,
        .name = ib_operation_name(pkt->opcode),
        .subject = subject,
        .detail = pkt->dest_qp,
        .value = value,
    };
}

static bool ipath_is_management(const IbPacket *pkt)
{
    return pkt->vl == IB_VL_MANAGEMENT || pkt->dest_qp == IB_QPN_GSI ||
           pkt->src_qp == IB_QPN_GSI;
}

/* Only the driver has the LID, and shows it in a SLID or in its PortInfo. */
static void ipath_learn_lid(IpathState *s, const IbPacket *pkt)
{
    uint8_t smp[IB_SMP_SIZE];

    if (pkt->vl == IB_VL_MANAGEMENT &&
        iov_to_buf(pkt->iov, pkt->iov_count, 0, smp, sizeof(smp)) ==
            sizeof(smp) &&
        ib_get(smp, IB_MAD_METHOD) == IB_METHOD_GET_RESPONSE &&
        ib_get(smp, IB_MAD_ATTRIBUTE) == IB_ATTR_PORT_INFO &&
        !ib_get(smp, IB_SMP_STATUS)) {
        s->debug->lid = ib_get(smp + IB_SMP_DATA, IB_PI_LID);
    } else if (pkt->slid && pkt->slid < IB_LID_MULTICAST) {
        s->debug->lid = pkt->slid;
    }
}

static char *ipath_sent_text(const IbDebug *debug, const IbHistoryEntry *entry)
{
    return g_strdup_printf("packet from buffer %u to LID %" PRIu64 ", QP %u: "
                           "%s", entry->subject, entry->value, entry->detail,
                           entry->name);
}

void ipath_hook_sent(IpathState *s, unsigned buffer, const IbPacket *pkt)
{
    static const IbHistoryKind kind = { "send", ipath_sent_text };

    ib_history_add(ipath_ib_debug(s),
                   ipath_packet_entry(&kind, buffer, pkt, pkt->dlid));
    ipath_learn_lid(s, pkt);
    if (ib_timeline_is_on() && ipath_link_is_looped(s)) {
        /* The loop is within the chip, so the port does not see the packet. */
        ib_timeline_packet(ipath_port(s), true, pkt);
    }
    if (!ipath_is_management(pkt)) {
        ipath_faults_trigger(s, IPATH_ON_SEND);
    }
}

static char *ipath_received_text(const IbDebug *debug,
                                 const IbHistoryEntry *entry)
{
    g_autofree char *errors = ipath_bit_names(ipath_rhf_names, entry->value);

    return g_strdup_printf("packet into context %u for QP %u: %s%s%s",
                           entry->subject, entry->detail, entry->name,
                           entry->value ? ", with errors: " : "",
                           entry->value ? errors : "");
}

void ipath_hook_received(IpathState *s, unsigned context, const IbPacket *pkt,
                         uint64_t errors)
{
    static const IbHistoryKind kind = { "receive", ipath_received_text };

    ib_history_add(ipath_ib_debug(s),
                   ipath_packet_entry(&kind, context, pkt, errors));
    if (!ipath_is_management(pkt)) {
        ipath_faults_trigger(s, IPATH_ON_RECEIVE);
    }
}

/* Interrupts and errors */

/* A kind of entry whose value is bits of a register */
typedef struct IpathBitsKind {
    IbHistoryKind kind;
    const char *name;
    const IbName *bits;
} IpathBitsKind;

static char *ipath_bits_text(const IbDebug *debug, const IbHistoryEntry *entry)
{
    const IpathBitsKind *kind = container_of(entry->kind, IpathBitsKind, kind);
    g_autofree char *names = ipath_bit_names(kind->bits, entry->value);

    return g_strdup_printf("%s: %s", kind->name, names);
}

static void ipath_note_bits(IpathState *s, const IpathBitsKind *kind,
                            uint64_t bits)
{
    ib_history_add(ipath_ib_debug(s), (IbHistoryEntry) {
        .kind = &kind->kind, .name = kind->name, .value = bits,
    });
    if (ib_timeline_is_on()) {
        g_autofree char *names = ipath_bit_names(kind->bits, bits);
        JSONWriter *line = ib_timeline_begin(ipath_ib_debug(s), kind->kind.name,
                                             "%s: %s", kind->name, names);

        ib_timeline_hex(line, "bits", bits);
        ib_timeline_end(line);
    }
}

void ipath_hook_msi(IpathState *s, uint64_t causes)
{
    static const IpathBitsKind kind = {
        { "interrupt", ipath_bits_text }, "MSI", ipath_interrupt_names,
    };

    ipath_note_bits(s, &kind, causes);
}

void ipath_hook_error(IpathState *s, IpathError error)
{
    static const IpathBitsKind kind = {
        { "error", ipath_bits_text }, "error", ipath_error_names,
    };

    /* ipath_hook_link() has added a fuller entry for a change of the link. */
    if (error != IPATH_ERR_LINK_CHANGED) {
        ipath_note_bits(s, &kind, BIT_ULL(error));
    }
}

void ipath_hook_hardware_errors(IpathState *s, uint64_t bits)
{
    static const IpathBitsKind kind = {
        { "error", ipath_bits_text }, "hardware error", ipath_hardware_names,
    };

    ipath_note_bits(s, &kind, bits);
}

/* The link, and resets */

static char *ipath_link_text(const IbDebug *debug, const IbHistoryEntry *entry)
{
    return g_strdup_printf("link %s, IBCStatus 0x%02" PRIx64, entry->name,
                           entry->value);
}

void ipath_hook_link(IpathState *s, uint64_t before)
{
    static const IbHistoryKind kind = { "link", ipath_link_text };
    uint64_t status = IPATH_REG(s, IBC_STATUS);
    const char *name = ipath_name(ipath_training_names,
                                  FIELD_EX64(status, IBC_STATUS, TRAINING));

    ib_history_add(ipath_ib_debug(s), (IbHistoryEntry) {
        .kind = &kind, .name = name, .value = status,
    });
    if (ib_timeline_is_on()) {
        JSONWriter *line = ib_timeline_begin(ipath_ib_debug(s), "state",
                                             "link %s", name);

        json_writer_str(line, "training", name);
        ib_timeline_hex(line, "status", status);
        ib_timeline_end(line);
    }
    if (ipath_link_state(s) == IB_PORT_ACTIVE &&
        FIELD_EX64(before, IBC_STATUS, STATE) < IB_PORT_ACTIVE - IB_PORT_DOWN) {
        ipath_faults_trigger(s, IPATH_ON_ACTIVE);
    }
}

static char *ipath_reset_text(const IbDebug *debug, const IbHistoryEntry *entry)
{
    return g_strdup(entry->name);
}

void ipath_history_reset(IpathState *s)
{
    static const IbHistoryKind kind = { "reset", ipath_reset_text };

    ib_history_add(ipath_ib_debug(s),
                   (IbHistoryEntry) { .kind = &kind, .name = "reset" });
}
