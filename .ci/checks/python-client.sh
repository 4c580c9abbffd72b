#!/usr/bin/env bash
# A client generated from openapi/ type-checks against its test, and works against the service.
set -euo pipefail
# shellcheck source=.ci/service.sh
source .ci/service.sh

start_service serve --policy examples/files/policy.toml
# It warns at length about the CSV, NDJSON and TOML bodies, which it has no support for.
openapi-python-client generate --path openapi/openapi.json --meta none --output-path "$scratch/dateline_client" \
    >"$scratch/generated" 2>&1 || { cat "$scratch/generated" && false; }
MYPYPATH=$scratch mypy --strict --follow-imports silent --cache-dir "$scratch/mypy" tests/python/round_trip.py
DATELINE_TOKEN=$("$DATELINE_BINARY" token --role ingest,reader --source '*') PYTHONPATH=$scratch \
    python tests/python/round_trip.py
