"""Writing a file without ever leaving half of one."""

from __future__ import annotations

import errno
import os
import stat
import uuid
from contextlib import suppress
from pathlib import Path

FilePath = str | os.PathLike[str]


def write_whole(path: FilePath, content: bytes) -> None:
    """Write a file so that, whatever happens, it is either as it was or complete."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise OSError(errno.EINVAL, "A device or a pipe cannot be replaced by a file")
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):  # first, so that a private file is never readable
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()
