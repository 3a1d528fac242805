"""Models to and from ONNX. This needs the `onnx` package, which is an extra."""

try:
    import onnx as _onnx
except ImportError as error:
    raise ImportError(
        "nts.onnx needs the onnx package: pip install 'autograd_nts[onnx]'"
    ) from error

from .reading import load
from .writing import export

__all__ = ["export", "load"]
