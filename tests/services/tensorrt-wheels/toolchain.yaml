format: 1
description: The last TensorRT on PyPI that has the UFF parser, under the Python of JetPack 4
pins:
  python: 3.6
  tensorrt: 8.5.3.1
  numpy: 1.19.5
  onnxruntime: 1.10.0 # for the stand-in TensorRT
requirements:
  - nvidia-cublas-cu11==11.11.3.6
  - nvidia-cuda-runtime-cu11==11.8.89
  - nvidia-cudnn-cu11==8.6.0.163
