-- Tables that need more than an ordinary CREATE, ALTER or load on the target.

-- @case dropped-columns-reach-the-column-limit
-- PostgreSQL counts dropped columns towards its limit of 1,600. The table keeps its rows, indexes, grants and views.
-- @on mysql>=8.0 mariadb
-- @modes stream backlog
-- @target ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC
CREATE TABLE t(id INT AUTO_INCREMENT PRIMARY KEY, code INT, UNIQUE KEY code(code)) COMMENT 'kept'; INSERT INTO t VALUES (1, 1);
CREATE VIEW v AS SELECT id FROM t;
-- @live
SET group_concat_max_len = 999999;
SELECT CONCAT('ALTER TABLE t ', GROUP_CONCAT('ADD c', n, ' INT'), ', ALGORITHM=COPY'), CONCAT('ALTER TABLE t ', GROUP_CONCAT('DROP c', n), ', ALGORITHM=COPY') INTO @a, @d
  FROM (WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 400) SELECT n FROM r) x;
PREPARE a FROM @a; PREPARE d FROM @d; EXECUTE a; EXECUTE d; EXECUTE a; EXECUTE d; EXECUTE a; EXECUTE d; EXECUTE a; EXECUTE d;
ALTER TABLE t ADD v INT; INSERT INTO t VALUES (2, 2, 2);
-- @pg SELECT indexname FROM pg_indexes WHERE tablename = 't' ORDER BY 1 => t_code; t_pkey
-- @pg SELECT obj_description('t'::regclass), pg_get_serial_sequence('t', 'id'), has_table_privilege('public', 't', 'SELECT') => kept|public.t_id_seq|t
-- @pg SELECT id FROM v ORDER BY 1 => 1; 2

-- @case initial-load-below-an-excluded-table
-- @modes copy backlog
-- @task exclude: [acc.middle]
CREATE TABLE root(id INT PRIMARY KEY);
CREATE TABLE middle(id INT PRIMARY KEY, root_id INT, FOREIGN KEY (root_id) REFERENCES root(id) ON DELETE CASCADE);
CREATE TABLE leaf(id INT PRIMARY KEY, middle_id INT, FOREIGN KEY (middle_id) REFERENCES middle(id) ON DELETE CASCADE);
INSERT INTO root VALUES (1); INSERT INTO middle VALUES (1, 1); INSERT INTO leaf VALUES (1, 1);
-- @same public.root = SELECT * FROM root
-- @same public.leaf = SELECT * FROM leaf

-- @case selected-merge-table
-- @modes stream backlog
CREATE TABLE t1(id INT PRIMARY KEY) ENGINE=MyISAM;
-- @live
CREATE TABLE m(id INT PRIMARY KEY) ENGINE=MERGE UNION=(t1) INSERT_METHOD=LAST; INSERT INTO m VALUES (1);
-- @stops acc.m MERGE exclude

-- @case writes-through-an-excluded-merge-table
-- @modes backlog
-- @task exclude: [acc.m]
-- @loads acc.t1 2
CREATE TABLE t1(id INT PRIMARY KEY) ENGINE=MyISAM; CREATE TABLE other(id INT PRIMARY KEY, a INT) ENGINE=MyISAM;
CREATE TABLE m(id INT PRIMARY KEY) ENGINE=MERGE UNION=(t1) INSERT_METHOD=LAST;
-- @live
INSERT INTO m VALUES (1); INSERT INTO t1 VALUES (2);
-- @same public.t1 = SELECT * FROM t1
-- @same public.other = SELECT * FROM other

-- @case truncate-of-an-unselected-merge-table
-- @modes backlog
-- @loads acc.t1 2
CREATE TABLE t1(id INT PRIMARY KEY) ENGINE=MyISAM; INSERT INTO t1 VALUES (1);
CREATE TABLE acc2.m(id INT PRIMARY KEY) ENGINE=MERGE UNION=(acc.t1);
-- @live
TRUNCATE acc2.m;
