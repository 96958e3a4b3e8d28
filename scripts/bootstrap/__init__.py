# SPDX-License-Identifier: GPL-2.0-or-later
"""Get what the build needs and prepare the build folder."""
