# SPDX-License-Identifier: GPL-2.0-or-later
"""The manual's examples work, and its references leave nothing out.

Each block runs in a folder of its own, according to its language:

shell    by "bash -e".  QEMU is started with its options, and told to quit.
console  the lines after "$ " are run.  Each other line must be in their
         output, where "..." stands for anything.
python   as a script
json     sent over QMP, and compared with the answer if one follows
text     is no example

"vmlinux" is a kernel with the driver of Linux 3.6, whose output the manual
shows, and "qmp.sock" leads to a guest with that kernel.  After a comment
".. not run: REASON", a block's commands are only parsed.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fakes
from ehca import Config, Guest, Machine, Status, paths
from ehca.qemu import qmp
from manual import CHECKOUT, PAGES, examples, section
from support import EHCA_RUN, kernel_with_driver, named, selected

KERNEL = kernel_with_driver(29, (3, 6))
EXAMPLES = examples()
COMMANDS = ['selftest', 'sweep', 'explore', 'merge', 'coverage', 'replay',
            'rerun', 'diag', 'qmp', 'monitor']
# The page and the section that have each device's properties
DEVICES = {'ehca': ('device', 'The ehca device'),
           'ipath': ('device', 'The ipath device'),
           'ib-switch': ('fabric', 'Switches'),
           'ib-link': ('fabric', 'Links between processes'),
           'ib-umad': ('fabric', 'The ib-umad device'),
           'ib-gateway': ('gateways', 'The IPoIB gateway'),
           'ib-roce': ('gateways', 'The RoCE gateway'),
           'ib-timeline': ('debugging', 'Timelines'),
           'ib-fork-monitor': ('architecture', 'Trials')}
SOURCES = ['guest', 'hw', 'include', 'python', 'qapi', 'scripts', 'tests']
STORAGE_MODULES = ['rpcrdma', 'nfsd', 'nfsv3', 'ib_srp', 'ib_srpt']

RUN = r'''
qemu-system-ppc64() {
    local word words=()
    for word; do [ "$word" = ... ] || words+=("$word"); done
    echo '{"execute": "qmp_capabilities"} {"execute": "quit"}' |
        build/qemu-system-ppc64 -S -nodefaults -display none -qmp stdio \
            "${words[@]}"
}
make() { echo 'make would rebuild what is under test' >&2; return 1; }
'''
# A call of ehca-run or make, up to the end of its command
PARSED = re.compile(r'\b(?:ehca-run|make) +(?![a-z]+/)'
                    r"(?:'[^']*'|[^;&|#\n])*")
PARSE = rf'''
make() {{ command make --dry-run -C "$CHECKOUT" "$@"; }}
ehca-run() {{
    case $1 in
    {'|'.join(COMMANDS)})
        local word help=$(command ehca-run "$1" --help)
        for word; do
            [ "$word" != -- ] || break
            [[ $word != -* ]] || grep -qwe "$word" <<<"$help" ||
                {{ echo "no option $word"; return 1; }}
        done ;;
    *)  # --dry-run refuses these options, so similar ones stand in.
        local word words=()
        for word; do
            case $word in
            --gdb | --strict | --bisect) word=--verbose ;;
            --journal | --out | --timeline | --monitor) word=--save ;;
            --coverage | --cover) word=--save ;;
            esac
            words+=("$word")
        done
        command ehca-run --dry-run --save saved "${{words[@]}}" ;;
    esac
}}
'''


def output(*command):
    return subprocess.run(command, capture_output=True, text=True,
                          check=True).stdout


def properties(device):
    return set(re.findall(r'(?m)^ +([\w-]+)=<',
                          output(paths.QEMU, '-device', f'{device},help')))


def needs_kernel(block):
    return bool(re.search(r'vmlinux|qmp\.sock|"qp"', block.text))


def is_run(block):
    return not block.exemption and bool(KERNEL or not needs_kernel(block))


def populate(folder, real):
    """Create the files that the examples take for granted."""
    (folder / 'build').symlink_to(paths.BUILD)
    for name in 'guest', 'tests':
        (folder / name).symlink_to(CHECKOUT / name)
    (folder / 'mytest.c').write_text('int main(void) { return 0; }\n')
    if real:
        (folder / 'vmlinux').symlink_to(KERNEL or os.devnull)
    else:
        (folder / 'vmlinux').write_bytes(fakes.kernel())
        (folder / 'mytest').touch()
        fakes.write_tree(folder, {f'kernel/{name}.ko': fakes.module(name=name)
                                  for name in STORAGE_MODULES})


def execute(folder, *command):
    """Return a command's status and output.  timeout(1) ends its children."""
    environment = os.environ | {
        'PATH': f"{EHCA_RUN.parent}:{os.environ['PATH']}", 'MAKEFLAGS': '',
        'PYTHONPATH': str(CHECKOUT / 'python'), 'CHECKOUT': str(CHECKOUT),
        'HOME': str(folder)}
    result = subprocess.run(
        ['timeout', '300', *command], cwd=folder, env=environment,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors='replace',
        stderr=subprocess.STDOUT, check=False)
    return result.returncode, result.stdout


def send(socket, text):
    """Send QMP requests, check any replies shown, and return as execute()."""
    text = re.sub('->|<-', '', text)
    result = None
    while text := text.strip():
        message, end = json.JSONDecoder().raw_decode(text)
        text = text[end:]
        if 'execute' in message:
            result = qmp.call(str(socket), message['execute'],
                              message.get('arguments', {}))
        elif message != {'return': result}:
            return 1, f'{result} in place of {message}'
    return 0, ''


def attempt(block):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        socket = folder / 'qmp.sock'
        populate(folder, is_run(block))
        if not is_run(block):
            return parse(folder, block)
        if block.language == 'json' or socket.name in block.text:
            stack.enter_context(
                Guest(Config(kernel=KERNEL, qmp_socket=socket))
                if needs_kernel(block) else
                Machine(Config(qmp_socket=socket, qemu_args=['-S'])))
        if block.language == 'json':
            return send(socket, block.text)
        if block.language == 'python':
            return execute(folder, sys.executable, '-Bc', block.text)
        return execute(folder, 'bash',
                       '-ec' if block.language == 'shell' else '-c',
                       RUN + block.split()[0])


def parse(folder, block):
    if block.language == 'python':
        compile(block.text, 'the example', 'exec')
    if block.language in ('python', 'json'):
        return 0, ''
    script = block.split()[0]
    status, text = execute(folder, 'bash', '-nc', script)
    return (status, text) if status else execute(
        folder, 'bash', '-ec', PARSE + '\n'.join(PARSED.findall(script)))


def pattern(line):
    """A regular expression for a line of output that the manual shows."""
    # How many completions share one interrupt depends on the host's load.
    line = re.sub(r'\d+(?= (interrupts|events)$)', '...', line)
    text = '.*'.join(map(re.escape, line.split('...')))
    return rf'(?m)^ *{text}\s*$'


@pytest.fixture(scope='module')
def runs(request):
    """The future of each selected example.  All start here, two at a time."""
    pool = ThreadPoolExecutor(2)
    yield {name: pool.submit(attempt, EXAMPLES[name])
           for name in selected(request, 'name')}
    pool.shutdown(cancel_futures=True)


class TestExamples:
    @pytest.mark.parametrize(
        'name', named({('parses_' if block.exemption else 'runs_') + name: name
                       for name, block in EXAMPLES.items()}))
    def test_example(self, runs, name):
        block = EXAMPLES[name]
        assert block.language in ('shell', 'console', 'python', 'json')
        status, text = runs[name].result()
        assert status == 0, f'\n{block.text}\n\n{text[-4000:]}'
        for device, given in re.findall(r"-device '?([\w-]+),([^\s']+)",
                                        block.text):
            keys = re.findall(r'(?:^|,)([\w-]+)=', given.replace(',,', ' '))
            assert set(keys) <= properties(device) | {'id', 'bus'}
        if not is_run(block) and not block.exemption:
            pytest.skip('only parsed: no kernel has the driver of Linux 3.6')
        if is_run(block) and block.language == 'console':
            assert [line for line in block.split()[1]
                    if not re.search(pattern(line), text)] == [], text[-4000:]


def assert_documented(names, text, form='``{}``'):
    assert names
    assert sorted(name for name in names if not re.search(
        form.format(re.escape(name)), text)) == []


class TestReference:
    def test_every_device_has_a_page(self):
        assert sorted(DEVICES) == sorted(re.findall(
            r'name "(ehca|ipath|ib-[\w-]+)"',
            output(paths.QEMU, '-device', 'help')))

    @pytest.mark.parametrize('device', DEVICES)
    def test_properties_of(self, device):
        # VGA stands for what every PCI device has.
        own = properties(device) - (properties('VGA')
                                    if device == 'ipath' else set())
        counters = {name for name in own if name.startswith('dropped-')}
        assert_documented(own - counters, section(*DEVICES[device]))
        if counters:
            assert_documented(
                {name.removeprefix('dropped-') for name in counters},
                section('specs/gateways', device), '``(dropped-)?{}``')

    @pytest.mark.parametrize('command', named(
        {'a_run': []} | {command: [command] for command in COMMANDS}))
    def test_options_of(self, command):
        lines = re.findall(r'(?m)^  (-.*?)(?:  |$)',
                           output(EHCA_RUN, *command, '--help'))
        assert_documented(re.findall(r'(?:^|, )(--?[\w-]+)', ', '.join(lines)),
                          PAGES['ehca-run'], '``{}[ `]')

    def test_commands_of_the_launcher(self):
        assert sorted(COMMANDS) == sorted(set(re.findall(
            r'(?m)^ +ehca-run ([a-z]+) ', output(EHCA_RUN, '--help'))))
        assert_documented(COMMANDS, PAGES['ehca-run'], '\n{}\n~')

    def test_exit_statuses(self):
        rows = re.findall(r'(?m)^(\d+), ``(\w+)``',
                          section('ehca-run', 'Exit status'))
        assert {name: int(value) for value, name in rows} == {
            status.name: status.value for status in Status if 0 < status < 128}

    def test_make_targets_and_variables(self):
        makefile = (CHECKOUT / 'Makefile').read_text().replace('\\\n', '')
        targets = re.findall(r'(?m)^([a-z][a-z -]*):(?!=)', makefile)
        assert_documented(' '.join(targets).split(), PAGES['building'],
                          '``make {}``')
        used = set(re.findall(r'\$\((?:value )?([A-Z_]+)\)', makefile))
        own = set(re.findall(r'(?m)^([A-Z_]+) =', makefile))
        assert_documented(used - own - {'HOME', 'CURDIR'}, PAGES['building'])

    def test_readme_lists_every_page(self):
        links = re.findall(r'<docs/(\S+)\.rst>', section('README', 'Manual'))
        assert sorted(links) == sorted(PAGES.keys() - {'README', 'index'})

    def test_files_name_only_pages_that_exist(self):
        named_pages = set(re.findall(r'docs/([\w/-]+)\.rst', ''.join(
            path.read_text(errors='replace') for top in SOURCES
            for path in (CHECKOUT / top).rglob('*') if path.is_file())))
        assert named_pages and named_pages - PAGES.keys() == set()

    def test_architecture_names_what_exists(self):
        page, model = PAGES['architecture'], CHECKOUT / 'hw/rdma'
        files = re.findall(r'``((?:ehca|ib|debug|fabric)/\S+\.c)``', page)
        steps = re.findall(r'(?m)^\d+\. ``(\S+)``:.*?``(\w+\()\)``', page)
        assert files and 0 < len(steps) <= 10
        assert len({name for name, _ in steps}) == len(steps)
        assert [name for name in files if not (model / name).exists()] == []
        for name, function in steps:
            assert re.search(rf'(?m)^\w.*\b{re.escape(function)}',
                             (model / name).read_text()), name
        source = ''.join(path.read_text() for top in ('hw', 'include')
                         for path in (CHECKOUT / top).rglob('*.[ch]'))
        names = re.findall(r'``((?:ib|ehca|hcall)_\w+\(|Ib\w+)\)?``', page)
        assert [name for name in names if name not in source] == []
