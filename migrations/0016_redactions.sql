create table redactions (
    vault_id integer not null references vaults,
    id uuid not null,
    redacted_at timestamptz not null default now(),
    -- A restore has lost the entry, and its sender may offer it again.
    is_awaited boolean not null,
    primary key (vault_id, id)
);
create index redactions_awaited on redactions (vault_id) where is_awaited;

-- Proofs of redactions are made with it. It follows from the signing key, so that a backup from before this
-- migration gets the same one.
alter table relay add column redaction_key bytea;
update relay
set redaction_key = sha256('redaction'::bytea || coalesce(
    (select secret from signing_keys where accepted_until is null),
    uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())
));
