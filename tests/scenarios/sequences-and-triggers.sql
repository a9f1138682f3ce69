-- The sequences and triggers that finalization sets up.

-- @case on-update-of-some-shards
-- @modes copy
-- @task include: ["acc.e_*=public.e"]
CREATE TABLE e_1(id INT PRIMARY KEY, v INT, a DATETIME ON UPDATE CURRENT_TIMESTAMP, b DATETIME, twice INT);
CREATE TABLE e_2(id INT PRIMARY KEY, v INT, a DATETIME, b DATETIME ON UPDATE CURRENT_TIMESTAMP, twice INT AS (v * 2));
INSERT INTO e_1 VALUES (1, 1, '2020-01-01', '2020-01-01', 7); INSERT INTO e_2(id, v, a, b) VALUES (1, 1, '2020-01-01', '2020-01-01');
-- @pg-only
-- @pg UPDATE e SET v = 2; SELECT a > '2020-01-01', b > '2020-01-01', twice FROM e ORDER BY _shard => t|f|7; f|t|4

-- @case on-update-of-some-shards-without-a-shard-column
-- @modes copy
-- @task include: ["acc.e_*=public.e"]
-- @task shard_column: none
CREATE TABLE e_1(id INT PRIMARY KEY, v INT, at DATETIME ON UPDATE CURRENT_TIMESTAMP); CREATE TABLE e_2(id INT PRIMARY KEY, v INT, at DATETIME);
INSERT INTO e_2 VALUES (1, 1, '2020-01-01');
-- @says ON UPDATE CURRENT_TIMESTAMP of column at of acc.e_1
-- @pg-only
-- @pg UPDATE e SET v = 2 RETURNING at => 2020-01-01 00:00:00

-- @case foreign-key-of-a-later-shard-is-reported
-- @modes copy
-- @task include: [acc.p, "acc.e_*=public.e"]
CREATE TABLE p(id INT PRIMARY KEY); CREATE TABLE e_1(p INT); CREATE TABLE e_2(p INT, FOREIGN KEY (p) REFERENCES p(id));
-- @says REFERENCES acc.p (id) of acc.e_2
-- @pg-only

-- @case sequences-in-defaults-of-preexisting-tables
-- @modes copy
-- @target CREATE SEQUENCE "a'seq"; CREATE TABLE a(id int DEFAULT nextval('"a''seq"'::text) PRIMARY KEY)
-- @target CREATE SEQUENCE b_seq; CREATE DOMAIN b_id int DEFAULT nextval('b_seq'); CREATE TABLE b(id b_id PRIMARY KEY)
-- @target CREATE SEQUENCE c_seq START 1000; CREATE TABLE c(id int DEFAULT nextval('c_seq') PRIMARY KEY)
CREATE TABLE a(id INT AUTO_INCREMENT PRIMARY KEY); CREATE TABLE b LIKE a; CREATE TABLE c LIKE a;
INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (5); INSERT INTO c VALUES (5);
-- @pg INSERT INTO a DEFAULT VALUES RETURNING id => 3
-- @pg INSERT INTO b DEFAULT VALUES RETURNING id => 6
-- @pg INSERT INTO c DEFAULT VALUES RETURNING id => 1000

-- @case auto-increment-on-a-float
-- @on mariadb mysql<8.0
-- @modes copy
CREATE TABLE t(id DOUBLE NOT NULL AUTO_INCREMENT PRIMARY KEY, s VARCHAR(9)); INSERT INTO t(s) VALUES ('a'), ('b');
-- @pg INSERT INTO t(s) VALUES ('c') RETURNING id => 3

-- @case auto-increment-on-a-numeric
-- @modes copy
-- @task types: {int: "numeric(12)"}
CREATE TABLE t(required INT AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 40; CREATE TABLE t_required_seq(id BIGINT); INSERT INTO t VALUES (NULL);
-- @pg INSERT INTO t DEFAULT VALUES RETURNING required => 41
