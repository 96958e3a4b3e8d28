/*
 * eHCA qtests: the syntax of faults, and which occurrences they choose
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/host-utils.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "faults.h"

/* Call H_QUERY_HCA 32 times; bit n of the result is set if call n failed. */
static uint32_t failures(Fixture *f)
{
    uint32_t bits = 0;
    HcaInfo info;

    for (int i = 0; i < 32; i++) {
        bits |= (uint32_t)(hca_h_query_hca(f->fw, &info) == H_HARDWARE) << i;
    }
    return bits;
}

EHCA_TEST(fault_spec, spellings, UNOPENED)
{
    static const char *const specs[] = {
        "hcall=H_QUERY_HCA,status=H_HARDWARE,count=2",
        " HCall = h_query_hca ,\tSTATUS = Hardware , Count = 2 ,\r\n",
        "count=0x2,status=-1,hcall=query-hca",
        "hcall=H_QUERY _HCA,status=hardware,count=02",
        "hcall=any,status=H_HARDWARE,count=2,probability=100%",
    };

    for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
        int64_t id = add_fault(f, "%s", specs[i]);

        g_assert_cmphex(failures(f), ==, 3);
        end_fault(f, id, 2);
    }
}

EHCA_TEST(fault_spec, mistakes, UNOPENED)
{
    static const char *const rows[][2] = {
        { "", "exactly one of: hcall, event, irq" },
        { "irq=lost,link=down", "exactly one of" },
        { "hcal=any", "no parameter 'hcal'; the parameters are: hcall, event" },
        { "hcall", "hcall has no value" },
        { "hcall=", "it is one of: any, H_RESET_EVENTS" },
        { "hcall=H_QUERY_HAC,status=0", "H_QUERY_HCA, H_QUERY_PORT" },
        { "hcall=any,status=broken", "H_HARDWARE" },
        { "hcall=any", "needs a status" },
        { "hcall=any,set=r3,value=1", "r4, r5" },
        { "hcall=any,set=r4", "both set and value" },
        { "hcall=any,set=block+4093,value=1", "up to 4092" },
        { "hcall=any,set=block+0,value=0x100000000", "too large" },
        { "event=port-dwon", "port-down" },
        { "event=port-down,qp=9", "does not take qp; it takes: on" },
        { "event=eq-error,count=2", "need on or every" },
        { "event=eq-error,type=qp", "needs on" },
        { "event=eq-error,on=any,after=1s", "does not go with" },
        { "event=eq-error,after=5", "with ns, us, ms or s" },
        { "event=eq-error,after=-1s", "a time from 0" },
        { "event=eq-error,after=nan", "a time from 0" },
        { "event=eq-error,every=1ns", "from 1000000 ns" },
        { "irq=lost,delay=1ms", "does not take delay" },
        { "irq=lost,count=0", "a number from 1" },
        { "irq=lost,count=-1", "a number from 1" },
        { "irq=lost,count=1,count=1", "given twice" },
        { "irq=lost,probability=5", "at most 1" },
        { "irq=lost,probability=0,5", "no parameter '5'" },
        { "cqe=alter", "both set and value" },
        { "cqe=alter,set=optype,value=256", "too large" },
        { "cqe=error,status=success", "local-length" },
        { "packet=drop,opcode=send", "send-first" },
        { "link=down,port=3", "no port 3" },
        { "%s%n", "no parameter '%s%n'" },
        { "irq=lost,\u00a0count=1", "no parameter '<U+00A0>count'" },
        { "\ufeffirq=lost", "fault '<U+FEFF>irq=lost': there is no parameter "
                            "'<U+FEFF>irq'" },
        { "irq=lo\u200bst", "irq cannot be 'lo<U+200B>st'" },
        { "irq=gone\r", "fault 'irq=gone<U+000D>'" },
        { "irq=lost,count=1\u2028", "count cannot be '1<U+2028>'" },
        { "irq=lost,probability=1\u202f%", "cannot be '1<U+202F>%'" },
        { "link=down,after=1\u00ads", "cannot be '1<U+00AD>s'" },
        { "hcall=any,set=block+\u31641", "not '<U+3164>1'" },
        { "irq=d\u00e9j\u00e0 vu", "fault 'irq=d\u00e9j\u00e0 vu'" },
    };
    g_autofree char *huge = g_strnfill(256, ',');

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        assert_qmp_error(f, rows[i][1], "{'execute': 'ehca-add-fault', "
                         "'arguments': {'spec': %s}}", rows[i][0]);
    }
    assert_qmp_error(f, "at most 255", "{'execute': 'ehca-add-fault', "
                     "'arguments': {'spec': %s}}", huge);
    assert_qmp_error(f, "no fault 99999", "{'execute': 'ehca-remove-fault', "
                     "'arguments': {'id': 99999}}");
    g_assert_cmphex(failures(f), ==, 0);
}

EHCA_TEST(fault_spec, limit, UNOPENED)
{
    int64_t last = 0;

    for (int i = 0; i < 64; i++) {
        last = add_fault(f, "irq=lost");
    }
    assert_qmp_error(f, "at most 64", "{'execute': 'ehca-add-fault', "
                     "'arguments': {'spec': 'irq=lost'}}");
    for (int i = 0; i < 64; i++) {
        end_fault(f, last - i, 0);
    }
}

EHCA_TEST(fault_spec, occurrences, UNOPENED)
{
    static const struct {
        const char *parameters;
        uint32_t bits;
    } rows[] = {
        { "", UINT32_MAX }, { "nth=3", 0x4 }, { "count=3", 0x7 },
        { "nth=3,count=2", 0xc }, { "nth=33", 0 }, { "port=1", 0 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        int64_t id = add_fault(f, "hcall=query-hca,status=hardware,%s",
                               rows[i].parameters);

        g_assert_cmphex(failures(f), ==, rows[i].bits);
        end_fault(f, id, ctpop32(rows[i].bits));
    }
}

#define SOMETIMES \
    "fault=hcall=query-hca,,status=hardware,,probability=0.5,,nth=2"

static uint32_t failures_with(const char *device)
{
    Fixture *f = machine_start(device);
    uint32_t bits;

    attach_adapter(f, f->hca, 0, UNOPENED);
    bits = failures(f);
    machine_stop(f);
    return bits;
}

EHCA_TEST_WITH(fault_spec, seed, UNOPENED, "-device ehca,seed=7," SOMETIMES)
{
    uint32_t bits = failures(f);

    g_assert_cmpint(ctpop32(bits), >=, 8);
    g_assert_cmpint(ctpop32(bits), <=, 24);
    g_assert_cmphex(failures_with("-device ehca,seed=7," SOMETIMES), ==, bits);
    g_assert_cmphex(failures_with("-device ehca,seed=8," SOMETIMES), !=, bits);
}

EHCA_TEST_WITH(fault_spec, several_and_their_counts, UNOPENED,
               "-device 'ehca,fault=hcall=any,,status=hardware,,nth=3; "
               "hcall=query-hca,,status=hardware,,nth=5;'")
{
    g_autoptr(QDict) reply = NULL;
    const QDict *second;

    /* The fixture's H_QUERY_HCA has counted as the first call. */
    g_assert_cmphex(failures(f), ==, 0xa);
    machine_reset(f);
    reply = qtest_qmp(f->qts, "{'execute': 'query-ehca-faults'}");
    g_assert_cmpuint(qlist_size(qdict_get_qlist(reply, "return")), ==, 2);
    second = qobject_to(QDict, qlist_entry_obj(qlist_next(qlist_first(
                                   qdict_get_qlist(reply, "return")))));
    g_assert_cmpstr(qdict_get_str(second, "spec"), ==,
                    "hcall=query-hca,status=hardware,nth=5");
    g_assert_cmpint(qdict_get_int(second, "matches"), ==, 33);
    g_assert_cmpint(qdict_get_int(second, "hits"), ==, 1);
}
