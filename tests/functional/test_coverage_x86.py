# SPDX-License-Identifier: GPL-2.0-or-later
"""--coverage on the x86-64 modules of Debian's kernel, and against ftrace."""

import collections
import re

import pytest

from ehca import Config, Coverage, Guest, Status
from ehca.coverage.code import Code, Counts
from ehca.debug import lines
from ehca.linux import symbols
from support import assert_refused, launch, named

TRACING = '/sys/kernel/debug/tracing'
MODULES = ['ib_qib', 'rdmavt']
RECORD = ('TN:m\nSF:m\nFN:0,f\nFNDA:1,f\nFNF:1\nFNH:1\nLF:0\nLH:0\n'
          '#BYTES:8,{}\nend_of_record\n')
SAMPLE = '''
__attribute__((cold)) void complain(void);
int checked(int value)
{
    if (value < 0) {
        complain();
        return 7;
    }
    return value;
}
'''


def calls(coverage, module):
    return coverage.modules()[module][module].calls


def test_the_counts_agree_with_ftrace():
    """ftrace and the tracepoints also patch the code as it runs."""
    coverage = Coverage()
    with Guest(Config(card='ipath', adapters=['', ''], load_modules=False,
                      coverage=coverage, cover=MODULES)) as guest:
        # Once the cards are unbound, the modules are there but do nothing.
        guest.output(f'''set -e; cd {TRACING}
            for each in {' '.join(MODULES)}; do
                echo :mod:$each >>set_ftrace_filter
            done
            echo 20000 >buffer_size_kb; echo function >current_tracer
            echo 0 >options/context-info; echo 0 >options/print-parent
            modprobe -a ib_uverbs rdmavt
            # ib_qib may get the addresses of rdmavt's initialization code.
            cat trace >/tmp/early; echo >trace
            modprobe ib_qib; wait-for-ports
            ehca-pingpong -D qib1 -n 3 -q 4 -s 9000 -w event rc-read uc-send
            echo 1 >events/rvt_cq/enable
            ehca-pingpong -n 3 -q 4 -w event srq-send ud-send
            cd /sys/bus/pci/drivers/ib_qib
            for each in 0000:*; do echo $each >unbind; done''', 300)
        assert 'overrun: 0\n' in guest.output(
            f'cat {TRACING}/per_cpu/cpu0/stats')
        rows = guest.output(
            "awk '/^[a-z_]/ && NF == 1 { n[$1]++ } END { for (f in n) "
            f"print f, n[f] }}' /tmp/early {TRACING}/trace", 300)
        traceable = guest.output(f'cat {TRACING}/set_ftrace_filter', 300)
    traced = collections.Counter()
    for name, count in map(str.split, rows.splitlines()):
        traced[name.partition('.')[0]] += int(count)
    names = set(re.findall(r'(?m)^\w+', traceable))
    counted = calls(coverage, 'ib_qib') + calls(coverage, 'rdmavt')
    assert len(names & traced.keys()) > 200
    assert ({name: counted[name] for name in names}
            == {name: traced[name] for name in names})


def test_a_kernel_with_mitigations(folder):
    """Linux then patches calls, returns and the padding in other ways."""
    result = launch(
        '--card', 'ipath', '--cpus', '2', '--cpu', 'Skylake-Client',
        '--append', 'mitigations=auto spectre_v2=retpoline retbleed=stuff',
        '--coverage', folder / 'a.info', '-e', 'rmmod ib_qib; modprobe '
        'ib_qib; cat /sys/devices/system/cpu/vulnerabilities/retbleed')
    assert b'Stuffing' in result.stdout
    coverage = Coverage()
    coverage.read(folder / 'a.info')
    assert coverage.summary() in result.stderr.decode()
    counted = calls(coverage, 'ib_qib')
    # One function of each section of code, and one of another chip
    assert [counted[name] for name in (
        'qib_init_one', 'qib_dev_init', 'qib_exit_qibfs',
        'qib_init_iba7322_funcs')] == [2, 2, 1, 0]
    total = coverage.totals()['ib_qib']
    assert 0 < total.bytes_run < total.bytes / 2 and not total.lines
    assert not any(name.startswith('__pfx') for name in counted)


def test_lines_and_a_cold_part(folder):
    (folder / 'm.c').write_text(SAMPLE)
    launch('-O2', '-g', '-c', 'm.c', program='x86_64-linux-gnu-gcc',
           cwd=folder)
    data = (folder / 'm.o').read_bytes()
    table = symbols.table(data)
    runs = collections.Counter({table.address('checked'): 5,
                                table.address('checked.cold'): 2})
    counts = Counts(runs, dict.fromkeys(runs, 1))
    source = Code('m', data, table, lines.of_image(data)).sources(
        counts)[str(folder / 'm.c')]
    assert source.calls == {'checked': 5}
    assert set(source.lines.values()) == {0, 2, 5} and not source.lines[6]
    stripped = Code('m', data, table, None).sources(counts)['m']
    assert stripped.calls == {'checked': 5}
    assert stripped.bytes_run.bit_count() == 2


def test_the_bytes_of_files_add_up(folder):
    for name, bits in ('a', '3'), ('b', '86'):
        (folder / name).write_text(RECORD.format(bits))
    result = launch('coverage', 'a', 'b', '-o', 'c', cwd=folder)
    assert b'4 of 8 bytes (50.0%)' in result.stdout
    assert '#BYTES:8,87\n' in (folder / 'c').read_text()


@pytest.mark.parametrize('cause, text', named({
    'too_many_bits': ('line 9 ', RECORD.format('100')),
    'no_number': ('line 9 ', RECORD.format('x')),
    'other_size': ('another build', RECORD.replace(':8,', ':9,').format('1')),
}))
def test_bad_bytes_are_refused(cause, text, folder):
    (folder / 'a').write_text(RECORD.format('1'))
    (folder / 'b').write_text(text)
    assert_refused(Status.USAGE, cause, 'coverage', folder / 'a', folder / 'b')
