"""What pytest collected, and what became of it. Under xdist only the workers collect."""

import inspect
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import pytest

from adcheck.baseline.places import Places
from adcheck_cli.pytest_selection import may_select_by_a_hook, typed_options

CALL_MARK = "#"  # between a test's id and the number of one of its calls
# pytest does not say why it deselects a test. These functions of its own do so for these options.
_FILTERS = {
    "deselect_by_keyword": "keyword",
    "deselect_by_mark": "markexpr",
    "LFPlugin.pytest_collection_modifyitems": "lf",
}
_SKIPS_FILES = "lfplugin-collskip"  # `--lf` registers this once it has found a test that failed


def id_of(node: pytest.Item | pytest.Collector, places: Places) -> str:
    """As the baseline has it. A node id would depend on the root folder, and on how xdist groups tests."""
    return places.stored(_full_id(node))


def _full_id(node: pytest.Item | pytest.Collector) -> str:
    chain = node.listchain()
    last = len(chain) - 1 - isinstance(node, pytest.Item)
    file = max((k for k, each in enumerate(chain) if isinstance(each, pytest.File)), default=last)
    return "::".join([str(node.path), *(each.name for each in chain[file + 1 :])])


class Counts(msgspec.Struct):
    """By the ids that a baseline has."""

    marks: dict[str, list[str]] = {}  # of every test that was collected
    selected: set[str] = set()
    waived: set[str] = set()  # the tests that the command line leaves out
    not_rerun: set[str] = set()  # the tests that a typed `--lf` left out, and the files that it thinned
    opened: set[str] = set()  # the files that were collected
    skipped: set[str] = set()  # the folders, files and classes that were skipped as a whole


class Census:
    def __init__(self, config: pytest.Config, places: Places) -> None:
        self._config, self._places, self._typed = config, places, typed_options(config)
        self._items: list[pytest.Item] = []
        self._filtered: dict[pytest.Item, str] = {}  # with the option that did it
        self.counts = Counts()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Iterator[None]:
        if (yield).get_result().skipped:  # type: ignore[attr-defined]
            self.counts.skipped.add(id_of(collector, self._places))
        elif isinstance(collector, pytest.File):
            self.counts.opened.add(id := id_of(collector, self._places))
            if self._config.pluginmanager.has_plugin(_SKIPS_FILES) and self._typed.lf:
                self.counts.not_rerun.add(id)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            if option := _FILTERS.get(frame.f_code.co_qualname):
                self._filtered |= dict.fromkeys(items, option)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        counts, by_a_hook = self.counts, may_select_by_a_hook(self._config)
        self._places.recognise(map(_full_id, self._items))
        for item in (*self._items, *session.items):
            id, option = id_of(item, self._places), self._filtered.get(item)
            counts.marks[id] = sorted({mark.name for mark in item.iter_markers()} - {"parametrize"})
            if self._is_named(item, self._typed.deselect) or (
                getattr(self._typed, option)
                if option
                else by_a_hook and not self._is_named(item, self._config.getoption("deselect"))
            ):
                (counts.not_rerun if option == "lf" else counts.waived).add(id)
        counts.selected = {id_of(item, self._places) for item in session.items}
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["adcheck"] = msgspec.json.encode(counts)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).get("adcheck"):
            for name, part in msgspec.structs.asdict(msgspec.json.decode(sent, type=Counts)).items():
                getattr(self.counts, name).update(part)

    @staticmethod
    def _is_named(item: pytest.Item, prefixes: Sequence[str] | None) -> bool:
        return item.nodeid.startswith(tuple(prefixes or ()))
