# SPDX-License-Identifier: GPL-2.0-or-later
"""A Linux guest's kernel modules, initramfs, symbols and command agent."""
