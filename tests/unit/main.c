/*
 * The unit tests; each file registers its own
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/module.h"
#include "fixture.h"

static GSList *tests;

void unit_register(UnitTest *test)
{
    tests = g_slist_append(tests, test);
}

static void run(const void *opaque)
{
    const UnitTest *test = opaque;

    test->run();
    fixture_clear();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    module_call_init(MODULE_INIT_QOM);
    fixture_init();
    for (const GSList *item = tests; item; item = item->next) {
        const UnitTest *test = item->data;

        g_test_add_data_func(test->path, test, run);
    }
    return g_test_run();
}
