"""Exporting a policy as an ONNX graph."""
