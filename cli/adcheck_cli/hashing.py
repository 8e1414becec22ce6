"""Python orders a set of strings differently in each process, and so may change what a function computes."""

import os
import sys

_VARIABLE = "PYTHONHASHSEED"


def is_fixed() -> bool:
    return not sys.flags.hash_randomization


def restart_with_fixed_hashes() -> None:
    """Runs this process's command again, unless that would change nothing. Only a new Python takes a seed."""
    if is_fixed() or sys.flags.ignore_environment or os.environ.get(_VARIABLE) == "0":
        return
    os.environ[_VARIABLE] = "0"
    command = [sys.executable, *sys.orig_argv[1:]]
    if sys.platform == "win32":  # where `execv` would leave the shell without an exit code
        import subprocess

        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)
