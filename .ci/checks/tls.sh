#!/usr/bin/env bash
# The service works on a Postgres over TLS, and refuses one whose certificate it cannot verify.
set -euo pipefail
# shellcheck source=.ci/service.sh
source .ci/service.sh

# pg_virtualenv runs this script again, with a throwaway server on loopback that the PG* variables name.
if [[ -z ${CERTIFICATES:-} ]]; then
    CERTIFICATES=$(mktemp -d)
    export CERTIFICATES
    trap 'rm -rf "$CERTIFICATES"' EXIT
    certify() {
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 -subj "/CN=$1" \
            -keyout "$CERTIFICATES/$1.key" -out "$CERTIFICATES/$1.crt" "${@:2}" 2>/dev/null
    }
    certify authority
    certify stranger
    certify localhost -CA "$CERTIFICATES/authority.crt" -CAkey "$CERTIFICATES/authority.key" \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
    ((EUID)) || chown -R postgres "$CERTIFICATES"
    pg_virtualenv -t -i '--encoding=UTF8 --locale=C' -o ssl=on -o "ssl_cert_file=$CERTIFICATES/localhost.crt" \
        -o "ssl_key_file=$CERTIFICATES/localhost.key" "$0"
    exit
fi

url() { echo "postgres://$PGUSER@$1:$PGPORT/postgres?sslmode=verify-full&sslrootcert=$CERTIFICATES/$2.crt"; }

start_service serve --database-url "$(url localhost authority)"
curl --fail --silent --show-error "$DATELINE_URL/readyz"
encrypted=$(psql -XAtc "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'dateline'")
[[ $encrypted == t ]]

for unverifiable in "$(url localhost stranger)" "$(url 127.0.0.1 authority)"; do
    refusal=$(timeout 60 "$DATELINE_BINARY" serve --listen 127.0.0.1:0 --database-url "$unverifiable" 2>&1) && exit 1
    grep 'invalid peer certificate' <<<"$refusal"
done
