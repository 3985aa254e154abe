alter table machines
    add column person text,
    -- It stands for tokens that only post. It has no usable secret, and is in no vault.
    add column is_poster boolean not null default false;
alter table invites add column person text;
alter table script_tokens
    add column person text,
    add column posts_as uuid references machines;

-- The machine that an open handoff is offered to, if it names one.
alter table tasks add column offered_to text;

-- A later vault of the same name numbers on from here. Otherwise a machine that joins it would take its short log
-- for a restore, and supply the deleted entries again.
create table deleted_vaults (name text primary key, head_seq bigint not null);
