"""The shape of csrc/ that docs/architecture.md describes."""

import graphlib
import re
from collections import defaultdict
from pathlib import PurePosixPath

import pytest
from support import ROOT

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
CODE = {
    PurePosixPath(path.relative_to(ROOT / "csrc")): COMMENT.sub("", path.read_text())
    for path in sorted((ROOT / "csrc").rglob("*"))
    if path.suffix in {".c", ".h", ".cu"}
}
INCLUDES = [
    (path, PurePosixPath(name))
    for path, code in CODE.items()
    for name in re.findall(r'^\s*#\s*include "(.*)"', code, re.MULTILINE)
]
BELOW = {
    "core": set(),
    "kernels": {"core"},
    "cpu": {"core"},
    "cuda": {"core", "kernels"},
    "compiler": {"core", "cuda"},
    "run": {"core", "cuda", "cpu"},
    "accelerate": {"core", "cuda", "run"},
    "xla": {"core", "cuda", "run"},
    "python": {"core", "cuda", "cpu", "run", "accelerate", "xla"},
}
TYPE_NAME = re.compile(
    r"""^typedef\ (?:struct|union|enum)[^;{]*\{(?:[^\n]*|.*?\n)\}\ (\w+);  # With a body,
      | ^typedef\ [^;{(]*\(\*(\w+)\)                                       # a pointer to a function,
      | ^typedef\ [^;{(\[]*?(\w+)(?:\ __attribute__|[;(\[])                # or any other.""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
# A build takes one of each group of siblings, which define the same verbs and types.
SIBLINGS = [r"kernels/(source|schedule|sink|multiply_add)/.*", r"(cpu)/(x86/.*|portable(?:_weighers)?\.c)"]
VERBS = {"source": "source_has_tile", "schedule": "schedule_work", "sink": "sink_take"}


def test_includes_point_down_the_layers():
    assert {path.parts[0] for path in CODE} == set(BELOW)
    assert [(path, name) for path, name in INCLUDES if name not in CODE] == []
    upward = [
        (path, name) for path, name in INCLUDES if name.parts[0] not in {path.parts[0], *BELOW[path.parts[0]]}
    ]
    assert upward == []


def test_the_host_includes_only_the_kernels_parameters():
    shared = {name for path, name in INCLUDES if name.parts[0] == "kernels" != path.parts[0]}
    assert shared
    assert [name for name in shared if not name.name.endswith("parameters.h")] == []


def test_its_callers_include_one_header_of_the_engine():
    assert {str(name) for path, name in INCLUDES if name.parts[0] == "run" != path.parts[0]} == {"run/run.h"}


def test_modules_make_no_circle():
    """x.c and x.h are one module."""
    graph = defaultdict(set)
    for path, name in INCLUDES:
        graph[str(path.with_suffix(""))] |= {str(name.with_suffix(""))} - {str(path.with_suffix(""))}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" is included by ".join(error.args[1]), pytrace=False)


def test_a_type_name_has_one_meaning():
    homes = defaultdict(set)
    for path, code in CODE.items():
        groups = [match[1] for pattern in SIBLINGS if (match := re.fullmatch(pattern, str(path)))]
        names = ["".join(found) for found in TYPE_NAME.findall(code)]
        assert len(names) == len(re.findall(r"^typedef ", code, re.MULTILINE)), f"{path} was misread"
        for name in names:
            homes[name].add(f"the siblings in {groups[0]}" if groups else str(path))
    assert {name: places for name, places in homes.items() if len(places) > 1} == {}


@pytest.mark.parametrize("kind", VERBS)
def test_the_main_loops_name_no_particular_part(kind):
    defines_verb = re.compile(rf"^(#define|INLINE \w+) {VERBS[kind]}\(", re.MULTILINE)
    parts = {path for path, code in CODE.items() if path.parent.name == kind and defines_verb.search(code)}
    assert len(parts) > 1
    loops = {path: code for path, code in CODE.items() if path.parent.name == "loops"}
    assert [(path, name) for path, name in INCLUDES if path in loops and name in parts] == []
    names = {word for path in parts for word in path.stem.split("_")} - {"store"}  # Also a plain verb.
    for path, code in loops.items():
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", code)}
        assert not words & names, path
        assert path.suffix != ".cu" or f"#include {kind.upper()}\n" in code
