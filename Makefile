# `make serve RUNTIME=gpu` installs ONNX Runtime for CUDA. ARGS go to the server or to pytest.
RUNTIME ?= cpu
# A version for uv to find or download, or the path of an interpreter.
PYTHON ?= $(shell cat .python-version)
LOCAL_UV := .uv/bin/uv
UV ?= $(or $(shell command -v uv),$(LOCAL_UV))
UV_PREREQUISITE := $(filter $(LOCAL_UV),$(UV))
BIN := .venv/bin
INSTALL := "$(UV)" pip install --python $(BIN)/python --constraint constraints.txt --editable
# uv compiles no bytecode, so with this variable every process would recompile every import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: serve test lint

serve: .venv/$(RUNTIME).serve
	$(BIN)/wlac serve $(ARGS)

# Two files at a time, with one thread each for torch: its threads spin when they share a core.
test: .venv/$(RUNTIME).dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/$(RUNTIME).dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# From /, because pyenv's python3 fails here if the version in .python-version is not installed.
$(LOCAL_UV):
	@(cd / && python3 -m venv --clear "$(CURDIR)/.uv") >/dev/null 2>&1 || \
		{ echo "wlac: install uv, or python3 with its venv module (Debian: python3-venv)" >&2; exit 1; }
	.uv/bin/pip install --quiet --constraint constraints.txt uv

# The two runtimes overwrite each other, so a change of runtime starts from an empty directory.
.venv/$(RUNTIME).created: .python-version | $(UV_PREREQUISITE)
	@"$(UV)" python find --system --no-project "$(PYTHON)" >/dev/null 2>&1 || \
		"$(UV)" python install --no-bin "$(PYTHON)" >/dev/null 2>&1 || \
		{ echo "wlac: install Python $(PYTHON): uv can neither find nor download it" >&2; exit 1; }
	"$(UV)" venv --clear --seed --python "$(PYTHON)" .venv
	touch $@

.venv/$(RUNTIME).serve: .venv/$(RUNTIME).created pyproject.toml constraints.txt | $(UV_PREREQUISITE)
	$(INSTALL) ".[$(RUNTIME),train]"
	touch $@

.venv/$(RUNTIME).dev: .venv/$(RUNTIME).serve | $(UV_PREREQUISITE)
	$(INSTALL) ".[$(RUNTIME),train,align,zh,postgres,peers,dev]"
	touch $@
