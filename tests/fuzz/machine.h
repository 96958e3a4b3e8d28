/*
 * eHCA fuzzers: a pSeries machine in this process, with no CPU running
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FUZZ_MACHINE_H
#define FUZZ_MACHINE_H

#include "hw/rdma/ehca/device.h"
#include "hw/rdma/ehca/eq.h"
#include "hw/rdma/ehca/table.h"
#include "hw/rdma/debug/debug.h"
#include "hca-io.h"
#include "fuzz.h"
#include "stream.h"

/* machine.c */
extern EhcaState *adapter;
extern HcaIo machine_io;

void machine_start(const char *program, const char *devices);
Object *machine_device(const char *id);
/* Let PCI devices reach a page. */
void machine_map_dma(uint64_t bus_address, uint64_t address);
/* Let time pass, but only for so many timers: retries may have no end. */
void machine_wait(int64_t ns);
/* Renew the allowance of timers, and forget the effect of spoil_hcall(). */
void machine_rewind(void);
/* Lift that allowance until the next machine_rewind(). */
void machine_allow_timers(void);
/* Have a later hcall made with @value in, or with @flip xored into, r@reg. */
void spoil_hcall(unsigned skip, unsigned reg, uint64_t value, bool flip);

/* ram.c */
#define RAM_BYTES   (256 * MiB)

typedef struct Heap Heap;

void ram_init(void);
/* Start with empty memory, which ram_keep() then saves in the result. */
Heap *ram_new_heap(void);
void ram_use(Heap *heap);
uint64_t ram_alloc(HcaIo *io, uint64_t size, uint32_t align);
void ram_read(HcaIo *io, uint64_t addr, void *buf, size_t len);
void ram_write(HcaIo *io, uint64_t addr, const void *buf, size_t len);
/* Allow the adapter to write to this range. */
void ram_open(uint64_t addr, size_t len);
void ram_keep(void);
/* Restore the saved RAM.  With @guard, first check what has changed. */
void ram_restore(bool guard);

/* fields.c: whether to take the short cut through VMStateDescriptions */
extern bool fields_in_bulk;

/* state.c: the adapter, the fabric, their interrupt sources and the clock */
typedef struct State State;

void state_init(void);
State *state_save(void);
Stream *state_stream(State *state);
/* Reset and load, as loadvm does; false if the stream is refused. */
bool state_load(State *state);
/* The same for a state that must load, which @what names in the finding */
void state_restore(State *state, const char *what);
void state_free(State *state);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(State, state_free);

/* After a refusal: the adapter is empty, but the machine has its sources. */
void forget_irqs(void);

/* Check that fields.c saves what QEMU would, and then leave it in use. */
void state_check_bulk(void);
/* Save and load, check that the state is the same, and go on from there. */
void step_migrate(Input *in);
/* Reset the adapter, and check that it holds nothing. */
void step_reset(Input *in);

#endif
