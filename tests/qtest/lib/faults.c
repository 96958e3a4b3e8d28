/*
 * eHCA qtests: arming faults
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qobject/qdict.h"
#include "faults.h"

int64_t add_fault(Fixture *f, const char *format, ...)
{
    g_autofree char *spec = NULL;
    g_autoptr(QDict) info = NULL;
    va_list args;

    va_start(args, format);
    spec = g_strdup_vprintf(format, args);
    va_end(args);
    info = qtest_qmp_assert_success_ref(f->qts,
        "{'execute': 'ehca-add-fault', 'arguments': {'spec': %s}}", spec);
    return qdict_get_int(info, "id");
}

void end_fault(Fixture *f, int64_t id, int64_t hits)
{
    g_autoptr(QDict) info = qtest_qmp_assert_success_ref(f->qts,
        "{'execute': 'ehca-remove-fault', 'arguments': {'id': %d}}", (int)id);

    g_assert_cmpint(qdict_get_int(info, "hits"), ==, hits);
}
