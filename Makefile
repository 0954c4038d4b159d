# Every target first sets up what it needs, in .venv. To choose the interpreter: make PYTHON=...

PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11
SPU_PYTHON ?= python3.11 python3
BUILD_INPUTS := pyproject.toml setup.py $(wildcard native/*.c native/*.h native/*.py)
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: demo test extras lint soak bench bench-spu bench-all install clean

demo: .venv/installed
	.venv/bin/hushring run scenarios/health/scenario.yaml

test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 .venv/bin/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(ARGS)

# With these installed, `make test` also runs the tests that need an extra.
extras: .venv/installed-dev
	.venv/bin/python $(PIP_INSTALL) torch==2.13.0
	.venv/bin/python $(PIP_INSTALL) --editable '.[onnx,torch,transformers,tables,he,ray,plot,models]'

lint: .venv/installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	$(CC) -std=gnu11 -O3 -Wall -Wextra -Werror -fPIC -shared native/*.c -o /dev/null

soak: .venv/installed
	.venv/bin/python -m soak $(ARGS)

bench: .venv/installed
	.venv/bin/python -m benchmarks $(ARGS)

bench-spu: .venv/installed .venv-spu/installed
	.venv/bin/python -m benchmarks --spu-python .venv-spu/bin/python $(ARGS)

bench-all: .venv/installed .venv-spu/installed
	.venv/bin/python $(PIP_INSTALL) matplotlib gmpy2 phe pandas pyarrow tpchgen-cli
	.venv/bin/python -m benchmarks.suite .venv-spu/bin/python $(ARGS)

install: .venv/installed

clean:
	rm -rf .venv .venv-spu build dist *.egg-info engine/ring/_native.*

.venv/installed: $(BUILD_INPUTS) | .venv/bin/pip
	@echo "Installing Hushring into .venv and building its C code"
	@.venv/bin/python $(PIP_INSTALL) --editable .
	@touch $@

.venv/installed-dev: $(BUILD_INPUTS) | .venv/bin/pip
	@echo "Installing Hushring and the development tools into .venv"
	@.venv/bin/python $(PIP_INSTALL) --editable '.[dev]'
	@.venv/bin/python -m compileall -q engine
	@touch .venv/installed $@

.venv-spu/installed: | .venv-spu/bin/pip
	.venv-spu/bin/python $(PIP_INSTALL) spu==0.9.5
	@touch $@

.venv/bin/pip:
	@$(call make_venv,.venv,$(PYTHON),>= (3, 11),3.11 or later,PYTHON)

.venv-spu/bin/pip:
	@$(call make_venv,.venv-spu,$(SPU_PYTHON),== (3, 11),3.11 (for SPU),SPU_PYTHON)

# Arguments: the directory, the candidates, a test of the version, that test in words, the variable.
make_venv = for python in $(2); do \
	    if "$$python" -c 'import ensurepip, sys; sys.exit(not sys.version_info[:2] $(3))' 2>/dev/null; \
	    then echo "Creating $(1) with $$python"; exec "$$python" -m venv $(1); fi; \
	done; \
	echo "Found no Python $(4) that can create a virtual environment. Tried: $(2)." >&2; \
	echo "Install one (on Debian and Ubuntu: python3-venv and python3-dev)," \
	    "or name it: make $(5)=/path/to/python" >&2; \
	exit 1
