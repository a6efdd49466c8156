# shellcheck shell=bash
# What `test` and `lint` share. Sourced from the repository's root. Each function fails if its
# tools cannot be had, and installs again only when the pinned versions change.

source scripts/lib.sh

here=$PWD/interop/node
# wasmd links its virtual machine through cgo. Unoptimised, the build is shorter; `go vet` needs
# the same settings to share its cache.
export CGO_ENABLED=1 PYTHONPYCACHEPREFIX=$tools/node-pycache
export GOFLAGS="${GOFLAGS:-} -buildvcs=false '-gcflags=all=-N -l -dwarf=false'"

need_go() {
    # Debian's Go is too old. Listing fetches only the modules that get compiled.
    need go - go && command -v cc >/dev/null && go list -C "$here" -deps ./... tool >/dev/null
}

need_python() {
    need_python_packages "$here/requirements.txt" "$tools/node-python"
}
