# shellcheck shell=sh
# Installs Hive's connector from the relay that served this, for the user who runs it.
#
# Arguments: the relay's address and, to join it too, an invite and any options of `hive join`.
set -eu

version='@VERSION@'
# One line for each platform: its name, whether it is an archive or a program, and its SHA-256.
connectors='@CONNECTORS@'
folder=${HIVE_INSTALL_DIR:-${HOME:?}/.local/bin}
from_source="Build it with Rust instead, in a clone of Hive's repository:
    cargo install --locked --path connector"

fail() {
    printf 'hive was not installed: %s\n' "$*" >&2
    exit 1
}

platform() {
    uname -sm | tr '[:upper:] ' '[:lower:]-' | sed 's/darwin/macos/; s/arm64/aarch64/'
}

checksum() {
    if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1" | cut -c 1-64
}

# Whether the `hive` in the folder is to stay: a package manager's link, or one newer than the relay's.
is_kept() {
    present=$("$folder/hive" --version 2>/dev/null | grep '^hive [0-9]') || return 1
    newest=$(printf '%s\n' "$version" "${present#hive }" | sort -t . -k 1,1n -k 2,2n -k 3,3n | tail -n 1)
    [ -L "$folder/hive" ] || [ "$newest" != "$version" ]
}

# Leaves the program in $work/hive.
download() {
    case $(platform) in
        mingw* | msys* | cygwin*) fail "on Windows, paste the invite's line for PowerShell there." ;;
    esac
    listed=$(printf '%s\n' "$connectors" | grep "^$(platform) ") ||
        fail "this relay has no connector for $(platform). Its operator can add one. $from_source"
    # The checksum vouches for the file, so the certificate need not.
    curl --fail --silent --show-error --insecure --connect-timeout 20 --speed-limit 1 \
        --speed-time 60 --output "$work/download" "$relay/install/$(platform)" ||
        fail "the download failed or was cut short. Run this again."
    [ "$(checksum "$work/download")" = "${listed##* }" ] ||
        fail "the download does not match the relay's checksum. Run this again; if it still" \
            "differs, something between here and the relay is changing it."
    case $listed in
        *' archive '*)
            if ! tar -xzf "$work/download" -C "$work" || ! mv "$work"/*/hive "$work/hive"; then
                fail "the relay's archive is damaged. Ask its operator to copy it again."
            fi
            ;;
        *) mv "$work/download" "$work/hive" ;;
    esac
}

# The old program stays until the new one has been seen to run.
put_in_place() {
    if [ -e "$folder/hive" ] && ! "$folder/hive" --version 2>/dev/null | grep -q '^hive [0-9]'; then
        fail "$folder/hive is another program. Set HIVE_INSTALL_DIR to another folder."
    fi
    if ! mkdir -p "$folder" || ! install -m 755 "$work/hive" "$draft"; then
        fail "$folder cannot be written. Set HIVE_INSTALL_DIR to another folder."
    fi
    found=$("$draft" --version) ||
        fail "the relay's build does not run on this system. $from_source"
    mv -f "$draft" "$folder/hive"
    # It tells `hive uninstall --purge` that no package manager owns the program.
    : >"$folder/.hive-from-relay"
    echo "Installed $found in $folder."
    [ "$found" = "hive $version" ] ||
        echo "The relay runs $version. Ask its operator for that version's archive."
}

offer_setup() {
    if [ -t 0 ] && [ -t 1 ]; then
        printf 'Add Hive to the agent hosts on this machine? [Y/n] '
        read -r answer || answer=n
        case $answer in
            '' | [Yy]*) "$folder/hive" setup || true && return ;;
        esac
    fi
    echo 'To add Hive to the agent hosts on this machine: hive setup'
}

[ $# -gt 0 ] || fail "give the relay's address after --."
relay=${1%/}
work=$(mktemp -d)
draft=$folder/.hive-$$
trap 'rm -rf "$work" "$draft"' EXIT
trap 'exit 1' HUP INT TERM

if is_kept; then
    echo "Kept $present in $folder, since it is a link or is newer than the relay's $version."
else
    download
    put_in_place
    # A connector of the earlier version would go on running. Asking for the status starts the new one.
    if "$folder/hive" stop --json 2>/dev/null | grep -q true; then
        "$folder/hive" status >/dev/null || true
    fi
fi
if [ $# -gt 1 ]; then
    "$folder/hive" join "$@"
    offer_setup
fi
if [ "$(command -v hive)" != "$folder/hive" ]; then
    echo "To run it as \`hive\`, add this to your shell's profile: export PATH=\"$folder:\$PATH\""
fi
