/*
 * QEMU's and GLib's macros that cppcheck cannot parse without their headers
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#define g_autofree
#define g_autoptr(type) type *
#define g_auto(type) type
#define G_GNUC_PRINTF(format, arguments)
#define QEMU_PACKED
#define QTAILQ_FOREACH(var, head, field) for (var = 0; next(&var);)
#define QTAILQ_FOREACH_SAFE(var, head, field, tmp) for (var = 0; next(&var);)
#define OBJECT_DECLARE_SIMPLE_TYPE(type, name)
#define type_init(function)
#define PRId64 "ld"
#define PRIu64 "lu"
#define PRIx64 "lx"
#define g_assert_cmpint(a, op, b) g_assert((a) op(b))
#define g_assert_cmpuint(a, op, b) g_assert((a) op(b))
#define g_assert_cmphex(a, op, b) g_assert((a) op(b))
#define g_assert_cmpstr(a, op, b) g_assert(g_strcmp0(a, b) op 0)
