/*
 * InfiniPath qtests: as much of an agent as the built-in manager needs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "card.h"

enum { SET = 2, GET_RESPONSE = 0x81, DIRECTED = 0x81 };
enum { NODE_INFO = 0x11, PORT_INFO = 0x15, PKEY_TABLE = 0x16 };

/* In an SMP, and in a PortInfo */
enum { CLASS = 1, METHOD = 3, STATUS = 4, HOP_COUNT = 7, ATTRIBUTE = 16,
       ATTRIBUTE_DATA = 64, RETURN_PATH = 192 };
enum { LID = 16, LOCAL_PORT = 28, STATE = 32, SPEEDS = 35, VL_CAP = 37,
       MTU_CAP = 41 };

uint16_t card_lid(const Card *c)
{
    return lduw_be_p(c->port_info + LID);
}

static void answer_node_info(Card *c, uint8_t *data)
{
    g_autoptr(QDict) info = card_info(c);

    /* Base and class version 1, a CA with one port, its GUIDs, 4 P_Keys */
    stl_be_p(data, 0x01010101);
    for (unsigned i = 0; i < 3; i++) {
        stq_be_p(data + 4 + 8 * i, member_u64(info, "guid"));
    }
    stw_be_p(data + 28, 4);
    data[36] = 1;
}

static void answer_port_info(Card *c, uint8_t *data, bool is_set)
{
    uint8_t *info = c->port_info;

    if (is_set) {
        unsigned state = data[STATE] & 15;

        memcpy(info, data, sizeof(c->port_info));
        card_command(c, state == 3 ? DO_ARM : state == 4 ? DO_ACTIVATE : 0);
    }
    /* Port 1, with 4X at SDR, VL0 and an MTU of 4096 */
    stl_be_p(info + LOCAL_PORT, 0x01020302);
    stw_be_p(info + STATE, 0x1152 + ((card_get(c, IBC_STATUS) >> 4) << 8));
    info[SPEEDS] = 0x11;
    info[VL_CAP] = 0x10;
    info[MTU_CAP] = 5;
    memcpy(data, info, sizeof(c->port_info));
}

static void answer(Card *c)
{
    uint8_t bytes[MAX_PACKET], *smp;
    Packet p = *SMP(0);
    size_t size;
    Arrival in;

    card_take(c, 0, &in);
    g_assert_cmpuint(in.header[0] >> 4, ==, 15);
    p.dlid = lduw_be_p(in.header + 6);
    p.slid = lduw_be_p(in.header + 2);
    size = packet_build(&p, bytes);
    smp = memcpy(bytes + size - p.length, in.payload, p.length);
    stq_be_p(smp - 8, 0);
    switch (lduw_be_p(smp + ATTRIBUTE)) {
    case NODE_INFO:
        answer_node_info(c, smp + ATTRIBUTE_DATA);
        break;
    case PORT_INFO:
        answer_port_info(c, smp + ATTRIBUTE_DATA, smp[METHOD] == SET);
        break;
    case PKEY_TABLE:
        stw_be_p(smp + ATTRIBUTE_DATA, 0xffff);
        break;
    }
    smp[METHOD] = GET_RESPONSE;
    if (smp[CLASS] == DIRECTED) {
        smp[STATUS] = 0x80;
        smp[RETURN_PATH + smp[HOP_COUNT]] = 1;
    }
    card_store(c, buffer_offset(0), bytes, size);
}

/* The manager has finished once it has been silent for a second. */
void cards_join(Card *cards, unsigned count)
{
    for (unsigned silent = 0; silent < 50; silent++) {
        step_clock(cards->f, 20 * SCALE_MS);
        for (Card *c = cards; c < cards + count; c++) {
            while (card_waiting(c, 0)) {
                answer(c);
                silent = 0;
            }
        }
    }
    for (Card *c = cards; c < cards + count; c++) {
        assert_register(c, IBC_STATUS, ACTIVE);
        card_calm(c);
    }
}
