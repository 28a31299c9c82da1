format: 1
source:
  onnx: {model: model.onnx}
engine:
  precision: fp16
  batch: 4
