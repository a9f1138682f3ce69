-- Character sets and collations in replayed DDL.

-- @case introducers
-- An introducer relabels the literal's bytes without converting them.
CREATE TABLE t(id INT PRIMARY KEY) CHARSET utf8mb4; INSERT INTO t VALUES (1);
-- @live
ALTER TABLE t ADD a VARCHAR(9) DEFAULT _latin1'é', ADD b VARCHAR(9) DEFAULT _latin1 x'E9', ADD c INT DEFAULT _utf8mb4 x'31',
  ADD d VARCHAR(9) CHARSET latin1 DEFAULT _binary'é', ADD e VARCHAR(9) DEFAULT _ucs2'AB', ADD f VARCHAR(9) CHARSET latin1 DEFAULT x'E9';
-- @pg SELECT a, b, c, d, e, f FROM t => Ã©|é|1|Ã©|䅂|é

-- @case client-and-connection-charsets
CREATE TABLE t(id INT PRIMARY KEY) CHARSET utf8mb4; INSERT INTO t VALUES (1);
-- @live
SET NAMES latin1; ALTER TABLE t ADD a VARBINARY(9) DEFAULT 'é', ADD b VARCHAR(9) DEFAULT N'é', ADD c VARCHAR(9) DEFAULT _utf8mb4'é';
SET NAMES utf8mb4; SET character_set_connection = latin1; ALTER TABLE t ADD d VARCHAR(9) DEFAULT 'é汉', ADD e VARBINARY(9) DEFAULT 'é';
SET NAMES utf8mb4; ALTER TABLE t ADD f ENUM('é汉') CHARSET latin1 NOT NULL;
-- @pg SELECT a, b, c, d, e, f FROM t => \xc3a9|é|é|é?|\xe9|é?

-- @case create-select-from-a-latin1-client
-- The server logs the definition in UTF-8, and the event names the client's character set.
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET NAMES latin1; CREATE TABLE `é` SELECT id AS `ü` FROM t;
-- @pg SELECT "Ã¼" FROM "Ã©" => 1

-- @case create-select-with-emoji-values
CREATE TABLE t(id INT PRIMARY KEY, mood ENUM('😀', '?')) CHARSET utf8mb4; INSERT INTO t VALUES (1, 1), (2, 2);
-- @live
CREATE TABLE n SELECT * FROM t;
-- @pg SELECT mood FROM n ORDER BY id => 😀; ?

-- @case collate-default
-- @on mariadb>=10.9
CREATE TABLE t(id INT PRIMARY KEY) CHARSET latin1 COLLATE latin1_bin; INSERT INTO t VALUES (1);
-- @live
ALTER TABLE t COLLATE = DEFAULT; ALTER TABLE t ADD s VARCHAR(9), ADD u VARCHAR(9) CHARSET utf8mb4 COLLATE DEFAULT;
INSERT INTO t VALUES (2, 'é', '汉');

-- @case charset-of-the-database
-- Only the table whose character set is unknown is reloaded.
-- @on mariadb mysql<8.0
-- @loads acc.t 2
CREATE TABLE t(id INT PRIMARY KEY) CHARSET greek; INSERT INTO t VALUES (1);
CREATE TABLE other(id INT PRIMARY KEY); INSERT INTO other VALUES (1);
-- @live
ALTER DATABASE acc CHARSET DEFAULT; ALTER TABLE t CHARSET DEFAULT, ADD s VARCHAR(9) DEFAULT 'é';
CREATE TABLE n(s VARCHAR(9)); INSERT INTO n VALUES ('é');

-- @case collation-without-its-charset
-- @on mariadb>=10.10
CREATE TABLE t(id INT PRIMARY KEY) CHARSET utf16; INSERT INTO t VALUES (1);
-- @live
CREATE TABLE n(s VARCHAR(9)) CHARSET utf8mb4 COLLATE uca1400_ai_ci; INSERT INTO n VALUES ('é汉');
ALTER TABLE t COLLATE uca1400_as_cs, ADD s VARCHAR(9) DEFAULT 'é'; INSERT INTO t VALUES (2, '汉');
ALTER DATABASE acc CHARSET utf32 COLLATE uca1400_ai_cs; CREATE TABLE m(s VARCHAR(9)); INSERT INTO m VALUES ('é汉');

-- @case session-default-collations
-- The event lists character_set_collations before the client's character set, the time zone and the microseconds.
-- @on mariadb>=11.2
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET NAMES latin1; SET time_zone = '+09:00', timestamp = 1600000000.25;
ALTER TABLE t ADD a VARCHAR(9) CHARSET utf8mb4 DEFAULT 'é', ADD b DATETIME(6) DEFAULT NOW(6);
SET character_set_collations = 'utf8mb4=utf8mb4_bin'; ALTER TABLE t ADD c CHAR(1) CHARSET utf8mb4, ADD d CHAR(1) CHARSET utf16;
SET character_set_collations = ''; ALTER TABLE t ADD e CHAR(1) CHARSET utf8mb4;
-- @pg SELECT a, b FROM t => Ã©|2020-09-13 21:26:40.25

-- @case two-phase-alter-with-a-default-collation
-- The start and the commit of the ALTER are both logged with its text, and only the commit counts.
-- @on mariadb>=10.8
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET binlog_alter_two_phase = ON; ALTER TABLE t ADD a VARCHAR(9) CHARSET utf8mb4 DEFAULT 'é';
-- @pg SELECT a FROM t => é
