/*
 * ehca-peers: take part in the built-in guests' exchange; see common/peers.c
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "device.h"
#include "fail.h"
#include "group.h"
#include "join.h"
#include "number.h"
#include "pattern.h"
#include "peers.h"

#define PORT 1
#define TIMEOUT_MS 60000

/* The regions that peers use start at address 0, and ours at their memory. */
typedef struct Region {
    struct ibv_mr *local, *remote;
} Region;

static struct {
    Device dev;
    Port port;
    struct ibv_cq *cq;
    struct ibv_qp *ud, *rc[MAX_NODES + 1];
    struct ibv_ah *group;
    Region in, out;
    struct ibv_mr *beacons;
} node;

uint64_t deadline_in(unsigned ms)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000) + now.tv_nsec / 1000000 + ms;
}

bool has_passed(uint64_t deadline)
{
    return deadline_in(0) >= deadline;
}

static uint8_t *node_bytes(const struct ibv_mr *mr, unsigned offset)
{
    return (uint8_t *)mr->addr + offset;
}

static struct ibv_sge node_sge(const struct ibv_mr *mr, unsigned offset,
                               unsigned length)
{
    return (struct ibv_sge) {
        (uintptr_t)node_bytes(mr, offset), length, mr->lkey,
    };
}

void node_fill(unsigned offset, unsigned number)
{
    uint8_t *data = node_bytes(node.out.local, offset);

    for (unsigned i = 0; i < STEP_LENGTH; i++) {
        data[i] = pattern_byte(number, i);
    }
}

void node_verify(unsigned offset, const char *what, unsigned number)
{
    const uint8_t *data = node_bytes(node.in.local, offset);

    for (unsigned i = 0; i < STEP_LENGTH; i++) {
        if (data[i] != pattern_byte(number, i)) {
            fail("byte %u of %s %u is 0x%02x, but 0x%02x was sent", i, what,
                 number, data[i], pattern_byte(number, i));
        }
    }
}

void node_post_step(unsigned n, unsigned step, uint64_t address, uint32_t rkey)
{
    static const enum ibv_wr_opcode opcodes[STEPS] = {
        [WRITE] = IBV_WR_RDMA_WRITE,
        [READ] = IBV_WR_RDMA_READ,
        [SEND] = IBV_WR_SEND,
    };
    struct ibv_sge sge = node_sge(step == READ ? node.in.local : node.out.local,
                                  peers_slot(n, step), STEP_LENGTH);

    qp_send(node.rc[n], &(struct ibv_send_wr) {
        .wr_id = ID(step, n),
        .sg_list = &sge,
        .num_sge = 1,
        .opcode = opcodes[step],
        .send_flags = IBV_SEND_SIGNALED,
        .wr.rdma = { address, rkey },
    });
}

void node_post_beacon_buffer(unsigned index)
{
    struct ibv_sge sge = node_sge(node.beacons, index * BEACON_BUFFER,
                                  BEACON_BUFFER);

    qp_receive(node.ud, ID(BEACON_IN, index), &sge, 1);
}

void node_load_beacon(unsigned index, Beacon *beacon)
{
    memcpy(beacon, node_bytes(node.beacons, index * BEACON_BUFFER + BEACON_GRH),
           sizeof(*beacon));
}

void node_send_beacon(const Beacon *beacon)
{
    const unsigned offset = BEACON_BUFFERS * BEACON_BUFFER;
    struct ibv_sge sge = node_sge(node.beacons, offset, sizeof(*beacon));

    memcpy(node_bytes(node.beacons, offset), beacon, sizeof(*beacon));
    qp_send(node.ud, &(struct ibv_send_wr) {
        .wr_id = ID(BEACON_OUT, 0),
        .sg_list = &sge,
        .num_sge = 1,
        .opcode = IBV_WR_SEND,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.ud = { node.group, MULTICAST_QPN, BEACON_QKEY },
    });
}

void node_connect(unsigned n, uint16_t lid, uint32_t qpn)
{
    const Port peer = { .lid = lid, .mtu = IBV_MTU_2048 };
    struct ibv_qp_attr attr = qp_attributes(&node.port, &peer, qpn, 0);
    struct ibv_sge buffer = node_sge(node.in.local, peers_slot(n, SEND),
                                     STEP_LENGTH);

    attr.timeout = ACK_TIMEOUT;
    qp_start_with(&node.dev, node.rc[n], attr);
    qp_receive(node.rc[n], ID(RECEIVE, n), &buffer, 1);
}

bool node_next_completion(PeerCompletion *wc, uint64_t deadline)
{
    struct ibv_wc taken;

    while (!cq_take(node.cq, &taken)) {
        uint64_t now = deadline_in(0);

        device_did(&node.dev, "REQ_NOTIFY_CQ", ibv_req_notify_cq(node.cq, 0));
        if (cq_take(node.cq, &taken)) {
            break;
        }
        if (now >= deadline || !cq_wait_event(node.cq, deadline - now)) {
            return false;
        }
    }
    *wc = (PeerCompletion) { taken.wr_id, taken.status, taken.slid };
    return true;
}

/* rvt_lkey_ok() would not take local addresses from 0, so register twice. */
static Region node_create_region(size_t size, int remote_rights)
{
    struct ibv_mr *local = region_create(&node.dev, size, false);

    return (Region) {
        local,
        device_made(&node.dev, "REG_MR",
                    ibv_reg_mr_iova(node.dev.pd, local->addr, size, 0,
                                    IBV_ACCESS_LOCAL_WRITE | remote_rights)),
    };
}

static void node_join_beacons(void)
{
    const union ibv_gid mgid = {
        .global = { be64(BEACON_MGID_PREFIX), be64(BEACON_MGID_ID) },
    };
    struct ibv_ah_attr group = group_join(node.dev.context, PORT, mgid,
                                          BEACON_QKEY);
    struct ibv_qp_attr attr = qp_attributes(&node.port, &node.port, 0, 0);

    node.beacons = region_create(&node.dev,
                                 (BEACON_BUFFERS + 1) * BEACON_BUFFER, false);
    node.group = device_made(&node.dev, "CREATE_AH",
                             ibv_create_ah(node.dev.pd, &group));
    node.ud = qp_create(&node.dev, IBV_QPT_UD, node.cq, NULL, BEACON_BUFFERS,
                        1);
    attr.qkey = BEACON_QKEY;
    qp_start_with(&node.dev, node.ud, attr);
    for (unsigned i = 0; i < BEACON_BUFFERS; i++) {
        node_post_beacon_buffer(i);
    }
    device_did(&node.dev, "ATTACH_MCAST",
               ibv_attach_mcast(node.ud, &mgid, group.dlid));
}

/* Create the queues and regions, and enter their numbers and keys in @own. */
static void node_open(Beacon *own)
{
    const unsigned size = peers_slot(own->nodes + 1, 0);

    node.cq = cq_create(&node.dev, COMPLETIONS);
    node.in = node_create_region(size, IBV_ACCESS_REMOTE_WRITE);
    node.out = node_create_region(size, IBV_ACCESS_REMOTE_READ);
    own->in_rkey = node.in.remote->rkey;
    own->out_rkey = node.out.remote->rkey;
    FOR_EACH_PEER(n, own) {
        node.rc[n] = qp_create(&node.dev, IBV_QPT_RC, node.cq, NULL, STEPS, 1);
        own->qpn[n] = node.rc[n]->qp_num;
    }
    node_join_beacons();
}

/* Say which kernel and driver run, as they report it themselves. */
static void node_introduce(void)
{
    char link[PATH_MAX], driver[PATH_MAX];
    struct utsname system;

    uname(&system);
    snprintf(link, sizeof(link), "%s/device/driver",
             node.dev.context->device->ibdev_path);
    printf("%s %s on %s\n", system.sysname, system.release, system.machine);
    printf("Found %s, driver %s, GUID %016llx\n", node.dev.name,
           realpath(link, driver) ? strrchr(driver, '/') + 1 : "unknown",
           (unsigned long long)be64(node.dev.attr.node_guid));
    printf("  port %u is active: LID %u, MTU %u\n", node.port.number,
           node.port.lid, MTU_BYTES(node.port.mtu));
}

int main(int argc, char **argv)
{
    Beacon own = { };

    if (argc != 3) {
        fputs("usage: ehca-peers NODE NODES\n", stderr);
        return EXIT_USAGE;
    }
    own.nodes = parse_number(argv[2], 1, MAX_NODES);
    own.node = parse_number(argv[1], 1, own.nodes);

    setlinebuf(stdout);
    device_open(&node.dev, NULL);
    node.port = device_port(&node.dev, PORT);
    node_introduce();
    node_open(&own);
    peers_exchange(&own, node.port.lid, TIMEOUT_MS);
    printf("  RDMA write, RDMA read and RC send with each of %u peers: "
           "data correct\nPASSED\n", own.nodes - 1);
    return 0;
}
