import io

import numpy as np
import onnx
import onnxruntime
from onnx.parser import parse_model

import autograd_nts as nts
import autograd_nts.onnx
from autograd_nts.core.trees import flatten

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads, OPTIONS.log_severity_level = 1, 4


def exported(f, *args):
    nts.onnx.export(f, args, file := io.BytesIO())
    onnx.checker.check_model(model := onnx.load_from_string(file.getvalue()), full_check=True)
    return model


def written(text, opset=18):
    return parse_model(f'<ir_version: 8, opset_import: ["" : {opset}, "other" : 1]> {text}')


def kinds(model):
    return [node.op_type for node in model.graph.node]


def in_runtime(model, *args):
    session = onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS)
    names = [x.name for x in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, args), strict=True)))


def assert_same(found, expected, tolerance=None):
    for a, b in zip(flatten(found)[0], flatten(expected)[0], strict=True):
        a, b = (x.numpy() if isinstance(x, nts.Tensor) else np.asarray(x) for x in (a, b))
        limit = tolerance or {"float64": 1e-9, "float16": 1e-2}.get(b.dtype.name, 2e-4)
        np.testing.assert_allclose(a, b, rtol=limit, atol=limit, strict=True)
