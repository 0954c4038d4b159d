"""Tells cffi how to build `engine.ring._native` from every C file here. setup.py runs it."""

from pathlib import Path

from cffi import FFI

NATIVE = Path("native")  # setuptools wants paths relative to the project's root

header = (NATIVE / "kernels.h").read_text().splitlines()

ffi = FFI()
ffi.cdef("\n".join(line for line in header if not line.startswith("#")))
ffi.set_source(
    "engine.ring._native",
    '#include "kernels.h"',
    sources=sorted(map(str, NATIVE.glob("*.c"))),
    depends=sorted(map(str, NATIVE.glob("*.h"))),
    include_dirs=[str(NATIVE)],
    extra_compile_args=["-O3", "-std=gnu11", "-fvisibility=hidden"],
)
