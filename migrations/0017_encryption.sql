alter table vaults add column is_encrypted boolean not null default false;

-- Each encrypted vault's signed list of who holds its key. Retention does not reach it.
create table key_log (
    vault_id integer not null references vaults on delete cascade,
    -- From 0.
    number integer not null,
    hash text not null,
    statement text not null,
    signature text not null,
    primary key (vault_id, number)
);
