# Each target sets up what it needs in a local virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs gallery bench clean

demo: $(VENV)/.has-base
	$(BIN)/structsvm demo

test: $(VENV)/.has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.has-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/site
	@echo "The site is in build/site/index.html"

gallery: $(VENV)/.has-plot
	$(BIN)/python docs/draw_gallery.py

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ONLY)

clean:
	rm -rf $(VENV) dist .mypy_cache .pytest_cache .ruff_cache

$(VENV)/.has-base: pyproject.toml
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'structsvm needs Python 3.11 or later: make PYTHON=python3.11')"
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: $(VENV)/.has-base
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
