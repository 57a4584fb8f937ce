"""Compile every kernel once for each instruction set."""

import os
import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("cnvlib_ext")
GENERATED = Path("build/cython")
SHARED_RUNTIME = "cnvlib_ext._runtime"
HEADERS = [str(path) for path in KERNELS.glob("*.h")]

# A checked build has bounds checks and the sanitizer, and only the portable back end.
CHECKED = bool(os.environ.get("CNVLIB_CHECKED"))
PORTABLE_ONLY = CHECKED or bool(os.environ.get("CNVLIB_PORTABLE_ONLY"))

BACKENDS = {"portable": ["-DCNVLIB_PORTABLE"]}
if platform.machine() in ("x86_64", "AMD64") and not PORTABLE_ONLY:
    BACKENDS["sse2"] = ["-msse2"]
    BACKENDS["avx2"] = ["-mavx2", "-mfma"]
    BACKENDS["avx512"] = [f"-mavx512{part}" for part in ("f", "dq", "bw", "vl")] + ["-mfma"]

SANITIZE = ["-fsanitize=undefined", "-fno-sanitize-recover=all"] if CHECKED else []
FLAGS = ["-O1" if CHECKED else "-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", *SANITIZE]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
}


def for_backend(kernel: Extension, backend: str) -> Extension:
    """Return the kernel's build under cnvlib_ext/<backend>/."""
    name = kernel.name.rpartition(".")[2]
    # Object files are named after their source, so each back end needs a source of its own.
    alias = GENERATED / backend / f"{name}.c"
    if not alias.exists():
        alias.parent.mkdir(parents=True, exist_ok=True)
        alias.write_text(f'#include "../cnvlib_ext/{name}.c"\n')
    (KERNELS / backend).mkdir(exist_ok=True)
    return Extension(
        f"cnvlib_ext.{backend}.{name}",
        [str(alias)],
        depends=[*kernel.sources, *HEADERS],
        include_dirs=[str(KERNELS)],
        extra_compile_args=FLAGS + BACKENDS[backend],
        extra_link_args=SANITIZE,
    )


def extensions(sources: list[Path]) -> list[Extension]:
    """Return the builds of `sources`; those with a leading underscore are built only once."""
    modules = [Extension(f"cnvlib_ext.{path.stem}", [str(path)]) for path in sources]
    runtime = Extension(SHARED_RUNTIME, [str(KERNELS / "_runtime.c")], extra_compile_args=["-g0"])
    translated = cythonize(
        [*modules, runtime],
        build_dir=str(GENERATED),
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED_RUNTIME,
    )
    common = [module for module in translated if "._" in module.name]
    kernels = [module for module in translated if module not in common]
    return common + [for_backend(kernel, backend) for kernel in kernels for backend in BACKENDS]


if __name__ == "__main__":
    setup(
        ext_modules=extensions(sorted(KERNELS.glob("*.pyx"))),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
