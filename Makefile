PYTHON ?= python3
LEDGER ?= embedded
BIN := .venv/bin
PROTOS := proto/wire/records.proto proto/wire/node.proto proto/wire/audit.proto proto/wire/organisations.proto

.PHONY: install demo test lint bench proto schema

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[torch,dev]'
	touch $@

demo: install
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

proto: install
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=. --pyi_out=. $(PROTOS)
	$(BIN)/python -m grpc_tools.protoc -Iproto --grpc_python_out=. proto/wire/node.proto proto/wire/audit.proto

schema: install
	$(BIN)/python -c 'import json, audit.report.schema as s; print(json.dumps(s.Sealed.model_json_schema(), indent=1))' > docs/report.schema.json
