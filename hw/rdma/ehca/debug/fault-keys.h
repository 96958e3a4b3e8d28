/*
 * What the parser of faults knows of their keys
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_DEBUG_FAULT_KEYS_H
#define HW_RDMA_EHCA_DEBUG_FAULT_KEYS_H

#include "hw/rdma/ehca/fault.h"

#define NAMES(...) (const EhcaName[]) { __VA_ARGS__, { } }

typedef struct FaultKeyInfo {
    const char *name;
    enum { WORD, NUMBER, TIME, FRACTION } syntax;
    const EhcaName *words;  /* if they are the same for every kind */
    uint64_t min, max;
} FaultKeyInfo;

extern const FaultKeyInfo ehca_fault_keys[FAULT_KEYS];

/* The EhcaNames that @key takes in a fault of @kind; the caller frees them. */
GArray *ehca_fault_words(EhcaKey kind, EhcaKey key);

/* The keys that make sense, once the kind and its value are known */
uint32_t ehca_fault_permitted(EhcaKey kind, const EhcaTerms *terms);

/* What is wrong with keys that are each right alone, or NULL */
const char *ehca_fault_conflict(EhcaKey kind, const EhcaTerms *terms);

#endif
