PYTHON ?= python3
VENV ?= .venv
CAD := $(VENV)/bin/cad
# Looked for under $CAD_DATA.
DATA ?= cbis-ddsm inbreast mias rsna
RELEASE := 5ae1d7b
RUNS ?= runs

.PHONY: run install test test-quick lint weights whole-image-weights bench bench-parts bench-papers

run: install
ifdef INPUT
	$(CAD) run "$$INPUT"
else
	$(CAD) demo
endif

install: $(VENV)/.base

test: $(VENV)/.dev
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-quick: $(VENV)/.dev
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m "not slow"

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	npx --yes oxlint@1.100.0 cad

# The detector starts from release 0.3.0's, whose segmenter and `paper` classifier ship unchanged.
# The classifier learns from the marks of the detector's first run.
weights: $(VENV)/.dev
	mkdir -p $(RUNS)/start
	for file in detect.onnx detect.json; do \
		git show $(RELEASE):weights/$$file > $(RUNS)/start/$$file || exit 1; done
	$(CAD) train detect $(DATA) --public-data --config configs/shipped/detect-first.yaml --from $(RUNS)/start -o $(RUNS)/first
	$(CAD) train classify $(DATA) --public-data --config configs/shipped/classify.yaml -o $(RUNS)/first
	$(CAD) train detect $(DATA) --public-data --config configs/shipped/detect.yaml --from $(RUNS)/first -o $(RUNS)/final
	cp $(RUNS)/first/classify.onnx $(RUNS)/first/classify.json $(RUNS)/final/
	$(CAD) train calcifications inbreast mias --public-data -o $(RUNS)/final
	$(CAD) train score $(DATA) -o $(RUNS)/final
	$(CAD) train score $(DATA) -o $(RUNS)/final --preset paper
	cp $(RUNS)/final/*.onnx $(RUNS)/final/*.json weights/

whole-image-weights: $(VENV)/.dev
	$(CAD) train classify busi ultrasound-250 --model ultrasound --public-data -o $(RUNS)/ultrasound
	$(CAD) train classify breakhis --model histology --public-data -o $(RUNS)/histology
	for name in ultrasound histology; do for kind in onnx json; do \
		cp $(RUNS)/$$name/whole-image.$$kind weights/$$name.$$kind; done; done

bench: $(VENV)/.dev
	$(VENV)/bin/pip install --quiet --editable '.[bench]'
	for name in speed archive validation review serve; do $(VENV)/bin/python benchmarks/$$name.py || exit 1; done

bench-parts bench-papers: bench-%: $(VENV)/.dev
	$(VENV)/bin/python benchmarks/$*.py -o $(RUNS)/benchmarks

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(VENV)/bin/pip install --quiet --editable '.[train,cluster,serve,dev]'
	touch $@
