# shellcheck shell=bash
# What `test` and `lint` share. Sourced from the repository's root. Each function fails if its
# tools cannot be had, and installs again only when the pinned versions change.

source scripts/lib.sh

here=$PWD/interop/node
venv=$tools/node-python
# wasmd links its virtual machine through cgo. Without inlining, the build is shorter; `go vet` needs
# the same settings to share its cache.
export CGO_ENABLED=1 PYTHONPYCACHEPREFIX=$tools/node-pycache
export GOFLAGS="${GOFLAGS:-} -buildvcs=false -gcflags=all=-l"

need_go() {
    # Debian's Go is too old. Listing fetches only the modules that get compiled.
    need go - go && command -v cc >/dev/null && go list -C "$here" -deps ./... tool >/dev/null
}

need_python() {
    if ! cmp -s "$here/requirements.txt" "$venv/installed"; then
        echo "Installing the Python packages" >&2
        local python=python3
        if ! python3 -c 'import ensurepip, tomllib' 2>/dev/null; then
            install_package - python || return
            python=$tools/python/bin/python3
        fi
        "$python" -m venv --clear "$venv" &&
            "$venv/bin/pip" install -q --disable-pip-version-check --no-compile -r "$here/requirements.txt" &&
            cp "$here/requirements.txt" "$venv/installed" || return
    fi
    PATH=$venv/bin:$PATH
}
