ALTER TABLE wolverine_deliveries ADD COLUMN needs text,
    ADD COLUMN uncounted bigint NOT NULL DEFAULT 0, ADD COLUMN failing_for bigint NOT NULL DEFAULT 0;
ALTER TABLE wolverine_dead_letters ADD COLUMN held bigint;

CREATE TABLE wolverine_dedupe_keys (
    id         text PRIMARY KEY,
    expires_at bigint NOT NULL
);
CREATE INDEX wolverine_expiry ON wolverine_dedupe_keys (expires_at);

CREATE TABLE wolverine_metadata (
    name  text PRIMARY KEY,
    value text NOT NULL
);

CREATE TABLE wolverine_missed (
    projection text NOT NULL,
    event      bigint NOT NULL,
    PRIMARY KEY (projection, event)
);

CREATE TABLE wolverine_pushes (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    node text NOT NULL,
    body text NOT NULL
);
CREATE INDEX wolverine_recipient ON wolverine_pushes (node, id);

CREATE TABLE wolverine_locks (id bigint PRIMARY KEY);

CREATE TABLE wolverine_held_tenants (
    projection text NOT NULL,
    tenant     text NOT NULL,
    reached    bigint NOT NULL,
    sent       bigint NOT NULL,
    PRIMARY KEY (projection, tenant)
);

-- A query that says LIKE fits no index that says `=`, so stale statistics cannot mislead the planner.
DROP INDEX wolverine_lane;
CREATE INDEX wolverine_lane ON wolverine_deliveries (queue, lane, id) WHERE state LIKE 'ready' AND lane IS NOT NULL;
CREATE INDEX wolverine_retrying ON wolverine_deliveries (queue, lane) WHERE state LIKE 'waiting' AND attempts > 0;

INSERT INTO wolverine_format (version) VALUES (2);
