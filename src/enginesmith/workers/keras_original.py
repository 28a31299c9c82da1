"""Loads a Keras model as its user would, with Keras's own weight loading, and runs `predict`."""

import importlib
import os
from typing import Any, Dict, List

import keras_models
import keras_setup
import user_code
from protocol import Fault
from tf_graphs import gist, short, source, tf, unused_input

WEIGHTS = "weights.h5"  # a link, since tf.keras tells the format from the name


class KerasOriginal:
    """Tensors are asked for by their names in the frozen graph, which `request["traced"]` gives."""

    def __init__(self, request: Dict[str, Any], inputs: Dict[str, str]) -> None:
        traced, self.states = request["traced"], request["state"]
        ends = traced["inputs"] + traced["outputs"] + [s[role] for s in self.states for role in ("input", "output")]
        is_edited = any(request.get(key) for key in ("probes", "constants", "masks", "settings"))
        self.is_whole = not is_edited and all(short(name) in ends for name in request["feeds"] + request["fetches"])
        # Inner tensors have the frozen graph's names only if Keras is set up alike.
        keras_setup.prepare_original(same_names=not self.is_whole)
        with user_code.entered(request, inputs) as paths:
            self.model = keras_models.build(request, paths)
        is_tf = isinstance(self.model, tf.keras.Model)
        self.backend = tf.keras.backend if is_tf else importlib.import_module("keras").backend
        self.graph = self.model.outputs[0].graph
        self.variables = {v.op.name: v for v in self.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)}
        self.names = {
            name + ("" if ":" in name else ":0"): tensor.name
            for name, tensor in zip(traced["inputs"] + traced["outputs"], self.model.inputs + self.model.outputs)
        }
        self.load_weights(inputs["path"], request)

    def load_weights(self, path: str, request: Dict[str, Any]) -> None:
        os.symlink(path, WEIGHTS)
        try:
            if request["weight_keys"]:  # an order that `load_weights` would get wrong
                import h5py

                with h5py.File(WEIGHTS, "r") as file:
                    pairs = [(self.variables[name], file[key][...]) for name, key in request["weight_keys"].items()]
                self.backend.batch_set_value(pairs)
            else:
                self.model.load_weights(WEIGHTS, by_name=request["by_name"])
        except (ValueError, KeyError, OSError, AssertionError) as error:
            raise Fault(
                "Keras cannot load the weights, so there is nothing to check against: {}. "
                "Set a `toolchain` nearer to the release that saved them.".format(gist(error))
            ) from None

    def predict(self, feeds: Dict[str, Any], fetches: List[str]) -> List[Any]:
        given = {self.names[name]: value for name, value in feeds.items() if name in self.names}
        count = len(next(iter(feeds.values())))
        for state in self.states:
            self.backend.set_value(self.variables[state["variable"]], feeds[state["input"] + ":0"])
        arrays = [given[x.name] if x.name in given else unused_input(x, count) for x in self.model.inputs]
        results = self.model.predict_on_batch(arrays) if count > 1 else self.model.predict(arrays, batch_size=1)
        results = results if isinstance(results, list) else [results]
        found = {tensor.name: value for tensor, value in zip(self.model.outputs, results)}
        for state in self.states:
            found[state["output"] + ":0"] = self.backend.get_value(self.variables[state["variable"]])
        return [found[self.names.get(name, name)] for name in fetches]

    def updates(self) -> List[str]:
        """The nodes that `predict` runs beside the outputs."""
        return keras_models.state_updates(self.model) if self.states else []

    def values(self, names: List[str]) -> Dict[str, Any]:
        return dict(zip(names, self.backend.batch_get_value([self.variables[source(name)] for name in names])))
