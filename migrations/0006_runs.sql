-- Runs. `runs` and `run_steps` change only while their vault's row in `logs` is locked.

-- What listing, deadlines and pruning need, derived from the steps.
create table runs (
    vault_id integer not null references vaults,
    id uuid not null,
    opened_at timestamptz not null,
    changed_at timestamptz not null,
    -- The present phase's deadline. Null once the run is closed.
    open_until timestamptz,
    summary json not null,
    primary key (vault_id, id)
);
create index runs_open on runs (open_until) where open_until is not null;

-- A copy of each run's entries, because retention removes them from the log.
create table run_steps (
    vault_id integer not null,
    run_id uuid not null,
    seq bigint not null,
    document json not null,
    primary key (vault_id, run_id, seq),
    foreign key (vault_id, run_id) references runs on delete cascade
);

-- A row for each uploader: hashes are public, so only an upload shows that a machine has the content.
create table run_bundles (
    vault_id integer not null,
    run_id uuid not null,
    hash text not null,
    machine_id uuid not null references machines,
    uploaded_at timestamptz not null default clock_timestamp(),
    submitted boolean not null default false,
    content bytea not null,
    primary key (vault_id, run_id, hash, machine_id),
    foreign key (vault_id, run_id) references runs on delete cascade
);
-- Bundles are compressed already.
alter table run_bundles alter content set storage external;
