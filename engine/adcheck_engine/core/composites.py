"""What stands in for a library's object that was made from differentiated values, such as a sparse matrix."""

import operator
from collections.abc import Callable
from copy import deepcopy
from typing import Any, ClassVar, NoReturn, Self

from .context import refuse
from .errors import NoRuleError
from .frames import user_line
from .records import settled
from .values import has_derivative


class Composite:
    """It has the methods for which there are rules. Once its trace has ended, it has them all."""

    __array_ufunc__ = None  # NumPy then leaves an operator to the composite
    advice: ClassVar[str]  # what to write in place of a method that has no rule
    kind: type  # of the library's object
    parts: tuple[Any, ...]  # every value in it that may be traced

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.kind

    def plain(self) -> Any:
        """The library's object, which has no derivative."""
        raise NotImplementedError

    def mapped(self, replace: Callable[[Any], Any]) -> Self:
        """A copy with other parts."""
        parts, copy = tuple(map(replace, self.parts)), object.__new__(type(self))
        vars(copy).update(vars(self), parts=parts)
        return copy

    def as_array(self) -> Any:
        """What `np.asarray` gives."""
        self.refuse("making an array of")

    def as_output(self) -> Any:
        """What the function's caller gets, with traced values where that object keeps its numbers."""
        self.refuse("returning")

    def refuse(self, deed: str) -> NoReturn:
        message = (
            f"{deed} a differentiated {self.kind.__name__} has no derivative rule (used at {user_line()})"
        )
        refuse(NoRuleError(f"{message}. {self.advice}."), *map(settled, self.parts))

    def is_differentiated(self) -> bool:
        return any(map(has_derivative, self.parts))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("kind", "parts"):
            raise AttributeError(name)
        member = getattr(self.plain(), name)
        if self.is_differentiated():
            self.refuse(f"`.{name}` of")
        return member

    def __setattr__(self, name: str, value: object) -> None:
        if not (name.startswith("_") or name in ("kind", "parts")):
            self.refuse(f"setting `.{name}` of")
        object.__setattr__(self, name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.is_differentiated():
            self.refuse("pickling")
        return operator.getitem, ((self.plain(),), 0)

    def __copy__(self) -> Self:
        return self.mapped(lambda part: part)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.mapped(lambda part: deepcopy(part, memo))

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self.refuse("making an array of")

    def __repr__(self) -> str:
        return repr(self.plain())


def _without_rule(name: str) -> Callable[..., Any]:
    def method(self: Composite, *args: object) -> Any:
        if self.is_differentiated():
            self.refuse(f"`{name}` of")
        return getattr(self.plain(), name)(*args)

    return method


# Python looks for these on the class, and not through `__getattr__`.
for _name in ("add", "sub", "mul", "matmul", "truediv", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(Composite, _method, _without_rule(_method))
for _method in ("__neg__", "__getitem__"):
    setattr(Composite, _method, _without_rule(_method))
