/*
 * verbs-test: the driver's user interface, beyond passing messages
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <err.h>
#include <stdio.h>

#include "tests.h"

static const struct {
    const char *name;
    TestFunction *run;
    const char *help;
} tests[] = {
    { "attributes", test_attributes, "a QP's attributes read back as set" },
    { "refusals", test_refusals, "bad QPs, attributes and requests" },
    { "qp-events", test_qp_events, "established, drained and migrated" },
    { "resize-cq", test_resize_cq, "a refused resize leaves the CQ working" },
    { "srq", test_srq, "query, modify, limit, last WQE and a full SRQ" },
    { "multicast", test_multicast, "attach, detach, and bad groups" },
    { "flush", test_flush, "a move to ERR flushes each request once" },
    { "failures", test_failures, "an error flushes, with or without a CQE" },
    { "cq-overflow", test_cq_overflow, "a full CQ fails its QP" },
    { "uc-recovery", test_uc_recovery, "a UC QP goes from SQE back to RTS" },
    { "ud-recovery", test_ud_recovery, "a UD QP goes from SQE back to RTS" },
    { "mmap", test_mmap, "mappings with good and bad offsets and sizes" },
    { "fork", test_fork, "a child's copy of a mapping keeps its queue" },
    { "bad-cq-response", test_bad_cq_response,
      "no room for the driver's response about a CQ" },
    { "bad-qp-response", test_bad_qp_response,
      "no room for the driver's response about a QP" },
    { "bad-srq-response", test_bad_srq_response,
      "no room for the driver's response about an SRQ" },
    { "regions", test_regions, "sizes, offsets and rights of regions" },
    { "huge-pages", test_huge_pages, "regions in a file of /mnt, a hugetlbfs" },
    { "huge-iova", test_huge_iova, "such a region with an address of its own" },
    { "exhaustion", test_exhaustion, "each resource until none is left" },
};

static size_t find_test(const char *name)
{
    for (size_t i = 0; i < LENGTH_OF(tests); i++) {
        if (!strcmp(tests[i].name, name)) {
            return i;
        }
    }
    errx(EXIT_USAGE, "there is no test '%s'; --help lists them", name);
}

static int help(void)
{
    puts("usage: verbs-test TEST...\n\n"
         "Test ehca0 through libibverbs.  Most tests make the driver or the\n"
         "checker complain, and some crash a driver that has a defect.\n");
    for (size_t i = 0; i < LENGTH_OF(tests); i++) {
        printf("  %-17s %s\n", tests[i].name, tests[i].help);
    }
    puts("\nThe exit status is 0 if the tests passed, 1 at the first failure,\n"
         "2 for bad usage, and 77 if all of them were skipped.");
    return 0;
}

int main(int argc, char **argv)
{
    bool passed = false;
    Device dev;
    Setup setup = {
        .dev = &dev, .type = IBV_QPT_RC, .depth = 8, .sges = 1,
        .max_size = 1000, .timeout_ms = 30000,
    };

    if (argc < 2) {
        errx(EXIT_USAGE, "name a test; --help lists them");
    } else if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
        return help();
    }
    for (int i = 1; i < argc; i++) {
        find_test(argv[i]);
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    device_open(&dev, "ehca0");
    setup.ports[0] = device_port(&dev, 1);
    setup.ports[1] = device_port(&dev, dev.attr.phys_port_cnt);
    for (int i = 1; i < argc; i++) {
        size_t test = find_test(argv[i]);
        const char *skipped;

        set_context(AT_TEST, "%s", argv[i]);
        skipped = tests[test].run(setup);
        printf("%-17s %s: %s\n", argv[i], skipped ? "skipped" : "ok",
               skipped ?: tests[test].help);
        passed |= !skipped;
    }
    set_context(AT_TEST, "closing");
    device_close(&dev);
    return passed ? 0 : EXIT_SKIPPED;
}
