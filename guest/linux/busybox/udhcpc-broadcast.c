/*
 * Let busybox's udhcpc broadcast on IPoIB
 *
 * It sends through a packet socket to six bytes of ones, which is not IPoIB's
 * broadcast address.  The right one would not do either: in Linux 3.6, such a
 * socket overwrites the IPoIB header.  So this is linked around sendto(), and
 * on IPoIB it hands the message to a UDP socket.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <errno.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <netpacket/packet.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef ssize_t SendTo(int fd, const void *data, size_t size, int flags,
                       const struct sockaddr *to, socklen_t to_size);
SendTo __real_sendto, __wrap_sendto;

typedef struct Headers {
    struct iphdr ip;
    struct udphdr udp;
} Headers;

/* Get the name of the interface of packet socket @fd; false unless IPoIB. */
static bool ipoib_get_name(int fd, char name[IF_NAMESIZE])
{
    union {
        struct sockaddr_ll link;
        struct sockaddr_storage room;
    } own;
    socklen_t size = sizeof(own);

    return !getsockname(fd, (struct sockaddr *)&own, &size) &&
           own.link.sll_hatype == ARPHRD_INFINIBAND &&
           if_indextoname(own.link.sll_ifindex, name);
}

static bool ipoib_broadcast(const char *name, const Headers *headers,
                            const void *message, size_t size)
{
    const struct sockaddr_in from = { AF_INET, headers->udp.uh_sport };
    const struct sockaddr_in to = {
        AF_INET, headers->udp.uh_dport, { INADDR_BROADCAST }
    };
    const int on = 1;
    int fd = socket(AF_INET, SOCK_DGRAM, 0), error;
    bool sent = fd >= 0 &&
        !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) &&
        !setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &on, sizeof(on)) &&
        !setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name, IF_NAMESIZE) &&
        !bind(fd, (const struct sockaddr *)&from, sizeof(from)) &&
        __real_sendto(fd, message, size, 0, (const struct sockaddr *)&to,
                      sizeof(to)) >= 0;

    error = errno;
    close(fd);
    errno = error;
    return sent;
}

ssize_t __wrap_sendto(int fd, const void *data, size_t size, int flags,
                      const struct sockaddr *to, socklen_t to_size)
{
    char name[IF_NAMESIZE] = "";
    Headers headers;

    if (to && to->sa_family == AF_PACKET && size > sizeof(headers)) {
        memcpy(&headers, data, sizeof(headers));
        if (headers.ip.version == IPVERSION &&
            headers.ip.protocol == IPPROTO_UDP &&
            headers.ip.daddr == INADDR_BROADCAST && ipoib_get_name(fd, name)) {
            return ipoib_broadcast(name, &headers,
                                   (const char *)data + sizeof(headers),
                                   size - sizeof(headers)) ? (ssize_t)size : -1;
        }
    }
    return __real_sendto(fd, data, size, flags, to, to_size);
}
