"""Exceptions as plain data, with the user's frames only."""

import contextlib
import linecache
import os
import traceback
from collections import Counter
from collections.abc import Iterable

import adcheck_engine
from adcheck.results import Failure, Frame
from adcheck_engine.extend import CallNote, installed_path

Place = tuple[str, int, str]  # file, line, function

_LONGEST_CHAIN = 4
_REPEATS_SHOWN = 3
_CHECKER = tuple(os.path.join(os.path.dirname(__file__), name) for name in ("differences", "checking"))
_HIDDEN = (
    os.path.dirname(__file__) + os.sep,
    os.path.dirname(adcheck_engine.__file__) + os.sep,
    os.path.join(os.path.dirname(contextlib.__file__), "importlib", ""),
    contextlib.__file__,
    "<frozen importlib",
)
hidden_packages: set[str] = set()  # each backend's framework, added as it is registered
# These two import the library, so they are known by name rather than by importing them.
_HIDDEN_FOLDERS = ("adcheck_cli", "adcheck_reports")


def describe(error: BaseException) -> Failure:
    """Describe an exception and the ones that led to it."""
    return _describe(error, _LONGEST_CHAIN)


def shown_path(path: str) -> str:
    """A path as reports show it: relative if it is under the working directory, and with `/`."""
    return os.path.normpath(path).removeprefix(os.path.join(os.getcwd(), "")).replace(os.sep, "/")


def _describe(error: BaseException, room: int) -> Failure:
    places = [
        (frame.f_code.co_filename, line or 0, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno, "<module>"))
    return Failure(
        kinds=[kind.__name__ for kind in type(error).__mro__ if kind is not object],
        message=_message(error) + _if_ours(error, places),
        frames=user_frames(places),
        forward_frames=user_frames(getattr(error, "forward_frames", None) or ()),
        cause=_cause(error, room - 1) if room > 1 else None,
    )


def _if_ours(error: BaseException, places: list[Place]) -> str:
    """With adcheck's frames hidden, a bug of its own would look like the user's."""
    is_a_slip = isinstance(error, NameError | AssertionError | ZeroDivisionError | KeyError)
    if not (is_a_slip and places and os.path.dirname(places[-1][0]).startswith(_CHECKER)):
        return ""
    file, line, _ = places[-1]
    return f" (raised inside adcheck, at {os.path.basename(file)}:{line}; ADCHECK_ALL_FRAMES=1 shows how)"


def _cause(error: BaseException, room: int) -> Failure | None:
    """The earlier exception, if it passed through the user's code: adcheck's own are of no help."""
    earlier = error.__cause__ if error.__suppress_context__ else error.__context__
    if earlier is None:
        return None
    failure = _describe(earlier, room)
    return failure if failure.frames else None


def _message(error: BaseException) -> str:
    try:
        text = str(error.msg if isinstance(error, SyntaxError) else error)
    except Exception:
        text = "(its message could not be printed)"
    # The forward call is shown as frames.
    notes = [str(note) for note in getattr(error, "__notes__", ()) if not isinstance(note, CallNote)]
    return "\n".join([text, *notes]).strip()


def user_frames(places: Iterable[Place]) -> list[Frame]:
    show_all = os.environ.get("ADCHECK_ALL_FRAMES") == "1"
    visible = [place for place in places if show_all or not _is_hidden(place[0])]
    counts = Counter(visible)
    frames = []
    collapsed = set()
    for place in visible:
        if place in collapsed:
            continue
        file, line, function = place
        frame = Frame(shown_path(file), line, function, linecache.getline(file, line).strip())
        if counts[place] > _REPEATS_SHOWN:
            frame.repeats = counts[place]
            collapsed.add(place)
        frames.append(frame)
    return frames


def is_the_projects(file: str) -> bool:
    """Whether its code is neither adcheck's nor an installed package's."""
    return not (_is_hidden(file) or installed_path(file))


def _is_hidden(file: str) -> bool:
    if installed_path(file).partition("/")[0] in hidden_packages:
        return True
    return file.startswith(_HIDDEN) or os.path.basename(os.path.dirname(file)) in _HIDDEN_FOLDERS
