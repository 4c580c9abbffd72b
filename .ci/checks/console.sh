#!/usr/bin/env bash
# The console: its lint, its types against the OpenAPI document, its unit tests, and its pages in Chromium.
# Needs Node.js 20.19 or later.
set -euo pipefail
# shellcheck source=.ci/install.sh
source .ci/install.sh

[[ ${CHROMIUM:-} ]] || install_packages chromium
cd tests/browser
retry npm ci --no-audit --no-fund
npm test
