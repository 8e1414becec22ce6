"""What edited code may call. Notices when it is about to write a file, start a program or use the network."""

import functools
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType
from typing import Any

from adcheck_engine.extend import installed_path, original_of

Stack = list[tuple[CodeType, int]]  # with the line that each has reached
Effect = tuple[str, tuple[Any, ...]]  # an audit event, with its arguments

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
# Python's audit events. `shutil`, `pathlib` and `tempfile` end in these too.
_EVENTS = frozenset(
    {"open", "subprocess.Popen", "socket.connect", "socket.sendto", "socket.bind", "sqlite3.connect"}
    | {f"os.{each}" for each in ("system", "exec", "spawn", "posix_spawn", "fork", "forkpty", "startfile")}
    | {f"os.{each}" for each in ("remove", "rename", "rmdir", "mkdir", "link", "symlink", "truncate")}
    | {f"os.{each}" for each in ("chmod", "chown", "utime", "kill", "killpg")}
    | {"shutil.rmtree", "tempfile.mkstemp", "tempfile.mkdtemp"}
)

# What edited code may call, beside the Python functions of its own author. Anything else may hold a file, a
# database or a connection that is open already, and so write with no audit event.
_NUMERIC = "numpy scipy torch jax jaxlib autograd numba triton einops opt_einsum ml_dtypes pandas"
_STANDARD = """abc array bisect builtins cmath collections collections_abc contextlib contextvars copy copyreg
    dataclasses decimal enum fractions functools heapq importlib frozen_importlib frozen_importlib_external
    inspect itertools math numbers operator random re statistics string sys thread threading time types typing
    warnings weakref weakrefset"""
_MAY_RUN = frozenset(f"{_NUMERIC} {_STANDARD} adcheck adcheck_engine".split())
# Of the modules that can write too, the functions that only read a setting.
_READERS = re.compile(
    r"os\.(getenv|_Environ\.__getitem__)|(json|tomllib\._parser)\.loads?|codecs\.\w*IncrementalDecoder\.\w+|"
    r"configparser\.\w+\.(get\w*|__getitem__)"
)
_STANDARD_FILES = (os.path.dirname(os.__file__), "<frozen")

_listeners: list[Callable[[Stack, Effect], None]] = []


def may_run(module: str, function: str = "") -> bool:
    is_a_reader = _READERS.fullmatch(f"{module}.{function}") is not None
    return is_a_reader or module.partition(".")[0].lstrip("_") in _MAY_RUN


def is_authored(module: str, file: str) -> bool:
    """Whether Python code is the user's own, and neither installed nor Python's."""
    return not installed_path(file) and (module == "__main__" or not file.startswith(_STANDARD_FILES))


def is_own(function: Any) -> bool:
    module, file = str(getattr(function, "__module__", "")), function.__code__.co_filename
    return not may_run(module) and is_authored(module, file)


def overseen(function: Callable[..., Any], vet: Callable[[Any, list[Any]], None]) -> Callable[..., Any]:
    """While it runs, `vet` gets what the user's code calls. Of Python code, it gets only the arguments."""

    def is_the_users(frame: FrameType | None) -> bool:
        module = str(frame and frame.f_globals.get("__name__"))
        return frame is not None and not may_run(module) and is_authored(module, frame.f_code.co_filename)

    def on_event(frame: FrameType, event: str, callee: Any) -> None:
        if event == "c_call" and is_the_users(frame):
            vet(callee, [])
        elif event == "call" and is_the_users(frame.f_back) and "importlib" not in frame.f_code.co_filename:
            values = list(frame.f_locals.values())
            vet(None, [*values, *(item for each in values if type(each) is tuple for item in each)])

    def call(*args: Any, **keywords: Any) -> Any:
        profiler = sys.getprofile()
        sys.setprofile(on_event)
        try:
            return function(*args, **keywords)
        finally:
            sys.setprofile(profiler)

    return call


def stranger(callee: Any) -> str:
    """The package that a callable is from, unless edited code may call it."""
    while isinstance(callee, functools.partial | MethodType):
        callee = callee.func if isinstance(callee, functools.partial) else callee.__func__
    owner = callee.__self__ if isinstance(callee, BuiltinFunctionType) else None
    if isinstance(owner, io.IOBase):
        return (
            "io"
            if callee.__name__.startswith(("write", "trunc")) and not isinstance(owner, io.StringIO)
            else ""
        )
    if isinstance(callee, FunctionType):
        module, file = str(callee.__globals__.get("__name__")), callee.__code__.co_filename
        is_known = may_run(module, callee.__qualname__) or is_authored(module, file)
        return "" if is_known else module.partition(".")[0]
    if isinstance(callee, BuiltinFunctionType) and callee.__module__:
        module = "builtins" if callee is open else callee.__module__  # the audit hook watches `open`
    else:
        holder = callee if owner is None else owner
        cls = holder if isinstance(holder, type) else type(holder)
        # A method belongs to the class that defines it, which the user's own may derive from.
        name = "__call__" if owner is None else callee.__name__
        cls = next((each for each in cls.__mro__ if name in vars(each)), cls)
        module = str(cls.__module__)
        if isinstance(method := vars(cls).get(name), FunctionType):
            return stranger(method)
        if isinstance(callee, type) and module.lstrip("_") not in sys.stdlib_module_names:
            file = str(getattr(sys.modules.get(module), "__file__", ""))
            if is_authored(module, file) and not file.endswith(tuple(EXTENSION_SUFFIXES)):
                return ""
        elif owner is None and not may_run(module):
            module = str(getattr(callee, "__module__", None) or module)  # as a Cython function has
    return "" if may_run(module) else module.partition(".")[0].strip("_")


def stack_from(frame: FrameType | None) -> Stack:
    """Innermost first. While the engine traces, a frame runs a copy of the code that was written."""
    frames = []
    while frame:
        frames.append((original_of(frame.f_code), frame.f_lineno))
        frame = frame.f_back
    return frames


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if _listeners and event in _EVENTS and (event != "open" or args[2] & _WRITING):
        frames = stack_from(sys._getframe(1))
        # An import may write a module's bytecode.
        if not frames[0][0].co_filename.startswith("<frozen importlib"):
            _listeners[-1](frames, (event, args))


@functools.cache
def _install() -> None:
    """An audit hook cannot be removed, so there is only ever one."""
    sys.addaudithook(_audit)


@contextmanager
def listening(listener: Callable[[Stack, Effect], None]) -> Iterator[None]:
    """`listener` gets each effect and its stack before it happens. By raising, it prevents the effect."""
    _install()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
