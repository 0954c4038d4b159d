"""Neural networks and classical models, from ONNX or PyTorch, as functions on secrets."""
