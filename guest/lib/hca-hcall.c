/*
 * eHCA driver library: one function for each hcall
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hca-hcall.h"

#define BUSY_ATTEMPTS 5

int hca_callv(HcaFirmware *fw, uint64_t opcode,
              const uint64_t args[HCA_HCALL_REGS - 1])
{
    for (unsigned attempt = 0; attempt < BUSY_ATTEMPTS; attempt++) {
        int status;

        fw->out[0] = fw->handle;
        for (unsigned i = 1; i < HCA_HCALL_REGS; i++) {
            fw->out[i] = args[i - 1];
        }
        status = fw->io->hcall(fw->io, opcode, fw->out);
        if (status < HCA_LONG_BUSY_FIRST || status > HCA_LONG_BUSY_LAST) {
            return status;
        }
        fw->io->wait(fw->io, attempt);
    }
    return H_BUSY;
}

#define NAMED(status) { status, #status }

const char *hca_status_name(int status)
{
    static const struct {
        int status;
        const char *name;
    } names[] = {
        NAMED(H_SUCCESS), NAMED(H_BUSY), NAMED(H_CONSTRAINED),
        NAMED(H_PAGE_REGISTERED), NAMED(H_HARDWARE), NAMED(H_FUNCTION),
        NAMED(H_PARAMETER), NAMED(H_NO_MEM), NAMED(H_RESOURCE),
        NAMED(H_ADAPTER_PARM), NAMED(H_RH_PARM), NAMED(H_RCQ_PARM),
        NAMED(H_SCQ_PARM), NAMED(H_EQ_PARM), NAMED(H_RT_PARM), NAMED(H_ST_PARM),
        NAMED(H_SIGT_PARM), NAMED(H_TOKEN_PARM), NAMED(H_MLENGTH_PARM),
        NAMED(H_MEM_PARM), NAMED(H_MEM_ACCESS_PARM), NAMED(H_ATTR_PARM),
        NAMED(H_PORT_PARM), NAMED(H_MCG_PARM), NAMED(H_MASK_PARM),
        NAMED(H_MCG_FULL), NAMED(H_ALIAS_EXIST), NAMED(H_TABLE_FULL),
        NAMED(H_MR_CONDITION), NAMED(H_NOT_ENOUGH_RESOURCES), NAMED(H_R_STATE),
        NAMED(HCA_E_NO_MEMORY), NAMED(HCA_E_TIMEOUT), NAMED(HCA_E_BAD_ANSWER),
    };

    for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++) {
        if (names[i].status == status) {
            return names[i].name;
        }
    }
    return "an unknown status";
}

static void hca_read_block(const HcaFirmware *fw, unsigned offset, uint8_t *buf,
                           size_t len)
{
    fw->io->read(fw->io, fw->block + offset, buf, len);
}

/* hipz_h_query_hca() */
int hca_h_query_hca(HcaFirmware *fw, HcaInfo *info)
{
    int status = hca_call(fw, H_QUERY_HCA, fw->block);
    uint8_t b[0xf0];

    if (status) {
        return status;
    }
    hca_read_block(fw, 0, b, sizeof(b));
    *info = (HcaInfo) {
        .cur_qp = hca_load(b + 0x04, 4),
        .cur_cq = hca_load(b + 0x08, 4),
        .cur_eq = hca_load(b + 0x0c, 4),
        .cur_mr = hca_load(b + 0x10, 4),
        .cur_mw = hca_load(b + 0x14, 4),
        .cur_mcast_groups = hca_load(b + 0x1c, 4),
        .cur_mcast_attach = hca_load(b + 0x20, 4),
        .max_qp = hca_load(b + 0x44, 4),
        .max_cq = hca_load(b + 0x48, 4),
        .max_eq = hca_load(b + 0x4c, 4),
        .max_mr = hca_load(b + 0x50, 4),
        .max_mw = hca_load(b + 0x58, 4),
        .max_mcast_groups = hca_load(b + 0x68, 4),
        .max_mcast_attach = hca_load(b + 0x6c, 4),
        .max_qp_per_group = hca_load(b + 0x70, 4),
        .max_cqe = hca_load(b + 0x88, 4),
        .max_wqe = hca_load(b + 0x8c, 4),
        .max_responder_reads = hca_load(b + 0x98, 4),
        .max_initiator_reads = hca_load(b + 0xa4, 4),
        .max_sge = hca_load(b + 0xa8, 4),
        .page_sizes = hca_load(b + 0xb0, 4),
        .max_mr_size = hca_load(b + 0xb4, 8),
        .ports = hca_load(b + 0xc0, 4),
        .vendor = hca_load(b + 0xc4, 4) >> 8,
        .part = hca_load(b + 0xc8, 4) >> 16,
        .version = hca_load(b + 0xcc, 4),
        .guid = hca_load(b + 0xd0, 8),
        .caps = hca_load(b + 0xd8, 8),
    };
    return H_SUCCESS;
}

/* hipz_h_query_port() */
int hca_h_query_port(HcaFirmware *fw, unsigned port, HcaPortInfo *info)
{
    int status = hca_call(fw, H_QUERY_PORT, port, fw->block);
    uint8_t b[0xa4], guid[8];

    if (status) {
        return status;
    }
    hca_read_block(fw, 0, b, sizeof(b));
    hca_read_block(fw, 0x800, guid, sizeof(guid));
    *info = (HcaPortInfo) {
        .state = hca_load(b + 0x00, 4),
        .bad_pkeys = hca_load(b + 0x04, 4),
        .lmc = hca_load(b + 0x08, 4),
        .lid = hca_load(b + 0x0c, 4),
        .bad_qkeys = hca_load(b + 0x14, 4),
        .sm_lid = hca_load(b + 0x1c, 4),
        .caps = hca_load(b + 0x20, 4),
        .num_pkeys = hca_load(b + 0x28, 4),
        .num_gids = hca_load(b + 0x2c, 4),
        .gid = { hca_load(b + 0x30, 8), hca_load(guid, 8) },
        .port = hca_load(b + 0x38, 4),
        .max_message = hca_load(b + 0x84, 8),
        .mtu = hca_load(b + 0x8c, 4),
        .vl_cap = hca_load(b + 0x90, 4),
        .physical_state = hca_load(b + 0x94, 4),
        .logical_state = hca_load(b + 0x98, 4),
        .speed = hca_load(b + 0x9c, 4),
        .width = hca_load(b + 0xa0, 4),
    };
    for (size_t i = 0; i < sizeof(info->pkey) / sizeof(info->pkey[0]); i++) {
        info->pkey[i] = hca_load(b + 0x3c + 2 * i, 2);
    }
    return H_SUCCESS;
}

/* hipz_h_modify_port() */
int hca_h_modify_port(HcaFirmware *fw, unsigned port, uint64_t caps)
{
    return hca_call(fw, H_MODIFY_PORT, port, caps);
}

/* hipz_h_register_rpage() */
int hca_h_register_pages(HcaFirmware *fw, uint64_t handle, unsigned queue,
                         HcaPageSize size, uint64_t addr, uint64_t count)
{
    return hca_call(fw, H_REGISTER_RPAGES,
                    hca_bits(size, 48, 55) | hca_bits(queue, 56, 63),
                    handle, addr, count);
}

/* hipz_h_destroy_cq(); for other resources the driver passes no force */
int hca_h_free(HcaFirmware *fw, uint64_t handle, bool force)
{
    return hca_call(fw, H_FREE_RESOURCE, handle, force);
}

/* hipz_h_error_data(), and print_error_data() for the layout */
int hca_h_error_data(HcaFirmware *fw, uint64_t handle, HcaErrorData *data)
{
    int status = hca_call(fw, H_ERROR_DATA, handle, fw->block);
    uint8_t b[0x38];

    if (status) {
        return status;
    }
    hca_read_block(fw, 0, b, sizeof(b));
    *data = (HcaErrorData) {
        .length = hca_bits_get(hca_load(b, 8), 52, 63),
        .resource = hca_load(b + 0x08, 8),
        .type = b[0x10],
        .aer = hca_load(b + 0x30, 8),
    };
    return H_SUCCESS;
}

/* hipz_h_alloc_resource_eq() */
int hca_h_alloc_eq(HcaFirmware *fw, bool neq, uint32_t entries, HcaEq *eq,
                   uint32_t *pages)
{
    int status = hca_call(fw, H_ALLOC_RESOURCE,
                          neq ? HCA_ALLOC_NEQ : HCA_ALLOC_EQ, entries);

    if (!status) {
        eq->handle = HCA_OUT(fw, 4);
        eq->entries = HCA_OUT(fw, 7);
        *pages = HCA_OUT(fw, 8);
        eq->irq = HCA_OUT(fw, 9);
    }
    return status;
}

/* hipz_h_alloc_resource_cq() */
int hca_h_alloc_cq(HcaFirmware *fw, uint64_t eq, uint32_t token,
                   uint32_t entries, HcaCq *cq, uint32_t *pages)
{
    int status = hca_call(fw, H_ALLOC_RESOURCE, HCA_RES_CQ, eq, token, entries);

    if (!status) {
        cq->token = token;
        cq->handle = HCA_OUT(fw, 4);
        cq->entries = HCA_OUT(fw, 7);
        *pages = HCA_OUT(fw, 8);
        cq->regs = HCA_OUT(fw, 9);
    }
    return status;
}

/* hipz_h_reset_event() */
int hca_h_reset_events(HcaFirmware *fw, uint64_t neq)
{
    return hca_call(fw, H_RESET_EVENTS, neq, UINT64_MAX);
}

/* hipz_h_query_int_state() */
int hca_h_query_int_state(HcaFirmware *fw, uint32_t irq)
{
    return hca_call(fw, H_QUERY_INT_STATE, irq);
}

/* hipz_h_alloc_resource_qp() */
int hca_h_alloc_qp(HcaFirmware *fw, const HcaQpRequest *req, HcaQpGrant *grant)
{
    bool on_srq = req->kind == HCA_QP_ON_SRQ;
    uint64_t controls = hca_bits(req->kind, 9, 11) |
                        hca_bits(req->service, 13, 15) |
                        hca_bits(req->sq.small || req->rq.small, 16, 17) |
                        hca_bits(req->signalling, 22, 23) |
                        hca_bits(req->sq.small, 32, 35) |
                        hca_bits(req->rq.small, 36, 39) | HCA_RES_QP;
    uint64_t sizes = hca_bits(req->sq.wrs, 0, 15) |
                     hca_bits(req->rq.wrs, 16, 31) |
                     hca_bits(req->sq.sges, 32, 39) |
                     hca_bits(req->rq.sges, 40, 47);
    int status = hca_call(fw, H_ALLOC_RESOURCE, controls,
                          req->send_cq, req->recv_cq, req->eq,
                          hca_bits(req->token, 0, 31) | req->pd, sizes,
                          on_srq ? hca_bits(req->token, 0, 31) : 0,
                          on_srq ? req->srq_qpn : req->srq_limit);

    if (status) {
        return status;
    }
    *grant = (HcaQpGrant) {
        .handle = HCA_OUT(fw, 4),
        .qpn = HCA_OUT(fw, 5),
        .sq.wrs = hca_bits_get(HCA_OUT(fw, 6), 16, 31),
        .rq.wrs = hca_bits_get(HCA_OUT(fw, 6), 48, 63),
        .sq.sges = hca_bits_get(HCA_OUT(fw, 7), 8, 15),
        .rq.sges = hca_bits_get(HCA_OUT(fw, 7), 24, 31),
        .sq.size = hca_bits_get(HCA_OUT(fw, 8), 0, 31),
        .rq.size = hca_bits_get(HCA_OUT(fw, 8), 32, 63),
        .regs = HCA_OUT(fw, 10),
    };
    return H_SUCCESS;
}

static unsigned hca_field_offset(HcaQpField field)
{
    return field >> 8;
}

/* Add @field to the mask and return its place. */
static uint8_t *hca_select_field(HcaQpBlock *block, HcaQpField field)
{
    unsigned bit = field & 0xff;

    if (bit != HCA_NO_MASK_BIT) {
        block->mask |= HCA_BIT(bit);
    }
    return block->bytes + hca_field_offset(field);
}

uint32_t hca_qp_get(const HcaQpBlock *block, HcaQpField field)
{
    return hca_load(block->bytes + hca_field_offset(field), 4);
}

void hca_qp_set(HcaQpBlock *block, HcaQpField field, uint32_t value)
{
    hca_store(hca_select_field(block, field), 4, value);
}

HcaGid hca_qp_get_gid(const HcaQpBlock *block, HcaQpField field)
{
    const uint8_t *gid = block->bytes + hca_field_offset(field);

    return (HcaGid) { hca_load(gid, 8), hca_load(gid + 8, 8) };
}

void hca_qp_set_gid(HcaQpBlock *block, HcaQpField field, HcaGid gid)
{
    hca_store_gid(hca_select_field(block, field), gid);
}

/* hipz_h_query_qp() */
int hca_h_query_qp(HcaFirmware *fw, uint64_t qp, HcaQpBlock *block)
{
    int status = hca_call(fw, H_QUERY_QP, qp, fw->block);

    if (!status) {
        block->mask = 0;
        hca_read_block(fw, 0, block->bytes, sizeof(block->bytes));
    }
    return status;
}

/* hipz_h_modify_qp() */
int hca_h_modify_qp(HcaFirmware *fw, uint64_t qp, const HcaQpBlock *block)
{
    fw->io->write(fw->io, fw->block, block->bytes, sizeof(block->bytes));
    return hca_call(fw, H_MODIFY_QP, qp, block->mask, fw->block);
}

/* hipz_h_disable_and_get_wqe() */
int hca_h_disable_qp(HcaFirmware *fw, unsigned function, uint64_t qp,
                     HcaNextWqes *next)
{
    int status = hca_call(fw, H_DISABLE_AND_GETC, function, qp);

    if (!status) {
        next->send = HCA_OUT(fw, 4) & ~HCA_BIT(0);
        next->recv = HCA_OUT(fw, 5) & ~HCA_BIT(0);
    }
    return status;
}

/* hipz_h_define_aqp0() */
int hca_h_define_aqp0(HcaFirmware *fw, uint64_t qp, unsigned port)
{
    return hca_call(fw, H_DEFINE_AQP0, qp, port);
}

/* hipz_h_define_aqp1() */
int hca_h_define_aqp1(HcaFirmware *fw, uint64_t qp, unsigned port,
                      uint32_t *pma_qpn)
{
    int status = hca_call(fw, H_DEFINE_AQP1, qp, port);

    if (!status) {
        *pma_qpn = HCA_OUT(fw, 4);
    }
    return status;
}

/* hipz_h_attach_mcqp() */
int hca_h_attach(HcaFirmware *fw, uint64_t qp, uint16_t lid, HcaGid gid)
{
    return hca_call(fw, H_ATTACH_MCQP, qp, lid, gid.id, gid.prefix);
}

/* hipz_h_detach_mcqp() */
int hca_h_detach(HcaFirmware *fw, uint64_t qp, uint16_t lid, HcaGid gid)
{
    return hca_call(fw, H_DETACH_MCQP, qp, lid, gid.id, gid.prefix);
}

static int hca_out_keys(const HcaFirmware *fw, int status, HcaRegion *mr)
{
    if (!status) {
        mr->lkey = HCA_OUT(fw, 6);
        mr->rkey = HCA_OUT(fw, 7);
    }
    return status;
}

static int hca_out_region(const HcaFirmware *fw, int status, HcaRegion *mr)
{
    if (!status) {
        mr->handle = HCA_OUT(fw, 4);
    }
    return hca_out_keys(fw, status, mr);
}

/* hipz_h_alloc_resource_mr() */
int hca_h_alloc_mr(HcaFirmware *fw, HcaRegion *mr)
{
    int status = hca_call(fw, H_ALLOC_RESOURCE, HCA_RES_MR, mr->start,
                          mr->length, hca_bits(mr->access, 0, 31), mr->pd);

    return hca_out_region(fw, status, mr);
}

/* hipz_h_register_smr() */
int hca_h_register_shared_mr(HcaFirmware *fw, uint64_t parent, HcaRegion *mr)
{
    int status = hca_call(fw, H_REGISTER_SMR, parent, mr->start,
                          hca_bits(mr->access, 0, 31), mr->pd);

    return hca_out_region(fw, status, mr);
}

/* hipz_h_reregister_pmr() */
int hca_h_reregister_mr(HcaFirmware *fw, HcaRegion *mr, uint64_t page_list)
{
    int status = hca_call(fw, H_REREGISTER_PMR, mr->handle, mr->start,
                          mr->length, hca_bits(mr->access, 0, 31) | mr->pd,
                          page_list);

    if (!status && HCA_OUT(fw, 5) != mr->start) {
        return HCA_E_BAD_ANSWER;
    }
    return hca_out_keys(fw, status, mr);
}

/* hipz_h_query_mr() */
int hca_h_query_mr(HcaFirmware *fw, uint64_t handle, HcaRegion *mr)
{
    int status = hca_call(fw, H_QUERY_MR, handle);

    if (!status) {
        mr->handle = handle;
        mr->length = HCA_OUT(fw, 4);
        mr->start = HCA_OUT(fw, 5);
        mr->access = hca_bits_get(HCA_OUT(fw, 8), 0, 31);
        mr->lkey = hca_bits_get(HCA_OUT(fw, 9), 0, 31);
        mr->rkey = hca_bits_get(HCA_OUT(fw, 9), 32, 63);
    }
    return status;
}

/* hipz_h_alloc_resource_mw() */
int hca_h_alloc_mw(HcaFirmware *fw, uint32_t pd, HcaMw *mw)
{
    int status = hca_call(fw, H_ALLOC_RESOURCE, HCA_RES_MW, pd);

    if (!status) {
        *mw = (HcaMw) { HCA_OUT(fw, 4), HCA_OUT(fw, 7), pd };
    }
    return status;
}

/* hipz_h_query_mw(), which does not read the PD */
int hca_h_query_mw(HcaFirmware *fw, uint64_t handle, HcaMw *mw)
{
    int status = hca_call(fw, H_QUERY_MW, handle);

    if (!status) {
        *mw = (HcaMw) { handle, HCA_OUT(fw, 7), HCA_OUT(fw, 8) };
    }
    return status;
}
