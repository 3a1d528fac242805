"""Paddle's data layouts."""

from __future__ import annotations

from enum import IntEnum


class Layout(IntEnum):
    """How a tensor's elements are arranged."""

    UNDEFINED = 0
    NHWC = 1
    NCHW = 2
    MKLDNN = 3
    SPARSE_COO = 4
    SPARSE_CSR = 5

    ANY = ALL_LAYOUT = kAnyLayout = 0
    kNHWC = 1
    kNCHW = 2
    kMKLDNN = 3

    def __str__(self) -> str:
        return self.name if self else "Undefined(AnyLayout)"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    @classmethod
    def parse(cls, text: str | Layout) -> Layout:
        """The layout with this printed form, member name or Paddle name, in any letter case."""
        if isinstance(text, cls):
            return text
        spellings = {
            **cls.__members__,
            str(cls.ANY): cls.ANY,
            "AnyLayout": cls.ANY,
            "MKLDNNLayout": cls.MKLDNN,
        }
        for spelling, layout in spellings.items():
            if spelling.upper() == str(text).strip().upper():
                return layout
        raise ValueError(f"unknown layout {text!r}: choose from {', '.join(spellings)}")
