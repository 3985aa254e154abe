-- Browser sessions. Each begins as a sign-in link, and acts for the machine or token that made it.

create table sessions (
    id uuid primary key default gen_random_uuid(),
    -- The id of the machine or script token, and the claims that name it in a JWT.
    maker uuid not null,
    subject jsonb not null,
    -- Null once the link has been used.
    code_hash bytea unique,
    link_expires_at timestamptz not null,
    expires_at timestamptz not null,
    signed_out boolean not null default false
);
create index sessions_maker on sessions (maker);
