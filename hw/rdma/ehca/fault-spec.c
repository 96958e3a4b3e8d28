/*
 * The syntax of faults: KEY=VALUE, separated by commas
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/ehca.h"
#include "qapi/error.h"
#include "qemu/cutils.h"

#define KINDS       (BIT(FAULT_STATUS) - 1)
#define OCCURRENCES (BIT(FAULT_NTH) | BIT(FAULT_COUNT) | BIT(FAULT_PROBABILITY))
#define TRIGGERS    (BIT(FAULT_ON) | BIT(FAULT_AFTER) | BIT(FAULT_EVERY) | \
                     BIT(FAULT_TYPE))
#define OF_A_CQE    (BIT(FAULT_QP) | BIT(FAULT_CQ) | BIT(FAULT_PORT) | \
                     BIT(FAULT_QUEUE) | BIT(FAULT_OPCODE))
#define ALTERATION  (BIT(FAULT_SET) | BIT(FAULT_VALUE))

#define MAX_TIME    (24 * 3600 * NANOSECONDS_PER_SECOND)

static const EhcaName *hcall_names, *status_names;

void ehca_fault_vocabulary(const EhcaName *hcalls, const EhcaName *statuses)
{
    hcall_names = hcalls;
    status_names = statuses;
}

#define NAMES(...) (const EhcaName[]) { __VA_ARGS__, { } }

#define CQE_FIELD(field) \
    { sizeof_field(EhcaCqe, field) * FAULT_SET_SIZE + \
      offsetof(EhcaCqe, field), #field }

static const struct {
    const char *name;
    enum { WORD, NUMBER, TIME, FRACTION } syntax;
    const EhcaName *words;  /* if they are the same for every kind */
    uint64_t min, max;
} keys[FAULT_KEYS] = {
    [FAULT_HCALL] = { "hcall", WORD, NAMES({ FAULT_ANY_HCALL, "any" }) },
    [FAULT_EVENT] = { "event", WORD },
    [FAULT_IRQ] = { "irq", WORD, NAMES({ IRQ_LOST, "lost" },
        { IRQ_LATE, "late" }, { IRQ_SPURIOUS, "spurious" }) },
    [FAULT_CQE] = { "cqe", WORD, NAMES({ CQE_ERROR, "error" },
        { CQE_DUPLICATE, "duplicate" }, { CQE_ALTER, "alter" }) },
    [FAULT_PACKET] = { "packet", WORD, NAMES({ IB_MISCHIEF_DROP, "drop" },
        { IB_MISCHIEF_DELAY, "delay" }, { IB_MISCHIEF_DUPLICATE, "duplicate" },
        { IB_MISCHIEF_CORRUPT, "corrupt" }) },
    [FAULT_LINK] = { "link", WORD, NAMES({ LINK_DOWN, "down" },
                                         { LINK_FLAP, "flap" }) },
    [FAULT_ADAPTER] = { "adapter", WORD, NAMES({ 0, "fail" }) },
    [FAULT_STATUS] = { "status", WORD },
    [FAULT_EFFECT] = { "effect", WORD, NAMES({ 1, "on" }, { 0, "off" }) },
    [FAULT_SET] = { "set", WORD },
    [FAULT_VALUE] = { "value", NUMBER, NULL, 0, UINT64_MAX },
    [FAULT_DELAY] = { "delay", TIME, NULL, 1 },
    [FAULT_ON] = { "on", WORD, NAMES({ FAULT_ANY_HCALL, "any" }) },
    [FAULT_AFTER] = { "after", TIME },
    [FAULT_EVERY] = { "every", TIME, NULL, SCALE_MS },
    [FAULT_TYPE] = { "type", WORD, NAMES({ EHCA_QP, "qp" }, { EHCA_CQ, "cq" },
        { EHCA_EQ, "eq" }, { FAULT_TYPE_NEQ, "neq" }, { EHCA_MR, "mr" },
        { EHCA_MW, "mw" }) },
    [FAULT_QP] = { "qp", NUMBER, NULL, 1, UINT16_MAX },
    [FAULT_CQ] = { "cq", NUMBER, NULL, 1, UINT16_MAX },
    [FAULT_EQ] = { "eq", NUMBER, NULL, 1, UINT16_MAX },
    [FAULT_MR] = { "mr", NUMBER, NULL, 1, UINT16_MAX },
    [FAULT_PORT] = { "port", NUMBER, NULL, 0, UINT8_MAX },
    [FAULT_QUEUE] = { "queue", WORD, NAMES({ QUEUE_SEND, "send" },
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

/* The keys that make sense, once the kind and its value are known */
static uint32_t permitted(EhcaKey kind, const EhcaTerms *terms)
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
               (what == IB_MISCHIEF_DELAY ? BIT(FAULT_DELAY) : 0);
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

static GArray *words_of(EhcaKey kind, EhcaKey key)
{
    GArray *words = g_array_new(false, false, sizeof(EhcaName));

    add_words(words, keys[key].words);
    if (key == FAULT_HCALL || key == FAULT_ON) {
        add_words(words, hcall_names);
    } else if (key == FAULT_EVENT) {
        for (int i = 0; i < EHCA_EVENT__MAX; i++) {
            add_word(words, i, EhcaEvent_str(i));
        }
    } else if (key == FAULT_STATUS && kind == FAULT_HCALL) {
        add_words(words, status_names);
    } else if (key == FAULT_STATUS) {
        for (int i = IB_LOCAL_LENGTH; i <= IB_BAD_RESPONSE; i++) {
            add_word(words, i, ib_status_name(i));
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
        for (int i = 0; i < IB_VERB_COUNT; i++) {
            add_word(words, i, ib_verb_name(i));
        }
    }
    return words;
}

/* Lower case, with no white space and no "H_", and with "-" for "_" */
static char *plain(const char *text)
{
    GString *result = g_string_new(NULL);

    for (; *text; text++) {
        if (!g_ascii_isspace(*text)) {
            g_string_append_c(result,
                              *text == '_' ? '-' : g_ascii_tolower(*text));
        }
    }
    if (g_str_has_prefix(result->str, "h-")) {
        g_string_erase(result, 0, 2);
    }
    return g_string_free(result, false);
}

/* Decimal or 0x; a leading 0 does not make it octal. */
static bool read_number(const char *text, uint64_t *value)
{
    return !parse_uint_full(text, g_str_has_prefix(text, "0x") ? 16 : 10,
                            value);
}

static bool parse_word(EhcaKey kind, EhcaKey key, const char *text,
                       int64_t *value, Error **errp)
{
    g_autoptr(GArray) words = words_of(kind, key);
    g_autoptr(GString) valid = g_string_new(NULL);
    const char *rest;
    uint64_t offset;

    if (kind == FAULT_HCALL && key == FAULT_STATUS &&
        !qemu_strtoi64(text, NULL, 10, value)) {
        return true;
    }
    if (kind == FAULT_HCALL && key == FAULT_SET &&
        strstart(text, "block+", &rest)) {
        if (!read_number(rest, &offset) || offset > EHCA_PAGE_SIZE - 4) {
            error_setg(errp, "the offset in a block is a number up to %u, not "
                       "'%s'", EHCA_PAGE_SIZE - 4, rest);
            return false;
        }
        *value = FAULT_SET_BLOCK + offset;
        return true;
    }
    for (unsigned i = 0; i < words->len; i++) {
        const EhcaName *word = &g_array_index(words, EhcaName, i);
        g_autofree char *name = plain(word->name);

        if (!strcmp(name, text)) {
            *value = word->value;
            return true;
        }
        g_string_append_printf(valid, "%s%s", i ? ", " : "", word->name);
    }
    error_setg(errp, "%s cannot be '%s'; it is one of: %s", keys[key].name,
               text, valid->str);
    return false;
}

static bool parse_time(EhcaKey key, const char *text, int64_t *value,
                       Error **errp)
{
    const EhcaName *unit = NAMES({ 1, "ns" }, { SCALE_US, "us" },
                                 { SCALE_MS, "ms" },
                                 { NANOSECONDS_PER_SECOND, "s" });
    const char *suffix;
    double number;

    if (!qemu_strtod_finite(text, &suffix, &number)) {
        while (unit->name && strcmp(unit->name, suffix)) {
            unit++;
        }
        number *= unit->value;
        if ((unit->name || !strcmp(text, "0")) && number >= keys[key].min &&
            number <= MAX_TIME) {
            *value = number + 0.5;
            return true;
        }
    }
    error_setg(errp, "%s cannot be '%s'; it is a time from %" PRIu64 " ns to "
               "a day, with ns, us, ms or s", keys[key].name, text,
               keys[key].min);
    return false;
}

static bool parse_fraction(const char *text, int64_t *value, Error **errp)
{
    const char *suffix;
    double number;

    if (!qemu_strtod_finite(text, &suffix, &number) &&
        (!*suffix || !strcmp(suffix, "%"))) {
        number /= *suffix ? 100 : 1;
        if (number > 0 && number <= 1) {
            *value = number * FAULT_CERTAIN;
            return true;
        }
    }
    error_setg(errp, "probability cannot be '%s'; it is above 0 and at most 1, "
               "or a percentage", text);
    return false;
}

static bool parse_value(EhcaKey kind, EhcaKey key, const char *text,
                        EhcaTerms *terms, Error **errp)
{
    int64_t *value = &terms->value[key];
    uint64_t number;

    switch (keys[key].syntax) {
    case WORD:
        return parse_word(kind, key, text, value, errp);
    case TIME:
        return parse_time(key, text, value, errp);
    case FRACTION:
        return parse_fraction(text, value, errp);
    default:
        if (!read_number(text, &number) || number < keys[key].min ||
            number > keys[key].max) {
            error_setg(errp, "%s cannot be '%s'; it is a number from %" PRIu64
                       " to %" PRIu64, keys[key].name, text, keys[key].min,
                       keys[key].max);
            return false;
        }
        *value = number;
        return true;
    }
}

static char *key_names(uint32_t mask)
{
    GString *text = g_string_new(NULL);

    for (; mask; mask &= mask - 1) {
        g_string_append_printf(text, "%s%s", text->len ? ", " : "",
                               keys[ctz32(mask)].name);
    }
    return g_string_free(text, false);
}

static bool split(const char *spec, char *texts[FAULT_KEYS], uint32_t *given,
                  Error **errp)
{
    g_auto(GStrv) items = g_strsplit(spec, ",", 0);

    for (char **item = items; *item; item++) {
        g_auto(GStrv) pair = g_strsplit(g_strstrip(*item), "=", 2);
        g_autofree char *name = pair[0] ? plain(pair[0]) : NULL;
        EhcaKey key = 0;

        if (!name) {
            continue;
        }
        while (key < FAULT_KEYS && strcmp(keys[key].name, name)) {
            key++;
        }
        if (key == FAULT_KEYS) {
            g_autofree char *valid = key_names(BIT(FAULT_KEYS) - 1);

            error_setg(errp, "there is no key '%s'; the keys are: %s", name,
                       valid);
            return false;
        }
        if (!pair[1] || texts[key]) {
            error_setg(errp, pair[1] ? "%s is given twice" : "%s has no value",
                       name);
            return false;
        }
        texts[key] = plain(pair[1]);
        *given |= BIT(key);
    }
    return true;
}

/* What is wrong with keys that are each right alone */
static const char *conflict(EhcaKey kind, const EhcaTerms *t)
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

static bool parse_terms(char *texts[FAULT_KEYS], EhcaKey *kind,
                        EhcaTerms *terms, Error **errp)
{
    g_autofree char *valid = NULL;
    const char *error;
    uint32_t extra;

    if (ctpop32(terms->given & KINDS) != 1) {
        valid = key_names(KINDS);
        error_setg(errp, "it needs exactly one of: %s", valid);
        return false;
    }
    *kind = ctz32(terms->given);
    if (!parse_value(*kind, *kind, texts[*kind], terms, errp)) {
        return false;
    }
    extra = terms->given & ~permitted(*kind, terms);
    if (extra) {
        valid = key_names(permitted(*kind, terms) & ~KINDS);
        error_setg(errp, "%s=%s does not take %s; it takes: %s",
                   keys[*kind].name, texts[*kind], keys[ctz32(extra)].name,
                   valid);
        return false;
    }
    for (EhcaKey key = FAULT_STATUS; key < FAULT_KEYS; key++) {
        if (texts[key] && !parse_value(*kind, key, texts[key], terms, errp)) {
            return false;
        }
    }
    error = conflict(*kind, terms);
    if (error) {
        error_setg(errp, "%s", error);
    }
    return !error;
}

bool ehca_fault_parse(const char *spec, EhcaKey *kind, EhcaTerms *terms,
                      Error **errp)
{
    char *texts[FAULT_KEYS] = { };
    bool valid;

    *terms = (EhcaTerms) { };
    valid = split(spec, texts, &terms->given, errp) &&
            parse_terms(texts, kind, terms, errp);
    for (EhcaKey key = 0; key < FAULT_KEYS; key++) {
        g_free(texts[key]);
    }
    return valid;
}
