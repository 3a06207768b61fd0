"""A policy as an ONNX model, made from the very code that acts in Python."""
