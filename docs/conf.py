# SPDX-License-Identifier: GPL-2.0-or-later
"""Sphinx's settings; "make lint" builds the manual into build/manual."""

project = 'qemu-ehca'
html_show_copyright = False
highlight_language = 'none'
man_pages = [('ehca-run', 'ehca-run',
              'run guests with an eHCA InfiniBand adapter', [], 1)]
