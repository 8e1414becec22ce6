import pytest

from adcheck.results import worst
from adcheck.tracebacks import describe


def failure_of(function):
    with pytest.raises(BaseException) as caught:
        function()
    return describe(caught.value)


def test_kinds_include_the_base_classes():
    failure = failure_of(lambda: {}["k"])
    assert failure.kinds == ["KeyError", "LookupError", "Exception", "BaseException"]
    assert failure.headline == "KeyError: 'k'"


def test_adchecks_own_frames_are_hidden():
    failure = failure_of(lambda: worst(1 / number for number in [0]))
    assert [frame.function for frame in failure.frames] == ["failure_of", "<lambda>", "<genexpr>"]


def test_they_can_be_asked_for(monkeypatch):
    monkeypatch.setenv("ADCHECK_ALL_FRAMES", "1")
    failure = failure_of(lambda: worst(1 / number for number in [0]))
    assert "worst" in [frame.function for frame in failure.frames]


def test_mutual_recursion_is_collapsed():
    def ping():
        pong()

    def pong():
        ping()

    frames = failure_of(ping).frames
    assert [frame.function for frame in frames] == ["failure_of", "ping", "pong"]
    assert frames[1].repeats > 100


@pytest.mark.parametrize("keep_cause", [True, False])
def test_the_cause_is_kept_unless_suppressed(keep_cause):
    def wrap():
        try:
            int("one")
        except ValueError as error:
            raise RuntimeError("outer") from (error if keep_cause else None)

    cause = failure_of(wrap).cause
    assert (cause and cause.frames[-1].source) == ('int("one")' if keep_cause else None)


def test_an_exception_that_cannot_be_printed_is_still_described():
    class Unprintable(Exception):
        def __str__(self):
            raise TypeError

    assert describe(Unprintable()).headline == "Unprintable: (its message could not be printed)"


def test_the_forward_call_gets_its_source():
    error = ValueError()
    error.forward_frames = [(__file__, 1, "f")]
    assert [frame.source for frame in describe(error).forward_frames] == ["import pytest"]
