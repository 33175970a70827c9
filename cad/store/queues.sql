-- The two queues of `cad serve`. Times are seconds since 1970.

CREATE TABLE IF NOT EXISTS received (
    exam TEXT NOT NULL, -- with `instance` it names the file; both are hashes
    instance TEXT NOT NULL,
    digest TEXT NOT NULL, -- of the data set, by which a repeated one is known
    arrived REAL NOT NULL,
    not_before REAL NOT NULL, -- set after an error
    state TEXT NOT NULL, -- waiting, then analysed, skipped or failed, then deleted
    PRIMARY KEY (exam, instance)
);
CREATE INDEX IF NOT EXISTS waiting_images ON received (exam, arrived, not_before) WHERE state = 'waiting';
CREATE INDEX IF NOT EXISTS deletable_images ON received (arrived) WHERE state IN ('analysed', 'skipped');

-- A row stays after it is sent, so that no object is queued twice.
CREATE TABLE IF NOT EXISTS outbox (
    id INTEGER PRIMARY KEY,
    uid TEXT NOT NULL UNIQUE,
    exam TEXT NOT NULL,
    is_sent INTEGER NOT NULL DEFAULT 0,
    refusals INTEGER NOT NULL DEFAULT 0,
    not_before REAL NOT NULL DEFAULT 0,
    content BLOB -- a copy, since a later result replaces the file; NULL once it is sent
);
CREATE INDEX IF NOT EXISTS unsent_by_exam ON outbox (exam) WHERE NOT is_sent;
CREATE INDEX IF NOT EXISTS unsent_in_order ON outbox (id, not_before) WHERE NOT is_sent;
