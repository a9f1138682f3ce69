-- Tables without a key, whose rows are matched by all their values.

-- @case update-keeps-target-only-values
-- @modes stream backlog
-- @target CREATE TABLE t(a int, b int, n serial)
CREATE TABLE t(a INT, b INT); INSERT INTO t VALUES (1, 1);
-- @live
UPDATE t SET b = 2;
-- @pg-only
-- @pg SELECT a, b, n FROM t => 1|2|1

-- @case chained-updates-keep-target-only-values
-- Each update gives a row the old value of the next row.
-- @modes stream backlog
-- @target CREATE TABLE t(a int, n serial PRIMARY KEY)
CREATE TABLE t(a INT); INSERT INTO t VALUES (1), (2), (3), (NULL);
-- @live
BEGIN; UPDATE t SET a = a + 1; UPDATE t SET a = a * 10; UPDATE t SET a = 0 WHERE a IS NULL;
INSERT INTO t VALUES (7); UPDATE t SET a = 8 WHERE a = 7; UPDATE t SET a = 41 WHERE a = 40; DELETE FROM t WHERE a = 41; COMMIT;
-- @pg-only
-- @pg SELECT a, n FROM t ORDER BY n => 20|1; 30|2; 0|4; 8|5

-- @case delete-and-insert-is-a-new-row
-- @modes stream backlog
-- @target CREATE TABLE t(a int, n serial)
CREATE TABLE t(a INT); INSERT INTO t VALUES (1);
-- @live
BEGIN; DELETE FROM t; INSERT INTO t VALUES (1); COMMIT;
-- @pg-only
-- @pg SELECT a, n FROM t => 1|2

-- @case unique-values-are-swapped
-- @modes stream backlog
-- @target CREATE TABLE t(u int UNIQUE, name text, n serial)
CREATE TABLE t(u INT UNIQUE, name TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b');
-- @live
BEGIN; UPDATE t SET u = NULL WHERE u = 1; UPDATE t SET u = 1 WHERE u = 2; UPDATE t SET u = 2 WHERE u IS NULL; COMMIT;
-- @pg-only
-- @pg SELECT u, name, n FROM t ORDER BY n => 2|a|1; 1|b|2

-- @case json-numbers-that-differ-in-scale
-- @on mysql
-- @modes stream backlog
CREATE TABLE first_row(j JSON); INSERT INTO first_row VALUES ('{"a": 1.0}'), ('{"a": 1}');
CREATE TABLE last_row(j JSON); INSERT INTO last_row VALUES ('{"a": 1}'), ('{"a": 1.0}');
CREATE TABLE streamed(j JSON);
-- @live
INSERT INTO streamed VALUES ('[2.0]'), ('[2]'), ('[2.0]'), ('[2]');
DELETE FROM first_row WHERE JSON_TYPE(j->'$.a') = 'DOUBLE'; DELETE FROM last_row WHERE JSON_TYPE(j->'$.a') = 'DOUBLE';
-- @restart
DELETE FROM streamed WHERE JSON_TYPE(j->'$[0]') = 'DOUBLE';
-- @pg SELECT j::text FROM first_row UNION ALL SELECT j::text FROM last_row => {"a": 1}; {"a": 1}
-- @pg SELECT j::text FROM streamed => [2]; [2]

-- @case values-that-are-equal-only-on-the-target
-- @modes stream backlog
-- @task objects: {acc.t: {columns: {span: {type: "pg_catalog.interval"}}}}
CREATE TABLE t(span VARCHAR(9)); INSERT INTO t VALUES ('1 day'), ('24 hours');
-- @live
DELETE FROM t WHERE span = '24 hours';
-- @pg-only
-- @pg SELECT span::text FROM t => 1 day
