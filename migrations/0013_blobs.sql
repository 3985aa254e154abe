-- A row for each uploader: hashes are public, so only an upload shows that a machine has the content.
create table blobs (
    id bigint generated always as identity primary key,
    vault_id integer not null references vaults,
    machine_id uuid not null references machines,
    hash text not null,
    size bigint not null,
    received bigint not null default 0,
    -- All of it has come, and it has that hash.
    is_whole boolean not null default false,
    unique (vault_id, machine_id, hash)
);

create table blob_parts (
    blob_id bigint not null references blobs on delete cascade,
    start bigint not null,
    content bytea not null,
    primary key (blob_id, start)
);
alter table blob_parts alter content set storage external;

-- A blob stays for as long as an entry, a task or a run with one of these ids does.
create table blob_owners (
    blob_id bigint not null references blobs on delete cascade,
    owner uuid not null,
    added_at timestamptz not null default clock_timestamp(),
    -- For a run: a step has submitted it.
    submitted boolean not null default false,
    primary key (owner, blob_id)
);
create index blob_owners_by_blob on blob_owners (blob_id);

insert into blobs (vault_id, machine_id, hash, size, received, is_whole)
select distinct vault_id, machine_id, hash, octet_length(content), octet_length(content), true from run_bundles;

insert into blob_owners
select id, run_id, uploaded_at, submitted from run_bundles join blobs using (vault_id, machine_id, hash);

insert into blob_parts
select id, start, substring(content from start + 1 for 524288)
from (select distinct on (id) id, content from run_bundles join blobs using (vault_id, machine_id, hash)) bundles,
    generate_series(0, octet_length(content) - 1, 524288) start;

drop table run_bundles;
