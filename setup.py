"""The one part of the build that pyproject.toml cannot state: the C module."""

from setuptools import setup

setup(
    cffi_modules=["native/extension.py:ffi"],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
