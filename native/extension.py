"""Tells cffi how to build `engine.ring._native` from every C file here. setup.py runs it."""

import re
from pathlib import Path

from cffi import FFI

NATIVE = Path("native")  # setuptools wants paths relative to the project's root


def adapters(header: str) -> str:
    """For `hr_replay`: each kernel that takes only integers and pointers, behind one signature."""
    functions, branches = [], []
    for result, name, listed in re.findall(r"^(void|int) (hr_\w+)\(([^)]*,[^)]*)\);", header, re.M):
        if "double" in listed:
            continue
        types = [re.sub(r"\w+$", "", parameter.strip()) for parameter in listed.split(",")]
        call = f"{name}({', '.join(f'({type})a[{at}]' for at, type in enumerate(types))})"
        body = f"return {call};" if result == "int" else f"{call}; return 1;"
        functions.append(f"static int call_{name}(const uintptr_t *a) {{ {body} }}")
        branches.append(f'if (!strcmp(name, "{name}")) return call_{name};')
    finder = ["hr_adapter hr_adapter_of(const char *name) {", *branches, "return 0; }"]
    return "\n".join(functions + finder)


header = (NATIVE / "kernels.h").read_text()

ffi = FFI()
ffi.cdef("\n".join(line for line in header.splitlines() if not line.startswith("#")))
ffi.set_source(
    "engine.ring._native",
    f'#include <string.h>\n#include "kernels.h"\n{adapters(header)}',
    sources=sorted(map(str, NATIVE.glob("*.c"))),
    depends=sorted(map(str, NATIVE.glob("*.h"))),
    include_dirs=[str(NATIVE)],
    extra_compile_args=["-O3", "-std=gnu11", "-fvisibility=hidden"],
)
