-- Paths are BLOBs, since a file's name need not be valid text. Columns marked JSON hold the types of records.py.

CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY,
    location BLOB NOT NULL UNIQUE,
    folded_name BLOB NOT NULL UNIQUE, -- in lower case, since some file systems ignore the case
    exam TEXT NOT NULL,
    fingerprint TEXT,
    sha256 TEXT,
    is_analysed INTEGER NOT NULL,
    record TEXT NOT NULL -- JSON: StoredFile
);
CREATE INDEX IF NOT EXISTS files_by_exam ON files (exam, is_analysed, sha256);
CREATE INDEX IF NOT EXISTS files_by_fingerprint ON files (fingerprint, sha256);

-- One row for each value of files.exam. What it holds is derived from the files, and only saves time.
CREATE TABLE IF NOT EXISTS exams (
    position INTEGER PRIMARY KEY, -- the order of arrival
    key TEXT NOT NULL UNIQUE,
    is_stale INTEGER NOT NULL, -- its files changed after `scores` and `rendered` were made
    scores TEXT, -- JSON: ExamScores; NULL if none of its files shows a breast
    objects TEXT -- JSON: ExamObjects
);
CREATE INDEX IF NOT EXISTS stale_exams ON exams (position) WHERE is_stale;

-- Each exam's part of each table and of the page, so that one more exam costs no more than joining them.
CREATE TABLE IF NOT EXISTS rendered (
    position INTEGER NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (kind, position)
);
CREATE INDEX IF NOT EXISTS rendered_by_exam ON rendered (position);

-- What the output folder's files still need to match the rows above. See moves.py.
CREATE TABLE IF NOT EXISTS moves (
    id INTEGER PRIMARY KEY,
    source BLOB NOT NULL,
    target BLOB -- NULL: delete the source
);

CREATE TABLE IF NOT EXISTS facts (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL -- JSON
);
