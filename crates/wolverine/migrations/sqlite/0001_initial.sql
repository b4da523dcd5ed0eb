CREATE TABLE wolverine_format (version INTEGER NOT NULL) STRICT;

CREATE TABLE wolverine_deliveries (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    queue    TEXT NOT NULL,
    keyed_by TEXT NOT NULL,
    lane     TEXT,
    chain    TEXT NOT NULL,
    name     TEXT NOT NULL,
    body     TEXT NOT NULL,
    envelope TEXT NOT NULL,
    state    TEXT NOT NULL DEFAULT 'ready',
    due_at   INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    crashes  INTEGER NOT NULL DEFAULT 0,
    error    TEXT,
    node     TEXT,
    token    TEXT
) STRICT;
CREATE INDEX wolverine_ready ON wolverine_deliveries (queue, id) WHERE state = 'ready';
CREATE INDEX wolverine_lane ON wolverine_deliveries (queue, lane, id) WHERE state = 'ready' AND lane IS NOT NULL;
CREATE INDEX wolverine_waiting ON wolverine_deliveries (due_at) WHERE state = 'waiting';
CREATE INDEX wolverine_claimed ON wolverine_deliveries (node) WHERE state = 'claimed';

CREATE TABLE wolverine_dead_letters (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    queue     TEXT NOT NULL,
    keyed_by  TEXT NOT NULL,
    lane      TEXT,
    chain     TEXT NOT NULL,
    name      TEXT NOT NULL,
    body      TEXT NOT NULL,
    envelope  TEXT NOT NULL,
    attempts  INTEGER NOT NULL,
    error     TEXT NOT NULL,
    failed_at INTEGER NOT NULL
) STRICT;

CREATE TABLE wolverine_lanes (
    queue TEXT NOT NULL,
    lane  TEXT NOT NULL,
    node  TEXT NOT NULL,
    token TEXT NOT NULL,
    PRIMARY KEY (queue, lane)
) STRICT, WITHOUT ROWID;

CREATE TABLE wolverine_nodes (
    id         TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE wolverine_events (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    place          INTEGER,
    aggregate      TEXT NOT NULL,
    tenant         TEXT NOT NULL,
    stream         TEXT NOT NULL,
    version        INTEGER NOT NULL,
    name           TEXT NOT NULL,
    body           TEXT NOT NULL,
    correlation_id TEXT,
    causation_id   TEXT,
    recorded_at    INTEGER NOT NULL,
    UNIQUE (aggregate, tenant, stream, version)
) STRICT;
CREATE INDEX wolverine_place ON wolverine_events (place, id);

CREATE TABLE wolverine_documents (
    kind     TEXT NOT NULL,
    tenant   TEXT NOT NULL,
    id       TEXT NOT NULL,
    instance TEXT NOT NULL,
    version  INTEGER NOT NULL,
    body     TEXT NOT NULL,
    PRIMARY KEY (kind, tenant, id)
) STRICT;

CREATE TABLE wolverine_checkpoints (
    name    TEXT PRIMARY KEY,
    mode    TEXT NOT NULL,
    reached INTEGER NOT NULL,
    sent    INTEGER NOT NULL
) STRICT;

INSERT INTO wolverine_format (version) VALUES (1);
