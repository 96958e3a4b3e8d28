/*
 * eHCA fuzzers: libFuzzer's entry points
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/cutils.h"
#include "fabric.h"
#include "medium.h"
#include "rig.h"

#define MAX_STEPS   600
/* In place of a step: a count, and then the step to take that often */
#define REPEAT      0xff

/* The first byte of an input */
enum {
    TIMED = 1 << 0,
    FULL_FLUSH = 1 << 1,
    NO_FENCE = 1 << 2,
    NO_SOLICIT = 1 << 3,
    MIGRATE_AT_END = 1 << 4,
};

static const Target *const targets[] = {
    &guest_target, &packet_target, &link_target, &gateway_target,
    &roce_target, &fault_target, &migration_target, &ipath_target,
};

static const Target *target;
static unsigned step_count;
static State *start;
static Rig start_rig;

static const Target *choose_target(char **argv)
{
    const char *name;

    for (char **arg = argv; *arg; arg++) {
        for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
            if (strstart(*arg, "--target=", &name) &&
                !strcmp(name, targets[i]->name)) {
                return targets[i];
            }
        }
    }
    fprintf(stderr, "usage: %s --target=NAME [libFuzzer's arguments]\n"
            "NAME is one of:", argv[0]);
    for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
        fprintf(stderr, " %s", targets[i]->name);
    }
    fprintf(stderr, "\n");
    exit(2);
}

static void set_properties(unsigned flags)
{
    adapter->hca.node.timed = flags & TIMED;
    adapter->hca.flush_all = flags & FULL_FLUSH;
    adapter->always_fence = !(flags & NO_FENCE);
    adapter->always_solicit = !(flags & NO_SOLICIT);
}

static void go_to_start(void)
{
    set_properties(0);
    fabric_rewind();
    medium_rewind();
    machine_rewind();
    state_restore(start, "the state at the start");
    rig = start_rig;
    for (unsigned i = 0; ib_debug_node(i); i++) {
        ib_debug_node(i)->check = IB_CHECK_OFF;
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    target = choose_target(*argv);
    runtime_init();
    while (target->steps[step_count]) {
        step_count++;
    }
    machine_start(**argv, target->devices);
    fabric_init();
    rig_build();
    if (target->prepare) {
        target->prepare();
    }
    fields_in_bulk = true;
    start = state_save();
    start_rig = rig;
    ram_keep();
    go_to_start();
    return 0;
}

void take_steps(Input *in, unsigned most)
{
    for (unsigned taken = 0; in->left && taken < most;) {
        unsigned code = take(in, 1), rounds = 1;
        Input first;

        if (code == REPEAT) {
            rounds += take(in, 1);
            code = take(in, 1);
        }
        /* One round of this step costs as much as a whole input. */
        if (target->steps[code % step_count] == step_migrate) {
            rounds = 1;
            taken += MAX_STEPS / 4;
        }
        first = *in;
        for (; first.round < rounds; first.round++, taken++) {
            *in = first;
            target->steps[code % step_count](in);
            medium_flush();
        }
        in->round = 0;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Input in = { data, size };
    unsigned flags = take(&in, 1);

    set_properties(flags);
    if (target->begin) {
        target->begin(&in);
    }
    take_steps(&in, MAX_STEPS);
    machine_wait(SCALE_MS);
    if (flags & MIGRATE_AT_END) {
        step_migrate(&in);
    }
    step_reset(&in);
    ram_restore(target->guards_memory);
    /* libFuzzer runs an input again if it has allocated more than it freed. */
    go_to_start();
    return 0;
}
