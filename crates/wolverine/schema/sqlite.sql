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

INSERT INTO wolverine_format VALUES (1);
