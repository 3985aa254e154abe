//! The service as a systemd user unit.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

pub fn file(name: &str) -> Option<PathBuf> {
    let settings = etcetera::choose_base_strategy().ok()?.config_dir();
    Some(settings.join(format!("systemd/user/{name}.service")))
}

pub fn unit(program: &Path, environment: &[(String, String)], restart_seconds: u32) -> String {
    let quoted = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
                .replace('%', "%%")
        )
    };
    let variables: String = environment
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
        .collect();
    format!(
        "[Unit]\nDescription=Hive connector\nStartLimitIntervalSec=0\n\n[Service]\nExecStart={} \
         connect\n{variables}Restart=on-failure\nRestartSec={restart_seconds}\n\n[Install]\nWantedBy=default.target\n",
        quoted(&program.to_string_lossy())
    )
}
