/*
 * The gateway's test rig; it shares no layout with the model
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "gateway-rig.h"

Bytes hex(const char *format, ...)
{
    g_autofree char *text = NULL;
    Bytes bytes = { 0 };
    va_list ap;

    va_start(ap, format);
    text = g_strdup_vprintf(format, ap);
    va_end(ap);
    for (const char *c = text; *c; c++) {
        if (*c != ' ') {
            g_assert_true(g_ascii_isxdigit(c[0]) && g_ascii_isxdigit(c[1]));
            bytes.at[bytes.size++] = g_ascii_xdigit_value(c[0]) << 4 |
                                     g_ascii_xdigit_value(c[1]);
            c++;
        }
    }
    return bytes;
}

Bytes join(Bytes a, Bytes b)
{
    g_assert_cmpuint(a.size + b.size, <=, sizeof(a.at));
    memcpy(a.at + a.size, b.at, b.size);
    a.size += b.size;
    return a;
}

/* Past the end there are zeros. */
Bytes slice(Bytes bytes, size_t from, size_t size)
{
    Bytes part = { size };

    memcpy(part.at, bytes.at + from, MIN(size, bytes.size - from));
    return part;
}

static void keep(GQueue *queue, const IbPacket *pkt, const struct iovec *iov,
                 unsigned count)
{
    Output *out = g_new0(Output, 1);

    out->pkt = *pkt;
    out->data.size = iov_to_buf(iov, count, 0, out->data.at,
                                sizeof(out->data.at));
    g_queue_push_tail(queue, out);
}

static void link_transmit(IbLinkOps *ops, IbPort *from, const IbPacket *pkt)
{
    Rig *r = container_of(ops, Rig, ops);

    if (pkt->dest_qp == IB_QPN_SMI) {
        ib_port_arrive(from->peer, pkt);
    } else {
        keep(pkt->dest_qp == IB_QPN_GSI ? &r->mads : &r->packets, pkt,
             pkt->iov, pkt->iov_count);
    }
}

static bool link_ready(IbLinkOps *ops, IbPort *from, uint16_t dlid)
{
    return !container_of(ops, Rig, ops)->link_full;
}

static bool send_frame(IbGateway *gw, const uint8_t *frame, size_t size)
{
    Rig *r = container_of(gw, Rig, gw);
    const struct iovec iov = { (void *)frame, size };

    keep(&r->frames, &(IbPacket) { 0 }, &iov, 1);
    return !r->ethernet_full;
}

static void room(IbGateway *gw)
{
    container_of(gw, Rig, gw)->room_calls++;
}

static void free_rig(void *opaque)
{
    Rig *r = opaque;

    ib_port_set_link_ops(r->gw.port, NULL);
    ib_gateway_destroy(&r->gw);
    g_queue_clear_full(&r->frames, g_free);
    g_queue_clear_full(&r->packets, g_free);
    g_queue_clear_full(&r->mads, g_free);
    g_free(r);
}

Rig *rig_down(void)
{
    static const IbGatewayOps ops = { send_frame, room };
    Rig *r = g_new0(Rig, 1);

    r->subnet = new_adapter(TEST_GUID(1), IB_MTU_4096);
    ib_gateway_init(&r->gw, TEST_GUID(2), 1500, &ops);
    fixture_defer(free_rig, r);
    ib_port_connect(r->gw.port, r->subnet->port);
    r->ops = (IbLinkOps) { link_transmit, link_ready };
    ib_port_set_link_ops(r->gw.port, &r->ops);
    listen_for_smps(r->subnet);
    return r;
}

static void run_gateway(void)
{
    clock_step(SCALE_US);
}

void manage(Rig *r, IbField field, uint64_t value)
{
    g_assert_cmpuint(set_port_field(r->subnet, "\1", 1, field, value), ==, 0);
}

void activate(Rig *r)
{
    manage(r, IB_PI_LID, GATEWAY_LID);
    manage(r, IB_PI_SM_LID, SA_LID);
    manage(r, IB_PI_STATE, IB_PORT_ARMED);
    g_assert_cmpuint(set_port_field(r->subnet, "", 1, IB_PI_LID, SA_LID), ==,
                     0);
    g_assert_cmpuint(set_port_field(r->subnet, "", 1, IB_PI_STATE,
                                    IB_PORT_ARMED), ==, 0);
    assert_quiet(r);
    manage(r, IB_PI_STATE, IB_PORT_ACTIVE);
}

Rig *rig_active(void)
{
    Rig *r = rig_down();

    activate(r);
    return r;
}

Rig *rig_joined(IbMtu mtu)
{
    Rig *r = rig_active();

    from_sa(r, join_answer(take(&r->mads).data, mtu));
    g_assert_true(r->gw.group.joined);
    return r;
}

Rig *rig_acquainted(IbMtu mtu)
{
    Rig *r = rig_joined(mtu);

    arrive(r, broadcast(0), guest_asks(0));
    take(&r->frames);
    from_ethernet(r, host_answers());
    from_sa(r, path_answer(take(&r->mads).data, GUEST_LID));
    take(&r->packets);
    return r;
}

Output take(GQueue *queue)
{
    g_autofree Output *out = g_queue_pop_head(queue);

    g_assert_nonnull(out);
    return *out;
}

void assert_quiet(Rig *r)
{
    g_assert_cmpuint(r->frames.length, ==, 0);
    g_assert_cmpuint(r->packets.length, ==, 0);
    g_assert_cmpuint(r->mads.length, ==, 0);
    for (unsigned i = 0; i < IB_GATEWAY_DROP_COUNT; i++) {
        g_assert_cmpuint(r->gw.drops[i], ==, r->drops[i]);
    }
}

void assert_dropped(Rig *r, IbGatewayDrop cause, unsigned count)
{
    r->drops[cause] += count;
    assert_quiet(r);
}

Bytes join_answer(Bytes request, IbMtu mtu)
{
    request.at[3] = 0x81;
    stl_be_p(request.at + 56 + 32, GROUP_QKEY);
    stw_be_p(request.at + 56 + 36, GROUP_LID);
    request.at[56 + 38] = 0x80 | mtu;
    request.at[56 + 39] = 0x11;
    stl_be_p(request.at + 56 + 44, GROUP_SL << 28 | 0xabcde << 8 | 1);
    return request;
}

Bytes path_answer(Bytes request, uint16_t dlid)
{
    request.at[3] = 0x81;
    stw_be_p(request.at + 56 + 40, dlid);
    request.at[56 + 53] = PATH_SL;
    return request;
}

IbPacket unicast(unsigned guest, uint32_t qpn)
{
    return (IbPacket) {
        .dlid = GATEWAY_LID,
        .slid = GUEST_LID + guest,
        .opcode = IB_OPCODE(IB_UD, IB_OP_SEND_ONLY),
        .pkey = IB_PKEY_DEFAULT,
        .dest_qp = qpn,
        .qkey = GROUP_QKEY,
        .src_qp = GUEST_QPN,
    };
}

IbPacket broadcast(unsigned guest)
{
    IbPacket pkt = unicast(guest, IB_QPN_MULTICAST);

    pkt.dlid = GROUP_LID;
    pkt.has_grh = true;
    stq_be_p(pkt.grh.sgid, IB_GID_PREFIX_DEFAULT);
    stq_be_p(pkt.grh.sgid + 8, TEST_GUID(10 + guest) + 1);
    memcpy(pkt.grh.dgid, hex(BROADCAST_GID).at, IB_GID_SIZE);
    return pkt;
}

IbPacket sa_packet(void)
{
    IbPacket pkt = unicast(0, IB_QPN_GSI);

    pkt.slid = SA_LID;
    pkt.qkey = IB_QKEY_GSI;
    pkt.src_qp = IB_QPN_GSI;
    return pkt;
}

void arrive(Rig *r, IbPacket pkt, Bytes payload)
{
    /* Send the payload in two parts, as when it crosses a page of the guest. */
    const struct iovec iov[] = {
        { payload.at, payload.size / 2 },
        { payload.at + payload.size / 2, payload.size - payload.size / 2 },
    };

    pkt.length = payload.size;
    pkt.iov = iov;
    pkt.iov_count = ARRAY_SIZE(iov);
    ib_port_arrive(r->gw.port, &pkt);
    run_gateway();
}

void from_sa(Rig *r, Bytes mad)
{
    arrive(r, sa_packet(), mad);
}

void from_ethernet(Rig *r, Bytes frame)
{
    ib_gateway_from_ethernet(&r->gw, frame.at, frame.size);
    run_gateway();
}

/* The guest's address offers connected mode. */
Bytes guest_asks(unsigned guest)
{
    return hex("08060000 0020 0800 14 04 0001 80000048 fe80000000000000"
               "%016llx" GUEST_IP "00ffffff" BROADCAST_GID HOST_IP,
               TEST_GUID(10 + guest) + 1);
}

Bytes host_answers(void)
{
    return hex(GUEST_MAC HOST_MAC "0806 0001 0800 06 04 0002"
               HOST_MAC HOST_IP GUEST_MAC GUEST_IP);
}

uint16_t checksum(Bytes bytes)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < bytes.size; i++) {
        sum += bytes.at[i] << (i % 2 ? 0 : 8);
    }
    return ~(sum % 0xffff ?: 0xffff);
}

Bytes ip_packet(bool from_guest, uint8_t protocol, uint16_t fragment,
                Bytes options, Bytes payload)
{
    const char *addresses = from_guest ? GUEST_IP HOST_IP : HOST_IP GUEST_IP;
    Bytes header = join(hex("4%zx00 %04zx 7777 %04x 40 %02x 0000 %s",
                            5 + options.size / 4,
                            20 + options.size + payload.size, fragment,
                            protocol, addresses), options);

    stw_be_p(header.at + 10, checksum(header));
    if (protocol == 6 || protocol == 17) {
        uint16_t sum = checksum(join(hex("%s 00 %02x %04zx", addresses,
                                         protocol, payload.size), payload));

        stw_be_p(payload.at + (protocol == 6 ? 16 : 6), sum ?: 0xffff);
    }
    return join(header, payload);
}

Bytes sized_packet(bool from_guest, size_t size, uint16_t fragment)
{
    Bytes payload = { size - 20 };

    for (size_t i = 0; i < payload.size; i++) {
        payload.at[i] = i % 251;
    }
    return ip_packet(from_guest, 253, fragment, (Bytes) { 0 }, payload);
}

void guest_sends(Rig *r, Bytes ip)
{
    arrive(r, unicast(0, HOST_QPN), join(hex("08000000"), ip));
}

void host_sends(Rig *r, Bytes ip)
{
    from_ethernet(r, join(hex(GUEST_MAC HOST_MAC "0800"), ip));
}

Bytes guest_gets(Rig *r)
{
    Output out = take(&r->packets);

    g_assert_cmpuint(out.pkt.dlid, ==, GUEST_LID);
    g_assert_cmphex(out.pkt.dest_qp, ==, GUEST_QPN);
    g_assert_cmphex(out.pkt.src_qp, ==, HOST_QPN);
    assert_bytes(slice(out.data, 0, 4), hex("08000000"));
    return slice(out.data, 4, out.data.size - 4);
}

Bytes host_gets(Rig *r)
{
    Bytes frame = take(&r->frames).data;
    size_t size = lduw_be_p(frame.at + 16);

    assert_bytes(slice(frame, 0, 14), hex(HOST_MAC GUEST_MAC "0800"));
    g_assert_cmpuint(frame.size, ==, MAX(14 + size, 60));
    return slice(frame, 14, size);
}
