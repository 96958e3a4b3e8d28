/*
 * eHCA fuzzers: the host's programs that talk to ib-umad
 *
 * They use real sockets, in the abstract namespace and named after this
 * process.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/rdma/fabric/umad/umad.h"
#include "hw/rdma/ib/agent/sa-mad.h"
#include "hw/rdma/ib/vmstate.h"
#include "qapi/error.h"
#include "qemu/main-loop.h"
#include "fabric.h"
#include "rig.h"

/* One more than the device has room for */
#define PROGRAMS    (UMAD_CLIENTS + 1)
/* Where a program signs the TIDs of its requests */
#define TID_OWNER   IB_FIELD(120, 8)

typedef struct Program {
    unsigned id;
    int control, data;      /* @data is -1 while the program is dead */
    bool active;            /* in this input */
    uint32_t client;        /* the number that it was given last */
    UmadMessage heard;      /* the last that it has read */
} Program;

static IbUmad *umad;
static Program programs[PROGRAMS];
static UmadAddress server, ports[UMAD_CLIENTS];

static void revive(Program *p)
{
    if (p->data < 0) {
        UmadAddress address = umad_address(umad, "in%u", p->id);

        p->data = umad_bind(&address, &error_abort);
    }
}

static void init(void)
{
    umad = IB_UMAD(machine_device("umad"));
    /* The device cannot be saved, but its node can. */
    vmstate_register_any(NULL, &vmstate_ib_node, &umad->node);
    server = umad_address(umad, "ctl");
    for (unsigned i = 0; i < UMAD_CLIENTS; i++) {
        ports[i] = umad_address(umad, "out%u", i);
    }
    for (unsigned i = 0; i < PROGRAMS; i++) {
        UmadAddress address = umad_address(umad, "ctl%u", i);

        programs[i] = (Program) { i, umad_bind(&address, &error_abort), -1 };
        revive(&programs[i]);
    }
}

/* The device reads a datagram at once, unless the kernel has refused it. */
static void post(int fd, const void *bytes, size_t size, const UmadAddress *to)
{
    if (sendto(fd, bytes, size, MSG_DONTWAIT, (const struct sockaddr *)&to->un,
               to->size) >= 0) {
        aio_poll(iohandler_get_aio_context(), false);
    }
    charge_steps(1);
}

static void request(Program *p, const UmadControl *control, size_t size)
{
    UmadControl reply;
    ssize_t got;

    post(p->control, control, size, &server);
    got = recv(p->control, &reply, sizeof(reply), MSG_DONTWAIT | MSG_TRUNC);
    g_assert_cmpint(got, ==, size == sizeof(reply) &&
                             control->magic == UMAD_MAGIC ? sizeof(reply) : -1);
    if (got > 0 && reply.type == UMAD_CONNECT) {
        g_assert_cmpuint(control->connect.id, ==, p->id);
        p->client = reply.connect.id;
        g_assert_cmpuint(p->client, <, UMAD_CLIENTS);
    }
}

static UmadControl control_of(const Program *p, uint32_t type)
{
    return (UmadControl) { UMAD_MAGIC, p->client, type, .connect.id = p->id };
}

static void ask(Program *p, uint32_t type)
{
    UmadControl control = control_of(p, type);

    request(p, &control, sizeof(control));
}

/* Responses and timeouts must reach only the program that has asked. */
static void read_messages(Program *p)
{
    UmadMessage *message = &p->heard;
    ssize_t got;

    while ((got = recv(p->data, message, sizeof(*message),
                       MSG_DONTWAIT | MSG_TRUNC)) >= 0) {
        g_assert_cmpint(got, ==, sizeof(*message));
        g_assert_cmpuint(be64_to_cpu(message->length), <=, IB_MAD_SIZE);
        if ((message->status ||
             ib_get(message->mad, IB_MAD_METHOD) & IB_METHOD_RESPONSE) &&
            ib_get(message->mad, TID_OWNER) != p->id) {
            fail("program %u has got the answer to another's request", p->id);
        }
    }
}

static Program *any_program(Input *in)
{
    unsigned choice = take(in, 1);
    Program *p = &programs[choice < 224 ? choice % 2 :
                                          (choice + in->round) % PROGRAMS];

    p->active = true;
    return p;
}

static void step_control(Input *in)
{
    Program *p = any_program(in);
    UmadControl control = control_of(p, ONE_OF(
        in, UMAD_CONNECT, UMAD_CONNECT, UMAD_SET_MANAGER, UMAD_SET_MANAGER,
        UMAD_DISCONNECT, UMAD_GET_VENDOR, UMAD_GET_NODE_INFO,
        UMAD_GET_PORT_INFO, UMAD_GET_PKEYS));

    if (control.type == UMAD_SET_MANAGER) {
        control.is_manager = !rarely(in);
    } else if (control.type == UMAD_CONNECT) {
        control.connect.is_manager = rarely(in);
    }
    edit(in, (uint8_t *)&control, sizeof(control));
    request(p, &control, rarely(in) ? below(in, sizeof(control)) :
                                      sizeof(control));
    charge_steps(4);
}

static void submit(Input *in, Program *p, UmadMessage *message)
{
    uint32_t client = rarely(in) ? below(in, UMAD_CLIENTS) : p->client;
    uint8_t bytes[sizeof(*message) + 1] = { };

    message->length = cpu_to_be64(rarely(in) ? below(in, 260) : IB_MAD_SIZE);
    if (rarely(in)) {
        edit(in, (uint8_t *)message, sizeof(*message));
    }
    ib_put(message->mad, TID_OWNER, p->id);
    memcpy(bytes, message, sizeof(*message));
    post(p->data, bytes,
         rarely(in) ? below(in, sizeof(bytes) + 1) : sizeof(*message),
         &ports[client]);
}

static void forge_mad(Input *in, Forgery *f)
{
    static void (*const forgers[])(Input *in, Forgery *f) = {
        forge_smp, forge_smp, forge_sa, forge_sa, forge_pma,
    };

    forgers[below(in, ARRAY_SIZE(forgers))](in, f);
}

static void step_submit(Input *in)
{
    Program *p = any_program(in);
    UmadMessage message;
    Forgery f;

    forge_mad(in, &f);
    message = (UmadMessage) {
        .dlid = cpu_to_be16(f.pkt.dlid),
        .dest_qp = cpu_to_be32(f.pkt.dest_qp),
    };
    memcpy(message.mad, f.payload, IB_MAD_SIZE);
    /* This one has yet to take its first hop. */
    if (ib_get(message.mad, IB_MAD_CLASS) == IB_CLASS_SMP_DIRECTED) {
        ib_put(message.mad, IB_SMP_HOP_POINTER, 0);
        message.mad[IB_SMP_INITIAL_PATH + 1] = 1;
    }
    submit(in, p, &message);
}

/* As a manager answers a request or a trap */
static void step_answer(Input *in)
{
    Program *p = any_program(in);
    UmadMessage message;
    uint8_t method;

    read_messages(p);
    message = p->heard;
    message.dlid = message.slid;
    message.dest_qp = message.src_qp;
    method = ib_get(message.mad, IB_MAD_METHOD);
    ib_put(message.mad, IB_MAD_METHOD,
           method == IB_METHOD_TRAP ? IB_METHOD_TRAP_REPRESS :
                                      method | IB_METHOD_RESPONSE);
    if (rarely(in)) {
        ib_put(message.mad, IB_RMPP_ACTIVE, 1);
    }
    submit(in, p, &message);
}

/* A MAD from the subnet: a request, a trap or a recent MAD as a response */
static void step_inbound(Input *in)
{
    IbPort *port = umad->node.ports;
    Forgery f;

    forge_mad(in, &f);
    f.to = port;
    if (f.pkt.dlid != IB_LID_PERMISSIVE) {
        f.pkt.dlid = port->lid;
    }
    f.pkt.dest_qp = MIN(f.pkt.dest_qp, IB_QPN_GSI);
    if (below(in, 2)) {
        memcpy(f.payload, any_mad(in), IB_MAD_SIZE);
        ib_put(f.payload, IB_MAD_METHOD,
               ib_get(f.payload, IB_MAD_METHOD) | IB_METHOD_RESPONSE);
    } else if (rarely(in)) {
        ib_put(f.payload, IB_MAD_METHOD, IB_METHOD_TRAP);
    }
    edit(in, f.payload, IB_SA_DATA);
    send_forgery(in, &f);
}

static void step_read(Input *in)
{
    read_messages(any_program(in));
}

static void step_die(Input *in)
{
    Program *p = any_program(in);

    if (p->data < 0) {
        revive(p);
    } else {
        close(p->data);
        p->data = -1;
    }
    /* The host's clock does not run here. */
    if (below(in, 2)) {
        umad->reaper->cb(umad->reaper->opaque);
    }
    charge_steps(10);
}

static void connect_first(Input *in)
{
    programs->active = true;
    ask(programs, UMAD_CONNECT);
}

static void leave_all(void)
{
    for (Program *p = programs; p < programs + PROGRAMS; p++) {
        if (p->active) {
            ask(p, UMAD_DISCONNECT);
            revive(p);
            read_messages(p);
            *p = (Program) { p->id, p->control, p->data };
        }
    }
    for (UmadClient *c = umad->clients; c < umad->clients + UMAD_CLIENTS; c++) {
        if (c->connected || c->requests.length || timer_pending(c->timer)) {
            fail("a client is left after all programs have disconnected");
        }
        c->tag = 0;
    }
    g_assert(!umad->manager);
    umad->connections = umad->traps = 0;
    memset(umad->trap_tids, 0, sizeof(umad->trap_tids));
}

const Target umad_target = {
    .name = "umad",
    .devices = PARTITIONED_SWITCH ADAPTER ON_SWITCH
               "-device ib-umad,id=umad,switch=sw,socket=ehca-fuzz-@PID@",
    .steps = STEPS(step_control, step_control, step_submit, step_submit,
                   step_submit, step_answer, step_inbound, step_inbound,
                   step_read, step_die, step_tamper, step_partition, step_cable,
                   step_wait),
    .guards_memory = true,
    .init = init,
    .begin = connect_first,
    .end = leave_all,
};
