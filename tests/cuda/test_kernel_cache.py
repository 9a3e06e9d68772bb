"""The disk cache saves compiling, and no state of it changes a result."""

import os
import re
import resource
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor

import _cgemm
import numpy as np
import pytest
from support import ROOT, operands
from support.machines import call_emulated, call_in_process, on_both_gpus

import cgemm


def multiply_and_count():
    for m in (3, 4):
        a, b = operands(m, 4, 4, np.float32, values="whole")
        np.testing.assert_array_equal(cgemm.gemm(a, b, device="cuda", kernel="direct_scalar_1x1"), a @ b)
    print(_cgemm._compilations()["waited"])


def compilations(folder, call=call_emulated, function=multiply_and_count, **environment):
    return int(call(function, CGEMM_CACHE_DIR=folder, **environment))


@on_both_gpus
def test_a_new_process_compiles_nothing(call, tmp_path):
    folder = tmp_path / "not" / "yet made"
    assert compilations(folder, call) == len(list(folder.iterdir())) > 0
    assert compilations(folder, call) == 0


def test_another_gpu_has_its_own_entries(tmp_path):
    compilations(tmp_path, EMULATOR_GPU="a100")
    assert compilations(tmp_path, EMULATOR_GPU="rtx4090", CGEMM_GPU_ARCH=80) > 0


def test_a_damaged_or_stale_entry_is_rebuilt(tmp_path):
    compilations(tmp_path)
    entry = next(tmp_path.iterdir())
    sound = entry.read_bytes()
    flipped, another_kernel = bytes([sound[0] ^ 1]) + sound[1:], sound.replace(b"#define", b"#defina", 1)
    another_release = re.sub(rb"sources \w{16}", b"sources " + b"0" * 16, sound)
    for damaged in (b"", sound[:-1], flipped, another_kernel, another_release):
        entry.write_bytes(damaged)
        assert compilations(tmp_path) == 1
    assert compilations(tmp_path) == 0


@pytest.mark.parametrize(("folder_mode", "entry_mode"), [(0o700, 0o600), (0o1777, 0o644)])
def test_whoever_may_read_the_folder_may_read_its_entries(tmp_path, folder_mode, entry_mode):
    tmp_path.chmod(folder_mode)
    compilations(tmp_path)
    assert {entry.stat().st_mode & 0o777 for entry in tmp_path.iterdir()} == {entry_mode}


def test_an_unusable_folder_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert compilations(tmp_path / "file" / "below") > 0
    assert compilations("/proc") > 0  # Read-only, even for root.


def multiply_on_a_full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    multiply_and_count()


@pytest.mark.gpu  # The emulator's compiler needs files of its own.
def test_a_full_disk_leaves_no_litter(tmp_path):
    assert compilations(tmp_path, call_in_process, multiply_on_a_full_disk) > 0
    assert not list(tmp_path.iterdir())


def test_processes_may_share_a_folder(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(compilations, [tmp_path] * 4)) > 0
    assert {entry.suffix for entry in tmp_path.iterdir()} == {".kernel"}
    assert compilations(tmp_path) == 0


def test_the_longest_unused_entries_go_when_it_is_full(tmp_path):
    compilations(tmp_path)
    (used,) = tmp_path.iterdir()
    others = [tmp_path / name for name in ("notes.txt", *(f"{age:016x}.kernel" for age in range(4)))]
    for age, path in enumerate([*others, used]):
        path.touch()
        os.truncate(path, path.stat().st_size or 100 << 20)
        os.utime(path, (0, 1000 - age))
    assert compilations(tmp_path) == 0
    assert compilations(tmp_path, EMULATOR_GPU="a100") > 0
    assert [path.exists() for path in (used, *others)] == [True, True, True, True, False, False]


def test_a_kernel_is_keyed_by_what_it_includes(tmp_path):
    shutil.copytree(ROOT / "csrc", tmp_path, dirs_exist_ok=True)
    embed = runpy.run_path(str(tmp_path / "embed.py"))["embedded_source"]

    def hashes():
        return dict(re.findall(r'^\{"kernels/(\S+)", "(\w+)"', embed(), re.MULTILINE))

    before = hashes()
    for name in "cpu/planner.c", "kernels/emulation/cut.h":
        (tmp_path / name).write_text((tmp_path / name).read_text() + "\n")
    changed = {name for name, after in hashes().items() if after != before[name]}
    assert changed == {f"emulation/{name}" for name in ("cut.h", "magnitudes.cu", "residues.cu", "slices.cu")}
