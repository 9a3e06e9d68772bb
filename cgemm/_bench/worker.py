"""A child process that runs the cases, so that a fault or a hang on the GPU costs only one of them."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar
from unittest import mock

Result = TypeVar("Result")

THREAD_VARIABLES = ["CGEMM_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
# These override OpenBLAS's own choice of kernels and blocks, and slow NumPy.
UNFAIR_VARIABLES = ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]


class WorkerError(Exception):
    pass


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends this process.
    while True:
        function, arguments = connection.recv()
        try:
            connection.send((function(*arguments), None))
        except Exception as error:
            connection.send((None, f"{type(error).__name__}: {error}"))


class Worker:
    """Starts on first use, and again after it is stopped. cgemm and NumPy get `threads` threads each."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.process: BaseProcess | None = None

    def call(self, timeout: float | None, function: Callable[..., Result], *arguments: Any) -> Result:
        if not self.process:
            self._start()
        try:
            self.connection.send((function, arguments))
            if not self.connection.poll(timeout):
                self.stop()
                raise WorkerError(f"no answer in {timeout:g} s")
            result, failure = self.connection.recv()
        except (EOFError, ConnectionError):
            raise WorkerError(f"the process died with status {self.stop()}") from None
        if failure:
            raise WorkerError(failure)
        answer: Result = result
        return answer

    def stop(self) -> int | None:
        process, self.process = self.process, None
        if not process:
            return None
        process.kill()
        process.join()
        self.connection.close()
        return process.exitcode

    def _start(self) -> None:
        # Libraries read these as they load, before any code of ours runs in the child.
        variables = {name: value for name, value in os.environ.items() if name not in UNFAIR_VARIABLES}
        variables |= dict.fromkeys(THREAD_VARIABLES, str(self.threads)) | {"CGEMM_BACKGROUND_COMPILE": "0"}
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with mock.patch.dict(os.environ, variables, clear=True):
            self.process.start()
        theirs.close()


def print_rows(
    names: list[str], line_of: Callable[[Worker, str], str], threads: int, isolates: bool = False
) -> int:
    """A line for each name, in its own process if it `isolates`. The exit status: 1 if any failed."""
    status, worker = 0, Worker(threads)
    try:
        for name in names:
            try:
                line, failed = line_of(worker, name), False
            except WorkerError as error:
                line, failed, status = f"failed: {' '.join(str(error).split())[:400]}", True, 1
            if failed or isolates:  # A fault spoils the GPU for the whole process.
                worker.stop()
            print(f"{name:18} {line}", flush=True)
    finally:
        worker.stop()
    return status
