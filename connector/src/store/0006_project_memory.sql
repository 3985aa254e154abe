-- How far into the journal each root has been given the other machines' diaries and knowledge.
create table memory_cursors (
    -- LeanCTX's `agents` folder.
    folder text not null,
    root text not null,
    vault text not null,
    position integer not null,
    primary key (folder, root, vault)
) without rowid;
