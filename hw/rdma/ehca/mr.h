/*
 * Memory regions, windows and keys
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_MR_H
#define HW_RDMA_EHCA_MR_H

#include "state.h"

void ehca_mr_release(EhcaState *s, EhcaResource *res);
void ehca_mw_release(EhcaState *s, EhcaResource *res);
void ehca_page_list_release(EhcaState *s, EhcaResource *res);
bool ehca_mr_contains(const EhcaMr *mr, uint64_t va, uint64_t length);

/* For IbHcaOps */
bool ehca_key_bind(IbQp *ib, const IbWorkRequest *req);
bool ehca_key_check(IbQp *ib, const IbSge *sge, IbAccess access);
bool ehca_key_map(IbQp *ib, const IbSge *sge, IbAccess access,
                  struct iovec *piece);
bool ehca_key_write(IbQp *ib, const IbSge *sge, IbAccess access,
                    const void *data);

#endif
