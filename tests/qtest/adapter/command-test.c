/*
 * eHCA qtests: QEMU's command line, and the hcall command of qtest
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "fixture.h"
#include "heap.h"

#define QEMU "\"$QTEST_QEMU_BINARY\" -nodefaults -display none -accel qtest "

/* Dumping the device tree ends a QEMU that has accepted its options. */
#define PSERIES "-M pseries,x-vof=on,dumpdtb=/dev/null "

static void assert_start_fails(const char *options, const char *words)
{
    g_autofree char *command = g_strconcat("exec " QEMU, options, NULL);
    const char *argv[] = { "/bin/sh", "-c", command, NULL };
    g_autofree char *out = NULL, *err = NULL;
    int status;

    g_test_message("%s", options);
    g_assert_true(g_spawn_sync(NULL, (char **)argv, NULL, 0, NULL, NULL, &out,
                               &err, &status, NULL));
    assert_contains(err, words);
    g_assert_true(WIFEXITED(status));
    g_assert_cmpint(WEXITSTATUS(status), ==, 1);
}

EHCA_TEST(command, bad_properties, UNOPENED)
{
    static const struct {
        const char *options, *words;
    } cases[] = {
        { PSERIES "-device ehca,ports=0", "ports" },
        { PSERIES "-device ehca,ports=3", "ports" },
        { PSERIES "-device ehca,model=ehca3", "model" },
        { PSERIES "-device ehca,guid=none", "guid" },
        { PSERIES "-device ehca,guid=0xffffffffffffffff", "guid" },
        { PSERIES "-device ehca,ports=1,link2=off", "link2" },
        { PSERIES "-device ehca,link=maybe", "link" },
        { PSERIES "-device ehca,max-qp=0", "max-qp" },
        { PSERIES "-device ehca,max-qp=65536", "max-qp" },
        { PSERIES "-device ehca,max-cq=0", "max-cq" },
        { PSERIES "-device ehca,max-cq=4294967295", "max-cq" },
        { PSERIES "-device ehca,max-eq=0", "max-eq" },
        { PSERIES "-device ehca,max-eq=4294967295", "max-eq" },
        { PSERIES "-device ehca,max-mr=0", "max-mr" },
        { PSERIES "-device ehca,max-mr=4294967295", "max-mr" },
        { PSERIES "-device ehca,max-mw=4294967295", "max-mw" },
        { PSERIES "-device ehca,max-pages=0", "max-pages" },
        { PSERIES "-device ehca,guid=0x1000 -device ehca,guid=0x1000", "GUID" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_start_fails(cases[i].options, cases[i].words);
    }
}

EHCA_TEST(command, bad_machines, UNOPENED)
{
    assert_start_fails("-M none,dumpdtb=/dev/null -device ehca", "pseries");
    assert_start_fails(PSERIES "-M ic-mode=xive -device ehca", "XICS");
}

EHCA_TEST(command, no_hotplug, UNOPENED)
{
    assert_qmp_error(f, "hotplug",
        "{'execute': 'device_add', 'arguments': {'driver': 'ehca'}}");
}

EHCA_TEST(command, property_help, UNOPENED)
{
    static const char *const types[] = {
        "ehca", "ib-switch", "ib-link", "ib-gateway", "ib-roce", "ib-umad",
    };

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        g_autoptr(QDict) reply = qtest_qmp(f->qts,
            "{'execute': 'device-list-properties',"
            " 'arguments': {'typename': %s}}", types[i]);
        QList *properties = qdict_get_qlist(reply, "return");
        const QListEntry *entry;

        g_assert_false(qlist_empty(properties));
        QLIST_FOREACH_ENTRY(properties, entry) {
            QDict *property = qobject_to(QDict, entry->value);
            const char *text = qdict_get_try_str(property, "description");

            /* "on/off" is QEMU's default description of a boolean. */
            if (!text || g_str_equal(text, "on/off")) {
                g_error("%s.%s has no description", types[i],
                        qdict_get_str(property, "name"));
            }
        }
    }
}

/* Without max-memory, a replay would get what the guest was refused. */
EHCA_TEST(command, recording_has_max_memory, UNOPENED)
{
    g_autofree char *path = temp_file(), *quoted = g_shell_quote(path);
    g_autofree char *options = g_strconcat("-device ehca,max-memory=1M,record=",
                                           quoted, NULL);
    g_autofree char *script = NULL;

    machine_stop(machine_start(options));
    g_assert_true(g_file_get_contents(path, &script, NULL, NULL));
    unlink(path);
    assert_contains(script, "\"max-memory\": 1048576");
}

/* A refused load leaves the machine, and so its recording, as it was. */
EHCA_TEST(command, recording_refuses_loads, UNOPENED)
{
    g_autofree char *path = temp_file(), *quoted = g_shell_quote(path);
    g_autofree char *device = g_strconcat("-device ehca,record=", quoted, NULL);
    g_autofree char *incoming = g_strconcat(PSERIES "-incoming defer ", device,
                                            NULL);
    g_autofree char *image = temp_file(), *said = NULL, *script = NULL;
    Fixture *recorded;

    excuse_qemu_leaks();
    recorded = machine_start(device);
    attach_image(recorded, image, true);
    snapshot(recorded, "savevm", 1);
    attach_adapter(recorded, recorded->hca, 0, OPENED);
    said = qtest_hmp(recorded->qts, "loadvm s1");
    assert_contains(said, "adapter is recording");
    qtest_qmp_assert_success(recorded->qts, "{'execute': 'stop'}");
    assert_qmp_error(recorded, "adapter is recording",
                     "{'execute': 'xen-load-devices-state',"
                     " 'arguments': {'filename': %s}}", image);
    g_assert_cmpint(resource_count(recorded, "eq"), ==, 2);
    machine_stop(recorded);

    assert_start_fails(incoming, "'record' does not go with -incoming");
    g_assert_true(g_file_get_contents(path, &script, NULL, NULL));
    unlink(path);
    unlink(image);
    assert_contains(script, "H_ALLOC_RESOURCE");
    g_assert_null(strstr(script, "system_reset"));
}

typedef struct Exchange {
    const char *request, *reply;
} Exchange;

/* libqtest asserts that every reply is OK, so talk to QEMU directly. */
static void converse(const char *machine, const Exchange *lines, size_t count)
{
    g_autofree char *command = g_strconcat(
        "exec " QEMU "-qtest stdio -qtest-log none ", machine, NULL);
    const char *argv[] = { "/bin/sh", "-c", command, NULL };
    g_autoptr(GString) got = g_string_new(NULL);
    g_autoptr(GString) expected = g_string_new(NULL);
    int to_qemu, from_qemu;
    FILE *replies;
    GPid pid;

    g_assert_true(g_spawn_async_with_pipes(NULL, (char **)argv, NULL,
                                           G_SPAWN_DO_NOT_REAP_CHILD, NULL,
                                           NULL, &pid, &to_qemu, &from_qemu,
                                           NULL, NULL));
    replies = fdopen(from_qemu, "r");
    for (size_t i = 0; i < count; i++) {
        char line[256];

        dprintf(to_qemu, "%s\n", lines[i].request);
        g_string_append(got, fgets(line, sizeof(line), replies) ?: "");
        g_string_append_printf(expected, "%s\n", lines[i].reply);
    }

    /* Compare last, so that a failure leaves no process behind. */
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    close(to_qemu);
    fclose(replies);
    g_assert_cmpstr(got->str, ==, expected->str);
}

EHCA_TEST(command, hcall, UNOPENED)
{
    static const Exchange lines[] = {
        { "hcall", "FAIL hcall takes an opcode and up to 9 arguments" },
        { "hcall 4 1 2 3 4 5 6 7 8 9 10",
          "FAIL hcall takes an opcode and up to 9 arguments" },
        { "hcall H_EOI", "FAIL 'H_EOI' is not a 64-bit number" },
        { "hcall 0x64 12x", "FAIL '12x' is not a 64-bit number" },
        { "hcall 0x64 0x10000000000000000",
          "FAIL '0x10000000000000000' is not a 64-bit number" },

        /* No such call: the status is signed, and the registers stay. */
        { "hcall 0x3 1 2 3 4 5 6 7 8 0xffffffffffffffff",
          "OK -2 0x1 0x2 0x3 0x4 0x5 0x6 0x7 0x8 0xffffffffffffffff" },

        /* H_LOGICAL_CI_LOAD has an output; missing arguments are 0. */
        { "writel 0x100000 0x12345678", "OK" },
        { "hcall 0x3c 4 0x100000",
          "OK 0 0x12345678 0x100000 0x0 0x0 0x0 0x0 0x0 0x0 0x0" },

        /* H_QUERY_HCA on a machine that has no adapter. */
        { "hcall 0x180", "OK -2 0x0 0x0 0x0 0x0 0x0 0x0 0x0 0x0 0x0" },
    };
    static const Exchange elsewhere = {
        "hcall 0x64", "FAIL hcall needs a pseries machine"
    };

    converse("-M pseries,x-vof=on", lines, ARRAY_SIZE(lines));
    converse("-M none", &elsewhere, 1);
}
