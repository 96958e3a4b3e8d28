/*
 * The log of the occasions that a node's faults could have fired on
 *
 * A search learns from the log where to aim.  A fault that is added to a forked
 * machine counts its earlier matches in it, as if it had been there all along.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/crc32c.h"
#include "fault-spec.h"

#define MAX_DIFFERENT   65536
#define MAX_TIMES       (4 * 1024 * 1024)

/* Occasions are alike if these bytes are. */
#define KEY_SIZE offsetof(IbOccasion, times)

struct IbOccasions {
    GPtrArray *list;
    GHashTable *set;
    unsigned times;
    bool is_full;
};

static guint ib_occasion_hash(const void *occasion)
{
    return crc32c(0, occasion, KEY_SIZE);
}

static gboolean ib_occasion_equal(const void *one, const void *other)
{
    return !memcmp(one, other, KEY_SIZE);
}

static void ib_occasion_free(void *occasion)
{
    g_array_unref(((IbOccasion *)occasion)->times);
    g_free(occasion);
}

void ib_occasions_start(IbDebug *debug)
{
    if (!debug->occasions) {
        debug->occasions = g_new(IbOccasions, 1);
        *debug->occasions = (IbOccasions) {
            g_ptr_array_new_with_free_func(ib_occasion_free),
            g_hash_table_new(ib_occasion_hash, ib_occasion_equal),
        };
        ib_faults_update_hook(debug);
    }
}

void ib_occasions_free(IbOccasions *log)
{
    g_hash_table_unref(log->set);
    g_ptr_array_unref(log->list);
    g_free(log);
}

/* This leaves all that is not in use zero, padding included. */
static void ib_occasion_init(IbOccasion *occasion, const IbFaultParam *param,
                             const IbFaultValues *context)
{
    memset(occasion, 0, sizeof(*occasion));
    occasion->param = param;
    for (unsigned i = 0; i < context->count; i++) {
        ib_fault_put(&occasion->context, context->params[i],
                     context->values[i]);
    }
    if (context->site) {
        occasion->site.depth = context->site->depth;
        memcpy(occasion->site.frames, context->site->frames,
               context->site->depth * sizeof(IbFrame));
    }
}

void ib_occasions_add(IbDebug *debug, const IbFaultParam *param,
                      const IbFaultValues *context)
{
    IbOccasions *log = debug->occasions;
    IbOccasion key, *occasion;

    if (!log || log->is_full) {
        return;
    }
    ib_occasion_init(&key, param, context);
    occasion = g_hash_table_lookup(log->set, &key);
    if (!occasion) {
        occasion = g_memdup2(&key, sizeof(key));
        occasion->times = g_array_new(false, false, sizeof(int64_t));
        g_ptr_array_add(log->list, occasion);
        g_hash_table_add(log->set, occasion);
    }
    g_array_append_vals(occasion->times, &(int64_t) { ib_loop_time() }, 1);
    log->is_full = ++log->times == MAX_TIMES || log->list->len == MAX_DIFFERENT;
}

const GPtrArray *ib_occasions_list(const IbDebug *debug, Error **errp)
{
    if (!debug->occasions) {
        error_setg(errp, "the occasions are not logged");
        return NULL;
    }
    if (debug->occasions->is_full) {
        error_setg(errp, "the run has more than the limit of %d occasions for "
                   "faults, or of %d different ones", MAX_TIMES, MAX_DIFFERENT);
        return NULL;
    }
    return debug->occasions->list;
}

/* Resources' numbers are left out, as they differ from call to call. */
char *ib_occasion_text(const IbOccasion *occasion)
{
    const IbFaultValues *context = &occasion->context;
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < context->count; i++) {
        const IbFaultParam *param = context->params[i];
        g_autofree char *word = NULL;

        if (param->syntax == IB_FAULT_WORD) {
            word = ib_fault_word(param, context->values[i]);
            g_string_append_printf(text, "%s%s=%s", text->len ? "," : "",
                                   param->name, word);
        }
    }
    return g_string_free(text, false);
}
