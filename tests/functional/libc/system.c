/*
 * Use the parts of guest-cc's C library that depend on the kernel or the ABI
 *
 * usage: system CASE.  The status is 77 if the kernel was built without what
 * the case needs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#define _GNU_SOURCE
#include <aio.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mqueue.h>
#include <pthread.h>
#include <sched.h>
#include <search.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define THREADS 4
#define ROUNDS 5000

typedef struct Triple {
    long a, b, c;
} Triple;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static long locked_count;
static _Atomic __int128 wide_count;
static _Atomic Triple triple;
static _Thread_local long own_count = 7;
static sem_t arrived;
static sigjmp_buf escape;
static char signal_stack[1 << 16];
static volatile sig_atomic_t received, on_signal_stack;

static void check(int holds, const char *condition, int line)
{
    if (!holds) {
        fprintf(stderr, "line %d: not %s (%m)\n", line, condition);
        exit(1);
    }
}

static void check_or_skip(int result)
{
    if (result < 0 && errno == ENOSYS) {
        exit(77);
    }
    CHECK(result >= 0);
}

static void *count(void *unused)
{
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < ROUNDS; i++) {
        Triple old = triple, new;

        pthread_mutex_lock(&mutex);
        locked_count++;
        pthread_mutex_unlock(&mutex);
        own_count++;
        wide_count += ULONG_MAX;
        do {
            new = (Triple) { old.a + 1, old.b + 2, old.c + 3 };
        } while (!atomic_compare_exchange_weak(&triple, &old, new));
    }
    return (void *)own_count;
}

static void test_threads(void)
{
    pthread_t threads[THREADS];
    Triple last = { 0 };
    void *result;

    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        CHECK(!pthread_create(&threads[i], NULL, count, NULL));
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK(!pthread_join(threads[i], &result));
        CHECK((long)result == 7 + ROUNDS);
    }
    last = atomic_exchange(&triple, last);
    CHECK(locked_count == THREADS * ROUNDS && own_count == 7);
    CHECK(wide_count == (__int128)ULONG_MAX * locked_count);
    CHECK(last.a == locked_count && last.c == 3 * locked_count);
    CHECK(!atomic_load(&triple).b && !atomic_is_lock_free(&triple));
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

static void *sleep_for_ever(void *tid)
{
    pthread_cleanup_push(post, &arrived);
    *(long *)tid = syscall(SYS_gettid);
    sem_post(&arrived);
    for (;;) {
        pause();
    }
    pthread_cleanup_pop(0);
    return NULL;
}

/* Whether a thread's status in /proc has this text */
static int status_has(long tid, const char *text)
{
    char path[64], status[4096] = "";
    int fd;

    snprintf(path, sizeof(path), "/proc/self/task/%ld/status", tid);
    fd = open(path, O_RDONLY);
    CHECK(read(fd, status, sizeof(status) - 1) > 0);
    close(fd);
    return strstr(status, text) != NULL;
}

static pthread_t start_sleeper(long *tid)
{
    pthread_t thread;

    CHECK(!pthread_create(&thread, NULL, sleep_for_ever, tid));
    CHECK(!sem_wait(&arrived));
    while (!status_has(*tid, "State:\tS")) {
        sched_yield();
    }
    return thread;
}

/* This case and the next two run signal handlers of musl's own. */
static void test_cancel(void)
{
    long tid;
    pthread_t thread = start_sleeper(&tid);
    void *result;

    CHECK(!pthread_cancel(thread) && !pthread_join(thread, &result));
    CHECK(result == PTHREAD_CANCELED && !sem_trywait(&arrived));
}

static void test_setgid(void)
{
    long tid;

    start_sleeper(&tid);
    CHECK(!setgid(1234) && status_has(tid, "Gid:\t1234"));
}

static void expired(union sigval value)
{
    post(value.sival_ptr);
}

static void test_timer(void)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD,
        .sigev_notify_function = expired,
        .sigev_value.sival_ptr = &arrived,
    };
    struct itimerspec period = { { 0, 1000000 }, { 0, 1000000 } };
    timer_t timer;

    CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    CHECK(!timer_settime(timer, 0, &period, NULL));
    CHECK(!sem_wait(&arrived) && !sem_wait(&arrived));
    CHECK(!timer_delete(timer));
}

static void note(int number, siginfo_t *info, void *context)
{
    received = info->si_value.sival_int;
    on_signal_stack = (size_t)&number - (size_t)signal_stack <
                      sizeof(signal_stack);
}

static void jump(int number)
{
    siglongjmp(escape, number);
}

static void test_signals(void)
{
    stack_t stack = { .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) };
    struct sigaction old, action = {
        .sa_sigaction = note,
        .sa_flags = SA_SIGINFO | SA_ONSTACK,
    };

    CHECK(!sigaltstack(&stack, NULL) && !sigaction(SIGUSR1, &action, NULL));
    CHECK(!sigqueue(getpid(), SIGUSR1, (union sigval) { .sival_int = 42 }));
    CHECK(received == 42 && on_signal_stack);
    CHECK(!sigaction(SIGUSR1, NULL, &old) && old.sa_sigaction == note);
    CHECK(signal(SIGUSR2, jump) == SIG_DFL && signal(SIGUSR2, SIG_IGN) == jump);
    CHECK(sigaction(SIGKILL, &action, NULL) < 0 && errno == EINVAL);
}

/* The second round needs the signal mask that sigsetjmp() has saved. */
static void test_setjmp(void)
{
    static volatile sig_atomic_t rounds;
    jmp_buf plain;

    CHECK(signal(SIGUSR1, jump) == SIG_DFL);
    if (sigsetjmp(escape, 1)) {
        rounds++;
    }
    if (rounds < 2) {
        raise(SIGUSR1);
        CHECK(!"back from the handler");
    }
    switch (setjmp(plain)) {
    case 0:
        longjmp(plain, 5);
    case 5:
        break;
    default:
        CHECK(!"the value of longjmp()");
    }
}

static __attribute__((noipa, optimize("trapv"))) long multiply(long a, long b)
{
    return a * b;
}

static void test_overflow(void)
{
    CHECK(multiply(-3, 1L << 61) == -(3L << 61));
    CHECK(signal(SIGABRT, jump) == SIG_DFL);
    if (!sigsetjmp(escape, 1)) {
        printf("%ld\n", multiply(4, 1L << 61));
        CHECK(!"trapped");
    }
}

static void test_aio(void)
{
    char text[6] = "";
    struct aiocb request = { .aio_buf = text, .aio_nbytes = 5 };
    const struct aiocb *list = &request;
    int ends[2];

    CHECK(!pipe(ends));
    request.aio_fildes = ends[0];
    CHECK(!aio_read(&request) && aio_error(&request) == EINPROGRESS);
    CHECK(write(ends[1], "hello", 5) == 5 && !aio_suspend(&list, 1, NULL));
    CHECK(aio_return(&request) == 5 && !strcmp(text, "hello"));
    CHECK(!aio_read(&request) && aio_cancel(ends[0], NULL) == AIO_CANCELED);
}

static void test_search(void)
{
    CHECK(hcreate(8) && hsearch((ENTRY) { "key", &arrived }, ENTER));
    CHECK(hsearch((ENTRY) { "key" }, FIND)->data == &arrived);
    CHECK(!hsearch((ENTRY) { "other" }, FIND));
}

static void test_mq(void)
{
    struct mq_attr size = { .mq_maxmsg = 2, .mq_msgsize = 8 };
    mqd_t queue = mq_open("/queue", O_RDWR | O_CREAT, 0600, &size);
    unsigned priority;
    char text[8];

    check_or_skip(queue);
    CHECK(!mq_send(queue, "low", 4, 1) && !mq_send(queue, "high", 5, 9));
    CHECK(mq_receive(queue, text, sizeof(text), &priority) == 5);
    CHECK(priority == 9 && !strcmp(text, "high") && !mq_unlink("/queue"));
}

static void test_ipc(void)
{
    int memory = shmget(IPC_PRIVATE, 4096, 0600);
    int queue = msgget(IPC_PRIVATE, 0600), set = semget(IPC_PRIVATE, 1, 0600);
    struct sembuf up = { .sem_op = 3 };
    long message[2] = { 1, 99 }, *shared;
    struct shmid_ds info;

    check_or_skip(memory);
    shared = shmat(memory, NULL, 0);
    if (!fork()) {
        *shared = 17;
        _exit(semop(set, &up, 1) || msgsnd(queue, message, sizeof(long), 0));
    }
    message[1] = 0;
    CHECK(msgrcv(queue, message, sizeof(long), 1, 0) == sizeof(long));
    CHECK(message[1] == 99 && *shared == 17 && semctl(set, 0, GETVAL) == 3);
    CHECK(!shmctl(memory, IPC_STAT, &info) && info.shm_segsz == 4096);
    CHECK(!shmctl(memory, IPC_RMID, NULL) && !msgctl(queue, IPC_RMID, NULL) &&
          !semctl(set, 0, IPC_RMID));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        { "threads", test_threads }, { "cancel", test_cancel },
        { "setgid", test_setgid }, { "timer", test_timer },
        { "signals", test_signals }, { "setjmp", test_setjmp },
        { "overflow", test_overflow }, { "aio", test_aio },
        { "search", test_search }, { "mq", test_mq }, { "ipc", test_ipc },
    };

    sem_init(&arrived, 0, 0);
    for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++) {
        if (!strcmp(argv[1], cases[i].name)) {
            cases[i].run();
            printf("%s passed\n", argv[1]);
            return 0;
        }
    }
    return 2;
}
