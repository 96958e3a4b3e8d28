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
