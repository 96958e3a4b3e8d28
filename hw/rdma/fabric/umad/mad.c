/*
 * MADs between the clients of ib-umad and the fabric
 *
 * This does what a host's kernel would: it tells the clients' transactions
 * apart, times them out, and speaks RMPP, as far as one segment goes.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/error-report.h"
#include "qemu/timer.h"
#include "hw/rdma/ib/agent/gsi.h"
#include "hw/rdma/ib/agent/sa-mad.h"
#include "umad.h"
#include "hw/rdma/fabric/trace.h"

/* libumad2sim uses the 16 bits of the TID between these two fields. */
#define TID_TAG         IB_FIELD(64, 16)
#define TID_LOW         IB_FIELD(96, 32)

/* OpenSM expects the kernel to try 4 times, so its requests wait that long. */
#define MANAGER_TIMEOUTS    4

/* libumad2sim passes on only this many bytes of a MAD intact. */
#define INTACT_SIZE         224

typedef struct Request {
    int64_t due;
    UmadMessage message;    /* as the client sent it */
} Request;

static bool umad_is_smp(const uint8_t *mad)
{
    uint8_t class = ib_get(mad, IB_MAD_CLASS);

    return class == IB_CLASS_SMP_LID || class == IB_CLASS_SMP_DIRECTED;
}

static bool umad_is_rmpp(const uint8_t *mad)
{
    return ib_get(mad, IB_MAD_CLASS) == IB_CLASS_SA &&
           ib_get(mad, IB_RMPP_ACTIVE);
}

static bool umad_is_response(const uint8_t *mad)
{
    return ib_get(mad, IB_MAD_METHOD) & IB_METHOD_RESPONSE ||
           ib_get(mad, IB_MAD_METHOD) == IB_METHOD_TRAP_REPRESS;
}

static void umad_send_to_client(UmadClient *client, const UmadMessage *message)
{
    umad_send(client->umad, client->fd, message, sizeof(*message), NULL);
}

static void umad_report_timeout(UmadClient *client, UmadMessage *message)
{
    trace_ib_umad_timeout(client->umad->name,
                          ib_get(message->mad, IB_MAD_CLASS),
                          ib_get(message->mad, IB_MAD_ATTRIBUTE),
                          be16_to_cpu(message->dlid));
    message->status = cpu_to_be32(UMAD_TIMED_OUT);
    umad_send_to_client(client, message);
}

void umad_expire(void *opaque)
{
    UmadClient *client = opaque;
    Request *request;

    while ((request = g_queue_peek_head(&client->requests))) {
        if (request->due > qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL)) {
            timer_mod(client->timer, request->due);
            return;
        }
        umad_report_timeout(client, &request->message);
        g_free(g_queue_pop_head(&client->requests));
    }
    timer_del(client->timer);
}

static bool umad_await_response(UmadClient *client, UmadMessage *message)
{
    IbUmad *s = client->umad;
    Request request = {
        .due = qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL) +
               (int64_t)s->timeout * (client == s->manager ? MANAGER_TIMEOUTS :
                                                             1),
        .message = *message,
    };

    if (client->requests.length == UMAD_REQUESTS) {
        umad_report_timeout(client, message);
        return false;
    }
    g_queue_push_tail(&client->requests, g_memdup2(&request, sizeof(request)));
    timer_mod_anticipate(client->timer, request.due);
    ib_put(message->mad, TID_TAG, client->tag);
    return true;
}

/*
 * Find and retire the request that @mad answers, and restore the client's TID.
 * Returns the client, or NULL.
 */
static UmadClient *umad_claim_response(IbUmad *s, uint8_t *mad)
{
    uint16_t tag = ib_get(mad, TID_TAG);
    UmadClient *client = &s->clients[tag % UMAD_CLIENTS];

    for (GList *item = client->tag == tag ? client->requests.head : NULL; item;
         item = item->next) {
        const uint8_t *asked = ((Request *)item->data)->message.mad;

        ib_put(mad, TID_TAG, ib_get(asked, TID_TAG));
        if (ib_get(asked, IB_MAD_TID) == ib_get(mad, IB_MAD_TID) &&
            ib_get(asked, IB_MAD_CLASS) == ib_get(mad, IB_MAD_CLASS)) {
            g_free(item->data);
            g_queue_delete_link(&client->requests, item);
            if (!client->requests.length) {
                timer_del(client->timer);
            }
            return client;
        }
    }
    return NULL;
}

/*
 * libumad2sim crashes on a class that its program has not yet registered.  A
 * manager has registered its classes by the time it first sends.
 */
static UmadClient *umad_claim_request(IbUmad *s, uint8_t *mad)
{
    if (!s->manager || !s->manager->has_sent ||
        !(umad_is_smp(mad) || ib_get(mad, IB_MAD_CLASS) == IB_CLASS_SA)) {
        return NULL;
    }
    /* libumad2sim overwrites part of a TrapRepress's TID, so save the TID. */
    if (ib_get(mad, IB_MAD_METHOD) == IB_METHOD_TRAP) {
        s->trap_tids[++s->traps % UMAD_TRAPS] = ib_get(mad, IB_MAD_TID);
        ib_put(mad, IB_MAD_TID, s->traps);
    }
    return s->manager;
}

static void umad_deliver(IbPort *port, const uint8_t *mad, size_t length,
                         uint16_t slid, uint32_t src_qp)
{
    IbUmad *s = container_of(port->node, IbUmad, node);
    UmadMessage message = {
        .dlid = cpu_to_be16(port->lid),
        .slid = cpu_to_be16(slid),
        .dest_qp = cpu_to_be32(umad_is_smp(mad) ? IB_QPN_SMI : IB_QPN_GSI),
        .src_qp = cpu_to_be32(src_qp),
        .length = cpu_to_be64(length),
    };
    UmadClient *client;

    memcpy(message.mad, mad, length);
    client = umad_is_response(mad) ? umad_claim_response(s, message.mad) :
                                     umad_claim_request(s, message.mad);
    if (client) {
        umad_send_to_client(client, &message);
    } else if (ib_get(mad, IB_MAD_METHOD) != IB_METHOD_TRAP_REPRESS) {
        /* A TrapRepress may be for the port's own agent, and is no drop. */
        umad_drop(s, UMAD_DROP_UNCLAIMED);
    }
}

static void umad_receive_smp(IbPort *port, const uint8_t *smp, uint16_t slid)
{
    umad_deliver(port, smp, IB_MAD_SIZE, slid, IB_QPN_SMI);
}

/* No client can take a second segment, so the sender is told to stop. */
static void umad_end_transfer(IbPort *port, IbGmp *gmp)
{
    uint8_t *mad = gmp->mad;
    bool whole = ib_get(mad, IB_RMPP_LAST);

    ib_put(mad, IB_MAD_METHOD, ib_get(mad, IB_MAD_METHOD) ^ IB_METHOD_RESPONSE);
    ib_put(mad, IB_RMPP_TYPE, whole ? IB_RMPP_ACK : IB_RMPP_STOP);
    ib_put(mad, IB_RMPP_STATUS, whole ? 0 : IB_RMPP_NO_RESOURCES);
    ib_put(mad, IB_RMPP_FIRST, 0);
    ib_put(mad, IB_RMPP_LAST, 0);
    ib_put(mad, IB_RMPP_SEGMENT, whole);
    ib_put(mad, IB_RMPP_WINDOW, whole);
    memset(mad + IB_SA_DATA, 0, IB_SA_DATA_SIZE);
    ib_gmp_send(port, gmp);
}

/* The length of the MAD, less the records that do not lie within @room */
static size_t umad_truncate_table(const uint8_t *mad, uint64_t length,
                                  size_t room)
{
    size_t record = 8 * ib_get(mad, IB_SA_RECORD_WORDS) ?: 1;

    if (length <= room) {
        return MAX(length, IB_SA_DATA);
    }
    warn_report_once("ib-umad: an SA table is too long for libumad2sim, and "
                     "only its first records are passed on");
    return IB_SA_DATA + QEMU_ALIGN_DOWN(room - IB_SA_DATA, record);
}

static void umad_receive_gmp(IbPort *port, IbGmp *gmp)
{
    const uint8_t *mad = gmp->mad;

    if (umad_is_smp(mad)) {
        ib_gmp_drop(port, gmp, IB_DROP_MALFORMED);
    } else if (!umad_is_rmpp(mad)) {
        umad_deliver(port, mad, IB_MAD_SIZE, gmp->remote_lid, gmp->remote_qp);
    } else if (ib_get(mad, IB_RMPP_TYPE) == IB_RMPP_DATA &&
               ib_get(mad, IB_RMPP_FIRST)) {
        uint64_t length = IB_SA_HEADER + ib_get(mad, IB_RMPP_LENGTH);

        length = ib_get(mad, IB_RMPP_LAST) ? length : IB_MAD_SIZE;
        umad_deliver(port, mad, umad_truncate_table(mad, length, INTACT_SIZE),
                     gmp->remote_lid, gmp->remote_qp);
        umad_end_transfer(port, gmp);
    }
}

const IbHostOps umad_host_ops = {
    .receive_smp = umad_receive_smp,
    .receive_gmp = umad_receive_gmp,
};

/* A client only sets the RMPP Active flag; the kernel fills in the header. */
static void umad_make_only_segment(uint8_t *mad, size_t length)
{
    /* libumad2sim truncates a longer table to one full MAD. */
    length = umad_truncate_table(mad, length, IB_MAD_SIZE - 1);
    memset(mad + IB_RMPP_HEADER, 0, IB_SA_HEADER - IB_RMPP_HEADER);
    ib_put(mad, IB_RMPP_VERSION, 1);
    ib_put(mad, IB_RMPP_TYPE, IB_RMPP_DATA);
    ib_put(mad, IB_RMPP_ACTIVE, 1);
    ib_put(mad, IB_RMPP_FIRST, 1);
    ib_put(mad, IB_RMPP_LAST, 1);
    ib_put(mad, IB_RMPP_SEGMENT, 1);
    ib_put(mad, IB_RMPP_LENGTH, length - IB_SA_HEADER);
}

/* libumad2sim passes on no P_Key, Q_Key, service level or GRH. */
static void umad_send_gmp(IbPort *port, const UmadMessage *message,
                          size_t length)
{
    IbGmp gmp = {
        .sl = port->sm_sl,
        .local_lid = port->lid,
        .remote_lid = be16_to_cpu(message->dlid),
        .pkey = port->pkeys[0],
        .local_qp = IB_QPN_GSI,
        .remote_qp = be32_to_cpu(message->dest_qp),
    };

    memcpy(gmp.mad, message->mad, IB_MAD_SIZE);
    if (umad_is_rmpp(gmp.mad)) {
        umad_make_only_segment(gmp.mad, length);
    }
    ib_gmp_send(port, &gmp);
}

bool umad_submit(UmadClient *client, UmadMessage *message)
{
    IbUmad *s = client->umad;
    uint8_t *mad = message->mad;
    uint8_t method = ib_get(mad, IB_MAD_METHOD);
    uint64_t length = be64_to_cpu(message->length);

    if (length < IB_MAD_HEADER_SIZE || length > IB_MAD_SIZE) {
        return false;
    }
    memset(mad + length, 0, IB_MAD_SIZE - length);
    client->has_sent = true;

    if (method == IB_METHOD_TRAP_REPRESS) {
        ib_put(mad, IB_MAD_TID,
               s->trap_tids[ib_get(mad, TID_LOW) % UMAD_TRAPS]);
    } else if (!umad_is_response(mad) && method != IB_METHOD_SEND &&
               !umad_await_response(client, message)) {
        return true;
    }
    if (umad_is_smp(mad)) {
        ib_smp_send(s->node.ports, mad, be16_to_cpu(message->dlid));
    } else {
        umad_send_gmp(s->node.ports, message, length);
    }
    return true;
}
