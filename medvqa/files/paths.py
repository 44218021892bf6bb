"""Finding files: the one that a table's cell names, and all those in a folder."""

import os
import unicodedata
from pathlib import Path, PureWindowsPath

from medvqa.errors import MedVQAError

SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


def is_left_out(name: str) -> bool:
    """Whether a file or folder of this name is hidden or the system's, and so no photo of the user's."""
    return name.startswith(".") or name.lower() in SYSTEM_FILES


def files_under(folder: Path) -> tuple[list[Path], int]:
    """The files in a folder and its subfolders, sorted, and how many files and folders `is_left_out` passed over.

    A subfolder that can't be listed, or a link to one, is among the files, so that it isn't lost in silence.
    """
    paths: list[Path] = []
    hidden = 0
    for parent, folders, files in os.walk(folder, onerror=lambda error: paths.append(Path(error.filename))):
        hidden += sum(map(is_left_out, folders + files))
        folders[:] = [name for name in folders if not is_left_out(name)]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        paths.extend(Path(parent, name) for name in files + links if not is_left_out(name))
    return sorted(paths), hidden


def same_file(one: Path, other: Path) -> bool:
    """Whether both paths exist, and lead to one file."""
    try:
        return one.samefile(other)
    except (OSError, ValueError):
        return False


def located(written: str, folder: Path) -> Path:
    """The file that a cell names, relative to `folder`, even if it was typed on Windows. It need not exist."""
    text = written.strip().strip('"').replace("\\", "/")  # Explorer's "Copy as path" adds the quotes
    if not text:
        raise MedVQAError("This row names no file.")
    if PureWindowsPath(text).drive and not Path(text).drive and not text.startswith("/"):
        text = _below(folder, PureWindowsPath(text))
    try:
        return _as_spelt_on_disk(folder / text)
    except (OSError, ValueError):
        return folder / text  # whoever opens it reports why it can't be read


def _below(folder: Path, foreign: PureWindowsPath) -> str:
    """The part of another computer's path that lies in `folder`. A file's name alone could be another patient's."""
    parts = foreign.parts
    for index in range(1, len(parts) - 1):
        if parts[index].casefold() == folder.name.casefold():
            return "/".join(parts[index + 1 :])
        if (folder / parts[index]).is_dir():
            return "/".join(parts[index:])
    raise MedVQAError("This row's path is on a Windows drive that isn't here, so make it relative to the table.")


def _as_spelt_on_disk(path: Path) -> Path:
    """Windows ignores letter case, and macOS stores accents as separate characters."""
    if path.exists() or path == path.parent:
        return path
    parent = _as_spelt_on_disk(path.parent)
    matches = [entry for entry in parent.iterdir() if _folded(entry.name) == _folded(path.name)]
    return matches[0] if len(matches) == 1 else parent / path.name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
