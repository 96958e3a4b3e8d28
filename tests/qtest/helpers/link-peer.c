/*
 * eHCA qtests: the test as the peer of a link, on a socket pair
 *
 * The frames are written from docs/specs/link-protocol.rst.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "link-peer.h"

static QDict *query_link(Fixture *f)
{
    g_autoptr(QDict) reply = qtest_qmp(f->qts, "{'execute': 'query-ib-links'}");

    return qobject_to(QDict, qlist_pop(qdict_get_qlist(reply, "return")));
}

uint64_t link_number(Fixture *f, const char *name)
{
    g_autoptr(QDict) link = query_link(f);

    return member_u64(link, name);
}

bool link_is(Fixture *f, const char *state)
{
    g_autoptr(QDict) link = query_link(f);

    return g_str_equal(qdict_get_str(link, "state"), state);
}

bool link_is_shared(Fixture *f)
{
    g_autoptr(QDict) link = query_link(f);

    return qdict_get_bool(link, "shared-memory");
}

void peer_wait_for_frames(Peer *p, uint64_t count)
{
    for (int i = 0; link_number(p->f, "frames-received") < count; i++) {
        g_assert_cmpint(i, <, MAX_POLL_ROUNDS);
    }
}

typedef union Control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} Control;

static ssize_t send_with_fd(Peer *p, void *bytes, size_t size)
{
    struct iovec iov = { bytes, size };
    Control control = { .bytes = { } };
    const struct msghdr msg = { .msg_iov = &iov, .msg_iovlen = 1,
                                .msg_control = &control,
                                .msg_controllen = sizeof(control) };

    control.header.cmsg_len = CMSG_LEN(sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &p->fd_to_send, sizeof(int));
    return sendmsg(p->fd, &msg, 0);
}

void peer_put(Peer *p, size_t size, bool wait)
{
    uint64_t before = link_number(p->f, "frames-received");
    uint32_t length = cpu_to_be32(size);

    g_assert_cmpint(p->fd_to_send < 0 ? qemu_write_full(p->fd, &length, 4) :
                                        send_with_fd(p, &length, 4), ==, 4);
    g_assert_cmpint(qemu_write_full(p->fd, p->frame, size), ==, size);
    if (wait) {
        peer_wait_for_frames(p, before + 1);
    }
}

size_t peer_get(Peer *p)
{
    uint32_t length;
    struct iovec iov = { &length, 4 };
    Control control;
    struct msghdr msg = { .msg_iov = &iov, .msg_iovlen = 1,
                          .msg_control = &control,
                          .msg_controllen = sizeof(control) };

    if (recvmsg(p->fd, &msg, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != 4) {
        return 0;
    }
    if (msg.msg_controllen) {
        g_assert_cmpint(p->fd_received, <, 0);
        memcpy(&p->fd_received, CMSG_DATA(&control.header), sizeof(int));
    }
    length = be32_to_cpu(length);
    g_assert_cmpuint(length, <=, sizeof(p->frame));
    g_assert_cmpint(recv(p->fd, p->frame, length, MSG_WAITALL), ==, length);
    return length;
}

void peer_begin(Peer *p, uint8_t type)
{
    memset(p->frame, 0, sizeof(p->frame));
    memcpy(p->frame, "IBLK\1", 5);
    p->frame[5] = type;
    stl_be_p(p->frame + 8, SESSION);
    stl_be_p(p->frame + 12, p->echo);
}

void peer_begin_hello(Peer *p)
{
    peer_begin(p, HELLO);
    stq_be_p(p->frame + 16, 99);
    memcpy(p->frame + 24, "\7\2\3\1\3", 5);
    stw_be_p(p->frame + 32, SMP_WINDOW);
    stw_be_p(p->frame + 34, 10);
}

size_t peer_begin_data(Peer *p, unsigned count, uint32_t limit)
{
    uint8_t *record = p->frame + DATA_SIZE;

    peer_begin(p, DATA);
    stl_be_p(p->frame + 16, p->smps_sent);
    stl_be_p(p->frame + 20, limit);
    for (; count--; record += 4 + SMP_SIZE) {
        uint8_t *mad = record + 4 + 28;

        stl_be_p(record, 1 << 16 | SMP_SIZE);
        stq_be_p(record + 4, 0xf002ffff0048ffff);
        stl_be_p(record + 12, 0x6400ffff);
        stq_be_p(mad, 0x0181010100000101);
        stq_be_p(mad + 8, p->smps_sent++);
        stw_be_p(mad + 16, 0x11);
        stl_be_p(mad + 32, 0xffffffff);
    }
    return record - p->frame;
}

Peer *peer_start(const char *more)
{
    Peer *p = g_new0(Peer, 1);
    g_autofree char *devices = NULL;
    int fds[2];

    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), ==, 0);
    qemu_set_cloexec(fds[0]);
    devices = g_strdup_printf("-netdev stream,id=n,addr.type=fd,addr.str=%d "
                              "-device ehca,guid=0x500,netdev=n,sm=off%s",
                              fds[1], more);
    p->f = machine_start(devices);
    p->fd = fds[0];
    p->fd_to_send = p->fd_received = -1;
    close(fds[1]);
    return p;
}

void peer_stop(Peer *p)
{
    machine_stop(p->f);
    close(p->fd);
}
