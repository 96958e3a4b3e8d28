/*
 * Run the launcher's commands, on a terminal of their own
 *
 * A request is a shell command in hex and a newline; terminal drivers pass
 * that unharmed.  A reply is a letter, four hex digits and, for output, that
 * many bytes:
 *
 *   R0000  ready, once per boot     Onnnn  standard output
 *   Xnnnn  exit status              Ennnn  standard error
 *   H0000  still alive, each second that a command is silent
 *
 * Standard input is that terminal, or a file of requests.  On the terminal, a
 * '-' holds a command's output back until a '+', for a reader that is slow.
 *
 * The other end is python/ehca/linux/agent.py.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { STREAMS = 2, CHUNK = 4096, HEARTBEAT_MS = 1000 };
/* What agent_run() polls, after the command's streams */
enum { POLL_INPUT = STREAMS, POLL_WAKEUP, POLL_COUNT };

static const char stream_letter[STREAMS] = { 'O', 'E' };

/* SIGCHLD writes here, as old kernels have no ppoll() or signalfd(). */
static int wakeup[2];

static void agent_on_sigchld(int sig)
{
    write(wakeup[1], "", 1);
}

static void agent_reply(char letter, unsigned number, const char *data)
{
    printf("%c%04x", letter, number);
    if (data) {
        fwrite(data, 1, number, stdout);
    }
    fflush(stdout);
}

static int agent_forward(int stream, int fd)
{
    char data[CHUNK];
    int size = read(fd, data, sizeof(data));

    if (size > 0) {
        agent_reply(stream_letter[stream], size, data);
    }
    return size;
}

static pid_t agent_start(const char *command, struct pollfd *outputs)
{
    int pipes[STREAMS][2];
    pid_t pid;

    if (pipe2(pipes[0], O_CLOEXEC) || pipe2(pipes[1], O_CLOEXEC)) {
        err(1, "pipe");
    }
    pid = fork();
    if (pid < 0) {
        err(1, "fork");
    }
    if (pid == 0) {
        setsid();
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(pipes[0][1], STDOUT_FILENO);
        dup2(pipes[1][1], STDERR_FILENO);
        execl("/bin/sh", "sh", "-c", "--", command, NULL);
        err(127, "/bin/sh");
    }
    for (int i = 0; i < STREAMS; i++) {
        close(pipes[i][1]);
        outputs[i] = (struct pollfd) { .fd = pipes[i][0], .events = POLLIN };
    }
    return pid;
}

/* Returns the first descriptor to poll from now on. */
static int agent_control_flow(struct pollfd *input)
{
    char byte = '+';

    if (read(input->fd, &byte, 1) != 1) {
        input->fd = -1;
    } else if (byte != '-' && byte != '+') {
        /* The next request has come early. */
        ungetc(byte, stdin);
        input->fd = -1;
    }
    return byte == '-' ? POLL_INPUT : 0;
}

static int agent_run(const char *command)
{
    struct pollfd fds[POLL_COUNT] = {
        [POLL_INPUT] = { .fd = isatty(STDIN_FILENO) ? STDIN_FILENO : -1,
                         .events = POLLIN },
        [POLL_WAKEUP] = { .fd = wakeup[0], .events = POLLIN },
    };
    pid_t pid = agent_start(command, fds);
    int first = 0;
    char byte;
    int status;

    while (waitpid(pid, &status, WNOHANG) != pid) {
        int ready = poll(fds + first, POLL_COUNT - first, HEARTBEAT_MS);

        if (ready <= 0) {
            agent_reply('H', 0, NULL);
            continue;
        }
        for (int i = first; i < STREAMS; i++) {
            if (fds[i].revents && agent_forward(i, fds[i].fd) == 0) {
                close(fds[i].fd);
                fds[i].fd = -1;
            }
        }
        if (fds[POLL_INPUT].revents) {
            first = agent_control_flow(&fds[POLL_INPUT]);
        }
        if (fds[POLL_WAKEUP].revents) {
            read(wakeup[0], &byte, 1);
        }
    }

    /* A background job may hold a pipe open: take only what is there now. */
    for (int i = 0; i < STREAMS; i++) {
        int left = 0;

        if (fds[i].fd >= 0) {
            ioctl(fds[i].fd, FIONREAD, &left);
            for (; left > 0; left -= CHUNK) {
                agent_forward(i, fds[i].fd);
            }
            close(fds[i].fd);
        }
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void agent_decode_hex(char *text, size_t digits)
{
    for (size_t i = 0; i < digits / 2; i++) {
        const char pair[] = { text[2 * i], text[2 * i + 1], 0 };

        sscanf(pair, "%hhx", (unsigned char *)&text[i]);
    }
    text[digits / 2] = 0;
}

int main(void)
{
    const struct sigaction on_child = {
        .sa_handler = agent_on_sigchld,
        .sa_flags = SA_RESTART,
    };
    struct termios mode;
    char *line = NULL;
    size_t room = 0;
    ssize_t size;

    if (tcgetattr(STDOUT_FILENO, &mode)) {
        err(1, "standard output");
    }
    cfmakeraw(&mode);
    tcsetattr(STDOUT_FILENO, TCSANOW, &mode);
    setvbuf(stdout, NULL, _IOFBF, 0);

    if (pipe2(wakeup, O_CLOEXEC | O_NONBLOCK)) {
        err(1, "pipe");
    }
    sigaction(SIGCHLD, &on_child, NULL);

    agent_reply('R', 0, NULL);
    while ((size = getline(&line, &room, stdin)) > 0) {
        char *request = line + strspn(line, "-+");

        agent_decode_hex(request, line + size - 1 - request);
        agent_reply('X', agent_run(request), NULL);
    }
    /* Send the last reply before init turns the machine off. */
    tcdrain(STDOUT_FILENO);
    return 0;
}
