"""Laying inputs and outputs out in the order that a baseline recorded them in.

Sums over many numbers weigh each by its position. So a name keeps its recorded position, and a new name takes
one that was left free. Then reordering and renaming change no number, and swapping two arrays does.
"""

import re
from collections.abc import Iterable, Sequence

from adcheck.checking.layout import Layout
from adcheck.fingerprint import Names, Readings

_ITEM, _ITEMS = re.compile(r"(.*)\[(\d+)\]"), re.compile(r"(.*)\[(\d+):(\d+)\]")
_PART, _INDEX = re.compile(r"\.(real|imag)$"), re.compile(r"\[[\d, ]*\]$")


class Order:
    def __init__(self, recorded: Names) -> None:
        self._recorded = recorded
        self.names: Names = {}  # as they have been laid out

    def anew(self) -> "Order":
        return Order(self._recorded)

    def of(self, kind: str, names: Sequence[str]) -> list[str]:
        """The same names, in the order to take them in."""
        if len(names) < 2:
            return list(names)
        found = _matched(self._recorded.get(kind, ()), names)
        self.names[kind] = packed(found)
        return found

    def arrange(self, kind: str, layout: Layout) -> Layout:
        names = [block.name for block in layout.blocks]
        if (wanted := self.of(kind, names)) != names:
            layout.arrange(wanted)
        return layout


def are_in_order(old: Names, new: Names) -> bool:
    """They are unless `new` was measured without the baseline at hand."""
    later = {kind: unpacked(names) for kind, names in new.items() if names != old.get(kind)}
    return all(_matched(old.get(kind, ()), names) == names for kind, names in later.items())


def relabelled(readings: Readings, old: Names, new: Names, *kinds: str) -> Readings:
    """With each array under its present name. The `kinds` are those of the places in a label."""
    renamed = []
    for kind in kinds:
        was, now = unpacked(old.get(kind, ())), unpacked(new.get(kind, ()))
        present = set(now)
        renamed.append({one: other for one, other in zip(was, now, strict=False) if one not in present})
    if not any(renamed):
        return readings

    def place(text: str, names: dict[str, str]) -> str:
        entry = _PART.sub("", text)
        name = next((each for each in (text, entry, _INDEX.sub("", entry)) if each in names), None)
        return text if name is None else names[name] + text.removeprefix(name)

    def label(text: str) -> str:
        if len(kinds) == 1:
            return place(text, renamed[0])
        output, separator, input = text[1:].partition("/d")
        return f"d{place(output, renamed[0])}/d{place(input, renamed[1])}" if separator else text

    return readings if "entries" in readings else {label(text): pair for text, pair in readings.items()}


def _matched(recorded: Iterable[str], names: Sequence[str]) -> list[str]:
    earlier = unpacked(recorded)
    present, known = set(names), set(earlier)
    new = (name for name in names if name not in known)
    placed = [name if name in present else next(new, None) for name in earlier]
    return [*(name for name in placed if name is not None), *new]


def packed(names: Sequence[str]) -> list[str]:
    """A run of a list's items becomes one slice, such as `x[0:500]`."""
    runs: list[tuple[str, range | None]] = []
    for name in names:
        item = _ITEM.fullmatch(name)
        if item is None:
            runs.append((name, None))
            continue
        stem, start = item[1], int(item[2])
        stop = start + 1
        if runs and runs[-1][0] == stem and (run := runs[-1][1]) and run.stop == start:
            start = run.start
            runs.pop()
        runs.append((stem, range(start, stop)))
    return [f"{stem}[{run.start}:{run.stop}]" if run else stem for stem, run in runs]


def unpacked(runs: Iterable[str]) -> list[str]:
    names = []
    for each in runs:
        run = _ITEMS.fullmatch(each)
        names += [f"{run[1]}[{k}]" for k in range(int(run[2]), int(run[3]))] if run else [each]
    return names
