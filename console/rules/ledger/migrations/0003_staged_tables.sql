-- An artifact is an object in the store, or a table in the staging database.
ALTER TABLE labdeck.artifacts
    ADD COLUMN medium text NOT NULL DEFAULT 'object' CHECK (medium IN ('object', 'table'));
