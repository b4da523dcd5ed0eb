ALTER TABLE wolverine_deliveries ADD COLUMN needs text;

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

INSERT INTO wolverine_format (version) VALUES (2);
