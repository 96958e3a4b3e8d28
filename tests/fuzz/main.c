/*
 * eHCA fuzzers: libFuzzer's entry points
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/cutils.h"
#include "qemu/xxhash.h"
#include "fabric.h"
#include "medium.h"
#include "rig.h"

#define MAX_STEPS   600
/* In place of a step: a count, and then the step to take that often */
#define REPEAT      0xff
/* The most that one mutation inserts */
#define NEW_BYTES   24

/* The first byte of an input */
enum {
    TIMED = 1 << 0,
    FULL_FLUSH = 1 << 1,
    NO_FENCE = 1 << 2,
    NO_SOLICIT = 1 << 3,
    MIGRATE_AT_END = 1 << 4,
    START = 1 << 5,         /* and the bits above it */
};

static const Target *const targets[] = {
    &guest_target, &packet_target, &link_target, &gateway_target,
    &roce_target, &fault_target, &migration_target, &ipath_target,
    &umad_target, &tools_target, &shm_target,
};

static const Target *target;
static unsigned step_count, charged;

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

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    target = choose_target(*argv);
    while (target->steps[step_count]) {
        step_count++;
    }
    runtime_init();
    machine_start(**argv, target->devices);
    fabric_init();
    if (target->init) {
        target->init();
    }
    starts_build(target);
    return 0;
}

void charge_steps(unsigned count)
{
    charged += count;
}

void take_steps(Input *in, unsigned most)
{
    for (unsigned taken = 0; in->left && taken + charged < most;) {
        unsigned code = take(in, 1), rounds = 1;
        Input first;

        if (code == REPEAT) {
            /* libFuzzer likes to insert runs of 0xff, which would be slow. */
            rounds += below(in, 0xff);
            code = take(in, 1);
        }
        first = *in;
        for (; first.round < rounds && charged < MAX_STEPS;
             first.round++, taken++) {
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

    start_choose(flags / START);
    set_properties(flags);
    charged = 0;
    if (target->begin) {
        target->begin(&in);
    }
    take_steps(&in, MAX_STEPS);
    machine_wait(SCALE_MS);
    if (target->end) {
        target->end();
    }
    /* This costs as much as the rest of an input, so one in eight does it. */
    if (flags & MIGRATE_AT_END && size % 4 == 0) {
        step_migrate(&in);
    }
    step_reset(&in);
    ram_restore(target->guards_memory);

    /* libFuzzer runs an input again if it has allocated more than it freed. */
    set_properties(0);
    start_again();
    return 0;
}

/*
 * libFuzzer's mutations copy and repeat bytes, or change one.  They seldom make
 * a new step with all its arguments, so some insert random bytes instead.
 */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most,
                               unsigned seed)
{
    size_t count = 1 + qemu_xxhash4(seed, 0) % NEW_BYTES;
    size_t at = qemu_xxhash4(seed, 1) % (size + 1);

    if (seed % 3 || size + count > most) {
        return LLVMFuzzerMutate(data, size, most);
    }
    memmove(data + at + count, data + at, size - at);
    for (size_t i = 0; i < count; i++) {
        data[at + i] = qemu_xxhash4(seed, 2 + i);
    }
    return size + count;
}
