"""Conversion of a PyTorch checkpoint to a verified ONNX bundle. Start at `bundle_writer.py`;
`families.py` lists each model family's checkpoint loader and exporter.
"""
