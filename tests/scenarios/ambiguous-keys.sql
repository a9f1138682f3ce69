-- Source values that differ, and are equal on the target after substitution or type conversion.

-- @case insert-and-delete-of-equal-keys-in-one-transaction
-- @modes stream backlog
CREATE TABLE t(k VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_bin PRIMARY KEY, v INT); INSERT INTO t VALUES (x'6100', 1);
-- @live
BEGIN; INSERT INTO t VALUES (x'61E29080', 2); DELETE FROM t WHERE v = 1; COMMIT;
-- @stops acc.t same key substituted

-- @case one-key-replaces-an-equal-key
-- @modes stream backlog
-- @task objects: {acc.t: {columns: {k: {type: integer}}}}
CREATE TABLE t(k VARCHAR(9) PRIMARY KEY, v INT); INSERT INTO t VALUES ('01', 1), ('02', 2);
-- @live
BEGIN; DELETE FROM t WHERE k = '01'; INSERT INTO t VALUES ('1', 3); UPDATE t SET k = '2' WHERE k = '02';
INSERT INTO t VALUES ('5', 5); DELETE FROM t WHERE k = '5'; COMMIT;
-- @pg-only
-- @pg SELECT * FROM t ORDER BY k => 1|3; 2|2

-- @case cascade-by-a-zero-date
-- @modes stream backlog
-- @loads acc.c 2
-- @task exclude: [acc.p]
SET sql_mode = ''; CREATE TABLE p(d DATE PRIMARY KEY);
CREATE TABLE c(id INT PRIMARY KEY, d DATE, FOREIGN KEY (d) REFERENCES p(d) ON DELETE CASCADE);
INSERT INTO p VALUES ('0000-00-00'), ('2020-00-00'); INSERT INTO c VALUES (1, '0000-00-00'), (2, '2020-00-00');
-- @live
SET sql_mode = ''; DELETE FROM p WHERE d = 0;
-- @same public.c = SELECT * FROM c

-- @case cascade-by-a-zero-date-that-is-null
-- @modes stream backlog
-- @loads acc.c 2
-- @task zero_dates: set_null
SET sql_mode = ''; CREATE TABLE p(d DATETIME PRIMARY KEY);
CREATE TABLE c(id INT PRIMARY KEY, d DATETIME, FOREIGN KEY (d) REFERENCES p(d) ON DELETE CASCADE);
INSERT INTO p VALUES (0), ('2020-01-01'); INSERT INTO c VALUES (1, 0), (2, NULL), (3, '2020-01-01');
-- @live
SET sql_mode = ''; DELETE FROM p WHERE d = 0;
-- @pg-only
-- @pg SELECT id FROM c ORDER BY id => 2; 3

-- @case second-level-cascade-by-a-zero-date-that-is-null
-- @modes stream backlog
-- @loads acc.c 2
-- @loads acc.g 2
-- @task zero_dates: set_null
SET sql_mode = ''; CREATE TABLE p(id INT PRIMARY KEY);
CREATE TABLE c(d DATE PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p(id) ON DELETE CASCADE);
CREATE TABLE g(id INT PRIMARY KEY, d DATE, FOREIGN KEY (d) REFERENCES c(d) ON DELETE CASCADE);
INSERT INTO p VALUES (1); INSERT INTO c VALUES (0, 1); INSERT INTO g VALUES (1, 0), (2, NULL);
-- @live
DELETE FROM p;
-- @pg-only
-- @pg SELECT id FROM g => 2

-- @case cascade-by-text-with-nul
-- @modes stream backlog
-- @loads acc.c 2
-- @task exclude: [acc.p]
CREATE TABLE p(k VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_bin PRIMARY KEY);
CREATE TABLE c(id INT PRIMARY KEY, k VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_bin, FOREIGN KEY (k) REFERENCES p(k) ON DELETE SET NULL);
INSERT INTO p VALUES (x'6100'), (x'61E29080'); INSERT INTO c VALUES (1, x'6100'), (2, x'61E29080');
-- @live
DELETE FROM p WHERE HEX(k) = '61E29080';
-- @pg-only
-- @pg SELECT id, k IS NULL FROM c ORDER BY id => 1|f; 2|t

-- @case child-value-with-an-ignorable-nul
-- @modes stream backlog
CREATE TABLE p(k VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci PRIMARY KEY);
CREATE TABLE c(id INT PRIMARY KEY, k VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci, FOREIGN KEY (k) REFERENCES p(k) ON DELETE CASCADE);
INSERT INTO p VALUES ('ab'), ('c'); INSERT INTO c VALUES (1, x'610062'), (2, 'c');
-- @live
DELETE FROM p WHERE k = 'ab';
-- @pg SELECT id FROM c => 2

-- @case cascade-by-a-converted-value
-- @modes stream backlog
-- @loads acc.c 2
-- @task objects: {acc.c: {columns: {k: {type: integer}}}}
CREATE TABLE p(k VARCHAR(9) PRIMARY KEY);
CREATE TABLE c(id INT PRIMARY KEY, k VARCHAR(9), FOREIGN KEY (k) REFERENCES p(k) ON UPDATE CASCADE);
INSERT INTO p VALUES ('1'), ('01'); INSERT INTO c VALUES (1, '1'), (2, '01');
-- @live
UPDATE p SET k = '7' WHERE k = '1';
-- @pg-only
-- @pg SELECT * FROM c ORDER BY id => 1|7; 2|1

-- @case parent-with-the-same-conversion-needs-no-reload
-- @modes stream backlog
-- @task types: {varchar: integer}
SET sql_mode = ''; CREATE TABLE p(k VARCHAR(9), d DATE, PRIMARY KEY (k, d));
CREATE TABLE c(id INT PRIMARY KEY, k VARCHAR(9), d DATE, FOREIGN KEY (k, d) REFERENCES p(k, d) ON DELETE CASCADE);
INSERT INTO p VALUES ('01', 0), ('02', 0); INSERT INTO c VALUES (1, '01', 0), (2, '02', 0);
-- @live
DELETE FROM p WHERE k = '01';
-- @pg-only
-- @pg SELECT id, k FROM c => 2|2
