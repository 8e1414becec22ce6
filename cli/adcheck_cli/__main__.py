import gc
import sys

from adcheck_cli.cores import limit_threads
from adcheck_cli.hashing import restart_with_fixed_hashes


def launch() -> None:
    # Only these take the numbers that a baseline compares, and a restart costs a tenth of a short run.
    if sys.argv[1:2] == ["run"] and any(word.startswith(("--baseline", "--json")) for word in sys.argv):
        restart_with_fixed_hashes()
    limit_threads()
    gc.disable()
    from adcheck_cli.main import main  # only now, since NumPy reads the limit as it is imported

    # Modules live until the end, and searching them for garbage takes a sixth of a short run.
    gc.freeze()
    gc.enable()
    main(prog_name="adcheck")


if __name__ == "__main__":
    launch()
