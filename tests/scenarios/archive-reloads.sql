-- A table with deletes disabled neither misses nor duplicates a row around a reload.

-- @case dropped-partitions
-- @modes backlog
-- @task dml: [insert, update]
-- @loads acc.t 2
CREATE TABLE t(id INT PRIMARY KEY, v DECIMAL(5,2)) PARTITION BY RANGE (id)
  (PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (20), PARTITION p2 VALUES LESS THAN (30));
INSERT INTO t VALUES (1, 1);
-- @live
ALTER TABLE t ADD n INT AUTO_INCREMENT, ADD KEY (n);
ALTER TABLE t DROP PARTITION p0; INSERT INTO t(id) VALUES (11); ALTER TABLE t DROP PARTITION p1;
INSERT INTO t(id) VALUES (21); TRUNCATE t; INSERT INTO t(id) VALUES (22);
-- @pg-only
-- @pg SELECT id FROM t ORDER BY 1 => 1; 11; 21; 22

-- @case key-added-to-a-keyless-table
-- @modes stream backlog
-- @task dml: [insert, update]
-- @loads acc.t 2
CREATE TABLE t(a INT); INSERT INTO t VALUES (1), (2), (2), (3);
-- @live
DELETE FROM t WHERE a = 3; ALTER TABLE t ADD id INT AUTO_INCREMENT PRIMARY KEY;
INSERT INTO t VALUES (4, 10), (2, 11); DELETE FROM t WHERE id = 10;
-- @pg-only
-- @pg SELECT a, id FROM t ORDER BY 1, 2 => 1|1; 2|2; 2|3; 2|11; 3|; 4|10

-- @case key-replaced
-- @modes stream backlog
-- @task dml: [insert, update]
-- @loads acc.t 2
CREATE TABLE t(a INT PRIMARY KEY); INSERT INTO t VALUES (5), (6);
-- @live
ALTER TABLE t DROP PRIMARY KEY, ADD id INT AUTO_INCREMENT PRIMARY KEY;
-- @pg-only
-- @pg SELECT a, id FROM t ORDER BY 1 => 5|1; 6|2

-- @case column-added-to-a-keyless-table
-- @modes stream backlog
-- @task dml: [insert, update]
-- @loads acc.t 2
CREATE TABLE t(a INT); INSERT INTO t VALUES (1), (2);
-- @live
ALTER TABLE t ADD n INT AUTO_INCREMENT, ADD KEY (n); INSERT INTO t VALUES (1, 7), (3, 8); DELETE FROM t WHERE n = 8;
-- @pg-only
-- @pg SELECT a, n FROM t ORDER BY 1, 2 => 1|1; 1|7; 2|2; 3|8

-- @case statement-insert-then-row-delete
-- @modes backlog
-- @task dml: [insert, update]
-- @loads acc.t 2
CREATE TABLE t(id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1);
-- @live
SET SESSION binlog_format = STATEMENT; DELETE FROM t; INSERT INTO t VALUES (2, 2), (3, 3); UPDATE t SET v = 9 WHERE id = 3;
SET SESSION binlog_format = ROW; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 4); UPDATE t SET id = 5 WHERE id = 4;
-- @pg-only
-- @pg SELECT * FROM t ORDER BY 1 => 1|1; 2|2; 3|9; 5|4

-- @case statement-insert-then-statement-delete
-- @modes backlog
-- @task dml: [insert, update]
CREATE TABLE t(id INT PRIMARY KEY);
-- @live
SET SESSION binlog_format = STATEMENT; INSERT INTO t VALUES (1); DELETE FROM t;
-- @stops acc.t exactly missing

-- @case update-after-a-new-key
-- @modes backlog
-- @task dml: [insert, update]
CREATE TABLE t(a INT); INSERT INTO t VALUES (1);
-- @live
ALTER TABLE t ADD id INT AUTO_INCREMENT PRIMARY KEY; UPDATE t SET a = 2;
-- @stops acc.t exactly versions

-- @case keyless-values-rounded
-- @modes backlog
-- @task dml: [insert, update]
CREATE TABLE t(a DECIMAL(5,2)); INSERT INTO t VALUES (1.26);
-- @live
ALTER TABLE t MODIFY a DECIMAL(5,1);
-- @stops acc.t exactly versions
