"""The numbers that lie outside the value and the derivative which a check compares."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from adcheck.backends.framework import Framework
from adcheck.baseline.claims import take_a_product
from adcheck.baseline.derivatives import watched_rtol
from adcheck.baseline.forms import tuples_in, types_of
from adcheck.baseline.integers import Integers, integer_readings, integers_among, integers_in, texts_among
from adcheck.baseline.nudging import rounding_noise
from adcheck.baseline.ordering import Order
from adcheck.baseline.readings import Precision, readings_of
from adcheck.baseline.sparse import beside_sparse, folded, is_sparse
from adcheck.checking.layout import Layout
from adcheck.checking.subject import FirstOrder
from adcheck.contents import contents
from adcheck.differences.vectors import Vector
from adcheck.fingerprint import Fingerprint, Readings
from adcheck.problem import Argument
from adcheck_engine import InvalidTangentError
from adcheck_engine.structures import is_structure, leaves, path_name

_Named = dict[str, Any]


def _sparse_in(value: Any) -> _Named:
    return {path_name(path): folded(part) for path, part in beside_sparse(value) if is_sparse(part)}


def _integers_beside_sparse(value: Any) -> Integers:
    return integers_among(
        (path_name(path), part) for path, part in beside_sparse(value) if not is_sparse(part)
    )


class Extras:
    def __init__(self, first: FirstOrder, order: Order) -> None:
        self._first, self._backend, self._order = first, first.backend, order

    def add_outputs(self, found: Fingerprint, earlier: Integers, unit: float) -> None:
        """`earlier` is what the check got."""
        first, backend = self._first, self._backend
        dtypes = {block.name: block.dtype for block in first.output.layout.blocks}
        found.tuples = self._tuples()
        if isinstance(backend, Framework) and (marked := backend.auxiliary):

            def auxiliary(point: Vector) -> _Named:
                returned = backend.to_numpy(backend.call(backend.native_arguments(first.values(point))))
                named = ((path_name(path), leaf) for path, leaf in leaves(returned))
                return {name: leaf for name, leaf in named if name in marked}

            found.auxiliary = self._floats("auxiliary", auxiliary)
            dtypes |= {name: np.asarray(each).dtype for name, each in auxiliary(first.inputs.point).items()}
        if is_structure(first.output.example) and _sparse_in(first.output.example):
            found.sparse = self._floats("sparse", lambda at: _sparse_in(self._call(at)))
            found.former = Fingerprint()
            Extras(first, self._order.anew())._add_integers(found.former, integers_in, earlier, dtypes, unit)
            kept = _integers_beside_sparse(first.output.example)
            earlier = {name: each for name, each in earlier.items() if name in kept}
            self._add_integers(found, _integers_beside_sparse, earlier, dtypes, unit)
        else:
            self._add_integers(found, integers_in, earlier, dtypes, unit)
        held = self._contents(first.output.example)
        if texts := self._texts(first.output.example, held):

            def texts_at(point: Vector) -> Integers:
                value = self._call(point)
                return self._texts(value, self._contents(value))

            found.texts = self._whole("texts", texts, {}, texts_at, unit)
        if held:

            def again(point: Vector) -> _Named:
                return self._contents(self._call(point))

            found.objects = self._floats("objects", again)
            if whole := integers_among(held.items()):
                found.choices = self._whole(
                    "choices", whole, {}, lambda at: integers_among(again(at).items()), unit
                )

    def misfit(self, derivative: str) -> Readings:
        """What a derivative of the wrong form returns, as it is."""
        first = self._first

        def returned(point: Vector) -> _Named:
            try:
                take_a_product(first, derivative, point)
            except InvalidTangentError as error:
                claim = first.backend.latest_claim
                return {"": error.given if claim is None else claim}
            return {}

        return self._floats("", returned)

    def _add_integers(
        self,
        found: Fingerprint,
        read: Callable[[Any], Integers],
        earlier: Integers,
        dtypes: _Named,
        unit: float,
    ) -> None:
        """With the types of all the outputs. `dtypes` are those of the others."""
        if whole := read(self._first.output.example):
            dtypes = dtypes | {name: each.dtype for name, each in whole.items()}
            found.integers = self._whole("integers", whole, earlier, lambda at: read(self._call(at)), unit)
        found.types = types_of(dtypes)

    @staticmethod
    def _texts(value: Any, held: _Named) -> Integers:
        own = ((path_name(path), leaf) for path, leaf in leaves(value) if isinstance(leaf, str))
        return texts_among([*own, *held.items()])

    def _tuples(self) -> list[str]:
        backend, value = self._backend, self._first.output.example
        # A framework's value comes as dicts, so only a call of its own shows which names are of tuples.
        if isinstance(backend, Framework) and any(
            isinstance(key, str) for path, _ in leaves(value) for key in path
        ):
            value = backend.call(backend.native_arguments(self._first.values()))
        return tuples_in(value)

    def _call(self, point: Vector) -> Any:
        return self._backend.function(*self._first.values(point))

    def _contents(self, value: Any) -> _Named:
        found, backend = {}, self._backend
        for name, leaf in contents(value).items():
            with suppress(Exception):  # NumPy has no form for a sparse tensor or a random key
                found[name] = backend.to_numpy(leaf) if isinstance(backend, Framework) else leaf
        return found

    def _whole(
        self, kind: str, found: Integers, earlier: Integers, at: Callable[[Vector], Integers], unit: float
    ) -> Readings:
        places = {name: k for k, name in enumerate(self._order.of(kind, list(found)))}

        def arranged(integers: Integers) -> Integers:
            return dict(sorted(integers.items(), key=lambda item: places.get(item[0], len(places))))

        return integer_readings(
            arranged(found),
            arranged(earlier or found),
            lambda point: arranged(at(point)),
            self._first.inputs,
            unit,
        )

    def _floats(self, kind: str, at: Callable[[Vector], _Named]) -> Readings:
        first = self._first

        def laid_out(point: Vector, order: Order) -> Layout:
            named = [Argument(name=name, value=leaf) for name, leaf in at(point).items()]
            return order.arrange(kind, Layout(named, steppable_only=False))

        order = self._order if kind else Order({})
        found = laid_out(first.inputs.point, order)
        if not found.size:
            return {}
        epsilon = max(first.coarsest, found.epsilon)

        def again(point: Vector, _: float) -> np.ndarray:
            return laid_out(point, Order(order.names)).point

        noise = rounding_noise(found.point, again, first.inputs, epsilon)
        rtol = watched_rtol(first, epsilon, [block.dtype for block in found.blocks])
        return readings_of(
            found.point, noise, Precision.held_to(rtol, 0.0, epsilon), lambda k: str(found.place(k))
        )
