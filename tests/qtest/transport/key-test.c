/*
 * eHCA qtests: every kind of access, through every kind of key
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

typedef enum Kind { MR_4K, MR_64K, SHARED_MR, FMR, WINDOW } Kind;

typedef enum Fault {
    NO_FAULT,
    BEFORE_START,
    PAST_END,
    WRAPS_AROUND,
    WRONG_KEY,
    OTHER_ROLE,                 /* an L_Key for an R_Key, or the reverse */
    OTHER_PD,
    NO_RIGHT,
    REVOKED,
    FAULTS,
} Fault;

static const char *const reasons[FAULTS] = {
    [BEFORE_START] = "outside the key's range",
    [PAST_END] = "outside the key's range",
    [WRAPS_AROUND] = "outside the key's range",
    [WRONG_KEY] = "has this key",
    [OTHER_ROLE] = "has this key",
    [OTHER_PD] = "another protection domain",
    [NO_RIGHT] = "does not permit",
    [REVOKED] = "has this key",
};

typedef enum Role { LOCAL, RECEIVE, REMOTE } Role;

typedef struct Access {
    Role role;
    uint8_t op;
    uint32_t length;
    uint32_t right;
} Access;

/*
 * A receive's key is checked for each packet, so only a message of one packet
 * fails without a partial write.
 */
static const Access accesses[] = {
    { LOCAL, HCA_OP_RDMA_WRITE, 5000 },
    { LOCAL, HCA_OP_RDMA_READ, 5000, HCA_LOCAL_WRITE },
    { LOCAL, HCA_OP_FETCH_ADD, 8, HCA_LOCAL_WRITE },
    { RECEIVE, HCA_OP_SEND, 4000, HCA_LOCAL_WRITE },
    { REMOTE, HCA_OP_RDMA_WRITE, 5000, HCA_REMOTE_WRITE },
    { REMOTE, HCA_OP_RDMA_READ, 5000, HCA_REMOTE_READ },
    { REMOTE, HCA_OP_FETCH_ADD, 8, HCA_REMOTE_ATOMIC },
};

/* The key covers LENGTH bytes that start LEAD bytes before a page's end. */
#define LEAD 1000
#define LENGTH 6000

/* Only the range and a MARGIN on each side are filled and checked. */
#define WATCHED (LENGTH + 2 * MARGIN)
#define MARGIN 2048

typedef struct Target {
    Kind kind;
    HcaMr memory;               /* whole pages, with every right */
    uint64_t offset;            /* of the key's range in @memory */
    HcaMr mr;
    HcaMw mw;
} Target;

static void create_keys(Fixture *f, Target *t, Endpoint *binder,
                        uint32_t rights)
{
    HcaMrAttr attr = {
        LENGTH, rights, t->memory.region.start + t->offset,
        t->kind == MR_64K ? HCA_64K : HCA_4K, &t->memory.pages,
    };
    HcaMr parent;

    switch (t->kind) {
    case SHARED_MR:
        /* A shared region inherits neither its parent's rights nor its PD. */
        attr.access = rights == ALL_RIGHTS ? 0 : ALL_RIGHTS;
        f->hca->pd++;
        assert_ok(hca_create_mr(f->hca, &parent, &attr));
        f->hca->pd--;
        assert_ok(hca_share_mr(f->hca, &t->mr, &parent, attr.start + GiB,
                               rights));
        break;
    case FMR:
        assert_ok(hca_alloc_mr(f->hca, &t->mr,
                               &(HcaMrAttr) { 16 * KiB, ALL_RIGHTS }));
        assert_ok(hca_remap_mr(f->hca, &t->mr, &attr));
        break;
    case WINDOW:
        assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &t->mw));
        post_bind(binder, &t->mw, hca_sge(&t->memory, t->offset, LENGTH),
                  (rights & HCA_REMOTE_WRITE ? HCA_BIND_WRITE : 0) |
                  (rights & HCA_REMOTE_READ ? HCA_BIND_READ : 0) |
                  (rights & HCA_REMOTE_ATOMIC ? HCA_BIND_ATOMIC : 0));
        expect_wc(&binder->send_cq, 1, HCA_WC_OK);
        t->mr.region = (HcaRegion) { .start = attr.start, .rkey = t->mw.rkey };
        break;
    default:
        assert_ok(hca_create_mr(f->hca, &t->mr, &attr));
    }
}

static void revoke_keys(Fixture *f, Target *t)
{
    assert_ok(t->kind == FMR ? hca_unmap_mr(f->hca, &t->mr) :
              t->kind == WINDOW ? hca_h_free(f->fw, t->mw.handle, false) :
              hca_destroy_mr(f->hca, &t->mr));
}

/* The last bytes of the range, unless @fault says otherwise */
static HcaSge target_sge(const HcaRegion *keys, const Access *access,
                         Fault fault)
{
    bool remote = access->role == REMOTE;
    /* Keep remote atomics aligned, or they would fail for misalignment. */
    unsigned step = access->right == HCA_REMOTE_ATOMIC ? 8 : 1;
    uint64_t last = keys->start + LENGTH - access->length;

    return (HcaSge) {
        .addr = fault == BEFORE_START ? keys->start - step :
                fault == PAST_END ? last + step :
                fault == WRAPS_AROUND ? -(uint64_t)8 : last,
        .lkey = (remote != (fault == OTHER_ROLE) ? keys->rkey : keys->lkey) ^
                (fault == WRONG_KEY),
        .length = access->length,
    };
}

/* Whether the access reads the target, into an endpoint's "in" buffer */
static bool reads_target(const Access *access)
{
    return !access->right || access->right == HCA_REMOTE_READ;
}

static void post_access(Pair *p, const Access *access, HcaSge target)
{
    bool fetches = access->op != HCA_OP_SEND && access->op != HCA_OP_RDMA_WRITE;
    HcaSge own = hca_sge(fetches ? &p->a.in : &p->a.out, 0, access->length);
    HcaSend wr = request(access->op, 1, access->role == LOCAL ? &target : &own,
                         access->op == HCA_OP_RDMA_READ ? &p->b.out : &p->b.in,
                         0);

    if (access->role == REMOTE) {
        wr.remote_addr = target.addr;
        wr.rkey = target.lkey;
    } else if (access->role == RECEIVE) {
        hca_post_recv(&p->b.qp, 1, &target, 1);
    }
    hca_post_send(&p->a.qp, &wr);
}

static void expect_denial(Fixture *f, Pair *p, const Access *access)
{
    if (access->role == LOCAL) {
        expect_local_failure(f, p, 1, HCA_WC_PROTECTION_ERROR);
    } else if (access->role == RECEIVE) {
        expect_bad_receive(f, p, 1, HCA_WC_REMOTE_OPERATION_ERROR,
                           HCA_WC_PROTECTION_ERROR);
    } else {
        expect_refusal(f, p, 1, HCA_WC_REMOTE_ACCESS_ERROR);
    }
    assert_zero(&p->a.in, 0, LENGTH);
    assert_zero(&p->b.in, 0, LENGTH);
}

/* Check that a permitted access succeeded, and apply its effect to @bytes. */
static void expect_effect(Pair *p, const Access *access, uint8_t *bytes)
{
    const HcaMr *in = access->role == LOCAL ? &p->b.in : &p->a.in;
    uint8_t data[LENGTH] = { 0 };

    expect_wc(&p->a.send_cq, 1, HCA_WC_OK);
    if (access->role == RECEIVE) {
        expect_wc(&p->b.recv_cq, 1, HCA_WC_OK);
    }
    if (reads_target(access)) {
        hca_mr_read(in, 0, data, access->length);
        g_assert_cmpmem(data, access->length, bytes, access->length);
    } else if (access->op != HCA_OP_FETCH_ADD) {
        hca_mr_read(&p->a.out, 0, bytes, access->length);
    } else if (access->role == LOCAL) {
        g_assert_cmpuint(first_word(in), ==, 1);
        memset(bytes, 0, 8);
    } else {
        g_assert_cmphex(first_word(in), ==, hca_load(bytes, 8));
        hca_store(bytes, 8, first_word(in) + 1);
    }
    memset(data, 0, sizeof(data));
    hca_mr_write(in, 0, data, sizeof(data));
}

/* @pairs[1] is in another protection domain. */
static void try_access(Fixture *f, Pair pairs[2], Target *t,
                       const Access *access, Fault fault)
{
    uint32_t lacks = access->right == HCA_LOCAL_WRITE ?
                     ALL_RIGHTS - HCA_REMOTE_READ : access->right;
    uint8_t expected[WATCHED], found[WATCHED];
    Pair *p = &pairs[fault == OTHER_PD];
    HcaSge target;

    for (size_t i = 0; i < WATCHED; i++) {
        expected[i] = 0x80 | i % 127;
    }
    hca_mr_write(&t->memory, t->offset - MARGIN, expected, WATCHED);
    connect_pair(&pairs[0]);
    connect_pair(&pairs[1]);
    create_keys(f, t, &pairs[0].b,
                ALL_RIGHTS - (fault == NO_RIGHT ? lacks : 0));
    target = target_sge(&t->mr.region, access, fault);
    if (fault == REVOKED) {
        revoke_keys(f, t);
    }

    post_access(p, access, target);
    if (fault == NO_FAULT) {
        expect_effect(p, access, expected + MARGIN + LENGTH - access->length);
    } else {
        expect_denial(f, p, access);
        assert_logged(f, reasons[fault]);
    }
    hca_mr_read(&t->memory, t->offset - MARGIN, found, WATCHED);
    g_assert_cmpmem(found, WATCHED, expected, WATCHED);
}

static void try_everything(Fixture *f, Kind kind)
{
    HcaPageSize size = kind == MR_64K ? HCA_64K : HCA_4K;
    uint64_t page = UINT64_C(1) << HCA_PAGE_SHIFT_OF(size);
    HcaMrAttr attr = { 3 * page, ALL_RIGHTS, 0x123400000000, size };
    Target t = { .kind = kind, .offset = page - LEAD };
    Pair pairs[2];

    assert_ok(hca_create_mr(f->hca, &t.memory, &attr));
    create_pair(f, &pairs[0], (HcaQpAttr) { HCA_RC });
    f->hca->pd++;
    create_pair(f, &pairs[1], (HcaQpAttr) { HCA_RC });
    f->hca->pd--;

    for (const Access *a = accesses; a < accesses + ARRAY_SIZE(accesses); a++) {
        for (Fault fault = NO_FAULT; fault < FAULTS; fault++) {
            /* Local reads need no right, and a window has only an R_Key. */
            if ((fault == NO_RIGHT && !a->right) ||
                (kind == WINDOW &&
                 (a->role == REMOTE) == (fault == OTHER_ROLE))) {
                continue;
            }
            g_test_message("access %td, fault %d", a - accesses, fault);
            try_access(f, pairs, &t, a, fault);
        }
    }
    assert_gaps_untouched(&t.memory.pages);
}

EHCA_TEST(key, mr_4k, PORTS_UP)
{
    try_everything(f, MR_4K);
}

EHCA_TEST(key, mr_64k, PORTS_UP)
{
    try_everything(f, MR_64K);
}

EHCA_TEST(key, shared_mr, PORTS_UP)
{
    try_everything(f, SHARED_MR);
}

EHCA_TEST(key, fmr, PORTS_UP)
{
    try_everything(f, FMR);
}

EHCA_TEST(key, window, PORTS_UP)
{
    try_everything(f, WINDOW);
}

/* A key is looked up for every packet, so the rest of the message fails. */
EHCA_TEST(key, revoked_in_mid_message, PORTS_UP)
{
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    for (unsigned i = 0; i < 4; i++) {
        bool read = i % 2, remote = i / 2;
        Endpoint *owner = remote ? &p.b : &p.a;
        const HcaMr *sink = read ? &p.a.in : &p.b.in;
        const HcaMr *mr = read == remote ? &owner->out : &owner->in;

        set_buffers(&p.a, LONG_MESSAGE / 2);
        set_buffers(&p.b, LONG_MESSAGE / 2);
        connect_pair(&p);
        post_op(&p.a, &p.b, read ? HCA_OP_RDMA_READ : HCA_OP_RDMA_WRITE, 1,
                LONG_MESSAGE / 2);
        assert_ok(hca_h_free(f->fw, mr->region.handle, false));
        if (remote) {
            expect_refusal(f, &p, 1, HCA_WC_REMOTE_ACCESS_ERROR);
        } else {
            expect_local_failure(f, &p, 1, HCA_WC_PROTECTION_ERROR);
        }
        assert_logged(f, "has this key");
        assert_pattern(sink, 0, 0, HCA_PAGE_SIZE);
        assert_zero(sink, LONG_MESSAGE / 2 - HCA_PAGE_SIZE, HCA_PAGE_SIZE);
    }
}
