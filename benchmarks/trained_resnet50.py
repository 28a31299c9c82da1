"""Save timm's trained ResNet-50 as a Keras model: trained_resnet50.py model.safetensors OUT.h5.

The weights are Hugging Face's timm/resnet50.a1_in1k. Runs under the Keras 2.1.3 toolchain. The model takes RGB pixels
less 123.675, 116.28 and 103.53, times SCALE; what ImageNet's deviations add to that is folded into the first layer.
"""

import json
import struct
import sys
from typing import Any

import keras
import numpy as np
from keras import layers

SCALE = 0.017
DEVIATIONS = np.array([58.395, 57.12, 57.375], "float32")


def read_safetensors(path: str) -> Any:
    with open(path, "rb") as file:
        header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]).decode())
        data = file.read()
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"])
        for name, entry in header.items()
        if entry.get("dtype") == "F32"
    }


def resnet50(weights: Any) -> keras.Model:
    def convolve(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        kernel = weights[conv + ".weight"].transpose(2, 3, 1, 0)
        side, filters = kernel.shape[0], kernel.shape[3]
        x = layers.ZeroPadding2D(side // 2)(x) if side > 1 else x
        x = layers.Conv2D(filters, side, strides=stride, use_bias=False, weights=[kernel], name=conv)(x)
        statistics = [weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")]
        return layers.BatchNormalization(epsilon=1e-5, weights=statistics, name=norm)(x)

    def relu(x: Any) -> Any:
        return layers.Activation("relu")(x)

    weights["conv1.weight"] = weights["conv1.weight"] / (DEVIATIONS * SCALE).reshape(3, 1, 1)
    image = layers.Input((224, 224, 3), name="image")
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(relu(convolve(image, "conv1", "bn1", 2))))
    for stage, blocks in enumerate((3, 4, 6, 3), 1):
        for block in range(blocks):
            at, stride = f"layer{stage}.{block}.", 2 if stage > 1 and not block else 1
            y = relu(convolve(x, at + "conv1", at + "bn1"))
            y = relu(convolve(y, at + "conv2", at + "bn2", stride))
            shortcut = x if block else convolve(x, at + "downsample.0", at + "downsample.1", stride)
            x = relu(layers.add([convolve(y, at + "conv3", at + "bn3"), shortcut]))
    head = layers.Dense(
        1000, activation="softmax", weights=[weights["fc.weight"].T, weights["fc.bias"]], name="classes"
    )
    return keras.Model(image, head(layers.GlobalAveragePooling2D()(x)))


if __name__ == "__main__":
    resnet50(read_safetensors(sys.argv[1])).save(sys.argv[2])
