/*
 * What the host itself can do: memcpy, and a unix socket between two processes
 *
 * Usage: host MILLISECONDS SIZE...
 * It prints "result NAME SIZE COUNT NANOSECONDS", as the benchmark guest does.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_SIZE    (32 << 20)
#define PAGE        4096

static _Alignas(PAGE) char from[2 * MAX_SIZE], to[2 * MAX_SIZE];
static int64_t duration;
static int peer;

static int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void measure(const char *name, size_t size, void (*step)(size_t size))
{
    int64_t start = now();
    long count = 0;

    do {
        for (size_t i = 0; i < 1 + (2 << 20) / (size + PAGE); i++, count++) {
            step(size);
        }
    } while (now() - start < duration);
    printf("result %s %zu %ld %lld\n", name, size, count,
           (long long)(now() - start));
}

static void copy(size_t size)
{
    memcpy(to, from, size);
    asm volatile("" : : "r"(to) : "memory");
}

/* Copy pages that lie as the guest's do: descending, with a gap after each. */
static void copy_pages(size_t size)
{
    for (size_t at = 2 * size; at; at -= 2 * PAGE) {
        size_t length = PAGE;

        /* Hide the length, or the compiler would inline memcpy(). */
        asm volatile("" : "+r"(length) : "r"(to) : "memory");
        memcpy(to + at - PAGE, from + at - PAGE, length);
    }
}

static void send_all(size_t size)
{
    if (write(peer, from, size) != (ssize_t)size) {
        err(1, "write");
    }
}

static void round_trip(size_t size)
{
    send_all(size);
    if (recv(peer, to, size, MSG_WAITALL) != (ssize_t)size) {
        err(1, "recv");
    }
}

static void over_socket(const char *name, size_t size, int echoes)
{
    int ends[2];
    pid_t child;

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) {
        err(1, "socketpair");
    }
    child = fork();
    if (child < 0) {
        err(1, "fork");
    }
    peer = ends[!child];
    close(ends[!!child]);
    if (!child) {
        while (read(peer, to, size) > 0) {
            if (echoes) {
                send_all(size);
            }
        }
        _exit(0);
    }
    measure(name, size, echoes ? round_trip : send_all);
    close(peer);
    waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        errx(2, "usage: host MILLISECONDS SIZE...");
    }
    duration = atoll(argv[1]) * 1000000;
    memset(from, 1, sizeof(from));
    memset(to, 1, sizeof(to));
    for (int i = 2; i < argc; i++) {
        size_t size = atol(argv[i]);

        if (size < 1 || size > MAX_SIZE) {
            errx(2, "a size is from 1 to %d", MAX_SIZE);
        }
        measure("memcpy", size, copy);
        if (size % PAGE == 0) {
            measure("page-memcpy", size, copy_pages);
        }
        over_socket("socket", size, 0);
    }
    over_socket("round-trip", 64, 1);
    return 0;
}
