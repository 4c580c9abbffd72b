# shellcheck shell=bash
# For checks: `start_service serve` (or `demo`) runs DATELINE_BINARY on a private Postgres until the check ends.
# It sets DATELINE_URL, and `scratch`, a folder that is removed at the end.

start_service() {
    scratch=$(mktemp -d)
    unset DATABASE_URL
    export DATELINE_DATA_DIR=$scratch/data NO_PROXY=127.0.0.1
    "$DATELINE_BINARY" "$@" --listen 127.0.0.1:0 >"$scratch/stdout" 2>"$scratch/log" &
    service=$!
    trap stop_service EXIT
    for _ in {1..1200}; do
        sleep 0.25
        DATELINE_URL=$(sed -n 's/^listening on //p' "$scratch/stdout")
        if [[ $DATELINE_URL ]]; then
            export DATELINE_URL
            return
        fi
        kill -0 "$service" || break
    done
    echo "the service did not start" >&2
    return 1
}

stop_service() {
    local status=$?
    kill "$service" 2>/dev/null || true
    wait "$service" || true
    ((status == 0)) || grep -v '"level":"INFO"' "$scratch/log" | tail -n 20 >&2 || true
    rm -rf "$scratch"
}
