-- When its last turn ended. It is null during a turn, and means nothing for a worker without hooks.
alter table workers add column idle_since integer default 0;
-- A command that waits keeps this a few seconds ahead.
alter table workers add column waiting_until integer not null default 0;

-- Questions for workers on this machine that nobody has answered.
create table open_questions (position integer primary key, id blob not null, asker text not null);
create index open_questions_by_id on open_questions (id);

-- The workers of whom a question's asker has been told that they will not answer.
create table unanswered (position integer not null, worker integer not null, primary key (position, worker)) without rowid;

-- The blobs that the outbox's entries name.
create table uploads (
    entry blob not null,
    hash text not null,
    vault text not null,
    -- For a bundle, its run.
    run text,
    is_due integer not null,
    primary key (entry, hash)
) without rowid;
create index uploads_due on uploads (vault) where is_due;

insert into uploads
select id, entry ->> '$.data.bundle', vault, entry ->> '$.data.run', true
from outbox
where entry ->> 'kind' = 'run' and entry ->> '$.data.step' = 'submit';

-- What people are to be told of. `settings` holds how far each webhook and the desktop have got.
create table notifications (
    number integer primary key autoincrement,
    vault text not null,
    -- The same thing is raised once.
    subject text not null,
    happened_at integer not null,
    notification text not null,
    unique (vault, subject)
);
