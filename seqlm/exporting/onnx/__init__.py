"""ONNX. `graph` and `cells` do without Aesara, as the export of a language model must."""
