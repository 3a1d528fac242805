"""Writing a file without ever leaving half of one, and finding the files that another one names."""

from __future__ import annotations

import errno
import hashlib
import os
import platform
import stat
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

FilePath = str | os.PathLike[str]
PATIENCE = 5  # seconds for which Windows may refuse to replace a file that something has open


def write_whole(path: FilePath, content: bytes) -> None:
    """Write a file so that, whatever happens, it is either as it was or complete."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    # The next save must find a killed one's draft. Locks may not reach other hosts.
    mark = hashlib.sha256(os.fsencode(f"{platform.node()}/{target.name}")).hexdigest()
    draft = target.with_name(f".{mark[:24]}.part")
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise OSError(errno.EINVAL, "A device or a pipe cannot be replaced by a file")
        if draft.exists() and not os.access(draft, os.W_OK):  # another user's, or read-only
            draft = _unique(draft)
        if sys.platform == "win32":
            _write_on_windows(target, draft, content)
        elif not _write_unnamed(target, draft, content):
            _write_named(target, draft, content)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error


def _write_unnamed(target: Path, draft: Path, content: bytes) -> bool:
    """Linux can name a file once it is complete, so a killed process leaves nothing behind."""
    try:
        descriptor = os.open(target.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except (AttributeError, OSError):  # not on this system, or not on this file system
        return False
    with open(descriptor, "wb") as file:
        _locked(file)
        try:
            _fill(file, target, content)
            try:  # only with a `src_dir_fd` does Python follow the link
                os.link(f"/proc/self/fd/{descriptor}", draft, src_dir_fd=descriptor)
            except OSError:
                return False
            os.replace(draft, target)
        finally:
            _discard(file, draft)
    return True


def _write_named(target: Path, draft: Path, content: bytes) -> None:
    own = False
    while True:
        with open(os.open(draft, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o666), "wb") as file:
            if not _locked(file) and not own:  # without locks, saves cannot share a draft's name
                _discard(file, draft)
                draft, own = _unique(draft), True
            if not _is_at(file, draft):  # another save may have held the lock, and moved its draft
                continue
            try:
                file.truncate()
                _fill(file, target, content)
                return os.replace(draft, target)
            finally:
                _discard(file, draft)


def _write_on_windows(target: Path, draft: Path, content: bytes) -> None:
    """An open file cannot be moved or deleted, so a draft that can be is not being written."""
    for old in target.parent.glob(f"{draft.stem}.*.part"):
        with suppress(OSError):
            old.unlink()
    own, refusals = draft.with_suffix(f".{uuid.uuid4().hex[:8]}.part"), 0
    try:
        while True:
            if not own.exists():  # another save may have deleted it, just after it was closed
                with open(own, "xb") as file:
                    _flush(file, content)
            try:
                return os.replace(own, target)
            except (PermissionError, FileNotFoundError):  # a reader or a virus scanner has one open
                if (refusals := refusals + 1) > 50 * PATIENCE or target.is_dir():
                    raise
                time.sleep(1 / 50)
    finally:
        with suppress(OSError):
            own.unlink()


def _unique(draft: Path) -> Path:
    return draft.with_name(f".{uuid.uuid4().hex}.part")


def _locked(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    except OSError:  # some network file systems have no locks
        return False
    return True


def _fill(file: BinaryIO, target: Path, content: bytes) -> None:
    with suppress(FileNotFoundError):  # first, so that a private file is never readable
        os.chmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
    _flush(file, content)


def _flush(file: BinaryIO, content: bytes) -> None:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.lstat())
    except FileNotFoundError:
        return False


def _discard(file: BinaryIO, draft: Path) -> None:
    if _is_at(file, draft):
        draft.unlink(missing_ok=True)


def beside(file: FilePath, name: str) -> Path:
    """The file that `file` refers to by a relative `name`. It must not lie outside its folder.

    A download cache keeps links to a store of files, so where `file` is itself a link, its target's
    folder counts too.
    """
    folder, relative = Path(file).parent, Path(name)
    found = Path(os.path.realpath(folder / relative))
    homes = Path(os.path.realpath(folder)), Path(os.path.realpath(file)).parent
    if (
        relative.is_absolute()
        or ".." in relative.parts
        or not any(map(found.is_relative_to, homes))
    ):
        raise ValueError(f"it refers to {name!r}, which lies outside its folder")
    if not found.is_file():
        raise ValueError(f"it refers to {name!r}, and its folder has no such file")
    return found
