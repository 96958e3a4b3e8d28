/*
 * A timeline of all nodes: a line of JSON for each thing that happens
 *
 * docs/specs/formats.rst has the format.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_TIMELINE_H
#define HW_RDMA_DEBUG_TIMELINE_H

#include "hw/rdma/debug/debug.h"
#include "qobject/json-writer.h"

/* Takes each line, with its newline; NULL while there is no timeline */
extern void (*ib_timeline_sink)(const GString *line);

/* Call the functions below only if this is true. */
static inline bool ib_timeline_is_on(void)
{
    return unlikely(ib_timeline_sink);
}

/*
 * Begin the line of a moment, which is now, or of a CPU's call from @start to
 * now.  The caller adds the members of "args", and then ends the line.
 * @start is a value of get_clock().
 */
JSONWriter *ib_timeline_begin(const IbDebug *debug, const char *category,
                              const char *format, ...) G_GNUC_PRINTF(3, 4);
JSONWriter *ib_timeline_begin_call(const IbDebug *debug, const char *category,
                                   const char *name, int cpu, int64_t start);
/* Many readers of JSON cannot hold a number of 64 bits. */
void ib_timeline_hex(JSONWriter *line, const char *name, uint64_t value);
void ib_timeline_end(JSONWriter *line);

/* The lines that any node has */
void ib_timeline_packet(const IbPort *port, bool sent, const IbPacket *pkt);
/* @event is a drop or a change of state. */
void ib_timeline_port_event(const IbPort *port, IbPortEvent event,
                            const char *detail, const IbPacket *pkt);
void ib_timeline_qp_state(IbDebug *debug, uint32_t qp, const char *from,
                          const char *to);
void ib_timeline_fault(const IbFault *fault);
void ib_timeline_report(const IbDebug *debug, const IbReport *report);

#endif
