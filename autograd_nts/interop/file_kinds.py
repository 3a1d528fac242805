"""Tells a user who gave the wrong kind of file what it is, and what to do."""

from __future__ import annotations

import re

START = 512  # bytes that are enough to tell
_PICKLE = (
    "it is a pickle, as torch.save writes, and loading that could run code: if you trust it, "
    "convert it with safetensors.torch.save_file(torch.load(old), new)"
)
_KINDS = {
    rb"(\xef\xbb\xbf)?version https://git-lfs": (
        "it is a Git LFS pointer, and not the file itself: fetch that with `git lfs pull`"
    ),
    rb"PK\x03\x04.{26}[^\x00]*?\.npy": (
        "it is NumPy's .npz: convert it with nts.save(dict(np.load(old)), new)"
    ),
    rb"\x93NUMPY": "it is NumPy's .npy: read it with nts.tensor(np.load(path))",
    rb"PK\x03\x04.{26}[^\x00]*?data\.pkl|\x80[\x02-\x05]|\([dl]p0\n": _PICKLE,
    rb"PK\x03\x04|\x1f\x8b\x08": "it is a zip or gzip archive: unpack it first",
    rb"(?i:\s*<(!doctype|html))": "it is a web page: download the file that the page links to",
}


def other_kind(start: bytes) -> str | None:
    """The complaint about a file that starts with these bytes, if its kind is a known one."""
    found = (text for mark, text in _KINDS.items() if re.match(mark, start[:START], re.DOTALL))
    return next(found, None)
