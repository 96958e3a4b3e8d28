/*
 * The module that tests the verbs of the first adapter from within the kernel
 *
 * runner.h says how to run a test.  All files are compiled as one, since the
 * kernel's headers take longer to compile than any of them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "runner.c"
#include "fixture.c"

#include "addresses.c"
#include "cqs.c"
#include "dma.c"
#include "flushes.c"
#include "fmrs.c"
#include "no-memory.c"
#include "qp-creation.c"
#include "qp-states.c"
#include "queries.c"
#include "races.c"
#include "regions.c"
#include "requests.c"
#include "special-qps.c"
#include "srqs.c"
#include "steps.c"
#include "windows.c"

static const Test *const subjects[] = {
    address_tests, cq_tests, dma_tests, flush_tests, fmr_tests, no_memory_tests,
    qp_creation_tests, qp_state_tests, query_tests, race_tests, region_tests,
    request_tests, special_qp_tests, srq_tests, step_tests, window_tests,
};

/* For the runner and the rig's devices */
static DEFINE_MUTEX(host_lock);

static int start_test(const char *line)
{
    size_t i, length = strcspn(line, "\n");
    const Test *test;

    for (i = 0; i < ARRAY_SIZE(subjects); i++) {
        for (test = subjects[i]; test->name; test++) {
            if (strlen(test->name) == length &&
                !strncmp(test->name, line, length)) {
                return runner_start(test);
            }
        }
    }
    return -ENOENT;
}

static int set_do(const char *text, struct kernel_param *param)
{
    int error = 0;

    mutex_lock(&host_lock);
    if (runner_is_waiting()) {
        runner_answer(text);
    } else {
        error = rig.device ? start_test(text) : -ENODEV;
    }
    mutex_unlock(&host_lock);
    return error;
}

static int get_reply(char *text, struct kernel_param *param)
{
    int length;

    mutex_lock(&host_lock);
    length = runner_reply(text);
    mutex_unlock(&host_lock);
    return length;
}

module_param_call(do, set_do, NULL, NULL, 0200);
module_param_call(reply, NULL, get_reply, NULL, 0400);

static void adapter_added(struct ib_device *device)
{
    mutex_lock(&host_lock);
    if (!rig.device) {
        rig.device = device;
    } else if (!rig.second_device) {
        rig.second_device = device;
    }
    mutex_unlock(&host_lock);
}

#if SINCE(4, 3)
static void adapter_removed(struct ib_device *device, void *data)
#else
static void adapter_removed(struct ib_device *device)
#endif
{
    mutex_lock(&host_lock);
    runner_cancel();
    if (device == rig.device) {
        rig.device = NULL;
    } else if (device == rig.second_device) {
        rig.second_device = NULL;
    }
    mutex_unlock(&host_lock);
}

static struct ib_client test_client = {
    .name = "ehca_test",
    .add = adapter_added,
    .remove = adapter_removed,
};

static int ehca_test_init(void)
{
    return ib_register_client(&test_client);
}

static void ehca_test_exit(void)
{
    ib_unregister_client(&test_client);
}

module_init(ehca_test_init);
module_exit(ehca_test_exit);
MODULE_DESCRIPTION("The tests of ehca-run selftest for verbs in the kernel");
MODULE_LICENSE("GPL");
