"""Bundles, and their execution with ONNX Runtime on the CPU or with CUDA graphs."""
