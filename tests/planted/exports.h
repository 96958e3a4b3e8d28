/*
 * What the toy kernel offers to its module
 *
 * A function that has the name of one in Linux also has its arguments, unless a
 * comment says otherwise.  There is one CPU and one task.  An interrupt can
 * come between any two of that task's instructions.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef EXPORTS_H
#define EXPORTS_H

#include "hca-io.h"

#define KERNEL_RELEASE "4.4.0-planted"
#define PAGE_SIZE 4096
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

enum {
    EIO = 5,
    ENOMEM = 12,
    EBUSY = 16,
    ENODEV = 19,
    EINVAL = 22,
    ENOSPC = 28,
    ENETDOWN = 100,
    ETIMEDOUT = 110,
};

/* From the bare-metal runtime; machine.h describes them. */
int hcall(uint64_t opcode, uint64_t regs[HCA_HCALL_REGS]);
void *memset(void *to, int byte, size_t len);
void *memcpy(void *to, const void *from, size_t len);
__attribute__((format(printf, 1, 2))) void print(const char *format, ...);

/* Trouble */

__attribute__((noreturn)) void report_bug(const char *file, unsigned line);

#define BUG_ON(condition) \
    ((condition) ? report_bug(__FILE_NAME__, __LINE__) : (void)0)

/* Memory.  Every address, those of vmalloc() too, is also a physical one. */

enum { GFP_ATOMIC = 0, GFP_KERNEL = 1, GFP_ZERO = 2 };

typedef struct KmemCache KmemCache;

void *__kmalloc(size_t size, unsigned flags);
void kfree(const void *object);

/* This takes no alignment, flags or constructor. */
KmemCache *kmem_cache_create(const char *name, size_t size);
void kmem_cache_destroy(KmemCache *cache);
void *kmem_cache_alloc(KmemCache *cache, unsigned flags);
void kmem_cache_free(KmemCache *cache, void *object);

unsigned long get_zeroed_page(unsigned flags);
void free_pages(unsigned long address, unsigned order);
void *vmalloc(size_t size);
void vfree(const void *address);

/* The adapter's registers, by their physical addresses */
uint64_t readq(uint64_t address);
void writeq(uint64_t value, uint64_t address);

/* IDs */

typedef struct Idr {
    void *slots[16];
} Idr;

int idr_alloc(Idr *idr, void *pointer, int start, int end, unsigned flags);
void *idr_find(Idr *idr, int id);
void idr_remove(Idr *idr, int id);

/* Waiting.  Zeroed memory is an unlocked mutex or a pending completion. */

typedef struct Mutex {
    bool locked;
} Mutex;

typedef struct Completion {
    bool done;
} Completion;

void udelay(unsigned us);
void msleep(unsigned ms);
void mutex_lock(Mutex *mutex);
void mutex_unlock(Mutex *mutex);
void complete(Completion *completion);

/* Returns false if @ms have passed. */
bool wait_for_completion_timeout(Completion *completion, unsigned ms);

/* Interrupts.  These take no flags and no name. */

int request_irq(uint32_t source, void (*handler)(void *data), void *data);
void free_irq(uint32_t source);

/* The first adapter, and its driver */

typedef struct Workload {
    const char *name;           /* as a shell command */
    int (*run)(void *device);   /* returns 0 or a negative errno */
} Workload;

typedef struct Driver {
    int (*probe)(uint64_t handle, void **device);
    void (*remove)(void *device);
    bool (*port_is_active)(void *device);
    const Workload *workloads;  /* up to one with no name */
} Driver;

/* As in Linux, a probe that fails leaves the driver registered. */
void ibmebus_register_driver(const Driver *driver);
void ibmebus_unregister_driver(void);

/* The module */

typedef struct ListHead ListHead;
struct ListHead {
    ListHead *next, *previous;
};

/* hw/rdma/debug/linux-modules.c reads the members up to the sizes. */
typedef struct Module {
    uint64_t state;
    ListHead list;
    char name[56];
    void *module_init, *module_core;
    uint32_t init_size, core_size, init_text_size, core_text_size;
    int (*init)(void);
    void (*exit)(void);
} Module;

typedef struct ModuleParam {
    const char *name;
    int *value;
} ModuleParam;

#define IN_SECTION(name) __attribute__((used, section(name)))

/* @text has strings of the form NAME=VALUE, with a NUL between them. */
#define MODULE_INFO(id, text) \
    static const char modinfo_##id[] IN_SECTION(".modinfo") = text

#define THIS_MODULE_SECTION ".gnu.linkonce.this_module"
#define THIS_MODULE __this_module IN_SECTION(THIS_MODULE_SECTION)

/* Offer a variable of type int as a parameter, and describe it for modinfo. */
#define MODULE_PARAM(name) \
    static const ModuleParam param_##name IN_SECTION("__param") = {#name, &name}
#define MODULE_PARAM_DESC(name, text) \
    MODULE_INFO(name, "parm=" #name ":" text "\0parmtype=" #name ":int")

#endif
