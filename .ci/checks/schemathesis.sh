#!/usr/bin/env bash
# Generated requests, the same in every run, get no 5xx and only answers that the OpenAPI document describes.
set -euo pipefail
# shellcheck source=.ci/service.sh
source .ci/service.sh

config=$PWD/.ci/schemathesis.toml
DATELINE_JWT_SECRET=$(openssl rand -hex 32)
export DATELINE_JWT_SECRET
start_service demo --reports 2000
token=$("$DATELINE_BINARY" token --role ingest,analyst,auditor,admin --source '*' --sub simulation)
cd "$scratch"
timeout 20m schemathesis --config-file "$config" run "$DATELINE_URL/openapi.json" \
    --header "Authorization: Bearer $token" --generation-deterministic --max-examples "${EXAMPLES:-30}" \
    --phases examples,coverage,fuzzing --suppress-health-check all --request-timeout 90 \
    --checks not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance
