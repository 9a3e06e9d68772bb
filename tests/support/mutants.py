"""Kernels with a line changed, on an emulated GPU: how a test shows that it would notice a fault."""

import emulator

from .processes import ROOT


def mutant_environment(folder, file, old, new):
    """The variables for a process in which `file`, under csrc/, has `new` in place of `old`."""
    text = (ROOT / "csrc" / file).read_text()
    assert text.count(old) == 1
    (folder / file).parent.mkdir(parents=True)
    (folder / file).write_text(text.replace(old, new))
    variables = emulator.environment("a100", sanitize=False)
    compile = variables["EMULATOR_COMPILE"].replace("gcc", f"gcc -I{folder}", 1)
    return variables | {"EMULATOR_COMPILE": compile, "EMULATOR_KERNELS": folder, "CGEMM_CACHE_DIR": folder}
