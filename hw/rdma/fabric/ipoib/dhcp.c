/*
 * DHCP across the gateway
 *
 * An IPoIB address does not fit into a message.  By RFC 4390 a client leaves
 * it out, names itself in an option and asks for broadcast replies.  Other
 * clients claim to be on Ethernet and send its first six bytes, which tell no
 * two guests apart.  An Ethernet server sees either kind under the address
 * that the gateway gave it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "net/checksum.h"
#include "internal.h"

enum { UDP_DESTINATION = 2, UDP_LENGTH = 4, UDP_CHECKSUM = 6, UDP_DATA = 8 };
enum { SERVER_PORT = 67, CLIENT_PORT = 68 };

/* Offsets in a message */
enum {
    DHCP_OP = 0,
    DHCP_HTYPE = 1,
    DHCP_HLEN = 2,
    DHCP_FLAGS = 10,
    DHCP_GIADDR = 24,
    DHCP_CHADDR = 28,
    DHCP_COOKIE = 236,
    DHCP_OPTIONS = 240,
};
enum { BOOT_REQUEST = 1, BOOT_REPLY = 2 };
enum { OPTION_PAD = 0, OPTION_CLIENT_ID = 61, OPTION_END = 255 };

#define COOKIE          0x63825363
#define FLAG_BROADCAST  0x80
#define HTYPE_ETHERNET  1

/* The address in a client identifier that is an Ethernet address, or NULL */
static uint8_t *dhcp_ethernet_client_id(uint8_t *message, size_t size)
{
    size_t at = DHCP_OPTIONS;

    if (size < DHCP_OPTIONS || ldl_be_p(message + DHCP_COOKIE) != COOKIE) {
        return NULL;
    }
    while (at + 3 + ETH_ALEN <= size && message[at] != OPTION_END) {
        uint8_t *option = message + at;

        if (option[0] == OPTION_CLIENT_ID && option[1] == 1 + ETH_ALEN &&
            option[2] == HTYPE_ETHERNET) {
            return option + 3;
        }
        at += option[0] == OPTION_PAD ? 1 : 2 + option[1];
    }
    return NULL;
}

/*
 * Replace the client's hardware address with @name.  A client identifier that
 * repeats the old address is replaced too.
 */
static void dhcp_rename_client(uint8_t *message, size_t size,
                               const IbGatewayClient *name)
{
    uint8_t *id = dhcp_ethernet_client_id(message, size);

    if (id && message[DHCP_HLEN] == ETH_ALEN && name->hlen == ETH_ALEN &&
        !memcmp(id, message + DHCP_CHADDR, ETH_ALEN)) {
        memcpy(id, name->chaddr, ETH_ALEN);
    }
    message[DHCP_HTYPE] = name->htype;
    message[DHCP_HLEN] = name->hlen;
    memcpy(message + DHCP_CHADDR, name->chaddr, DHCP_CHADDR_SIZE);
}

static void dhcp_translate_request(IbGateway *gw, const IbFrameAddress *addr,
                                   uint8_t *message, size_t size)
{
    IbGatewayClient name = { .htype = HTYPE_ETHERNET, .hlen = ETH_ALEN };
    IbGatewayClient *client;

    if (addr->to == IB_SIDE_IPOIB) {
        /* A server on IPoIB cannot send to an Ethernet address. */
        message[DHCP_FLAGS] |= FLAG_BROADCAST;
        return;
    }
    client = &ib_station_by_mac(gw, IB_SIDE_IPOIB, addr->source)->client;
    client->known = true;
    client->htype = message[DHCP_HTYPE];
    client->hlen = message[DHCP_HLEN];
    memcpy(client->chaddr, message + DHCP_CHADDR, DHCP_CHADDR_SIZE);

    memcpy(name.chaddr, addr->source, ETH_ALEN);
    dhcp_rename_client(message, size, &name);
}

static void dhcp_translate_reply(IbGateway *gw, IbFrameAddress *addr,
                                 uint8_t *message, size_t size)
{
    const IbStation *neighbour =
        ib_station_by_mac(gw, IB_SIDE_IPOIB, message + DHCP_CHADDR);

    if (addr->to == IB_SIDE_IPOIB && neighbour && neighbour->client.known) {
        dhcp_rename_client(message, size, &neighbour->client);
        /* Unicast the reply, since other clients may use the same chaddr. */
        addr->destination = neighbour->mac;
    }
}

void ib_gateway_translate_dhcp(IbGateway *gw, IbFrameAddress *addr,
                               uint8_t *udp, size_t size)
{
    size_t length = size < UDP_DATA ? 0 : lduw_be_p(udp + UDP_LENGTH);
    uint8_t *message;
    uint16_t port;
    uint32_t before;

    if (length < UDP_DATA + DHCP_COOKIE || length > size) {
        return;
    }
    port = lduw_be_p(udp + UDP_DESTINATION);
    message = udp + UDP_DATA;
    length -= UDP_DATA;

    /* Leave relayed messages alone: their client is on another link. */
    if ((port != SERVER_PORT && port != CLIENT_PORT) ||
        ldl_be_p(message + DHCP_GIADDR)) {
        return;
    }
    before = net_checksum_add(length, message);
    if (port == SERVER_PORT && message[DHCP_OP] == BOOT_REQUEST) {
        dhcp_translate_request(gw, addr, message, length);
    } else if (port == CLIENT_PORT && message[DHCP_OP] == BOOT_REPLY) {
        dhcp_translate_reply(gw, addr, message, length);
    }
    if (lduw_be_p(udp + UDP_CHECKSUM)) {
        ib_checksum_adjust(udp + UDP_CHECKSUM, before,
                           net_checksum_add(length, message));
    }
}
