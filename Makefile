PYTHON ?= python3
# Slicer's Python. PYENV_VERSION selects it under pyenv, and means nothing elsewhere.
SLICER_PYTHON ?= PYENV_VERSION=3.12 python3.12

BIN := .venv/bin
SLICER_BIN := .venv-slicer/bin
BUNDLED := .venv-5.10/installed .venv-5.12/installed
WITH_SOURCES := PYTHONPATH="$(CURDIR)/ManifoldMotion"

# Python compiles and keeps what it imports, which is a small part of what pip would compile.
INSTALL := install -q --no-compile
unexport PYTHONDONTWRITEBYTECODE

# The panels are tested while torch is still being installed. Each target prints its output in one piece.
MAKEFLAGS += -j3 $(if $(filter output-sync,$(.FEATURES)),--output-sync=$(if $(filter test,$(MAKECMDGOALS)),target,none))

.PHONY: demo test test-backend test-panels test-slow lint bench extension screenshots slicer-python

demo: .venv/installed
	$(BIN)/respmotion demo -o demo-output --overwrite

test: test-panels test-backend lint

test-backend: .venv/installed-test
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow" Testing/backend

test-panels: .venv-slicer/installed $(BUNDLED)
	$(SLICER_BIN)/pytest -q -m "not slow" Testing/extension

test-slow: .venv-slicer/installed .venv/installed-test $(BUNDLED)
	$(BIN)/pytest -q -n 2 --dist worksteal -m slow Testing/backend
	$(SLICER_BIN)/pytest -q -m slow Testing/extension

lint: .venv/installed-test .venv-slicer/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-test .venv-slicer/installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python Testing/benchmarks/reconstruction.py
	$(BIN)/python Testing/benchmarks/motion.py
	$(BIN)/python Testing/benchmarks/tracking.py
	$(BIN)/python Testing/benchmarks/applications.py
	$(BIN)/python Testing/benchmarks/breathhold.py
	$(BIN)/python Testing/benchmarks/sharp_volume.py
	$(WITH_SOURCES) $(SLICER_BIN)/python Testing/benchmarks/panels.py
	$(BIN)/python Testing/benchmarks/scale.py

extension:
	$(PYTHON) Resources/build_archive.py dist/RespiratoryMotion.zip $(if $(MAC_REVISION),--mac-revision=$(MAC_REVISION))

screenshots: .venv-slicer/installed
	cd Testing && $(WITH_SOURCES) ../$(SLICER_BIN)/python -m application.screenshots

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip $(INSTALL) -e .
	touch $@

.venv/installed-test: .venv/installed
	$(BIN)/pip $(INSTALL) -e '.[test,learn]'
	touch $@

slicer-python:
	@$(SLICER_PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 12))' || { \
		echo "Slicer runs Python 3.12, and so must its tests. Install it, or set SLICER_PYTHON to its path." >&2; exit 1; }

.venv-slicer/installed: Testing/extension/requirements.txt Testing/bundled/5.12.txt | slicer-python
	$(SLICER_PYTHON) -m venv --clear .venv-slicer
	$(SLICER_BIN)/pip $(INSTALL) -r $<
	touch $@

# Only the packages that this release of Slicer bundles.
.venv-%/installed: Testing/bundled/%.txt .venv-slicer/installed
	$(SLICER_PYTHON) -m venv --clear --without-pip .venv-$*
	$(SLICER_BIN)/pip --python .venv-$*/bin/python $(INSTALL) -r $<
	touch $@
