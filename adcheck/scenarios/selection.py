"""From the paths and ids on a command line to the scenarios they mean."""

import os
import unicodedata
from collections.abc import Iterator, Sequence

from msgspec import Struct

from adcheck.diff import printable
from adcheck.runs import Filtered, InvalidFile
from adcheck.scenarios.errors import FileError
from adcheck.scenarios.loading import load_file
from adcheck.scenarios.running import backends_to_run
from adcheck.scenarios.scenario import Scenario
from adcheck.spelling import nearest
from adcheck.tracebacks import shown_path

SUFFIXES = (".yaml", ".yml")
_IDS_SUGGESTED = 8


class SelectionError(Exception):
    """A path or id that names no scenario, or too many."""

    def __init__(self, message: str, candidates: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.candidates = candidates


class Selection(Struct):
    scenarios: list[Scenario]
    invalid: list[InvalidFile]
    filtered_out: int
    targets: list[str]  # with their paths as ids have them
    ids: list[str]  # all those in the files that were read
    filtered: list[Filtered] = []


def select(
    targets: Sequence[str],
    *,
    keywords: Sequence[str] = (),
    tags: Sequence[str] = (),
    backends: Sequence[str] = (),
) -> Selection:
    """The scenarios under the targets, each once. Each kind of filter keeps those that match any of it."""
    files: dict[str, list[Scenario]] = {}
    invalid: dict[str, InvalidFile] = {}
    chosen: dict[str, Scenario] = {}
    shown_targets = []
    for target in targets:
        location, name = _split(target)
        shown_targets.append(shown_path(location) + (f"::{name}" if name else ""))
        paths = list(_scenario_files(location))
        for path in paths:
            if path not in files:
                try:
                    files[path] = load_file(path)
                except FileError as error:
                    files[path], invalid[path] = [], InvalidFile(path, error.line, str(error))
        found = [scenario for path in paths for scenario in files[path]]
        if name is not None and invalid.keys().isdisjoint(paths):
            found = _with_name(found, name, target)
        chosen.update((scenario.id, scenario) for scenario in found)

    kept, filtered = [], []
    for scenario in chosen.values():
        if is_wanted(scenario.id, scenario.tags, keywords, tags) and backends_to_run(scenario, backends):
            kept.append(scenario)
        elif is_wanted(scenario.id, (), keywords, ()):
            filtered.append(Filtered(scenario.id, scenario.tags, scenario.backends))
    ids = [scenario.id for scenarios in files.values() for scenario in scenarios]
    return Selection(kept, list(invalid.values()), len(chosen) - len(kept), shown_targets, ids, filtered)


def is_wanted(id: str, own_tags: Sequence[str], keywords: Sequence[str], tags: Sequence[str]) -> bool:
    return (not keywords or any(_folded(keyword) in _folded(id) for keyword in keywords)) and (
        not tags or not set(map(_composed, tags)).isdisjoint(map(_composed, own_tags))
    )


def is_searched(parts: Sequence[str]) -> bool:
    """Whether searching a folder finds the file at this path below it."""
    return all(map(_is_visible, parts)) and parts[-1].lower().endswith(SUFFIXES)


def _is_visible(name: str) -> bool:
    return name[0] != "." and name != "node_modules"


def select_one(target: str) -> Selection:
    """The one scenario that a target means, or else the invalid files that kept it from being found."""
    selection = select([target])
    ids = [scenario.id for scenario in selection.scenarios]
    if len(ids) > 1:
        raise SelectionError(
            f"{target} means {len(ids):,} scenarios; choose one, such as:", ids[:_IDS_SUGGESTED]
        )
    return selection


def _composed(text: str) -> str:
    """Text as it would be typed, or pasted from a report. Accents can be stored in two ways."""
    return printable(unicodedata.normalize("NFC", text))


def _folded(text: str) -> str:
    return _composed(text).casefold()


def _split(target: str) -> tuple[str, str | None]:
    if os.path.exists(target):
        return target, None
    path, separator, name = target.partition("::")
    if separator and os.path.exists(path):
        return path, name
    raise _unknown_path(path, name)


def _with_name(scenarios: list[Scenario], name: str, target: str) -> list[Scenario]:
    """A name without its `[key=value]` means every combination."""
    name = _composed(name)
    exact = [scenario for scenario in scenarios if _composed(scenario.id).partition("::")[2] == name]
    if found := exact or [scenario for scenario in scenarios if _composed(scenario.name) == name]:
        return found
    ids = _nearest_ids(name, scenarios)
    raise SelectionError(f"there is no scenario {target}" + ("; the nearest are:" if ids else ""), ids)


def _nearest_ids(name: str, scenarios: list[Scenario]) -> list[str]:
    ids: dict[str, list[str]] = {}
    for scenario in scenarios:
        ids.setdefault(scenario.id.partition("::")[2], []).append(scenario.id)
    return [id for close in nearest(name, ids, _IDS_SUGGESTED, cutoff=0) for id in ids[close]][
        :_IDS_SUGGESTED
    ]


def _unknown_path(path: str, name: str) -> SelectionError:
    """Suggest a neighbour of a misspelt path, or the id of a scenario that was given by name alone."""
    folder = os.path.dirname(path.rstrip("/" + os.sep))
    neighbours = os.listdir(folder or os.curdir) if os.path.isdir(folder or os.curdir) else []
    close = nearest(path, [os.path.join(folder, neighbour) for neighbour in neighbours], count=3, cutoff=0.8)
    candidates = [f"{candidate}::{name}" if name else candidate for candidate in close]
    if not candidates and not folder and os.path.isdir("scenarios"):
        candidates = _nearest_ids(name or path, select(["scenarios"]).scenarios)
    return SelectionError(
        f"there is no file or folder {path}" + ("; the nearest are:" if candidates else ""), candidates
    )


def _scenario_files(location: str) -> Iterator[str]:
    if not os.path.isdir(location):
        yield shown_path(location)
        return

    def refuse(error: OSError) -> None:
        raise SelectionError(f"cannot read the folder {error.filename}: {error.strerror}")

    visited = set()
    for folder, subfolders, names in os.walk(location, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited or "pyvenv.cfg" in names:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(filter(_is_visible, subfolders))
        for name in sorted(names):
            if is_searched([name]):
                yield shown_path(os.path.join(folder, name))
