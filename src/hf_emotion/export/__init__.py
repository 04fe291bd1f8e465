"""Recognisers as ONNX files. It needs the extra `onnx`."""
