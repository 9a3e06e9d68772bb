"""Runs the Python examples of README.md and docs/, each page's in order and in one namespace."""

import importlib.util
import re

import pytest
from support import ROOT, run_python, why_no_gpu

PAGES = [path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if path.exists()]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NEEDS_GPU = re.compile(r"""["']cuda|\.cuda\b|to_device|cupy|numba""")
IMPORT = re.compile(r"^(?:import|from) (\w+)", re.MULTILINE)


def why_not(example):
    missing = [name for name in IMPORT.findall(example) if not importlib.util.find_spec(name)]
    return (
        f"{missing[0]} is not installed" if missing else why_no_gpu() if NEEDS_GPU.search(example) else None
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples(page, tmp_path):
    """An example that this machine cannot run is left out, and so may the later ones that use its names."""
    examples = EXAMPLE.findall(page.read_text())
    reasons = {example: why_not(example) for example in examples}
    script = tmp_path / "examples.py"
    script.write_text(
        "\n".join([f"import os; os.chdir({str(tmp_path)!r})", *(x for x in examples if not reasons[x])])
    )
    run_python(script)
    if left_out := list(filter(None, reasons.values())):
        pytest.skip(f"{len(examples) - len(left_out)} of {len(examples)} ran: {left_out[0]}")
