# SPDX-License-Identifier: GPL-2.0-or-later
"""The InfiniPath's cases.  Each module of this package has a list, CASES."""
