/*
 * eHCA fuzzers: starting the machine, its clock, hcalls and registers
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/units.h"
#include "exec/address-spaces.h"
#include "hw/ppc/spapr.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-misc.h"
#include "system/system.h"
#include "machine.h"
#include "medium.h"

#define TIMERS_PER_WAIT     48
#define TIMERS_PER_INPUT    400
/* Faults can keep hca_handle_port_events() querying a port for ever. */
#define HCALLS_PER_INPUT    10000
#define WAIT_ROUNDS         16

EhcaState *adapter;

static unsigned timers_left, hcalls_left = HCALLS_PER_INPUT;
static struct rcu_head *retired;

static struct {
    unsigned countdown;     /* 0 if no call is to be spoiled */
    unsigned reg;
    uint64_t value;
    bool flip;
} spoiler;

void machine_wait(int64_t ns)
{
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL), end = now + ns;

    medium_flush();
    for (int i = 0; i < TIMERS_PER_WAIT && timers_left && now < end; i++) {
        int64_t next = qemu_clock_deadline_ns_all(QEMU_CLOCK_VIRTUAL,
                                                  QEMU_TIMER_ATTR_ALL);

        next = qemu_soonest_timeout(end - now, next);
        now = qemu_clock_advance_virtual_time(now + MAX(next, 1));
        timers_left--;
        medium_flush();
    }
}

/*
 * QEMU's RCU thread would wait for ever for the BQL, and the old memory maps
 * would pile up.  They are freed between inputs instead.
 */
WRAP(call_rcu1);
void __wrap_call_rcu1(struct rcu_head *head, RCUCBFunc *func)
{
    *head = (struct rcu_head) { retired, func };
    retired = head;
}

/* QEMU's call_rcu() casts its function to another type. */
UNCHECKED void machine_rewind(void)
{
    while (retired) {
        struct rcu_head *head = retired;

        retired = head->next;
        head->func(head);
    }
    timers_left = TIMERS_PER_INPUT;
    hcalls_left = HCALLS_PER_INPUT;
    spoiler.countdown = 0;
}

void machine_allow_timers(void)
{
    timers_left = UINT_MAX;
}

void spoil_hcall(unsigned skip, unsigned reg, uint64_t value, bool flip)
{
    spoiler = (typeof(spoiler)) { skip + 1, reg, value, flip };
}

static int io_hcall(HcaIo *io, uint64_t opcode, uint64_t regs[HCA_HCALL_REGS])
{
    if (!hcalls_left) {
        return H_HARDWARE;
    }
    hcalls_left--;
    if (spoiler.countdown && !--spoiler.countdown) {
        uint64_t *reg = &regs[spoiler.reg - 4];

        *reg = spoiler.value ^ (spoiler.flip ? *reg : 0);
    }
    return spapr_hypercall(POWERPC_CPU(first_cpu), opcode, regs);
}

/* A fault can make the adapter name any address, even another device's. */
static bool is_register(uint64_t addr)
{
    return addr - adapter->registers.addr <=
           memory_region_size(&adapter->registers) - sizeof(uint64_t);
}

static uint64_t io_reg_read(HcaIo *io, uint64_t addr)
{
    return is_register(addr) ? ldq_be_phys(&address_space_memory, addr) : 0;
}

static void io_reg_write(HcaIo *io, uint64_t addr, uint64_t value)
{
    if (is_register(addr)) {
        stq_be_phys(&address_space_memory, addr, value);
    }
}

/* Memory is not used twice within an input. */
static void io_free(HcaIo *io, uint64_t addr, uint64_t size)
{
}

static bool io_wait(HcaIo *io, unsigned round)
{
    if (round >= WAIT_ROUNDS) {
        return false;
    }
    machine_wait((int64_t)SCALE_MS << round);
    return true;
}

HcaIo machine_io = {
    .read = ram_read,
    .write = ram_write,
    .reg_read = io_reg_read,
    .reg_write = io_reg_write,
    .hcall = io_hcall,
    .alloc = ram_alloc,
    .free = io_free,
    .wait = io_wait,
};

void machine_map_dma(uint64_t bus_address, uint64_t address)
{
    uint64_t regs[HCA_HCALL_REGS] = { SPAPR_PCI_LIOBN(0, 0), bus_address,
                                      address | IOMMU_RW };
    int status = io_hcall(&machine_io, H_PUT_TCE, regs);

    g_assert_cmpint(status, ==, 0);
}

Object *machine_device(const char *id)
{
    return object_resolve_path_component(machine_get_container("peripheral"),
                                         id);
}

void machine_start(const char *program, const char *devices)
{
    g_autofree char *quoted = g_shell_quote(program);
    g_autofree char *pid = g_strdup_printf("%d", getpid());
    g_auto(GStrv) parts = g_strsplit(devices, "@PID@", 0);
    g_autofree char *options = g_strjoinv(pid, parts);
    g_autofree char *line = g_strdup_printf(
        "%s -M pseries,x-vof=on,ic-mode=xics -accel qtest -m %" PRId64 "B "
        "-nodefaults -display none -seed 1 -preconfig %s",
        quoted, RAM_BYTES, options);
    static char **argv;     /* QEMU keeps pointers into the arguments */
    sigset_t alarm_signal;
    int argc;

    if (!g_shell_parse_argv(line, &argc, &argv, NULL)) {
        fail("cannot split '%s'", line);
    }
    /* qemu_init() stops before it makes the devices, which need our netdevs. */
    qemu_init(argc, argv);
    medium_init();
    qmp_x_exit_preconfig(&error_fatal);

    /* QEMU's signal handlers only notify the main loop, and none runs here. */
    signal(SIGINT, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    /* The main loop would read SIGALRM, by which libFuzzer notices a hang. */
    sigemptyset(&alarm_signal);
    sigaddset(&alarm_signal, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarm_signal, NULL);

    adapter = ehca_adapter(0);
    /* A cable on a stream waits for a first sign of its socket. */
    medium_rewind();
    ram_init();
    state_init();
}
