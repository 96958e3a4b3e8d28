/*
 * The least of rpcbind and mountd that NFS version 3 needs, on one TCP port
 *
 * The kernel's nfsd and lockd do not start unless rpcbind (RFC 1833) takes
 * their registrations, and a client asks mountd (RFC 1813) for the file handle
 * of the export.  This program accepts and forgets every registration, and
 * answers every path with one handle.  It prints its port once it listens.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <arpa/inet.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <unistd.h>

#include "number.h"

#define LAST_FRAGMENT 0x80000000u

enum { MAX_HANDLE = 64, MAX_CALL = 2048 };
/* The words of a call's header (RFC 5531) */
enum { XID, DIRECTION, RPC_VERSION, PROGRAM, VERSION, PROCEDURE, HEADER };
enum { REPLY = 1, ACCEPTED = 0, AUTH_NONE = 0, AUTH_SYS = 1 };
enum { SUCCESS, PROG_UNAVAIL, PROG_MISMATCH, PROC_UNAVAIL };
enum { RPCBIND = 100000, RPCBIND_SET = 1, RPCBIND_UNSET = 2 };
enum { MOUNT = 100005, MOUNT_VERSION = 3, MOUNT_MNT = 1, MOUNT_UMNT = 3 };

static uint8_t handle[MAX_HANDLE];
static size_t handle_size;

/* Word 0 is the record mark. */
static uint32_t reply[16 + MAX_HANDLE / 4];
static size_t reply_words;

static void mountd_put(uint32_t word)
{
    reply[reply_words++] = htonl(word);
}

static void mountd_put_handle(void)
{
    size_t words = (handle_size + 3) / 4;

    mountd_put(handle_size);
    memcpy(reply + reply_words, handle, 4 * words);
    reply_words += words;
}

static void mountd_put_result(uint32_t program, uint32_t version,
                              uint32_t procedure)
{
    if (program != RPCBIND && program != MOUNT) {
        mountd_put(PROG_UNAVAIL);
    } else if (program == MOUNT && version != MOUNT_VERSION) {
        mountd_put(PROG_MISMATCH);
        mountd_put(MOUNT_VERSION);
        mountd_put(MOUNT_VERSION);
    } else if (!procedure || (program == MOUNT && procedure == MOUNT_UMNT)) {
        mountd_put(SUCCESS);
    } else if (program == MOUNT && procedure == MOUNT_MNT) {
        mountd_put(SUCCESS);
        mountd_put(0);          /* MNT3_OK */
        mountd_put_handle();
        mountd_put(1);          /* the number of flavors */
        mountd_put(AUTH_SYS);
    } else if (program == RPCBIND &&
               (procedure == RPCBIND_SET || procedure == RPCBIND_UNSET)) {
        mountd_put(SUCCESS);
        mountd_put(true);
    } else {
        mountd_put(PROC_UNAVAIL);
    }
}

/* Answer one call, which Linux sends as one fragment; false to hang up. */
static bool mountd_answer(int fd)
{
    uint32_t mark, size, call[MAX_CALL / 4];

    if (recv(fd, &mark, sizeof(mark), MSG_WAITALL) != sizeof(mark)) {
        return false;
    }
    size = ntohl(mark) ^ LAST_FRAGMENT;
    if (size < 4 * HEADER || size > sizeof(call) ||
        recv(fd, call, size, MSG_WAITALL) != size) {
        return false;
    }
    reply_words = 1;
    mountd_put(ntohl(call[XID]));
    mountd_put(REPLY);
    mountd_put(ACCEPTED);
    mountd_put(AUTH_NONE);
    mountd_put(0);              /* the verifier's length */
    mountd_put_result(ntohl(call[PROGRAM]), ntohl(call[VERSION]),
                      ntohl(call[PROCEDURE]));
    size = 4 * reply_words;
    reply[0] = htonl(LAST_FRAGMENT | (size - sizeof(mark)));
    return write(fd, reply, size) == size;
}

static void mountd_parse_handle(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdefABCDEF");

    handle_size = digits / 2;
    if (text[digits] || digits % 2 || !digits || handle_size > MAX_HANDLE) {
        errx(2, "'%s' is not a file handle of 1 to %d bytes in hexadecimal",
             text, MAX_HANDLE);
    }
    for (size_t i = 0; i < handle_size; i++) {
        sscanf(text + 2 * i, "%2hhx", &handle[i]);
    }
}

static int mountd_listen(const char *host, uint16_t port)
{
    struct sockaddr_in address = { AF_INET, htons(port) };
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

    if (!inet_aton(host, &address.sin_addr)) {
        errx(2, "'%s' is not an IPv4 address", host);
    }
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    if (bind(fd, (struct sockaddr *)&address, size) || listen(fd, 16) ||
        getsockname(fd, (struct sockaddr *)&address, &size)) {
        err(1, "cannot listen on port %u", port);
    }
    printf("%u\n", ntohs(address.sin_port));
    fclose(stdout);
    return fd;
}

int main(int argc, char **argv)
{
    int listener;

    if (argc != 4) {
        fputs("usage: nfs-mountd ADDRESS PORT FILE-HANDLE\n", stderr);
        return 2;
    }
    mountd_parse_handle(argv[3]);
    listener = mountd_listen(argv[1], parse_number(argv[2], 0, UINT16_MAX));
    signal(SIGCHLD, SIG_IGN);

    /* The kernel keeps its connection to rpcbind, so each needs a process. */
    for (;;) {
        int fd = accept(listener, NULL, NULL);

        if (fd < 0) {
            err(1, "accept");
        }
        if (!fork()) {
            close(listener);
            while (mountd_answer(fd)) {
                continue;
            }
            return 0;
        }
        close(fd);
    }
}
