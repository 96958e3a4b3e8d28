/*
 * What the unit tests share: a clock to step, nodes, links and snapshots
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TESTS_EHCA_UNIT_FIXTURE_H
#define TESTS_EHCA_UNIT_FIXTURE_H

#include "hw/rdma/fabric/sm.h"
#include "hw/rdma/fabric/switch.h"
#include "hw/rdma/ib/agent/agent.h"
#include "qemu/timer.h"
#include "hw/rdma/ib/vmstate.h"

typedef struct UnitTest {
    const char *path;
    void (*run)(void);
} UnitTest;

void unit_register(UnitTest *test);

/* Define a test.  What its body makes with new_*() is freed when it returns. */
#define UNIT_TEST(path, name) \
    static void name(void); \
    static void __attribute__((constructor)) register_##name(void) \
    { \
        static UnitTest test = { path, name }; \
        unit_register(&test); \
    } \
    static void name(void)

void fixture_init(void);
void fixture_clear(void);

/* Call @destroy at the end of the test, the latest first. */
void fixture_defer(GDestroyNotify destroy, void *object);

/* The virtual clock moves only here. */
int64_t clock_now(void);
void clock_step(int64_t ns);
/* Run the next timer; false if none is armed. */
bool clock_step_next(void);
bool clock_is_idle(void);
/* Run what is due within a microsecond, which must leave nothing armed. */
void settle(void);

/* An adapter that remembers what its ports were given */
typedef struct TestAdapter {
    IbNode node;
    IbPort *port;           /* port 1 */
    unsigned changes;
    unsigned received;
    IbPacket last;
    uint8_t payload[IB_MAX_PAYLOAD];

    /* Responses and traps, once listen_for_smps() has been called */
    unsigned smps;
    uint8_t smp[IB_MAD_SIZE];
} TestAdapter;

#define TEST_GUID(n)    (0x0002550000000000ULL + ((n) << 8))

/* The QP at which the PMA of a TestAdapter's port answers */
static inline uint32_t test_pma_qp(uint8_t port)
{
    return 2 * port;
}

/* A new adapter with two 4X DDR ports */
TestAdapter *new_adapter(uint64_t guid, IbMtu mtu);
IbSwitch *new_switch(uint64_t guid, uint8_t port_count);
IbSm *new_manager(IbPort *port);

static inline IbPort *switch_port(IbSwitch *sw, unsigned number)
{
    return ib_node_port(&sw->node, number);
}

/* A new adapter, with port 1 cabled to @port */
TestAdapter *adapter_at(IbPort *port, uint64_t guid);

/* A UD send from @port of @length bytes, up to one more than any MTU */
IbPacket datagram(const IbPort *port, uint16_t dlid, uint32_t length);
void send_datagram(IbPort *port, uint16_t dlid);

/* A link that counts packets, and on demand loses them or has no room */
typedef struct TestLink {
    IbLinkOps ops;
    bool full;
    unsigned transmitted;
    unsigned to_lose;
} TestLink;

TestLink *new_link(IbPort *from);

/* Act as the manager on port 1. */
void listen_for_smps(TestAdapter *a);

/* Send @smp and put the response in its place; false if none came. */
bool exchange(TestAdapter *a, uint8_t *smp, uint16_t dlid);

/* A directed request, with a character for each exit: "\1\3" */
void directed_smp(uint8_t *smp, const char *path, uint8_t method,
                  uint16_t attribute, uint32_t modifier);

/* These return the status, and leave the response's attribute in @data. */
unsigned smp_get(TestAdapter *a, const char *path, uint16_t attribute,
                 uint32_t modifier, uint8_t *data);
unsigned smp_set(TestAdapter *a, const char *path, uint16_t attribute,
                 uint32_t modifier, uint8_t *data);

/* Change one field of a PortInfo; returns the status. */
unsigned set_port_field(TestAdapter *a, const char *path, unsigned port,
                        IbField field, uint64_t value);

GBytes *save_state(const VMStateDescription *vmsd, void *object);
int load_state(const VMStateDescription *vmsd, void *object, GBytes *state);

/* What error_report() and warn_report() said since the last call */
char *take_reports(void);

#endif
