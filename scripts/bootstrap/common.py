# SPDX-License-Identifier: GPL-2.0-or-later
"""Progress, failures, and steps that survive an interruption."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


class Failure(Exception):
    """Something that the user has to put right."""


def say(text: str) -> None:
    print(f'==> {text}', flush=True)


def run(command: Sequence[str | Path], cwd: Path | None = None) -> str:
    """Run a command, showing its output only if it fails."""
    done = subprocess.run(command, cwd=cwd, text=True, errors='replace',
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, check=False)
    if done.returncode:
        tail = '\n'.join(done.stdout.splitlines()[-25:])
        raise Failure(f'{Path(command[0]).name} failed:\n{tail}')
    return done.stdout


@contextlib.contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, and rename it to `folder` on success."""
    partial = folder.with_name(folder.name + '.partial')
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    partial.rename(folder)


def link(path: Path, target: Path) -> None:
    if path.is_symlink() and Path(os.readlink(path)) == target:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)
