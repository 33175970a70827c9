PYTHON ?= python3
VENV ?= .venv
CAD := $(VENV)/bin/cad
# Looked for under $CAD_DATA.
DATA ?= cbis-ddsm inbreast mias
RUNS ?= runs

.PHONY: run install test lint weights bench

run: install
ifdef INPUT
	$(CAD) run "$$INPUT"
else
	$(CAD) demo
endif

install: $(VENV)/.base

test: $(VENV)/.dev
	$(VENV)/bin/pytest

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# The classifiers train on the new segmenter's outlines, so the order matters.
weights: $(VENV)/.dev
	$(CAD) train detect $(DATA) --public-data -o $(RUNS)
	$(CAD) train segment $(DATA) --public-data -o $(RUNS)
	$(CAD) train classify $(DATA) --public-data -o $(RUNS)
	$(CAD) train classify $(DATA) --public-data -o $(RUNS) --preset paper
	cp $(RUNS)/*.onnx $(RUNS)/*.json weights/

bench: install
	$(VENV)/bin/python benchmarks/speed.py

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(VENV)/bin/pip install --quiet --editable '.[train,dev]'
	touch $@
