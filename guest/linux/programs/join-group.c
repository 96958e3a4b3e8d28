/*
 * Keep an interface in IPv4 multicast groups, which busybox cannot do
 *
 * The program returns once it has joined, and leaves a child that holds the
 * memberships until it is killed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <arpa/inet.h>
#include <err.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct ip_mreqn request = { .imr_ifindex = 0 };
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    if (argc < 3) {
        fputs("usage: join-group INTERFACE GROUP...\n", stderr);
        return 2;
    }
    request.imr_ifindex = if_nametoindex(argv[1]);
    if (!request.imr_ifindex) {
        errx(2, "there is no interface '%s'", argv[1]);
    }
    for (int i = 2; i < argc; i++) {
        if (inet_pton(AF_INET, argv[i], &request.imr_multiaddr) != 1 ||
            !IN_MULTICAST(ntohl(request.imr_multiaddr.s_addr))) {
            errx(2, "'%s' is not an IPv4 multicast address", argv[i]);
        }
        if (setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &request,
                       sizeof(request))) {
            err(1, "cannot join %s", argv[i]);
        }
    }
    if (daemon(0, 0)) {
        err(1, "cannot go into the background");
    }
    pause();
    return 0;
}
