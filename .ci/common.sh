# Sourced by the checks.

# need COMMAND:PACKAGE... installs the Debian package of each missing command.
need() {
    local pair missing=()
    for pair; do command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}"); done
    ((${#missing[@]})) || return 0
    apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}" ||
        fail "THIS CHECK CANNOT RUN: install ${missing[*]}"
}

need_postgres() {
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need initdb:postgresql
}

need_docker() {
    docker info >/dev/null 2>&1 || fail "THIS CHECK CANNOT RUN: no Docker engine answers"
}

fail() {
    echo "$0: $*" >&2
    exit 1
}
