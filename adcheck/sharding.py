"""Splitting a suite among machines, and putting their reports together again."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence

from adcheck.diff import counted
from adcheck.runs import Report, Scope
from adcheck.scenarios.scenario import Scenario
from adcheck.stored import UnusableFile


def shard_of(
    scenarios: Sequence[Scenario], targets: Sequence[str], number: int, count: int
) -> list[Scenario]:
    """Shard `number` of `count`. It goes by a hash of the id, so adding a scenario moves no other."""
    paths = [os.path.abspath(target.partition("::")[0]) for target in targets]
    root = os.path.commonpath([path if os.path.isdir(path) else os.path.dirname(path) for path in paths])

    def rank(scenario: Scenario) -> int:
        path = os.path.relpath(scenario.file.absolute, root).replace(os.sep, "/")
        return int(_digest(path + scenario.id.removeprefix(scenario.file.path)), 16)

    shards: list[list[int]] = [[] for _ in range(count)]
    for value, position in sorted((rank(scenario), at) for at, scenario in enumerate(scenarios)):
        shards[value % count].append(position)
    # An empty shard would fail its job, so it takes one from the fullest.
    for shard in shards[: len(scenarios)]:
        if not shard:
            spare = next((other for other in shards[len(scenarios) :] if other), None)
            shard.append((spare or max(shards, key=len)).pop())
    return [scenarios[position] for position in sorted(shards[number - 1])]


def suite_digest(scenarios: Sequence[Scenario], backends: Sequence[str]) -> str:
    """The same for every shard of one run, and different once a file or the selection differs."""
    files = {scenario.file.path: scenario.file.lines for scenario in scenarios}
    return _digest([sorted(scenario.id for scenario in scenarios), sorted(files.items()), sorted(backends)])


def merge(reports: Sequence[tuple[str, Report]]) -> Report:
    """One report from several, each given with its file's name. Every shard must be there, once."""
    _require_every_shard([(path, scope) for path, report in reports for scope in report.scopes])
    sources: dict[str, str] = {}
    for path, report in reports:
        if report.scopes and len(report.results) != (ran := sum(scope.ran for scope in report.scopes)):
            raise UnusableFile(f"{path} has {counted(len(report.results), 'result')}, but {ran:,} ran")
        for result in report.results:
            if result.id in sources:
                raise UnusableFile(f"{result.id} is in both {sources[result.id]} and {path}")
            sources[result.id] = path
    results = [result for _, report in reports for result in report.results]
    if len(reports) > 1:
        results.sort(key=lambda result: (result.file, result.line, result.id))
    return Report(
        results=results,
        invalid=list({file.file: file for _, report in reports for file in report.invalid}.values()),
        duration=round(sum(report.duration for _, report in reports), 3),
        scopes=[scope for _, report in reports for scope in report.scopes],
    )


def _require_every_shard(scopes: Sequence[tuple[str, Scope]]) -> None:
    runs: dict[tuple[str, int], list[tuple[str, int]]] = {}
    for path, scope in scopes:
        if scope.shard:
            runs.setdefault((scope.suite, scope.shard[1]), []).append((path, scope.shard[0]))
    for (_, count), shards in runs.items():
        given = Counter(number for _, number in shards)
        ((commonest, times),) = given.most_common(1)
        if times > 1:
            paths = " and ".join(path for path, number in shards if number == commonest)
            raise UnusableFile(f"shard {commonest}/{count} is given more than once: in {paths}")
        if missing := [f"{number}/{count}" for number in range(1, count + 1) if number not in given]:
            message = f"missing {'shard' if len(missing) == 1 else 'shards'} {', '.join(missing)}"
            if others := [other[0][0] for other in runs.values() if other is not shards]:
                message += (
                    f": {shards[0][0]} and {others[0]} are shards of different suites. "
                    "Every shard needs the same files, paths, filters and number of shards"
                )
            raise UnusableFile(message)


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]
