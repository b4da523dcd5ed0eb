CREATE TABLE wolverine_format (version bigint PRIMARY KEY);

CREATE TABLE wolverine_deliveries (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue    text NOT NULL,
    keyed_by text NOT NULL,
    lane     text,
    chain    text NOT NULL,
    name     text NOT NULL,
    body     text NOT NULL,
    envelope text NOT NULL,
    state    text NOT NULL DEFAULT 'ready',
    due_at   bigint NOT NULL DEFAULT 0,
    attempts bigint NOT NULL DEFAULT 0,
    crashes  bigint NOT NULL DEFAULT 0,
    error    text,
    node     text,
    token    text
);
CREATE INDEX wolverine_ready ON wolverine_deliveries (queue, id) WHERE state = 'ready';
CREATE INDEX wolverine_lane ON wolverine_deliveries (queue, lane, id) WHERE state = 'ready' AND lane IS NOT NULL;
CREATE INDEX wolverine_waiting ON wolverine_deliveries (due_at) WHERE state = 'waiting';
CREATE INDEX wolverine_claimed ON wolverine_deliveries (node) WHERE state = 'claimed';

CREATE TABLE wolverine_dead_letters (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue     text NOT NULL,
    keyed_by  text NOT NULL,
    lane      text,
    chain     text NOT NULL,
    name      text NOT NULL,
    body      text NOT NULL,
    envelope  text NOT NULL,
    attempts  bigint NOT NULL,
    error     text NOT NULL,
    failed_at bigint NOT NULL
);

CREATE TABLE wolverine_lanes (
    queue text NOT NULL,
    lane  text NOT NULL,
    node  text NOT NULL,
    token text NOT NULL,
    PRIMARY KEY (queue, lane)
);

CREATE TABLE wolverine_nodes (
    id         text PRIMARY KEY,
    expires_at bigint NOT NULL
);

CREATE TABLE wolverine_events (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    place          bigint,
    aggregate      text NOT NULL,
    tenant         text NOT NULL,
    stream         text NOT NULL,
    version        bigint NOT NULL,
    name           text NOT NULL,
    body           text NOT NULL,
    correlation_id text,
    causation_id   text,
    recorded_at    bigint NOT NULL,
    UNIQUE (aggregate, tenant, stream, version)
);
CREATE INDEX wolverine_place ON wolverine_events (place, id);

CREATE TABLE wolverine_documents (
    kind     text NOT NULL,
    tenant   text NOT NULL,
    id       text NOT NULL,
    instance text NOT NULL,
    version  bigint NOT NULL,
    body     text NOT NULL,
    PRIMARY KEY (kind, tenant, id)
);

CREATE TABLE wolverine_checkpoints (
    name    text PRIMARY KEY,
    mode    text NOT NULL,
    reached bigint NOT NULL,
    sent    bigint NOT NULL
);

INSERT INTO wolverine_format (version) VALUES (1);
