/*
 * The syntax of faults: KEY=VALUE, separated by commas
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/state.h"
#include "qapi/error.h"
#include "qemu/cutils.h"
#include "fault-keys.h"

#define KINDS       (BIT(FAULT_STATUS) - 1)
#define MAX_TIME    (24 * 3600 * NANOSECONDS_PER_SECOND)

static const FaultKeyInfo *const keys = ehca_fault_keys;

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
    g_autoptr(GArray) words = ehca_fault_words(kind, key);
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
    extra = terms->given & ~ehca_fault_permitted(*kind, terms);
    if (extra) {
        valid = key_names(ehca_fault_permitted(*kind, terms) & ~KINDS);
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
    error = ehca_fault_conflict(*kind, terms);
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
