# Sourced by the checks.

tools=${HIVE_CI_TOOLS:-/opt/hive-ci}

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

# need_python NAME PACKAGE... installs the packages in the environment $tools/NAME.
need_python() {
    python3 -c 'import ensurepip' 2>/dev/null || need ensurepip:python3-venv
    [[ -x $tools/$1/bin/pip ]] || python3 -m venv "$tools/$1"
    "$tools/$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}" || fail "THIS CHECK CANNOT RUN: install ${*:2}"
}

# need_conda NAME PACKAGE... installs conda-forge's packages in the environment $tools/NAME, unless it exists.
need_conda() {
    [[ -d $tools/$1/conda-meta ]] || micromamba create --quiet --yes --prefix "$tools/$1" --channel conda-forge "${@:2}" ||
        fail "THIS CHECK CANNOT RUN: install micromamba, or put ${*:2} in $tools/$1"
}

# Building LeanCTX takes about 6 minutes on 2 cores.
need_leanctx() {
    export HIVE_TEST_LEANCTX=$tools/lean-ctx/bin/lean-ctx
    [[ -x $HIVE_TEST_LEANCTX ]] ||
        (cd / && cargo install --quiet lean-ctx --version 3.12.0 --debug --no-default-features --features http-server \
            --root "$tools/lean-ctx" --config 'profile.dev.package.lean-ctx.opt-level=0')
}

need_docker() {
    docker info >/dev/null 2>&1 || fail "THIS CHECK CANNOT RUN: no Docker engine answers"
}

fail() {
    echo "$0: $*" >&2
    exit 1
}

# check COMMAND... runs one check of several, and `report` then ends with the results of all.
results=()
failed=0
check() {
    printf '\n===== %s\n' "$*"
    local started=$SECONDS verdict=passed
    # A check that hangs must not keep the others from being reported.
    timeout --kill-after=30s 30m "$@" || { verdict=FAILED; failed=1; }
    results+=("$(printf '%-7s %5ds  %s' "$verdict" $((SECONDS - started)) "$*")")
}

report() {
    printf '\n===== Results\n'
    printf '%s\n' "${results[@]}"
    exit "$failed"
}
