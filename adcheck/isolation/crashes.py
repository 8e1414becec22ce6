"""Why a worker ended, from its exit code and what `faulthandler` wrote."""

import codecs
import linecache
import re
import signal

from adcheck.results import Failure
from adcheck.scenarios.containment import too_long
from adcheck.scenarios.scenario import Scenario
from adcheck.tracebacks import user_frames

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_JOB_STARTS = re.compile(r'^  File ".*worker\.py", line \d+ in run$', re.MULTILINE)


def timer_fired(dump: str) -> bool:
    return dump.startswith("Timeout")


def describe_end(scenario: Scenario, exit_code: int | None, dump: str, *, overran: bool) -> Failure:
    if overran:
        kind, message = "Timeout", too_long(scenario.timeout)
    else:
        kind, message = "Crash", _cause(exit_code, dump)
    # Threads are separated by blank lines, and each lists its innermost frame first.
    stacks = [stack[: match.start()] for stack in dump.split("\n\n") if (match := _JOB_STARTS.search(stack))]
    places = [
        (_unescaped(file), int(line), _unescaped(function))
        for file, line, function in reversed(_FRAME.findall(stacks[0] if stacks else dump))
    ]
    linecache.cache[scenario.file.path] = (0, None, scenario.file.lines, scenario.file.path)
    return Failure(kinds=[kind], message=message, frames=user_frames(places))


def _cause(exit_code: int | None, dump: str) -> str:
    if exit_code is None:
        return "the process ended without a result"
    if exit_code >= 0:
        if fault := re.match(r"Windows fatal exception: (.*)", dump):
            return f"the process crashed: {fault[1]}"
        return f"the process exited with code {exit_code} before it had a result, as `os._exit` makes it"
    name = {member.value: member.name for member in signal.Signals}.get(-exit_code, f"signal {-exit_code}")
    if name == "SIGKILL":
        return "the process was killed (SIGKILL), as happens when memory runs out"
    return f"the process died of {name} ({signal.strsignal(-exit_code)})"


def _unescaped(text: str) -> str:
    return re.sub(
        r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})", lambda m: codecs.decode(m[0], "unicode_escape"), text
    )
