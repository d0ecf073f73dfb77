PYTHON ?= python3
BIN := .venv/bin
# The three environments are built side by side.
MAKEFLAGS += -j3

.PHONY: demo test lint bench extension screenshots

demo: .venv/installed
	$(BIN)/respmotion demo -o demo-output --overwrite

test: lint .venv-5.10/installed .venv-5.12/installed
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-test
	$(BIN)/python Testing/benchmarks/reconstruction.py
	$(BIN)/python Testing/benchmarks/tracking.py
	$(BIN)/python Testing/benchmarks/applications.py
	$(BIN)/python Testing/benchmarks/breathhold.py
	$(BIN)/python Testing/benchmarks/sharp_volume.py
	$(BIN)/python Testing/benchmarks/panels.py
	$(BIN)/python Testing/benchmarks/scale.py

extension:
	$(PYTHON) Resources/build_archive.py dist/RespiratoryMotion.zip $(if $(MAC_REVISION),--mac-revision=$(MAC_REVISION))

screenshots: .venv/installed-test
	cd Testing && ../$(BIN)/python -m application.screenshots

# Only the packages that this release of Slicer bundles.
.venv-%/installed: Testing/bundled/%.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install -q -r $<
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-test: .venv/installed
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q -e '.[test,learn]'
	touch $@
