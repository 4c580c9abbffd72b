#!/usr/bin/env bash
# The console: its lint, its types against the OpenAPI document, its unit tests, and its pages in Chromium.
set -euo pipefail
# shellcheck source=.ci/install.sh
source .ci/install.sh

[[ ${CHROMIUM:-} ]] || install_packages chromium
command -v npm >/dev/null || install_packages npm
cd tests/browser
retry npm ci --no-audit --no-fund
npm test
