"""Builds a Keras model from its JSON or from a user's Python, and words the ways in which that fails."""

import base64
import binascii
import contextlib
import importlib
import inspect
import json
import marshal
import math
import opcode
import os
import re
import sys
import traceback
import types
from typing import Any, Dict, Iterator, List

import numpy as np
from protocol import Fault
from tf_graphs import UPDATES, ancestors, by_name, gist, suggest, tf

from enginesmith.contract.versions import numbers

USE_PYTHON = "Give the model as `weights` and an `architecture: {python: FILE}`."
# Options that Keras 2.4 and later always save, with the values at which they change nothing.
NEWER_DEFAULTS = {"groups": 1, "keepdims": False, "ragged": False}
# Each with its stand-in. A random one keeps a variable that was never saved from passing for a constant.
TRAINING_AIDS = {"initializer": "random_uniform", "regularizer": None, "constraint": None}
LIBRARY_FILE = re.compile(r"-packages/(keras|tensorflow)(?:_core)?(/[\w/]+)\.py$")


def build(request: Dict[str, Any], paths: Dict[str, str]) -> Any:
    """`paths` has the user's Python, by role."""
    shown, custom = request["shown"], {}
    if "custom_objects" in paths:
        custom = custom_objects(paths["custom_objects"], shown["custom_objects"])
    if "python" in paths:
        call = request["function"], request["arguments"], request["weight_shapes"]
        model = from_python(paths["python"], *call, shown=shown["architecture"])
    else:
        model = from_json(request["config"], request["version"] or "", custom, shown["architecture"])
    if not getattr(model, "outputs", None):
        raise Fault(
            "The model in {} does not say what its input is. Give its first layer an `input_shape`, "
            "or build it from `Input` layers.".format(shown["architecture"])
        )
    return model


def state_updates(model: Any) -> List[str]:
    """The nodes that set a stateful layer's variables after each call."""
    if not model.stateful:
        return []
    with tf.control_dependencies(model.outputs):
        made = [tf.assign(*update) if isinstance(update, tuple) else update for update in model.state_updates]
    nodes = by_name(model.outputs[0].graph.as_graph_def())
    own = {tensor.op.name for tensor in model.inputs}
    names = ancestors(nodes, [getattr(update, "op", update).name for update in made])
    # A nested model has updates for its own inputs too, which no call runs.
    return [
        name
        for name, node in nodes.items()
        if name in names
        and node.op in UPDATES
        and own.issuperset(need for need in ancestors(nodes, [name]) if nodes[need].op == "Placeholder")
    ]


def from_json(text: str, version: str, custom: Dict[str, Any], shown: str) -> Any:
    is_newer = numbers(version)[:2] >= (2, 4)
    keras = tf.keras if version.endswith("-tf") or is_newer else importlib.import_module("keras")
    config = json.loads(text)
    # A saved Lambda keeps its code but not its module's imports.
    names = {"tf": tf, "tensorflow": tf, "keras": keras, "K": keras.backend, "backend": keras.backend}
    names.update({"np": np, "numpy": np, "math": math, "relu6": tf.nn.relu6})
    if not hasattr(keras.layers, "DepthwiseConv2D"):  # until Keras 2.1.5, MobileNet brought its own
        names.update({name: getattr(keras.applications.mobilenet, name) for name in ("DepthwiseConv2D", "relu6")})
    names.update(custom)
    for layer in list(_layers(config)):
        _check_lambda(layer, shown)
        _name_library_function(layer["config"], names)
        if is_newer:
            _drop_newer_defaults(layer)
    try:
        with keras.utils.custom_object_scope(names):
            for layer in list(_layers(config)):
                _drop_unknown_training_aids(layer["config"], keras)
            return keras.models.model_from_json(json.dumps(config), custom_objects=names)
    except MemoryError:
        raise
    except Exception as error:
        raise _explain(error, keras, version, custom, shown) from None


def unrecorded(text: str, version: str) -> List[str]:
    """A note on settings that the saving release left out of the file."""
    names = [
        layer["config"]["name"]
        for layer in _layers(json.loads(text))
        if version == "2.2.4-tf" and layer["class_name"] == "UpSampling2D" and "interpolation" not in layer["config"]
    ]
    note = (
        "Before TensorFlow 1.15, tf.keras did not save an UpSampling2D layer's interpolation, so {} is taken to be "
        "nearest, as Keras would. If it was bilinear, define the model in Python."
    )
    return [note.format(", ".join(names))] if names else []


def _explain(error: Exception, keras: Any, version: str, custom: Dict[str, Any], shown: str) -> Fault:
    unknown = re.match(r"Unknown ([\w ]+?) ?: ?(\w+)", str(error))
    missing = re.match(r"(name) '(\w+)' is not defined", str(error))
    match = unknown or missing
    if match:
        return Fault(
            "{} uses the {} {!r}, which Keras {} does not have.{} Define it in a Python file, and name that file "
            "as `custom_objects` in the recipe, or with `--with`.".format(
                shown, match.group(1), match.group(2), keras.__version__, suggest(match.group(2), custom)
            )
        )
    return Fault(
        "Keras {} cannot build the model in {}, which Keras {} saved: {}. Set a `toolchain` nearer to that release, "
        "or define the model in Python.".format(keras.__version__, shown, version or "1", gist(error))
    )


def _layers(value: Any) -> Iterator[Dict[str, Any]]:
    if isinstance(value, dict):
        if "class_name" in value and isinstance(value.get("config"), dict):
            yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _layers(item)


def _drop_newer_defaults(layer: Dict[str, Any]) -> None:
    if layer["class_name"] == "Functional":
        layer["class_name"] = "Model"
    if layer["class_name"] in ("GaussianNoise", "GaussianDropout", "AlphaDropout"):
        layer["config"].pop("seed", None)
    for key, default in NEWER_DEFAULTS.items():
        if key in layer["config"] and layer["config"][key] == default:
            del layer["config"][key]


def _drop_unknown_training_aids(settings: Dict[str, Any], keras: Any) -> None:
    """The saved weights already show what an initializer, regularizer or constraint did, so nobody need define it."""
    for key, value in settings.items():
        kind = key.rpartition("_")[2]
        if kind in TRAINING_AIDS and isinstance(value, (str, dict)):
            try:
                getattr(keras, kind + "s").get(value)
            except (ValueError, TypeError):
                settings[key] = TRAINING_AIDS[kind]


def _check_lambda(layer: Dict[str, Any], shown: str) -> None:
    """Another Python's bytecode would crash this one, or compute something else."""
    config = layer["config"]
    for key, kind in ("function", "function_type"), ("output_shape", "output_shape_type"):
        if config.get(kind) == "lambda" and not _is_runnable(config[key]):
            raise Fault(
                "The Lambda layer {!r} in {} holds bytecode that Python {}.{} cannot run: another version saved it. "
                "{}".format(config.get("name"), shown, sys.version_info[0], sys.version_info[1], USE_PYTHON)
            )


def _name_library_function(settings: Dict[str, Any], names: Dict[str, Any]) -> None:
    """`Lambda(tf.nn.tanh)` saves the library's own bytecode, which needs the rest of its module."""
    if settings.get("function_type") != "lambda":
        return
    with contextlib.suppress(ValueError, EOFError, ImportError, AttributeError):  # Keras then tries the bytecode
        code = marshal.loads(_bytecode(settings["function"]))
        place = LIBRARY_FILE.search(code.co_filename.replace("\\", "/"))
        if place and not code.co_freevars:
            module = place.group(1) + place.group(2).replace("/", ".")
            name = "{}.{}".format(module, code.co_name)
            names[name] = getattr(importlib.import_module(module), code.co_name)
            settings.update(function=name, function_type="function")


def _bytecode(saved: Any) -> bytes:
    text = saved[0] if isinstance(saved, list) else saved  # type: str
    try:
        return base64.b64decode(text.replace("\n", "").encode("ascii"), validate=True)
    except (UnicodeEncodeError, binascii.Error):
        return text.encode("raw_unicode_escape")


def _is_runnable(saved: Any) -> bool:
    data = _bytecode(saved)
    # From Python 3.0 to 3.7, marshal writes a tag and five numbers, then the instructions as a tagged byte string.
    if len(data) < 28 or data[0] & 127 != ord("c") or data[21] & 127 != ord("s"):
        return False
    code = data[26 : 26 + int.from_bytes(data[22:26], "little")]
    returns = bytes([opcode.opmap["RETURN_VALUE"]])
    if sys.version_info < (3, 6):
        return code.endswith(returns)
    known = set(opcode.opmap.values())
    return code[-2:-1] == returns and len(code) % 2 == 0 and code[0] < 148 and known.issuperset(code[::2])


def custom_objects(path: str, shown: str) -> Dict[str, Any]:
    """Everything that the file defines, and what its `custom_objects` dictionary holds, if it has one."""
    with _blaming(path, shown):
        names = vars(_run_file(path, "custom_objects"))
    found = {name: value for name, value in names.items() if not name.startswith("__")}
    for name in "custom_objects", "CUSTOM_OBJECTS":
        if isinstance(names.get(name), dict):
            found.update(names[name])
    return found


def from_python(path: str, name: str, arguments: Dict[str, Any], weight_shapes: Any, shown: str) -> Any:
    with _blaming(path, shown):
        if os.path.isdir(path):
            module_name, _, name = name.rpartition(".")
            module = importlib.import_module(module_name)
        else:
            module = _run_file(path, "definition")
    function = getattr(module, name, None)
    if not callable(function):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        step = suggest(name, own) or " Define it to return the model, or name another with `function`."
        raise Fault("{} has no function {!r}.{}".format(shown, name, step), 2)
    signature = inspect.signature(function)
    if "weight_shapes" in signature.parameters:
        arguments = dict(arguments, weight_shapes=weight_shapes)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        takes = [key for key in signature.parameters if key != "weight_shapes"]
        hints = [suggest(key, takes) for key in sorted(arguments) if key not in signature.parameters]
        step = "".join(hints) or " Under `architecture`, it takes: {}.".format(", ".join(takes) or "nothing")
        raise Fault("{}() in {} cannot be called: {}.{}".format(name, shown, error, step), 2) from None
    with _blaming(path, shown):
        model = function(**arguments)
    if not hasattr(model, "layers"):
        found = type(model).__name__
        raise Fault("{}() in {} returned a {}. Make it return the Keras model.".format(name, shown, found))
    return model


def _run_file(path: str, name: str) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = path
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), vars(module))
    return module


@contextlib.contextmanager
def _blaming(path: str, shown: str) -> Iterator[None]:
    """Turn a failure in the user's code into a message that says where it is."""
    try:
        yield
    except (Fault, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        places = [(frame[0], frame[1]) for frame in traceback.extract_tb(error.__traceback__)]
        cause = gist(error)
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno or 0))
            cause = "{} for Python {}.{}".format(error.msg, *sys.version_info[:2])
        own = ["{}{}, line {}".format(shown, file[len(path) :], line) for file, line in places if file.startswith(path)]
        step = "Correct that file, or its settings in the recipe."
        if isinstance(error, ImportError):
            step = "Only the toolchain's packages and the files beside the definition can be imported."
        raise Fault("{}: {}: {}. {}".format((own or [shown])[-1], type(error).__name__, cause, step)) from None
