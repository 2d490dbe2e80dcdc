PYTHON ?= python3
LEDGER ?= embedded
BIN := .venv/bin
PROTOS := proto/fedwitness/v1
GENERATED := fl_core/messages/generated

.PHONY: install demo test lint bench proto schema

install: .venv/.installed

.venv/.installed: .venv/.runnable
	$(BIN)/pip install --quiet --editable '.[torch,dev]'
	touch $@

# Without the developers' tools, some of which have no wheels for the newest Python.
.venv/.runnable: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[torch]'
	touch $@

demo: .venv/.runnable
	$(BIN)/fl-lab demo --ledger $(LEDGER)

test: install lint
	$(BIN)/pytest -q -rs --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks

# protoc names its modules after the protos' folder, so they are moved and their imports mended.
proto: install
	mkdir -p .generated
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=.generated --pyi_out=.generated $(PROTOS)/*.proto
	$(BIN)/python -m grpc_tools.protoc -Iproto --grpc_python_out=.generated $$(grep -l '^service' $(PROTOS)/*.proto)
	for file in .generated/fedwitness/v1/*; do \
	  sed -E 's/fedwitness\.v1( import|\.[a-z]+_pb2)/fl_core.messages.generated\1/' $$file > $(GENERATED)/$${file##*/}; \
	done
	rm -r .generated

schema: install
	$(BIN)/python -c 'import json, fedwitness.audit.report.schema as s; print(json.dumps(s.Sealed.model_json_schema(), indent=1))' > docs/report.schema.json
