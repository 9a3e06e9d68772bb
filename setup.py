"""Builds the extension module `_cgemm`. The rest of the package is described in pyproject.toml."""

import os
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FLAGS = ["-std=gnu11", "-O2", "-fvisibility=hidden", "-pthread"]
# Arithmetic is rounded as written. Nothing reads errno or the exception flags, which lets loops vectorise.
FLAGS += ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]


def cuda_include(header: str) -> str:
    """The folder of a CUDA header: from NVIDIA's wheels, else from a system toolkit."""
    folders = [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/cuda_*/include"))]
    folders += [folder for entry in sys.path for folder in Path(entry).glob("nvidia/cu13/include")]
    folders += [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include"), Path("/usr/include")]
    for folder in folders:
        if (folder / header).is_file():
            return str(folder)
    raise FileNotFoundError(f"{header} was not found: build with pip's isolation, or set CUDA_HOME")


def nvrtc_library() -> str:
    """The NVRTC beside its header. That is 12 in an isolated build, whose kernels run on every driver."""
    root = Path(cuda_include("nvrtc.h")).parent
    return str(
        min(path for folder in ("lib", "lib64", "lib/*") for path in root.glob(f"{folder}/libnvrtc.so.1?"))
    )


def kernel_cache() -> str:
    """The package's own, so that the same kernels are compiled once for any number of builds."""
    try:
        return runpy.run_path("cgemm/_machine/locate.py")["cache_folder"]()
    except (ImportError, OSError):
        return ""


class BuildExtension(build_ext):
    """Embeds the kernels' sources, compiles side by side, and fills `_cgemm_kernels` beside the module."""

    def build_extension(self, extension: Extension) -> None:
        embedded = Path(self.build_temp, "embedded.c")
        embedded.parent.mkdir(parents=True, exist_ok=True)
        embedded.write_text(runpy.run_path("csrc/embed.py")["embedded_source"]())
        extension.sources = sorted({*extension.sources, str(embedded)})
        for folder in dict.fromkeys([np.get_include(), cuda_include("cuda.h"), cuda_include("nvrtc.h")]):
            extension.extra_compile_args += ["-isystem", folder]

        compile_files = self.compiler.compile

        def compile_side_by_side(
            sources: list[str], extra_postargs: list[str], **options: object
        ) -> list[str]:
            def compile_one(source: str) -> str:
                # Elsewhere loops are over a few axes, and vectorising them makes small calls slower.
                level = ["-O3"] if source.startswith(("csrc/cpu", "csrc/run/transfer")) else []
                return compile_files([source], extra_postargs=extra_postargs + level, **options)[0]

            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                return list(pool.map(compile_one, sources))

        self.compiler.compile = compile_side_by_side
        self.force = True  # Times of change miss headers, and a checkout of older sources.
        super().build_extension(extension)

        objects = compile_side_by_side(
            [str(path) for path in Path("csrc/compiler").glob("*.c")],
            output_dir=self.build_temp,
            include_dirs=extension.include_dirs,
            extra_postargs=extension.extra_compile_args,
        )
        shared = [
            name for name in extension.sources if name.startswith(("csrc/core", "csrc/cuda", str(embedded)))
        ]
        objects += self.compiler.object_filenames(shared, output_dir=self.build_temp)
        self.compiler.link_executable(
            objects,
            "compiler",
            self.build_temp,
            extension.libraries,
            extra_postargs=extension.extra_link_args,
        )

    def run(self) -> None:
        super().run()
        folder = Path(self.get_ext_fullpath("_cgemm")).with_name("_cgemm_kernels")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        subprocess.run(
            [shutil.copy(Path(self.build_temp, "compiler"), folder), nvrtc_library(), kernel_cache(), folder],
            check=True,
        )


setup(
    cmdclass={"build_ext": BuildExtension},
    ext_modules=[
        Extension(
            "_cgemm",
            sources=[
                str(path)
                for folder in ("core", "cpu", "cuda", "run", "accelerate", "xla", "python")
                for path in Path("csrc", folder).rglob("*.c")
            ],
            include_dirs=["csrc"],
            libraries=["dl", "m"],
            extra_compile_args=[*FLAGS, "-Wall", "-Wextra"],
            extra_link_args=["-pthread"],
        )
    ],
)
