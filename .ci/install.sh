# shellcheck shell=bash
# Installs what the checks need. A check that needs a Debian package sources this and calls install_packages.

CARGO_DENY=0.19.0
CARGO_MACHETE=0.9.1
SHELLCHECK=0.11.0

retry() {
    "$@" || { sleep 5 && "$@"; } || { sleep 30 && "$@"; }
}

install_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    retry apt-get update -qq
    DEBIAN_FRONTEND=noninteractive retry apt-get install -qq --no-install-recommends "${missing[@]}"
}

# Puts the pinned tools on PATH. They are kept between runs, in a folder named after the pins.
install_tools() {
    local pins tools
    pins=$(cat .ci/install.sh .ci/requirements.txt | sha256sum | cut -c 1-12)
    tools=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/dateline-ci/$pins
    if [[ ! -e $tools/complete ]] || ! "$tools/python/bin/python" -c ''; then
        rm -rf "$tools"
        python3 -m venv "$tools/python"
        retry "$tools/python/bin/pip" install --quiet --disable-pip-version-check --requirement .ci/requirements.txt
        # Prebuilt where micromamba is at hand, since compiling them takes minutes.
        if ! micromamba create --quiet --yes --prefix "$tools/native" --channel conda-forge \
            "cargo-deny=$CARGO_DENY" "cargo-machete=$CARGO_MACHETE" "shellcheck=$SHELLCHECK"; then
            install_packages shellcheck
            retry cargo install --locked --root "$tools/native" "cargo-deny@$CARGO_DENY" "cargo-machete@$CARGO_MACHETE"
        fi
        touch "$tools/complete"
    fi
    export PATH="$tools/python/bin:$tools/native/bin:$PATH"
}
