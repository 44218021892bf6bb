"""The one safe way to write a file: a failure or a kill at any moment leaves the old file or the new one."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from medvqa.errors import MedVQAError

WRITE_PERMISSIONS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def check_writable(path: Path, *, overwrite: bool, noun: str = "output") -> None:
    """Refuse a folder, a read-only file and, unless `overwrite`, any existing file. Messages call it "the `noun`"."""
    if not path.exists():
        return
    if not path.is_file():
        raise MedVQAError(f"The {noun}'s path is a folder or a device, so give it another name.")
    # `access` alone would let an administrator replace a file that its owner has protected.
    if not (path.stat().st_mode & WRITE_PERMISSIONS and os.access(path, os.W_OK)):
        raise MedVQAError(f"The {noun} file exists and is read-only, so give it another name.")
    if not overwrite:
        raise MedVQAError(f"The {noun} file already exists, so give it another name, or add --overwrite to replace it.")


def write_file(path: Path, content: bytes | str, *, overwrite: bool, noun: str = "output") -> None:
    """Write `content`, text as UTF-8, to `path` in the way of `replacing`."""
    with replacing(path, overwrite=overwrite, noun=noun) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path, *, overwrite: bool = True, noun: str = "output") -> Iterator[Path]:
    """Yield a draft's path to write to, which becomes `path` once the block ends without an error.

    Missing folders are made. An existing file keeps its permissions and its group, and a link to it stays a link.
    What `check_writable` refuses is a MedVQAError.
    """
    check_writable(path, overwrite=overwrite, noun=noun)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    draft.unlink(missing_ok=True)  # left by a run that was killed
    try:
        draft.touch()
        original = (path if path.exists() else draft).stat()
        _copy_permissions(original, draft)  # first, so that a private file's content is never open to others
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        _copy_permissions(original, draft)  # again: safetensors puts a private file of its own in the draft's place
        check_writable(path, overwrite=overwrite, noun=noun)  # it may have appeared meanwhile
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(original: os.stat_result, draft: Path) -> None:
    current = draft.stat()
    if current.st_gid != original.st_gid:  # never so on Windows, which has no `chown`
        with suppress(PermissionError):  # only its members can give a file to a group
            os.chown(draft, -1, original.st_gid)
    if current.st_mode != original.st_mode:  # a memory stick or a network drive may refuse any `chmod`
        draft.chmod(stat.S_IMODE(original.st_mode))
