"""Networks for the tests: one from a few lines, and random ones."""

import random

from enginesmith.base.errors import ModelError
from enginesmith.graph.shape_inference import ShapeInference
from enginesmith.lowering.caffe import reader


def layer(name, kind, bottoms, tops=None, settings=""):
    wiring = [f'bottom: "{blob}"' for blob in bottoms.split()] + [f'top: "{blob}"' for blob in (tops or name).split()]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(wiring)} {settings} }}\n'


def data(*sizes, name="data", batch=1):
    dims = " ".join(f"dim: {size}" for size in (batch, *sizes))
    return layer(name, "Input", "", settings=f"input_param {{ shape {{ {dims} }} }}")


def conv(name, bottom, outputs, more="kernel_size: 3 pad: 1", kind="Convolution"):
    return layer(name, kind, bottom, settings=f"convolution_param {{ num_output: {outputs} {more} }}")


def detector(settings, priors="min_size: 4 max_size: 9 aspect_ratio: 2 clip: false", each=4, sets=1, tops="out"):
    """A small SSD with three classes and `each` priors in a cell."""
    variances = "variance: 0.1 variance: 0.1 variance: 0.2 variance: 0.2"
    text = data(3, 20, 24) + conv("features", "data", 8, "kernel_size: 4 stride: 4")
    for head, outputs in (("loc", 4 * sets * each), ("conf", 3 * each)):
        text += conv(head, "features", outputs)
        text += layer(f"{head}_perm", "Permute", head, None, "permute_param { order: 0 order: 2 order: 3 order: 1 }")
        text += layer(f"{head}_flat", "Flatten", f"{head}_perm")
    text += layer("priors", "PriorBox", "features data", None, f"prior_box_param {{ {priors} {variances} }}")
    text += layer("rows", "Reshape", "conf_flat", None, "reshape_param { shape { dim: 0 dim: -1 dim: 3 } }")
    text += layer("soft", "Softmax", "rows", None, "softmax_param { axis: 2 }") + layer("scores", "Flatten", "soft")
    block = f"detection_output_param {{ num_classes: 3 {settings} }}"
    return text + layer("out", "DetectionOutput", "loc_flat scores priors", tops, block)


class Random:
    """A network of the layers that OpenCV reads as Caffe does, so that it can be given the very same files."""

    def __init__(self, seed, path):
        self.random, self.path, self.count = random.Random(seed), path, 0
        self.blob, self.shape = "data", (self.pick(2, 3, 4, 6), self.between(7, 16), self.between(7, 16))
        dims = " ".join(f"input_dim: {size}" for size in (1, *self.shape))
        self.text = self.pick(data(*self.shape), f'input: "data" {dims}\n') + conv("first", "data", self.shape[0])
        self.blob = "first"
        steps = [self.convolution] * 2 + [self.pooling] * 4 + [self.deconvolution, self.activation, self.batch_norm]
        steps += [self.normalization, self.branches, self.slices, self.turn]
        for _ in range(6):
            self.attempt(self.pick(*steps))
        self.attempt(self.pick(self.activation, self.head, self.head))
        path.write_text(self.text)

    def attempt(self, step):
        """A step whose window does not fit the image is left out."""
        before = self.text, self.blob
        step()
        self.path.write_text(self.text)
        try:
            graph = reader.read(self.path)
            self.shape = ShapeInference.of(graph, 1)[graph.outputs[0]].shape[1:]
        except ModelError as error:
            if not any(words in str(error) for words in ("too large for", "wholly outside", "would have shape")):
                raise
            self.text, self.blob = before

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        return self.random.randint(low, high)

    def add(self, kind, settings="", bottoms=None, in_place=False):
        self.count += 1
        name = f"{kind.lower()}{self.count}"
        self.text += layer(name, kind, bottoms or self.blob, self.blob if in_place else name, settings)
        self.blob = self.blob if in_place else name
        return self.blob

    def window(self, largest=4):
        sizes, strides = [self.between(1, largest) for _ in "hw"], [self.between(1, 3) for _ in "hw"]
        pads = [self.pick(0, self.between(0, size - 1)) for size in sizes]
        if self.pick(True, False):
            return f"kernel_size: {sizes[0]} stride: {strides[0]} pad: {pads[0]}"
        named = zip(("kernel", "stride", "pad"), (sizes, strides, pads), strict=True)
        return " ".join(f"{name}_h: {height} {name}_w: {width}" for name, (height, width) in named)

    def learned(self):
        groups = self.pick(*(count for count in range(1, 13) if not self.shape[0] % count))
        outputs = groups * self.between(1, 3 if groups < 5 else 1)
        return f"num_output: {outputs} group: {groups} bias_term: {self.pick('true', 'false')} {self.window()}"

    def convolution(self):
        self.add("Convolution", f"convolution_param {{ {self.learned()} dilation: {self.pick(1, 1, 2)} }}")

    def deconvolution(self):
        if max(self.shape[1:]) < 20:
            self.add("Deconvolution", f"convolution_param {{ {self.learned()} }}")

    def pooling(self):
        window = self.window(min(4, *self.shape[1:]))
        if ("pad_h: 0" in window) == ("pad_w: 0" in window):
            self.add("Pooling", f"pooling_param {{ pool: {self.pick('MAX', 'AVE')} {window} }}")

    def activation(self):
        kind, settings = self.pick(
            ("ReLU", ""), ("ReLU", ""), ("ReLU", "relu_param { negative_slope: 0.1 }"), ("PReLU", ""), ("TanH", ""),
            ("Sigmoid", ""), ("ELU", ""), ("BNLL", ""), ("AbsVal", ""), ("Dropout", ""),
            ("Power", "power_param { power: 2 scale: 0.5 shift: -0.2 }"),
        )  # fmt: skip
        self.add(kind, settings, in_place=self.pick(True, False))

    def batch_norm(self):
        self.add("BatchNorm", self.pick("", "batch_norm_param { eps: 0.1 }"), in_place=True)
        self.add("Scale", f"scale_param {{ bias_term: {self.pick('true', 'false')} }}", in_place=True)

    def normalization(self):
        if self.pick(True, False):
            region = self.pick("ACROSS_CHANNELS", "WITHIN_CHANNEL")
            self.add("LRN", f"lrn_param {{ local_size: {self.pick(3, 5)} alpha: 0.7 beta: 0.6 norm_region: {region} }}")
        else:
            across, shared = self.pick(("true", "true"), ("false", "true"), ("false", "false"))
            filler = 'scale_filler { type: "gaussian" }'
            self.add("Normalize", f"norm_param {{ across_spatial: {across} channel_shared: {shared} {filler} }}")

    def branches(self):
        start = self.blob
        other = self.add("Convolution", f"convolution_param {{ num_output: {self.shape[0]} kernel_size: 3 pad: 1 }}")
        self.add("ReLU", in_place=True)
        operation = self.pick("operation: PROD", "operation: MAX", "", "coeff: 0.5 coeff: -2")
        self.add("Eltwise", f"eltwise_param {{ {operation} }}", f"{start} {other}")

    def slices(self):
        axis = self.between(1, 3)
        if self.shape[axis - 1] > 1:
            self.count += 1
            left, right = f"left{self.count}", f"right{self.count}"
            point = f"slice_param {{ axis: {axis} slice_point: {self.between(1, self.shape[axis - 1] - 1)} }}"
            self.text += layer(f"slice{self.count}", "Slice", self.blob, f"{left} {right}", point)
            self.add("Concat", f"concat_param {{ axis: {axis} }}", f"{self.add('TanH', '', right)} {left}")

    def turn(self):
        order = " ".join(f"order: {axis}" for axis in (0, *self.random.sample(range(1, 4), 3)))
        self.add("Permute", f"permute_param {{ {order} }}")

    def head(self):
        if self.pick(True, False):
            self.add(*self.pick(("Flatten", ""), ("Pooling", "pooling_param { pool: AVE global_pooling: true }")))
            self.add("InnerProduct", "inner_product_param { num_output: 5 }")
            self.add("Softmax")
        else:
            self.add("Softmax", f"softmax_param {{ axis: {self.between(1, 3)} }}")
