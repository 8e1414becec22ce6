"""Which of the kernel's inputs and outputs those of the plain version stand for: by name, or in order."""

from collections.abc import Collection, Sequence

from adcheck.backends.arrays import Array
from adcheck.problem import Argument, InvalidProblem
from adcheck_engine import InvalidTangentError


class UnlikeValues(InvalidTangentError):
    """The two have different forms, so the kernel is wrong."""


def input_order(kernel: Sequence[Argument], plain: Sequence[Argument]) -> list[int]:
    """For each of the plain version's inputs, the position of the kernel's."""
    ours, theirs = ([each.name for each in side] for side in (kernel, plain))
    order = [ours.index(name) for name in theirs] if set(ours) == set(theirs) else list(range(len(ours)))
    if [tuple(kernel[k].value.shape) for k in order] != [tuple(each.value.shape) for each in plain]:
        only = [name for name in ours if name not in theirs] or ours
        raise InvalidProblem(
            f"`against` does not have the same inputs as the function, which has {', '.join(only)}. Give a "
            "module whose parameters have the same names or order, or pass the parameters as arguments"
        )
    return order


def output_names(
    kernel: dict[str, Array], plain: dict[str, Array], auxiliary: Collection[str]
) -> dict[str, str]:
    """From the plain version's names to the kernel's. It may leave out the auxiliary outputs."""
    ours = [name for name in kernel if len(plain) == len(kernel) or name not in auxiliary]
    if len(plain) != len(ours):
        raise UnlikeValues(
            f"the function returns {len(kernel)} floating-point arrays, and `against` {len(plain)}"
        )
    names = dict(zip(plain, plain if set(plain) == set(ours) else ours, strict=True))
    for theirs, name in names.items():
        got, expected = tuple(kernel[name].shape), tuple(plain[theirs].shape)
        if got != expected:
            value = f"the value {name}".rstrip()
            raise UnlikeValues(f"{value} has shape {got}, but that of `against` has shape {expected}")
    return names
