/*
 * The toy kernel: its shell
 *
 * Commands are joined by ";", "&&", "||" or a newline.  Both kinds of quotes
 * keep a word together, and nothing is expanded.  The commands are those of the
 * table in shell_execute(), and the workloads of the driver.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "agent.h"
#include "kernel.h"

#define MAX_WORDS 32
#define PORT_TIMEOUT_MS 5000

enum { STATUS_OK, STATUS_FAILED, STATUS_USAGE, STATUS_NOT_FOUND = 127 };

/* The status of wait-for-ports if there is no port */
#define STATUS_NO_PORTS 2

enum { STDOUT = 'O', STDERR = 'E' };

static unsigned shell_execute(int argc, char **argv);

static void shell_write(char stream, const char *text)
{
    size_t size = 0;

    while (text[size]) {
        size++;
    }
    agent_reply(stream, size, text);
}

static unsigned shell_fail(unsigned status, const char *command,
                           const char *message)
{
    shell_write(STDERR, command);
    shell_write(STDERR, ": ");
    shell_write(STDERR, message);
    shell_write(STDERR, "\n");
    return status;
}

static unsigned shell_usage(char **argv)
{
    return shell_fail(STATUS_USAGE, argv[0], "unsupported arguments");
}

static unsigned shell_true(int argc, char **argv)
{
    return STATUS_OK;
}

static unsigned shell_false(int argc, char **argv)
{
    return STATUS_FAILED;
}

static unsigned shell_echo(int argc, char **argv)
{
    /* An oops always ends in a panic. */
    if (!strcmp(argv[argc - 1], ">/proc/sys/kernel/panic_on_oops")) {
        return STATUS_OK;
    }
    for (int i = 1; i < argc; i++) {
        if (i > 1) {
            shell_write(STDOUT, " ");
        }
        shell_write(STDOUT, argv[i]);
    }
    shell_write(STDOUT, "\n");
    return STATUS_OK;
}

static unsigned shell_sleep(int argc, char **argv)
{
    unsigned seconds = 0;

    if (argc != 2) {
        return shell_usage(argv);
    }
    for (const char *digit = argv[1]; *digit; digit++) {
        if (*digit < '0' || *digit > '9' || seconds > 99999) {
            return shell_usage(argv);
        }
        seconds = 10 * seconds + *digit - '0';
    }
    msleep(1000 * seconds);
    return STATUS_OK;
}

static unsigned shell_sh(int argc, char **argv)
{
    return argc == 3 && !strcmp(argv[1], "-c") ? shell_run(argv[2]) :
                                                 shell_usage(argv);
}

/* limited CPU_SECONDS SECONDS COMMAND...; the limits are not enforced. */
static unsigned shell_limited(int argc, char **argv)
{
    return argc > 3 ? shell_execute(argc - 3, argv + 3) : shell_usage(argv);
}

static unsigned shell_grep(int argc, char **argv)
{
    if (argc != 4 || strcmp(argv[1], "-q") ||
        strcmp(argv[2], "^" MODULE_NAME " ") ||
        strcmp(argv[3], "/proc/modules")) {
        return shell_usage(argv);
    }
    return module_is_loaded() ? STATUS_OK : STATUS_FAILED;
}

static unsigned shell_load_modules(int argc, char **argv)
{
    const char *problem = module_is_loaded() ? NULL : module_load();

    return problem ? shell_fail(STATUS_FAILED, MODULE_NAME, problem) :
                     STATUS_OK;
}

static unsigned shell_unload_modules(int argc, char **argv)
{
    if (module_is_loaded()) {
        module_unload();
    }
    return STATUS_OK;
}

static unsigned shell_rmmod(int argc, char **argv)
{
    if (argc != 2) {
        return shell_usage(argv);
    }
    if (strcmp(argv[1], MODULE_NAME) || !module_is_loaded()) {
        return shell_fail(STATUS_FAILED, argv[0], "no such module is loaded");
    }
    module_unload();
    return STATUS_OK;
}

static unsigned shell_wait_for_ports(int argc, char **argv)
{
    if (!bus_has_device()) {
        return STATUS_NO_PORTS;
    }
    return bus_wait_for_port(PORT_TIMEOUT_MS) ? STATUS_OK :
           shell_fail(STATUS_FAILED, "ehca0", "port 1");
}

static unsigned shell_run_workload(const char *name)
{
    const Workload *workload = bus_find_workload(name);
    int error;

    if (!workload) {
        return shell_fail(STATUS_NOT_FOUND, name, "not found");
    }
    error = bus_run_workload(workload);
    return !error ? STATUS_OK :
           shell_fail(STATUS_FAILED, name,
                      error == -ENOMEM ? "out of memory" :
                      error == -ENODEV ? "no such device" :
                      error == -EINVAL ? "invalid parameter" :
                      error == -ENETDOWN ? "the port is down" :
                      error == -ETIMEDOUT ? "timed out" : "I/O error");
}

static unsigned shell_execute(int argc, char **argv)
{
    static const struct {
        const char *name;
        unsigned (*run)(int argc, char **argv);
    } commands[] = {
        { "echo", shell_echo },
        { "false", shell_false },
        { "grep", shell_grep },
        { "limited", shell_limited },
        { "load-modules", shell_load_modules },
        { "rmmod", shell_rmmod },
        { "sh", shell_sh },
        { "sleep", shell_sleep },
        { "true", shell_true },
        { "unload-modules", shell_unload_modules },
        { "wait-for-ports", shell_wait_for_ports },
    };

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (!strcmp(argv[0], commands[i].name)) {
            return commands[i].run(argc, argv);
        }
    }
    return shell_run_workload(argv[0]);
}

typedef struct Command {
    int argc;
    char *argv[MAX_WORDS];
    char separator;             /* after it: ';', '&', '|', or 0 at the end */
} Command;

/* Split the next command off *@list, in place; false for a syntax error. */
static bool shell_parse(char **list, Command *command)
{
    char *from = *list, *to = from, quote = 0;
    bool in_word = false;

    for (command->argc = 0;;) {
        char c = *from++;
        bool doubled = (c == '&' || c == '|') && *from == c;

        if (!c || (!quote && (c == ';' || c == '\n' || doubled))) {
            *to = 0;
            *list = from + doubled;
            command->separator = c == '\n' ? ';' : c;
            return !quote;
        }
        if (!quote && (c == ' ' || c == '\t')) {
            *to++ = 0;
            in_word = false;
            continue;
        }
        if (!in_word) {
            if (command->argc == MAX_WORDS) {
                return false;
            }
            command->argv[command->argc++] = to;
            in_word = true;
        }
        if (quote ? c == quote : c == '\'' || c == '"') {
            quote = quote ? 0 : c;
        } else {
            *to++ = c;
        }
    }
}

unsigned shell_run(char *list)
{
    unsigned status = STATUS_OK;
    Command command;

    for (char before = ';'; before; before = command.separator) {
        if (!shell_parse(&list, &command)) {
            return shell_fail(STATUS_USAGE, "sh", "syntax error");
        }
        if (command.argc && before != (status ? '&' : '|')) {
            status = shell_execute(command.argc, command.argv);
        }
    }
    return status;
}
