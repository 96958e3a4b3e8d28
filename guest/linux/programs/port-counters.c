/*
 * Read or clear the PortCounters of any port in the subnet
 *
 * The request goes to QP1.  An eHCA's driver redirects it to the QP of the
 * adapter's own agent.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "number.h"
#include "umad.h"

enum {
    PERFORMANCE_CLASS = 0x04,
    PORT_COUNTERS = 0x12,
    STATUS_REDIRECT = 0x02,

    /* Offsets in the payload: of the attribute, and of a redirect's fields */
    DATA = 40,
    REDIRECT_LID = DATA + 28,
    REDIRECT_QP = DATA + 33,
    REDIRECT_QKEY = DATA + 36,
};

static const struct {
    const char *name;
    unsigned offset, size;
} counters[] = {
    { "LinkDowned", 7, 1 },
    { "PortRcvErrors", 8, 2 },
    { "PortRcvSwitchRelayErrors", 12, 2 },
    { "PortXmitDiscards", 14, 2 },
    { "VL15Dropped", 22, 2 },
    { "PortXmitData", 24, 4 },
    { "PortRcvData", 28, 4 },
    { "PortXmitPkts", 32, 4 },
    { "PortRcvPkts", 36, 4 },
};

static uint32_t mad_field(const Message *message, unsigned offset,
                          unsigned size)
{
    uint32_t value = 0;

    while (size--) {
        value = value << 8 | message->payload[offset++];
    }
    return value;
}

int main(int argc, char **argv)
{
    int clear = argc > 1 && !strcmp(argv[1], "-c");
    Message response;
    Message request = {
        .base_version = 1,
        .class = PERFORMANCE_CLASS,
        .class_version = 1,
        .method = clear ? METHOD_SET : METHOD_GET,
        .attribute = PORT_COUNTERS,
    };
    uint16_t lid;
    Port port;

    if (argc != 4 + clear) {
        errx(2, "usage: port-counters [-c] FROM LID PORT, "
             "as in port-counters umad0 3 2");
    }
    argv += clear;
    lid = parse_number(argv[2], 1, 0xbfff);
    request.payload[DATA + 1] = parse_number(argv[3], 0, 0xff);
    memset(request.payload + DATA + 2, 0xff, 2);    /* select all counters */
    port = umad_open_port(argv[1], PERFORMANCE_CLASS, 0);

    umad_send(&port, lid, 1, QP1_QKEY, &request);
    umad_receive(&port, lid, 1, &response);
    if (response.status == STATUS_REDIRECT) {
        uint32_t qp = mad_field(&response, REDIRECT_QP, 3);

        lid = mad_field(&response, REDIRECT_LID, 2);
        printf("RedirectLID %u\nRedirectQP %u\n", lid, qp);
        request.transaction++;
        umad_send(&port, lid, qp, mad_field(&response, REDIRECT_QKEY, 4),
                  &request);
        umad_receive(&port, lid, qp, &response);
    }
    if (response.status) {
        errx(1, "LID %u answers with status 0x%x", lid, response.status);
    }
    for (size_t i = 0; i < sizeof(counters) / sizeof(*counters); i++) {
        printf("%s %u\n", counters[i].name,
               mad_field(&response, DATA + counters[i].offset,
                         counters[i].size));
    }
    return 0;
}
