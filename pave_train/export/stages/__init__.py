"""The three stages of a bundle's ONNX graph, written operator by operator from a trained actor."""
