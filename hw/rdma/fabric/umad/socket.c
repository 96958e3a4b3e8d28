/*
 * Abstract datagram sockets that serve one user and never wait
 *
 * Such a socket has no permissions, so each datagram's sender is checked.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/sockets.h"
#include "umad.h"

UmadAddress umad_address(const IbUmad *s, const char *format, ...)
{
    UmadAddress address = { .un.sun_family = AF_UNIX };
    g_autofree char *suffix = NULL;
    va_list args;

    va_start(args, format);
    suffix = g_strdup_vprintf(format, args);
    va_end(args);
    snprintf(address.un.sun_path + 1, sizeof(address.un.sun_path) - 1, "%s:%s",
             s->name, suffix);
    address.size = offsetof(struct sockaddr_un, sun_path) +
                   strlen(address.un.sun_path + 1) + 2;
    return address;
}

bool umad_same_address(const UmadAddress *a, const UmadAddress *b)
{
    return a->size == b->size && !memcmp(&a->un, &b->un, a->size);
}

int umad_bind(const UmadAddress *address, Error **errp)
{
    int fd = qemu_socket(AF_UNIX, SOCK_DGRAM, 0), on = 1;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) ||
        bind(fd, (const struct sockaddr *)&address->un, address->size)) {
        error_setg_errno(errp, errno, "cannot bind the abstract socket '%s'",
                         address->un.sun_path + 1);
        if (fd >= 0) {
            close(fd);
        }
        return -1;
    }
    return fd;
}

bool umad_connect(int fd, const UmadAddress *address)
{
    static const UmadAddress no_peer = {
        .un.sun_family = AF_UNSPEC,
        .size = sizeof(struct sockaddr),
    };

    address = address ?: &no_peer;
    return !connect(fd, (const struct sockaddr *)&address->un, address->size);
}

/*
 * Probe with connect(), which the socket's owner does not notice.  A socket
 * that has another peer refuses with EPERM, and so counts as bound.
 */
bool umad_is_bound(const UmadAddress *address)
{
    int fd = qemu_socket(AF_UNIX, SOCK_DGRAM, 0);
    bool bound = true;

    if (fd >= 0) {
        bound = umad_connect(fd, address) || errno != ECONNREFUSED;
        close(fd);
    }
    return bound;
}

void umad_send(IbUmad *s, int fd, const void *data, size_t size,
               const UmadAddress *to)
{
    if (sendto(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL,
               to ? (const struct sockaddr *)&to->un : NULL,
               to ? to->size : 0) < 0) {
        umad_drop(s, errno == EAGAIN ? UMAD_DROP_QUEUE_FULL :
                                       UMAD_DROP_UNCLAIMED);
    }
}

static bool umad_is_from_our_user(struct msghdr *header)
{
    struct cmsghdr *item = CMSG_FIRSTHDR(header);
    struct ucred sender;

    if (!item || item->cmsg_level != SOL_SOCKET ||
        item->cmsg_type != SCM_CREDENTIALS) {
        return false;
    }
    memcpy(&sender, CMSG_DATA(item), sizeof(sender));
    return sender.uid == getuid();
}

int umad_receive(IbUmad *s, int fd, void *data, size_t size, UmadAddress *from)
{
    /* There is room for credentials only, so the kernel closes passed fds. */
    union {
        struct cmsghdr aligned;
        char bytes[CMSG_SPACE(sizeof(struct ucred))];
    } control;
    struct iovec iov = { data, size };
    struct msghdr header = {
        .msg_name = &from->un,
        .msg_namelen = sizeof(from->un),
        .msg_iov = &iov,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof(control),
    };
    ssize_t got = recvmsg(fd, &header, MSG_DONTWAIT);

    if (got < 0) {
        return -1;
    }
    from->size = MIN(header.msg_namelen, sizeof(from->un));
    if (!umad_is_from_our_user(&header)) {
        umad_drop(s, UMAD_DROP_FOREIGN);
        return 0;
    }
    if (got != size || header.msg_flags & MSG_TRUNC) {
        umad_drop(s, UMAD_DROP_JUNK);
        return 0;
    }
    return 1;
}
