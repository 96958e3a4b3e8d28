# SPDX-License-Identifier: GPL-2.0-or-later
"""The subnet: its topology, its IP network, OpenSM and the diagnostics."""
