"""A scenario for a check that was made from Python: the source of its functions, and of all that they use."""

import ast
import functools
import inspect
import os
import sys
import textwrap
from collections import ChainMap
from collections.abc import Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

from adcheck.checking.scene import Scene
from adcheck.explaining import draft
from adcheck.explaining.arrays import is_array, is_tensor, to_numpy
from adcheck.explaining.expressions import CannotWrite, Writer, array_text
from adcheck.explaining.mending.state import is_library
from adcheck.explaining.rebuilding import rebuilt
from adcheck.explaining.tables import is_table
from adcheck.leaves import is_plain_numbers, is_subclassed
from adcheck.options import keys_of
from adcheck_engine import extend
from adcheck_engine.extend import installed_path, registry

_PROVIDED = {"np": "numpy", "adcheck": "adcheck"}  # to every scenario's code


def _is_installed(value: Any) -> bool:
    module = getattr(value, "__module__", None) or type(value).__module__
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_a_package_elsewhere = "." in module and not file.startswith(os.path.join(os.getcwd(), ""))
    is_a_package_elsewhere &= "<locals>" not in value.__qualname__  # which no import could reach
    return bool(installed_path(file)) or is_a_package_elsewhere or is_library(module.partition(".")[0])


class SourceWriter(Writer):
    """Copies the definitions that the user wrote, and imports those of installed packages."""

    def __init__(self) -> None:
        super().__init__({name: sys.modules[module] for name, module in _PROVIDED.items()})
        self._copied: dict[int, str] = {}

    def name(self, target: Any) -> str:
        if id(target) in self._copied:
            return self._copied[id(target)]
        if isinstance(target, MethodType):
            return f"{self.text(target.__self__)}.{target.__name__}"
        if isinstance(target, functools.partial):
            self.bind("functools", functools)
            keywords = (f"{key}={self.text(each)}" for key, each in target.keywords.items())
            return (
                f"functools.partial({', '.join([*map(self.text, (target.func, *target.args)), *keywords])})"
            )
        if isinstance(target, ModuleType):
            return self.bind(target.__name__.replace(".", "_"), target)
        inner = target if isinstance(target, type) else inspect.unwrap(getattr(target, "fun", target))
        if isinstance(inner, type | FunctionType) and not _is_installed(inner):
            return self._copy(target, inner)
        return super().name(target)

    def literal(self, leaf: Any) -> str:
        if not is_array(leaf) or is_plain_numbers(leaf) or is_subclassed(leaf) or is_table(leaf):
            return super().literal(leaf)
        if (numbers := to_numpy(leaf)) is None:
            raise CannotWrite(f"a {type(leaf).__name__} cannot be written out")
        if is_tensor(leaf):
            self.bind("torch", sys.modules["torch"])
            return f"torch.tensor({array_text(numbers)}, dtype={leaf.dtype})"
        return f"{self.name(leaf.__array_namespace__())}.asarray({array_text(numbers)})"

    def _reserve(self, name: str, value: Any) -> bool:
        """Whether the name still has to be defined."""
        if name not in self.namespace:
            self.namespace[name] = value
            return True
        if self.namespace[name] is not value:
            raise CannotWrite(f"two different things are called {name}")
        return False

    def bind(self, name: str, value: Any) -> str:
        if self._reserve(name, value):
            if isinstance(value, ModuleType):
                alias = "" if name == value.__name__ else f" as {name}"
                self.preamble[f"import {value.__name__}{alias}\n"] = None
            else:
                # Until it is written, the name must not stand for itself.
                del self.namespace[name]
                text = self.text(value)
                self.namespace[name] = value
                self.preamble.update({f"{name} = {text}\n": None} if text != name else {})
        return name

    def _copy(self, target: Any, inner: Any) -> str:
        """`inner` is the function or the class that `target` is, or that it wraps."""
        tree, source = _source_of(inner)
        is_lambda = isinstance(tree, ast.Lambda)
        owner = inner.__qualname__.rpartition(".")[0]
        if owner and not owner.endswith("<locals>"):  # a method
            return f"{self.name(_variables(inner).get(owner))}.{inner.__name__}"
        is_decorated = bool(getattr(tree, "decorator_list", None))
        if target is not inner and not is_decorated:
            return self._wrapped(target, inner)
        if not is_lambda:
            self._reserve(inner.__name__, target)
            self._copied[id(target)] = inner.__name__
        variables = _variables(inner)
        if made := rebuilt(inner, tree, variables, self.text, lambda each: _source_of(each)[0]):
            tree, source = made, ast.unparse(made)
        for name in _names_read(tree):
            if name in variables and name != inner.__name__:
                self.bind(name, variables[name])
        if is_lambda:
            return f"({source})"
        self.preamble[source] = None
        self._add_rules(target, inner.__name__)
        return inner.__name__

    def _wrapped(self, target: Any, inner: Any) -> str:
        """For `g = decorator(f)`. A wrapper that has no rule, such as `jit`, is left out."""
        decorator = ""
        if target in registry.rules:
            decorator = "adcheck.primitive"
        elif hasattr(target, "nondiff_argnums"):
            decorator = f"{self.bind('jax', sys.modules['jax'])}.{type(target).__name__}"
        if not decorator:
            return self.name(inner)
        name = self._copied[id(target)] = f"with_rule_{len(self._copied)}"
        static = (
            f", nondiff_argnums={target.nondiff_argnums}" if getattr(target, "nondiff_argnums", ()) else ""
        )
        self.preamble[f"{name} = {decorator}({self.name(inner)}{static})\n"] = None
        self._add_rules(target, name)
        return name

    def _add_rules(self, target: Any, name: str) -> None:
        """A rule is found through its function, which does not name it."""
        if isinstance(target, type):
            for attribute, member in vars(target).items():
                if isinstance(member, FunctionType):
                    self._add_rules(member, f"{name}.{attribute}")
        for mode, rule in registry.rules.get(target, {}).items():
            self._register(f"adcheck.{mode[0]}rule({name})", rule)
        if getattr(target, "bwd", None):
            self._register(f"{name}.defvjp", target.fwd, target.bwd)
        elif hasattr(target, "defjvp") and target.jvp:
            self._register(f"{name}.defjvp", target.jvp)

    def _register(self, registrar: str, *rules: Any) -> None:
        names = ", ".join(map(self.name, rules))
        if not any(f"@{registrar}\n" in each for each in self.preamble):
            self.preamble[f"{registrar}({names})\n"] = None


def _source_of(definition: Any) -> tuple[Any, str]:
    try:
        if definition.__name__ == "<lambda>":
            tree = extend.definition_of(definition.__code__)
            return tree, ast.unparse(tree)
        source = textwrap.dedent(inspect.getsource(definition))
        return ast.parse(source).body[0], source
    except (OSError, TypeError, SyntaxError, extend.Untransformable):
        raise CannotWrite(f"the source of {definition.__name__} is not at hand") from None


def _variables(definition: Any) -> Mapping[str, Any]:
    """What the names in a function or a class stand for."""
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    unwrapped = (
        inspect.unwrap(getattr(each, "fget", each))
        for each in members
        if callable(getattr(each, "fget", each)) or isinstance(each, classmethod)
    )
    functions = [each for each in unwrapped if isinstance(each, FunctionType)]
    closed = {
        name: value for each in functions for name, value in inspect.getclosurevars(each).nonlocals.items()
    }
    closed.pop("__class__", None)
    module = functions[0].__globals__ if functions else vars(sys.modules[definition.__module__])
    # A decorator or a base class of a nested definition may be a local of a function that has returned.
    imported: dict[str, Any] = {
        name: sys.modules[name] for name in ("jax", "torch", "functools") if name in sys.modules
    }
    return ChainMap(closed, module, imported)


def _names_read(tree: ast.AST) -> list[str]:
    nodes = list(ast.walk(tree))
    names = [each for each in nodes if isinstance(each, ast.Name)]
    own = {each.arg for each in nodes if isinstance(each, ast.arg)}
    own |= {each.id for each in names if isinstance(each.ctx, ast.Store)}
    own -= {name for each in nodes if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names}
    defaults = [part for each in nodes if isinstance(each, ast.arguments) for part in each.defaults]
    read = [each.id for part in defaults for each in ast.walk(part) if isinstance(each, ast.Name)]
    return list(dict.fromkeys([*read, *(each.id for each in names if each.id not in own)]))


def whole(scene: Scene) -> draft.Draft:
    problem, writer = scene.problem, SourceWriter()
    found = draft.Draft(scene.check, [], {})
    functions = (
        {"function": problem.function}
        | draft.claims(problem, scene.check)
        | problem.given(keys_of("function"))
    )
    found.keys = {
        key: each if isinstance(each, str) else writer.text(each) for key, each in functions.items()
    }
    for argument in problem.arguments:
        found.add(argument, draft.written_value(argument.value, writer))
    found.keys["arguments"] = [each.name for each in problem.arguments if not each.by_name]
    return draft.completed(found, problem, scene, writer)
