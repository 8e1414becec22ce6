from adcheck_cli.cores import limit_threads


def launch() -> None:
    limit_threads()
    from adcheck_cli.main import main  # only now, since NumPy reads the limit as it is imported

    main(prog_name="adcheck")


if __name__ == "__main__":
    launch()
