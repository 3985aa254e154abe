//! The service as a launchd agent.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Map, json};

use super::Service;

pub fn file(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(format!("Library/LaunchAgents/{name}.plist")))
}

pub fn agent(
    service: &Service,
    variables: &[(String, String)],
    restart_seconds: u32,
) -> Result<String> {
    let variables = variables
        .iter()
        .map(|(name, value)| (name.clone(), json!(value)));
    let agent = json!({
        "Label": service.name,
        "ProgramArguments": [service.program.to_string_lossy(), "connect"],
        "EnvironmentVariables": Map::from_iter(variables),
        "RunAtLoad": true,
        "KeepAlive": {"SuccessfulExit": false},
        "ThrottleInterval": restart_seconds,
        "StandardErrorPath": service.log.to_string_lossy(),
    });
    let mut text = Vec::new();
    plist::to_writer_xml(&mut text, &agent)?;
    Ok(String::from_utf8(text)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_has_a_log_and_its_values_stay_text() {
        let proxy = [("HTTPS_PROXY".into(), "http://a:<&>@proxy".into())];
        let service = Service {
            name: "hive".into(),
            program: "/a & b/hive".into(),
            home: "/h".into(),
            log: "/h/connector.log".into(),
            environment: Vec::new(),
        };
        let text = agent(&service, &proxy, 5).unwrap();
        let read: serde_json::Value = plist::from_bytes(text.as_bytes()).unwrap();
        assert_eq!(read["ProgramArguments"], json!(["/a & b/hive", "connect"]));
        assert_eq!(read["EnvironmentVariables"]["HTTPS_PROXY"], proxy[0].1);
        assert_eq!(read["StandardErrorPath"], "/h/connector.log");
        assert_eq!(read["KeepAlive"]["SuccessfulExit"], false);
    }
}
