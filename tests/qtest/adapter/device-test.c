/*
 * eHCA qtests: the adapter as a whole, and its properties
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <libfdt.h>
#include "endpoint.h"

#define TWO_ADAPTERS "-device ehca,id=a -device ehca,id=b,ports=1"
#define COMMON_CAPS                                                     \
    (HCA_CAP_ATOMIC | HCA_CAP_PATH_MIGRATION | HCA_CAP_PKEY_COUNTER |   \
     HCA_CAP_PORT_CHANGE | HCA_CAP_PORT_ACTIVE_EVENT |                  \
     HCA_CAP_QKEY_COUNTER | HCA_CAP_SHUT_DOWN_PORT | HCA_CAP_RC_LL_QP | \
     HCA_CAP_UD_LL_QP)

EHCA_TEST(device, query_hca, UNOPENED)
{
    g_autoptr(QDict) qmp = query_adapter(f, 0);
    HcaInfo info;

    qtest_memset(f->qts, f->fw->block, 0xff, HCA_PAGE_SIZE);
    assert_ok(hca_h_query_hca(f->fw, &info));
    g_assert_cmpuint(info.ports, ==, 2);
    g_assert_cmphex(info.version, ==, 0x02000020);
    g_assert_cmphex(info.vendor, ==, 0x5076);
    g_assert_cmpuint(info.part, ==, 1);
    g_assert_cmphex(info.caps, ==, COMMON_CAPS | HCA_CAP_SRQ |
                                   HCA_CAP_SMALL_QUEUES | HCA_CAP_ALLOC_SYNC);
    g_assert_cmphex(info.page_sizes, ==,
                    HCA_SUPPORTS_PAGES(HCA_4K) | HCA_SUPPORTS_PAGES(HCA_64K) |
                    HCA_SUPPORTS_PAGES(HCA_1M) | HCA_SUPPORTS_PAGES(HCA_16M));
    g_assert_cmpuint(info.max_sge, ==, 252);
    g_assert_cmpuint(info.max_responder_reads, >=, 2);
    g_assert_cmpuint(info.max_initiator_reads, >=, 2);
    g_assert_cmpuint(info.cur_qp + info.cur_cq + info.cur_eq + info.cur_mr +
                     info.cur_mw, ==, 0);

    /* RDS sizes its pool of FMRs by max_mr. */
    g_assert_cmpuint(info.max_mr, >, 8192);

    g_assert_cmphex(info.guid >> 40, ==, 0x000255);
    g_assert_cmphex(info.guid, ==, member_u64(qmp, "guid"));
    g_assert_cmpstr(qdict_get_str(qmp, "model"), ==, "ehca2");
}

EHCA_TEST_WITH(device, guid, PORTS_UP, "-device ehca,guid=0xfedcba9876543210")
{
    g_assert_cmphex(f->hca->info.guid, ==, 0xfedcba9876543210);
    g_assert_cmphex(hca_port(f->hca, 1)->info.gid.id, ==, 0xfedcba9876543211);
    g_assert_cmphex(hca_port(f->hca, 2)->info.gid.id, ==, 0xfedcba9876543212);
}

EHCA_TEST_WITH(device, ehca1, PORTS_UP, "-device ehca,model=ehca1")
{
    const HcaQpAttr srq = { .is_srq = true };
    const HcaMrAttr large = { 64 * KiB, .page_size = HCA_64K };
    Endpoint a, b;
    HcaQpAttr tiny = { HCA_UD, &a.send_cq, .send_wrs = 3, .small = true };
    HcaQp qp;
    HcaMr mr;

    g_assert_cmphex(f->hca->info.version >> 24, ==, 1);
    g_assert_cmphex(f->hca->info.vendor, ==, 0x5076);
    g_assert_cmpuint(f->hca->info.part, ==, 0);
    g_assert_cmphex(f->hca->info.caps, ==, COMMON_CAPS);
    g_assert_cmphex(f->hca->info.page_sizes, ==, HCA_SUPPORTS_PAGES(HCA_4K));
    g_assert_cmpuint(hca_port(f->hca, 1)->info.mtu, ==, HCA_MTU_2048);

    open_pair(f, &a, &b);
    assert_refused(f, hca_alloc_qp(f->hca, &qp, &srq), H_PARAMETER);
    assert_refused(f, hca_alloc_qp(f->hca, &qp, &tiny), H_PARAMETER);
    assert_refused(f, hca_alloc_mr(f->hca, &mr, &large), H_MEM_ACCESS_PARM);

    transfer(&a, &b, 1, 2048);
    post_recv(&b, 2, 2049);
    post_send(&a, &b, 2, 2049);
    expect_wc(&a.send_cq, 2, HCA_WC_OK);
    assert_no_wc(f, &b.recv_cq);
}

EHCA_TEST_WITH(device, one_port, PORTS_UP, "-device ehca,ports=1")
{
    g_autoptr(QDict) qmp = query_adapter(f, 0);
    HcaPortInfo info;
    Endpoint a, b;

    g_assert_cmpuint(f->hca->info.ports, ==, 1);
    g_assert_cmpuint(qlist_size(qdict_get_qlist(qmp, "ports")), ==, 1);
    assert_refused(f, hca_h_query_port(f->fw, 2, &info), H_PORT_PARM);
    assert_qmp_error(f, "port 2", "{'execute': 'ehca-set-link',"
                     " 'arguments': {'port': 2, 'up': false}}");
    open_pair(f, &a, &b);
    transfer(&a, &b, 1, 100);
}

EHCA_TEST_WITH(device, two_adapters, PORTS_UP, TWO_ADAPTERS)
{
    g_autoptr(QDict) qmp = query_adapter(f, 1);
    Endpoint a, b;
    Hca second;

    attach_adapter(f, &second, 1, PORTS_UP);
    g_assert_cmpstr(qdict_get_str(qmp, "adapter"), ==, "b");
    g_assert_cmphex(second.info.guid, !=, f->hca->info.guid);
    g_assert_cmpuint(second.eq.irq, !=, f->hca->eq.irq);

    open_endpoint(f->hca, &a, 2, NULL);
    open_endpoint(&second, &b, 1, NULL);
    hca_arm_cq(&b.recv_cq, HCA_ARM_NEXT);
    transfer(&a, &b, 1, 4096);
    transfer(&b, &a, 2, 4096);
    g_assert_cmpuint(expect_event(f, &second.eq).token, ==, b.recv_cq.token);
    assert_no_event(f, &f->hca->eq);

    /* A handle is valid only on the adapter that allocated it. */
    assert_refused(f, hca_h_free(f->fw, b.in.region.handle, false), H_RH_PARM);
    assert_refused(f, hca_h_query_int_state(f->fw, second.eq.irq), H_PARAMETER);

    assert_qmp_error(f, "adapter", "{'execute': 'query-ehca-qps'}");
    qtest_qmp_assert_success(f->qts, "{'execute': 'ehca-inject-event',"
        " 'arguments': {'adapter': 'b', 'event': 'eq-error'}}");
    g_assert_cmphex(expect_event(f, &second.eq).code, ==, 0x0c);
    assert_no_event(f, &f->hca->eq);
}

static void check_device_tree(Fixture *f)
{
    g_autofree char *path = temp_file();
    g_autofree char *fdt = NULL;
    const char *locations[2];
    unsigned found = 0;
    int node = -1;

    qtest_qmp_assert_success(f->qts,
        "{'execute': 'dumpdtb', 'arguments': {'filename': %s}}", path);
    g_assert_true(g_file_get_contents(path, &fdt, NULL, NULL));
    unlink(path);

    while ((node = fdt_node_offset_by_compatible(fdt, node, "IBM,lhca")) >= 0) {
        g_autoptr(QDict) qmp = query_adapter(f, found);
        const char *location = fdt_getprop(fdt, node, "ibm,loc-code", NULL);
        const uint8_t *handle;
        int len;

        g_assert_cmpint(fdt_parent_offset(fdt, node), ==, 0);
        g_assert_true(g_str_has_prefix(fdt_get_name(fdt, node, NULL), "lhca@"));
        handle = fdt_getprop(fdt, node, "ibm,hca-handle", &len);
        g_assert_cmpint(len, ==, 8);
        g_assert_cmphex(hca_load(handle, 8), !=, 0);
        g_assert_cmphex(hca_load(handle, 8), ==, member_u64(qmp, "handle"));

        /* SLOF needs two address and two size cells. */
        g_assert_nonnull(fdt_getprop(fdt, node, "reg", &len));
        g_assert_cmpint(len, ==, 16);

        /*
         * Early drivers name the device by the last 19 characters of
         * ibm,loc-code.
         */
        g_assert_cmpstr(location, >, "");
        locations[found++] = location + MAX((int)strlen(location) - 19, 0);
    }
    g_assert_cmpuint(found, ==, 2);
    g_assert_cmpstr(locations[0], !=, locations[1]);
}

EHCA_TEST_WITH(device, tree, UNOPENED, TWO_ADAPTERS)
{
    check_device_tree(f);
    machine_reset(f);
    check_device_tree(f);
}

EHCA_TEST(device, bad_adapter_handle, OPENED)
{
    static const uint64_t opcodes[] = {
        H_RESET_EVENTS, H_ALLOC_RESOURCE, H_FREE_RESOURCE, H_MODIFY_QP,
        H_QUERY_QP, H_REREGISTER_PMR, H_REGISTER_SMR, H_QUERY_MR, H_QUERY_MW,
        H_QUERY_HCA, H_QUERY_PORT, H_MODIFY_PORT, H_DEFINE_AQP1, H_DEFINE_AQP0,
        H_ATTACH_MCQP, H_DETACH_MCQP, H_REGISTER_RPAGES, H_DISABLE_AND_GETC,
        H_ERROR_DATA, H_QUERY_INT_STATE,
    };
    const uint64_t handles[] = { 0, f->fw->handle + 1, f->hca->eq.handle };
    HcaFirmware wrong = *f->fw;

    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(handles); j++) {
            wrong.handle = handles[j];
            assert_refused(f, hca_call(&wrong, opcodes[i], 0), H_ADAPTER_PARM);
        }
    }
}

EHCA_TEST(device, bad_block_address, PORTS_UP)
{
    const HcaPort *port = hca_port(f->hca, 1);
    const uint64_t addresses[] = {
        f->fw->block + 8, RAM_SIZE, port->cq.regs, -(uint64_t)HCA_PAGE_SIZE,
    };
    uint64_t qp = port->qp1.handle;

    inject(f, "qp-error", "qp", port->qp1.qpn);
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
        uint64_t addr = addresses[i];

        assert_refused(f, hca_call(f->fw, H_QUERY_HCA, addr), H_PARAMETER);
        assert_refused(f, hca_call(f->fw, H_QUERY_PORT, 1, addr), H_PARAMETER);
        assert_refused(f, hca_call(f->fw, H_QUERY_QP, qp, addr), H_PARAMETER);
        assert_refused(f, hca_call(f->fw, H_MODIFY_QP, qp, 0, addr),
                       H_PARAMETER);
        assert_refused(f, hca_call(f->fw, H_ERROR_DATA, qp, addr), H_PARAMETER);
    }

    /* A control block may lie in the first or the last page of RAM. */
    assert_ok(hca_call(f->fw, H_QUERY_HCA, 0));
    assert_ok(hca_call(f->fw, H_QUERY_PORT, 1, RAM_SIZE - HCA_PAGE_SIZE));
}

/* A guest that reboots frees nothing first. */
EHCA_TEST(device, reset, PORTS_UP)
{
    HcaPortInfo info;
    uint64_t old_qp;
    HcaEvent event;
    Endpoint a, b;

    open_pair(f, &a, &b);
    post_recv(&b, 1, 8);
    hca_arm_cq(&b.recv_cq, HCA_ARM_NEXT);
    old_qp = b.qp.handle;
    machine_reset(f);
    assert_no_resources(f);

    /* After a reset the rings may be the next kernel's memory: no writes. */
    assert_no_wc(f, &b.recv_cq);
    g_assert_false(hca_poll_eq(&f->hca->eq, &event));
    g_assert_false(hca_poll_eq(&f->hca->neq, &event));

    attach_adapter(f, f->hca, 0, OPENED);
    assert_ok(hca_h_query_port(f->fw, 1, &info));
    g_assert_cmpuint(info.state, ==, HCA_PORT_INIT);
    assert_refused(f, hca_h_free(f->fw, old_qp, false), H_RH_PARM);

    assert_ok(hca_port_up(f->hca, 1));
    assert_ok(hca_port_up(f->hca, 2));
    open_pair(f, &a, &b);
    transfer(&a, &b, 2, 100);
}

EHCA_TEST(device, unload_and_reload, PORTS_UP)
{
    for (unsigned round = 0; round < 3; round++) {
        Endpoint a, b;

        open_pair(f, &a, &b);
        transfer(&a, &b, round, 100);
        close_endpoint(&a);
        close_endpoint(&b);
        assert_ok(hca_close(f->hca));
        assert_no_resources(f);
        g_assert_cmpuint(f->heap_live, ==, 0);
        attach_adapter(f, f->hca, 0, PORTS_UP);
    }
}
