-- Friction counters, and two rollups that keep long windows quick.
--
-- Rows are keyed by machine name, not id: a workstation that joins again under its name reports the
-- same history again, and keeping the highest figure then counts it once.
-- The empty signal holds seconds of presence, and the empty role means none was declared.

create table friction (
    vault_id integer not null references vaults,
    hour timestamptz not null,
    machine text collate "C" not null,
    worker text collate "C" not null,
    signal text collate "C" not null,
    role text collate "C" not null,
    -- The machine's own total, and what the relay saw for itself (such as refused leases).
    reported bigint not null default 0,
    observed bigint not null default 0,
    count bigint generated always as (reported + observed) stored,
    primary key (vault_id, hour, machine, worker, signal)
);

create table friction_by_signal (
    vault_id integer not null,
    hour timestamptz not null,
    signal text collate "C" not null,
    count bigint not null,
    primary key (vault_id, hour, signal)
);

create table friction_by_day (
    vault_id integer not null,
    day timestamptz not null,
    machine text collate "C" not null,
    worker text collate "C" not null,
    signal text collate "C" not null,
    role text collate "C" not null,
    count bigint not null,
    primary key (vault_id, day, machine, worker, signal, role)
);

create function friction_roll_up(changes friction[]) returns void language sql as $$
    insert into friction_by_signal
    select vault_id, hour, signal, sum(count) from unnest(changes) group by 1, 2, 3
    on conflict (vault_id, hour, signal) do update set count = friction_by_signal.count + excluded.count;

    insert into friction_by_day
    select vault_id, date_trunc('day', hour, 'UTC'), machine, worker, signal, role, sum(count)
    from unnest(changes) group by 1, 2, 3, 4, 5, 6
    on conflict (vault_id, day, machine, worker, signal, role) do update set count = friction_by_day.count + excluded.count;
$$;

create function friction_changed() returns trigger language plpgsql as $$
begin
    if tg_op = 'UPDATE' then
        perform friction_roll_up(array(
            select (vault_id, hour, machine, worker, signal, role, 0, 0, -count)::friction from old_rows));
    end if;
    perform friction_roll_up(array(
        select (vault_id, hour, machine, worker, signal, role, 0, 0, count)::friction from new_rows));
    return null;
end $$;

create trigger friction_inserted after insert on friction
    referencing new table as new_rows for each statement execute function friction_changed();
create trigger friction_updated after update on friction
    referencing old table as old_rows new table as new_rows for each statement execute function friction_changed();

create table friction_reports (
    vault_id integer not null references vaults,
    machine text not null,
    reported_through timestamptz not null,
    primary key (vault_id, machine)
);

create table lease_refusals (
    vault_id integer not null references vaults,
    hour timestamptz not null,
    resource text not null,
    count bigint not null,
    primary key (vault_id, hour, resource)
);
