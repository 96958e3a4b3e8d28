# SPDX-License-Identifier: GPL-2.0-or-later
"""Debug a guest's code: symbolic stacks in QEMU's log, and gdb."""
