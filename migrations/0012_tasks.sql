-- A handoff becomes the addressed case of a task. The documents of earlier handoffs are converted as they are read,
-- because Postgres cannot take apart JSON that holds U+0000.
alter table handoffs rename to tasks;
alter table tasks rename column offered_at to added_at;
alter index handoffs_pkey rename to tasks_pkey;
alter index handoffs_open rename to tasks_deadlines;

-- The document has all that the queue does not search by or change in bulk.
alter table tasks
    add column seq bigint not null default 0,
    add column is_handoff boolean not null default true,
    -- Open or blocked, and not a handoff.
    add column is_queued boolean not null default false,
    -- Empty for any role.
    add column role text not null default '',
    -- 0 is the highest priority.
    add column rank smallint not null default 2,
    add column paths text[] not null default '{}',
    add column waiting_for uuid[] not null default '{}',
    add column is_stalled boolean not null default false,
    add column reserved_until timestamptz not null default '-infinity',
    -- The address of the worker that has it or is handing it off, and its machine while it has it.
    add column worker text,
    add column taken_on uuid,
    add column ended_at timestamptz;

update tasks set ended_at = added_at + interval '1 day' where open_until is null;

create index tasks_ready on tasks (vault_id, role, rank, seq) where is_queued and waiting_for = '{}';
create index tasks_blocked on tasks using gin (waiting_for) where waiting_for <> '{}';
create index tasks_unfinished on tasks (vault_id, seq) where ended_at is null;
create index tasks_of_worker on tasks (vault_id, worker) where worker is not null;
create index tasks_ended on tasks (ended_at) where ended_at is not null;

-- The last restore that a machine's cursor has shown.
create table restores (
    vault_id integer primary key references vaults,
    noticed_at timestamptz not null,
    paused_until timestamptz not null,
    -- The machines that have yet to offer their steps again.
    awaited uuid[] not null
);
