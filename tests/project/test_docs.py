"""README.md and docs/: their Python examples run, and the files and headings that they name exist."""

import importlib.util
import re

import pytest
from support import ROOT, run_python, why_no_gpu

PAGES = [path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if path.exists()]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NEEDS_GPU = re.compile(r"""["']cuda|\.cuda\b|to_device|cupy|numba""")
IMPORT = re.compile(r"^(?:import|from) (\w+)", re.MULTILINE)
PATH = re.compile(r"(?<=[`\s])((?:\.ci/)?\w[\w/]*(?:\.(?:c|h|cu|py|pyi|csv|md|toml)|/))(?=[`\s])")
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
OWN_FILES = {"run.csv", "sweep.csv", "script.py"}  # The reader's, in commands.


def why_not(example):
    missing = [name for name in IMPORT.findall(example) if not importlib.util.find_spec(name)]
    return (
        f"{missing[0]} is not installed" if missing else why_no_gpu() if NEEDS_GPU.search(example) else None
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples(page, tmp_path):
    """A page's examples run in order, in one namespace, but for those that this machine cannot run."""
    examples = EXAMPLE.findall(page.read_text())
    reasons = {example: why_not(example) for example in examples}
    script = tmp_path / "examples.py"
    script.write_text(
        "\n".join([f"import os; os.chdir({str(tmp_path)!r})", *(x for x in examples if not reasons[x])])
    )
    run_python(script)
    if left_out := list(filter(None, reasons.values())):
        pytest.skip(f"{len(examples) - len(left_out)} of {len(examples)} ran: {left_out[0]}")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "tests/emulator/README.md"], ids=lambda page: page.stem)
def test_named_paths_exist(page):
    """A page may leave out a path's first folders."""
    folders = ["csrc", "cgemm", "tests", "tools", "docs", "examples", ".ci"]
    paths = [*ROOT.iterdir(), *(path for folder in folders for path in (ROOT / folder).rglob("*"))]
    known = [f"/{path.relative_to(ROOT)}{'/' * path.is_dir()}" for path in paths]
    named = set(PATH.findall(EXAMPLE.sub("", page.read_text()))) - OWN_FILES
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in known)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in LINK.findall(EXAMPLE.sub("", page.read_text())):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
