-- Each statement commits by itself, so each can be repeated, and the format is recorded last.

CREATE TABLE IF NOT EXISTS wolverine_deliveries (
    id       BIGINT AUTO_INCREMENT PRIMARY KEY,
    queue    VARCHAR(255) NOT NULL,
    keyed_by TEXT NOT NULL,
    lane     VARCHAR(255),
    chain    TEXT NOT NULL,
    name     TEXT NOT NULL,
    body     LONGTEXT NOT NULL,
    envelope LONGTEXT NOT NULL,
    state    VARCHAR(8) NOT NULL DEFAULT 'ready',
    due_at   BIGINT NOT NULL DEFAULT 0,
    attempts BIGINT NOT NULL DEFAULT 0,
    crashes  BIGINT NOT NULL DEFAULT 0,
    error    LONGTEXT,
    node     VARCHAR(36),
    token    VARCHAR(36),
    INDEX wolverine_ready (state, queue, id),
    INDEX wolverine_lane (state, queue, lane, id),
    INDEX wolverine_waiting (state, due_at),
    INDEX wolverine_claimed (node)
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS wolverine_dead_letters (
    id        BIGINT AUTO_INCREMENT PRIMARY KEY,
    queue     VARCHAR(255) NOT NULL,
    keyed_by  TEXT NOT NULL,
    lane      VARCHAR(255),
    chain     TEXT NOT NULL,
    name      TEXT NOT NULL,
    body      LONGTEXT NOT NULL,
    envelope  LONGTEXT NOT NULL,
    attempts  BIGINT NOT NULL,
    error     LONGTEXT NOT NULL,
    failed_at BIGINT NOT NULL
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS wolverine_lanes (
    queue VARCHAR(255) NOT NULL,
    lane  VARCHAR(255) NOT NULL,
    node  VARCHAR(36) NOT NULL,
    token VARCHAR(36) NOT NULL,
    PRIMARY KEY (queue, lane),
    INDEX wolverine_holder (node)
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS wolverine_nodes (
    id         VARCHAR(36) PRIMARY KEY,
    expires_at BIGINT NOT NULL
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS wolverine_events (
    id             BIGINT AUTO_INCREMENT PRIMARY KEY,
    place          BIGINT,
    aggregate      VARBINARY(255) NOT NULL,
    tenant         VARBINARY(255) NOT NULL,
    stream         VARBINARY(255) NOT NULL,
    version        BIGINT NOT NULL,
    name           LONGTEXT NOT NULL,
    body           LONGTEXT NOT NULL,
    correlation_id LONGTEXT,
    causation_id   LONGTEXT,
    recorded_at    BIGINT NOT NULL,
    UNIQUE (aggregate, tenant, stream, version),
    INDEX wolverine_place (place, id)
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS wolverine_documents (
    kind     VARBINARY(255) NOT NULL,
    tenant   VARBINARY(255) NOT NULL,
    id       VARBINARY(255) NOT NULL,
    instance VARBINARY(255) NOT NULL,
    version  BIGINT NOT NULL,
    body     LONGTEXT NOT NULL,
    PRIMARY KEY (kind, tenant, id)
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS wolverine_checkpoints (
    name    VARBINARY(255) PRIMARY KEY,
    mode    LONGTEXT NOT NULL,
    reached BIGINT NOT NULL,
    sent    BIGINT NOT NULL
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS wolverine_format (version BIGINT PRIMARY KEY) ENGINE = InnoDB;

INSERT IGNORE INTO wolverine_format (version) VALUES (1);
