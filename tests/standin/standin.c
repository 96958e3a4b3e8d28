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

#include "hca.h"
#include "machine.h"

#define GET_TERM_CHAR   0x54
#define PUT_TERM_CHAR   0x58
#define CHUNK           0x1000

enum { CONSOLE = 0x30000000, AGENT = 0x30001000, FILES = 0x30002000 };

/* What ehca.Kernel looks for */
const char standin_banner[] = "Linux version 4.0.0-standin hvterm TRAILER!!! "
    "instantiate-rtas eHCA Infiniband Device Driver";

static char request[8192];
static bool paused;

static void put(uint32_t terminal, const char *data, size_t size)
{
    for (size_t at = 0; at < size; at += 16) {
        uint64_t regs[HCA_HCALL_REGS] = { terminal };

        regs[1] = size - at < 16 ? size - at : 16;
        memcpy(&regs[2], data + at, regs[1]);
        hcall(PUT_TERM_CHAR, regs);
    }
}

static void reply(char letter, unsigned number, const char *data)
{
    char header[5] = { letter };

    for (int i = 0; i < 4; i++) {
        header[4 - i] = "0123456789abcdef"[number >> 4 * i & 15];
    }
    put(AGENT, header, sizeof(header));
    put(AGENT, data, data ? number : 0);
}

/* The agent's next byte, or 0.  This also serves the end of a run. */
static char poll_input(void)
{
    static char buffer[16];
    static unsigned next, count;
    uint64_t files[HCA_HCALL_REGS] = { FILES };

    if (next == count) {
        uint64_t regs[HCA_HCALL_REGS] = { AGENT };

        next = 0;
        count = hcall(GET_TERM_CHAR, regs) ? 0 : regs[0];
        memcpy(buffer, &regs[1], sizeof(buffer));
    }
    if (!hcall(GET_TERM_CHAR, files) && files[0]) {
        put(FILES, "\n:done\n", 7);
    }
    if (next == count) {
        return 0;
    }
    if (buffer[next] == '-' || buffer[next] == '+') {
        paused = buffer[next++] == '-';
        print(paused ? "paused\n" : "resumed\n");
        return 0;
    }
    return buffer[next++];
}

static void wait_a_moment(void)
{
    reply('H', 0, NULL);
    sleep_before(deadline_in(10));
    poll_input();
}

static void read_request(void)
{
    size_t digits = 0;
    char c;

    memset(request, 0, sizeof(request));
    while ((c = poll_input()) != '\n') {
        if (!c) {
            sleep_before(deadline_in(1));
        } else if (digits < 2 * (sizeof(request) - 1)) {
            request[digits / 2] = request[digits / 2] << 4 |
                                  (c <= '9' ? c - '0' : c - 'a' + 10);
            digits++;
        }
    }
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
        poll_input();
        while (paused) {
            wait_a_moment();
        }
        memset(chunk, 'a' + i % 26, sizeof(chunk));
        reply('O', sizeof(chunk), chunk);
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
        put(CONSOLE, text, size);
    } else if (!strcmp(word, "echo")) {
        reply('O', size, text);
    } else if (!strcmp(word, "send")) {
        put(FILES, text, size);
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
    reply('R', 0, NULL);
    for (;;) {
        read_request();
        reply('X', run_request(), NULL);
    }
}
