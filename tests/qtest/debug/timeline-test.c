/*
 * eHCA qtests: the lines of -device ib-timeline
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qobject/qdict.h"
#include "qobject/qjson.h"
#include "qobject/qlist.h"
#include "faults.h"

#define TIMELINE \
    "-chardev ringbuf,id=t,size=4M -device ib-timeline,chardev=t "
#define TIMELINE_TEST(name, stage) \
    EHCA_TEST_WITH(timeline, name, stage, TIMELINE "-device ehca")

/* The lines that have come since the last call, each as a QDict */
static QList *take_lines(Fixture *f)
{
    g_autoptr(QDict) reply = qtest_qmp(
        f->qts, "{'execute': 'ringbuf-read',"
                " 'arguments': {'device': 't', 'size': 4194304}}");
    g_auto(GStrv) lines = g_strsplit(qdict_get_str(reply, "return"), "\n", 0);
    QList *list = qlist_new();

    for (char **line = lines; *line && **line; line++) {
        qlist_append_obj(list, qobject_from_json(*line, &error_abort));
    }
    return list;
}

static bool has_members(const QDict *dict, const QDict *members)
{
    for (const QDictEntry *at = qdict_first(members); at;
         at = qdict_next(members, at)) {
        if (!qobject_is_equal(at->value, qdict_get(dict, at->key))) {
            return false;
        }
    }
    return true;
}

/*
 * Find the first line that is "NODE CAT NAME" by @title, and whose args have
 * the members in @format.  Remove it and those before it, and return it.
 */
static QDict *G_GNUC_PRINTF(3, 0) find_line(QList *lines, const char *title,
                                            const char *format, va_list args)
{
    g_autofree char *members = g_strdup_vprintf(format, args);
    g_autofree char *json = g_strdup_printf("{%s}", members);
    g_autoptr(QDict) wanted =
        qobject_to(QDict, qobject_from_json(json, &error_abort));
    g_autoptr(GString) all = qobject_to_json(QOBJECT(lines));

    while (!qlist_empty(lines)) {
        g_autoptr(QDict) line = qobject_to(QDict, qlist_pop(lines));
        g_autofree char *its = g_strjoin(" ", qdict_get_str(line, "node"),
                                         qdict_get_str(line, "cat"),
                                         qdict_get_str(line, "name"), NULL);

        if (!strcmp(its, title) &&
            has_members(qdict_get_qdict(line, "args"), wanted)) {
            return g_steal_pointer(&line);
        }
    }
    g_error("no line %s %s in %s", title, json, all->str);
}

static void G_GNUC_PRINTF(3, 4) expect_line(QList *lines, const char *title,
                                            const char *format, ...)
{
    va_list args;

    va_start(args, format);
    qdict_unref(find_line(lines, title, format, args));
    va_end(args);
}

/* Check that the hcall @name has been made since the last look. */
static void G_GNUC_PRINTF(3, 4) expect_hcall(Fixture *f, const char *name,
                                             const char *format, ...)
{
    g_autofree char *title = g_strconcat("ehca0 hcall ", name, NULL);
    g_autoptr(QList) lines = take_lines(f);
    va_list args;

    va_start(args, format);
    qdict_unref(find_line(lines, title, format, args));
    va_end(args);
}

static unsigned number(uint64_t handle)
{
    return handle & 0xffff;
}

TIMELINE_TEST(times, UNOPENED)
{
    g_autoptr(QList) lines = NULL;
    int64_t before, after;
    double start, end;
    const QDict *line;
    HcaInfo info;

    qlist_unref(take_lines(f));
    before = g_get_monotonic_time();
    assert_ok(hca_h_query_hca(f->fw, &info));
    after = g_get_monotonic_time() + 1;
    lines = take_lines(f);
    g_assert_cmpuint(qlist_size(lines), ==, 1);
    line = qobject_to(QDict, qlist_peek(lines));
    g_assert_cmpint(qdict_get_int(line, "cpu"), ==, 0);
    start = qdict_get_double(line, "ts");
    end = start + qdict_get_double(line, "dur");
    g_assert_true(before <= start && start < end && end <= after);
}

TIMELINE_TEST(adapter_hcalls, OPENED)
{
    HcaPortInfo port;
    HcaInfo info;
    HcaEq eq;

    expect_hcall(f, "H_QUERY_HCA", "'guid': '0x2550000000100', 'ports': 2");
    assert_ok(hca_create_eq(f->hca, &eq, true, 100));
    expect_hcall(f, "H_ALLOC_RESOURCE", "'type': 'EQ', 'notification': true, "
                 "'entries': 100, 'resource': 'EQ 3', 'granted-entries': 512, "
                 "'pages': 1, 'source': '0x%x', 'status': 'H_SUCCESS'", eq.irq);
    assert_ok(hca_h_reset_events(f->fw, eq.handle));
    expect_hcall(f, "H_RESET_EVENTS",
                 "'resource': 'EQ 3', 'mask': '0xffffffffffffffff'");
    assert_ok(hca_h_query_int_state(f->fw, eq.irq));
    expect_hcall(f, "H_QUERY_INT_STATE", "'source': '0x%x'", eq.irq);
    assert_ok(hca_destroy_eq(f->hca, &eq));
    expect_hcall(f, "H_FREE_RESOURCE", "'resource': 'EQ 3'");

    assert_ok(hca_port_up(f->hca, 2));
    expect_hcall(f, "H_DEFINE_AQP1",
                 "'resource': 'QP 8', 'port': 2, 'pma-qp': 4, 'bma-qp': 5");
    assert_ok(hca_h_query_port(f->fw, 2, &port));
    expect_hcall(f, "H_QUERY_PORT", "'port': 2, 'state': 'active', 'lid': 3");
    assert_ok(hca_h_modify_port(f->fw, 1, HCA_PORT_SHUT_DOWN));
    expect_hcall(f, "H_MODIFY_PORT", "'port': 1, 'shut-down': true, "
                 "'clear-qkey-counter': false");

    assert_refused(f, hca_h_free(f->fw, 5, false), H_RH_PARM);
    expect_hcall(f, "H_FREE_RESOURCE",
                 "'resource': 'handle 0x5', 'status': 'H_RH_PARM'");
    add_fault(f, "hcall=H_QUERY_HCA,status=H_HARDWARE");
    assert_status(hca_h_query_hca(f->fw, &info), H_HARDWARE);
    expect_hcall(f, "H_QUERY_HCA", "'status': 'H_HARDWARE'");
}

TIMELINE_TEST(qp_hcalls, PORTS_UP)
{
    HcaGid group = { 0xff12000000000000, 7 };
    HcaQpBlock block = { };
    HcaErrorData data;
    HcaNextWqes next;
    HcaCq cq;
    HcaQp qp;

    assert_ok(hca_create_cq(f->hca, &cq, 100));
    expect_hcall(f, "H_REGISTER_RPAGES", "'resource': 'CQ %u', 'pages': 1, "
                 "'address': '0x%" PRIx64 "', 'status': 'H_PAGE_REGISTERED'",
                 number(cq.handle), hca_ring_addr(&cq.ring, 0));
    assert_ok(hca_create_qp(f->hca, &qp, &(HcaQpAttr) { HCA_UD, &cq }));
    expect_hcall(f, "H_ALLOC_RESOURCE", "'type': 'QP', 'service': 'UD', "
                 "'shape': 'plain', 'send-cq': 'CQ %u', 'resource': 'QP 10'",
                 number(cq.handle));
    assert_refused(f, hca_h_define_aqp0(f->fw, qp.handle, 3), H_PORT_PARM);
    expect_hcall(f, "H_DEFINE_AQP0", "'resource': 'QP 10', 'port': 3");

    hca_qp_set(&block, HCA_QP_STATE, HCA_QPS_INIT);
    hca_qp_set(&block, HCA_QP_PORT, 2);
    hca_qp_set(&block, HCA_QP_QKEY, 77);
    assert_ok(hca_h_modify_qp(f->fw, qp.handle, &block));
    expect_hcall(f, "H_MODIFY_QP", "'resource': 'QP 10', 'state': 'init', "
                 "'attributes': {'state': 'init', 'port': 2, 'qkey': 77}");
    assert_ok(hca_h_query_qp(f->fw, qp.handle, &block));
    expect_hcall(f, "H_QUERY_QP", "'resource': 'QP 10', 'state': 'init'");

    assert_ok(hca_h_attach(f->fw, qp.handle, 0xc001, group));
    expect_hcall(f, "H_ATTACH_MCQP", "'mlid': 49153, 'mgid': 'ff12::7'");
    assert_ok(hca_h_detach(f->fw, qp.handle, 0xc001, group));
    expect_hcall(f, "H_DETACH_MCQP", "'resource': 'QP 10', 'mgid': 'ff12::7'");

    inject(f, "qp-error", "qp", qp.qpn);
    assert_ok(hca_h_error_data(f->fw, qp.handle, &data));
    expect_hcall(f, "H_ERROR_DATA", "'resource': 'QP 10', 'aer': 17");
    assert_ok(hca_h_disable_qp(f->fw, 1, qp.handle, &next));
    expect_hcall(f, "H_DISABLE_AND_GETC", "'resource': 'QP 10', "
                 "'function': 'disable', 'send-wqe': '0x%" PRIx64 "'",
                 next.send);
}

TIMELINE_TEST(memory_hcalls, OPENED)
{
    HcaMrAttr attr = { 8192, HCA_LOCAL_WRITE | HCA_REMOTE_READ };
    HcaRegion region;
    HcaMr mr;
    HcaMw mw;

    assert_ok(hca_create_mr(f->hca, &mr, &attr));
    expect_hcall(f, "H_ALLOC_RESOURCE", "'type': 'MR', 'length': '0x2000', "
                 "'access': ['local-write', 'remote-read'], 'page-code': 0, "
                 "'resource': 'MR 1', 'lkey': '0x%x'", mr.region.lkey);
    assert_ok(hca_remap_mr(f->hca, &mr, &(HcaMrAttr) { 4096 }));
    expect_hcall(f, "H_REREGISTER_PMR", "'resource': 'MR 1', 'access': [], "
                 "'length': '0x1000', 'rkey': '0x%x'", mr.region.rkey);
    region = mr.region;
    region.access = HCA_MW_BIND;
    region.pd = 0x33;
    assert_ok(hca_h_register_shared_mr(f->fw, mr.region.handle, &region));
    expect_hcall(f, "H_REGISTER_SMR", "'parent': 'MR 1', 'resource': 'MR 2', "
                 "'access': ['bind'], 'pd': '0x33'");
    assert_ok(hca_h_query_mr(f->fw, region.handle, &region));
    expect_hcall(f, "H_QUERY_MR", "'start': '0x%" PRIx64 "', 'pd': '0x33', "
                 "'length': '0x1000', 'access': ['bind'], 'lkey': '0x%x'",
                 region.start, region.lkey);
    assert_ok(hca_h_alloc_mw(f->fw, 0x44, &mw));
    expect_hcall(f, "H_ALLOC_RESOURCE", "'type': 'MW', 'resource': 'MW 1'");
    assert_ok(hca_h_query_mw(f->fw, mw.handle, &mw));
    expect_hcall(f, "H_QUERY_MW", "'pd': '0x44', 'rkey': '0x%x'", mw.rkey);
}

/* The nodes exist before the timeline here. */
EHCA_TEST_WITH(timeline, one_send, PORTS_UP, "-device ehca " TIMELINE)
{
    g_autoptr(QList) lines = NULL;
    g_autofree char *doorbell = NULL;
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    p.conn.send_psn = p.conn.recv_psn = 100;
    connect_pair(&p);
    post_buffer(&p.b, 0xfedcba9876543210, 50);
    hca_arm_cq(&p.b.recv_cq, HCA_ARM_NEXT);
    post_op(&p.a, &p.b, HCA_OP_SEND, 1, 33);

    lines = take_lines(f);
    doorbell = g_strdup_printf("ehca0 doorbell CQ %u arm-next",
                               number(p.b.recv_cq.handle));
    expect_line(lines, "ehca0 state QP 10 rts", "'qp': 10, 'from': 'rtr'");
    expect_line(lines, doorbell, "'value': 1");
    expect_line(lines, "ehca0 doorbell QP 10 send", "'count': 1");
    expect_line(lines, "ehca0 packet tx RC SEND_ONLY", "'port': 1, 'slid': 2, "
                "'dlid': 3, 'qp': 11, 'psn': 100, 'length': 33");
    expect_line(lines, "ib-switch packet rx RC SEND_ONLY", "'port': 1");
    expect_line(lines, "ib-switch packet tx RC SEND_ONLY", "'port': 2");
    expect_line(lines, "ehca0 packet rx RC SEND_ONLY", "'direction': 'rx'");
    expect_line(lines, "ehca0 completion receive success",
                "'qp': 11, 'id': '0xfedcba9876543210', 'length': 33");
    expect_line(lines, "ehca0 event completion", "'cq': %u, 'eq': %u",
                number(p.b.recv_cq.handle), number(f->hca->eq.handle));
    expect_line(lines, "ehca0 interrupt EQ 1", "'source': '0x%x'",
                f->hca->eq.irq);
    expect_line(lines, "ehca0 packet tx RC ACK", "'psn': 100");
    expect_line(lines, "ehca0 completion send success", "'qp': 10");
}

TIMELINE_TEST(trouble, PORTS_UP)
{
    g_autoptr(QList) lines = NULL;
    HcaPortInfo info;
    Endpoint a, b;

    open_pair(f, &a, &b);
    add_fault(f, "packet=drop,\t\ncount=1");
    post_send(&a, &b, 1, 10);
    post_send(&a, &b, 2, 20);
    assert_refused(f, hca_h_query_port(f->fw, 3, &info), H_PORT_PARM);
    set_cable(f, 2, false);

    lines = take_lines(f);
    expect_line(lines, "ehca0 fault fault 1",
                "'spec': 'packet=drop,\\t\\ncount=1', 'hits': 1");
    expect_line(lines, "ehca0 packet drop UD SEND_ONLY",
                "'cause': 'fault', 'port': 1, 'length': 10");
    expect_line(lines, "ehca0 packet drop UD SEND_ONLY",
                "'cause': 'no-receive', 'port': 2, 'source-qp': %u", a.qp.qpn);
    expect_line(lines, "ehca0 report bad-argument", "'rule': 'bad-argument'");
    expect_line(lines, "ehca0 state port 2 down", "'state': 'down'");
}
