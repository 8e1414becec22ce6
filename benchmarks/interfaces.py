"""Times each feature through the command line, Python and pytest, on a small and a large input.

    python benchmarks/interfaces.py [--only WORD]

Each time is the least of a few runs. Python's leaves out the imports; the others are whole processes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from timing import times_in_turns

ROUNDS = 3

DENOISING = """
    import numpy as np

    def f(u):
        return np.sum(np.sqrt(np.diff(u) ** 2 + 0.01)) + 0.3 * np.sum(np.log1p(u**2))

    def right(u):
        flux = np.diff(u) / np.sqrt(np.diff(u) ** 2 + 0.01)
        return -np.diff(flux, prepend=0, append=0) + 0.6 * u / (1 + u**2)

    def wrong(u):
        flux = np.diff(u) / np.sqrt(np.diff(u) ** 2 + 0.01)
        return -np.diff(flux, prepend=0, append=0) + 0.6 * u / (1 + u)

    def point(size):
        return np.random.default_rng(0).uniform(0, 2, size)
    """
SOFT_CAP = """
    import torch

    def plain(x):
        return (30 * torch.tanh(x.float() / 30)).softmax(-1).to(x.dtype)

    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return plain(x)

        @staticmethod
        def backward(ctx, seed):
            capped = torch.tanh(ctx.saved_tensors[0].float() / 30)
            p = (30 * capped).softmax(-1)
            return p * (seed - (p * seed).sum(-1, keepdim=True)) * (1 - capped**2)

    def f(x):
        return Fused.apply(x)

    def point(size):
        side = round(size**0.5)
        return torch.randn(side, side, generator=torch.Generator().manual_seed(0)).bfloat16()
    """
# The module, the keys that name its functions, whether to search or explain, and the two sizes.
FEATURES = {
    "run": (DENOISING, {"gradient": "right"}, "", (20, 200_000)),
    "explain": (DENOISING, {"gradient": "wrong"}, "explain", (20, 200_000)),
    "against": (SOFT_CAP, {"against": "plain"}, "", (400, 4_000_000)),
    "search": (DENOISING, {"gradient": "right"}, "search", (20, 20_000)),
}


def write(folder: Path, module: str, keys: dict[str, str], action: str, size: int) -> None:
    scenario = ["code: import model", "function: model.f", f"inputs: {{x: {{expr: model.point({size})}}}}"]
    scenario += [f"{key}: model.{name}" for key, name in keys.items()]
    scenario += [f"search: {action == 'search'}".lower()] + ["backends: torch"] * (module is SOFT_CAP)
    keywords = "".join(f", {key}=model.{name}" for key, name in keys.items())
    call = f"adcheck.check(model.f, x{keywords}, search={action == 'search'})"
    claim = f"{call}.explain().blame.fix" if action == "explain" else f"{call}.status == 'pass'"
    test = f"import adcheck, model\nx = model.point({size})\ndef test():\n    assert {claim}\n"
    timer = "import test_it, timeit\nprint(timeit.timeit(test_it.test, number=1))"
    files = {
        "model.py": textwrap.dedent(module),
        "a.yaml": "\n".join(scenario),
        "test_it.py": test,
        "t.py": timer,
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def python(folder: Path, *arguments: str, exit_code: int = 0) -> str:
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode != exit_code:
        raise RuntimeError(done.stdout + done.stderr)
    return done.stdout


def row(folder: Path, action: str) -> list[float]:
    command = "explain" if action == "explain" else "run"
    whole = times_in_turns(
        {
            "imports": lambda: python(folder, "-c", "import model"),
            "command": lambda: python(
                folder, "-m", "adcheck_cli", command, "a.yaml", exit_code=command == "explain"
            ),
            "pytest": lambda: python(folder, "-m", "pytest", "-q"),
        },
        ROUNDS,
    )
    return [min(float(python(folder, "t.py")) for _ in range(ROUNDS)), *whole.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="")
    only = parser.parse_args().only
    print("| Feature | Entries | Python, s | The user's imports, s | Command, s | pytest, s |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (module, keys, action, sizes) in FEATURES.items():
        for size in sizes if only in name else ():
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder), module, keys, action, size)
                times = " | ".join(f"{each:.2g}" for each in row(Path(folder), action))
            print(f"| `{name}` | {size:,} | {times} |", flush=True)


if __name__ == "__main__":
    main()
