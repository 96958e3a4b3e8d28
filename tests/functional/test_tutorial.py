# SPDX-License-Identifier: GPL-2.0-or-later
"""docs/tutorial.rst works from its first command to its last.

It needs a kernel with a build tree and sources; see docs/kernels.rst.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import kernels
import packages
from ehca.linux import kbuild
from manual import CHECKOUT, PAGES, blocks_of
from support import EHCA_RUN, launch, selected_modules

BLOCKS = [block for block in blocks_of(PAGES['tutorial'])
          if block.language == 'console']
# What happens to the driver before the last step.  The middle commit does not
# compile, so git comes to it first and must skip it.
LATER_COMMITS = '''
commit() { git -C ehca commit -qam "$1"; }
for n in 1 2; do echo "/* $n */" >>ehca/ehca_pd.c; commit "Comment $n"; done
echo '#error' >>ehca/ehca_pd.c; commit 'Break the build'
sed -i '$d' ehca/ehca_pd.c; commit 'Mend the build'
git -C ehca revert -n fixed; commit 'Simplify the error paths'
echo '/* 3 */' >>ehca/ehca_pd.c; commit 'Comment 3'
'''
PRELUDE = f'''
pytest() {{ {sys.executable} -B -m pytest -p ehca.pytest_plugin "$@"; }}
'''
MARK = '=== the next block ==='


def prepare(kernel, source, folder):
    """Make what the tutorial's first table lists."""
    roots = folder / 'root', folder / 'debug'
    packages.split(kernel, selected_modules(kernel=kernel).values(), *roots)
    for root, name in zip(roots, ('kernel.rpm', 'kernel-debuginfo.rpm')):
        packages.pack(root, folder / name)
    shutil.copy(CHECKOUT / 'examples/test_ring.py', folder)
    shutil.copytree(source, folder / 'ehca', ignore=shutil.ignore_patterns(
        '.*', '*.o', '*.ko', '*.mod.c'))
    (folder / 'rebuild').write_text('#!/bin/sh\n' + shlex.join(
        kbuild.command(kbuild.find_tree(kernel), folder / 'ehca')))
    (folder / 'rebuild').chmod(0o755)
    (folder / '.gitconfig').write_text(
        '[user]\nname = nobody\nemail = nobody@localhost\n')
    return 'git -C ehca init -q; git -C ehca add .; git -C ehca commit -qm 1\n'


def shown(block, has_lines):
    """A pattern for each line of output; some need debug information."""
    for line in block.split()[1]:
        if not has_lines:
            line = '' if '(inlined)' in line else line.partition(' at .../')[0]
        yield rf"(?m)^ *{'.*'.join(map(re.escape, line.split('...')))}\s*$"


def test_options_exist():
    """The tutorial names only options that exist; this needs no kernel."""
    known = (launch('--help').stdout + launch(
        '-m', 'pytest', '-p', 'ehca.pytest_plugin', '--help',
        program=sys.executable,
        env={'PYTHONPATH': CHECKOUT / 'python'}).stdout).decode()
    used = {word for block in BLOCKS
            for word in re.findall(r'--\w[\w-]+', block.split()[0])}
    assert used and used <= set(re.findall(r'--\w[\w-]+', known))


def test_whole_way(kernel, tmp_path, cache):
    source = kernels.driver_source(kernel)
    if not (source and kbuild.find_tree(kernel)):
        pytest.skip(f'{kernel.parent.name} has no build tree with sources')
    *steps, bisect = (block.split()[0] for block in BLOCKS)
    script = PRELUDE + prepare(kernel, source, tmp_path) + (
        f"\necho '{MARK}'\n".join([*steps, LATER_COMMITS + bisect]))
    output = subprocess.run(
        ['timeout', '900', 'bash', '-c', script], cwd=tmp_path, check=False,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors='replace',
        stderr=subprocess.STDOUT, env=kbuild.environment() | {
            'PATH': f"{EHCA_RUN.parent}:{os.environ['PATH']}",
            'PYTHONPATH': str(CHECKOUT / 'python'),
            'HOME': str(tmp_path)}).stdout
    has_lines = packages.has_debug_information(kernel)
    for block, text in zip(BLOCKS, output.split(MARK), strict=True):
        assert [pattern for pattern in shown(block, has_lines)
                if not re.search(pattern, text)] == [], text[-6000:]
    log = launch('-C', tmp_path / 'ehca', 'bisect', 'log',
                 program='git').stdout.decode()
    assert re.search(r'(?s)# skip: \S+ Break the build.*'
                     r'# first bad commit: \S+ Simplify', log)
