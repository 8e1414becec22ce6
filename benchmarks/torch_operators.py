"""Checks torch's own operator samples in float64, beside `gradcheck`. It needs the `expecttest` package.

    python benchmarks/torch_operators.py [--samples N] [--only WORD] [--modes reverse forward]

Of the samples that `gradcheck` passes, it lists those that adcheck does not, and compares the CPU times.
Exits 1 if adcheck passes under 99% of them.
"""

import argparse
import itertools
import sys
import time
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

import adcheck

# gradcheck builds the whole Jacobian twice, and the largest samples exhaust the memory.
MOST_ENTRIES = 2000


def problems(count, word):
    """Each sample as a function of its tensors that require grad, wrapped as torch's own tests wrap it."""
    for operator in op_db:
        name = ".".join(filter(None, (operator.name, operator.variant_test_name)))
        if (
            not (operator.supports_autograd and torch.float64 in operator.supported_backward_dtypes("cpu"))
            or word not in name
        ):
            continue
        torch.manual_seed(0)
        samples = operator.sample_inputs("cpu", torch.float64, requires_grad=True)
        for number, sample in enumerate(itertools.islice(samples, count)):
            leaves, form = tree_flatten((sample.input, sample.args, sample.kwargs))
            places = [k for k, leaf in enumerate(leaves) if torch.is_tensor(leaf) and leaf.requires_grad]

            def function(*inputs, operator=operator, sample=sample, leaves=leaves, form=form, places=places):
                given = dict(zip(places, inputs, strict=True))
                first, args, kwargs = tree_unflatten(
                    [given.get(k, leaf) for k, leaf in enumerate(leaves)], form
                )
                return sample.output_process_fn_grad(
                    operator.gradcheck_wrapper(operator.op, first, *args, **kwargs)
                )

            if places and sum(leaves[k].numel() for k in places) <= MOST_ENTRIES:
                yield f"{name} {number}", function, [leaves[k] for k in places]


def timed(work, *args, **keywords):
    start = time.process_time()
    try:
        return work(*args, **keywords), time.process_time() - start
    except Exception:
        return None, 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=2, help="of each operator")
    parser.add_argument("--only", default="")
    parser.add_argument("--modes", nargs="+", default=["reverse"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    count = passed = 0
    times = []
    for name, function, inputs in problems(options.samples, options.only):
        is_right, theirs = timed(torch.autograd.gradcheck, function, inputs, raise_exception=False)
        if not is_right:
            continue
        result, ours = timed(
            adcheck.check, function, *inputs, modes=options.modes if len(options.modes) == 1 else None
        )
        count, passed = count + 1, passed + bool(result and result.status == "pass")
        times.append((ours, theirs, name))
        if not result or result.status != "pass":
            print(f"{name}: {f'{result.status}: {result.message}' if result else 'raised'}")
    for ours, theirs, name in sorted(times, reverse=True)[:12]:
        print(f"slow: {name}: {ours:.2f} s against {theirs:.2f} s")
    ours, theirs, _ = (list(column) for column in zip(*times, strict=True))
    print(f"passes {passed} of {count}, in {sum(ours):.1f} s")
    print(f"gradcheck takes {sum(theirs):.1f} s, {sum(theirs) / sum(ours):.2f} times as long")
    return int(passed < 0.99 * count)


if __name__ == "__main__":
    sys.exit(main())
