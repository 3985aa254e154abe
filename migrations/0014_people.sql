-- Entries for the role `human`. After a restore an answer can come before its entry, and then has a row of its own.
create table entries_for_people (
    vault_id integer not null references vaults,
    id uuid not null,
    added_at timestamptz not null default now(),
    -- The machine that it names, if any.
    machine text,
    is_question boolean not null default false,
    is_answered boolean not null default false,
    primary key (vault_id, id)
);

-- working, idle or waiting
alter table presence add column state text;
