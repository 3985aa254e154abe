//! Backs up and restores the database with Postgres's own tools.

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::{Context, bail, ensure};
use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions;
use tokio::process::Command;
use url::Url;

use crate::{
    db::{
        Database,
        schema::{self, Contents},
    },
    embedded_postgres::binaries,
    platform,
};

/// An earlier backup under the same name is replaced only by a whole one.
pub async fn dump(database: &Database, file: &Path) -> anyhow::Result<()> {
    let partial = file.with_added_extension("partial");
    let output = platform::create_private_file(&partial);
    let output = output.with_context(|| format!("cannot write {}", partial.display()))?;
    let mut command = tool(database, "pg_dump").await?;
    if Contents::of(&mut database.options.connect().await?)
        .await?
        .calls_for_own_schema()
    {
        command.args(["--schema", schema::OWN]);
    }
    if !command
        .arg("--format=custom")
        .stdout(output.try_clone()?)
        .status()
        .await?
        .success()
    {
        fs::remove_file(partial).ok();
        bail!("pg_dump failed, so no backup was written; its message is above");
    }
    output.sync_all()?;
    Ok(fs::rename(partial, file)?)
}

/// Restores only into a database without a relay, so that a mistake cannot destroy the newer data.
pub async fn restore(database: &Database, file: &Path) -> anyhow::Result<()> {
    let input = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    let contents = Contents::of(&mut database.options.connect().await?).await?;
    ensure!(
        !contents.has_relay(),
        "this database already holds a relay; restore into a new --data-dir or an empty database, \
         then start the relay on that"
    );
    if contents.has_tables {
        let listing = tool(database, "pg_restore")
            .await?
            .arg("--list")
            .arg(file)
            .output()
            .await?;
        ensure!(
            String::from_utf8_lossy(&listing.stdout).contains(&format!("SCHEMA - {}", schema::OWN)),
            "this database holds other tables, and the backup's would be mixed in with them; \
             restore into an empty database"
        );
    }
    let mut command = tool(database, "pg_restore").await?;
    let status = command
        .args(["--single-transaction", "--no-owner", "--no-privileges"])
        .stdin(input)
        .status()
        .await?;
    ensure!(
        status.success(),
        "pg_restore failed, so nothing was restored; its message is above"
    );
    Ok(())
}

async fn tool(database: &Database, program: &str) -> anyhow::Result<Command> {
    let mut connection = database.options.connect().await?;
    let version: i32 = sqlx::query_scalar("select current_setting('server_version_num')::integer")
        .fetch_one(&mut connection)
        .await?;
    let major = version.unsigned_abs() / 10_000;
    let folder =
        binaries::installed(program, Some(major)).or_else(|| binaries::installed(program, None));
    let folder = folder.with_context(|| {
        format!(
            "{program} was not found; install it, for example with `sudo apt install \
             postgresql-client-{major}`"
        )
    })?;
    let mut command = Command::new(folder.join(program));
    // Other users can read a command line, but not an environment.
    let mut url = Url::parse(&database.url)?;
    command.envs(take_password(&mut url)?.map(|password| ("PGPASSWORD", password)));
    command.arg(format!("--dbname={url}"));
    Ok(command)
}

/// A parameter wins over the password before the host, as it does in libpq.
fn take_password(url: &mut Url) -> anyhow::Result<Option<String>> {
    let before_host = url
        .password()
        .map(|it| percent_decode_str(it).decode_utf8());
    let before_host = before_host.transpose()?.map(String::from);
    url.set_password(None).ok();
    let parameter = url
        .query_pairs()
        .filter(|(name, _)| name == "password")
        .last();
    let password = parameter.map(|(_, value)| value.into()).or(before_host);
    // The others stay as they were written, since libpq would not read a `+` as a space.
    let others = url.query().map(|query| {
        let pairs = query
            .split('&')
            .filter(|pair| !pair.starts_with("password="));
        pairs.collect::<Vec<_>>().join("&")
    });
    url.set_query(others.as_deref().filter(|query| !query.is_empty()));
    Ok(password)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_password_stays_in_the_url() {
        for (given, left, password) in [
            ("postgres://u:a%40b@h/d", "postgres://u@h/d", Some("a@b")),
            (
                "postgres://u:a@h/d?password=b%26c",
                "postgres://u@h/d",
                Some("b&c"),
            ),
            (
                "postgres:///d?host=/a%20b&password=c&user=u",
                "postgres:///d?host=/a%20b&user=u",
                Some("c"),
            ),
            ("postgres://h/d", "postgres://h/d", None),
        ] {
            let mut url = Url::parse(given).unwrap();
            assert_eq!(take_password(&mut url).unwrap().as_deref(), password);
            assert_eq!(url.as_str(), left);
        }
    }
}
