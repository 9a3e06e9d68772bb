"""Compiling in the background ends in the best kernel, whatever the program does meanwhile."""

import os
import re
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import _cgemm
import emulator
import numpy as np
import pytest
from support import operands
from support.machines import call_emulated, call_in_process, on_both_gpus
from support.stand_ins import count

import cgemm


@pytest.fixture
def fresh(tmp_path):
    return {"CGEMM_BACKGROUND_COMPILE": 1, "CGEMM_CACHE_DIR": tmp_path / "cache"}


@pytest.fixture
def held(fresh, tmp_path):
    """The emulator's variables. Its background compiler waits for the file `go`, and fails with `fail`."""
    variables = emulator.environment(sanitize=False)
    (tmp_path / "compile").write_text(
        f'if [ "$(nice)" = 10 ]; then\n'
        f"until [ -e {tmp_path}/go ]; do [ -d {tmp_path} ] || exit; sleep 0.02; done\n"
        f'[ -e {tmp_path}/fail ] && echo "out of luck" && exit 1; fi\nexec "$@"\n'
    )
    compile_ = f"sh {tmp_path}/compile {variables['EMULATOR_COMPILE']}"
    if os.nice(0) >= 10:
        pytest.skip("at a low priority, the background cannot be told from the foreground")
    yield variables | fresh | {"EMULATOR_KERNELS": tmp_path, "EMULATOR_COMPILE": compile_}
    (tmp_path / "go").touch()


def multiply():
    """Returns whether a stand-in ran."""
    a, b = operands(40, 50, 60, np.float16, values="whole")
    before = count("stand_ins")
    product = cgemm.gemm(cgemm.to_device(a), cgemm.to_device(b), out_dtype="float32")
    np.testing.assert_array_equal(product.numpy(), a.astype(np.float32) @ b)
    return count("stand_ins") > before


def release():
    Path(os.environ.get("EMULATOR_KERNELS", os.environ["CGEMM_CACHE_DIR"]), "go").touch()


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def finish():
    release()
    wait_until(lambda: count("pending") == 0)


def change_to_the_best():
    assert multiply()
    waited = count("waited")
    finish()
    assert not multiply()
    assert count("waited") == waited


def start_with_the_best():
    assert not multiply()
    assert count("waited") == count("pending") == 0


@on_both_gpus
def test_the_best_kernel_takes_over_and_is_kept_for_the_next_process(call, fresh):
    call(change_to_the_best, **fresh)
    call(start_with_the_best, **fresh)


def change_without_a_cache():
    assert multiply()
    wait_until(lambda: not multiply())


@on_both_gpus
def test_it_needs_no_cache(call, fresh):
    call(change_without_a_cache, **fresh | {"CGEMM_CACHE_DIR": "/proc"})


@on_both_gpus
def test_many_processes_may_share_a_cache(call, fresh):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: call(settle, **fresh), range(4)))
    call(start_with_the_best, **fresh)


def settle():
    wait_until(lambda: not multiply())


def leave_at_once():
    assert multiply()
    assert count("pending") > 0


def test_exit_does_not_wait_and_the_kernel_still_reaches_the_cache(held, tmp_path):
    call_in_process(leave_at_once, **held)  # This also reads its output to the end.
    before = len(list(held["CGEMM_CACHE_DIR"].glob("*.kernel")))
    (tmp_path / "go").touch()
    wait_until(lambda: len(list(held["CGEMM_CACHE_DIR"].glob("*.kernel"))) > before)


def fork_meanwhile():
    leave_at_once()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        ones = np.ones((300, 300), np.float32)
        sys.exit(int(cgemm.gemm(ones, ones).min() != 300))
    assert os.waitpid(child, 0)[1] == 0
    finish()
    assert not multiply()


def interrupt_meanwhile():
    os.setpgid(0, 0)
    leave_at_once()
    time.sleep(0.1)
    with pytest.raises(KeyboardInterrupt):
        os.killpg(0, signal.SIGINT), time.sleep(60)  # As a terminal does.
    finish()
    assert not multiply()


def ignore_children():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    leave_at_once()
    finish()
    assert not multiply()


def hold_no_pipe():
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    leave_at_once()
    os.close(writing)
    assert os.read(reading, 1) == b""


MEANWHILE = [fork_meanwhile, interrupt_meanwhile, hold_no_pipe]


@pytest.mark.parametrize("function", MEANWHILE)
def test_the_program_goes_on_as_it_would(function, held):
    call_in_process(function, **held)


@pytest.mark.gpu
@pytest.mark.parametrize("function", [*MEANWHILE, leave_at_once, ignore_children])
def test_so_it_does_beside_the_real_compiler(function, fresh):
    call_in_process(function, **fresh)


def fail_once():
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert multiply()
        finish()
        assert all(multiply() for _ in range(3))
    assert ["out of luck" in str(warning.message) for warning in caught] == [True]
    assert count("pending") == 0


def test_a_failure_is_reported_once_and_the_stand_in_goes_on(held, tmp_path):
    (tmp_path / "fail").touch()
    call_in_process(fail_once, **held)


def earn_a_fitted_tile():
    def kernels():
        finish()
        return set(Path(os.environ["CGEMM_CACHE_DIR"]).glob("*.kernel"))

    # Common tiles would leave much of the emulator's four multiprocessors idle.
    a, b = (cgemm.to_device(np.ones(shape, np.float16)) for shape in [(384, 4096), (4096, 272)])
    rows, columns = re.search(r"(\d+)x(\d+)", cgemm.explain(a, b).kernel).groups()
    out = cgemm.gemm(a, b)
    common, before, calls = kernels(), (count("stand_ins"), count("waited")), 0
    while kernels() == common and calls < 2000:
        cgemm.gemm(a, b, out=out)
        calls += 1
    (fitted,) = kernels() - common
    assert calls > 10 and f"TILE_ROWS {rows}\n#define TILE_COLUMNS {columns}".encode() in fitted.read_bytes()
    cgemm.gemm(a, b, out=out)
    assert (count("stand_ins"), count("waited")) == before


def test_a_fitted_tile_is_compiled_only_for_a_shape_that_keeps_coming(held):
    call_in_process(earn_a_fitted_tile, **held, EMULATOR_SKIP_KERNELS=1)


def lose_patience():
    a = cgemm.to_device(np.ones((2048, 8), np.float32))
    out = cgemm.gemm(a, a.T[:, 1:])
    for calls in range(1, 200_000):
        cgemm.gemm(a, a.T[:, 1:], out=out)
        if count("stand_ins") <= calls:
            break
    assert 10 < calls < 199_999
    assert count("pending") > 0


def test_a_stand_in_that_has_lost_seconds_waits_no_longer_for_the_background(held):
    call_in_process(lose_patience, **held, EMULATOR_SKIP_KERNELS=1)


def test_a_compiler_of_another_version_refuses():
    program = Path(_cgemm.__file__).with_name("_cgemm_kernels") / "compiler"
    command = [
        "sh",
        "-c",
        'exec "$@" 3>&1 >/dev/null',
        "-",
        program,
        "",
        "",
        "other",
        "90",
        "general_pack",
        "",
    ]
    assert "another version" in subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout


def capture():
    a = cgemm.to_device(np.ones((40, 40), np.float16))
    out = cgemm.gemm(a, a, stream=2)
    assert count("stand_ins") == 1
    os.environ["EMULATOR_CAPTURING"] = "1"
    cgemm.gemm(a, a, out=out, stream=2)
    assert count("stand_ins") == 1


def test_a_graph_gets_the_best_kernel(held):
    call_in_process(capture, **held)


def capture_beside_new_shapes():
    import torch

    x = torch.randn(512, 512, device="cuda", dtype=torch.bfloat16)
    outs = [torch.empty_like(x) for _ in range(2)]
    cgemm.gemm(x, x, out=outs[0])
    assert count("pending") > 0
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # In global mode, which any thread's unsafe call would spoil.
        cgemm.gemm(x, x, out=outs[1])
        wait_until(lambda: count("pending") == 0)
    graph.replay()
    assert torch.equal(*outs)
    assert count("stand_ins") == 1


@pytest.mark.gpu
def test_a_real_capture_survives_a_compile_and_has_the_same_bits(fresh):
    pytest.importorskip("torch")
    call_in_process(capture_beside_new_shapes, **fresh)


def multiply_in_threads():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: settle(), range(4)))


@on_both_gpus
def test_threads_may_meet_the_same_new_shape(call, fresh):
    call(multiply_in_threads, **fresh)


def wait_for_the_best():
    assert not multiply()
    assert count("pending") == 0 < count("waited")


def test_it_can_be_switched_off(fresh):
    call_emulated(wait_for_the_best, **fresh | {"CGEMM_BACKGROUND_COMPILE": 0})
