/*
 * ehca-pingpong: the kernel's uverbs commands
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <arpa/inet.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>

#include "fail.h"
#include "uverbs.h"

#define CLASS "/sys/class/infiniband_verbs"
#define MAX_DEVICES 32
#define PORT_ACTIVE 4

/* The bits of the attribute masks, which no exported header has */
enum {
    SET_STATE = 1 << 0,
    SET_ACCESS = 1 << 3,
    SET_PKEY_INDEX = 1 << 4,
    SET_PORT = 1 << 5,
    SET_QKEY = 1 << 6,
    SET_PATH = 1 << 7,
    SET_MTU = 1 << 8,
    SET_TIMEOUT = 1 << 9,
    SET_RETRIES = 1 << 10,
    SET_RNR_RETRIES = 1 << 11,
    SET_RECV_PSN = 1 << 12,
    SET_INITIATOR_READS = 1 << 13,
    SET_RNR_TIMER = 1 << 15,
    SET_SEND_PSN = 1 << 16,
    SET_RESPONDER_READS = 1 << 17,
    SET_DEST_QPN = 1 << 20,

    SET_SRQ_LIMIT = 1 << 1,
};
#define SET_PEER (SET_PATH | SET_MTU | SET_DEST_QPN | SET_RECV_PSN)

#define REMOTE_RIGHTS (IB_UVERBS_ACCESS_REMOTE_WRITE | \
                       IB_UVERBS_ACCESS_REMOTE_READ | \
                       IB_UVERBS_ACCESS_REMOTE_ATOMIC)

/* For each service: the kernel's QP type, and the attributes of each state */
static const struct {
    uint8_t type;
    uint32_t masks[STATE_RTS + 1];
} services[] = {
    [HCA_RC] = { IB_UVERBS_QPT_RC, {
        [STATE_INIT] = SET_PKEY_INDEX | SET_PORT | SET_ACCESS,
        [STATE_RTR] = SET_PEER | SET_RESPONDER_READS | SET_RNR_TIMER,
        [STATE_RTS] = SET_SEND_PSN | SET_TIMEOUT | SET_RETRIES |
                      SET_RNR_RETRIES | SET_INITIATOR_READS,
    } },
    [HCA_UC] = { IB_UVERBS_QPT_UC, {
        [STATE_INIT] = SET_PKEY_INDEX | SET_PORT | SET_ACCESS,
        [STATE_RTR] = SET_PEER,
        [STATE_RTS] = SET_SEND_PSN,
    } },
    [HCA_UD] = { IB_UVERBS_QPT_UD, {
        [STATE_INIT] = SET_PKEY_INDEX | SET_PORT | SET_QKEY,
        [STATE_RTS] = SET_SEND_PSN,
    } },
};

/*
 * Run a uverbs command.  If it has a response, its request starts with the
 * address for that, which is filled in here.  The driver's part of a response
 * follows the common part.
 */
static void uverbs_command(const Device *dev, uint32_t code, const char *name,
                           const void *request, size_t request_size,
                           void *response, size_t response_size,
                           DriverResponse *extra)
{
    size_t extra_size = extra ? sizeof(*extra) : 0;
    struct ib_uverbs_cmd_hdr header = {
        .command = code,
        .in_words = (sizeof(header) + request_size) / 4,
        .out_words = (response_size + extra_size) / 4,
    };
    uint8_t in[sizeof(header) + request_size], out[512] = { 0 };

    memcpy(in, &header, sizeof(header));
    memcpy(in + sizeof(header), request, request_size);
    if (response) {
        hca_store(in + sizeof(header), 8, (uintptr_t)out);
    }
    if (write(dev->fd, in, sizeof(in)) != sizeof(in)) {
        fail("%s refuses the command %s: %m", dev->name, name);
    }
    if (response) {
        memcpy(response, out, response_size);
    }
    if (extra) {
        memcpy(extra, out + response_size, extra_size);
    }
}

#define ASK(dev, name, request, response, extra) \
    uverbs_command(dev, IB_USER_VERBS_CMD_##name, #name, request, \
                   sizeof(*(request)), response, sizeof(*(response)), extra)
#define TELL(dev, name, request) \
    uverbs_command(dev, IB_USER_VERBS_CMD_##name, #name, request, \
                   sizeof(*(request)), NULL, 0, NULL)

/* The first line of a file, or ""; valid until the next call. */
static const char *sysfs_first_line(const char *path)
{
    static char line[80];
    FILE *file = fopen(path, "r");

    if (!file || !fgets(line, sizeof(line), file)) {
        line[0] = 0;
    }
    if (file) {
        fclose(file);
    }
    line[strcspn(line, "\n")] = 0;
    return line;
}

static const char *sysfs_attribute(unsigned unit, const char *name)
{
    char path[80];

    snprintf(path, sizeof(path), CLASS "/uverbs%u/%s", unit, name);
    return sysfs_first_line(path);
}

static unsigned sysfs_find_unit(const char *name)
{
    if (!*sysfs_first_line(CLASS "/abi_version")) {
        fail("there is no " CLASS "; is ib_uverbs loaded?");
    }
    for (unsigned unit = 0; unit < MAX_DEVICES; unit++) {
        if (!strncmp(name, "ehca", 4) &&
            !strcmp(sysfs_attribute(unit, "ibdev"), name)) {
            return unit;
        }
    }
    fail("there is no eHCA called '%s' in /sys/class/infiniband", name);
}

void device_open(Device *dev, const char *name)
{
    struct ib_uverbs_get_context_resp context;
    struct ib_uverbs_query_device_resp info;
    struct ib_uverbs_alloc_pd_resp pd;
    unsigned unit = sysfs_find_unit(name);
    uint64_t nothing = 0;
    char path[40];

    dev->name = name;
    dev->abi = atoi(sysfs_attribute(unit, "abi_version"));
    if (!mapping_knows_abi(dev->abi)) {
        fail("the driver of %s has user ABI %d; only 5 to 8 are known", name,
             dev->abi);
    }
    snprintf(path, sizeof(path), "/dev/infiniband/uverbs%u", unit);
    dev->fd = open(path, O_RDWR);
    if (dev->fd < 0) {
        fail("cannot open %s: %m", path);
    }
    ASK(dev, GET_CONTEXT, &nothing, &context, NULL);
    ASK(dev, QUERY_DEVICE, &nothing, &info, NULL);
    ASK(dev, ALLOC_PD, &nothing, &pd, NULL);
    dev->async_fd = context.async_fd;
    dev->ports = info.phys_port_cnt;
    dev->has_srq = info.max_srq;
    dev->pd = pd.pd_handle;
}

void device_close(Device *dev)
{
    TELL(dev, DEALLOC_PD, &dev->pd);
    close(dev->async_fd);
    close(dev->fd);
}

Port device_port(const Device *dev, unsigned number)
{
    struct ib_uverbs_query_port request = { .port_num = number };
    struct ib_uverbs_query_port_resp info;
    uint8_t gid[16];
    char path[160];

    if (number > dev->ports) {
        fail("%s has no port %u", dev->name, number);
    }
    ASK(dev, QUERY_PORT, &request, &info, NULL);
    if (info.state != PORT_ACTIVE) {
        fail("port %u of %s is not active", number, dev->name);
    }
    /* No command gives a GID, and sysfs writes it like an IPv6 address. */
    snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%u/gids/0",
             dev->name, number);
    if (inet_pton(AF_INET6, sysfs_first_line(path), gid) != 1) {
        fail("there is no GID in %s", path);
    }
    return (Port) {
        .number = number,
        .lid = info.lid,
        .mtu = info.active_mtu,
        .gid = { hca_load(gid, 8), hca_load(gid + 8, 8) },
    };
}

static bool uverbs_read_event(int fd, void *event, ssize_t size, int timeout_ms)
{
    struct pollfd ready = { .fd = fd, .events = POLLIN };
    int count = poll(&ready, 1, timeout_ms);

    if (count < 0 || (count && read(fd, event, size) != size)) {
        fail("cannot read an event: %m");
    }
    return count;
}

int device_wait_event(const Device *dev, const Qp *qp, int timeout_ms)
{
    struct ib_uverbs_async_event_desc event;

    while (uverbs_read_event(dev->async_fd, &event, sizeof(event),
                             timeout_ms)) {
        if (event.element == (uintptr_t)qp) {
            return event.event_type;
        }
    }
    return -1;
}

Region region_create(const Device *dev, size_t length, bool remote)
{
    void *start = mmap(NULL, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ib_uverbs_reg_mr request = {
        .start = (uintptr_t)start,
        .length = length,
        .hca_va = (uintptr_t)start,
        .pd_handle = dev->pd,
        .access_flags = IB_UVERBS_ACCESS_LOCAL_WRITE |
                        (remote ? REMOTE_RIGHTS : 0),
    };
    struct ib_uverbs_reg_mr_resp mr;

    if (start == MAP_FAILED) {
        fail("cannot allocate %zu bytes: %m", length);
    }
    ASK(dev, REG_MR, &request, &mr, NULL);
    return (Region) { start, length, mr.mr_handle, mr.lkey, mr.rkey };
}

void region_destroy(const Device *dev, Region *region)
{
    TELL(dev, DEREG_MR, &region->handle);
    munmap(region->start, region->length);
}

void cq_create(const Device *dev, Cq *cq, unsigned entries)
{
    struct ib_uverbs_create_comp_channel_resp channel;
    struct ib_uverbs_create_cq request = {
        .user_handle = (uintptr_t)cq,
        .cqe = entries,
    };
    struct ib_uverbs_create_cq_resp created;
    uint64_t nothing = 0;
    DriverResponse extra;

    ASK(dev, CREATE_COMP_CHANNEL, &nothing, &channel, NULL);
    request.comp_channel = channel.fd;
    ASK(dev, CREATE_CQ, &request, &created, &extra);
    *cq = (Cq) { .hca.handle = created.cq_handle, .channel = channel.fd };
    cq->mappings = map_cq(dev->fd, dev->abi, &extra, &cq->hca);
}

void cq_destroy(const Device *dev, Cq *cq)
{
    struct ib_uverbs_destroy_cq request = { .cq_handle = cq->hca.handle };
    struct ib_uverbs_destroy_cq_resp events;

    unmap_all(&cq->mappings);
    ASK(dev, DESTROY_CQ, &request, &events, NULL);
    close(cq->channel);
}

bool cq_wait_event(const Cq *cq, int timeout_ms)
{
    struct ib_uverbs_comp_event_desc event;

    return uverbs_read_event(cq->channel, &event, sizeof(event), timeout_ms);
}

void qp_create(const Device *dev, Qp *qp, HcaService service, const Cq *cq,
               const Qp *srq, unsigned depth, unsigned sges)
{
    struct ib_uverbs_create_qp request = {
        .user_handle = (uintptr_t)qp,
        .pd_handle = dev->pd,
        .send_cq_handle = cq->hca.handle,
        .recv_cq_handle = cq->hca.handle,
        .is_srq = srq != NULL,
        .srq_handle = srq ? srq->hca.handle : 0,
        .max_send_wr = depth,
        .max_recv_wr = srq ? 0 : depth,
        .max_send_sge = sges,
        .max_recv_sge = srq ? 0 : sges,
        .qp_type = services[service].type,
    };
    struct ib_uverbs_create_qp_resp created;
    DriverResponse extra;

    ASK(dev, CREATE_QP, &request, &created, &extra);
    qp->hca = (HcaQp) {
        .handle = created.qp_handle,
        .qpn = created.qpn,
        .service = service,
    };
    qp->mappings = map_qp(dev->fd, dev->abi, &extra, &qp->hca);
}

void qp_destroy(const Device *dev, Qp *qp)
{
    struct ib_uverbs_destroy_qp request = { .qp_handle = qp->hca.handle };
    struct ib_uverbs_destroy_qp_resp events;

    unmap_all(&qp->mappings);
    ASK(dev, DESTROY_QP, &request, &events, NULL);
}

void qp_start(const Device *dev, const Qp *qp, unsigned port,
              const HcaAddress *peer, uint32_t psn)
{
    struct ib_uverbs_modify_qp request = {
        .qp_handle = qp->hca.handle,
        .port_num = port,
        .qkey = DATAGRAM_QKEY,
        .qp_access_flags = REMOTE_RIGHTS,
        .dest = { .dlid = peer->lid, .port_num = port },
        .dest_qp_num = peer->qpn,
        .path_mtu = peer->mtu,
        .rq_psn = psn,
        .sq_psn = psn,
        .max_rd_atomic = 2,
        .max_dest_rd_atomic = 2,
        .timeout = 18,          /* 1 s */
        .retry_cnt = 7,
        .min_rnr_timer = 12,    /* 0.64 ms */
        .rnr_retry = 6,
    };

    for (unsigned state = STATE_INIT; state <= STATE_RTS; state++) {
        request.qp_state = state;
        request.attr_mask = SET_STATE | services[qp->hca.service].masks[state];
        TELL(dev, MODIFY_QP, &request);
    }
}

unsigned qp_state(const Device *dev, const Qp *qp)
{
    struct ib_uverbs_query_qp request = {
        .qp_handle = qp->hca.handle,
        .attr_mask = SET_STATE,
    };
    struct ib_uverbs_query_qp_resp info;

    ASK(dev, QUERY_QP, &request, &info, NULL);
    return info.qp_state;
}

void srq_create(const Device *dev, Qp *srq, unsigned depth, unsigned sges)
{
    struct ib_uverbs_create_srq request = {
        .user_handle = (uintptr_t)srq,
        .pd_handle = dev->pd,
        .max_wr = depth,
        .max_sge = sges,
    };
    struct ib_uverbs_create_srq_resp created;
    DriverResponse extra;

    ASK(dev, CREATE_SRQ, &request, &created, &extra);
    srq->hca = (HcaQp) { .handle = created.srq_handle };
    srq->mappings = map_qp(dev->fd, dev->abi, &extra, &srq->hca);
}

void srq_destroy(const Device *dev, Qp *srq)
{
    struct ib_uverbs_destroy_srq request = { .srq_handle = srq->hca.handle };
    struct ib_uverbs_destroy_srq_resp events;

    unmap_all(&srq->mappings);
    ASK(dev, DESTROY_SRQ, &request, &events, NULL);
}

void srq_set_limit(const Device *dev, const Qp *srq, unsigned limit)
{
    struct ib_uverbs_modify_srq request = {
        .srq_handle = srq->hca.handle,
        .attr_mask = SET_SRQ_LIMIT,
        .srq_limit = limit,
    };

    TELL(dev, MODIFY_SRQ, &request);
}

unsigned srq_limit(const Device *dev, const Qp *srq)
{
    struct ib_uverbs_query_srq request = { .srq_handle = srq->hca.handle };
    struct ib_uverbs_query_srq_resp info;

    ASK(dev, QUERY_SRQ, &request, &info, NULL);
    return info.srq_limit;
}
