/*
 * eHCA fuzzers: a kernel's stack, modules and calls, on a CPU that never runs
 *
 * The steps write the registers and the memory that a ppc64 Linux would have,
 * and call the helper that TCG would call at a hooked address.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/exec-all.h"
#include "exec/tb-flush.h"
#include "helper_regs.h"
#include "hw/rdma/debug/guest.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-infiniband.h"
#include "qemu/main-loop.h"
#include "qemu/memfd.h"
#include "qemu/units.h"
#include "system/reset.h"
#include "system/tcg.h"
#include "kernel.h"
#include "machine.h"

#define HELPER_H "hw/rdma/debug/calls-helper.h.inc"
#include "exec/helper-proto.h.inc"

/* Without translation, the CPU ignores the top bits of an address. */
#define KERNEL_BASE     0xc000000000000000ULL
#define TEXT            (KERNEL_BASE + 0x10000)
#define FUNCTION_SIZE   0x100

#define MODULES         3
#define PAGE            (4 * KiB)
/* Offsets in a module's page, which has its code and then its struct module */
enum { NODE = 0x800, NAME = NODE + 16, CORE = NODE + 0x100, END = CORE + 24 };

static const char *const kernel_functions[] = {
    "__kmalloc", "kmem_cache_alloc_noprof", "alloc_pages", "idr_alloc", "kfree",
    "kmem_cache_free", "kvfree_call_rcu", "schedule", "do_exit", "start",
};
static const char module_symbols[] =
    "[driver] driver\n0 probe\n100 post\n200\n[other]\n0 helper\n100\n";

/* Physical addresses */
static uint64_t list, stack, modules;
static GArray *reset_handlers;
static bool is_hooking;

/* There is no translated code, and no thread to give work to. */
WRAP(tb_invalidate_phys_range);
void __wrap_tb_invalidate_phys_range(tb_page_addr_t first, tb_page_addr_t last)
{
}

WRAP(async_safe_run_on_cpu);
void __wrap_async_safe_run_on_cpu(CPUState *cs, run_on_cpu_func func,
                                  run_on_cpu_data data)
{
}

WRAP(async_run_on_cpu);
void __wrap_async_run_on_cpu(CPUState *cs, run_on_cpu_func func,
                             run_on_cpu_data data)
{
}

WRAP(run_on_cpu);
void __wrap_run_on_cpu(CPUState *cs, run_on_cpu_func func, run_on_cpu_data data)
{
    func(cs, data);
}

/* The hooks forget their calls and allocations only at a machine's reset. */
WRAP(qemu_register_reset);
void __wrap_qemu_register_reset(QEMUResetHandler *func, void *opaque)
{
    if (is_hooking) {
        g_array_append_val(reset_handlers, func);
    } else {
        REAL(qemu_register_reset)(func, opaque);
    }
}

void kernel_init(void)
{
    int fd = qemu_memfd_create("symbols", 0, false, 0, 0, &error_abort);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    uint64_t address = TEXT;

    for (size_t i = 0; i < ARRAY_SIZE(kernel_functions); i++) {
        dprintf(fd, "%" PRIx64 " %s\n", address, kernel_functions[i]);
        address += FUNCTION_SIZE;
    }
    dprintf(fd, "%" PRIx64 "\n%s", address, module_symbols);
    ib_symbols_set_file(path);

    tcg_allowed = true;
    reset_handlers = g_array_new(false, false, sizeof(QEMUResetHandler *));
    is_hooking = true;
    qmp_x_ib_watch_linux(true, true, &error_abort);
    is_hooking = false;
    close(fd);
}

static void put_word(uint64_t address, uint64_t value)
{
    stq_be_p(&value, value);
    ram_write(NULL, address & ~KERNEL_BASE, &value, sizeof(value));
}

static uint64_t module_page(unsigned index)
{
    return KERNEL_BASE + modules + index * PAGE;
}

/* The list has the modules whose bits are set. */
static void link_modules(unsigned bits)
{
    uint64_t last = KERNEL_BASE + list;

    for (unsigned i = 0; i < MODULES; i++) {
        if (bits >> i & 1) {
            put_word(last, module_page(i) + NODE);
            last = module_page(i) + NODE;
        }
    }
    put_word(last, KERNEL_BASE + list);
}

static IbLinuxModules *watched(void)
{
    return &adapter->hca.node.hooks.debug->modules;
}

static void set_msr(target_ulong msr)
{
    cpu_env(first_cpu)->msr = msr;
    hreg_compute_hflags(cpu_env(first_cpu));
}

void kernel_begin(void)
{
    static const char names[MODULES][8] = { "driver", "other", "unknown" };
    CPUPPCState *env = cpu_env(first_cpu);

    list = ram_alloc(NULL, PAGE, PAGE);
    modules = ram_alloc(NULL, MODULES * PAGE, PAGE);
    stack = ram_alloc(NULL, PAGE, PAGE);
    for (unsigned i = 0; i < MODULES; i++) {
        ram_write(NULL, modules + i * PAGE + NAME, names[i], sizeof(*names));
        put_word(module_page(i) + CORE, module_page(i));
        put_word(module_page(i) + CORE + 8, PAGE);
    }
    link_modules(3);
    watched()->list = KERNEL_BASE + list;

    set_msr(R_MSR_SF_MASK);
    env->nip = module_page(0) + 0x14;
    env->lr = 0;
    env->gpr[1] = KERNEL_BASE + stack + PAGE - 32;
    first_cpu->exception_index = POWERPC_EXCP_SYSCALL;
    /* An address in no translated code */
    first_cpu->mem_io_pc = 1;
    first_cpu->running = true;
    current_cpu = first_cpu;
}

void kernel_end(void)
{
    set_msr(R_MSR_SF_MASK);
    link_modules(0);
    watched()->digest = 0;
    ib_linux_modules_watch(watched(), first_cpu);
    for (unsigned i = 0; i < reset_handlers->len; i++) {
        g_array_index(reset_handlers, QEMUResetHandler *, i)(NULL);
    }
    first_cpu->running = false;
    current_cpu = NULL;
}

/* There are few of them, since each that is returned to stays hooked. */
static uint64_t any_code(Input *in)
{
    unsigned place = below(in, 8), offset = 4 * ((take(in, 1) + in->round) % 8);

    return offset + (place < 6 ? module_page(place / 2) + place % 2 * 0x100 :
                     TEXT + FUNCTION_SIZE * below(in, 12));
}

static uint64_t any_address(Input *in)
{
    switch (below(in, 4)) {
    case 0:
        return KERNEL_BASE + stack + 8 * below(in, PAGE / 8);
    case 1:
        return module_page(below(in, MODULES)) + ONE_OF(in, NODE, 0, END);
    case 2:
        return around(in, ONE_OF(in, 0, RAM_BYTES, adapter->registers.addr,
                                 list, PAGE, BIT_ULL(32)));
    default:
        return take(in, 8);
    }
}

void step_module(Input *in)
{
    uint64_t page = module_page(below(in, MODULES));

    if (below(in, 2)) {
        link_modules(take(in, 1));
        return;
    }
    page += ONE_OF(in, NODE, NAME, NAME + 48, CORE - 8, CORE, CORE + 8,
                   CORE + 16);
    put_word(page, any_address(in));
    /* A list that circles is walked up to its limit, at every hcall. */
    if (page % PAGE == NODE) {
        step_kernel_query(in);
        link_modules(3);
        charge_steps(100);
    }
}

/* Enter a function, or overwrite a word of the stack. */
void step_frame(Input *in)
{
    CPUPPCState *env = cpu_env(first_cpu);

    if (rarely(in)) {
        uint64_t at = env->gpr[1] + 4 * below(in, 32);

        put_word(at, any_address(in));
        return;
    }
    put_word(env->gpr[1] + 16, env->lr);
    put_word(env->gpr[1] - 32, env->gpr[1]);
    env->gpr[1] -= 32;
    env->lr = env->nip;
    env->nip = any_code(in);
}

void step_cpu(Input *in)
{
    CPUPPCState *env = cpu_env(first_cpu);

    switch (below(in, 4)) {
    case 0:
        env->gpr[1] = any_address(in);
        break;
    case 1:
        first_cpu->exception_index = ONE_OF(in, -1, POWERPC_EXCP_SYSCALL, 0);
        break;
    default:
        set_msr(env->msr ^ ONE_OF(in, R_MSR_SF_MASK, R_MSR_LE_MASK,
                                  R_MSR_PR_MASK, R_MSR_DR_MASK));
    }
}

/* A call that is failed leaves the helper by a jump. */
static void reach(uint64_t pc)
{
    bql_unlock();
    if (!sigsetjmp(first_cpu->jmp_env, 0)) {
        helper_ib_call_hook(cpu_env(first_cpu), pc);
    }
    bql_lock();
}

void step_kernel_call(Input *in)
{
    CPUPPCState *env = cpu_env(first_cpu);
    uint64_t object = KERNEL_BASE + 64 * (below(in, 8) + in->round);
    uint64_t caller = env->lr = any_code(in);

    env->gpr[3] = object;
    env->gpr[4] = ONE_OF(in, object, 0, 64);
    reach(TEXT + FUNCTION_SIZE * below(in, ARRAY_SIZE(kernel_functions)));
    if (!rarely(in)) {
        env->gpr[3] = rarely(in) ? 16 : object;
        reach(caller);
    }
}

void step_kernel_query(Input *in)
{
    qapi_free_IbLinuxInfo(qmp_x_query_ib_linux(&error_abort));
    charge_steps(10);
}
