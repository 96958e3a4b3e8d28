/*
 * The clients of ib-umad: how they come, ask about the port, and go
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "hw/rdma/ib/core/loop.h"
#include "system/runstate.h"
#include "umad.h"
#include "hw/rdma/fabric/trace.h"

/* Datagrams from one socket, before the main loop attends to others */
#define BATCH       64
/* A datagram socket does not report that its peer has died. */
#define REAP_MS     200

static unsigned umad_client_number(const UmadClient *client)
{
    return client - client->umad->clients;
}

/* Set or clear IsSM; setting it fails if another client is the manager. */
static bool umad_set_manager(UmadClient *client, bool on)
{
    IbUmad *s = client->umad;
    IbPort *port = s->node.ports;

    if (s->manager && s->manager != client) {
        return !on;
    }
    s->manager = on ? client : NULL;
    ib_port_set_capabilities(port, (port->capabilities & ~IB_CAP_SM) |
                                   (on ? IB_CAP_SM : 0));
    return true;
}

static void umad_read_mads(void *opaque)
{
    UmadClient *client = opaque;
    UmadMessage message;
    UmadAddress from;

    for (unsigned i = 0; i < BATCH && runstate_is_running(); i++) {
        int got = umad_receive(client->umad, client->fd, &message,
                               sizeof(message), &from);

        if (got < 0) {
            break;
        }
        ib_loop_enter();
        if (got && !(client->connected &&
                     umad_same_address(&from, &client->data) &&
                     umad_submit(client, &message))) {
            umad_drop(client->umad, UMAD_DROP_JUNK);
        }
        ib_loop_leave();
    }
}

static void umad_disconnect_client(UmadClient *client)
{
    /* Disconnecting the socket discards unread datagrams, so read them. */
    umad_read_mads(client);
    trace_ib_umad_client(client->umad->name, umad_client_number(client),
                         "leaves");
    umad_set_manager(client, false);
    umad_connect(client->fd, NULL);
    g_queue_clear_full(&client->requests, g_free);
    timer_del(client->timer);
    client->connected = false;
}

static void umad_reap_later(IbUmad *s)
{
    timer_mod(s->reaper, qemu_clock_get_ms(QEMU_CLOCK_REALTIME) + REAP_MS);
}

static void umad_reap(void *opaque)
{
    IbUmad *s = opaque;

    for (UmadClient *c = s->clients; c < s->clients + UMAD_CLIENTS; c++) {
        if (c->connected && umad_is_bound(&c->data)) {
            umad_reap_later(s);
        } else if (c->connected) {
            umad_disconnect_client(c);
        }
    }
}

static bool umad_accept_client(IbUmad *s, UmadControl *request,
                               const UmadAddress *from)
{
    UmadAddress data = umad_address(s, "in%u", request->connect.id);
    UmadAddress control = umad_address(s, "ctl%u", request->connect.id);
    UmadClient *client = NULL;

    if (!umad_same_address(from, &control)) {
        return false;
    }
    umad_reap(s);
    for (int i = UMAD_CLIENTS - 1; i >= 0; i--) {
        UmadClient *c = &s->clients[i];

        /* The process ID of a dead client has been used again. */
        if (c->connected && umad_same_address(&c->data, &data)) {
            umad_disconnect_client(c);
        }
        client = c->connected ? client : c;
    }
    if (!client || (request->connect.is_manager && s->manager) ||
        !umad_connect(client->fd, &data)) {
        return false;
    }

    client->connected = true;
    client->has_sent = false;
    client->control = control;
    client->data = data;
    client->tag = s->connections++ * UMAD_CLIENTS + umad_client_number(client);
    umad_reap_later(s);
    trace_ib_umad_client(s->name, umad_client_number(client), "connects");

    /* Echo the node name that was asked for, or libumad2sim warns. */
    request->connect.id = umad_client_number(client);
    request->connect.node[sizeof(request->connect.node) - 1] = 0;
    return true;
}

static bool umad_handle_control(IbUmad *s, UmadControl *request,
                                const UmadAddress *from)
{
    UmadClient *client = &s->clients[request->client % UMAD_CLIENTS];
    IbPort *port = s->node.ports;

    if (request->type == UMAD_CONNECT) {
        return umad_accept_client(s, request, from);
    }
    if (request->client >= UMAD_CLIENTS || !client->connected ||
        !umad_same_address(from, &client->control)) {
        return false;
    }
    switch (request->type) {
    case UMAD_DISCONNECT:
        umad_disconnect_client(client);
        return true;
    case UMAD_SET_MANAGER:
        umad_reap(s);
        return client->connected &&
               umad_set_manager(client, request->is_manager);
    case UMAD_GET_VENDOR:
        request->vendor.id = s->node.vendor_id;
        request->vendor.device = s->node.device_id;
        request->vendor.revision = s->node.revision;
        request->vendor.firmware = 0;
        return true;
    case UMAD_GET_NODE_INFO:
        return ib_sma_read(port, IB_ATTR_NODE_INFO, request->attribute);
    case UMAD_GET_PORT_INFO:
        return ib_sma_read(port, IB_ATTR_PORT_INFO, request->attribute);
    case UMAD_GET_PKEYS:
        return ib_sma_read(port, IB_ATTR_PKEY_TABLE, request->attribute);
    default:
        return false;
    }
}

/* Another user gets no reply: unread ones would fill the socket's buffer. */
static void umad_read_control(void *opaque)
{
    IbUmad *s = opaque;
    UmadControl request;
    UmadAddress from;

    for (unsigned i = 0; i < BATCH; i++) {
        int got = umad_receive(s, s->fd, &request, sizeof(request), &from);

        if (got < 0) {
            break;
        }
        if (got && request.magic != UMAD_MAGIC) {
            umad_drop(s, UMAD_DROP_JUNK);
        } else if (got) {
            request.type = umad_handle_control(s, &request, &from) ?
                               request.type :
                               UMAD_REFUSED;
            umad_send(s, s->fd, &request, sizeof(request), &from);
        }
    }
}

/* MADs could change guest memory, so read none while the machine is stopped. */
static void umad_run_state_changed(void *opaque, bool running, RunState state)
{
    IbUmad *s = opaque;

    for (UmadClient *c = s->clients; c < s->clients + UMAD_CLIENTS; c++) {
        qemu_set_fd_handler(c->fd, running ? umad_read_mads : NULL, NULL, c);
    }
}

void umad_serve(IbUmad *s)
{
    for (UmadClient *c = s->clients; c < s->clients + UMAD_CLIENTS; c++) {
        c->umad = s;
        c->timer = timer_new_ms(QEMU_CLOCK_VIRTUAL, umad_expire, c);
    }
    s->reaper = timer_new_ms(QEMU_CLOCK_REALTIME, umad_reap, s);
    qemu_set_fd_handler(s->fd, umad_read_control, NULL, s);
    qemu_add_vm_change_state_handler(umad_run_state_changed, s);
}

void umad_close_all(IbUmad *s)
{
    close(s->fd);
    for (unsigned i = 0; i < UMAD_CLIENTS && s->clients[i].fd >= 0; i++) {
        close(s->clients[i].fd);
    }
}

bool umad_bind_all(IbUmad *s, Error **errp)
{
    UmadAddress address = umad_address(s, "ctl");

    s->fd = umad_bind(&address, errp);
    if (s->fd < 0) {
        return false;
    }
    for (unsigned i = 0; i < UMAD_CLIENTS; i++) {
        address = umad_address(s, "out%u", i);
        s->clients[i].fd = umad_bind(&address, errp);
        if (s->clients[i].fd < 0) {
            umad_close_all(s);
            return false;
        }
    }
    return true;
}
