-- In an encrypted vault: the entry as it goes to the relay. It is sealed once, since sealing again
-- gives other bytes.
alter table outbox add column sealed text;
-- The blob that goes in this one's place.
alter table uploads add column sealed_hash text;

-- What has been reported as not a member's word, so that each is reported once.
create table forgeries (
    vault text not null,
    subject text not null,
    seen_at integer not null,
    primary key (vault, subject)
) without rowid;
