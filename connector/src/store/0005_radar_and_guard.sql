-- This machine's worktrees, for links that have the radar on.
create table worktrees (
    vault text not null,
    root text not null,
    -- The path of the link that it falls under.
    link text not null,
    id blob not null,
    capture text not null,
    -- When the latest capture began, and the first that gave this result.
    captured_at integer not null,
    changed_at integer not null,
    -- When its own changes last differed, as opposed to the trunk's.
    active_at integer not null,
    -- What is to be shared. It is null until the first capture has been compared.
    summary text,
    primary key (vault, root)
);

-- The summaries that the relay holds, this machine's among them.
create table shared_worktrees (
    vault text not null,
    id blob not null,
    machine text not null,
    version integer not null,
    received_at integer not null,
    summary text not null,
    primary key (vault, id)
);

-- The files that each agent's hooks have seen it edit.
create table edits (
    root text not null,
    path text not null,
    worker integer not null,
    edited_at integer not null,
    primary key (root, path, worker)
) without rowid;

-- The conflicts that each worker has been told of.
create table conflict_warnings (
    worker integer not null,
    conflict text not null,
    told_at integer not null,
    primary key (worker, conflict)
) without rowid;

-- The relay's leases, so that a hook needs no network.
create table leases (vault text not null, lease text not null);

create table edits_under_lease (
    worker integer not null,
    token integer not null,
    path text not null,
    -- What the lease's holder is still to be told.
    report text,
    edited_at integer not null,
    primary key (worker, token, path)
) without rowid;
create index edits_under_lease_unreported on edits_under_lease (worker) where report is not null;
