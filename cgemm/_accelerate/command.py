"""`python -m cgemm run`: a program under `accelerate`, otherwise as `python` itself would run it."""

import argparse
import atexit
import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType, TracebackType
from typing import Any

from .launch import Launch

_run_as_main = vars(runpy)["_run_module_as_main"]  # What `python -m` calls, and its tracebacks show.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--report] [--device cpu] (script.py | -m module) [arguments]"
    parser.description = "Runs a Python program, with its matrix products on cgemm wherever that is faster."
    add = parser.add_argument
    add("--report", action="store_true", help="print what was taken and declined to stderr, at exit")
    add("--device", choices=["cpu"], help="keep the products of host arrays off the GPU")
    add("-m", dest="is_module", action="store_true", help="the program is a module")
    add("program", nargs=argparse.PARSER, metavar="script.py", help="the program, and its own arguments")


def run(arguments: argparse.Namespace) -> int:
    launch, process = Launch(arguments.device), os.getpid()
    if arguments.report:  # But not from a forked child.
        atexit.register(lambda: os.getpid() == process and print(launch.report(), file=sys.stderr))
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    name, *rest = arguments.program
    sys.argv[:] = ["-m" if arguments.is_module else name, *rest]
    try:
        if arguments.is_module:
            _run_as_main(name)
        else:
            _run_path(name, vars(main))
    except SystemExit:  # It is not shown.
        raise
    except BaseException as error:
        # Python still ends the process, with the status or the signal that the exception stands for.
        _hide_own_frames(error.__traceback__)
        raise
    return 0


def _run_path(name: str, names: dict[str, Any]) -> None:
    path = os.path.join(os.getcwd(), name)
    if not sys.flags.safe_path:
        del sys.path[0]  # The working folder, which `python -m` put there.
    if pkgutil.get_importer(path):  # A folder or a zip file.
        sys.path.insert(0, path)
        _run_as_main("__main__", alter_argv=False)
        return
    if not sys.flags.safe_path:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    loader = (SourcelessFileLoader if path.endswith(".pyc") else SourceFileLoader)("__main__", path)
    try:
        data = loader.get_data(path)
    except OSError as error:
        print(
            f"{sys.executable}: can't open file {path!r}: [Errno {error.errno}] {error.strerror}",
            file=sys.stderr,
        )
        sys.exit(2)
    names.update(__file__=path, __cached__=None, __loader__=loader)
    code: Any = loader.get_code("__main__") if path.endswith(".pyc") else compile(data, path, "exec")
    exec(code, names)


def _hide_own_frames(frames: TracebackType | None) -> None:
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    show = sys.excepthook

    def show_once(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
        sys.excepthook = show  # Or the frames would keep the program's objects until their modules are gone.
        show(kind, error.with_traceback(frames), frames)

    sys.excepthook = show_once
