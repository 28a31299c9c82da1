"""Chooses the outputs that a checkpoint or a SavedModel is frozen for."""

from typing import Any, Dict, List

from protocol import Fault
from tf_graphs import by_name, short, source, suggest, tf

from enginesmith.contract.tf_predictions import guess


def choose(graph: tf.GraphDef, original: tf.GraphDef, request: Dict[str, Any], declared: List[str]) -> List[str]:
    """The tensors to keep. A name that only surgery will give a meaning to keeps the model's usual outputs."""
    nodes, wanted, shown = by_name(graph), request["outputs"], request["shown"]
    present = [short(name) for name in wanted if source(name) in nodes]
    absent = [name for name in wanted if source(name) not in nodes]
    if present and not absent:
        return present
    usual, is_clear = (declared, True) if declared else guess(nodes, original.node)
    likely = " Likely ones are: {}.".format(", ".join(usual[:8])) if usual else ""
    if absent and not request["surgery"]:
        raise Fault("{} has no output {!r}.{}".format(shown, absent[0], suggest(absent[0], nodes) or likely), 2)
    if not is_clear:
        step = "Name them as `outputs` in the recipe, or with `--output`."
        raise Fault("{} does not say which nodes are its outputs.{} {}".format(shown, likely, step), 2)
    return present + [name for name in usual if name not in present]
