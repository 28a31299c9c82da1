"""Export timm's trained ResNet-50 with PyTorch: trained_resnet50_onnx.py model.safetensors OUT.onnx [--dynamo].

The weights are Hugging Face's timm/resnet50.a1_in1k. The model takes the same pixels as that of trained_resnet50.py.
It is traced at batch 1 in opset 17. With --dynamo, it has an open batch, PyTorch's own opset and external weights.
"""

import sys

import timm
import torch
from safetensors.torch import load_file

SCALE = 0.017
DEVIATIONS = torch.tensor([58.395, 57.12, 57.375])

if __name__ == "__main__":
    network = timm.create_model("resnet50")
    network.load_state_dict(load_file(sys.argv[1]))
    network.conv1.weight.data /= (DEVIATIONS * SCALE).reshape(3, 1, 1)
    model, names = (
        torch.nn.Sequential(network, torch.nn.Softmax(1)).eval(),
        {"input_names": ["image"], "output_names": ["classes"]},
    )
    if "--dynamo" in sys.argv:
        torch.onnx.export(model, (torch.zeros(2, 3, 224, 224),), sys.argv[2], dynamic_shapes=({0: "batch"},), **names)
    else:
        torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), sys.argv[2], dynamo=False, opset_version=17, **names)
