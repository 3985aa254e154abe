create table redactions (
    vault text not null,
    id blob not null,
    -- Null until the relay has announced it.
    proof text,
    learnt_at integer not null,
    -- What is still to be removed outside the state's tables, as JSON. Null once that is done.
    traces text,
    primary key (vault, id)
) without rowid;
create index redactions_unfinished on redactions (vault) where traces is not null;
