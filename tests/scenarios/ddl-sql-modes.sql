-- DDL whose meaning depends on the session's sql_mode.

-- @case pad-char-to-full-length
-- MySQL writes the padding into the converted values.
-- @on mysql
-- @modes stream backlog
-- @loads acc.t 2
CREATE TABLE t(id INT PRIMARY KEY, a CHAR(5)); INSERT INTO t VALUES (1, 'a');
CREATE TABLE widened(id INT PRIMARY KEY, a CHAR(5)); INSERT INTO widened VALUES (1, 'a');
-- @live
SET sql_mode = 'STRICT_TRANS_TABLES,PAD_CHAR_TO_FULL_LENGTH'; ALTER TABLE t MODIFY a VARCHAR(9); ALTER TABLE widened MODIFY a CHAR(9);
-- @pg SELECT '<' || a || '>' FROM t UNION ALL SELECT '<' || a || '>' FROM widened => <a    >; <a>

-- @case time-truncate-fractional
-- @on mysql>=8.0
-- @loads acc.t 2
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
CREATE TABLE exact(id INT PRIMARY KEY); INSERT INTO exact VALUES (1);
-- @live
SET sql_mode = 'TIME_TRUNCATE_FRACTIONAL'; ALTER TABLE t ADD created DATETIME DEFAULT '2020-01-01 00:00:00.9';
ALTER TABLE exact ADD created DATETIME(1) DEFAULT '2020-01-01 00:00:00.9';
-- @pg SELECT created FROM t => 2020-01-01 00:00:00

-- @case time-round-fractional
-- @on mariadb
-- @loads acc.t 2
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET sql_mode = 'TIME_ROUND_FRACTIONAL'; ALTER TABLE t ADD created DATETIME DEFAULT '2020-01-01 00:00:00.9';
-- @pg SELECT created FROM t => 2020-01-01 00:00:01

-- @case discarded-default
-- Outside strict mode MySQL logs the statement as written, and gives the column no default.
-- @on mysql
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET sql_mode = ''; ALTER TABLE t ADD remark TEXT DEFAULT '', ADD content BLOB DEFAULT '', ADD document JSON DEFAULT '';
-- @pg SELECT remark IS NULL, content IS NULL, document IS NULL FROM t => t|t|t

-- @case oversized-types-and-keys
-- Outside strict mode the server changes the type or shortens the key.
CREATE TABLE t(id INT PRIMARY KEY) CHARSET utf8mb4; INSERT INTO t VALUES (1);
-- @live
SET sql_mode = ''; ALTER TABLE t ADD a VARCHAR(70000), ADD b VARBINARY(70000), ADD c VARCHAR(1000), ADD KEY(c);
INSERT INTO t VALUES (2, 'a', 'b', 'c');

-- @case oracle-types
-- @on mariadb
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET sql_mode = ORACLE; ALTER TABLE t ADD since DATE DEFAULT '2020-01-02 03:04:05', ADD content BLOB;
-- @pg SELECT since FROM t => 2020-01-02 03:04:05

-- @case maxdb-timestamp
-- @on mariadb mysql<8.0
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET sql_mode = MAXDB, time_zone = '+09:00'; ALTER TABLE t ADD since TIMESTAMP NULL DEFAULT '2020-01-02 03:04:05';
-- @pg SELECT since FROM t => 2020-01-02 03:04:05

-- @case mssql-brackets
-- @on mariadb
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET sql_mode = MSSQL; ALTER TABLE [acc].[t] ADD [a b] INT DEFAULT 4;
-- @pg SELECT "a b" FROM t => 4

-- @case empty-string-is-null
-- @on mariadb
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET sql_mode = EMPTY_STRING_IS_NULL; ALTER TABLE t ADD a VARCHAR(3) DEFAULT '';
-- @pg SELECT a IS NULL FROM t => t

-- @case operators-in-a-default
-- @on mariadb mysql>=8.0
-- @loads acc.pipes 2
-- @loads acc.precedence 2
CREATE TABLE pipes(id INT PRIMARY KEY); INSERT INTO pipes VALUES (1);
CREATE TABLE precedence(id INT PRIMARY KEY); INSERT INTO precedence VALUES (1);
-- @live
SET sql_mode = 'PIPES_AS_CONCAT,HIGH_NOT_PRECEDENCE';
ALTER TABLE pipes ADD a VARCHAR(3) DEFAULT ('x' || 'y'); ALTER TABLE precedence ADD a INT DEFAULT (NOT 1 BETWEEN -5 AND 5);
-- @pg SELECT pipes.a, precedence.a FROM pipes, precedence => xy|1

-- @case substituted-engine
-- @modes stream backlog
CREATE TABLE p(id INT PRIMARY KEY);
-- @live
SET sql_mode = ''; CREATE TABLE c(id INT PRIMARY KEY, p INT, FOREIGN KEY(p) REFERENCES p(id) ON DELETE CASCADE) ENGINE = missing;
INSERT INTO p VALUES (1), (2); INSERT INTO c VALUES (1, 1), (2, 2);
-- @restart
DELETE FROM p WHERE id = 1;
-- @pg SELECT id FROM c => 2
