/* SPDX-License-Identifier: GPL-2.0-or-later */

DEF_HELPER_2(ib_call_hook, void, env, i64)
