/*
 * The lines of a timeline
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/timeline.h"
#include "qemu/timer.h"

void (*ib_timeline_sink)(const GString *line);

static JSONWriter *ib_timeline_head(const IbDebug *debug, const char *category,
                                    const char *name, int64_t time)
{
    JSONWriter *line = json_writer_new(false);

    json_writer_start_object(line, NULL);
    json_writer_double(line, "ts", (double)time / SCALE_US);
    json_writer_str(line, "node", debug->label);
    json_writer_str(line, "cat", category);
    json_writer_str(line, "name", name);
    return line;
}

JSONWriter *ib_timeline_begin(const IbDebug *debug, const char *category,
                              const char *format, ...)
{
    g_autofree char *name = NULL;
    JSONWriter *line;
    va_list args;

    va_start(args, format);
    name = g_strdup_vprintf(format, args);
    va_end(args);
    line = ib_timeline_head(debug, category, name, get_clock());
    json_writer_start_object(line, "args");
    return line;
}

JSONWriter *ib_timeline_begin_call(const IbDebug *debug, const char *category,
                                   const char *name, int cpu, int64_t start)
{
    int64_t duration = get_clock() - start;
    JSONWriter *line = ib_timeline_head(debug, category, name, start);

    json_writer_double(line, "dur", (double)duration / SCALE_US);
    json_writer_int64(line, "cpu", cpu);
    json_writer_start_object(line, "args");
    return line;
}

void ib_timeline_hex(JSONWriter *line, const char *name, uint64_t value)
{
    g_autofree char *text = g_strdup_printf("0x%" PRIx64, value);

    json_writer_str(line, name, text);
}

void ib_timeline_end(JSONWriter *line)
{
    g_autoptr(GString) text = NULL;

    json_writer_end_object(line);
    json_writer_end_object(line);
    text = json_writer_get_and_free(line);
    ib_timeline_sink(g_string_append_c(text, '\n'));
}

/* Such as "RC SEND_ONLY"; the caller frees it. */
static char *ib_timeline_opcode(uint8_t opcode)
{
    g_autofree char *name = NULL;

    if (!ib_opcode_flags(opcode)) {
        return g_strdup_printf("opcode 0x%02x", opcode);
    }
    name = g_strjoin(" ", ib_service_name(IB_OPCODE_SERVICE(opcode)),
                     ib_operation_name(opcode), NULL);
    return g_ascii_strup(g_strdelimit(name, "-", '_'), -1);
}

/* @direction is "tx", "rx" or "drop". */
static JSONWriter *ib_timeline_begin_packet(const IbPort *port,
                                            const char *direction,
                                            const IbPacket *pkt)
{
    g_autofree char *opcode = ib_timeline_opcode(pkt->opcode);
    JSONWriter *line = ib_timeline_begin(port->node->hooks.debug, "packet",
                                         "%s %s", direction, opcode);
    unsigned flags = pkt->opaque ? 0 : ib_opcode_flags(pkt->opcode);

    json_writer_uint64(line, "port", port->number);
    json_writer_str(line, "direction", direction);
    json_writer_uint64(line, "slid", pkt->slid);
    json_writer_uint64(line, "dlid", pkt->dlid);
    json_writer_uint64(line, "qp", pkt->dest_qp);
    json_writer_uint64(line, "psn", pkt->psn);
    json_writer_uint64(line, "length", pkt->length);
    if (flags & IB_HAS_DETH) {
        json_writer_uint64(line, "source-qp", pkt->src_qp);
    }
    if (flags & IB_HAS_AETH) {
        json_writer_uint64(line, "syndrome", pkt->syndrome);
    }
    return line;
}

void ib_timeline_packet(const IbPort *port, bool sent, const IbPacket *pkt)
{
    ib_timeline_end(ib_timeline_begin_packet(port, sent ? "tx" : "rx", pkt));
}

void ib_timeline_port_event(const IbPort *port, IbPortEvent event,
                            const char *detail, const IbPacket *pkt)
{
    JSONWriter *line;

    if (event == IB_PORT_EVENT_DROP) {
        line = ib_timeline_begin_packet(port, "drop", pkt);
        json_writer_str(line, "cause", detail);
    } else {
        line = ib_timeline_begin(port->node->hooks.debug, "state", "port %u %s",
                                 port->number, detail);
        json_writer_uint64(line, "port", port->number);
        json_writer_str(line, "state", detail);
        json_writer_uint64(line, "lid", port->lid);
    }
    ib_timeline_end(line);
}

void ib_timeline_qp_state(IbDebug *debug, uint32_t qp, const char *from,
                          const char *to)
{
    JSONWriter *line = ib_timeline_begin(debug, "state", "QP %u %s", qp, to);

    json_writer_uint64(line, "qp", qp);
    json_writer_str(line, "state", to);
    json_writer_str(line, "from", from);
    ib_timeline_end(line);
}

void ib_timeline_fault(const IbFault *fault)
{
    JSONWriter *line = ib_timeline_begin(fault->debug, "fault", "fault %u",
                                         fault->id);

    json_writer_uint64(line, "id", fault->id);
    json_writer_str(line, "spec", fault->spec);
    json_writer_uint64(line, "hits", fault->hits);
    ib_timeline_end(line);
}

void ib_timeline_report(const IbDebug *debug, const IbReport *report)
{
    JSONWriter *line = ib_timeline_begin(debug, "report", "%s",
                                         report->rule->name);

    json_writer_str(line, "rule", report->rule->name);
    json_writer_str(line, "message", report->message);
    ib_timeline_end(line);
}
