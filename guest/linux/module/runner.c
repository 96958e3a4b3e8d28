/*
 * Run one test at a time, in a thread that talks with the host
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

enum {
    /* Failures stop short of the reply's end, so that its last line fits. */
    REPLY_SIZE = 4000,
    LINE_SIZE = 300,
    MAX_KEPT = 2048,
};

/* Only one of the test's thread and the writer of "do" runs at a time. */
static DECLARE_COMPLETION(test_may_run);
static DECLARE_COMPLETION(host_may_run);

static struct {
    int running, cancelled;
    unsigned checks, failures;
    char subject[80];
    char answer[1000];
    char reply[REPLY_SIZE];
    size_t reply_length;
    struct {
        void *object;
        Destructor *destructor;
        const char *what;
    } kept[MAX_KEPT];
    int kept_count;
} runner;

static void PRINTF(1) reply(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    runner.reply_length += vscnprintf(runner.reply + runner.reply_length,
                                      REPLY_SIZE - runner.reply_length, format,
                                      args);
    va_end(args);
}

int check_claim(const char *file, int line, int holds, const char *format, ...)
{
    const char *slash = strrchr(file, '/');
    char text[LINE_SIZE];
    va_list args;

    runner.checks++;
    if (holds) {
        return 1;
    }
    runner.failures++;
    va_start(args, format);
    vscnprintf(text, sizeof(text), format, args);
    va_end(args);
    if (runner.reply_length < REPLY_SIZE - 3 * LINE_SIZE) {
        reply("failed %s:%d: %s%s%s\n", slash ? slash + 1 : file, line,
              runner.subject, *runner.subject ? ": " : "", text);
    }
    return 0;
}

int check_equal(const char *file, int line, const char *what, long value,
                long expected)
{
    return check_claim(file, line, value == expected, "%s is %ld, not %ld",
                       what, value, expected);
}

void about(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vscnprintf(runner.subject, sizeof(runner.subject), format, args);
    va_end(args);
}

void *keep_object(const char *file, int line, const char *what, void *object,
                  Destructor *destructor)
{
    MUST(check_claim(file, line, object && !IS_ERR(object),
                     "%s has failed with %ld", what, PTR_ERR(object)));
    MUST(CHECK(runner.kept_count < MAX_KEPT));
    runner.kept[runner.kept_count].object = object;
    runner.kept[runner.kept_count].destructor = destructor;
    runner.kept[runner.kept_count++].what = what;
    return object;
}

int destroy(void *object)
{
    int i = runner.kept_count - 1, error;

    while (i >= 0 && runner.kept[i].object != object) {
        i--;
    }
    MUST(CLAIM(i >= 0, "the object is not kept"));
    error = runner.kept[i].destructor(object);
    if (!error) {
        memmove(&runner.kept[i], &runner.kept[i + 1],
                (--runner.kept_count - i) * sizeof(runner.kept[i]));
    }
    return error;
}

/* The older objects stay if one cannot be destroyed, since it may use them. */
static void destroy_all(void)
{
    while (runner.kept_count) {
        int last = runner.kept_count - 1;
        int error = destroy(runner.kept[last].object);

        if (error) {
            CLAIM(runner.failures, "destroying %s has failed with %d",
                  runner.kept[last].what, error);
            return;
        }
    }
}

void end_test(void)
{
    runner.subject[0] = 0;
    destroy_all();
    reply("done %u\n", runner.checks);
    runner.running = 0;
    complete_and_exit(&host_may_run, 0);
}

void abandon_test(void)
{
    runner.kept_count = 0;
    end_test();
}

void skip_unless(int condition, const char *reason)
{
    if (!condition) {
        reply("skip %s\n", reason);
        end_test();
    }
}

const char *ask_host(const char *format, ...)
{
    char text[LINE_SIZE];
    va_list args;

    va_start(args, format);
    vscnprintf(text, sizeof(text), format, args);
    va_end(args);
    reply("ask %s\n", text);
    complete(&host_may_run);
    /* A kernel thread takes no signals.  This keeps it off the hung tasks. */
    MUST(!wait_for_completion_interruptible(&test_may_run) &&
         !runner.cancelled);
    return runner.answer;
}

static int runner_thread(void *data)
{
    const Test *test = data;

    rig_open();
    runner.checks = 0;
    test->run();
    end_test();
}

int runner_start(const Test *test)
{
    long error;

    memset(&runner, 0, sizeof(runner));
    runner.running = 1;
    error = error_of(kthread_run(runner_thread, (void *)test, "ehca_test"));
    if (error) {
        runner.running = 0;
    } else {
        wait_for_completion(&host_may_run);
    }
    return error;
}

int runner_is_waiting(void)
{
    return runner.running;
}

void runner_answer(const char *text)
{
    strlcpy(runner.answer, text, sizeof(runner.answer));
    runner.reply_length = 0;
    complete(&test_may_run);
    wait_for_completion(&host_may_run);
}

int runner_reply(char *text)
{
    return sprintf(text, "%.*s", (int)runner.reply_length, runner.reply);
}

void runner_cancel(void)
{
    if (runner.running) {
        runner.cancelled = 1;
        runner_answer("");
    }
}
