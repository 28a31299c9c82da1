"""Decides what a graph's flags and dropout are at inference. It needs no TensorFlow, and edits no graph."""

import operator
import re
from collections import namedtuple
from functools import lru_cache
from typing import Any, Callable, Container, Dict, Iterable, List, Optional, Set, Tuple

# `shape` is None where the rank is unknown. `value` is that of a constant with one element.
Node = namedtuple("Node", "op input dtype shape value")
# A dropout mask. `setting` is the tensor that holds the share to drop if `is_rate`, and otherwise the share to keep.
Mask = namedtuple("Mask", "name setting is_rate")

INPUTS = ("Placeholder", "PlaceholderWithDefault")
VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
SWITCHES, SELECTS, ADDS = ("Switch", "RefSwitch"), ("Select", "SelectV2"), ("Add", "AddV2")
COPIES = ("Identity", "Snapshot", "StopGradient", "ReadVariableOp", "Squeeze", "Reshape", "Enter") + SWITCHES
ARITHMETIC = {
    "Add": operator.add, "AddV2": operator.add, "Sub": operator.sub, "Mul": operator.mul, "RealDiv": operator.truediv,
    "LogicalNot": operator.not_, "LogicalAnd": operator.and_, "LogicalOr": operator.or_,
}  # type: Dict[str, Callable[..., Any]]  # fmt: skip
# For each comparison of noise with a setting, whether it holds when the noise is the greater.
COMPARISONS = {"GreaterEqual": True, "Greater": True, "LessEqual": False, "Less": False}

# These match a whole name, in lower case and without underscores.
_AFFIXED = r"(is|in|keras)?(mode|phase)?({})(mode|phase)?(flag|now)?(ph|pl|placeholder)?\d*$"
MEANS_TRAINING = re.compile(_AFFIXED.format("train|training|learningphase"))
MEANS_INFERENCE = re.compile(_AFFIXED.format("test|testing|inference|eval"))


class FlagError(Exception):
    """The user must give a flag, or correct one. `missing` has the names that need a value."""

    def __init__(self, message: str, missing: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.missing = list(missing)


def source(tensor: str) -> str:
    """The node behind an input such as "^name" or "name:1"."""
    return tensor.lstrip("^").split(":")[0]


def at_inference(flag: str) -> Optional[bool]:
    """A switch's value at inference, if its name leaves no doubt."""
    word = flag.rsplit("/", 1)[-1].lower().replace("_", "")
    return False if MEANS_TRAINING.match(word) else True if MEANS_INFERENCE.match(word) else None


class Settings:
    """The caller fixes the `switches`, removes the branches that they shut, and then asks for the `dropout`."""

    def __init__(self, describe: Callable[[str], Node], given: Dict[str, Any]) -> None:
        self._describe, self.given = describe, {source(name): value for name, value in given.items()}
        self._node = lru_cache(None)(describe)
        self.fed = {}  # type: Dict[str, Any]  # what the original model must be given, too
        self.live = []  # type: List[Mask]  # dropout that nothing switches off
        self._standing = {}  # type: Dict[str, Any]

    def node(self, tensor: str) -> Node:
        return self._node(source(tensor))

    def switches(self, ops: Dict[str, str]) -> Dict[str, Any]:
        """The value of each flag that was given, has a default, or has a name that tells. `ops` has each node's op."""
        scalars = [name for name, op in ops.items() if op in INPUTS + VARIABLES and self._is_scalar(name)]
        for name, value in sorted(self.given.items()):
            self.fed[name] = self._checked(name, value, scalars)
        conditions = self._conditions(ops) if scalars else set()
        for name in scalars:
            node = self.node(name)
            if name in self.given or not (name in conditions or node.dtype == "bool"):
                continue
            if node.op == "PlaceholderWithDefault":
                if self.value(name) is not None:
                    self._standing[name] = self.value(name)
            elif at_inference(name) is not None:
                self.fed[name] = at_inference(name)
        return dict(self._standing, **self.fed)

    def _is_scalar(self, name: str) -> bool:
        return not self.node(name).shape

    def _checked(self, name: str, value: Any, scalars: List[str]) -> Any:
        if name not in scalars:
            import difflib

            known = [other for other in scalars if self.node(other).op in INPUTS or self.node(other).dtype == "bool"]
            near = [other for other in known if other.endswith("/" + name)] or difflib.get_close_matches(name, known)
            step = "It has: {}.".format(", ".join(known[:8])) if known else "It has none, so leave that out."
            step = "Did you mean {}?".format(" or ".join(map(repr, near))) if near else step
            raise FlagError("The model has no flag {!r}. {}".format(name, step))
        dtype = self.node(name).dtype
        if (dtype == "bool" and value not in (0, 1)) or ("int" in dtype and value != int(value)):
            raise FlagError("The flag {!r} is of type {}, so it cannot be {}. Correct it.".format(name, dtype, value))
        return _cast(value, dtype)

    def _conditions(self, ops: Dict[str, str]) -> Set[str]:
        """The nodes that choose a branch."""
        choosers = [(name, int(op in SWITCHES)) for name, op in ops.items() if op in SWITCHES + SELECTS]
        through = COPIES + ("Cast", "LogicalNot")
        tensors = {tensor for name, at in choosers for tensor in self.node(name).input[at : at + 1]}
        return {source(self.behind(tensor, through)) for tensor in tensors}

    def behind(self, tensor: str, through: Tuple[str, ...] = COPIES) -> str:
        """The tensor from which `tensor` comes through nothing but ops in `through`."""
        seen = set()
        while self.node(tensor).op in through and self.node(tensor).input and tensor not in seen:
            seen.add(tensor)
            tensor = self.node(tensor).input[0]
        return tensor

    def value(self, tensor: str, depth: int = 12) -> Any:
        """A scalar's value, if constants, flags and defaults decide it."""
        name = source(self.behind(tensor))
        node = self.node(name)
        if name in self.fed or node.op == "Const":
            return self.fed.get(name, node.value)
        if not depth or not (node.op in ARITHMETIC or node.op in SELECTS + ("Cast", "PlaceholderWithDefault")):
            return None
        values = [self.value(operand, depth - 1) for operand in node.input]
        if node.op in SELECTS and values[0] is not None:
            return values[1 if values[0] else 2]
        if None in values or (node.op == "RealDiv" and not values[1]):
            return None
        return ARITHMETIC[node.op](*values) if node.op in ARITHMETIC else _cast(values[0], node.dtype)

    def dropout(self, ops: Dict[str, str]) -> Tuple[List[Mask], Dict[str, str]]:
        """The masks to replace by their means, and the nodes that then only copy a tensor, with that tensor.

        A rate that is an input is set to drop nothing, in `fed`. The arithmetic around a mask stays.
        """
        self._node = lru_cache(None)(self._describe)  # the caller has edited the graph
        if "RandomUniform" not in ops.values():
            return [], {}
        readers = {}  # type: Dict[str, List[str]]
        for name in ops:
            for tensor in self.node(name).input:
                readers.setdefault(source(tensor), []).append(name)
        masks, copies = [], {}
        for mask in filter(None, [self._mask(name) for name, op in ops.items() if op in ("Floor", "Cast") + SELECTS]):
            self._switch_off(mask)
            keeps_all = self.kept(mask) == 1
            if ops[mask.name] in SELECTS:
                copies.update({mask.name: self.node(mask.name).input[1]} if keeps_all else {})
            elif keeps_all or (self._only_scales(mask.name, readers) and not self._inputs(mask.setting, True)):
                masks.append(mask)
                self.live += [] if keeps_all else [mask]
                copies.update(self._cancelled(mask, readers.get(mask.name, [])))
        return masks, copies

    def kept(self, mask: Mask) -> Optional[float]:
        """The mask's mean."""
        value = self.value(mask.setting)
        return None if value is None else float(1 - value if mask.is_rate else value)

    def _mask(self, name: str) -> Optional[Mask]:
        """A mask is floor(keep + noise), or a comparison of noise with the rate."""
        node = self.node(name)
        test = self.node(node.input[0])
        if test.op not in (ADDS if node.op == "Floor" else COMPARISONS) or (node.op == "Cast" and node.dtype == "bool"):
            return None
        for side in 0, 1:
            if self._is_noise(test.input[side]):
                is_rate = node.op != "Floor" and COMPARISONS[test.op] == (side == 0)
                return Mask(name, test.input[1 - side], is_rate)
        return None

    def _is_noise(self, tensor: str) -> bool:
        """Whether it is uniform from 0 to 1."""
        node = self.node(self.behind(tensor))
        for ops, neutral in (ADDS, 0), (("Mul",), 1):
            if node.op in ops and self.value(node.input[1]) == neutral:
                node = self.node(node.input[0])
        return bool(node.op == "RandomUniform")

    def _switch_off(self, mask: Mask) -> None:
        inputs = self._inputs(mask.setting)
        if self.kept(mask) == 1 or len(inputs) != 1 or not self._is_scalar(inputs[0]):
            return
        for value in 1.0, 0.0:
            self.fed[inputs[0]] = value
            if self.kept(mask) == 1:
                return
        del self.fed[inputs[0]]

    def _inputs(self, tensor: str, only_empty: bool = False) -> List[str]:
        """The inputs that are still open and that a tensor depends on; with `only_empty`, those with no default."""
        found, seen, waiting = [], set(self.fed), [source(tensor)]
        while waiting:
            name = waiting.pop()
            node = self.node(name)
            if name not in seen and node.op in INPUTS[: 1 if only_empty else 2]:
                found.append(name)
            elif name not in seen:
                waiting.extend(map(source, node.input))
            seen.add(name)
        return found

    def _only_scales(self, name: str, readers: Dict[str, List[str]]) -> bool:
        """Whether it is a factor, and no more, wherever it is used. Other noise is no dropout."""
        return all(
            self._only_scales(reader, readers)
            if self.node(reader).op in COPIES
            else self.node(reader).op in ("Mul", "RealDiv", "Shape") or "gradients" in reader
            for reader in readers.get(name, ())
        )

    def _cancelled(self, mask: Mask, readers: List[str]) -> Dict[str, str]:
        """Products in which the mask's mean is 1, or undoes a scaling by a known number."""
        kept, copies = self.kept(mask), {}
        for name in [reader for reader in readers if kept and self.node(reader).op == "Mul"]:
            left, right = self.node(name).input
            other = left if source(right) == mask.name else right
            scaled = self.node(other)
            factor = self.value(scaled.input[1]) if scaled.op in ("Mul", "RealDiv") else None
            if kept and factor and abs(kept * (factor if scaled.op == "Mul" else 1 / factor) - 1) < 1e-6:
                copies[name] = scaled.input[0]
            elif kept == 1:
                copies[name] = other
        return copies

    def require_values(self, ops: Dict[str, str]) -> None:
        """Ask for each flag that is still open among these nodes, which the outputs need."""
        self._node = lru_cache(None)(self._describe)
        scalars = [name for name, op in ops.items() if op == "Placeholder" and self._is_scalar(name)]
        conditions = self._conditions(ops) if scalars else set()
        switches = [name for name in scalars if name in conditions or self.node(name).dtype == "bool"]
        # TensorFlow 0.x stored an input of unknown sizes as it does a scalar.
        has_data = list(ops.values()).count("Placeholder") > len(scalars)
        missing = [name for name in scalars if name in switches or (has_data and self.node(name).shape == ())]
        if missing:
            example = "false" if missing[0] in switches else "1"
            raise FlagError(
                "The model needs a value for {names}, and neither a default nor the name tells which one inference "
                "uses. Give it in the recipe, as in `flags: {{{0}: {1}}}`, or to `init` or `convert`, "
                "as in `--flag {0}={1}`.".format(missing[0], example, names=", ".join(map(repr, missing))),
                missing,
            )

    def summary(self, needed: Container[str]) -> Tuple[Dict[str, Any], List[str]]:
        """The signature's `reference`, and notes. `needed` has the nodes that matter."""
        fed = {name: value for name, value in self.fed.items() if name in needed}
        live = [mask for mask in self.live if mask.name in needed]
        listed = ", ".join("{} = {}".format(*pair) for pair in sorted(fed.items()))
        notes = ["Fixed for inference: {}.".format(listed)] if fed else []
        for name, value in sorted(self._standing.items()):
            if name in needed and at_inference(name) not in (None, value):
                notes.append(
                    "{0!r} keeps its default, {1}, though its name suggests that inference uses the other value. "
                    "If it does, set `flags: {{{0}: {2}}}`.".format(name, value, str(not value).lower())
                )
        if live:
            notes.append(live_dropout_note([mask.name for mask in live]))
        return {key: value for key, value in (("settings", fed), ("masks", list(map(list, live)))) if value}, notes


def live_dropout_note(names: List[str]) -> str:
    more = " and {} more".format(len(names) - 3) if len(names) > 3 else ""
    return (
        "Nothing switches off the dropout or noise at {}{}, so the model's own results are random. It is replaced by "
        "its mean, both in the converted model and in the original that it is compared with."
    ).format(", ".join(map(repr, names[:3])), more)


def batch_statistics_note(name: str) -> str:
    return (
        "{!r} normalises by the statistics of its input, as in training, because the model's own inference does. "
        "If it should use moving averages, build the model with training=False, restore it and save it again."
    ).format(name)


def _cast(value: Any, dtype: str) -> Any:
    return bool(value) if dtype == "bool" else int(value) if "int" in dtype else float(value)
