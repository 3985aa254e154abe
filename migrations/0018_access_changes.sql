-- What each recent step of the access epoch was about, so that a relay checks only those callers again.
create table access_changes (
    epoch_before uuid primary key,
    epoch_after uuid not null,
    -- A machine, token or invite. Null for all callers in `vault_ids`.
    subject uuid,
    -- Null for every vault.
    vault_ids integer[],
    changed_at timestamptz not null default now()
);
