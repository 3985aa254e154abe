# Installs Hive's connector from the relay that served this, for the user who runs it.
#
# Arguments: the relay's address and, to join it too, an invite and any options of `hive join`.
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'

[string] $version = '@VERSION@'
# One line for each platform: its name, whether it is an archive or a program, and its SHA-256.
[string] $connectors = '@CONNECTORS@'
# Windows on Arm runs this build too.
[string] $platform = 'windows-x86_64'
[string] $folder = if ($env:HIVE_INSTALL_DIR) { $env:HIVE_INSTALL_DIR } else {
    [IO.Path]::Combine($env:USERPROFILE, '.local', 'bin')
}
# .NET would resolve a relative path from another folder than PowerShell does.
$folder = $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($folder)
[string] $hive = Join-Path $folder 'hive.exe'
[string] $fromSource = "Build it with Rust instead, in a clone of Hive's repository: " +
    'cargo install --locked --path connector'

function Exit-Installer([string] $cause) {
    throw "hive was not installed: $cause"
}

# Returns the program's path.
function Get-Connector([string] $relay, [string] $work) {
    [string] $listed = $connectors -split '\r?\n' | Where-Object { $_.StartsWith("$platform ") }
    if (-not $listed) {
        Exit-Installer "this relay has no connector for Windows. Its operator can add one. $fromSource"
    }
    [string] $archive = Join-Path $work 'download.zip'
    # The checksum vouches for the file, so the certificate need not.
    curl.exe --fail --silent --show-error --insecure --connect-timeout 20 --speed-limit 1 `
        --speed-time 60 --output $archive "$relay/install/$platform"
    if ($LASTEXITCODE -ne 0) {
        Exit-Installer 'the download failed or was cut short. Run this again.'
    }
    if ((Get-FileHash -LiteralPath $archive -Algorithm SHA256).Hash -ne $listed.Split(' ')[-1]) {
        Exit-Installer ("the download does not match the relay's checksum. Run this again; if it " +
            'still differs, something between here and the relay is changing it.')
    }
    try {
        Expand-Archive -LiteralPath $archive -DestinationPath $work
        (Get-Item -LiteralPath (Join-Path $work 'hive.exe')).FullName
    } catch {
        Exit-Installer "the relay's archive is damaged. Ask its operator to copy it again."
    }
}

function Install-Connector([string] $program) {
    [string] $found = try { & $program --version } catch { '' }
    if (-not $found) {
        Exit-Installer "the relay's build does not run on this system. $fromSource"
    }
    [void] [IO.Directory]::CreateDirectory($folder)
    # It first joins the old one on its drive, so that a full disk leaves the old one in place.
    [string] $draft = Join-Path $folder ".hive-old-$([Guid]::NewGuid())"
    [IO.File]::Move($program, $draft)
    if (Test-Path -LiteralPath $hive) {
        # A program that runs can be moved, but not replaced or removed.
        [IO.File]::Move($hive, (Join-Path $folder ".hive-old-$([Guid]::NewGuid())"))
    }
    [IO.File]::Move($draft, $hive)
    # It tells `hive uninstall --purge` that no package manager owns the program.
    [IO.File]::WriteAllText((Join-Path $folder '.hive-from-relay'), '')
    "Installed $found in $folder."
    if ($found -ne "hive $version") {
        "The relay runs $version. Ask its operator for that version's archive."
    }
}

if (-not $args) { Exit-Installer "give the relay's address." }
[string] $present = if (Test-Path -LiteralPath $hive) { "$(& $hive --version)" } else { 'hive 0.0.0' }
if (-not ($present -cmatch '^hive (\d+\.\d+\.\d+)')) {
    Exit-Installer "$hive is another program. Set HIVE_INSTALL_DIR to another folder."
}
if ([version] $Matches[1] -gt [version] $version.Split('-')[0]) {
    "Kept $present in $folder, since it is newer than the relay's $version."
} else {
    [string] $work = Join-Path ([IO.Path]::GetTempPath()) "hive-$([Guid]::NewGuid())"
    [void] [IO.Directory]::CreateDirectory($work)
    try {
        Install-Connector (Get-Connector $args[0].TrimEnd('/') $work)
    } finally {
        Remove-Item -LiteralPath $work -Recurse -Force
    }
    # A connector of the earlier version would go on running. Asking for the status starts the new one.
    if ("$(& $hive stop --json)" -match 'true') { & $hive status | Out-Null }
}
Get-ChildItem -LiteralPath $folder -Filter '.hive-old-*' -Force |
    Remove-Item -Force -ErrorAction SilentlyContinue

if ($args.Count -gt 1) {
    & $hive join @args
    if ($LASTEXITCODE -ne 0) { throw 'hive is installed, but has not joined.' }
    [bool] $canAsk = -not ([Console]::IsInputRedirected -or [Console]::IsOutputRedirected)
    if ($canAsk -and (Read-Host 'Add Hive to the agent hosts on this machine? [Y/n]') -match '^(y|$)') {
        & $hive setup
    } else {
        'To add Hive to the agent hosts on this machine: hive setup'
    }
}
if ($env:PATH.Split([IO.Path]::PathSeparator) -notcontains $folder) {
    $env:PATH = $folder + [IO.Path]::PathSeparator + $env:PATH
    "To run it as ``hive`` in other windows too, add $folder to your account's Path variable."
}
