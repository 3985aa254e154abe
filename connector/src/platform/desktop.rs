//! Shows a notification on the desktop, through the system's own program for that.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::runner::{self, Limits};

const LIMITS: Limits = Limits {
    time: Duration::from_secs(10),
    output_bytes: 64 * 1024,
};

const APPLE_SCRIPT: &str = r#"on run argv
        display notification (item 2 of argv) with title (item 1 of argv)
    end run"#;

/// Windows shows a toast only for an installed application, so it comes in PowerShell's name.
const POWERSHELL_SCRIPT: &str = r"
    $manager = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime]
    $toast = $manager::GetTemplateContent('ToastText02')
    $lines = $toast.GetElementsByTagName('text')
    $lines.Item(0).InnerText = $env:HIVE_TITLE
    $lines.Item(1).InnerText = $env:HIVE_TEXT
    $application = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe'
    $manager::CreateToastNotifier($application).Show([Windows.UI.Notifications.ToastNotification]::new($toast))";

/// The texts are passed as arguments or variables, and are never part of a script.
pub async fn notify(title: &str, text: &str) -> Result<()> {
    let mut command;
    if cfg!(windows) {
        command = Command::new("powershell");
        command.args([
            "-NoProfile",
            "-NonInteractive",
            "-Command",
            POWERSHELL_SCRIPT,
        ]);
        command.envs([("HIVE_TITLE", title), ("HIVE_TEXT", text)]);
    } else if cfg!(target_os = "macos") {
        command = Command::new("osascript");
        command.args(["-e", APPLE_SCRIPT, "--", title, text]);
    } else {
        // It reads backslash escapes in the text, and the desktop then reads markup.
        let text = escape_markup(&text.replace('\\', r"\\"));
        command = Command::new("notify-send");
        command.args(["--app-name=Hive", "--", title, &text]);
    }
    let program = command.as_std().get_program().display().to_string();
    let finished = runner::run(command, &[], LIMITS).await;
    let finished = finished.with_context(|| format!("cannot run {program}; install it"))?;
    ensure!(
        finished.succeeded(),
        "{program} failed: {}",
        finished.complaint()
    );
    Ok(())
}

/// Slack gives a meaning to the same three characters.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
