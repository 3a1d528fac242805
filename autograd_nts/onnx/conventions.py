"""What export and import both know."""

from collections.abc import Sequence
from typing import Any

NOT_TRAINED = "autograd_nts: not trained"  # the `doc_string` of a weight that is a buffer

# The attributes of `Resize` for each of the engine's modes, where they are not the defaults.
RESIZING: dict[str, dict[str, Any]] = {
    "nearest": {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    "nearest-exact": {"nearest_mode": "round_prefer_ceil"},
    "linear": {"mode": "linear"},
    "cubic": {"mode": "cubic"},
    "antialiased linear": {"mode": "linear", "antialias": 1, "exclude_outside": 1},
    "antialiased cubic": {
        "mode": "cubic",
        "antialias": 1,
        "exclude_outside": 1,
        "cubic_coeff_a": -0.5,
    },
}


def resizes_alike(mode: str, old: Sequence[int], new: Sequence[int]) -> bool:
    """Runtimes differ on where a lone pixel lies, and round a `nearest` one's place differently."""
    pairs = [(n, m) for n, m in zip(old, new, strict=True) if n != m]
    exact = all(m % n == 0 or n / m in (2, 4, 8, 16) for n, m in pairs)
    return mode in RESIZING and all(m > 1 for _, m in pairs) and (exact or "nearest" not in mode)
