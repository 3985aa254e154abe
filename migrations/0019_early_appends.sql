-- An append that writes its rows while the one before it is still under way, and moves the head last.
-- It fails, and so stores nothing, unless the log then ends at (after_seq, after_mark).
create function append_early(
    vault integer, after_seq bigint, after_mark bigint, own_mark bigint, ids uuid[],
    machine_ids uuid[], recipients uuid[], lifetimes integer[], payloads bytea[], stored timestamptz
) returns void language plpgsql
-- A writer that has the vault's turn may be waiting for these rows' keys. This one then gives way,
-- before Postgres would call it a deadlock and fail either.
set lock_timeout = '250ms'
as $$
begin
    perform pg_advisory_xact_lock(own_mark);
    insert into entries (
        vault_id, seq, mark, stored_at, id, machine_id, private_to, ttl_seconds, payload
    )
    select vault, generate_series(after_seq + 1, after_seq + cardinality(ids)), own_mark, stored,
        unnest(ids), unnest(machine_ids), unnest(recipients), unnest(lifetimes), unnest(payloads);
    -- Waits until the append before this one has ended.
    perform pg_advisory_xact_lock(after_mark);
    update logs
    set head_seq = after_seq + cardinality(ids), head_mark = own_mark, head_stored_at = stored
    where vault_id = (
        select vault_id from logs
        where vault_id = vault and head_seq = after_seq and head_mark = after_mark
        for no key update skip locked
    );
    if not found then
        raise serialization_failure using message = 'the log does not end where this append begins';
    end if;
end
$$;
