import gc

from adcheck_cli.cores import limit_threads


def launch() -> None:
    limit_threads()
    gc.disable()
    from adcheck_cli.main import main  # only now, since NumPy reads the limit as it is imported

    # Modules live until the end, and searching them for garbage takes a sixth of a short run.
    gc.freeze()
    gc.enable()
    main(prog_name="adcheck")


if __name__ == "__main__":
    launch()
