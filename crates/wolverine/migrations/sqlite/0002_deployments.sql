ALTER TABLE wolverine_deliveries ADD COLUMN needs TEXT;

CREATE TABLE wolverine_metadata (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

CREATE TABLE wolverine_missed (
    projection TEXT NOT NULL,
    event      INTEGER NOT NULL,
    PRIMARY KEY (projection, event)
) STRICT, WITHOUT ROWID;

CREATE TABLE wolverine_pushes (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    node TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX wolverine_recipient ON wolverine_pushes (node, id);

INSERT INTO wolverine_format (version) VALUES (2);
