/*
 * Bare-metal runtime: the pSeries machine
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef MACHINE_H
#define MACHINE_H

#include "hca-hw.h"
#include "hca-io.h"

#define NORETURN __attribute__((noreturn))
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* The default timeout */
#define TIMEOUT_SECONDS 3

/* start.S */
int hcall(uint64_t opcode, uint64_t regs[HCA_HCALL_REGS]);
int call_32bit(uint32_t r3, uint32_t r4, uint32_t entry);

/* Sleep until an interrupt has been handled, or for @ticks of the timebase. */
void cpu_sleep(uint32_t ticks);

void on_external(void);
void on_decrementer(void);
void on_unexpected(void);

/* Called by start.S */
NORETURN void guest_main(uint32_t client_interface);
void irq_dispatch(void);
NORETURN void unexpected_exception(uint64_t vector, uint64_t pc);

/* string.c; the compiler calls these too. */
void *memset(void *to, int byte, size_t len);
void *memcpy(void *to, const void *from, size_t len);
int strcmp(const char *a, const char *b);

/* console.c.  The formats are %s, %u and %x, with a 0-padded width and l. */
PRINTF_LIKE void print(const char *format, ...);

/* Print the cause, and end the guest so that QEMU exits with status 1. */
PRINTF_LIKE NORETURN void fail(const char *format, ...);

/* Fail unless @status is H_SUCCESS.  @what completes "cannot ...". */
void check(int status, const char *what);

/* firmware.c */
typedef struct AdapterNode {
    uint64_t handle;
    char location[80];
} AdapterNode;

void firmware_init(uint32_t client_interface);

/* Describes the first @max adapters, and returns how many there are. */
unsigned firmware_find_adapters(AdapterNode *nodes, unsigned max);

uint32_t firmware_timebase_hz(void);

/* The number that follows @prefix in a word of the command line, or 0. */
unsigned firmware_argument(const char *prefix);

/* RTAS still works after irq_init() has overwritten Open Firmware. */
bool rtas_set_irq(uint32_t source, uint8_t priority);
NORETURN void rtas_power_off(void);
NORETURN void rtas_terminate(const char *message);
/* With -action panic=pause, this returns when the machine is continued. */
void rtas_report_panic(const char *message);

/* irq.c */
typedef struct Irq Irq;
struct Irq {
    uint32_t source;
    bool pending;
    unsigned count;
    Irq *next;
};

void irq_init(void);
void irq_request(Irq *irq, uint32_t source);
void irq_release(Irq *irq);

/* The timebase as it will be in @ms, and in TIMEOUT_SECONDS. */
uint64_t deadline_in(unsigned ms);
uint64_t new_deadline(void);
bool has_passed(uint64_t deadline);

/* Sleep once; false if @deadline has passed. */
bool sleep_before(uint64_t deadline);

/* Sleep until @irq has come since the last such wait; false at @deadline. */
bool irq_wait(Irq *irq, uint64_t deadline);

/* io.c */
extern HcaIo machine_io;

#endif
