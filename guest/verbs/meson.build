# SPDX-License-Identifier: GPL-2.0-or-later
# The files of ehca-pingpong, which the initramfs builds with its compiler.

pingpong_sources = files('buffer.c', 'fail.c', 'main.c', 'mapping.c', 'pair.c',
                         'tests.c', 'uverbs.c')
pingpong_headers = files('buffer.h', 'fail.h', 'mapping.h', 'pair.h', 'tests.h',
                         'uverbs.h')
