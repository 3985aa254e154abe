-- One ordered log per vault.
--
-- A mark is a random number drawn for each commit. Entries are only ever appended, so a database
-- holds a given (seq, mark) only if it holds the whole history that led to it. That pair is a cursor.

create table logs (
    vault_id integer primary key references vaults,
    head_seq bigint not null default 0,
    head_mark bigint not null,
    head_stored_at timestamptz,
    pruned_seq bigint not null default 0,
    pruned_mark bigint not null
) with (fillfactor = 20);

-- No foreign keys: each would cost a lookup per entry, and vaults and machines are never deleted.
create table entries (
    seq bigint not null,
    mark bigint not null,
    stored_at timestamptz not null,
    vault_id integer not null,
    ttl_seconds integer not null,
    -- Derived from (vault, machine id, worker, key), so this constraint is the idempotency rule.
    id uuid not null unique,
    machine_id uuid not null,
    private_to uuid,
    -- UTF-8 JSON of the entry as sent, plus its machine's name. jsonb cannot hold U+0000.
    payload bytea not null,
    primary key (vault_id, seq)
-- Statistics of a nearly empty table would have connections cache plans that scan all of it.
) with (autovacuum_analyze_threshold = 1000);

create table receipts (
    vault_id integer not null,
    seq bigint not null,
    machine_id uuid not null references machines,
    worker text not null,
    read_at timestamptz not null default now(),
    primary key (vault_id, seq, machine_id, worker)
);
