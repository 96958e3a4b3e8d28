# SPDX-License-Identifier: GPL-2.0-or-later
"""Sphinx's settings; "make lint" builds the manual into build/manual."""

project = 'qemu-ehca'
html_show_copyright = False
highlight_language = 'none'
