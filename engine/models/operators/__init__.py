"""What each of ONNX's operators means, in numpy, for plain arrays and secrets alike."""
