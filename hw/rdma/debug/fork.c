/*
 * Snapshots by fork(): -device ib-fork-monitor, and the command x-ib-fork
 *
 * The copy has all of the machine's state, and the translated code too.  So it
 * starts in milliseconds, and goes on exactly as its parent would.  fork()
 * copies only the calling thread, and so QEMU may have only threads that can be
 * started again: the round-robin one of the vCPUs, and RCU's.  Any other QMP
 * monitor would have a thread of its own.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/sysmacros.h>
#include "accel/tcg/tcg-accel-ops-rr.h"
#include "chardev/char.h"
#include "exec/cpu-common.h"
#include "hw/core/cpu.h"
#include "hw/qdev-properties.h"
#include "monitor/monitor.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-infiniband.h"
#include "qemu/cutils.h"
#include "qemu/error-report.h"
#include "qemu/main-loop.h"
#include "qemu/rcu.h"
#include "system/cpu-timers.h"
#include "system/runstate.h"

/* The main thread, that of the vCPUs, and RCU's */
#define THREADS 3

#define TYPE_IB_FORK_MONITOR "ib-fork-monitor"
OBJECT_DECLARE_SIMPLE_TYPE(IbForkMonitor, IB_FORK_MONITOR)

struct IbForkMonitor {
    DeviceState parent_obj;

    char *chardev;
};

/* A file of the parent's, and the descriptor of the child's */
typedef struct IbSwap {
    struct stat old;
    int fd;
} IbSwap;

static GArray *ib_fork_numbers_in(const char *folder)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    GArray *numbers = g_array_new(false, false, sizeof(int));
    const char *name;
    int number;

    while (dir && (name = g_dir_read_name(dir))) {
        if (!qemu_strtoi(name, NULL, 10, &number)) {
            g_array_append_val(numbers, number);
        }
    }
    return numbers;
}

static void ib_swap_clear(void *swap)
{
    close(((IbSwap *)swap)->fd);
}

static bool ib_fork_open(IbForkFileList *files, GArray *swaps, Error **errp)
{
    for (; files; files = files->next) {
        const IbForkFile *file = files->value;
        IbSwap swap;

        if (stat(file->parent, &swap.old)) {
            error_setg_file_open(errp, errno, file->parent);
            return false;
        }
        swap.fd = qemu_open(file->child, O_RDWR, errp);
        if (swap.fd < 0) {
            return false;
        }
        g_array_append_val(swaps, swap);
    }
    return true;
}

static int ib_fork_find(const GArray *swaps, dev_t device, ino_t inode)
{
    for (unsigned i = 0; i < swaps->len; i++) {
        const IbSwap *swap = &g_array_index(swaps, IbSwap, i);

        if (swap->old.st_dev == device && swap->old.st_ino == inode) {
            return swap->fd;
        }
    }
    return -1;
}

static void ib_fork_check(bool done)
{
    if (!done) {
        error_report("x-ib-fork: cannot set the copy up: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    }
}

/* With a shared eventfd, one process would take the other's wake-ups. */
static void ib_fork_swap_descriptors(const GArray *swaps)
{
    g_autoptr(GArray) fds = ib_fork_numbers_in("/proc/self/fd");

    for (unsigned i = 0; i < fds->len; i++) {
        int fd = g_array_index(fds, int, i), own;
        g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
        g_autofree char *target = g_file_read_link(path, NULL);
        struct stat info;

        if (!g_strcmp0(target, "anon_inode:[eventfd]")) {
            own = eventfd(1, EFD_NONBLOCK);
            ib_fork_check(dup2(own, fd) >= 0);
            close(own);
        } else if (!fstat(fd, &info)) {
            own = ib_fork_find(swaps, info.st_dev, info.st_ino);
            ib_fork_check(own < 0 || (!fcntl(own, F_SETFL, fcntl(fd, F_GETFL))
                                      && dup2(own, fd) >= 0));
        }
    }
}

static void ib_fork_swap_mappings(const GArray *swaps)
{
    g_autofree char *text = NULL;
    g_auto(GStrv) lines = NULL;

    ib_fork_check(g_file_get_contents("/proc/self/maps", &text, NULL, NULL));
    lines = g_strsplit(text, "\n", 0);
    for (char **line = lines; *line; line++) {
        uintptr_t start, end;
        uint64_t offset, inode;
        unsigned major, minor;
        int own;

        if (sscanf(*line, "%" SCNxPTR "-%" SCNxPTR " rw-s %" SCNx64 " %x:%x %"
                   SCNu64, &start, &end, &offset, &major, &minor,
                   &inode) != 6) {
            continue;
        }
        own = ib_fork_find(swaps, makedev(major, minor), inode);
        ib_fork_check(own < 0 ||
                      mmap((void *)start, end - start, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_FIXED, own, offset) != MAP_FAILED);
    }
}

/* The thread would miss any work that came before its first wait. */
static void ib_fork_restart_vcpus(void)
{
    first_cpu->created = false;
    rr_restart_vcpu_thread();
    while (!first_cpu->created) {
        bql_unlock();
        g_usleep(20);
        bql_lock();
    }
}

static int ib_fork_share_ram(RAMBlock *block, void *opaque)
{
    return qemu_ram_is_shared(block) ||
           madvise(qemu_ram_get_host_addr(block),
                   qemu_ram_get_max_length(block), MADV_DOFORK);
}

static bool ib_fork_is_possible(Error **errp)
{
    g_autoptr(GArray) threads = ib_fork_numbers_in("/proc/self/task");

    if (runstate_is_running() || !icount_enabled()) {
        error_setg(errp, "only a paused machine under -icount can be forked");
    } else if (threads->len != THREADS) {
        error_setg(errp, "a copy would lack QEMU's other threads, such as "
                   "those of a disk or a monitor");
    } else if (qemu_ram_foreach_block(ib_fork_share_ram, NULL)) {
        error_setg(errp, "a copy would share the guest's memory");
    } else {
        return true;
    }
    return false;
}

IbForkInfo *qmp_x_ib_fork(IbForkFileList *files, Error **errp)
{
    g_autoptr(GArray) swaps = g_array_new(false, false, sizeof(IbSwap));
    pid_t parent = getpid(), pid;

    g_array_set_clear_func(swaps, ib_swap_clear);
    if (!ib_fork_is_possible(errp) || !ib_fork_open(files, swaps, errp)) {
        return NULL;
    }
    /* Nobody waits for the copies. */
    signal(SIGCHLD, SIG_IGN);
    rcu_enable_atfork();
    pid = fork();
    rcu_disable_atfork();
    if (pid < 0) {
        error_setg_errno(errp, errno, "cannot fork");
        return NULL;
    }
    if (!pid) {
        ib_fork_check(!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == parent);
        ib_fork_swap_descriptors(swaps);
        ib_fork_swap_mappings(swaps);
        ib_fork_restart_vcpus();
    }
    return g_memdup2(&(IbForkInfo) { .pid = pid }, sizeof(IbForkInfo));
}

static void ib_fork_monitor_realize(DeviceState *dev, Error **errp)
{
    IbForkMonitor *s = IB_FORK_MONITOR(dev);
    Chardev *chardev = s->chardev ? qemu_chr_find(s->chardev) : NULL;

    if (!chardev) {
        error_setg(errp, "'chardev' must name a chardev");
        return;
    }
    /* Without this feature, a monitor stays on the main thread. */
    clear_bit(QEMU_CHAR_FEATURE_GCONTEXT, chardev->features);
    monitor_init_qmp(chardev, false, errp);
}

static const Property ib_fork_monitor_properties[] = {
    DEFINE_PROP_STRING("chardev", IbForkMonitor, chardev),
};

static void ib_fork_monitor_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "QMP monitor that lives on in the copies of x-ib-fork";
    dc->realize = ib_fork_monitor_realize;
    dc->hotpluggable = false;
    device_class_set_props(dc, ib_fork_monitor_properties);
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
}

static const TypeInfo ib_fork_types[] = {
    {
        .name = TYPE_IB_FORK_MONITOR,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(IbForkMonitor),
        .class_init = ib_fork_monitor_class_init,
    },
};

DEFINE_TYPES(ib_fork_types)
