# shellcheck shell=bash
# Finds or installs what tests and benchmarks need, and runs a throwaway PostgreSQL on loopback.
# Sourced from the repository's root.

tools=$PWD/target/tools
scratch=$(mktemp -d)
# Nothing here is debugged, and writing that information slows Go's compiler.
[[ ${GOFLAGS:-} == *-dwarf* ]] || export GOFLAGS="${GOFLAGS:-} -gcflags=all=-dwarf=false"
trap clean_up EXIT
trap 'exit 130' INT TERM

clean_up() {
    if [[ -n ${background:-} ]]; then
        kill -TERM -- "-$background" 2>/dev/null || true
        wait "$background" || true
    fi
    if [[ -f $scratch/postgres/data/postmaster.pid ]]; then
        as_postgres_owner "$postgres_bin/pg_ctl" stop --silent -D "$scratch/postgres/data" -m immediate
    fi
    rm -rf -- "$scratch"
}

# Usage: in_background COMMAND..., and later finish_background, which prints its output and has its status.
# Downloads and servers leave the cores idle, so two things run at a time.
in_background() {
    # In a process group of its own, so that all of it can be stopped.
    set -m
    "$@" >"$scratch/background.log" 2>&1 </dev/null &
    background=$!
    set +m
}

finish_background() {
    local status=0
    wait "$background" || status=$?
    background=
    cat "$scratch/background.log"
    return $status
}

# Says that something cannot be had. In CI that is a failure.
missing() {
    if [[ ${CI:-} == true ]]; then
        echo "error: $1 could not be found or installed" >&2
        exit 1
    fi
    echo "SKIPPED: whatever needs $1, which could not be found or installed" >&2
}

# Usage: install_package DEBIAN_NAME CONDA_NAME [MORE_FROM_CONDA]...
# From Debian when run as root, and otherwise from conda-forge into target/tools.
install_package() {
    echo "Installing $2" >&2
    if [[ $EUID -eq 0 && $1 != - ]] && command -v apt-get >/dev/null; then
        apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$1" >/dev/null && return
    fi
    command -v micromamba >/dev/null &&
        micromamba create -y -q -p "$tools/$2" -c conda-forge --override-channels "${@:2}" >/dev/null
}

# Usage: need COMMAND DEBIAN_NAME CONDA_NAME
need() {
    command -v "$1" >/dev/null && return
    PATH=$PATH:$tools/$3/bin
    command -v "$1" >/dev/null || { install_package "$2" "$3" && command -v "$1" >/dev/null; }
}

# With its extension for S3, which it would otherwise download.
need_duckdb() {
    local package=duckdb-cli=1.5.1
    PATH=$tools/$package/bin:$PATH
    [[ -x $tools/$package/bin/duckdb ]] || install_package - $package duckdb-extension-httpfs=1.5.1
}

# Exports ROWCAST_TEST_PGBOUNCER. conda-forge has none, so Debian's is unpacked into target/tools,
# which needs no root and starts no service.
need_pgbouncer() {
    local home=$tools/pgbouncer
    ROWCAST_TEST_PGBOUNCER=$(PATH=$PATH:/usr/sbin:$home command -v pgbouncer) || {
        unpack_pgbouncer "$home" && ROWCAST_TEST_PGBOUNCER=$home/pgbouncer
    } || return
    export ROWCAST_TEST_PGBOUNCER
}

unpack_pgbouncer() {
    echo "Installing pgbouncer" >&2
    local work=$scratch/apt package packages
    local apt=(-qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
    mkdir -p "$work/lists/partial" "$work/cache" "$1" && apt-get "${apt[@]}" update || return
    mapfile -t packages < <(apt-cache "${apt[@]}" depends pgbouncer | grep -oE 'lib(event|c-ares|cares)[^ ]*')
    (cd "$work" && apt-get "${apt[@]}" download pgbouncer "${packages[@]}") || return
    for package in "$work"/*.deb; do
        dpkg-deb -x "$package" "$1" || return
    done
    printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "$(echo "$1"/usr/lib/*-linux-*)" "$1/usr/sbin/pgbouncer" >"$1/pgbouncer"
    chmod +x "$1/pgbouncer"
}

# Usage: need_python_packages REQUIREMENTS VENV
need_python_packages() {
    if ! cmp -s "$1" "$2/installed"; then
        echo "Installing the Python packages" >&2
        local python=python3
        if ! python3 -c 'import ensurepip, tomllib' 2>/dev/null; then
            install_package - python || return
            python=$tools/python/bin/python3
        fi
        "$python" -m venv --clear "$2" &&
            "$2/bin/pip" install -q --disable-pip-version-check --no-compile -r "$1" &&
            cp "$1" "$2/installed" || return
    fi
    PATH=$2/bin:$PATH
}

# Usage: run_pytest FOLDER [ARGUMENT]...
# A signal for the script must reach pytest, which stops what it started.
run_pytest() {
    cd "$1" || return
    pytest --basetemp "$scratch/pytest" "${@:2}" <&0 &
    runner=$!
    trap 'kill -TERM "$runner" 2>/dev/null; wait "$runner" || true; exit 130' INT TERM
    wait "$runner"
}

find_postgres() {
    local initdb
    for initdb in "$(command -v initdb)" /usr/lib/postgresql/*/bin/initdb "$tools/postgresql/bin/initdb"; do
        if [[ -x $initdb ]]; then
            postgres_bin=$(dirname -- "$(realpath -- "$initdb")")
            return
        fi
    done
    return 1
}

# PostgreSQL refuses to run as root.
as_postgres_owner() {
    if [[ $EUID -eq 0 ]]; then (cd / && runuser -u nobody -- "$@"); else "$@"; fi
}

# Usage: make_certificate NAME SUBJECT EXTENSIONS, signed by ca.key, in the current folder.
make_certificate() {
    openssl req -new -nodes -newkey rsa:2048 -keyout "$1.key" -subj "/CN=$2" |
        openssl x509 -req -days 2 -CA ca.crt -CAkey ca.key -CAcreateserial -extfile <(echo "$3") -out "$1.crt"
}

make_certificates() (
    cd "$1" || exit
    for authority in ca other; do
        openssl req -x509 -nodes -days 2 -newkey rsa:2048 -keyout $authority.key -out $authority.crt -subj "/CN=$authority"
    done
    make_certificate server localhost subjectAltName=DNS:localhost
    make_certificate client by_certificate extendedKeyUsage=clientAuth
    chmod 600 ./*.key
) 2>/dev/null

# Usage: start_postgres [SETTING=VALUE]...
# Exports ROWCAST_TEST_POSTGRES, the folder of its programs, and ROWCAST_TEST_CERTIFICATES if it serves TLS.
start_postgres() {
    if ! find_postgres && ! { install_package postgresql postgresql && find_postgres; }; then
        missing PostgreSQL
        return
    fi
    local home=$scratch/postgres password=$RANDOM$RANDOM$RANDOM port
    local settings=("listen_addresses='127.0.0.1'" "unix_socket_directories='$home'")
    mkdir "$home"
    echo "$password" >"$home/password"
    if need openssl openssl openssl && make_certificates "$home"; then
        settings+=(ssl=on "ssl_cert_file='$home/server.crt'" "ssl_key_file='$home/server.key'" "ssl_ca_file='$home/ca.crt'")
        export ROWCAST_TEST_CERTIFICATES=$home
    else
        missing OpenSSL
    fi
    if [[ $EUID -eq 0 ]]; then
        chmod 711 "$scratch"
        chown -R nobody "$home"
    fi
    as_postgres_owner "$postgres_bin/initdb" -D "$home/data" -U rowcast --pwfile "$home/password" \
        -E UTF8 --locale C -A scram-sha-256 --no-sync >/dev/null
    printf '%s\n' "${settings[@]}" "$@" >>"$home/data/postgresql.conf"
    printf '%s\n' "hostssl all by_certificate 127.0.0.1/32 cert" "host all all 127.0.0.1/32 scram-sha-256" \
        "local all all scram-sha-256" >"$home/data/pg_hba.conf"

    # A port may be taken.
    for _ in 1 2 3 4 5; do
        port=$((20000 + RANDOM % 10000))
        if as_postgres_owner "$postgres_bin/pg_ctl" start --silent -w -D "$home/data" -l "$home/log" -o "-p $port"; then
            export ROWCAST_TEST_POSTGRES=postgres://rowcast:$password@127.0.0.1:$port/postgres
            export ROWCAST_TEST_POSTGRES_BIN=$postgres_bin
            return
        fi
    done
    cat "$home/log" >&2
    return 1
}
