/*
 * probe: show what the driver tells its users, for docs/defects.rst
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <infiniband/verbs.h>

#define VENDOR_CLASS 0x09
#define DEPTH 6                 /* with one SGE, a small queue of 1024 bytes */
#define SPARE_PAGES 400
#define ATTEMPTS 500

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

static int open_file(const char *path, int flags)
{
    int fd = open(path, flags);

    if (fd < 0) {
        err(1, "%s", path);
    }
    return fd;
}

static void *made(void *object, const char *what)
{
    if (!object) {
        err(1, "%s", what);
    }
    return object;
}

static void open_adapter(void)
{
    struct ibv_device **list = made(ibv_get_device_list(NULL), "the adapters");

    context = made(ibv_open_device(made(list[0], "an adapter")), "a context");
    pd = made(ibv_alloc_pd(context), "a PD");
    cq = made(ibv_create_cq(context, DEPTH, NULL, NULL, 0), "a CQ");
}

/* Returns the depth of the new QP's send queue. */
static unsigned create_qp(void)
{
    struct ibv_qp_init_attr attr = {
        .send_cq = cq, .recv_cq = cq,
        .cap = { DEPTH, DEPTH, 1, 1 },
        .qp_type = IBV_QPT_RC,
    };

    made(ibv_create_qp(pd, &attr), "a QP");
    return attr.cap.max_send_wr;
}

static void show_flags(void)
{
    struct ibv_device_attr attr;

    open_adapter();
    if (ibv_query_device(context, &attr)) {
        err(1, "the adapter's attributes");
    }
    printf("device flags 0x%x\n", attr.device_cap_flags);
}

static void show_depth(void)
{
    open_adapter();
    printf("asked for %d sends, got %u\n", DEPTH, create_qp());
}

/* Port 1 sends itself a MAD with a GRH. */
static void show_grh(void)
{
    long methods[16 / sizeof(long)] = { 1 << UMAD_METHOD_GET };
    int fd = umad_open_port("ehca0", 1), length = sizeof(struct umad_packet);
    int agent = umad_register(fd, VENDOR_CLASS, 1, 0, methods);
    void *mad = made(umad_alloc(1, umad_size() + length), "a MAD");
    ib_mad_addr_t *address = umad_get_mad_addr(mad);
    umad_port_t port;

    if (agent < 0 || umad_get_port("ehca0", 1, &port)) {
        err(1, "port 1");
    }
    umad_set_addr(mad, port.base_lid, 1, 0, UMAD_QKEY);
    address->grh_present = true;
    address->hop_limit = 1;
    address->ib_gid.global.subnet_prefix = port.gid_prefix;
    address->ib_gid.global.interface_id = port.port_guid;
    *(struct umad_hdr *)umad_get_mad(mad) = (struct umad_hdr) {
        UMAD_BASE_VERSION, VENDOR_CLASS, 1, UMAD_METHOD_GET,
    };
    if (umad_send(fd, agent, mad, length, 0, 0) ||
        umad_recv(fd, mad, &length, -1) < 0) {
        err(1, "umad0");
    }
    printf("the MAD came %s a GRH\n",
           address->grh_present ? "with" : "without");
}

static void write_file(const char *path, const char *text)
{
    int fd = open_file(path, O_WRONLY);

    if (write(fd, text, strlen(text)) < 0) {
        err(1, "%s", path);
    }
    close(fd);
}

static size_t free_pages(void)
{
    struct sysinfo info;

    sysinfo(&info);
    return info.freeram * info.mem_unit / getauxval(AT_PAGESZ);
}

/* Fork a child that makes QPs until it is OOM-killed; false if it hangs. */
static bool victim_ends(int sysrq)
{
    pid_t pid = fork();

    if (pid < 0) {
        err(1, "fork");
    } else if (!pid) {
        write_file("/proc/self/oom_adj", "15");
        open_adapter();
        for (;;) {
            create_qp();
        }
    }
    while (free_pages()) {
        if (waitpid(pid, NULL, WNOHANG)) {
            return true;
        }
        usleep(10000);
    }
    /* By itself, the kernel may look for memory for minutes. */
    usleep(50000);
    if (write(sysrq, "f", 1) < 0) {
        err(1, "sysrq-trigger");
    }
    for (int i = 0; i < 300; i++) {
        if (waitpid(pid, NULL, WNOHANG)) {
            return true;
        }
        usleep(10000);
    }
    return false;
}

/*
 * A small allocation fails only for the OOM killer's victim, and only when no
 * page at all is left.  Each attempt frees one more page, so that another
 * allocation fails.
 */
static void exhaust(void)
{
    size_t page = getauxval(AT_PAGESZ), size;
    int sysrq = open_file("/proc/sysrq-trigger", O_WRONLY);
    char *ballast;

    write_file("/proc/sys/vm/min_free_kbytes", "0");
    write_file("/proc/sys/vm/overcommit_memory", "1");
    write_file("/proc/self/oom_adj", "-17");
    size = (free_pages() - SPARE_PAGES) * page;
    ballast = mmap(NULL, size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
    if (ballast == MAP_FAILED) {
        err(1, "mmap");
    }
    for (int attempt = 1; attempt <= ATTEMPTS; attempt++) {
        if (!victim_ends(sysrq)) {
            munmap(ballast, size);
            printf("attempt %d hangs\n", attempt);
            return;
        }
        size -= page;
        munmap(ballast + size, page);
    }
    errx(1, "no attempt hangs");
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "flags")) {
        show_flags();
    } else if (argc == 2 && !strcmp(argv[1], "depth")) {
        show_depth();
    } else if (argc == 2 && !strcmp(argv[1], "grh")) {
        show_grh();
    } else if (argc == 2 && !strcmp(argv[1], "exhaust")) {
        exhaust();
    } else {
        errx(2, "usage: probe flags|depth|grh|exhaust");
    }
    return 0;
}
