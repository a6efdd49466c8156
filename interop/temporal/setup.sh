# shellcheck shell=bash
# What `test` and `lint` share. Sourced from the repository's root. Each function fails if its
# tools cannot be had, and installs again only when the pinned versions change.

source scripts/lib.sh

here=$PWD/interop/temporal
export CGO_ENABLED=0 PYTHONPYCACHEPREFIX=$tools/temporal-pycache

need_go() {
    # Debian's Go is too old.
    need go - go && go mod download -C "$here/go"
}

need_python() {
    need_python_packages "$here/requirements.txt" "$tools/temporal-python"
}

need_chromium() {
    # conda-forge has none.
    command -v chromium >/dev/null || { [[ $EUID -eq 0 ]] && need chromium chromium chromium; } || return
    ROWCAST_TEST_CHROMIUM=$(command -v chromium)
    export ROWCAST_TEST_CHROMIUM
}

need_node() {
    # So is Debian's Node.js.
    need npm - nodejs || return
    local project=$here/typescript
    cmp -s "$project/package-lock.json" "$project/node_modules/.installed" && return
    echo "Installing the npm packages" >&2
    (cd "$project" && npm ci --ignore-scripts --prefer-offline --no-audit --no-fund --loglevel error >&2) &&
        cp "$project/package-lock.json" "$project/node_modules/.installed"
}
