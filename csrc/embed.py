"""Writes the C file that holds the kernels' sources, and a hash of this folder, for cuda/embedded.h."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def sources(*patterns: str) -> list[Path]:
    """The C and CUDA files that match, in an order that is the same everywhere."""
    found = {path for pattern in patterns for path in ROOT.glob(pattern)}
    return sorted(path for path in found if path.suffix in {".c", ".h", ".cu", ".cuh", ".inc"})


def source_hash(paths: Iterable[Path] = ()) -> str:
    """Of all sources by default, which is what `_cgemm.source_hash` is when it was built from them."""
    digest = hashlib.sha256()
    for path in sorted(paths) or sources("**/*"):
        digest.update(path.relative_to(ROOT).as_posix().encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()


def included(path: Path) -> set[Path]:
    """The file, and all that it names in an #include, however indirectly."""
    names = re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE)
    return {path}.union(*(included(ROOT / name) for name in names if (ROOT / name).exists()))


def string_literal(text: bytes) -> str:
    plain = set(range(32, 127)) - set(b'"\\?')
    lines = ("".join(chr(c) if c in plain else f"\\{c:03o}" for c in line) for line in text.splitlines())
    return '""' + "".join(f'\n"{line}\\n"' for line in lines)


def embedded_source() -> str:
    files = sources("kernels/**/*", "core/*.h")
    entries = "".join(
        f'{{"{path.relative_to(ROOT).as_posix()}", "{source_hash(included(path))[:32]}", '
        f"{string_literal(path.read_bytes())}}},\n"
        for path in files
    )
    return (
        '#include "cuda/embedded.h"\n'
        f"const EmbeddedFile embedded_files[] = {{\n{entries}}};\n"
        f"const int embedded_file_count = {len(files)};\n"
        f'const char embedded_hash[] = "{source_hash()}";\n'
    )
