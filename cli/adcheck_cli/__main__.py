from adcheck_cli.main import main

main(prog_name="adcheck")
