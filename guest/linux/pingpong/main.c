/*
 * ehca-pingpong: test the eHCA driver and the adapter from user space
 *
 * This file has the options, and runs each test in each way that they ask for.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>

#include "buffer.h"
#include "fail.h"
#include "tests.h"

#define LENGTH_OF(array) (sizeof(array) / sizeof(*(array)))
#define MAX_PORTS 2
#define LARGEST_DEFAULT_SIZE 200003

typedef struct Shape {
    unsigned depth, sges;
} Shape;

/* Small queues of 512 and 1024 bytes, and rings of more than 64K */
static const Shape default_shapes[] = { { 2, 2 }, { 6, 1 }, { 20, MAX_SGES } };

typedef struct Options {
    const char *device, *peer_device;
    unsigned ports[2];          /* 0 for the default */
    long size;                  /* -1 for a mix */
    unsigned count, timeout;
    Shape shape;                /* 0 for the default */
    bool poll, events;
    char **names;
} Options;

typedef struct Totals {
    unsigned long messages, laps, events;
    uint32_t smallest, largest;
    bool has_laps;              /* only the eHCA's provider counts them */
} Totals;

static void options_help(void)
{
    puts("usage: ehca-pingpong [OPTION]... [TEST]...\n"
         "\n"
         "Pass messages between two QPs of an adapter, through the driver's\n"
         "user-space interface, and check every byte and completion.\n"
         "\n"
         "  -d, --device NAME  the adapter (default the first)\n"
         "  -D, --peer NAME    another adapter, for the second QP\n"
         "  -p, --ports A[,B]  the QPs' ports (default the first and last)\n"
         "  -s, --size BYTES   of each message (default a mix)\n"
         "  -n, --count N      round trips in each run (default 100)\n"
         "  -q, --depth N      requests that a queue holds\n"
         "  -g, --sges N       pieces of each message\n"
         "  -w, --wait HOW     poll, event or both (default both)\n"
         "  -t, --timeout S    seconds to wait for a completion (default 30)\n"
         "  -h, --help         show this text\n"
         "\n"
         "Without -q and -g, a test runs on three sizes of queue.\n"
         "A TEST is one of these, or rc, uc, ud or srq for a group.  The\n"
         "default is all but those with a *, which make the driver "
         "complain.\n");
    for (const Test *test = tests; test->name; test++) {
        printf("  %-16s %c %s\n", test->name, test->on_request ? '*' : ' ',
               test->help);
    }
    puts("\nThe exit status is 0 if the tests passed, 1 at the first failure,\n"
         "2 for bad usage, and 77 if all of them were skipped.");
}

static unsigned options_number(const char *option, const char *text,
                               unsigned long min, unsigned long max)
{
    unsigned long value;

    if (!*text || text[strspn(text, "0123456789")] || strlen(text) > 10 ||
        sscanf(text, "%lu", &value) != 1 || value < min || value > max) {
        errx(EXIT_USAGE, "--%s takes a number from %lu to %lu, not '%s'",
             option, min, max, text);
    }
    return value;
}

static void options_parse_ports(Options *options, char *text)
{
    const char *first = strsep(&text, ",");

    options->ports[0] = options_number("ports", first, 1, MAX_PORTS);
    options->ports[1] = options_number("ports", text ? text : first, 1,
                                       MAX_PORTS);
}

static void options_parse_wait(Options *options, const char *text)
{
    options->poll = !strcmp(text, "poll") || !strcmp(text, "both");
    options->events = !strcmp(text, "event") || !strcmp(text, "both");
    if (!options->poll && !options->events) {
        errx(EXIT_USAGE, "--wait takes poll, event or both, not '%s'", text);
    }
}

static bool test_has_name(const Test *test, const char *name)
{
    size_t group = strcspn(test->name, "-");

    return !strcmp(test->name, name) ||
           (strlen(name) == group && !strncmp(test->name, name, group));
}

static void options_check_name(const char *name)
{
    for (const Test *test = tests; test->name; test++) {
        if (test_has_name(test, name)) {
            return;
        }
    }
    errx(EXIT_USAGE, "there is no test '%s'; --help lists them", name);
}

static Options options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        { "device", required_argument, NULL, 'd' },
        { "peer", required_argument, NULL, 'D' },
        { "ports", required_argument, NULL, 'p' },
        { "size", required_argument, NULL, 's' },
        { "count", required_argument, NULL, 'n' },
        { "depth", required_argument, NULL, 'q' },
        { "sges", required_argument, NULL, 'g' },
        { "wait", required_argument, NULL, 'w' },
        { "timeout", required_argument, NULL, 't' },
        { "help", no_argument, NULL, 'h' },
        { NULL },
    };
    Options options = {
        .size = -1, .count = 100, .timeout = 30,
        .poll = true, .events = true,
    };
    int c;

    while ((c = getopt_long(argc, argv, "d:D:p:s:n:q:g:w:t:h", known,
                            NULL)) >= 0) {
        switch (c) {
        case 'd':
            options.device = optarg;
            break;
        case 'D':
            options.peer_device = optarg;
            break;
        case 'p':
            options_parse_ports(&options, optarg);
            break;
        case 's':
            options.size = options_number("size", optarg, 0, 1u << 31);
            break;
        case 'n':
            options.count = options_number("count", optarg, 1, 1000000000);
            break;
        case 'q':
            options.shape.depth = options_number("depth", optarg, 2, 65534);
            break;
        case 'g':
            options.shape.sges = options_number("sges", optarg, 1, MAX_SGES);
            break;
        case 'w':
            options_parse_wait(&options, optarg);
            break;
        case 't':
            options.timeout = options_number("timeout", optarg, 1, 86400);
            break;
        case 'h':
            options_help();
            exit(0);
        default:
            errx(EXIT_USAGE, "--help lists the options");
        }
    }
    options.names = argv + optind;
    for (char **name = options.names; *name; name++) {
        options_check_name(*name);
    }
    return options;
}

static bool test_is_chosen(const Options *options, const Test *test)
{
    for (char **name = options->names; *name; name++) {
        if (test_has_name(test, *name)) {
            return true;
        }
    }
    return !*options->names && !test->on_request;
}

/* First the sizes at the edges of packets and pages, then scattered ones. */
static uint32_t run_mixed_size(const Setup *setup, unsigned round)
{
    uint32_t mtu = setup_mtu(setup);
    const uint32_t edges[] = {
        0, 1, mtu - 1, mtu, mtu + 1, 2 * mtu, 0x10000, LARGEST_DEFAULT_SIZE,
    };
    uint32_t size = round < LENGTH_OF(edges) ? edges[round]
                                             : round * 2654435761u % (2 * mtu);

    return size % (setup->max_size + 1);
}

static void run_steps(const Options *options, const Test *test, Pair *pair,
                      Totals *totals)
{
    for (unsigned i = 0; i < 2 * options->count; i++) {
        Message message = {
            .number = i,
            .size = test->atomic ? 8 : options->size >= 0 ? options->size :
                    run_mixed_size(&pair->setup, i / 2),
        };

        set_context(AT_MESSAGE, "message %u, of %u bytes", i, message.size);
        test->step(pair, test, message);
        totals->messages++;
        if (message.size < totals->smallest) {
            totals->smallest = message.size;
        }
        if (message.size > totals->largest) {
            totals->largest = message.size;
        }
    }
#ifdef EHCADV_H
    for (int i = 0; i < 2; i++) {
        if (ehcadv_is_supported(pair->ends[i].qp->context)) {
            totals->has_laps = true;
            totals->laps += ehcadv_query_qp(pair->ends[i].qp).send_laps;
        }
    }
#endif
    totals->events += pair->events;
}

/* Run once for each way to wait.  Returns the reason to skip, or NULL. */
static const char *run_shape(const Options *options, const Test *test,
                             Setup setup, Shape shape, Totals *totals)
{
    const char *skipped = NULL;
    Pair pair;

    setup.depth = shape.depth;
    setup.sges = shape.sges;
    for (int events = 0; events < 2; events++) {
        if (!(events ? options->events : options->poll)) {
            continue;
        }
        set_context(AT_RUN, "--depth %u --sges %u --wait %s", shape.depth,
                    shape.sges, events ? "event" : "poll");
        setup.events = events;
        pair_open(&pair, &setup);
        if (test->scenario) {
            skipped = test->scenario(&pair);
        } else {
            run_steps(options, test, &pair, totals);
        }
        pair_close(&pair);
    }
    return skipped;
}

/* Returns the reason why @test was skipped, or NULL. */
static const char *run_test(const Options *options, const Test *test,
                            Setup setup, Totals *totals)
{
    uint32_t mtu = setup_mtu(&setup);
    Shape shape = options->shape;

    setup.type = test->type;
    setup.srq = test->srq;
    setup.grh = test->grh;
    setup.max_size = test->scenario ? SCENARIO_SIZE :
                     options->size >= 0 ? options->size :
                     test->type == IBV_QPT_UD ? mtu : LARGEST_DEFAULT_SIZE;

    if (test->srq && !setup.dev->attr.max_srq) {
        return "the driver or the adapter has no SRQs";
    } else if (test->type == IBV_QPT_UD && setup.max_size > mtu) {
        return "a datagram cannot be larger than the MTU";
    } else if (test->scenario) {
        return run_shape(options, test, setup, (Shape) { SCENARIO_DEPTH, 1 },
                         totals);
    } else if (shape.depth || shape.sges) {
        shape.depth = shape.depth ? shape.depth : 16;
        shape.sges = shape.sges ? shape.sges : 1;
        return run_shape(options, test, setup, shape, totals);
    }
    for (size_t i = 0; i < LENGTH_OF(default_shapes); i++) {
        shape = default_shapes[i];
        shape.sges = MIN(shape.sges, (unsigned)setup.dev->attr.max_sge);
        run_shape(options, test, setup, shape, totals);
    }
    return NULL;
}

static void run_report(const Test *test, const char *skipped,
                       const Totals *totals)
{
    printf("%-16s ", test->name);
    if (skipped) {
        printf("skipped: %s\n", skipped);
    } else if (test->scenario) {
        printf("ok: %s\n", test->help);
    } else {
        printf("ok: %lu messages of %u", totals->messages, totals->smallest);
        if (totals->largest > totals->smallest) {
            printf(" to %u", totals->largest);
        }
        printf(" bytes, ");
        if (totals->has_laps) {
            printf("%lu ring laps, ", totals->laps);
        }
        printf("%lu events\n", totals->events);
    }
}

int main(int argc, char **argv)
{
    Options options = options_parse(argc, argv);
    unsigned passed = 0, skips = 0;
    Device dev = { }, other = { };
    Device *peer = options.peer_device ? &other : &dev;
    Setup setup = { .dev = &dev, .timeout_ms = options.timeout * 1000 };

    setvbuf(stdout, NULL, _IOLBF, 0);
    device_open(&dev, options.device);
    if (peer != &dev) {
        device_open(peer, options.peer_device);
    }
    setup.ports[0] = device_port(&dev, options.ports[0] ?: 1);
    setup.ports[1] = device_port(peer,
                                 options.ports[1] ?: peer->attr.phys_port_cnt);
    printf("%s: ", dev.name);
#ifdef EHCADV_H
    if (ehcadv_is_supported(dev.context)) {
        printf("user ABI %d, ", ehcadv_abi(dev.context));
    }
#endif
    printf("%luK pages, port %u (LID %u) to port %u (LID %u), MTU %u\n",
           getauxval(AT_PAGESZ) / 1024,
           setup.ports[0].number, setup.ports[0].lid, setup.ports[1].number,
           setup.ports[1].lid, setup_mtu(&setup));

    for (const Test *test = tests; test->name; test++) {
        Totals totals = { .smallest = UINT32_MAX };
        const char *skipped;

        if (!test_is_chosen(&options, test)) {
            continue;
        }
        set_context(AT_TEST, "%s", test->name);
        skipped = run_test(&options, test, setup, &totals);
        run_report(test, skipped, &totals);
        skips += skipped != NULL;
        passed += skipped == NULL;
    }
    set_context(AT_TEST, "closing");
    device_close(&dev);
    if (peer != &dev) {
        device_close(peer);
    }
    printf("%u passed, %u skipped\n", passed, skips);
    return passed ? 0 : EXIT_SKIPPED;
}
