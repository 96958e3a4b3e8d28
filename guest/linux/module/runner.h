/*
 * Run one test at a time, in a thread that talks with the host
 *
 * The host writes the name of a test to the parameter "do".  The write returns
 * once the test has ended or needs the host, and the parameter "reply" then has
 * these lines:
 *
 *   failed TEXT    a check has failed
 *   skip REASON    the kernel lacks what the test needs
 *   ask REQUEST    the test waits for the next write to "do", which answers it
 *   done N         the test has ended, after N checks
 *
 * python/ehca/selftest/module.py is the host.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef EHCA_TEST_RUNNER_H
#define EHCA_TEST_RUNNER_H

#include "compat.h"

#define PRINTF(format_index) \
    __attribute__((format(printf, format_index, format_index + 1)))
#define NORETURN __attribute__((noreturn))

/* The limit on each wait, which only a failing test reaches */
#define TIMEOUT_SECONDS 20

typedef struct Test {
    const char *name;
    void (*run)(void);
} Test;

#define TEST(name) { #name, test_##name }

/* These record a failure, and return whether the check has passed. */
#define CLAIM(condition, ...) \
    check_claim(__FILE__, __LINE__, !!(condition), __VA_ARGS__)
#define CHECK(condition) CLAIM(condition, "%s is false", #condition)
#define EQUAL(value, expected) \
    check_equal(__FILE__, __LINE__, #value, (long)(value), (long)(expected))
/* For a verb that returns an object */
#define REFUSED(call, error) \
    check_equal(__FILE__, __LINE__, #call, error_of(call), error)

/* End the test unless a check has passed. */
#define MUST(passed) ((passed) ? (void)0 : end_test())

/* Poll a condition until the timeout, and give its last value. */
#define EVENTUALLY(condition) ({                                        \
    unsigned long deadline_ = jiffies + TIMEOUT_SECONDS * HZ;           \
    int holds_;                                                         \
    while (!(holds_ = !!(condition)) && time_before(jiffies, deadline_)) { \
        msleep(1);                                                      \
    }                                                                   \
    holds_;                                                             \
})

int check_claim(const char *file, int line, int holds, const char *format,
                ...) PRINTF(4);
int check_equal(const char *file, int line, const char *what, long value,
                long expected);

/* Say in later failures what the test is at, such as a row of a table. */
void about(const char *format, ...) PRINTF(1);
void end_test(void) NORETURN;
/* The same, but leave all objects, since the driver has spoilt one. */
void abandon_test(void) NORETURN;
void skip_unless(int condition, const char *reason);

static inline long error_of(const void *object)
{
    return IS_ERR(object) ? PTR_ERR(object) : 0;
}

typedef int Destructor(void *object);

/*
 * Destroy an object at the end of the test, the newest first.  An error in
 * place of the object ends the test.
 */
#define KEEP(object, destructor) \
    keep_object(__FILE__, __LINE__, #object, object, destructor)
void *keep_object(const char *file, int line, const char *what, void *object,
                  Destructor *destructor);
/* Destroy a kept object now.  It stays kept if that fails. */
int destroy(void *object);

/* Wait for the host's answer, which lasts until the next call. */
const char *ask_host(const char *format, ...) PRINTF(1);

/*
 * Replace the adapter's faults; docs/faults.rst has their syntax, and ";"
 * separates them.  The host fails the test if one never fires.
 */
#define inject(...) ask_host("faults " __VA_ARGS__)
#define stop_faults() ask_host("faults")
/* The driver makes -ENOMEM of this status, and -EINVAL of most others. */
#define fail_hcall(call, nth) \
    inject("hcall=%s,status=H_NOT_ENOUGH_RESOURCES,nth=%d", call, nth)
/* Demand that the driver makes a call.  Nothing reads its output r10. */
#define expect_hcall(call) inject("hcall=%s,set=r10,value=0", call)

/* For the parameters.  The caller keeps them from running at once. */
int runner_start(const Test *test);
int runner_is_waiting(void);
void runner_answer(const char *text);
int runner_reply(char *text);
/* End the test that waits, if there is one. */
void runner_cancel(void);

#endif
