/*
 * The syntax of faults: PARAMETER=VALUE, separated by commas
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/cutils.h"
#include "fault-spec.h"

#define MAX_TIME (24 * 3600 * NANOSECONDS_PER_SECOND)

const IbFaultParam ib_fault_at = { "at", IB_FAULT_SITE };
const IbFaultParam ib_fault_after = { "after", IB_FAULT_TIME };
const IbFaultParam ib_fault_every = { "every", IB_FAULT_TIME, .min = SCALE_MS };
const IbFaultParam ib_fault_delay = { "delay", IB_FAULT_TIME, .min = 1 };
const IbFaultParam ib_fault_probability = { "probability", IB_FAULT_FRACTION };
const IbFaultParam ib_fault_nth = {
    "nth", IB_FAULT_NUMBER, .min = 1, .max = INT64_MAX,
};
const IbFaultParam ib_fault_count = {
    "count", IB_FAULT_NUMBER, .min = 1, .max = INT64_MAX,
};
const IbFaultParam ib_fault_port = {
    "port", IB_FAULT_NUMBER, .selects = true, .max = UINT8_MAX,
};
const IbFaultParam ib_fault_qp = {
    "qp", IB_FAULT_NUMBER, .selects = true, .min = 1, .max = UINT16_MAX,
};

static int ib_fault_index(const IbFaultValues *values,
                          const IbFaultParam *param)
{
    for (unsigned i = 0; i < values->count; i++) {
        if (values->params[i] == param) {
            return i;
        }
    }
    return -1;
}

bool ib_fault_has(const IbFaultValues *values, const IbFaultParam *param)
{
    return ib_fault_index(values, param) >= 0;
}

int64_t ib_fault_get(const IbFaultValues *values, const IbFaultParam *param,
                     int64_t otherwise)
{
    int i = ib_fault_index(values, param);

    return i < 0 ? otherwise : values->values[i];
}

void ib_fault_put(IbFaultValues *values, const IbFaultParam *param,
                  int64_t value)
{
    int i = ib_fault_index(values, param);

    if (i < 0) {
        assert(values->count < IB_FAULT_MAX_VALUES);
        i = values->count++;
    }
    values->params[i] = param;
    values->values[i] = value;
}

void ib_fault_add_word(GArray *words, int64_t value, const char *name)
{
    g_array_append_vals(words, &(IbName) { value, name }, 1);
}

void ib_fault_add_words(GArray *words, const IbName *names)
{
    for (; names && names->name; names++) {
        ib_fault_add_word(words, names->value, names->name);
    }
}

/* Lower the case, drop white space and a leading "H_", and turn "_" to "-". */
static char *ib_fault_normalize(const char *text)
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

bool ib_fault_read_number(const char *text, uint64_t *value)
{
    return !parse_uint_full(text, g_str_has_prefix(text, "0x") ? 16 : 10,
                            value);
}

static bool ib_fault_parse_time(const IbFaultParam *param, const char *text,
                                int64_t *value, Error **errp)
{
    const IbName *unit = IB_NAMES({ 1, "ns" }, { SCALE_US, "us" },
                                  { SCALE_MS, "ms" },
                                  { NANOSECONDS_PER_SECOND, "s" });
    const char *suffix;
    double number;

    if (!qemu_strtod_finite(text, &suffix, &number)) {
        while (unit->name && strcmp(unit->name, suffix)) {
            unit++;
        }
        number *= unit->value;
        if ((unit->name || !strcmp(text, "0")) && number >= param->min &&
            number <= MAX_TIME) {
            *value = number + 0.5;
            return true;
        }
    }
    error_setg(errp, "%s cannot be '%s'; it is a time from %" PRIu64 " ns to "
               "a day, with ns, us, ms or s", param->name, text,
               param->min);
    return false;
}

static bool ib_fault_parse_fraction(const char *text, int64_t *value,
                                    Error **errp)
{
    const char *suffix;
    double number;

    if (!qemu_strtod_finite(text, &suffix, &number) &&
        (!*suffix || !strcmp(suffix, "%"))) {
        number /= *suffix ? 100 : 1;
        if (number > 0 && number <= 1) {
            *value = number * IB_FAULT_CERTAIN;
            return true;
        }
    }
    error_setg(errp, "probability cannot be '%s'; it is above 0 and at most 1, "
               "or a percentage", text);
    return false;
}

static GArray *ib_fault_words(const IbFaultParam *param)
{
    GArray *words = g_array_new(false, false, sizeof(IbName));

    ib_fault_add_words(words, param->words);
    if (param->add_words) {
        param->add_words(words);
    }
    return words;
}

char *ib_fault_word(const IbFaultParam *param, int64_t value)
{
    g_autoptr(GArray) words = ib_fault_words(param);

    for (unsigned i = 0; i < words->len; i++) {
        if (g_array_index(words, IbName, i).value == value) {
            return g_strdup(g_array_index(words, IbName, i).name);
        }
    }
    return g_strdup_printf("%" PRId64, value);
}

static bool ib_fault_parse_word(const IbFaultParam *param, const char *text,
                                int64_t *value, Error **errp)
{
    ERRP_GUARD();
    g_autoptr(GArray) words = ib_fault_words(param);
    g_autoptr(GString) valid = g_string_new(NULL);

    if (param->parse && (param->parse(text, value, errp) || *errp)) {
        return !*errp;
    }
    for (unsigned i = 0; i < words->len; i++) {
        const IbName *word = &g_array_index(words, IbName, i);
        g_autofree char *name = ib_fault_normalize(word->name);

        if (!strcmp(name, text)) {
            *value = word->value;
            return true;
        }
        g_string_append_printf(valid, "%s%s", i ? ", " : "", word->name);
    }
    error_setg(errp, "%s cannot be '%s'; it is one of: %s", param->name, text,
               valid->str);
    return false;
}

static bool ib_fault_parse_value(const IbFaultParam *param, const char *text,
                                 int64_t *value, Error **errp)
{
    uint64_t number;

    switch (param->syntax) {
    case IB_FAULT_WORD:
        return ib_fault_parse_word(param, text, value, errp);
    case IB_FAULT_TIME:
        return ib_fault_parse_time(param, text, value, errp);
    case IB_FAULT_FRACTION:
        return ib_fault_parse_fraction(text, value, errp);
    default:
        if (!ib_fault_read_number(text, &number) || number < param->min ||
            number > param->max) {
            error_setg(errp, "%s cannot be '%s'; it is a number from %" PRIu64
                       " to %" PRIu64, param->name, text, param->min,
                       param->max);
            return false;
        }
        *value = number;
        return true;
    }
}

/* A set of parameters is a GPtrArray in which no two have the same name. */
static const IbFaultParam *ib_params_find(const GPtrArray *set,
                                          const char *name)
{
    for (unsigned i = 0; i < set->len; i++) {
        const IbFaultParam *param = set->pdata[i];

        if (!strcmp(param->name, name)) {
            return param;
        }
    }
    return NULL;
}

static void ib_params_add(GPtrArray *set, const IbFaultParam *param)
{
    if (param && !ib_params_find(set, param->name)) {
        g_ptr_array_add(set, (void *)param);
    }
}

static void ib_params_add_taken(GPtrArray *set, const IbDebug *debug,
                                const IbFaultKind *kind)
{
    if (kind->act) {
        ib_params_add(set, debug->ops->trigger);
        ib_params_add(set, &ib_fault_after);
        ib_params_add(set, &ib_fault_every);
        ib_params_add(set, debug->ops->trigger_selector);
        ib_params_add(set, debug->ops->trigger_has_site ? &ib_fault_at : NULL);
    }
    for (const IbFaultParam *const *at = kind->takes; at && *at; at++) {
        if (*at != &ib_fault_qp || debug->ops->has_qps) {
            ib_params_add(set, *at);
        }
    }
    ib_params_add(set, &ib_fault_nth);
    ib_params_add(set, &ib_fault_count);
    ib_params_add(set, &ib_fault_probability);
}

static char *ib_params_names(const GPtrArray *set)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < set->len; i++) {
        const IbFaultParam *param = set->pdata[i];

        g_string_append_printf(text, "%s%s", i ? ", " : "", param->name);
    }
    return g_string_free(text, false);
}

/* The device's own kinds, those of every node, and those of its driver */
static GPtrArray *ib_fault_kinds(const IbDebug *debug)
{
    const IbFaultKind *tables[] = { debug->ops->fault_kinds,
                                    ib_link_fault_kinds,
                                    debug->ops->driver_fault_kinds };
    GPtrArray *kinds = g_ptr_array_new();

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        for (const IbFaultKind *kind = tables[i]; kind && kind->param; kind++) {
            g_ptr_array_add(kinds, (void *)kind);
        }
    }
    return kinds;
}

/* Append each name and then its value to @pairs.  Names must be in @known. */
static bool ib_fault_split(const char *spec, const GPtrArray *known,
                           GPtrArray *pairs, Error **errp)
{
    g_auto(GStrv) items = g_strsplit(spec, ",", 0);

    for (char **item = items; *item; item++) {
        g_auto(GStrv) pair = g_strsplit(g_strstrip(*item), "=", 2);
        g_autofree char *name = pair[0] ? ib_fault_normalize(pair[0]) : NULL;
        char *value;

        if (!name) {
            continue;
        }
        if (!ib_params_find(known, name)) {
            g_autofree char *valid = ib_params_names(known);

            error_setg(errp, "there is no parameter '%s'; the parameters are: "
                       "%s", name, valid);
            return false;
        }
        if (!pair[1]) {
            error_setg(errp, "%s has no value", name);
            return false;
        }
        for (unsigned i = 0; i < pairs->len; i += 2) {
            if (!strcmp(pairs->pdata[i], name)) {
                error_setg(errp, "%s is given twice", name);
                return false;
            }
        }
        /* A function's name keeps its case and its underscores. */
        value = strcmp(name, ib_fault_at.name) ? ib_fault_normalize(pair[1]) :
                                                 g_strdup(pair[1]);
        g_ptr_array_add(pairs, g_steal_pointer(&name));
        g_ptr_array_add(pairs, value);
    }
    return true;
}

/* Returns the index in @pairs of the one name that is in @naming, or -1. */
static int ib_fault_find_naming(const GPtrArray *pairs, const GPtrArray *naming,
                                Error **errp)
{
    unsigned count = 0;
    int at = -1;

    for (unsigned i = 0; i < pairs->len; i += 2) {
        if (ib_params_find(naming, pairs->pdata[i])) {
            at = i;
            count++;
        }
    }
    if (count != 1) {
        g_autofree char *valid = ib_params_names(naming);

        error_setg(errp, "it needs exactly one of: %s", valid);
        return -1;
    }
    return at;
}

static const IbFaultKind *ib_fault_kind_of(const GPtrArray *kinds,
                                           const IbFaultParam *param,
                                           int64_t value)
{
    int64_t variant = param->variant ? param->variant(value) : value;

    for (unsigned i = 0; i < kinds->len; i++) {
        const IbFaultKind *kind = kinds->pdata[i];

        if (kind->param == param &&
            (kind->variant == IB_FAULT_ANY || kind->variant == variant)) {
            return kind;
        }
    }
    g_assert_not_reached();
}

/* Read all of @pairs but the one at @naming_at, which has given the kind. */
static bool ib_fault_parse_params(IbFault *fault, const GPtrArray *pairs,
                                  unsigned naming_at, Error **errp)
{
    g_autoptr(GPtrArray) taken = g_ptr_array_new();

    ib_params_add_taken(taken, fault->debug, fault->kind);
    for (unsigned i = 0; i < pairs->len; i += 2) {
        const char *name = pairs->pdata[i];
        const IbFaultParam *param = ib_params_find(taken, name);
        int64_t value;

        if (i == naming_at) {
            continue;
        }
        if (!param) {
            g_autofree char *valid = ib_params_names(taken);

            error_setg(errp, "%s=%s does not take %s; it takes: %s",
                       fault->kind->param->name,
                       (const char *)pairs->pdata[naming_at + 1], name, valid);
            return false;
        }
        if (param->syntax == IB_FAULT_SITE) {
            fault->at = ib_site_pattern_new(pairs->pdata[i + 1], errp);
            if (!fault->at) {
                return false;
            }
        } else if (ib_fault_parse_value(param, pairs->pdata[i + 1], &value,
                                        errp)) {
            ib_fault_put(&fault->params, param, value);
        } else {
            return false;
        }
    }
    return true;
}

static bool ib_fault_kind_takes(const IbFaultKind *kind,
                                const IbFaultParam *param)
{
    for (const IbFaultParam *const *at = kind->takes; at && *at; at++) {
        if (*at == param) {
            return true;
        }
    }
    return false;
}

static bool ib_fault_check_action(const IbFault *fault, Error **errp)
{
    const IbFaultParam *trigger = fault->debug->ops->trigger;
    const IbFaultParam *selector = fault->debug->ops->trigger_selector;
    const IbFaultValues *params = &fault->params;
    bool every = ib_fault_has(params, &ib_fault_every);

    if (ib_fault_has(params, trigger)) {
        if (every || ib_fault_has(params, &ib_fault_after)) {
            error_setg(errp, "%s does not go with after or every",
                       trigger->name);
            return false;
        }
    } else if (fault->at || (ib_fault_has(params, selector) &&
                             !ib_fault_kind_takes(fault->kind, selector))) {
        error_setg(errp, "%s chooses among the occasions of an action, and so "
                   "needs %s", fault->at ? ib_fault_at.name : selector->name,
                   trigger->name);
        return false;
    } else if (!every && (ib_fault_has(params, &ib_fault_nth) ||
                          ib_fault_has(params, &ib_fault_count) ||
                          ib_fault_has(params, &ib_fault_probability))) {
        error_setg(errp, "nth, count and probability need %s%severy",
                   trigger ? trigger->name : "", trigger ? " or " : "");
        return false;
    }
    return true;
}

static bool ib_fault_check(const IbFault *fault, Error **errp)
{
    const IbFaultKind *kind = fault->kind;
    const char *conflict = kind->conflict ? kind->conflict(fault) : NULL;
    int64_t port = ib_fault_get(&fault->params, &ib_fault_port, 1);

    if (conflict) {
        error_setg(errp, "%s", conflict);
        return false;
    }
    if (!kind->any_port &&
        (port < 1 || port > fault->debug->node->port_count)) {
        error_setg(errp, "the %s has no port %" PRId64,
                   ib_debug_noun(fault->debug), port);
        return false;
    }
    return !kind->act || ib_fault_check_action(fault, errp);
}

bool ib_fault_parse(IbFault *fault, const char *spec, Error **errp)
{
    g_autoptr(GPtrArray) kinds = ib_fault_kinds(fault->debug);
    g_autoptr(GPtrArray) pairs = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) naming = g_ptr_array_new();
    g_autoptr(GPtrArray) known = NULL;
    const IbFaultParam *param;
    int at;

    for (unsigned i = 0; i < kinds->len; i++) {
        ib_params_add(naming, ((const IbFaultKind *)kinds->pdata[i])->param);
    }
    known = g_ptr_array_copy(naming, NULL, NULL);
    for (unsigned i = 0; i < kinds->len; i++) {
        ib_params_add_taken(known, fault->debug, kinds->pdata[i]);
    }
    if (!ib_fault_split(spec, known, pairs, errp)) {
        return false;
    }
    at = ib_fault_find_naming(pairs, naming, errp);
    if (at < 0) {
        return false;
    }
    param = ib_params_find(naming, pairs->pdata[at]);
    if (!ib_fault_parse_value(param, pairs->pdata[at + 1], &fault->what,
                              errp)) {
        return false;
    }
    fault->kind = ib_fault_kind_of(kinds, param, fault->what);
    return ib_fault_parse_params(fault, pairs, at, errp) &&
           ib_fault_check(fault, errp);
}

static bool ib_unichar_is_visible(gunichar c)
{
    /* Unicode counts these Hangul fillers and blank Braille as graphic. */
    bool blank = c == 0x115f || c == 0x2800 || c == 0x3164 || c == 0xffa0;

    return c == ' ' || (g_unichar_isgraph(c) && !g_unichar_isspace(c) &&
                        !g_unichar_iszerowidth(c) && !blank);
}

char *ib_fault_make_visible(const char *text)
{
    GString *result = g_string_new(NULL);

    while (*text) {
        gunichar c = g_utf8_get_char_validated(text, -1);

        if (!g_unichar_validate(c)) {
            g_string_append_printf(result, "<0x%02X>", (uint8_t)*text++);
            continue;
        }
        if (ib_unichar_is_visible(c)) {
            g_string_append_unichar(result, c);
        } else {
            g_string_append_printf(result, "<U+%04X>", c);
        }
        text = g_utf8_next_char(text);
    }
    return g_string_free(result, false);
}
