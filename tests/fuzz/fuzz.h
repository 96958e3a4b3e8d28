/*
 * eHCA fuzzers: inputs, steps and targets
 *
 * An input is a list of steps.  The first byte of each chooses it from the
 * target's table, and the step reads what else it needs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FUZZ_H
#define FUZZ_H

#include "qemu/error-report.h"

/* g_error() raises SIGTRAP, for which libFuzzer would not keep the input. */
#define fail(...) do { error_report(__VA_ARGS__); abort(); } while (0)

/*
 * At the start of a line, this has the linker send other files' calls of @name
 * to __wrap_@name(), which can go on to REAL(@name)().
 */
#define WRAP(name) typeof(name) __wrap_##name
#define REAL(name)                          \
    ({                                      \
        extern typeof(name) __real_##name;  \
        __real_##name;                      \
    })

#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

typedef struct Input {
    const uint8_t *data;
    size_t left;
    unsigned round;         /* of a step that is being repeated */
} Input;

/* A big-endian number.  Past its end, an input reads as zeros. */
uint64_t take(Input *in, unsigned bytes);

static inline unsigned below(Input *in, unsigned limit)
{
    return take(in, limit > 256 ? 2 : 1) % limit;
}

/* True for one byte in eight, and not for 0 */
static inline bool rarely(Input *in)
{
    return below(in, 8) == 7;
}

/* Usually @value itself, and sometimes the next or another number near it */
static inline uint64_t around(Input *in, uint64_t value)
{
    int8_t distance = take(in, 1);

    if (!(distance & 1)) {
        return value;
    }
    if (distance & 2) {
        return distance < 0 ? value - 1 : value + 1;
    }
    return value + distance / 4;
}

#define ONE_OF(in, ...)                                 \
    ((const uint64_t[]) { __VA_ARGS__ })                \
    [below(in, sizeof((const uint64_t[]) { __VA_ARGS__ }) / sizeof(uint64_t))]

/* A few bytes to overwrite later, in a buffer that may not exist yet */
typedef struct Edits {
    unsigned count;
    struct {
        uint16_t offset;
        uint8_t value;
    } list[4];
} Edits;

/* Read edits to the first @span bytes; half of the time there are none. */
Edits take_edits(Input *in, unsigned span);
void apply_edits(const Edits *edits, uint8_t *bytes, size_t size);
void edit(Input *in, uint8_t *bytes, size_t size);

typedef void Step(Input *in);

/* A step that is repeated counts once for each round. */
void take_steps(Input *in, unsigned most);
/* A slow step counts as so many more of those that an input may take. */
void charge_steps(unsigned count);

/* runtime.c */
void runtime_init(void);
/* Whether libFuzzer is to learn the words that strcmp() expects */
extern bool compare_text;

typedef struct Target {
    const char *name;
    /* QEMU's options, with the process ID in place of @PID@ */
    const char *devices;
    /* NULL-terminated; list a step twice to make it likelier */
    Step *const *steps;
    /* Nobody but the rig registers memory, so the rest must stay as it is. */
    bool guards_memory;

    /* The rest is optional.  Once, when the machine has started */
    void (*init)(void);
    /* For each kind of adapter, before its state is kept as a start */
    void (*prepare)(void);
    /* Before an input's steps */
    Step *begin;
    /* After them: undo what is not saved with the devices */
    void (*end)(void);
} Target;

#define STEPS(...) (Step *const[]) { __VA_ARGS__, NULL }

/* Small limits are reached sooner, and small tables are loaded faster. */
#define SWITCH "-device ib-switch,id=sw,ports=4 "
#define PARTITIONED_SWITCH "-device ib-switch,id=sw,ports=4,pkeys=1:2 "
#define ADAPTER "-device ehca,max-qp=20,max-cq=12,max-mr=12,max-mw=4," \
                "max-eq=5,max-pages=2048"
#define ON_SWITCH ",switch=sw "

extern const Target guest_target, packet_target, link_target, gateway_target,
                    roce_target, fault_target, migration_target, ipath_target,
                    umad_target, tools_target, shm_target;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most,
                               unsigned seed);

#endif
