/*
 * The log of the occasions that a node's faults could have fired on
 *
 * A search learns from the log where to aim.  A fault that is added to a forked
 * machine counts its earlier matches in it, as if it had been there all along.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "fault-spec.h"

static void ib_occasion_free(void *opaque)
{
    IbOccasion *occasion = opaque;

    g_free((void *)occasion->context.site);
    g_free(occasion);
}

void ib_occasions_start(IbDebug *debug)
{
    if (!debug->occasions) {
        debug->occasions = g_ptr_array_new_with_free_func(ib_occasion_free);
        ib_faults_update_hook(debug);
    }
}

void ib_occasions_add(IbDebug *debug, const IbFaultParam *param,
                      const IbFaultValues *context)
{
    IbOccasion *occasion;

    if (!debug->occasions || debug->occasions->len == IB_MAX_OCCASIONS) {
        return;
    }
    occasion = g_new(IbOccasion, 1);
    *occasion = (IbOccasion) { ib_loop_time(), param, *context };
    occasion->context.site = g_memdup2(context->site, sizeof(IbSite));
    g_ptr_array_add(debug->occasions, occasion);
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
