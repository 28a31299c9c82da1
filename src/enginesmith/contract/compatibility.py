"""The parts of `typing` that Python 3.6 lacks. Only a type checker gives them meaning."""

import sys
from typing import Any

__all__ = ["Literal", "NotRequired", "TypedDict"]

if sys.version_info >= (3, 11):
    from typing import Literal, NotRequired, TypedDict
else:

    class _Subscriptable:
        def __getitem__(self, _: Any) -> Any:
            return Any

    class TypedDict(dict):
        def __init_subclass__(cls, total: bool = True) -> None:
            pass

    Literal = NotRequired = _Subscriptable()
