/*
 * wire-test: the transport of ib_qib, which is software, between two cards
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <err.h>
#include <stdio.h>

#include "tests.h"

typedef struct Test {
    const char *name;
    TestFunction *run;
    const char *help;
} Test;

static const Test tests[] = {
    { "access", test_access, "forbidden writes, reads and atomics" },
    { "lengths", test_lengths, "messages that are too long for a receive" },
    { "short-uc", test_short_uc, "a UC send that leaves room in its receive" },
    { "immediate", test_immediate, "a datagram with immediate data" },
    { "rnr", test_rnr, "a receive that comes late, or never" },
    { "retries", test_retries, "a peer that does not answer" },
    { "flushes", test_flushes, "a QP in ERR flushes each request once" },
    { "drain", test_drain, "a QP in SQD receives, and holds its sends" },
    { "migration", test_migration, "both ends move to the alternate path" },
    { "rc-stream", test_rc_stream, "all operations of RC, many at a time" },
    { "uc-stream", test_uc_stream, "UC's sends and writes, many at a time" },
    { NULL },
};

static const Test *test_find(const char *name)
{
    const Test *test = tests;

    while (test->name && strcmp(test->name, name)) {
        test++;
    }
    if (!test->name) {
        errx(EXIT_USAGE, "there is no test '%s'; wire-test alone lists them",
             name);
    }
    return test;
}

int main(int argc, char **argv)
{
    Device devs[2];
    Setup setup = {
        .dev = devs, .type = IBV_QPT_RC, .depth = 8, .sges = 1,
        .max_size = 10000, .timeout_ms = 60000,
    };
    int count;

    if (argc < 4) {
        fputs("usage: wire-test FROM-DEVICE TO-DEVICE TEST...\n", stderr);
        for (const Test *test = tests; test->name; test++) {
            fprintf(stderr, "  %-10s %s\n", test->name, test->help);
        }
        return EXIT_USAGE;
    }
    for (int i = 3; i < argc; i++) {
        test_find(argv[i]);
    }
    count = strcmp(argv[1], argv[2]) ? 2 : 1;
    for (int i = 0; i < count; i++) {
        device_open(&devs[i], argv[1 + i]);
    }
    setup.ports[0] = device_port(&devs[0], 1);
    setup.ports[1] = device_port(&devs[count - 1], 1);
    for (int i = 3; i < argc; i++) {
        set_context(AT_TEST, "%s", argv[i]);
        test_find(argv[i])->run(setup);
    }
    for (int i = 0; i < count; i++) {
        device_close(&devs[i]);
    }
    return has_complained ? EXIT_FAILED : 0;
}
