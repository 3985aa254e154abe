-- The latest summary of each worktree's changes, as its machine sent it.
create table worktrees (
    vault_id integer not null,
    id uuid not null,
    machine_id uuid not null,
    -- Microseconds since 1970, and never below another version in the vault.
    version bigint not null,
    summary text not null,
    primary key (vault_id, id),
    unique (vault_id, version),
    foreign key (vault_id, machine_id) references memberships on delete cascade
);

-- Waiting readers on every relay hear of a change at once.
create function announce_live_state() returns trigger language plpgsql as $$
begin
    perform pg_notify('hive', 'live ' || coalesce(new.vault_id, old.vault_id));
    return null;
end $$;
create trigger worktree_changed after insert or update or delete on worktrees
    for each row execute function announce_live_state();
create trigger lease_changed after insert or update or delete on leases
    for each row execute function announce_live_state();

create table predicted_conflicts (
    vault_id integer not null references vaults,
    -- The two worktrees, the lower id first. The nil id is the trunk.
    one uuid not null,
    other uuid not null,
    path text not null,
    predicted_at timestamptz not null default now(),
    -- The addresses of the side that reported it first, and of the other side unless that is the trunk.
    reporter text not null,
    peer text,
    ended_at timestamptz,
    -- cleared or merged; null while it stands, or if a worktree went away.
    outcome text,
    primary key (vault_id, one, other, path, predicted_at)
);
create index predicted_conflicts_by_time on predicted_conflicts (vault_id, predicted_at);
