/*
 * What the gateway makes of ARP, IPv4 and DHCP, and of junk
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "gateway-rig.h"

#define DF 0x4000
#define MF 0x2000

static const Bytes none;

UNIT_TEST("/gateway/arp-from-guest", gateway_arp_from_guest)
{
    Rig *r = rig_joined(IB_MTU_2048);
    Output out;

    arrive(r, broadcast(0), guest_asks(0));
    assert_bytes(take(&r->frames).data,
                 slice(hex(ALL_MACS GUEST_MAC "0806 0001 0800 06 04 0001"
                           GUEST_MAC GUEST_IP "000000000000" HOST_IP), 0, 60));
    from_ethernet(r, host_answers());
    from_sa(r, path_answer(take(&r->mads).data, GUEST_LID));
    out = take(&r->packets);
    assert_bytes(out.data, hex("08060000 0020 0800 14 04 0002" HOST_ADDRESS
                               HOST_IP "00000048" GUEST_GID GUEST_IP));
    g_assert_false(out.pkt.has_grh);
    g_assert_cmpuint(out.pkt.sl, ==, PATH_SL);
    g_assert_cmphex(out.pkt.qkey, ==, GROUP_QKEY);
    assert_quiet(r);
}

static Bytes host_asks(void)
{
    return hex(ALL_MACS HOST_MAC "0806 0001 0800 06 04 0001"
               HOST_MAC HOST_IP "000000000000" GUEST_IP);
}

UNIT_TEST("/gateway/arp-from-host", gateway_arp_from_host)
{
    Rig *r = rig_joined(IB_MTU_2048);
    Output out;

    from_ethernet(r, host_asks());
    out = take(&r->packets);
    assert_bytes(out.data, hex("08060000 0020 0800 14 04 0001" HOST_ADDRESS
                               HOST_IP "%040x" GUEST_IP, 0));
    g_assert_cmphex(out.pkt.dlid, ==, GROUP_LID);
    g_assert_cmphex(out.pkt.dest_qp, ==, 0xffffff);
    g_assert_cmpuint(out.pkt.sl, ==, GROUP_SL);
    g_assert_true(out.pkt.has_grh);
    g_assert_cmphex(out.pkt.grh.traffic_class, ==, 0x11);
    g_assert_cmphex(out.pkt.grh.flow_label, ==, 0xabcde);
    g_assert_cmpuint(out.pkt.grh.hop_limit, ==, 1);
    g_assert_cmpmem(out.pkt.grh.sgid, 16, hex(GATEWAY_GID).at, 16);
    g_assert_cmpmem(out.pkt.grh.dgid, 16, hex(BROADCAST_GID).at, 16);
    /* The copy that the port loops back goes nowhere. */
    assert_quiet(r);

    arrive(r, unicast(0, HOST_QPN),
           hex("08060000 0020 0800 14 04 0002 00000048" GUEST_GID GUEST_IP
               HOST_ADDRESS HOST_IP));
    assert_bytes(take(&r->frames).data,
                 slice(hex(HOST_MAC GUEST_MAC "0806 0001 0800 06 04 0002"
                           GUEST_MAC GUEST_IP HOST_MAC HOST_IP), 0, 60));
}

/* The caches of both sides are older than the gateway. */
UNIT_TEST("/gateway/restart", gateway_restart)
{
    Rig *r = rig_joined(IB_MTU_2048);
    Bytes ip = sized_packet(true, 100, 0);

    guest_sends(r, ip);
    assert_dropped(r, IB_GATEWAY_UNKNOWN_SOURCE, 1);
    arrive(r, unicast(0, HOST_QPN), guest_asks(0));
    assert_bytes(slice(take(&r->frames).data, 0, 12), hex(ALL_MACS GUEST_MAC));
    guest_sends(r, ip);
    assert_dropped(r, IB_GATEWAY_UNKNOWN_DESTINATION, 1);
    from_ethernet(r, host_answers());
    guest_sends(r, ip);
    assert_bytes(host_gets(r), ip);
}

UNIT_TEST("/gateway/ipv4", gateway_ipv4)
{
    static const size_t sizes[] = { 20, 21, 46, 47, 1500 };
    Rig *r = rig_acquainted(IB_MTU_2048);

    for (unsigned i = 0; i < ARRAY_SIZE(sizes); i++) {
        Bytes ip = sized_packet(true, sizes[i], DF);

        guest_sends(r, ip);
        assert_bytes(host_gets(r), ip);
        host_sends(r, slice(ip, 0, MAX(ip.size, 46)));
        assert_bytes(guest_gets(r), ip);
        arrive(r, broadcast(0), join(hex("08000000"), ip));
        assert_bytes(take(&r->frames).data,
                     slice(join(hex(ALL_MACS GUEST_MAC "0800"), ip), 0,
                           MAX(14 + ip.size, 60)));
    }
    assert_quiet(r);
    settle();
}

static Bytes segment(bool from_guest, uint8_t flags, Bytes options)
{
    return ip_packet(from_guest, 6, DF, none,
                     join(hex("8000 0050 12345678 00000000 %zx0 %02x ffff"
                              "0000 0000", 5 + options.size / 4, flags),
                          options));
}

UNIT_TEST("/gateway/mss", gateway_mss)
{
    static const struct {
        uint8_t flags;
        const char *before, *after;
    } cases[] = {
        { 0x02, "020407d4", "020405b4" },
        { 0x12, "01 0204ffc8 030307", "01 020405b4 030307" },
        { 0x02, "02040218", "02040218" },
        { 0x10, "020407d4", "020407d4" },
        { 0x02, "0800 0101 020407d4", "0800 0101 020407d4" },
        { 0x02, "010101 02", "010101 02" },
        { 0x02, "0101 0204", "0101 0204" },
    };
    Rig *r = rig_acquainted(IB_MTU_2048);

    for (unsigned i = 0; i < ARRAY_SIZE(cases); i++) {
        Bytes before = hex("%s", cases[i].before);
        Bytes after = hex("%s", cases[i].after);

        guest_sends(r, segment(true, cases[i].flags, before));
        assert_bytes(host_gets(r), segment(true, cases[i].flags, after));
        host_sends(r, segment(false, cases[i].flags, before));
        assert_bytes(guest_gets(r), segment(false, cases[i].flags, after));
    }

    r = rig_acquainted(IB_MTU_1024);
    host_sends(r, segment(false, 0x02, hex("020405b4")));
    assert_bytes(guest_gets(r), segment(false, 0x02, hex("020403d4")));
}

UNIT_TEST("/gateway/fragments", gateway_fragments)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    Bytes data = slice(sized_packet(true, 4120, 0), 20, 4100);
    /* Only option 0x94, Router Alert, is to be copied into every fragment. */
    Bytes options = hex("07030400"), both = join(hex("94040000"), options);

    guest_sends(r, ip_packet(true, 253, 0, both, slice(data, 0, 2000)));
    assert_bytes(host_gets(r),
                 ip_packet(true, 253, MF, both, slice(data, 0, 1472)));
    assert_bytes(host_gets(r),
                 ip_packet(true, 253, 184, hex("94040000 01010100"),
                           slice(data, 1472, 528)));

    /* A jumbo frame, and itself a fragment from the middle */
    host_sends(r, ip_packet(false, 253, MF | 100, none, slice(data, 0, 4096)));
    for (unsigned at = 0; at < 4096; at += 2024) {
        assert_bytes(guest_gets(r),
                     ip_packet(false, 253, MF | (100 + at / 8), none,
                               slice(data, at, MIN(2024, 4096 - at))));
    }
    assert_quiet(r);
}

static void assert_report(Bytes got, Bytes cause, unsigned mtu)
{
    Bytes icmp = join(hex("0304 0000 0000 %04x", mtu), slice(cause, 0, 28));

    stw_be_p(icmp.at + 2, checksum(icmp));
    assert_bytes(slice(got, 20, got.size - 20), icmp);
    g_assert_cmphex(checksum(slice(got, 0, 20)), ==, 0);
    g_assert_cmpuint(got.at[9], ==, 1);
    assert_bytes(slice(got, 12, 8),
                 join(slice(cause, 16, 4), slice(cause, 12, 4)));
}

UNIT_TEST("/gateway/must-fragment", gateway_must_fragment)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    Bytes up = sized_packet(true, 1501, DF);
    Bytes down = sized_packet(false, 2045, DF);

    guest_sends(r, up);
    assert_report(guest_gets(r), up, 1500);
    host_sends(r, down);
    assert_report(host_gets(r), down, 2044);
    assert_dropped(r, IB_GATEWAY_TOO_LONG, 2);

    arrive(r, broadcast(0), join(hex("08000000"), up));
    guest_sends(r, sized_packet(true, 1501, DF | 1));
    guest_sends(r, ip_packet(true, 1, DF, none, slice(hex("0b"), 0, 1600)));
    assert_dropped(r, IB_GATEWAY_TOO_LONG, 3);
}

/* @kind is the hardware type and length; requests are from port 68. */
static Bytes dhcp(bool request, const char *kind, uint16_t flags,
                  const char *chaddr, const char *id)
{
    Bytes name = hex("%s", id);
    Bytes message = hex("%02x %s 00 01020304 0000 %04x %032x %s",
                        request ? 1 : 2, kind, flags, 0, chaddr);

    message = join(slice(message, 0, 236),
                   hex("63825363 350101 00 3d %02zx %s ff", name.size, id));
    return ip_packet(request, 17, 0, none,
                     join(hex("%s %04zx 0000",
                              request ? "0044 0043" : "0043 0044",
                              8 + message.size), message));
}

static void get_lease(const char *kind, uint16_t flags, const char *chaddr,
                      const char *id, const char *outer_id)
{
    Rig *r = rig_joined(IB_MTU_2048);

    arrive(r, broadcast(0),
           join(hex("08000000"), dhcp(true, kind, flags, chaddr, id)));
    assert_bytes(take(&r->frames).data,
                 join(hex(ALL_MACS GUEST_MAC "0800"),
                      dhcp(true, "0106", flags, GUEST_MAC, outer_id)));
    from_ethernet(r, join(hex(ALL_MACS HOST_MAC "0800"),
                          dhcp(false, "0106", flags, GUEST_MAC, outer_id)));
    from_sa(r, path_answer(take(&r->mads).data, GUEST_LID));
    assert_bytes(guest_gets(r), dhcp(false, kind, flags, chaddr, id));
    assert_quiet(r);
}

UNIT_TEST("/gateway/dhcp-rfc-4390", gateway_dhcp_rfc_4390)
{
    const char *id = "ff 00000000 0002 000002c9 00 0002550000000a01";

    get_lease("2000", 0x8000, "", id, id);
}

UNIT_TEST("/gateway/dhcp-udhcpc", gateway_dhcp_udhcpc)
{
    get_lease("0106", 0, "80000048fe80", "01 80000048fe80", "01" GUEST_MAC);
    get_lease("0106", 0, "80000048fe80", "01 112233445566", "01 112233445566");
}

UNIT_TEST("/gateway/dhcp-server-on-ipoib", gateway_dhcp_server_on_ipoib)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    Bytes reply = dhcp(false, "0106", 0x8000, HOST_MAC, "01" HOST_MAC);

    host_sends(r, dhcp(true, "0106", 0, HOST_MAC, "01" HOST_MAC));
    assert_bytes(guest_gets(r),
                 dhcp(true, "0106", 0x8000, HOST_MAC, "01" HOST_MAC));
    guest_sends(r, reply);
    assert_bytes(host_gets(r), reply);
}

UNIT_TEST("/gateway/dhcp-left-alone", gateway_dhcp_left_alone)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    Bytes ip = dhcp(true, "2000", 0x8000, "", "00"), got;

    /* A datagram without a checksum stays without one. */
    stw_be_p(ip.at + 26, 0);
    guest_sends(r, ip);
    got = host_gets(r);
    assert_bytes(slice(got, 26, 5), hex("0000 01 0106"));

    /* From a relay */
    ip.at[28 + 24] = 10;
    guest_sends(r, ip);
    assert_bytes(host_gets(r), ip);
}

UNIT_TEST("/gateway/refused-frames", gateway_refused_frames)
{
    static const struct {
        const char *header;
        IbGatewayDrop cause;
    } cases[] = {
        { GUEST_MAC HOST_MAC "86dd", IB_GATEWAY_PROTOCOL },
        { GUEST_MAC HOST_MAC "8100", IB_GATEWAY_PROTOCOL },
        { GUEST_MAC HOST_MAC "0806", IB_GATEWAY_MALFORMED },
        { GUEST_MAC ALL_MACS "0800", IB_GATEWAY_MALFORMED },
        { "01005e000001" HOST_MAC "0800", IB_GATEWAY_MULTICAST },
        { ALL_MACS GUEST_MAC "0800", IB_GATEWAY_LOOP },
        { "525400000001" HOST_MAC "0800", IB_GATEWAY_UNKNOWN_DESTINATION },
        { "021b00000001" HOST_MAC "0800", IB_GATEWAY_UNKNOWN_DESTINATION },
    };
    Rig *r = rig_acquainted(IB_MTU_2048);
    Bytes ip = sized_packet(false, 100, 0);

    for (unsigned i = 0; i < ARRAY_SIZE(cases); i++) {
        from_ethernet(r, join(hex("%s", cases[i].header), ip));
        assert_dropped(r, cases[i].cause, 1);
    }
    host_sends(r, sized_packet(false, 100, 0x1fff));
    ip.at[8]++;
    host_sends(r, ip);
    assert_dropped(r, IB_GATEWAY_MALFORMED, 2);
}

UNIT_TEST("/gateway/refused-packets", gateway_refused_packets)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    const uint64_t *port_drops = r->gw.port->counters.drops;
    IbPacket pkts[6];

    for (unsigned i = 0; i < ARRAY_SIZE(pkts); i++) {
        pkts[i] = i < 4 ? unicast(0, HOST_QPN) : broadcast(0);
    }
    pkts[0].qkey++;
    pkts[1].pkey = 0x8001;
    pkts[2].opcode = IB_OPCODE(IB_RC, IB_OP_SEND_ONLY);
    pkts[3].src_qp = 0;
    pkts[4].grh.dgid[15] = 1;
    pkts[5].has_grh = false;
    for (unsigned i = 0; i < ARRAY_SIZE(pkts); i++) {
        arrive(r, pkts[i], guest_asks(0));
    }
    g_assert_cmpuint(port_drops[IB_DROP_QKEY], ==, 1);
    g_assert_cmpuint(port_drops[IB_DROP_PKEY], ==, 1);
    g_assert_cmpuint(port_drops[IB_DROP_WRONG_PEER], ==, 1);
    r->drops[IB_GATEWAY_MALFORMED]++;
    assert_dropped(r, IB_GATEWAY_MULTICAST, 2);
}

UNIT_TEST("/gateway/cut-short", gateway_cut_short)
{
    Rig *r = rig_acquainted(IB_MTU_2048);
    Bytes ip = sized_packet(true, 40, 0);
    const Bytes packets[] = { guest_asks(0), join(hex("08000000"), ip) };
    const Bytes frames[] = {
        host_asks(), join(hex(GUEST_MAC HOST_MAC "0800"), ip)
    };

    for (unsigned i = 0; i < 2; i++) {
        for (size_t size = 0; size < packets[i].size; size++) {
            arrive(r, broadcast(0), slice(packets[i], 0, size));
        }
        for (size_t size = 0; size < frames[i].size; size++) {
            from_ethernet(r, slice(frames[i], 0, size));
        }
        assert_dropped(r, IB_GATEWAY_MALFORMED,
                       packets[i].size + frames[i].size);
    }
}

static void assert_sound(GQueue *queue, size_t header, size_t mtu)
{
    while (queue->length) {
        Bytes data = take(queue).data;
        Bytes ip = slice(data, header, data.size - header);

        g_assert_cmpuint(ip.size, <=, mtu);
        g_assert_cmpuint(lduw_be_p(ip.at + 2), <=, ip.size);
        g_assert_cmphex(checksum(slice(ip, 0, (ip.at[0] & 15) * 4)), ==, 0);
    }
}

/* Random damage behind a right checksum; what comes out is sound IPv4. */
UNIT_TEST("/gateway/damaged-packets", gateway_damaged_packets)
{
    Rig *r = rig_acquainted(IB_MTU_256);
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    const Bytes seeds[] = {
        dhcp(true, "0106", 0, "80000048fe80", "01 80000048fe80"),
        dhcp(false, "0106", 0, GUEST_MAC, "01" GUEST_MAC),
        segment(true, 0x02, hex("01 0204ffc8 030307")),
        ip_packet(true, 1, 0, hex("94040000 07030400"), slice(none, 0, 2000)),
    };
    unsigned carried = 0;

    for (unsigned i = 0; i < 5000; i++) {
        Bytes ip = seeds[i % ARRAY_SIZE(seeds)];

        for (unsigned n = 0; n < 3; n++) {
            ip.at[g_rand_int_range(rand, 0, n ? ip.size : 48)] =
                g_rand_int(rand);
        }
        stw_be_p(ip.at + 10, 0);
        stw_be_p(ip.at + 10, checksum(slice(ip, 0, (ip.at[0] & 15) * 4)));
        guest_sends(r, ip);
        host_sends(r, ip);
        carried += r->frames.length && r->packets.length;
        assert_sound(&r->frames, 14, 1500);
        assert_sound(&r->packets, 4, 252);
    }
    g_assert_cmpuint(carried, >, 2500);
}
