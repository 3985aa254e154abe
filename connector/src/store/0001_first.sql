-- Times are milliseconds on this machine's clock unless a comment says otherwise.

create table settings (name text primary key, value) without rowid;

create table problems (
    topic text primary key,
    message text not null,
    since integer not null,
    -- Null for a condition that is cleared when it ends.
    shown_until integer
) without rowid;

create table vaults (
    name text primary key,
    -- Microseconds on the relay's clock from which entries are delivered, once a link has moved that.
    starts_at integer,
    -- Null until the first page, and again after a rewind.
    cursor text,
    fetched_seq integer not null default 0,
    head integer not null default 0,
    -- The cursor of the last append, until `cursor` is known to vouch for it.
    witness text,
    witness_seq integer,
    -- Rises with each rewind, so that answers to earlier requests are ignored.
    epoch integer not null default 0,
    -- Notes are fetched up to `notes_seq`, and wanted up to `notes_wanted_seq`.
    notes_seq integer,
    notes_wanted_seq integer not null default 0,
    contact_at integer
) without rowid;

create table outbox (
    position integer primary key autoincrement,
    vault text not null,
    id blob not null unique,
    -- queued, parked (offered again after a restore, and waiting for what it builds on), stored, local, refused
    state text not null,
    seq integer,
    posted_at integer not null,
    -- When the relay first acknowledged it.
    stored_at integer,
    -- When a restore made it necessary to offer it again.
    requeued_at integer,
    -- Until then its sender is waiting for the ruling, and needs no notice.
    awaited_until integer,
    -- For a directed entry: when to see whether anyone read it.
    receipt_due integer,
    -- Why it did not get through.
    failure text,
    entry text not null
);
create index outbox_waiting on outbox (vault, state, position) where state in ('queued', 'parked');
create index outbox_stored on outbox (vault, seq) where seq is not null;
create index outbox_receipts on outbox (receipt_due) where receipt_due is not null;
create index outbox_failures on outbox (position) where failure is not null;

-- Counting the queue on every send would slow down as it fills.
create table outbox_size (entries integer not null, bytes integer not null);
insert into outbox_size values (0, 0);
create trigger outbox_added after insert on outbox when new.state = 'queued' begin
    update outbox_size set entries = entries + 1, bytes = bytes + octet_length(new.entry);
end;
create trigger outbox_removed after delete on outbox when old.state = 'queued' begin
    update outbox_size set entries = entries - 1, bytes = bytes - octet_length(old.entry);
end;
create trigger outbox_moved after update of state on outbox when (old.state = 'queued') <> (new.state = 'queued') begin
    update outbox_size set entries = entries + iif(new.state = 'queued', 1, -1),
                           bytes = bytes + iif(new.state = 'queued', 1, -1) * octet_length(new.entry);
end;

create table workers (
    number integer primary key autoincrement,
    vault text not null,
    id text not null,
    role text,
    -- command, agent or bus
    via text not null,
    root text,
    status text,
    -- The process that it lives as long as.
    pid integer,
    pid_started integer,
    finished integer not null default 0,
    -- For a bus agent whose host also runs Hive's hooks: the worker that reads for both.
    twin integer,
    hooked integer not null default 0,
    seen_at integer not null,
    read_at integer,
    credited_through integer,
    -- Entries that arrived from this time up to this position found it absent, and it has not been told.
    absent_since integer,
    absent_through integer,
    wake_pending integer not null default 0,
    wake_rounds integer not null default 0,
    woken_at integer,
    unique (vault, id)
);

create table entries (
    position integer primary key autoincrement,
    vault text not null,
    id blob not null,
    seq integer,
    -- Null for everyone, else a worker id or role, `*/role`, or `-` for nobody here.
    target text,
    sender integer,
    -- The root whose bus already shows it, and a worker id or role that has already seen it.
    shown_in text,
    shown_to text,
    -- No worker on this machine has read it.
    unclaimed integer not null,
    arrived_at integer not null,
    expires_at integer not null,
    -- Microseconds on the relay's clock.
    stored_at integer not null,
    entry text not null
);
create index entries_by_id on entries (id);
create index entries_unclaimed on entries (vault, position, target, sender, shown_in, shown_to, expires_at, unclaimed) where unclaimed;

-- Entries owed to a worker because it was live when they arrived.
create table pending (
    worker integer not null,
    position integer not null,
    expires_at integer not null,
    directed integer not null,
    primary key (worker, position)
) without rowid;

create table receipts (
    id blob not null,
    worker text not null,
    vault text not null,
    read_at integer not null,
    reported integer not null default 0,
    primary key (id, worker)
) without rowid;
create index receipts_unreported on receipts (vault) where not reported;

-- Ids of the bus entries that have been dealt with.
create table collected (id text primary key, at integer not null) without rowid;

-- The link that each of the bus's roots fell under, for when the folder is gone.
create table roots (root text primary key, link text not null, seen_at integer not null) without rowid;

-- A row has a vault, or else the root (possibly empty) that could not be placed in one.
-- The empty signal holds milliseconds of presence.
create table friction (
    vault text not null,
    root text not null,
    hour integer not null,
    worker text not null,
    signal text not null,
    role text,
    count integer not null,
    reported integer not null default 0,
    primary key (vault, root, hour, worker, signal)
) without rowid;
create index friction_unreported on friction (vault) where reported < count;

create table notes (
    vault text not null,
    name text not null,
    note text not null,
    primary key (vault, name)
);

-- The note as each worker last saw it, which is what its next edit is made from.
create table note_views (
    worker integer not null,
    name text not null,
    view text not null,
    primary key (worker, name)
) without rowid;
