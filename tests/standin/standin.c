/*
 * A stand-in for Linux and its agent, to test the launcher with no kernel
 *
 * It speaks the protocol of guest/linux/programs/ehca-agent.c.  A request is a
 * list of these commands, each ended by ';'.  Any other command does nothing.
 *
 *   say TEXT     print on the console     echo TEXT   print on standard output
 *   send TEXT    print on the third terminal
 *   exit N       set the status           flood N     N chunks of output
 *   mistake      break a rule             spin        hang, with no heartbeat
 *   wait         never end                work N      call ehca_work N times
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "agent.h"
#include "hca.h"
#include "machine.h"

#define CHUNK 0x1000

/* What ehca.Kernel looks for */
const char standin_banner[] = "Linux version 4.0.0-standin hvterm TRAILER!!! "
    "instantiate-rtas eHCA Infiniband Device Driver";

static char request[8192];

static void wait_a_moment(void)
{
    agent_reply('H', 0, NULL);
    sleep_before(deadline_in(10));
    agent_poll_input();
}

static inline __attribute__((always_inline)) void standin_relax(void)
{
    for (;;) {
        __asm__ volatile("1: b 1b");
    }
}

static __attribute__((noinline)) void standin_spin(void)
{
    standin_relax();
}

static __attribute__((noinline)) void standin_mistake(void)
{
    uint64_t regs[HCA_HCALL_REGS] = { 0 };

    print("the call returns %u\n", -hcall(H_QUERY_PORT, regs));
}

/* For the tests of coverage, the name makes this part of the driver. */
static __attribute__((noinline)) void ehca_work(void)
{
    __asm__ volatile("nop");
}

static void flood(unsigned chunks)
{
    static char chunk[CHUNK];

    for (unsigned i = 0; i < chunks; i++) {
        agent_poll_input();
        while (agent_paused) {
            wait_a_moment();
        }
        memset(chunk, 'a' + i % 26, sizeof(chunk));
        agent_reply('O', sizeof(chunk), chunk);
    }
}

static unsigned number(const char *text)
{
    unsigned value = 0;

    while (*text) {
        value = 10 * value + *text++ - '0';
    }
    return value;
}

static void run(const char *word, const char *text, size_t size,
                unsigned *status)
{
    if (!strcmp(word, "say")) {
        agent_put(CONSOLE, text, size);
    } else if (!strcmp(word, "echo")) {
        agent_reply('O', size, text);
    } else if (!strcmp(word, "send")) {
        agent_put(FILES, text, size);
    } else if (!strcmp(word, "exit")) {
        *status = number(text);
    } else if (!strcmp(word, "flood")) {
        flood(number(text));
    } else if (!strcmp(word, "mistake")) {
        standin_mistake();
    } else if (!strcmp(word, "work")) {
        for (unsigned i = number(text); i; i--) {
            ehca_work();
        }
    } else if (!strcmp(word, "spin")) {
        standin_spin();
    }
    while (!strcmp(word, "wait")) {
        wait_a_moment();
    }
}

static unsigned run_request(void)
{
    char *word = request, *text = NULL;
    unsigned status = 0;

    for (char *at = request; *at; at++) {
        if (*at == ' ' && !text) {
            *at = 0;
            text = at + 1;
        } else if (*at == ';') {
            *at = 0;
            run(word, text ?: at, text ? at - text : 0, &status);
            word = at + 1;
            text = NULL;
        }
    }
    return status;
}

void guest_main(uint32_t client_interface)
{
    firmware_init(client_interface);
    irq_init();
    agent_reply('R', 0, NULL);
    for (;;) {
        agent_read_request(request, sizeof(request), agent_next_byte);
        agent_reply('X', run_request(), NULL);
    }
}
