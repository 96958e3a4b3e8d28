/*
 * The keys of a fault, their values, and which of them go together
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/eq.h"
#include "fault-keys.h"

#define OCCURRENCES (BIT(FAULT_NTH) | BIT(FAULT_COUNT) | BIT(FAULT_PROBABILITY))
#define TRIGGERS    (BIT(FAULT_ON) | BIT(FAULT_AFTER) | BIT(FAULT_EVERY) | \
                     BIT(FAULT_TYPE))
#define OF_A_CQE    (BIT(FAULT_QP) | BIT(FAULT_CQ) | BIT(FAULT_PORT) | \
                     BIT(FAULT_QUEUE) | BIT(FAULT_OPCODE))
#define ALTERATION  (BIT(FAULT_SET) | BIT(FAULT_VALUE))

static const EhcaName *hcall_names, *status_names;

void ehca_fault_vocabulary(const EhcaName *hcalls, const EhcaName *statuses)
{
    hcall_names = hcalls;
    status_names = statuses;
}

#define CQE_FIELD(field) \
    { sizeof_field(EhcaCqe, field) * FAULT_SET_SIZE + \
      offsetof(EhcaCqe, field), #field }

const FaultKeyInfo ehca_fault_keys[FAULT_KEYS] = {
    [FAULT_HCALL] = { "hcall", WORD, NAMES({ FAULT_ANY_HCALL, "any" }) },
    [FAULT_EVENT] = { "event", WORD },
    [FAULT_IRQ] = { "irq", WORD,
                    NAMES({ IRQ_LOST, "lost" }, { IRQ_LATE, "late" },
                          { IRQ_SPURIOUS, "spurious" }) },
    [FAULT_CQE] = { "cqe", WORD,
                    NAMES({ CQE_ERROR, "error" },
                          { CQE_DUPLICATE, "duplicate" },
                          { CQE_ALTER, "alter" }) },
    [FAULT_PACKET] = { "packet", WORD,
                       NAMES({ IB_PACKET_FAULT_DROP, "drop" },
                             { IB_PACKET_FAULT_DELAY, "delay" },
                             { IB_PACKET_FAULT_DUPLICATE, "duplicate" },
                             { IB_PACKET_FAULT_CORRUPT, "corrupt" }) },
    [FAULT_LINK] = { "link", WORD,
                     NAMES({ LINK_DOWN, "down" }, { LINK_FLAP, "flap" }) },
    [FAULT_ADAPTER] = { "adapter", WORD, NAMES({ 0, "fail" }) },
    [FAULT_STATUS] = { "status", WORD },
    [FAULT_EFFECT] = { "effect", WORD, NAMES({ 1, "on" }, { 0, "off" }) },
    [FAULT_SET] = { "set", WORD },
    [FAULT_VALUE] = { "value", NUMBER, NULL, 0, UINT64_MAX },
    [FAULT_DELAY] = { "delay", TIME, NULL, 1 },
    [FAULT_ON] = { "on", WORD, NAMES({ FAULT_ANY_HCALL, "any" }) },
    [FAULT_AFTER] = { "after", TIME },
    [FAULT_EVERY] = { "every", TIME, NULL, SCALE_MS },
    [FAULT_TYPE] = { "type", WORD,
                     NAMES({ EHCA_QP, "qp" }, { EHCA_CQ, "cq" },
                           { EHCA_EQ, "eq" }, { FAULT_TYPE_NEQ, "neq" },
                           { EHCA_MR, "mr" }, { EHCA_MW, "mw" }) },
    [FAULT_QP] = { "qp", NUMBER, NULL, 1, UINT16_MAX },
    [FAULT_CQ] = { "cq", NUMBER, NULL, 1, UINT16_MAX },
    [FAULT_EQ] = { "eq", NUMBER, NULL, 1, UINT16_MAX },
    [FAULT_MR] = { "mr", NUMBER, NULL, 1, UINT16_MAX },
    [FAULT_PORT] = { "port", NUMBER, NULL, 0, UINT8_MAX },
    [FAULT_QUEUE] = { "queue", WORD,
                      NAMES({ QUEUE_SEND, "send" },
                            { QUEUE_RECEIVE, "receive" }) },
    [FAULT_OPCODE] = { "opcode", WORD },
    [FAULT_NTH] = { "nth", NUMBER, NULL, 1, INT64_MAX },
    [FAULT_COUNT] = { "count", NUMBER, NULL, 1, INT64_MAX },
    [FAULT_PROBABILITY] = { "probability", FRACTION },
};

bool ehca_fault_is_action(EhcaKey kind, const EhcaTerms *terms)
{
    return kind == FAULT_EVENT || kind == FAULT_LINK || kind == FAULT_ADAPTER ||
           (kind == FAULT_IRQ && terms->value[kind] == IRQ_SPURIOUS);
}

uint32_t ehca_fault_permitted(EhcaKey kind, const EhcaTerms *terms)
{
    static const uint32_t subjects[] = {
        [EHCA_SUBJECT_PORT] = BIT(FAULT_PORT),
        [EHCA_SUBJECT_CQ] = BIT(FAULT_CQ),
        [EHCA_SUBJECT_QP] = BIT(FAULT_QP),
    };
    int64_t what = terms->value[kind];
    uint32_t mask = BIT(kind) | OCCURRENCES |
                    (ehca_fault_is_action(kind, terms) ? TRIGGERS : 0);

    switch (kind) {
    case FAULT_HCALL:
        return mask | ALTERATION | BIT(FAULT_STATUS) | BIT(FAULT_EFFECT) |
               BIT(FAULT_TYPE) | BIT(FAULT_QP) | BIT(FAULT_CQ) | BIT(FAULT_EQ) |
               BIT(FAULT_MR) | BIT(FAULT_PORT);
    case FAULT_EVENT:
        return mask | subjects[ehca_event_subject(what)];
    case FAULT_IRQ:
        return mask | BIT(FAULT_EQ) | BIT(FAULT_TYPE) |
               (what == IRQ_LATE ? BIT(FAULT_DELAY) : 0);
    case FAULT_CQE:
        return mask | OF_A_CQE | (what == CQE_ERROR ? BIT(FAULT_STATUS) :
                                  what == CQE_ALTER ? ALTERATION : 0);
    case FAULT_PACKET:
        return mask | BIT(FAULT_QP) | BIT(FAULT_PORT) | BIT(FAULT_OPCODE) |
               (what == IB_PACKET_FAULT_DELAY ? BIT(FAULT_DELAY) : 0);
    case FAULT_LINK:
        return mask | BIT(FAULT_PORT) |
               (what == LINK_FLAP ? BIT(FAULT_DELAY) : 0);
    default:
        return mask;
    }
}

static void add_word(GArray *words, int64_t value, const char *name)
{
    g_array_append_vals(words, &(EhcaName) { value, name }, 1);
}

static void add_words(GArray *words, const EhcaName *names)
{
    for (; names && names->name; names++) {
        add_word(words, names->value, names->name);
    }
}

GArray *ehca_fault_words(EhcaKey kind, EhcaKey key)
{
    GArray *words = g_array_new(false, false, sizeof(EhcaName));

    add_words(words, ehca_fault_keys[key].words);
    if (key == FAULT_HCALL || key == FAULT_ON) {
        add_words(words, hcall_names);
    } else if (key == FAULT_EVENT) {
        for (int i = 0; i < EHCA_EVENT__MAX; i++) {
            add_word(words, i, EhcaEvent_str(i));
        }
    } else if (key == FAULT_STATUS && kind == FAULT_HCALL) {
        add_words(words, status_names);
    } else if (key == FAULT_STATUS) {
        for (int i = IB_WC_LOCAL_LENGTH; i <= IB_WC_BAD_RESPONSE; i++) {
            add_word(words, i, ib_wc_status_name(i));
        }
    } else if (key == FAULT_SET && kind == FAULT_HCALL) {
        add_words(words, NAMES({ 4, "r4" }, { 5, "r5" }, { 6, "r6" },
                               { 7, "r7" }, { 8, "r8" }, { 9, "r9" },
                               { 10, "r10" },
                               { FAULT_SET_BLOCK, "block+OFFSET" }));
    } else if (key == FAULT_SET) {
        add_words(words, NAMES(CQE_FIELD(id), CQE_FIELD(optype),
                               CQE_FIELD(flags), CQE_FIELD(length),
                               CQE_FIELD(qp), CQE_FIELD(token),
                               CQE_FIELD(status)));
    } else if (key == FAULT_OPCODE && kind == FAULT_PACKET) {
        for (int i = 0; i < IB_OP_COUNT; i++) {
            add_word(words, i, ib_operation_name(IB_OPCODE(IB_RC, i)));
        }
    } else if (key == FAULT_OPCODE) {
        for (int i = 0; i < IB_WR_OPCODE_COUNT; i++) {
            add_word(words, i, ib_wr_opcode_name(i));
        }
    }
    return words;
}

const char *ehca_fault_conflict(EhcaKey kind, const EhcaTerms *t)
{
    bool set = ehca_has(t, FAULT_SET), on = ehca_has(t, FAULT_ON);
    int64_t field = t->value[FAULT_SET];
    unsigned bytes = kind == FAULT_CQE ? field / FAULT_SET_SIZE :
                     field >= FAULT_SET_BLOCK ? 4 : 8;

    if (set != ehca_has(t, FAULT_VALUE) ||
        (kind == FAULT_CQE && t->value[kind] == CQE_ALTER && !set)) {
        return "it needs both set and value";
    }
    if (set && bytes < 8 && (uint64_t)t->value[FAULT_VALUE] >> (8 * bytes)) {
        return "the value is too large for what is set";
    }
    if (kind == FAULT_HCALL && !set && !ehca_has(t, FAULT_STATUS)) {
        return "it needs a status, or set and value";
    }
    if (on && (ehca_has(t, FAULT_AFTER) || ehca_has(t, FAULT_EVERY))) {
        return "on does not go with after or every";
    }
    if (!ehca_fault_is_action(kind, t) || on) {
        return NULL;
    }
    if (ehca_has(t, FAULT_TYPE) && kind != FAULT_IRQ) {
        return "type chooses among hcalls, and so needs on";
    }
    return t->given & OCCURRENCES && !ehca_has(t, FAULT_EVERY) ?
           "nth, count and probability need on or every" : NULL;
}
