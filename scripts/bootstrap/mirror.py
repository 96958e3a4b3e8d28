# SPDX-License-Identifier: GPL-2.0-or-later
"""Find the files that have changed in a tree, and copy only those."""

import json
import os
import shutil
from collections.abc import Collection
from pathlib import Path

# For each file or symbolic link, by its relative path: its size and times
Listing = dict[str, list[int]]


def listing(tree: Path, without: Collection[str]) -> Listing:
    files: Listing = {}
    folders = ['']
    for folder in folders:
        for entry in os.scandir(tree / folder):
            name = folder + entry.name
            if name in without:
                continue
            if entry.is_dir(follow_symlinks=False):
                folders.append(name + '/')
            else:
                # ctime tells of chmod, and of tools that keep a file's mtime.
                info = entry.stat(follow_symlinks=False)
                files[name] = [info.st_size, info.st_mtime_ns,
                               info.st_ctime_ns]
    return files


def save(files: Listing, path: Path) -> None:
    partial = path.with_suffix('.partial')
    partial.write_text(json.dumps(files))
    partial.rename(path)


def changes(files: Listing, saved: Path) -> set[str]:
    """The names that are new, gone or changed since a listing was saved."""
    old = json.loads(saved.read_text()) if saved.exists() else {}
    return {name for name in {*files, *old}
            if files.get(name) != old.get(name)}


def content(tree: Path, name: str) -> str | tuple[int, bytes] | None:
    """A link's target, a file's mode and bytes, or None if it is neither."""
    path = tree / name
    if any((tree / folder).is_symlink() for folder in Path(name).parents[:-1]):
        return None
    if path.is_symlink():
        return os.readlink(path)
    return (path.stat().st_mode, path.read_bytes()) if path.is_file() else None


def copy(source: Path, target: Path, names: Collection[str]) -> None:
    """Make the named files alike in both trees; remove those not in source.

    A file that differs gets the present time, so that Ninja sees it as new
    whatever its time in the source.  The others are not touched.
    """
    differing = [name for name in names
                 if content(source, name) != content(target, name)]
    for name in differing:
        if content(target, name) is not None:
            (target / name).unlink()
    for name in differing:
        if content(source, name) is not None:
            path = target / name
            if path.is_dir():
                shutil.rmtree(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, path, follow_symlinks=False)
