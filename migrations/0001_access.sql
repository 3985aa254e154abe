-- Who the relay is, and who may use it.

create table relay (
    only_row boolean primary key default true check (only_row),
    id uuid not null default gen_random_uuid(),
    -- Redrawn whenever access is taken away, so that every relay drops what it has cached.
    access_epoch uuid not null default gen_random_uuid(),
    public_url text,
    -- The self-made certificate lives here so that all relays present the same one.
    certificate_pem text,
    private_key_pem text,
    pin_certificate boolean not null default false
);
insert into relay default values;

create table signing_keys (
    id uuid primary key default gen_random_uuid(),
    secret bytea not null,
    accepted_until timestamptz
);
create unique index signing_keys_current on signing_keys ((true)) where accepted_until is null;

create table vaults (
    id integer generated always as identity primary key,
    name text not null unique,
    created_at timestamptz not null default now()
);

create table machines (
    id uuid primary key,
    name text not null,
    secret_hash bytea not null,
    -- Rises when the secret is replaced, which ends the tokens issued for the old one.
    generation integer not null default 1,
    claim_number bigint not null default 0,
    claim_nonce uuid,
    claim_host uuid,
    ephemeral_seconds bigint,
    enrolled_at timestamptz not null default now(),
    last_seen_at timestamptz not null default now(),
    revoked_at timestamptz
);
create unique index machines_name on machines (name) where revoked_at is null;
create index machines_secret on machines (secret_hash);

create table memberships (
    vault_id integer not null references vaults,
    machine_id uuid not null references machines,
    joined_at timestamptz not null default now(),
    joined_seq bigint not null,
    fetched_seq bigint not null,
    primary key (vault_id, machine_id)
);
create index memberships_machine on memberships (machine_id);

create table invites (
    id uuid primary key default gen_random_uuid(),
    code_hash bytea not null unique,
    vault_id integer not null references vaults,
    uses_left bigint not null check (uses_left >= 0),
    expires_at timestamptz not null,
    replaces uuid references machines,
    ephemeral_seconds bigint
);

create table script_tokens (
    id uuid primary key default gen_random_uuid(),
    -- Null for an admin token.
    vault_id integer references vaults,
    label text,
    expires_at timestamptz not null,
    revoked_at timestamptz
);

create table audit (
    id bigint generated always as identity primary key,
    at timestamptz not null default now(),
    actor text not null,
    action text not null,
    subject text not null
);
