/*
 * A second, minimal adapter on the transport
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "host.h"

static Host *host_of(IbQp *qp)
{
    return container_of(qp, Host, qp);
}

static IbQp *find_qp(IbHca *hca, IbPort *port, uint32_t number)
{
    return number == HOST_QP ? &container_of(hca, Host, hca)->qp : NULL;
}

static IbWorkRequest *take_send(IbQp *qp)
{
    return g_queue_pop_head(&host_of(qp)->sends);
}

static IbWorkRequest *take_receive(IbQp *qp)
{
    return g_queue_pop_head(&host_of(qp)->receives);
}

static bool check(IbQp *qp, const IbSge *sge, IbAccess access)
{
    g_assert_cmpuint(sge->length, >, 0);
    return sge->key == host_of(qp)->key && sge->va < HOST_MEMORY &&
           sge->length <= HOST_MEMORY - sge->va;
}

static bool map(IbQp *qp, const IbSge *sge, IbAccess access,
                struct iovec *piece)
{
    if (!check(qp, sge, access)) {
        return false;
    }
    piece->iov_base = host_of(qp)->memory + sge->va;
    piece->iov_len = MIN(sge->length, 4 * KiB - sge->va % (4 * KiB));
    return true;
}

static bool store(IbQp *qp, const IbSge *sge, IbAccess access, const void *data)
{
    if (!check(qp, sge, access)) {
        return false;
    }
    memcpy(host_of(qp)->memory + sge->va, data, sge->length);
    return true;
}

static void complete(IbQp *qp, const IbCompletion *completion)
{
    Host *host = host_of(qp);
    const IbPacket *pkt = completion->packet;
    Done done = {
        .id = completion->request->id,
        .opcode = completion->opcode,
        .status = completion->status,
        .length = completion->length,
    };

    if (pkt && ib_opcode_flags(pkt->opcode) & IB_HAS_IMM) {
        done.immediate = pkt->immediate;
    }
    g_queue_push_tail(ib_wr_opcode_is_receive(done.opcode) ?
                      &host->received : &host->sent,
                      g_memdup2(&done, sizeof(done)));
}

static void event(IbQp *qp, IbEvent what)
{
    /* The QPs are in RTS from the start, and have no other path. */
    g_assert_not_reached();
}

static void failed(IbQp *qp, IbWcStatus cause, IbQueue failed_queue)
{
    host_of(qp)->failure = cause;
}

static void port_changed(IbHca *hca, IbPort *port, unsigned changes)
{
    /* The test adapter has no driver to notify. */
}

static void link_transmit(IbLinkOps *ops, IbPort *from, const IbPacket *pkt)
{
    Host *host = container_of(ops, Host, ops);

    if (pkt->vl != IB_VL_MANAGEMENT) {
        host->packets++;
        if (host->filter && !host->filter(host, pkt)) {
            return;
        }
    }
    ib_port_arrive(from->peer, pkt);
}

static bool ready(IbLinkOps *ops, IbPort *from, uint16_t dlid)
{
    return !container_of(ops, Host, ops)->link_full;
}

static void free_host(void *opaque)
{
    Host *host = opaque;

    ib_port_set_link_ops(host->port, NULL);
    ib_qp_destroy(&host->qp);
    ib_hca_destroy(&host->hca);
    g_queue_clear_full(&host->sends, g_free);
    g_queue_clear_full(&host->receives, g_free);
    g_queue_clear_full(&host->sent, g_free);
    g_queue_clear_full(&host->received, g_free);
    g_free(host->memory);
    g_free(host);
}

static Host *new_host(uint64_t guid, IbService service)
{
    static const IbHcaOps ops = {
        .find_qp = find_qp, .take_send = take_send,
        .take_receive = take_receive, .check = check, .map = map,
        .write = store, .complete = complete, .event = event, .failed = failed,
        .port_changed = port_changed,
    };
    static const IbHcaProfile profile = {
        .max_sge = 252,
        .max_rd_atomic = sizeof_field(Host, replies) / sizeof(IbReply),
        .max_in_flight = 128, .big_endian_atomics = true,
    };
    const IbNodeInfo info = {
        .guid = guid, .port_count = 1, .mtu = IB_MTU_4096,
        .width = IB_WIDTH_4X, .speed = IB_SPEED_DDR, .description = "host",
    };
    Host *host = g_new0(Host, 1);

    host->memory = g_malloc0(HOST_MEMORY);
    host->key = HOST_KEY;
    ib_hca_init(&host->hca, &info, &profile, &ops);
    ib_agent_start(&host->hca.node, NULL);
    ib_qp_init(&host->qp, &host->hca, HOST_QP, service, host->replies);
    host->port = ib_node_port(&host->hca.node, 1);
    host->ops = (IbLinkOps) { link_transmit, ready };
    ib_port_set_link_ops(host->port, &host->ops);
    fixture_defer(free_host, host);
    return host;
}

IbQpAttr default_attributes(void)
{
    return (IbQpAttr) {
        .mtu = IB_MTU_256,
        .min_rnr_timer = 1,
        .max_dest_rd_atomic = 2,
        .max_rd_atomic = 2,
        .path = { .timeout = 8, .retry_count = 7, .rnr_retry = 7 },
    };
}

static void connect_qp(Host *host, Host *peer, IbQpAttr attr)
{
    host->peer = peer;
    attr.enabled = true;
    attr.dest_qp = HOST_QP;
    attr.receive_psn = attr.send_psn;
    attr.path.port = 1;
    attr.path.address.dlid = peer->port->lid;
    for (attr.state = IB_QP_INIT; attr.state <= IB_QP_RTS; attr.state++) {
        g_assert_null(ib_qp_attr_error(&host->qp, &attr));
        ib_qp_modify(&host->qp, &attr);
    }
}

Host *new_connection(IbService service, IbQpAttr attr)
{
    Host *a = new_host(TEST_GUID(1), service);
    Host *b = new_host(TEST_GUID(2), service);

    ib_port_connect(a->port, b->port);
    new_manager(a->port);
    settle();
    connect_qp(a, b, attr);
    connect_qp(b, a, attr);
    settle();
    return a;
}

IbWorkRequest *new_request(IbWrOpcode opcode, uint64_t id, uint64_t va,
                           uint32_t length)
{
    IbWorkRequest *req = ib_wr_new(1);

    req->id = id;
    req->opcode = opcode;
    req->rkey = HOST_KEY;
    req->sge[0] = (IbSge) { va, HOST_KEY, length };
    return req;
}

void post(Host *host, IbWorkRequest *req)
{
    g_queue_push_tail(req->opcode == IB_WR_RECEIVE ? &host->receives :
                                                     &host->sends, req);
    ib_qp_schedule(&host->qp);
}

Done take_done(GQueue *queue, uint64_t id, IbWcStatus status)
{
    g_autofree Done *done = g_queue_pop_head(queue);

    g_assert_nonnull(done);
    g_assert_cmpstr(ib_wc_status_name(done->status), ==,
                    ib_wc_status_name(status));
    g_assert_cmpuint(done->id, ==, id);
    return *done;
}

void forge(Host *host, IbOperation operation, uint32_t psn, IbPacket pkt)
{
    IbPacket data = datagram(host->peer->port, host->port->lid, pkt.length);

    pkt.opcode = IB_OPCODE(host->qp.service, operation);
    pkt.slid = data.slid;
    pkt.dlid = data.dlid;
    pkt.pkey = data.pkey;
    pkt.dest_qp = HOST_QP;
    pkt.migrated = true;
    pkt.psn = psn;
    pkt.iov = &(struct iovec) { data.iov->iov_base, pkt.length };
    pkt.iov_count = 1;
    ib_loop_enter();
    ib_port_arrive(host->port, &pkt);
    ib_loop_leave();
}

void reload_qp(Host *host)
{
    g_autoptr(GBytes) state = save_state(&vmstate_ib_qp, &host->qp);

    ib_qp_destroy(&host->qp);
    memset(&host->qp, 0, sizeof(host->qp));
    ib_qp_init(&host->qp, &host->hca, HOST_QP, IB_UD, host->replies);
    if (load_state(&vmstate_ib_qp, &host->qp, state)) {
        g_error("%s", take_reports());
    }
}

void run_out(void)
{
    for (int timers = 0; clock_step_next(); timers++) {
        g_assert_cmpint(timers, <, 100000);
    }
}
