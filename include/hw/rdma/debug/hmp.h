/*
 * What the adapters' "info" commands share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_HMP_H
#define HW_RDMA_DEBUG_HMP_H

/*
 * The @result of a query, which this frees, with a line for each struct.
 * @order and @in_hex are names of members, separated by spaces.  Members that
 * @order lacks come last.
 */
GString *ib_hmp_text(QObject *result, const char *order, const char *in_hex);

/* @type is a device's, and @count is negative for the default. */
void ib_hmp_history(Monitor *mon, const char *type, const char *adapter,
                    int64_t count);
void ib_hmp_stacks(Monitor *mon, const char *type);

#endif
