/*
 * eHCA fuzzers: specifications of faults, and work that they can hit
 *
 * After its first byte an input has specifications as plain text, separated by
 * ';'.  The steps follow a zero byte.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ehca-debug.h"
#include "rig.h"

static void add_faults(Input *in)
{
    g_autofree char *text = g_strndup((const char *)in->data ?: "", in->left);
    g_auto(GStrv) specs = g_strsplit(text, ";", 0);

    take(in, strlen(text) + 1);
    for (char **spec = specs; *spec; spec++) {
        g_autoptr(IbFaultInfo) info = NULL;
        Error *error = NULL;

        /* QMP's parser lets only valid UTF-8 through. */
        if (g_utf8_validate(*spec, -1, NULL)) {
            compare_text = true;
            info = qmp_ehca_add_fault(NULL, *spec, &error);
            compare_text = false;
            g_assert(!info != !error);
            error_free(error);
        }
    }
    if (adapter->hca.node.hooks.debug->faults.count) {
        hca_h_query_port(&rig.hca.fw, 1, &(HcaPortInfo) { });
        hca_arm_cq(&rig.cqs[0], HCA_ARM_NEXT);
        post_everything();
        machine_wait(20 * SCALE_MS);
    }
}

static void step_remove(Input *in)
{
    qapi_free_IbFaultInfo(qmp_ehca_remove_fault(NULL, below(in, 8), NULL));
}

const Target fault_target = {
    .name = "fault",
    .devices = SWITCH ADAPTER ON_SWITCH,
    .steps = TRAFFIC_AND(step_wait, step_resource, step_resource, step_remove,
                         step_query, step_cable, step_reset, step_migrate),
    .begin = add_faults,
};
