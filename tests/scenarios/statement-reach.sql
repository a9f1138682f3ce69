-- A write in statement format reloads only the tables that it can reach.

-- @case table-checksum-in-another-database
-- @modes stream backlog
CREATE TABLE t(id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, NULL);
-- @live
SET SESSION binlog_format = STATEMENT;
CREATE DATABASE IF NOT EXISTS acc2;
CREATE TABLE IF NOT EXISTS acc2.checksums(db CHAR(64), tbl CHAR(64), chunk INT, this_cnt INT, this_crc CHAR(40), source_cnt INT, PRIMARY KEY (db, tbl, chunk));
DELETE FROM `acc2`.`checksums` WHERE db = 'acc' AND tbl = 't';
REPLACE INTO `acc2`.`checksums` (db, tbl, chunk, this_cnt, this_crc) SELECT 'acc', 't', '1', COUNT(*) AS cnt,
  COALESCE(LOWER(CONV(BIT_XOR(CAST(CRC32(CONCAT_WS('#', `id`, `v`, CONCAT(ISNULL(`v`)))) AS UNSIGNED)), 10, 16)), 0) AS crc
  FROM `acc`.`t` FORCE INDEX(`PRIMARY`) WHERE ((`id` >= '1')) AND ((`id` <= '9')) /*checksum chunk*/;
UPDATE `acc2`.`checksums` SET source_cnt = '1' WHERE db = 'acc' AND tbl = 't' AND chunk = '1';

-- @case triggers-routines-and-views
-- @modes stream backlog
-- @task exclude: [acc.v]
-- @loads acc.by_procedure 2
-- @loads acc.by_function 2
-- @loads acc.by_view 2
CREATE TABLE by_procedure(id INT); CREATE TABLE by_function(id INT); CREATE TABLE by_view(id INT);
CREATE TABLE on_delete(id INT); CREATE TABLE only_read(id INT); CREATE TABLE acc2.s(id INT); CREATE TABLE acc2.copy(id INT);
CREATE PROCEDURE p(n INT) INSERT INTO by_procedure SELECT n + LENGTH('it''s') + COUNT(*) FROM only_read;
CREATE TRIGGER acc2.s_insert AFTER INSERT ON acc2.s FOR EACH ROW CALL acc.p(NEW.id);
CREATE TRIGGER acc2.s_delete AFTER DELETE ON acc2.s FOR EACH ROW INSERT INTO acc.on_delete VALUES (1);
-- The two comments keep the test runner from splitting the body.
CREATE FUNCTION f() RETURNS INT DETERMINISTIC BEGIN /*$$*/ INSERT INTO by_function VALUES (1); RETURN 1; /*$$*/ END;
CREATE VIEW acc2.calls(n) AS SELECT acc.f(); CREATE VIEW v AS SELECT id FROM by_view;
-- @live
SET SESSION binlog_format = STATEMENT;
INSERT INTO acc2.s VALUES (1); INSERT INTO acc2.copy SELECT * FROM acc2.calls; INSERT INTO v VALUES (3);

-- @case cascades-and-joins
-- @modes stream backlog
-- @loads acc.deleted 2
-- @loads acc.updated 2
CREATE TABLE acc2.a(id INT PRIMARY KEY); CREATE TABLE acc2.b(id INT PRIMARY KEY, v INT);
CREATE TABLE deleted(id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES acc2.a(id) ON DELETE CASCADE);
CREATE TABLE unchanged(id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES acc2.b(id) ON DELETE CASCADE);
CREATE TABLE updated(id INT PRIMARY KEY, v INT);
INSERT INTO acc2.a VALUES (1); INSERT INTO acc2.b VALUES (1, 1); INSERT INTO deleted VALUES (1);
INSERT INTO unchanged VALUES (1); INSERT INTO updated VALUES (1, 1);
-- @live
SET SESSION binlog_format = STATEMENT;
DELETE x FROM unchanged JOIN acc2.a x USING (id); UPDATE acc2.b SET v = 2;
UPDATE unchanged n JOIN updated u ON u.id = n.id SET u.v = 5;

-- @case merge-table
-- @modes stream backlog
-- @loads acc.base 2
CREATE TABLE base(id INT) ENGINE=MyISAM; CREATE TABLE other(id INT) ENGINE=MyISAM;
CREATE TABLE acc2.m(id INT) ENGINE=MERGE UNION=(acc.base) INSERT_METHOD=LAST;
-- @live
SET SESSION binlog_format = STATEMENT; INSERT INTO acc2.m VALUES (1);

-- @case trigger-dropped-later
-- @modes backlog
-- @loads acc.audit 2
CREATE TABLE audit(id INT); CREATE TABLE acc2.s(id INT);
CREATE TRIGGER acc2.s_insert AFTER INSERT ON acc2.s FOR EACH ROW INSERT INTO acc.audit VALUES (NEW.id);
-- @live
SET SESSION binlog_format = STATEMENT; INSERT INTO acc2.s VALUES (1); DROP TRIGGER acc2.s_insert;

-- @case table-renamed-later
-- @modes backlog
-- @loads acc.audit 2
CREATE TABLE audit(id INT); CREATE TABLE other(id INT); CREATE TABLE acc2.s(id INT);
CREATE TRIGGER acc2.s_insert AFTER INSERT ON acc2.s FOR EACH ROW INSERT INTO acc.audit VALUES (NEW.id);
-- @live
SET SESSION binlog_format = STATEMENT; INSERT INTO acc2.s VALUES (1);
RENAME TABLE acc2.s TO acc2.old; CREATE TABLE acc2.s(id INT);

-- @case trigger-created-after-a-skipped-statement
-- @modes stream
-- @loads acc.audit 2
CREATE TABLE audit(id INT); CREATE TABLE acc2.s(id INT);
-- @live
SET SESSION binlog_format = STATEMENT; INSERT INTO acc2.s VALUES (1);
-- @wait
CREATE TRIGGER acc2.s_insert AFTER INSERT ON acc2.s FOR EACH ROW INSERT INTO acc.audit VALUES (NEW.id);
SET SESSION binlog_format = STATEMENT; INSERT INTO acc2.s VALUES (2);

-- @case scratch-table-and-create-select
-- @modes stream backlog
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @on no-gtid
-- @live
SET SESSION binlog_format = STATEMENT;
CREATE TABLE acc2.scratch SELECT * FROM t; INSERT INTO acc2.scratch SELECT * FROM t; DROP TABLE acc2.scratch;
CREATE TABLE copied SELECT * FROM t;
