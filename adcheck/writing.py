"""Every file that adcheck writes is replaced in one step or left as it was, and keeps its kind."""

import errno
import json
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

Kind = Literal["baseline", "JSON report", "JUnit report", "HTML report", "HTML explanation", "scenario"]

_PAGE = rb"(?s)<!DOCTYPE html>.*default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
# How each kind starts, in every release. A file that was cut short is still known by that.
_STARTS: dict[Kind, bytes] = {
    "baseline": rb'\{"format": \d+, "scenarios"',
    "JSON report": rb'\{"format": \d+, "invalid"',
    "JUnit report": rb'<\?xml[^>]*>\s*<testsuites name="adcheck"',
    "HTML report": _PAGE + rb".*?<title>adcheck: ",
    "HTML explanation": _PAGE,
}
_START_BYTES = 1024
_LOCK = rb"\d+\r?\n[^\n]*\n(\S*\r?\n)*"  # filelock notes its process and host, if anything
_LOCK_SECONDS = 60  # the lock is held only to read and write the file, never while scenarios run


class UnwritableFile(Exception):
    """Nothing was written, and whatever was there is as it was."""


def require_writable(path: str, kind: Kind) -> None:
    """Raises what `write_file` would, so that no run is made in vain."""
    with _naming_the_cause(path):
        if not _is_stream(path):
            _refuse_to_lose(path, kind)
            if kind == "baseline":
                _lock_of(path)
            part = _part_of(path)
            part = next(filter(Path.exists, part.parents)) / part.name  # a refused run leaves no folder
            part.touch()  # permissions do not tell of a read-only disk
            part.unlink()


def write_file(path: str, content: str | bytes, kind: Kind, *, replace: bool = True) -> None:
    """A scenario may hold anything, so only `replace=False` protects one. A link stays a link."""
    from boltons.fileutils import atomic_save

    data = content if isinstance(content, bytes) else content.encode(errors="backslashreplace")
    with _naming_the_cause(path):
        if _is_stream(path):
            with open(path, "ab") as stream:
                stream.write(data)
            return
        _refuse_to_lose(path, kind)
        part = _part_of(path)
        part.parent.mkdir(parents=True, exist_ok=True)
        try:
            with atomic_save(os.path.realpath(path), part_file=part.name, overwrite=replace) as stream:
                stream.write(data)
        finally:
            part.unlink(missing_ok=True)  # `atomic_save` leaves it if the disk fills up on closing


def append_to(path: str, text: str) -> None:
    """For a file that other programs add to as well."""
    with _naming_the_cause(path):
        size = os.path.getsize(path) if os.path.exists(path) else 0
        try:
            with open(path, "a", encoding="utf-8") as stream:
                stream.write(text)
        except OSError:
            with suppress(OSError):
                os.truncate(path, size)
            raise


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Keeps other processes from reading a file to change it, until this one has written it."""
    import filelock

    with _naming_the_cause(path):
        # This kind of lock removes its own file, and works wherever the folder is shared.
        lock = filelock.SoftFileLock(_lock_of(path), timeout=_LOCK_SECONDS)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UnwritableFile(
                f"cannot write {path}: it is locked. If no other run is updating it, delete {lock.lock_file}"
            ) from None
    try:
        yield
    finally:
        lock.release()


def _lock_of(path: str) -> str:
    """filelock would take any other file of this name for a stale lock, and delete it."""
    lock = f"{os.path.realpath(path)}.adcheck-lock"
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), open(lock, "rb") as stream:
        if (start := stream.read(_START_BYTES)) and not re.fullmatch(_LOCK, start):
            raise UnwritableFile(
                f"cannot write {path}: {lock} is no lock, but has the name of its lock. Move it"
            )
    return lock


@contextmanager
def _naming_the_cause(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnwritableFile(f"cannot write {path}: {error.strerror}") from None


def _part_of(path: str) -> Path:
    # Containers that share a folder may share a process id too.
    return Path(os.path.realpath(path)).with_name(f".adcheck-{os.urandom(8).hex()}.part")


def _is_stream(path: str) -> bool:
    """A pipe, a device or this process's own output is written to, and must not be replaced."""
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return False
    if stat.S_ISDIR(found.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    return not stat.S_ISREG(found.st_mode) or path in ("/dev/stdout", "/dev/stderr")


def _refuse_to_lose(path: str, kind: Kind) -> None:
    if not os.path.exists(path):
        return
    os.close(os.open(path, os.O_WRONLY))  # renaming would get past a file's being read-only
    if kind in _STARTS and os.path.getsize(path) and (found := _kind_of(path)) != kind:
        what = f"adcheck's {found}" if found else "a file of another kind"
        raise UnwritableFile(
            f"{path} is {what}, so a new {kind} may not replace it. Choose another name, or delete it first"
        )


def _kind_of(path: str) -> Kind | None:
    with open(path, "rb") as stream:
        start = stream.read(_START_BYTES)
        if found := next((kind for kind, pattern in _STARTS.items() if re.match(pattern, start)), None):
            return found
        # A formatter or an editor may have laid one of the JSON files out afresh.
        with suppress(ValueError, RecursionError):
            data = json.loads(start + stream.read()) if b"{" in start[:8] else {}
            if isinstance(data, dict) and type(data.get("format")) is int:
                return _json_kind(data)
    return None


def _json_kind(data: dict[str, Any]) -> Kind | None:
    if data.keys() >= {"invalid", "duration", "results"}:
        return "JSON report"
    entries = data.get("scenarios")
    is_baseline = isinstance(entries, dict) and all("::" in id for id in entries)
    return "baseline" if is_baseline else None
