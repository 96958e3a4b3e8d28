/*
 * What the unit tests share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "io/channel-buffer.h"
#include "migration/qemu-file.h"
#include "qemu/error-report.h"
#include "qemu/iov.h"
#include "system/cpu-timers.h"
#include "fixture.h"

typedef struct Deferred {
    GDestroyNotify destroy;
    void *object;
} Deferred;

static int64_t virtual_time;
static GQueue deferred;
static GString *reports;

/* These three take the place of QEMU's stubs. */
int64_t cpus_get_virtual_clock(void)
{
    return virtual_time;
}

int error_vprintf(const char *fmt, va_list ap)
{
    g_string_append_vprintf(reports, fmt, ap);
    return 0;
}

void cpus_set_virtual_clock(int64_t new_time)
{
    virtual_time = new_time;
}

char *take_reports(void)
{
    char *text = g_strdup(reports->str);

    g_string_truncate(reports, 0);
    return text;
}

void fixture_init(void)
{
    reports = g_string_new(NULL);
    init_clocks(NULL);
    qemu_clock_enable(QEMU_CLOCK_VIRTUAL, true);
}

void fixture_defer(GDestroyNotify destroy, void *object)
{
    Deferred *item = g_new(Deferred, 1);

    *item = (Deferred) { destroy, object };
    g_queue_push_head(&deferred, item);
}

void fixture_clear(void)
{
    while (!g_queue_is_empty(&deferred)) {
        g_autofree Deferred *item = g_queue_pop_head(&deferred);

        item->destroy(item->object);
    }
    settle();
    g_assert_cmpstr(reports->str, ==, "");
}

static int64_t next_deadline(void)
{
    return qemu_clock_deadline_ns_all(QEMU_CLOCK_VIRTUAL, QEMU_TIMER_ATTR_ALL);
}

int64_t clock_now(void)
{
    return virtual_time;
}

bool clock_is_idle(void)
{
    return next_deadline() < 0;
}

bool clock_step_next(void)
{
    if (clock_is_idle()) {
        return false;
    }
    virtual_time += next_deadline();
    qemu_clock_run_timers(QEMU_CLOCK_VIRTUAL);
    return true;
}

void clock_step(int64_t ns)
{
    int64_t end = virtual_time + ns;

    while (!clock_is_idle() && next_deadline() <= end - virtual_time) {
        clock_step_next();
    }
    virtual_time = end;
}

void settle(void)
{
    clock_step(SCALE_US);
    g_assert_true(clock_is_idle());
}

static TestAdapter *adapter_of(IbPort *port)
{
    return container_of(port->node, TestAdapter, node);
}

static void adapter_receive(IbPort *port, const IbPacket *pkt)
{
    TestAdapter *a = adapter_of(port);

    a->received++;
    a->last = *pkt;
    iov_to_buf(pkt->iov, pkt->iov_count, 0, a->payload, pkt->length);
}

static void adapter_changed(IbPort *port, unsigned changes)
{
    adapter_of(port)->changes |= changes;
}

/* The node is the first member of whatever was allocated. */
static void free_node(void *node)
{
    ib_node_destroy(node);
    g_free(node);
}

TestAdapter *new_adapter(uint64_t guid, IbMtu mtu)
{
    static const IbNodeOps ops = {
        .receive = adapter_receive,
        .port_changed = adapter_changed,
    };
    const IbNodeInfo info = {
        .guid = guid,
        .port_count = 2,
        .mtu = mtu,
        .width = IB_WIDTH_4X,
        .speed = IB_SPEED_DDR,
        .vendor_id = 0x123456,
        .device_id = 0x789a,
        .revision = 0xbcdef012,
        .description = "test adapter",
    };
    TestAdapter *a = g_new0(TestAdapter, 1);

    ib_adapter_init(&a->node, &info, &ops);
    ib_agent_start(&a->node, &(IbAgentConfig) { .pma_qp = test_pma_qp });
    a->port = ib_node_port(&a->node, 1);
    fixture_defer(free_node, a);
    return a;
}

TestAdapter *adapter_at(IbPort *port, uint64_t guid)
{
    TestAdapter *a = new_adapter(guid, IB_MTU_4096);

    ib_port_connect(a->port, port);
    return a;
}

IbSwitch *new_switch(uint64_t guid, uint8_t port_count)
{
    IbSwitch *sw = g_new(IbSwitch, 1);

    ib_switch_init(sw, guid, port_count);
    fixture_defer(free_node, sw);
    return sw;
}

static void free_manager(void *sm)
{
    ib_sm_destroy(sm);
    g_free(sm);
}

IbSm *new_manager(IbPort *port)
{
    IbSm *sm = g_new(IbSm, 1);

    ib_sm_init(sm, port, port->number ? IB_SM_PRIORITY_ADAPTER :
                                        IB_SM_PRIORITY_SWITCH);
    fixture_defer(free_manager, sm);
    return sm;
}

IbPacket datagram(const IbPort *port, uint16_t dlid, uint32_t length)
{
    static uint8_t bytes[IB_MAX_PAYLOAD + 1];
    static const struct iovec iov = { bytes, sizeof(bytes) };

    for (unsigned i = 0; i < length; i++) {
        bytes[i] = i % 251;
    }
    return (IbPacket) {
        .dlid = dlid,
        .slid = port->lid,
        .opcode = IB_OPCODE(IB_UD, IB_OP_SEND_ONLY),
        .pkey = IB_PKEY_DEFAULT,
        .dest_qp = ib_lid_is_multicast(dlid) ? IB_QPN_MULTICAST : 9,
        .length = length,
        .iov_count = 1,
        .iov = &iov,
    };
}

void send_datagram(IbPort *port, uint16_t dlid)
{
    IbPacket pkt = datagram(port, dlid, 100);

    ib_port_send(port, &pkt);
}

static void link_transmit(IbLinkOps *ops, IbPort *from, const IbPacket *pkt)
{
    TestLink *w = container_of(ops, TestLink, ops);

    w->transmitted++;
    if (w->to_lose) {
        w->to_lose--;
    } else {
        ib_port_arrive(from->peer, pkt);
    }
}

static bool link_ready(IbLinkOps *ops, IbPort *from, uint16_t dlid)
{
    return !container_of(ops, TestLink, ops)->full;
}

static void free_link(void *opaque)
{
    IbPort *port = opaque;
    g_autofree TestLink *w = container_of(port->link_ops, TestLink, ops);

    ib_port_set_link_ops(port, NULL);
}

TestLink *new_link(IbPort *from)
{
    TestLink *w = g_new0(TestLink, 1);

    w->ops = (IbLinkOps) { link_transmit, link_ready };
    ib_port_set_link_ops(from, &w->ops);
    fixture_defer(free_link, from);
    return w;
}

static void manager_receive(IbPort *port, const uint8_t *smp, uint16_t slid)
{
    adapter_of(port)->smps++;
    memcpy(adapter_of(port)->smp, smp, IB_MAD_SIZE);
}

void listen_for_smps(TestAdapter *a)
{
    static const IbManagerOps ops = { manager_receive, adapter_changed };

    ib_port_set_manager(a->port, &ops, a);
}

bool exchange(TestAdapter *a, uint8_t *smp, uint16_t dlid)
{
    unsigned before = a->smps;

    ib_smp_send(a->port, smp, dlid);
    clock_step(SCALE_US);
    if (a->smps == before ||
        ib_get(a->smp, IB_MAD_METHOD) != IB_METHOD_GET_RESPONSE) {
        return false;
    }
    g_assert_cmphex(ib_get(a->smp, IB_MAD_TID), ==, ib_get(smp, IB_MAD_TID));
    memcpy(smp, a->smp, IB_MAD_SIZE);
    return true;
}

void directed_smp(uint8_t *smp, const char *path, uint8_t method,
                  uint16_t attribute, uint32_t modifier)
{
    static uint64_t tid;
    size_t hops = strlen(path);

    ib_smp_init_directed(smp, method, ++tid, attribute, modifier);
    ib_put(smp, IB_SMP_HOP_COUNT, hops);
    memcpy(smp + IB_SMP_INITIAL_PATH + 1, path, hops);
}

static unsigned ask(TestAdapter *a, uint8_t *smp, uint8_t *data)
{
    g_assert_true(exchange(a, smp, IB_LID_PERMISSIVE));
    memcpy(data, smp + IB_SMP_DATA, IB_SMP_DATA_SIZE);
    return ib_get(smp, IB_SMP_STATUS);
}

unsigned smp_get(TestAdapter *a, const char *path, uint16_t attribute,
                 uint32_t modifier, uint8_t *data)
{
    uint8_t smp[IB_MAD_SIZE];

    directed_smp(smp, path, IB_METHOD_GET, attribute, modifier);
    return ask(a, smp, data);
}

unsigned smp_set(TestAdapter *a, const char *path, uint16_t attribute,
                 uint32_t modifier, uint8_t *data)
{
    uint8_t smp[IB_MAD_SIZE];

    directed_smp(smp, path, IB_METHOD_SET, attribute, modifier);
    memcpy(smp + IB_SMP_DATA, data, IB_SMP_DATA_SIZE);
    return ask(a, smp, data);
}

unsigned set_port_field(TestAdapter *a, const char *path, unsigned port,
                        IbField field, uint64_t value)
{
    uint8_t info[IB_SMP_DATA_SIZE];

    g_assert_cmpuint(smp_get(a, path, IB_ATTR_PORT_INFO, port, info), ==, 0);
    ib_put(info, IB_PI_STATE, 0);
    ib_put(info, IB_PI_PHYS_STATE, 0);
    ib_put(info, field, value);
    return smp_set(a, path, IB_ATTR_PORT_INFO, port, info);
}

GBytes *save_state(const VMStateDescription *vmsd, void *object)
{
    g_autoptr(QIOChannelBuffer) buffer = qio_channel_buffer_new(0);
    QEMUFile *file = qemu_file_new_output(QIO_CHANNEL(buffer));
    GBytes *state;

    g_assert_cmpint(vmstate_save_state(file, vmsd, object, NULL), ==, 0);
    /* A load peeks at the byte that follows. */
    qemu_put_byte(file, 0);
    g_assert_cmpint(qemu_fflush(file), ==, 0);
    state = g_bytes_new(buffer->data, buffer->usage);
    qemu_fclose(file);
    return state;
}

int load_state(const VMStateDescription *vmsd, void *object, GBytes *state)
{
    size_t size = g_bytes_get_size(state);
    g_autoptr(QIOChannelBuffer) buffer = qio_channel_buffer_new(size);
    QEMUFile *file = qemu_file_new_input(QIO_CHANNEL(buffer));
    int status;

    memcpy(buffer->data, g_bytes_get_data(state, NULL), size);
    buffer->usage = size;
    status = vmstate_load_state(file, vmsd, object, vmsd->version_id);
    ib_undo_finish(status);
    qemu_fclose(file);
    return status;
}
