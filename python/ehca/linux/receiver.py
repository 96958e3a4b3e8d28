# SPDX-License-Identifier: GPL-2.0-or-later
"""The host's end of guest/linux/root/sbin/ehca-out.

The guest sends lines: ":file NAME", the contents, and ":end", with the name
and the contents in base64.  ":done" follows the files of a run's end.
"""

import binascii
import os
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from .. import files, outputs

MAX_TOTAL, MAX_FILES = files.GIB, 10_000
# A file has this after its name until its last byte has come.
PARTIAL = '.partial'
_MAX_DEPTH = 100


class Receiver:
    """Writes the files to `folder`, but under none of the `reserved` names."""

    def __init__(self, folder: Path | None, reserved: Collection[str],
                 on_failure: outputs.OnFailure) -> None:
        self._folder, self._reserved = folder, reserved
        self._on_failure = on_failure
        self._stream: outputs.Stream | None = None
        self._path = Path()
        self._total = self._count = 0
        self.done = False

    def _open(self, folder: Path, name: str) -> None:
        parts = list(PurePosixPath(name.lstrip('/')).parts)
        if not 0 < len(parts) <= _MAX_DEPTH or '..' in parts or '\0' in name:
            self._on_failure(f'the guest sent a file named {name[:200]!r}, '
                             f'which cannot be in {folder}')
            return
        if parts[0] in self._reserved:
            parts[0] = f'guest-{parts[0]}'
        self._path = folder.joinpath(*parts)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._stream = outputs.Stream(Path(f'{self._path}{PARTIAL}'),
                                      self._on_failure)

    def _take(self, folder: Path, line: bytes) -> None:
        stream = self._stream
        if line.startswith(b':'):
            self.close()
        if line.startswith(b':file'):
            self._count += 1
            if self._count > MAX_FILES:
                return
            self._open(folder, os.fsdecode(binascii.a2b_base64(line[6:])))
        elif line == b':end' and stream and not stream.failed:
            os.replace(f'{self._path}{PARTIAL}', self._path)
        elif self._stream:
            data = binascii.a2b_base64(line)
            self._total += len(data)
            self._stream.write(data)

    def feed(self, line: bytes) -> None:
        line = line.strip()
        self.done |= line == b':done'
        if not (folder := self._folder):
            return
        try:
            self._take(folder, line)
        except binascii.Error:
            # The sender was killed in the middle of a line.
            self.close()
        except OSError as error:
            self._on_failure(outputs.failure(self._path, error))
        if self._total > MAX_TOTAL or self._count > MAX_FILES:
            self._on_failure(f'{folder} has reached the limit of '
                             f'{files.size_text(MAX_TOTAL)} or {MAX_FILES} '
                             "files, and gets no more of the guest's")
            self._folder = None
            self.close()

    def close(self) -> None:
        if stream := self._stream:
            self._stream = None
            stream.close()
