# SPDX-License-Identifier: GPL-2.0-or-later
"""Replay a recording, and choose the QEMU options that a journal keeps."""
