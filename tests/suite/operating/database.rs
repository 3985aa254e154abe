//! Backup, restore and upgrade.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use hive_tests::{Relay, Run, Workstation, scratch, texts};
use sqlx::{Connection, PgConnection, migrate::Migrator};

use super::assert_entries_cross;

fn assert_a_backup_restores(mut relay: Relay) {
    let desk = relay.machine("desk");
    let laptop = Workstation::joined(&relay, "laptop");
    assert_entries_cross(&laptop, &desk, "before");
    let log = desk.log();
    let audit = relay.cli(&["audit"]).ok();
    let backup = relay.backup();
    assert_eq!(
        fs::metadata(&backup).unwrap().permissions().mode() & 0o077,
        0,
        "it holds the signing key"
    );
    let late = relay.machine("late");
    relay
        .command()
        .arg("restore")
        .arg(&backup)
        .run()
        .fails_with("already holds a relay");

    relay.replace_database(Some(&backup));
    assert_eq!((desk.log(), relay.cli(&["audit"]).ok()), (log, audit));
    assert_entries_cross(&laptop, &desk, "after");
    assert_eq!(
        late.read("after=0").status,
        401,
        "it enrolled after the backup"
    );
}

#[test]
fn a_backup_of_the_operators_postgres_restores_entries_access_and_the_certificate() {
    assert_a_backup_restores(Relay::builder().args(&["--tls-self-signed"]).start());
}

#[test]
fn a_backup_of_the_private_postgres_restores_too() {
    assert_a_backup_restores(Relay::builder().private().start());
}

#[test]
fn a_cut_backup_restores_nothing_and_a_whole_one_can_follow() {
    let relay = Relay::start();
    let folder = scratch();
    relay.machine("desk");
    let whole = relay.backup();
    let cut = folder.path().join("cut");
    let bytes = fs::read(&whole).unwrap();
    fs::write(&cut, &bytes[..bytes.len() - 100]).unwrap();
    let elsewhere = || {
        let mut command = relay.command();
        command
            .env_remove("DATABASE_URL")
            .arg("--data-dir")
            .arg(folder.path().join("data"));
        command
    };
    elsewhere()
        .arg("restore")
        .arg(&cut)
        .run()
        .fails_with("nothing was restored");
    elsewhere().arg("restore").arg(&whole).run().ok();
    assert_eq!(
        texts(
            &elsewhere().args(["machines", "--json"]).run().json()["machines"],
            "name"
        ),
        ["desk"]
    );
}

#[test]
fn a_database_from_a_newer_relay_is_refused_untouched() {
    let mut relay = Relay::start();
    relay.stop();
    relay.sql("insert into _sqlx_migrations values (9999, 'from the future', now(), true, '', 0)");
    let state =
        || relay.sql("select relay::text from relay union all select count(*)::text from vaults");
    let before = state();
    for command in [
        &["serve", "--listen", "127.0.0.1:0"][..],
        &["invite", "--vault", "new"],
    ] {
        relay
            .cli(command)
            .fails_with("written by a newer hive-relay");
    }
    assert_eq!(state(), before);
}

/// Refills the tables of an older schema, `public`, from those of the current one, `newer`.
const COPY_BACK: &str = "
    set session_replication_role = replica;
    do $$ declare name text; columns text; begin
        for name, columns in
            select table_name, string_agg(format('%I', column_name), ', ') from \
            information_schema.columns
            where table_schema = 'public' and table_name <> '_sqlx_migrations' and is_generated = \
            'NEVER' and to_regclass(format('newer.%I', table_name)) is not null group by 1
        loop
            execute format('delete from public.%1$I;
                insert into public.%1$I (%2$s) overriding system value select %2$s from \
                newer.%1$I', name, columns);
        end loop;
    end $$;
    select setval(format('public.%I', sequencename), last_value) from pg_sequences
    where schemaname = 'newer' and to_regclass(format('public.%I', sequencename)) is not null;
    drop schema newer cascade";

#[test]
fn each_older_schema_is_upgraded_with_its_data() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let all = runtime
        .block_on(Migrator::new(Path::new(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../migrations"
        ))))
        .unwrap();
    let mut relay = Relay::start();
    let desk = relay.machine("desk");
    let laptop = Workstation::joined(&relay, "laptop");
    assert_entries_cross(&laptop, &desk, "at first");

    // The second migration is the first with a log to keep.
    for count in 2..all.iter().len() {
        let log = desk.log();
        relay.stop();
        relay.sql("alter schema public rename to newer; create schema public");
        runtime.block_on(async {
            let mut connection = PgConnection::connect(&relay.database_url()).await.unwrap();
            let older = Migrator::with_migrations(all.iter().take(count).cloned().collect());
            older.run(&mut connection).await.unwrap();
            connection.close().await.unwrap();
        });
        relay.sql(COPY_BACK);
        relay.resume();

        assert_eq!(
            relay.sql("select count(*)::text from _sqlx_migrations"),
            [all.iter().len().to_string()]
        );
        assert_eq!(desk.log(), log);
        assert_entries_cross(&laptop, &desk, &format!("from schema {count}"));
    }
}
