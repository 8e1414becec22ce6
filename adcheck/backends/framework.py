"""What the adapters for torch, JAX and autograd share.

The checker sees one NumPy array for each differentiated leaf. An adapter turns those into its framework's
arrays (the primals), puts them in their places among the arguments, and supplies two products.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import replace

from adcheck.backends.arrays import Arrays, Rounding, Sample, Seeds, cotangent_name
from adcheck.backends.base import OWN_FIELDS_UNCHECKED, Backend, Context, Derivative, Function, Leaves
from adcheck.leaves import fresh_copy, is_subclassed, refuse_wrapped_units, unopened
from adcheck.options import Mode
from adcheck.precision import Precision
from adcheck.problem import Argument, InvalidProblem, Problem
from adcheck_engine import InvalidTangentError, MissingRuleError
from adcheck_engine.extend import is_differentiable
from adcheck_engine.structures import Path, leaves, map_leaves, path_name, path_text

Wide = Precision | None
Flat = Callable[[Leaves], Leaves]  # from a list of the framework's arrays to another
_MODES: dict[Mode, str] = {"reverse": "gradient", "forward": "jvp"}


class Framework(Backend):
    """`wide`, wherever it appears, is the precision that the checker has raised the inputs to, if it has."""

    differentiates_fields = False  # they are found here instead, in the framework's own structures
    arrays = Arrays()
    differentiates_cotangent = True
    _array_type: ClassVar[type | None] = None
    # What the framework says when a mode is not defined, and when a rule's result does not fit.
    lacks_mode: ClassVar[re.Pattern[str]]
    misfit: ClassVar[re.Pattern[str]] = re.compile("(?!)")

    def __init__(self, name: str, problem: Problem) -> None:
        # Constants are converted too, so every argument is passed in on each call.
        passed = [replace(each, differentiated=True) for each in problem.arguments]
        super().__init__(name, replace(problem, arguments=passed))
        del self.inputs  # they are made on first use, since `against` never brings them to the host
        self.derivatives = [name for mode, name in _MODES.items() if problem.has_mode(mode)]
        self.only_forward = not problem.has_mode("reverse")
        written = {each.name: each for each in problem.arguments}
        self._call_function, self._call_reference = self.bare_function, self.reference
        has_reference = callable(problem.reference)
        own = Argument(name="self", value=problem.function, differentiated=not has_reference)
        self.parts = [own, *(written[each.name] for each in self.arguments)]
        self._leaves_of = [self._leaves(part.value) for part in self.parts]
        self._prepare()
        if has_reference and any(self._is_input(leaf, own) for _, leaf in self._leaves_of[0]):
            self.notes.append(OWN_FIELDS_UNCHECKED)
        self._choose_inputs()
        self._paths: list[Path] = []  # of the floating-point outputs, in the latest call
        self.function = self.reference = lambda *values: self._evaluate(values, self._apply)
        if has_reference:
            self.reference = lambda *values: self._evaluate(
                values, lambda arguments: self._call_reference(*arguments[1:])
            )

    def _choose_inputs(self) -> None:
        self._named: list[Argument] = []  # with the user's own leaves as their values
        self._slots: list[int | None] = []  # for each leaf, the input that it is
        self._is_leaf = []
        shared: dict[int | None, int] = {}
        for part, found in zip(self.parts, self._leaves_of, strict=True):
            self._is_leaf.append(len(found) == 1 and found[0][1] is part.value)
            for path, leaf in found:
                if not (part.differentiated and self._is_input(leaf, part)):
                    self._slots.append(None)
                    continue
                identity = self._identity(leaf)
                if identity is None or identity not in shared:
                    shared[identity], name = len(self._named), part.name + self._path_text(path)
                    self._refuse_if_subclassed(name, leaf)
                    structure = part.structure if np.ndim(leaf) > 1 or not path else None
                    name = self._input_name(name, leaf)
                    self._named.append(
                        Argument(name=name, value=leaf, bounds=part.bounds, structure=structure)
                    )
                self._slots.append(shared[identity])
            if part.differentiated:
                refuse_wrapped_units(part.name, part.value)
            if not part.is_stated_constant:
                others = [(path, leaf) for path, leaf in found if not self._is_float(leaf)]
                self._leave_out(unopened(part.name, others))
        self.names = [each.name for each in self._named]
        self.originals = [each.value for each in self._named]

    @functools.cached_property
    def inputs(self) -> list[Argument]:  # type: ignore[override]
        return [replace(each, value=self._as_input(each.value)) for each in self._named]

    def _review_arguments(self) -> None:
        """`_choose_inputs` does it, since only the adapter can open its framework's structures."""

    # For callers outside the checker. `values` has one NumPy array for each of `inputs`.

    def native_arguments(self, values: Sequence[Any]) -> list[Any]:
        """One fresh value in the framework's own types for each of `parts`. The first is the function."""
        wide = self._widening_of(values)
        with self.context(wide):
            return self._assemble(self._primals(values), wide)

    def call(self, arguments: Sequence[Any]) -> Any:
        """What the user's function returns for `native_arguments`, as it is."""
        with self.context():
            return self._apply(arguments)

    def context(self, wide: Wide = None, backward: bool = False) -> Context:
        """The settings under which the user's code runs. They are undone afterwards."""
        return contextlib.nullcontext()

    def to_numpy(self, value: Any) -> Any:
        return map_leaves(self._to_numpy, value)

    def from_numpy(self, value: Any) -> Any:
        """Floating-point arrays go to the device of the first input. Use it inside `context`."""

        def native(leaf: Any) -> Any:
            is_array = isinstance(leaf, np.ndarray | np.generic) and is_differentiable(leaf)
            is_plain = is_array and not is_subclassed(leaf)
            return self._from_numpy(np.asarray(leaf), self.originals[0]) if is_plain else leaf

        return map_leaves(native, value)

    # For `against`, which stays in the framework's own arrays.

    def native_inputs(self) -> list[Argument]:
        with self.context():
            return [replace(each, value=self._as_primal(each.value)) for each in self._named]

    def sample(
        self, derivative: str, primals: Leaves, seeds: Seeds, wide: Wide, rounding: Rounding | None = None
    ) -> Sample:
        """A Hessian is the derivative of the backward, in the inputs and in its cotangents."""
        function, inputs = self._flat_function(wide), dict(zip(self.names, primals, strict=True))

        def by_name(outputs: Leaves) -> dict[str, Any]:
            return dict(zip(map(path_name, self._paths), map(self._detached, outputs), strict=True))

        if derivative == "jvp":
            self._refuse_missing_jvp()
            tangents = seeds("tangent", inputs)
            with self.context(wide), self._translating_errors():
                outputs, pushed = self._jvp(function, primals, tangents)
            return Sample(by_name(outputs), by_name(pushed))
        with self.context(wide), self._translating_errors(reverse=True):
            outputs, pull = self._sample_reverse(function, primals, rounding)
        values = by_name(outputs)
        sent = seeds("cotangent", values)
        if derivative == "hessian":
            count = len(primals)
            with self.context(wide), self._translating_errors():
                _, pull = self._vjp(
                    lambda both: self._vjp(function, both[:count], nested=True)[1](both[count:]),
                    [*primals, *sent],
                )
            sent = seeds("tangent", inputs)
            inputs |= dict.fromkeys(map(cotangent_name, values))
        with self.context(wide, backward=True), self._translating_errors(reverse=True):
            return Sample(values, dict(zip(inputs, map(self._detached, pull(sent)), strict=True)))

    # For the checker.

    def linearize(self, derivative: str, values: Sequence[Any], output: Any) -> Derivative:
        wide = self._widening_of(values)
        function = self._flat_function(wide)
        if derivative == "jvp":
            return self._forward(function, values, wide)
        if derivative == "cotangent":
            return self._through_cotangent(function, values, wide)
        pull, outputs = self._reverse(function, lambda: self._primals(values), wide)
        return Derivative(pull=pull, value=self._value(outputs))

    def linearize_again(self, derivative: str, values: Sequence[Any], seeds: Sequence[Leaves]) -> Derivative:
        wide = self._widening_of(values)
        function = self._flat_function(wide)

        def pushes(primals: Leaves) -> Leaves:
            each = (self._jvp(function, primals, self._seeds(seed, primals))[1] for seed in seeds)
            return [part for tangents in each for part in tangents]

        def gradient(primals: Leaves) -> Leaves:
            outputs, pull = self._vjp(function, primals, nested=True)
            return pull(self._seeds(seeds[0], outputs))

        if self.only_forward:
            return Derivative(push=self._forward(pushes, values, wide, with_value=False).push)
        return Derivative(pull=self._reverse(gradient, lambda: self._primals(values), wide)[0])

    def _reverse(self, function: Flat, primals: Callable[[], Leaves], wide: Wide) -> tuple[Flat, Leaves]:
        with self.context(wide), self._translating_errors(reverse=True):
            outputs, native_pull = self._vjp(function, primals())

        def pull(cotangents: Leaves) -> Leaves:
            with self.context(wide, backward=True), self._translating_errors(reverse=True):
                return self._arrays(native_pull(self._seeds(cotangents, outputs)))

        return pull, outputs

    def _forward(
        self, function: Flat, values: Sequence[Any], wide: Wide, with_value: bool = True
    ) -> Derivative:
        def run(tangents: Leaves) -> tuple[Leaves, Leaves]:
            with self.context(wide), self._translating_errors():
                primals = self._primals(values)
                return self._jvp(function, primals, self._seeds(tangents, primals))

        value = self._value(run([None] * len(values))[0]) if with_value else None
        return Derivative(push=lambda tangents: self._arrays(run(tangents)[1]), value=value)

    def _through_cotangent(self, function: Flat, values: Sequence[Any], wide: Wide) -> Derivative:
        """A backward is linear in its cotangent, so its own backward is the Jacobian again."""
        with self.context(wide):
            outputs, pull = self._vjp(function, self._primals(values), nested=True)
        value = self._value(outputs)
        cotangents = [np.full(np.shape(output), 1.5) for output in outputs]
        push, _ = self._reverse(pull, lambda: self._seeds(cotangents, outputs), wide)
        return Derivative(push=push, value=value)

    @contextlib.contextmanager
    def _translating_errors(self, reverse: bool = False) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            said = f"{type(error).__name__}: {error}"
            if self.lacks_mode.search(said):
                self.only_forward |= reverse
                raise MissingRuleError(str(error).strip().partition("\n")[0]) from None
            if self.misfit.search(said):
                raise InvalidTangentError(str(error)) from None
            raise

    def _widening_of(self, values: Sequence[Any]) -> Wide:
        return "float64" if any(values[k].itemsize > size for k, size in self._narrow_inputs) else None

    @functools.cached_property
    def _narrow_inputs(self) -> list[tuple[int, int]]:
        """Their positions and item sizes."""
        arrays = enumerate(each.value for each in self.inputs)
        return [(k, array.itemsize) for k, array in arrays if np.finfo(array.dtype).bits < 64]

    def _assemble(self, primals: Leaves, wide: Wide) -> list[Any]:
        slots, made = iter(self._slots), {}

        def renew(leaf: Any) -> Any:
            slot = next(slots)
            key = (slot, self._identity(leaf))
            if key == (None, None) or key not in made:
                made[key] = self._constant(leaf, wide) if slot is None else self._dressed(primals[slot], leaf)
            return made[key]

        return [
            renew(part.value) if is_leaf else self._map(renew, part.value, wide)
            for part, is_leaf in zip(self.parts, self._is_leaf, strict=True)
        ]

    def _apply(self, arguments: Sequence[Any]) -> Any:
        function = arguments[0]
        call = self._call_function if function is self.problem.function else self._of_inputs(function)
        self.on_call()
        return call(*arguments[1:])

    def _evaluate(self, values: Sequence[Any], apply: Callable[[list[Any]], Any]) -> Any:
        wide = self._widening_of(values)
        with self.context(wide):
            returned = apply(self._assemble(self._primals(values), wide))
            if type(returned) is self._array_type:
                return self._to_numpy(returned)
            found = self._outputs(returned)
            return _nested([path for path, _ in found], self._arrays([leaf for _, leaf in found]))

    def _flat_function(self, wide: Wide) -> Flat:
        def function(primals: Leaves) -> Leaves:
            returned = self._outputs(self._apply(self._assemble(primals, wide)))
            found = [(path, leaf) for path, leaf in returned if self._is_float(leaf)]
            self._paths = [path for path, _ in found]
            if self.problem.against is not None and len(found) < len(returned):
                whole = (
                    path for path, leaf in returned if hasattr(leaf, "dtype") and path not in self._paths
                )
                self._leave_out([uncompared(path_name(path)) for path in whole])
            return [self._as_output(leaf) for _, leaf in found]

        return function

    def _value(self, outputs: Leaves) -> Any:
        return _nested(self._paths, self._arrays(outputs)) if outputs else None

    def _arrays(self, natives: Leaves) -> Leaves:
        return [self._to_numpy(each) for each in natives]

    def _primals(self, values: Sequence[Any]) -> Leaves:
        return [self._from_numpy(value, leaf) for value, leaf in zip(values, self.originals, strict=True)]

    def _seeds(self, arrays: Leaves, likes: Leaves) -> Leaves:
        # A function that returned only integers has no outputs here, though the checker has seeds for it.
        return [
            self._seed(np.zeros(np.shape(like)) if array is None else array, like)
            for array, like in zip(arrays, likes, strict=bool(likes))
        ]

    # What an adapter may change. The defaults suit a framework whose arrays are NumPy's.

    def _prepare(self) -> None:
        """Looks over all the arguments' leaves, before any is chosen as an input."""

    def _leaves(self, value: Any) -> list[tuple[Path, Any]]:
        return leaves(value)

    def _map(self, function: Function, value: Any, wide: Wide) -> Any:
        """A copy with `function` applied to each of `_leaves`, in order."""
        return map_leaves(function, value)

    def _outputs(self, returned: Any) -> list[tuple[Path, Any]]:
        return self._leaves(returned)

    def _identity(self, leaf: Any) -> int | None:
        """Leaves that share one are one object to the function, and one input to the checker."""
        return None

    def _path_text(self, path: Path) -> str:
        return path_text(path)

    def _is_float(self, leaf: Any) -> bool:
        return is_differentiable(leaf)

    def _is_input(self, leaf: Any, part: Argument) -> bool:
        return self._is_float(leaf)

    def _input_name(self, name: str, leaf: Any) -> str:
        """Refuses an input that cannot be checked."""
        return name

    def _as_input(self, leaf: Any) -> np.ndarray:
        return np.asarray(self._to_numpy(leaf))

    def _as_primal(self, leaf: Any) -> Any:
        """`_as_input`, as the framework's array."""
        return self._from_numpy(self._as_input(leaf), leaf)

    def _sample_reverse(
        self, function: Flat, primals: Leaves, rounding: Rounding | None
    ) -> tuple[Leaves, Flat]:
        """`_vjp`. With `rounding`, it rounds what the forward saves for the backward, where it can."""
        return self._vjp(function, primals)

    def _refuse_missing_jvp(self) -> None:
        """If that is known without running anything."""

    def _detached(self, array: Any) -> Any:
        return array

    def _as_output(self, leaf: Any) -> Any:
        return leaf

    def _dressed(self, primal: Any, original: Any) -> Any:
        """The primal in the form that the user's value has."""
        return primal

    def _constant(self, leaf: Any, wide: Wide) -> Any:
        return fresh_copy(leaf)

    def _to_numpy(self, leaf: Any) -> Any:
        """What is not one of the framework's arrays is returned as it is."""
        return leaf

    # What an adapter must supply. Cotangents follow PyTorch's complex convention.

    def _from_numpy(self, value: np.ndarray, original: Any) -> Any:
        raise NotImplementedError

    def _seed(self, array: Any, like: Any) -> Any:
        """A tangent or a cotangent for `like`."""
        raise NotImplementedError

    def _vjp(self, function: Flat, primals: Leaves, nested: bool = False) -> tuple[Leaves, Flat]:
        """The outputs and their pullback. With `nested`, the pullback is to be differentiated in turn."""
        raise NotImplementedError

    def _jvp(self, function: Flat, primals: Leaves, tangents: Leaves) -> tuple[Leaves, Leaves]:
        raise NotImplementedError


def too_coarse(name: str, dtype: str) -> InvalidProblem:
    return InvalidProblem(
        f"{name} is {dtype}, which adcheck does not support. Check a function that takes and returns a "
        "wider type and casts inside, or give the array in `constants`"
    )


def uncompared(output: str) -> str:
    return f"output {output} is not compared with `against`, since rounding may change an index or a count"


def _nested(paths: Sequence[Path], values: Leaves) -> Any:
    """Dicts within dicts, whose leaves have these paths."""
    if list(paths) == [()]:
        return values[0]
    root: dict[Any, Any] = {}
    for path, value in zip(paths, values, strict=True):
        node = root
        for key in path[:-1]:
            node = node.setdefault(key, {})
        node[path[-1]] = value
    return root
