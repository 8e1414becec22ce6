"""Scores the search on faults that an ordinary input hides. The cases are model-written and model-labelled.

    python benchmarks/search.py [--seeds N] [-k TEXT]

A case counts if its faulty twin passes without a search and fails with one, and its mended twin passes both.
"""

import argparse
import statistics
import time

from search_cases import CASES

import adcheck


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("-k", default="", metavar="TEXT")
    given = parser.parse_args()
    chosen = [case for case in CASES if given.k in case.name]
    for seed in range(given.seeds):
        caught, alarms, seconds = 0, 0, []
        for case in chosen:
            results = []
            for faulty, searches in ((True, False), (True, True), (False, True)):
                (function, *args), keywords = case.build(faulty)
                started = time.process_time()
                results.append(adcheck.check(function, *args, seed=seed, search=searches, **keywords))
                seconds += [time.process_time() - started] * searches
            hidden, found, mended = results
            caught += (hidden.status, mended.status) == ("pass", "pass") and bool(found.trigger)
            alarms += mended.status != "pass"
            print(
                f"{case.name}: {found.trigger or 'MISSED'}"
                + f"; MENDED {mended.message}" * (mended.status != "pass"),
                flush=True,
            )
        median, worst = statistics.median(seconds), max(seconds)
        print(f"seed {seed}: {caught} of {len(chosen)}, {alarms} false", end="; ")
        print(f"CPU time {median:.1f} s median, {worst:.1f} s worst")


if __name__ == "__main__":
    main()
