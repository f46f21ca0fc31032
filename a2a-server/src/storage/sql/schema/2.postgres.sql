-- The index by which replicas find the tasks that are due. SQLite's one process needs none.
CREATE INDEX a2a_leases_unheld ON a2a_leases (agent) WHERE holder = 0;

-- A replica of the previous release writes nothing without its row, and logs why it gets no other.
DELETE FROM a2a_replicas;
ALTER TABLE a2a_replicas ADD CONSTRAINT "the store has schema 2 now, so upgrade this replica" CHECK (false);
