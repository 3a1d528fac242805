"""Data to and from other programs: files, DLPack and ONNX."""
