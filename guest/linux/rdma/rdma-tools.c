/*
 * rdma-core's and perftest's programs as one binary, which goes by its name
 *
 * The Makefile has renamed each program's main().
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdio.h>
#include <string.h>

#ifndef PROGRAMS
#error "PROGRAMS(X) must apply X to the name of each program"
#endif

#define DECLARE(name) int name##_main(int argc, char **argv);
#define ROW(name) { #name, name##_main },

PROGRAMS(DECLARE)

static const struct {
    const char *name;
    int (*main)(int argc, char **argv);
} programs[] = { PROGRAMS(ROW) { NULL } };

int main(int argc, char **argv)
{
    const char *slash = strrchr(argv[0], '/');

    for (int i = 0; programs[i].name; i++) {
        if (!strcmp(programs[i].name, slash ? slash + 1 : argv[0])) {
            return programs[i].main(argc, argv);
        }
    }
    fputs("rdma-tools runs under one of these names:\n", stderr);
    for (int i = 0; programs[i].name; i++) {
        fprintf(stderr, "  %s\n", programs[i].name);
    }
    return 2;
}
