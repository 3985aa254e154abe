-- Presence, leases, handoffs and notes. The last three change only while their vault's row in `logs` is locked.
--
-- Documents are json, not jsonb, because a text may hold U+0000.

create table presence (
    vault_id integer not null,
    machine_id uuid not null,
    worker text not null,
    role text,
    status text,
    branch text,
    last_seen_at timestamptz not null,
    expires_at timestamptz not null,
    primary key (vault_id, machine_id, worker),
    foreign key (vault_id, machine_id) references memberships on delete cascade
);

create table leases (
    vault_id integer not null,
    resource text not null,
    machine_id uuid not null,
    worker text not null,
    role text,
    token bigint not null,
    expires_at timestamptz not null,
    primary key (vault_id, resource),
    foreign key (vault_id, machine_id) references memberships on delete cascade
);

create table lease_tokens (
    vault_id integer primary key references vaults,
    last bigint not null
);

create table handoffs (
    vault_id integer not null references vaults,
    id uuid not null,
    offered_at timestamptz not null,
    -- Null once it is answered.
    open_until timestamptz,
    document json not null,
    primary key (vault_id, id)
);
create index handoffs_open on handoffs (open_until) where open_until is not null;

create table notes (
    vault_id integer not null references vaults,
    name text not null,
    -- The entry that last changed it.
    seq bigint not null,
    visible boolean not null,
    document json not null,
    primary key (vault_id, name)
);
create index notes_by_change on notes (vault_id, seq);
