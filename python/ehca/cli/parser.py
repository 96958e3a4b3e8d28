# SPDX-License-Identifier: GPL-2.0-or-later
"""An argument parser that suggests what a user may have meant."""

import argparse
import difflib
import os
import re
import shlex
from collections.abc import Collection
from typing import Any, NoReturn

from ..errors import Error, Status
from .terminal import show

_QEMU_USAGE = '[-- QEMU-OPTION...]'


class Parser(argparse.ArgumentParser):
    """Parses one command of ehca-run.

    `others` names the commands that could have been the first word, so that an
    error can suggest one.
    """

    def __init__(self, command: str, usage: str, *,
                 others: Collection[str] = (), **options: Any) -> None:
        super().__init__(prog=f'ehca-run {command}'.strip(),
                         usage=f'%(prog)s {usage}', allow_abbrev=False,
                         **options)
        self._others = others
        self._runs_qemu = _QEMU_USAGE in usage

    def print_help(self, file: object = None) -> None:
        show(self.format_help())

    def error(self, message: str) -> NoReturn:
        raise Error(Status.USAGE, f"{message}\nTry '{self.prog} --help'.")

    def parse(self, argv: list[str],
              intermixed: bool = False) -> argparse.Namespace:
        """If the command runs QEMU, the words after -- become qemu_args.

        With `intermixed`, options may stand between the other words.
        """
        end = (argv.index('--') if self._runs_qemu and '--' in argv
               else len(argv))
        args, unknown = (self.parse_known_intermixed_args if intermixed
                         else self.parse_known_args)(argv[:end])
        if unknown:
            self.error(self._explain(unknown[0], args))
        args.qemu_args = argv[end + 1:]
        return args

    def _explain(self, word: str, args: argparse.Namespace) -> str:
        """The error message for an unknown word, with advice if possible."""
        if word in self._others:
            return f'the command {word!r} must come first'
        is_option = word.startswith('-')
        name = word.partition('=')[0] if is_option else word
        problem = (f'there is no option {name!r}' if is_option
                   else f'{word!r} is unexpected')
        if getattr(args, 'exec', None) and not word.startswith('--'):
            return f'{problem}; if it belongs to --exec, quote the command'
        if getattr(args, 'kernel', '') is None and os.path.isfile(word):
            return f'{problem}; to boot it, say --kernel {shlex.quote(word)}'
        known = {each.lstrip('-'): each for each in [
            *re.findall(r'^  (?:-\w.*?, )?(--[\w-]+)', self.format_help(),
                        re.MULTILINE), *self._others]}
        for close in difflib.get_close_matches(name.lstrip('-'), known, 1,
                                               0.7):
            return f'{problem}; did you mean {known[close]!r}?'
        if is_option and self._runs_qemu:
            return f"{problem}; QEMU's own options go after '--'"
        return problem
