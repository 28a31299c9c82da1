"""Shape inference that goes on past a fault, and tells wrong input sizes from a wrong graph."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import ModelError, suggest
from enginesmith.catalogue import CATALOGUE
from enginesmith.checks import plugins
from enginesmith.checks.findings import Finding, finding, from_error
from enginesmith.graph.boundary import spell
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.ops.base import OPS
from enginesmith.graph.shape_inference import ANY_BATCH, BatchError, ShapeInference, WeightError
from enginesmith.graph.tensor import CODES

Sizes = Mapping[str, Sequence[int]]


class Inferred(NamedTuple):
    inferred: ShapeInference  # of a copy of the graph, with its inputs' sizes and its plugins' repairs
    findings: list[Finding]


def declared(graph: Graph) -> dict[str, tuple[int, ...]]:
    """The sizes of the inputs for which the file has them all."""
    shapes = {node.name: node.attrs.get("shape") for node in graph if node.op == "Input"}
    return {name: tuple(shape[1:]) for name, shape in shapes.items() if shape and min(shape[1:], default=1) > 0}


def resize(graph: Graph, given: Sizes) -> list[Finding]:
    """The parser ignores the sizes in the file. So other ones than those replace them, if every layer fits."""
    known = declared(graph)
    others = [
        name
        for name in known
        if len(given.get(name, ())) == len(known[name]) and sorted(given[name]) != sorted(known[name])
    ]
    if not others:
        return []
    trial = graph.copy()
    for name in others:
        trial[name].attrs["shape"] = Dims((graph[name].attrs["shape"][0], *given[name]))
    if any(found.code in ("shape", "weight-size") for found in infer(trial, given).findings):
        return []
    found = []
    for name in others:
        graph[name].attrs["shape"] = trial[name].attrs["shape"]
        cause = f"The file declares {name!r} as {spell(known[name])}. The layers also fit {spell(given[name])}."
        fix = "Make sure that the model was made for those sizes."
        found.append(finding("input-order", name, cause, severity="warning", tensorrt_message="None.", fix=fix))
    return found


def infer(graph: Graph, given: Sizes) -> Inferred:
    """The best reading of the graph's inputs. Scripts often declare them as they will register them, channels first."""
    found: list[Finding] = []
    sizes = {node.name: tuple(node.attrs.get("shape") or ())[1:] for node in graph if node.op == "Input"}
    known = declared(graph)
    for name, wanted in given.items():
        if name not in sizes:
            found.append(finding("input-name", name, f"The file has no input {name!r}.{_inputs_are(name, sizes)}"))
        elif name not in known:
            sizes[name] = tuple(wanted)
    for name in [name for name in sizes if name not in known and name not in given]:
        found.append(
            finding("input-sizes", name, f"The file does not store the sizes of {name!r}, so shapes were not checked.")
        )
        del sizes[name]
    best = _attempt(graph, sizes)
    for turn in ((1, 2, 0), (2, 0, 1)):
        if best.findings and any(len(shape) == 3 for shape in sizes.values()):
            turned = {
                name: tuple(shape[axis] for axis in turn) if len(shape) == 3 else shape for name, shape in sizes.items()
            }
            other = _attempt(graph, turned)
            best = other if _explains_more(other, best) else best
    for name in [name for name in given if name in sizes and name in best.inferred.values]:
        right = best.inferred.graph[name].attrs["shape"][1:]
        if tuple(given[name]) != right and (name not in known or tuple(given[name]) != sizes[name]):
            found.append(_misordered(name, given[name], right))
    return Inferred(best.inferred, found + best.findings)


def _explains_more(other: Inferred, best: Inferred) -> bool:
    """Other sizes must get further through the graph, and not just fail somewhere else."""
    return len(other.inferred.values) > len(best.inferred.values) and not any(
        found.code == "weight-size" for found in other.findings
    )


def _inputs_are(name: str, sizes: Sizes) -> str:
    return suggest(name, sizes) or f" It has {', '.join(map(repr, sizes)) or 'none'}."


def check_given(name: str, given: Sequence[int], stored: Sequence[int | None]) -> Iterator[Finding]:
    """For a source model, whose own sizes stand. An open one is None or negative."""
    fixed = [size if size and size > 0 else None for size in stored]
    if stored and (len(given) != len(fixed) or any(a not in (None, b) for a, b in zip(fixed, given, strict=False))):
        spare = (size for size in given if size not in fixed)
        yield _misordered(name, given, [size or next(spare, 224) for size in fixed])


def _misordered(name: str, given: Sequence[int], right: Sequence[int]) -> Finding:
    spelt = spell(right)
    how = "in another order than" if sorted(given) == sorted(right) else "other than"
    cause = f"The sizes {spell(given)} for {name!r} are {how} the graph's, which are {spelt}."
    return finding("input-order", name, cause, fix=f"Use `--input {name}={spelt}`.")


def _attempt(graph: Graph, sizes: Sizes) -> Inferred:
    fixed = [shape[0] for name in sizes if (shape := graph[name].attrs.get("shape")) and shape[0] > 0]
    for batch in fixed[:1] or (ANY_BATCH, 1):
        inferred, found, moved_batch = ShapeInference(graph.copy(), batch), [], False
        for node in inferred.graph.ordered():
            if node.op == "Input" and node.name in sizes:
                node.attrs["shape"] = Dims(((node.attrs.get("shape") or (-1,))[0], *sizes[node.name]))
            if _can_infer(node, inferred, sizes):
                try:
                    found += _lost(node) or _add(node, inferred)
                except BatchError as error:
                    moved_batch = True
                    found.append(from_error("shape", node.name, error))
        if not moved_batch:
            break
    return Inferred(inferred, found)


def _can_infer(node: Node, inferred: ShapeInference, sizes: Sizes) -> bool:
    """Not if its fault, or that of a node before it, is reported elsewhere."""
    if node.op == "Input":
        return node.name in sizes
    if node.op == "Missing" or (node.op in OPS and OPS[node.op].operands not in (None, len(node.inputs))):
        return False
    described = node.op != "Plugin" or "shapes" in node.attrs or node.attrs["plugin"] in CATALOGUE
    return described and all(name in inferred.values for name in node.inputs)


def _lost(node: Node) -> list[Finding]:
    """What NVIDIA's converter drops without a word."""
    dtype = node.attrs["value"].dtype if node.op == "Const" else node.attrs.get("dtype", DType("float32"))
    if node.op in ("Const", "Input") and (dtype not in CODES or (node.op == "Const" and dtype == "int64")):
        cause = f"{node} has a type that TensorRT's parser lacks, such as float64, int64 or uint8."
        return [finding("lost-value", node.name, cause, tensorrt_message="Invalid DataType value!")]
    if node.op == "Reduce" and not node.attrs.get("axes"):
        cause = f"{node} has no axes. The converter does not read them from an int64 constant."
        return [finding("lost-value", node.name, cause, tensorrt_message="No reduction axes are specified")]
    return []


def _add(node: Node, inferred: ShapeInference) -> list[Finding]:
    empty = [
        name
        for name in node.inputs
        if inferred[name].constant and 0 in inferred[name].shape and inferred.graph[name].op == "Const"
    ]
    for name in empty:
        inferred.values.pop(name, None)
    if empty and node.op == "BatchNorm":
        return [finding("training-mode", node.name, f"{node} was frozen for training, so it has no mean or variance.")]
    if empty:
        return [
            finding("lost-value", empty[0], f"{inferred.graph[empty[0]]} lost its values when the file was written.")
        ]
    try:
        inferred.add(node)
    except BatchError:
        raise
    except ModelError as error:
        inferred.values.pop(node.name, None)
        if node.op != "Plugin":
            code = "weight-size" if isinstance(error, WeightError) or node.op == "Const" else "shape"
            return [from_error(code if node.op in OPS else "unsupported-op", node.name, error)]
        before = list(node.inputs), node.attrs["fields"]
        found = plugins.diagnose(node, inferred, error)
        if before != (node.inputs, node.attrs["fields"]):
            inferred.add(node)
        return found
    return []
