# SPDX-License-Identifier: GPL-2.0-or-later
"""
Build the programs again with our own files instrumented.

A second build of all QEMU would take longer than the tests.  So this takes the
commands of the ordinary build, compiles only our files anew, and links them
with QEMU's objects as they are.  Meson cannot do it, as one of its builds has
one compiler.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bootstrap.common import CHECKOUT, link, run

OBJ = CHECKOUT / 'build/qemu/obj'
EMULATOR = 'qemu-system-ppc64'
PROGRAMS = [EMULATOR, 'tests/ehca/unit/ehca-unit']
MODEL = ('../src/hw/rdma/', '../src/hw/ppc/hcall/')
# The fuzzers take this file's compiler flags, which include the target's.
TARGET_SPECIFIC = '../src/hw/rdma/ehca/spapr.c'
# This fuzzer includes X86_SPECIFIC, and so takes that file's flags.
X86_FUZZER = 'kernel-x86.c'
X86_SPECIFIC = '../src/hw/rdma/debug/backtrace-x86.c'
# Only the model's own edges guide the fuzzers.  Tracing comparisons would be
# slow and of little use, as an input names most values indirectly.
GUIDANCE = ['-fsanitize=fuzzer-no-link',
            '-fno-sanitize-coverage=trace-cmp,stack-depth,indirect-calls']
LEFT_OUT = ('-W', '-ftrivial', '-fzero-call', '-flto')


@dataclass(frozen=True)
class Variant:
    compiler: str
    compile_flags: str
    link_flags: str
    sources: tuple[str, ...]        # prefixes of those to instrument
    fuzzers: bool = False


SANITIZERS = '-fsanitize=address,undefined -fno-sanitize-recover=all'
VARIANTS = {
    # Two of QEMU's files are instrumented too: the coroutine code, which must
    # tell ASan when it switches stacks, and VMState's types, which write to
    # the model's fields.  -w, because QEMU's warning flags are GCC's.
    'sanitized': Variant(
        'clang',
        f'-O1 -g -w -fno-omit-frame-pointer {SANITIZERS} '
        '-ftrivial-auto-var-init=pattern',
        SANITIZERS,
        (*MODEL, '../src/tests/ehca/unit/', '../src/migration/vmstate-types.c',
         '../src/util/coroutine-ucontext.c'), fuzzers=True),
    'coverage': Variant('cc', '-O0 --coverage', '--coverage', MODEL),
}

RULES = '''\
rule compile
  command = ccache $compiler $flags -MD -MF $out.d -o $out -c $in
  depfile = $out.d
  deps = gcc
  description = Compiling $out
rule link
  command = $compiler -o $out $in $flags
  description = Linking $out
'''


def words(arguments: list[str]) -> str:
    return shlex.join(arguments).replace('$', '$$')


class Plan:
    """The text of a Ninja file that is run in QEMU's build folder."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.variant = VARIANTS[name]
        listing = run(['ninja', '-t', 'compdb', '-x', 'c_COMPILER', 'c_LINKER',
                       'c_LINKER_RSP'], cwd=OBJ)
        self.steps = {step['output']: step for step in json.loads(listing)}
        self.edges: dict[str, str] = {}

    def command(self, output: str) -> list[str]:
        return shlex.split(self.steps[output]['command'])

    def compile(self, source: str, like: str, *more: str) -> str:
        command = self.command(like)
        flags = [flag for flag in command[2:command.index('-MD')]
                 if not flag.startswith(LEFT_OUT)]
        if self.variant.fuzzers and source.startswith(MODEL):
            flags += GUIDANCE
        output = f"{self.name}/{source.removeprefix('../src/')}.o"
        self.edges.setdefault(output, (
            f'compile {source}\n  flags = {words([*flags, *more])} '
            f'{self.variant.compile_flags}'))
        return output

    def instrumented(self, output: str) -> str | None:
        source = self.steps[output]['file']
        if not source.startswith(self.variant.sources):
            return None
        return self.compile(source, output)

    def link(self, name: str, like: str, main: list[str] | None = None,
             more: str = '') -> None:
        command = self.command(like)
        command = command[command.index('-o') + 2:]
        objects = [word for word in command if word.endswith('.o')]
        flags = [word for word in command if not word.endswith('.o')
                 and not word.startswith('-flto')]
        if main:
            objects.remove(f'{like}.p/system_main.c.o')
        inputs = [self.instrumented(path) or path for path in objects]
        # Instrumented objects take the place of libqemuutil.a's members.
        inputs += filter(None, (self.instrumented(path) for path in self.steps
                                if path.startswith('libqemuutil.a.p/')))
        self.edges[f'{self.name}/{name}'] = (
            f"link {' '.join(inputs + (main or []))} | libqemuutil.a\n"
            f'  flags = {self.variant.link_flags} {more} {words(flags)}')

    def compile_fuzzer(self, inside: str, name: str) -> str:
        source, more = ((X86_SPECIFIC, GUIDANCE) if name == X86_FUZZER else
                        (TARGET_SPECIFIC, []))
        like = next(output for output, step in self.steps.items()
                    if step['file'] == source)
        return self.compile(f'../src/{inside}/{name}', like,
                            '-I../src/guest/lib', *more)

    def add_fuzzers(self) -> None:
        link(OBJ / '../src/tests/ehca/fuzz', CHECKOUT / 'tests/fuzz')
        wrapped = sorted(
            name for path in (CHECKOUT / 'tests/fuzz').glob('*.c')
            for name in re.findall(r'(?m)^WRAP\((\w+)\)', path.read_text()))
        self.link('ehca-fuzz', EMULATOR, [
            self.compile_fuzzer(inside, path.name)
            for ours, inside in (('tests/fuzz', 'tests/ehca/fuzz'),
                                 ('guest/lib', 'guest/lib'))
            for path in sorted((CHECKOUT / ours).glob('*.c'))
        ], ' '.join(['-fsanitize=fuzzer',
                     *(f'-Wl,--wrap={name}' for name in wrapped)]))

    def text(self) -> str:
        for program in PROGRAMS:
            self.link(Path(program).name, program)
        if self.variant.fuzzers:
            self.add_fuzzers()
        return (f'builddir = {self.name}\n'
                f'compiler = {self.variant.compiler}\n{RULES}' +
                ''.join(f'build {output}: {edge}\n'
                        for output, edge in self.edges.items()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('variant', choices=VARIANTS)
    parser.add_argument('programs', nargs='*', help='default: all')
    args = parser.parse_args()
    name = args.variant
    # An emulator finds its firmware in the bundle beside it.
    link(OBJ / name / 'qemu-bundle', Path('../qemu-bundle'))
    link(CHECKOUT / 'build' / name, Path('qemu/obj', name))
    (OBJ / name / 'build.ninja').write_text(Plan(name).text())
    return subprocess.call(
        ['ninja', '-C', OBJ, '-f', f'{name}/build.ninja',
         *(f'{name}/{program}' for program in args.programs)])


if __name__ == '__main__':
    sys.exit(main())
