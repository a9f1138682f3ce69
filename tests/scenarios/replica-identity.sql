-- The target database has a publication, which rejects UPDATE and DELETE on a table without a replica identity.

-- @case table-with-a-primary-key
-- @target CREATE PUBLICATION everything FOR ALL TABLES
CREATE TABLE t(id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1,1),(2,2);
-- @live
UPDATE t SET v=3; DELETE FROM t WHERE id=2;
-- @pg SELECT relreplident FROM pg_class WHERE oid='t'::regclass => d

-- @case tables-without-a-primary-key
-- @target CREATE PUBLICATION everything FOR ALL TABLES
CREATE TABLE keyless(a INT, v INT); CREATE TABLE unique_only(a INT NOT NULL, v INT, UNIQUE(a));
INSERT INTO keyless VALUES (1,1),(2,2); INSERT INTO unique_only VALUES (1,1),(2,2);
-- @live
UPDATE keyless SET v=3; DELETE FROM keyless WHERE a=2; UPDATE unique_only SET v=3; DELETE FROM unique_only WHERE a=2;
-- @pg UPDATE keyless SET v=4 RETURNING a => 1

-- @case primary-key-is-dropped-and-added
-- @modes stream backlog
-- @target CREATE PUBLICATION everything FOR ALL TABLES
CREATE TABLE a(id INT PRIMARY KEY, v INT); CREATE TABLE b(id INT PRIMARY KEY, v INT); CREATE TABLE c(id INT NOT NULL, v INT);
INSERT INTO a VALUES (1,1),(2,2); INSERT INTO b VALUES (1,1),(2,2); INSERT INTO c VALUES (1,1),(2,2);
-- @live
ALTER TABLE a DROP PRIMARY KEY; ALTER TABLE b DROP id; ALTER TABLE c ADD PRIMARY KEY(id);
UPDATE a SET v=v+5; UPDATE b SET v=v+5; UPDATE c SET v=v+5;
-- @pg SELECT relname, relreplident FROM pg_class WHERE relname IN ('a','b','c') ORDER BY 1 => a|f; b|f; c|d

-- @case preexisting-table-without-a-primary-key
-- @modes stream backlog
-- @target CREATE PUBLICATION everything FOR ALL TABLES; CREATE TABLE t(id int, v int); CREATE TABLE keyed(id int PRIMARY KEY)
CREATE TABLE t(id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1,1),(2,2); CREATE TABLE keyed(id INT PRIMARY KEY);
-- @live
UPDATE t SET v=3; DELETE FROM t WHERE id=2;
-- @pg SELECT relname, relreplident FROM pg_class WHERE relname IN ('t','keyed') ORDER BY 1 => keyed|d; t|f
