/*
 * The adapter's own lines of a timeline
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "debug.h"

void ehca_timeline_doorbell(EhcaState *s, uint32_t qp, const char *queue,
                            uint32_t count)
{
    JSONWriter *line = ib_timeline_begin(ehca_ib_debug(s), "doorbell",
                                         "QP %u %s", qp, queue);

    json_writer_uint64(line, "qp", qp);
    json_writer_str(line, "queue", queue);
    json_writer_uint64(line, "count", count);
    ib_timeline_end(line);
}

void ehca_timeline_cq_register(EhcaState *s, uint32_t cq, const char *name,
                               uint64_t value)
{
    JSONWriter *line = ib_timeline_begin(ehca_ib_debug(s), "doorbell",
                                         "CQ %u %s", cq, name);

    json_writer_uint64(line, "cq", cq);
    json_writer_str(line, "register", name);
    json_writer_uint64(line, "value", ehca_cq_register_field(name, value));
    ib_timeline_end(line);
}

void ehca_timeline_completion(EhcaState *s, uint32_t cq, uint32_t qp,
                              const IbCompletion *done)
{
    const char *opcode = ib_wr_opcode_name(done->opcode);
    const char *status = ib_wc_status_name(done->status);
    JSONWriter *line = ib_timeline_begin(ehca_ib_debug(s), "completion",
                                         "%s %s", opcode, status);

    json_writer_uint64(line, "cq", cq);
    json_writer_uint64(line, "qp", qp);
    json_writer_str(line, "opcode", opcode);
    json_writer_str(line, "status", status);
    ib_timeline_hex(line, "id", done->request->id);
    json_writer_uint64(line, "length", done->length);
    ib_timeline_end(line);
}

void ehca_timeline_event(const EhcaEq *eq, const char *name, uint32_t subject,
                         uint64_t eqe)
{
    const char *kind = ehca_eqe_subject_name(eqe);
    JSONWriter *line = ib_timeline_begin(ehca_ib_debug(eq->adapter), "event",
                                         "%s", name);

    json_writer_uint64(line, "eq", eq->res.number);
    if (kind) {
        g_autofree char *member = g_ascii_strdown(kind, -1);

        json_writer_uint64(line, member, subject);
    }
    ib_timeline_hex(line, "entry", eqe);
    ib_timeline_end(line);
}

void ehca_timeline_interrupt(uint32_t source)
{
    for (unsigned i = 0; ehca_adapter(i); i++) {
        const EhcaEq *eq = ehca_eq_of_irq(ehca_adapter(i), source);

        if (eq) {
            JSONWriter *line = ib_timeline_begin(
                ehca_ib_debug(eq->adapter), "interrupt", "%s %u",
                eq->notification ? "NEQ" : "EQ", eq->res.number);

            json_writer_uint64(line, "eq", eq->res.number);
            ib_timeline_hex(line, "source", source);
            ib_timeline_end(line);
        }
    }
}

bool ehca_hook_timeline_wanted(void)
{
    return ib_timeline_is_on();
}

JSONWriter *ehca_hook_timeline_begin(const EhcaHcall *call, int cpu,
                                     int64_t start)
{
    return ib_timeline_begin_call(ehca_ib_debug(call->s), "hcall", call->name,
                                  cpu, start);
}

void ehca_hook_timeline_end(JSONWriter *line)
{
    ib_timeline_end(line);
}
