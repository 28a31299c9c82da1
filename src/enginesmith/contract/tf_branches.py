"""Finds the branches of a TensorFlow graph that constant conditions never take. It edits no graph."""

from typing import Callable, Dict, List, Optional, Set  # noqa: F401

from .tf_settings import COPIES, SWITCHES, Node, source

MERGES = ("Merge", "RefMerge")
CARRY_TRUTH = COPIES + ("Cast", "PreventGradient", "CheckNumerics", "PlaceholderWithDefault")


class Branches:
    """`operands` has each node's inputs, those that only order it ("^name") included."""

    def __init__(self, describe: Callable[[str], Node], operands: Dict[str, List[str]], ops: Dict[str, str]) -> None:
        self._describe, self._operands, self._ops = describe, operands, ops
        known = {name: self._truth(operands[name][1]) for name, op in ops.items() if op in SWITCHES}
        self.taken = {name: value for name, value in known.items() if value is not None}  # by Switch
        self.dead = set()  # type: Set[str]
        self._find_dead()

    def is_dead(self, tensor: str) -> bool:
        """Whether it never gets a value."""
        name, _, port = tensor.partition(":")
        return source(tensor) in self.dead or self.taken.get(name) == (port != "1")

    def bypass(self, tensor: str) -> str:
        """The tensor that the decided Switch nodes before this one pass on."""
        while source(tensor) in self.taken:
            tensor = self._operands[source(tensor)][0]
        return tensor

    def _truth(self, tensor: str, depth: int = 64) -> Optional[bool]:
        node = self._describe(source(tensor))
        if node.op == "Const":
            return None if node.value is None else bool(node.value)
        if not depth or not node.input or (node.op == "PlaceholderWithDefault" and node.shape):
            return None
        if node.op in CARRY_TRUTH + ("LogicalNot",):
            inner = self._truth(node.input[0], depth - 1)
            return None if inner is None else inner != (node.op == "LogicalNot")
        if node.op in ("LogicalAnd", "LogicalOr"):
            decisive, sides = node.op == "LogicalOr", [self._truth(side, depth // 2) for side in node.input]
            return decisive if decisive in sides else None if None in sides else not decisive
        return None

    def _find_dead(self) -> None:
        readers = {}  # type: Dict[str, List[str]]
        for name, operands in self._operands.items():
            for tensor in operands:
                readers.setdefault(source(tensor), []).append(name)
        waiting = [reader for name in self.taken for reader in readers.get(name, ())]
        while waiting:
            name = waiting.pop()
            forward = [tensor for tensor in self._operands[name] if self._ops.get(source(tensor)) != "NextIteration"]
            lost = list(map(self.is_dead, forward))
            if name not in self.dead and (all(lost) if self._ops[name] in MERGES else any(lost)):
                self.dead.add(name)
                waiting += readers.get(name, ())
