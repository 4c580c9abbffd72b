#!/usr/bin/env bash
# The example alert rules are valid.
set -euo pipefail
# shellcheck source=.ci/install.sh
source .ci/install.sh

command -v promtool >/dev/null || install_packages prometheus
promtool check rules --lint-fatal examples/alerts.yml
