"""A run that is stopped from outside leaves nothing behind."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from isolated_runs import linux, suite


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.025)
    return False


@linux
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_ending_a_run_leaves_no_process_and_no_new_baseline(project, tmp_path, ending):
    suite(project, {"quick": ""})
    project.adcheck("run", "a.yaml", "--baseline", "b.json", "--update-baseline")
    recorded = Path("b.json").read_bytes()
    slow = """
        import os, subprocess, time
        child = subprocess.Popen(['sleep', '600'])
        with open('part', 'w') as file:
            print(os.getpid(), child.pid, file=file)
        os.rename('part', 'pids')
        time.sleep(600)
    """
    suite(project, {"quick": "", "new": "", "slow": slow})
    command = project.command("run", "a.yaml", "-vj1", "--baseline", "b.json", "--update-baseline")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*command, "--json", "r.json"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        assert [process.stdout.readline().split()[0] for _ in range(2)] == ["pass", "pass"]
        assert wait_until(Path("pids").exists)
        process.send_signal(getattr(signal, ending))
        out, err = process.communicate()
    assert wait_until(lambda: not any(map(is_running, Path("pids").read_text().split())))
    assert Path("b.json").read_bytes() == recorded and not os.path.exists("r.json")
    if ending != "SIGKILL":
        assert (process.returncode, err) == (130, "interrupted, with 1 left to run\n")
        assert "2 pass" in out
