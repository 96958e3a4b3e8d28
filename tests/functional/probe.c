/*
 * probe: show what the driver tells its users, for docs/defects.rst
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include <arpa/inet.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_mad.h>
#include <rdma/ib_user_verbs.h>

#define PORT "/sys/class/infiniband/ehca0/ports/1/"
#define VENDOR_CLASS 0x09
#define METHOD_GET 0x01
#define DEPTH 6                 /* with one SGE, a small queue of 1024 bytes */
#define SPARE_PAGES 400
#define ATTEMPTS 500

static int verbs;
static struct ib_uverbs_create_qp qp_request = {
    .max_send_wr = DEPTH, .max_recv_wr = DEPTH,
    .max_send_sge = 1, .max_recv_sge = 1,
    .qp_type = IB_UVERBS_QPT_RC,
};

/* The last answer, with room for the driver's part */
static union {
    struct ib_uverbs_query_device_resp device;
    struct ib_uverbs_alloc_pd_resp pd;
    struct ib_uverbs_create_cq_resp cq;
    struct ib_uverbs_create_qp_resp qp;
    char room[512];
} answer;

/* A request starts with the address for its answer. */
static void ask(uint32_t code, const void *request, size_t size)
{
    struct {
        struct ib_uverbs_cmd_hdr header;
        uint64_t words[16];
    } in = { { code, (sizeof(in.header) + size) / 4, sizeof(answer) / 4 } };

    memcpy(in.words, request, size);
    in.words[0] = (uintptr_t)&answer;
    if (write(verbs, &in, sizeof(in.header) + size) < 0) {
        err(1, "uverbs command %u", code);
    }
}

#define ASK(name, request) \
    ask(IB_USER_VERBS_CMD_##name, &request, sizeof(request))

static int open_file(const char *path, int flags)
{
    int fd = open(path, flags);

    if (fd < 0) {
        err(1, "%s", path);
    }
    return fd;
}

/* Valid until the next call */
static const char *first_line(const char *path)
{
    static char line[80];
    int fd = open_file(path, O_RDONLY);

    memset(line, 0, sizeof(line));
    if (read(fd, line, sizeof(line) - 1) < 0) {
        err(1, "%s", path);
    }
    close(fd);
    line[strcspn(line, "\n")] = 0;
    return line;
}

static void open_adapter(void)
{
    struct ib_uverbs_create_cq cq = { .cqe = DEPTH, .comp_channel = -1 };
    uint64_t nothing = 0;

    verbs = open_file("/dev/infiniband/uverbs0", O_RDWR);
    ASK(GET_CONTEXT, nothing);
    ASK(ALLOC_PD, nothing);
    qp_request.pd_handle = answer.pd.pd_handle;
    ASK(CREATE_CQ, cq);
    qp_request.send_cq_handle = answer.cq.cq_handle;
    qp_request.recv_cq_handle = answer.cq.cq_handle;
}

static void show_flags(void)
{
    uint64_t nothing = 0;

    open_adapter();
    ASK(QUERY_DEVICE, nothing);
    printf("device flags 0x%x\n", answer.device.device_cap_flags);
}

static void show_depth(void)
{
    open_adapter();
    ASK(CREATE_QP, qp_request);
    printf("asked for %d sends, got %u\n", DEPTH, answer.qp.max_send_wr);
}

/* Port 1 sends itself a MAD with a GRH. */
static void show_grh(void)
{
    struct ib_user_mad_reg_req agent = {
        .method_mask = { 1 << METHOD_GET }, .qpn = 1,
        .mgmt_class = VENDOR_CLASS, .mgmt_class_version = 1,
    };
    struct {
        struct ib_user_mad_hdr_old address;
        uint8_t data[256];
    } mad = {
        { .qpn = 1, .qkey = 0x80010000, .grh_present = true, .hop_limit = 1 },
        { 1, VENDOR_CLASS, 1, METHOD_GET },
    };
    int fd = open_file("/dev/infiniband/umad0", O_RDWR);

    if (sscanf(first_line(PORT "lid"), "%hx", &mad.address.lid) != 1 ||
        inet_pton(AF_INET6, first_line(PORT "gids/0"), mad.address.gid) != 1) {
        errx(1, "port 1 has no address");
    }
    if (ioctl(fd, IB_USER_MAD_REGISTER_AGENT, &agent)) {
        err(1, "umad0");
    }
    mad.address.id = agent.id;
    if (write(fd, &mad, sizeof(mad)) < 0 || read(fd, &mad, sizeof(mad)) < 0) {
        err(1, "umad0");
    }
    printf("the MAD came %s a GRH\n",
           mad.address.grh_present ? "with" : "without");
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

/* Whether a process ends that makes QPs until the OOM killer takes it */
static bool victim_ends(int sysrq)
{
    pid_t pid = fork();

    if (pid < 0) {
        err(1, "fork");
    } else if (!pid) {
        write_file("/proc/self/oom_adj", "15");
        open_adapter();
        for (;;) {
            ASK(CREATE_QP, qp_request);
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
 * page at all is left.  Which one that is shifts with the memory that is free.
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
