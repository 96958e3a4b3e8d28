/*
 * The checks of arguments that several eHCA calls take
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"

const void *hcall_require_handle(EhcaHcall *call, int reg, EhcaKind kind,
                                 int64_t status)
{
    const EhcaResource *res = ehca_lookup_handle(call->s, call->in[reg]);
    const EhcaResource *freed =
        res ? NULL :
              ehca_hook_find_freed(call->s, EHCA_BY_HANDLE, call->in[reg]);

    if (freed) {
        hcall_refuse_about(call, status, EHCA_RULE_USE_AFTER_FREE, freed,
                           "r%d is the handle of %s %u, which has been freed",
                           reg, ehca_kind_name(freed->kind), freed->number);
        return NULL;
    }
    /* EHCA_KINDS stands for any kind. */
    if (!res || (kind != EHCA_KINDS && res->kind != kind)) {
        hcall_refuse(call, status, EHCA_RULE_HANDLE, "r%d is 0x%" PRIx64
                     ", which is not the handle of any %s", reg, call->in[reg],
                     kind == EHCA_KINDS ? "resource" : ehca_kind_name(kind));
        return NULL;
    }
    return res;
}

/* Requires an EQ that can take a CQ's or a QP's events. */
const EhcaEq *hcall_require_eq(EhcaHcall *call, int reg)
{
    const EhcaEq *eq = hcall_require_handle(call, reg, EHCA_EQ, H_EQ_PARM);

    if (eq && eq->notification) {
        hcall_refuse(call, H_EQ_PARM, EHCA_RULE_HANDLE,
                     "EQ %u is a notification queue", eq->res.number);
    } else if (eq && !ehca_pages_registered(&eq->ring.pages)) {
        hcall_refuse(call, H_EQ_PARM, EHCA_RULE_ORDER,
                     "the pages of EQ %u are not all registered",
                     eq->res.number);
    } else {
        return eq;
    }
    return NULL;
}

bool hcall_require_port(EhcaHcall *call, uint64_t port)
{
    if (port < 1 || port > ehca_hca(call->s)->node.port_count) {
        hcall_refuse(call, H_PORT_PARM, EHCA_RULE_ARGUMENT,
                     "there is no port %" PRIu64, port);
        return false;
    }
    return true;
}

/* An SRQ has a service type too, but no port and no CQs. */
bool hcall_require_ud(EhcaHcall *call, const EhcaQp *qp)
{
    if (qp->ib.service != IB_UD || ehca_qp_is_srq(qp)) {
        hcall_refuse(call, H_ST_PARM, EHCA_RULE_ARGUMENT, "QP %u is %s",
                     qp->res.number,
                     ehca_qp_is_srq(qp) ? "an SRQ" : "not UD");
        return false;
    }
    return true;
}

bool hcall_require_room(EhcaHcall *call, EhcaKind kind)
{
    EhcaUsage usage = ehca_resource_usage(call->s, kind);

    if (usage.used == usage.limit) {
        hcall_refuse(call, H_NOT_ENOUGH_RESOURCES, EHCA_RULE_LIMIT,
                     "all %" PRIu64 " %ss are in use", usage.limit,
                     ehca_kind_name(kind));
        return false;
    }
    return true;
}

bool hcall_commit(EhcaHcall *call, const EhcaResource *res)
{
    EhcaKind kind = res->kind;

    if (!ehca_resource_commit(call->s, res)) {
        EhcaUsage memory = ehca_memory_usage(call->s);

        hcall_refuse(call, H_NOT_ENOUGH_RESOURCES, EHCA_RULE_LIMIT,
                     "max-memory is %" PRIu64 " bytes, and the %" PRIu64
                     " that are left do not hold this %s", memory.limit,
                     memory.limit - memory.used, ehca_kind_name(kind));
        return false;
    }
    return true;
}

/* Requires @size bytes of RAM at @address, aligned to @size. */
bool hcall_require_ram(EhcaHcall *call, uint64_t address, uint64_t size,
                       int64_t status)
{
    if (address % size) {
        hcall_refuse(call, status, EHCA_RULE_ADDRESS, "0x%" PRIx64 " is not "
                     "aligned to %" PRIu64 " bytes", address, size);
    } else if (!ehca_dma_valid(address, size)) {
        hcall_refuse(call, status, EHCA_RULE_ADDRESS, "0x%" PRIx64 " is not "
                     "in RAM", address);
    } else {
        return true;
    }
    return false;
}

int64_t hcall_write_block(EhcaHcall *call, int reg, const void *data,
                          size_t size)
{
    if (!hcall_require_ram(call, call->in[reg], EHCA_PAGE_SIZE, H_PARAMETER)) {
        return call->status;
    }
    ehca_dma_write(call->in[reg], data, size);
    call->block = call->in[reg];
    call->has_block = true;
    return H_SUCCESS;
}

uint64_t hcall_max_mr_length(const EhcaState *s, uint8_t page_code)
{
    return ehca_page_usage(s).limit <<
           EHCA_PAGE_CODE_SHIFT(ehca_is_format1(s) ? 0 : page_code);
}

/*
 * RHEL 5's ibmebus_map_sg gives kernel virtual addresses, and
 * ehca_set_pagebuf_fmr passes them on.  Inferred: the firmware took them, as a
 * CPU in real mode ignores an address's top bits.  Only the linear mapping has
 * the right page in its other bits.
 */
bool hcall_parse_page(EhcaHcall *call, uint64_t *page, uint8_t page_code)
{
    if (FIELD_EX64(*page, ADDRESS, REGION) == EHCA_REGION_LINEAR &&
        !ehca_is_format1(call->s)) {
        *page &= ~R_ADDRESS_REGION_MASK;
    }
    return hcall_require_ram(call, *page, BIT(EHCA_PAGE_CODE_SHIFT(page_code)),
                             H_MEM_PARM);
}

bool hcall_read_page_list(EhcaHcall *call, uint64_t address, uint32_t count,
                          uint8_t page_code, uint64_t list[HCALL_MAX_LIST])
{
    if (!hcall_require_ram(call, address, EHCA_PAGE_SIZE, H_PARAMETER)) {
        return false;
    }
    ehca_dma_read(address, list, count * sizeof(*list));
    for (uint32_t i = 0; i < count; i++) {
        list[i] = be64_to_cpu(list[i]);
        if (!hcall_parse_page(call, &list[i], page_code)) {
            return false;
        }
    }
    return true;
}
