/*
 * The adapter's history, and its entries in words
 *
 * The hooks only store numbers and constant strings, since they lie on the fast
 * path.  An entry's resource may be gone by the time of a query.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "debug.h"

static char *ehca_doorbell_text(const IbDebug *debug,
                                const IbHistoryEntry *entry)
{
    return g_strdup_printf("doorbell of QP %u: %" PRIu64 " %s request%s",
                           entry->subject, entry->value, entry->name,
                           entry->value == 1 ? "" : "s");
}

void ehca_hook_doorbell(EhcaState *s, uint32_t qp, const char *queue,
                        uint32_t count)
{
    static const IbHistoryKind kind = { "doorbell", ehca_doorbell_text };

    ib_history_add(ehca_ib_debug(s), (IbHistoryEntry) {
        .kind = &kind, .name = queue, .subject = qp, .value = count,
    });
    if (ib_timeline_is_on()) {
        ehca_timeline_doorbell(s, qp, queue, count);
    }
}

static char *ehca_cq_register_text(const IbDebug *debug,
                                   const IbHistoryEntry *entry)
{
    return g_strdup_printf("register of CQ %u: %s = %u", entry->subject,
                           entry->name,
                           ehca_cq_register_field(entry->name, entry->value));
}

void ehca_hook_cq_register(EhcaState *s, uint32_t cq, const char *name,
                           uint64_t value)
{
    static const IbHistoryKind kind = { "cq-register", ehca_cq_register_text };

    ib_history_add(ehca_ib_debug(s), (IbHistoryEntry) {
        .kind = &kind, .name = name, .subject = cq, .value = value,
    });
    if (ib_timeline_is_on()) {
        ehca_timeline_cq_register(s, cq, name, value);
    }
}

static char *ehca_completion_text(const IbDebug *debug,
                                  const IbHistoryEntry *entry)
{
    return g_strdup_printf("completion on CQ %u for QP %u: %s, %s",
                           entry->detail, entry->subject, entry->name,
                           entry->result);
}

void ehca_hook_completion(EhcaState *s, uint32_t cq, uint32_t qp,
                          const IbCompletion *done)
{
    static const IbHistoryKind kind = { "completion", ehca_completion_text };

    ib_history_add(ehca_ib_debug(s), (IbHistoryEntry) {
        .kind = &kind,
        .name = ib_wr_opcode_name(done->opcode),
        .result = ib_wc_status_name(done->status),
        .subject = qp,
        .detail = cq,
        .value = done->request->id,
    });
    if (ib_timeline_is_on()) {
        ehca_timeline_completion(s, cq, qp, done);
    }
}

static char *ehca_event_text(const IbDebug *debug, const IbHistoryEntry *entry)
{
    const char *subject = ehca_eqe_subject_name(entry->value);

    return subject ?
           g_strdup_printf("event on EQ %u for %s %u: %s", entry->detail,
                           subject, entry->subject, entry->name) :
           g_strdup_printf("event on EQ %u: %s", entry->detail, entry->name);
}

void ehca_hook_event(const EhcaEq *eq, const char *name, uint32_t subject,
                     uint64_t eqe)
{
    static const IbHistoryKind kind = { "event", ehca_event_text };

    ib_history_add(ehca_ib_debug(eq->adapter), (IbHistoryEntry) {
        .kind = &kind, .name = name, .subject = subject,
        .detail = eq->res.number, .value = eqe,
    });
    if (ib_timeline_is_on()) {
        ehca_timeline_event(eq, name, subject, eqe);
    }
}

/* Frees @subject. */
static char *ehca_hcall_text_of(const IbHistoryEntry *entry, char *subject)
{
    char *text = g_strdup_printf("%s of %s: %s", entry->name, subject,
                                 entry->result);

    g_free(subject);
    return text;
}

static char *ehca_hcall_text(const IbDebug *debug, const IbHistoryEntry *entry)
{
    return g_strdup_printf("%s: %s", entry->name, entry->result);
}

static char *ehca_handle_hcall_text(const IbDebug *debug,
                                    const IbHistoryEntry *entry)
{
    return ehca_hcall_text_of(entry, ehca_handle_text(ehca_of_node(debug->node),
                                                      entry->value));
}

static char *ehca_port_hcall_text(const IbDebug *debug,
                                  const IbHistoryEntry *entry)
{
    return ehca_hcall_text_of(entry,
                              g_strdup_printf("port %" PRIu64, entry->value));
}

/* The detail is the number of the new resource, or 0. */
static char *ehca_alloc_hcall_text(const IbDebug *debug,
                                   const IbHistoryEntry *entry)
{
    unsigned type = FIELD_EX64(entry->value, ALLOC, TYPE);
    const char *name = ehca_type_name(type);

    return ehca_hcall_text_of(
        entry, !name ? g_strdup_printf("type %u", type) :
               entry->detail ? g_strdup_printf("%s %u", name, entry->detail) :
                               g_strdup_printf("a new %s", name));
}

void ehca_hook_hcall_status(const EhcaHcall *call, const char *status)
{
    static const IbHistoryKind plain = { "hcall", ehca_hcall_text };
    static const IbHistoryKind handle = { "hcall", ehca_handle_hcall_text };
    static const IbHistoryKind port = { "hcall", ehca_port_hcall_text };
    static const IbHistoryKind alloc = { "hcall", ehca_alloc_hcall_text };
    const EhcaResource *made =
        call->allocates ? ehca_lookup_handle(call->s, call->out[4]) : NULL;

    ib_history_add(ehca_ib_debug(call->s), (IbHistoryEntry) {
        .kind = call->allocates ? &alloc : call->handle_reg ? &handle :
                call->port_reg ? &port : &plain,
        .name = call->name,
        .result = status,
        .detail = made ? made->number : 0,
        .value = call->in[call->handle_reg ?: 5],
    });
}
