# shellcheck shell=bash
# What `test` and `lint` share. Sourced from the repository's root. Each function fails if its
# tools cannot be had, and installs again only when the pinned versions change.

source scripts/lib.sh

here=$PWD/interop/node
# wasmd links its virtual machine through cgo. Unoptimised, the build is shorter; `go vet` needs
# the same settings to share its cache.
export CGO_ENABLED=1 PYTHONPYCACHEPREFIX=$tools/node-pycache
export GOFLAGS="${GOFLAGS:-} -buildvcs=false '-gcflags=all=-N -l -dwarf=false'"
# SDK 0.55 asks for a later Go than conda-forge has, which Go then fetches as it does a module.
export GOTOOLCHAIN=auto

# A Go module for each SDK: 0.53, with pluginhost and livedb, and the two later ones.
modules=(. sdk054 sdk055)

need_go() {
    # Debian's Go is too old.
    need go - go && command -v cc >/dev/null || return
    local module
    for module in "${modules[@]}"; do
        # Listing fetches only the modules that get compiled.
        go list -C "$here/$module" -deps ./... tool >/dev/null || return
    done
}

need_python() {
    need_python_packages "$here/requirements.txt" "$tools/node-python"
}
