# SPDX-License-Identifier: GPL-2.0-or-later
"""The QEMU process: its command line, its channels and its QMP monitor."""
