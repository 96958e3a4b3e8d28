/*
 * The multicast groups that an adapter's QPs are attached to
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "transport.h"

/* In hca->members, a group's members are adjacent, in order of attachment. */

static bool ib_member_in_group(const IbMember *member, const uint8_t *mgid,
                               uint16_t mlid)
{
    return member->mlid == mlid && !memcmp(member->mgid, mgid, IB_GID_SIZE);
}

/* Find a group's range [*first, *end); if absent, an empty one at the end. */
static void ib_group_find(const IbHca *hca, const uint8_t *mgid, uint16_t mlid,
                          uint32_t *first, uint32_t *end)
{
    uint32_t i = 0;

    while (i < hca->member_count &&
           !ib_member_in_group(&hca->members[i], mgid, mlid)) {
        i++;
    }
    *first = i;
    while (i < hca->member_count &&
           ib_member_in_group(&hca->members[i], mgid, mlid)) {
        i++;
    }
    *end = i;
}

static void ib_group_remove_member(IbHca *hca, uint32_t i)
{
    hca->member_count--;
    memmove(&hca->members[i], &hca->members[i + 1],
            (hca->member_count - i) * sizeof(IbMember));
}

unsigned ib_group_count(const IbHca *hca)
{
    const IbMember *m = hca->members;
    unsigned count = 0;

    for (uint32_t i = 0; i < hca->member_count; i++) {
        count += i == 0 ||
                 !ib_member_in_group(&m[i], m[i - 1].mgid, m[i - 1].mlid);
    }
    return count;
}

bool ib_group_attach(IbQp *qp, const uint8_t *mgid, uint16_t mlid)
{
    IbHca *hca = qp->hca;
    uint32_t first, end;

    ib_group_find(hca, mgid, mlid, &first, &end);
    for (uint32_t i = first; i < end; i++) {
        if (hca->members[i].qp == qp->number) {
            return true;
        }
    }
    if (hca->member_count == hca->profile->max_attachments ||
        end - first >= hca->profile->max_group_members ||
        (first == end && ib_group_count(hca) >= hca->profile->max_groups)) {
        return false;
    }
    memmove(&hca->members[end + 1], &hca->members[end],
            (hca->member_count - end) * sizeof(IbMember));
    hca->member_count++;
    hca->members[end] = (IbMember) { .mlid = mlid, .qp = qp->number };
    memcpy(hca->members[end].mgid, mgid, IB_GID_SIZE);
    return true;
}

bool ib_group_detach(IbQp *qp, const uint8_t *mgid, uint16_t mlid)
{
    uint32_t first, end;

    ib_group_find(qp->hca, mgid, mlid, &first, &end);
    for (uint32_t i = first; i < end; i++) {
        if (qp->hca->members[i].qp == qp->number) {
            ib_group_remove_member(qp->hca, i);
            return true;
        }
    }
    return false;
}

void ib_group_detach_all(IbQp *qp)
{
    for (uint32_t i = qp->hca->member_count; i-- > 0;) {
        if (qp->hca->members[i].qp == qp->number) {
            ib_group_remove_member(qp->hca, i);
        }
    }
}

/* A packet for a group with no member on this port is not counted as a drop. */
void ib_group_receive(IbHca *hca, IbPort *port, const IbPacket *pkt)
{
    uint32_t first, end;

    if (!pkt->has_grh || pkt->dest_qp != IB_QPN_MULTICAST ||
        IB_OPCODE_SERVICE(pkt->opcode) != IB_UD) {
        ib_port_drop(port, pkt, IB_DROP_MALFORMED);
        return;
    }
    ib_group_find(hca, pkt->grh.dgid, pkt->dlid, &first, &end);
    for (uint32_t i = first; i < end; i++) {
        IbQp *qp = hca->ops->find_qp(hca, port, hca->members[i].qp);

        if (qp && qp->attr.path.port == port->number) {
            ib_loop_charge(pkt->length + IB_STEP_COST);
            ib_deliver(qp, port, pkt);
        }
    }
}
