"""The command line: `python -m cgemm run`, `info` and `bench`."""

import argparse
import sys

from cgemm._accelerate import command as run


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m cgemm")
    commands = parser.add_subparsers(dest="command", required=True)
    run.add_arguments(commands.add_parser("run", help="run a program with its matrix products on cgemm"))
    if sys.argv[1:2] == ["run"]:  # Before the other commands' many imports, which the program would pay for.
        return run.run(parser.parse_args())

    from cgemm._bench import command as bench
    from cgemm._machine import info

    commands.add_parser("info", help="show what was found, and why a GPU is unusable")
    bench_parser = commands.add_parser("bench", help="time products beside other libraries")
    bench.add_arguments(bench_parser)
    arguments = parser.parse_args()
    if arguments.command == "info":
        return info.main()
    try:
        return bench.run(arguments)
    except (OSError, ValueError) as error:
        bench_parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
