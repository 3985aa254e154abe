-- Such a token has no vault, and reads /metrics and nothing else.
alter table script_tokens add column metrics boolean not null default false;
