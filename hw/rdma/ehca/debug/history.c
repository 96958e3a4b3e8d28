/*
 * The last operations of an adapter
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/state.h"

void ehca_history_add(EhcaState *s, EhcaOperationKind kind, const char *name,
                      uint32_t subject, uint64_t value, const char *result)
{
    EhcaChecker *checker = &s->checker;

    checker->history[checker->recorded++ % EHCA_HISTORY] = (EhcaRecord) {
        .time = ib_loop_time(),
        .kind = kind,
        .name = name,
        .result = result,
        .subject = subject,
        .value = value,
    };
}
