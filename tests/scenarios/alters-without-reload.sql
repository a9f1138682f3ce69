-- ALTER TABLE statements whose result is known exactly, and their nearest neighbors that must reload.

-- @case generated-columns
-- @on mysql>=8.0 mariadb
-- @modes stream
CREATE TABLE beside(id INT PRIMARY KEY, a VARCHAR(9), g INT AS (id + 1) STORED);
CREATE TABLE renamed(id INT PRIMARY KEY, g INT AS (id + 1) VIRTUAL);
CREATE TABLE commented(id INT PRIMARY KEY, a VARCHAR(9), g VARCHAR(20) AS (CONCAT(a, '-', id)) STORED);
CREATE TABLE changed(id INT PRIMARY KEY, g INT AS (id + 1) STORED);
INSERT INTO beside(id, a) VALUES (1, 'a'); INSERT INTO renamed(id) VALUES (1); INSERT INTO commented(id, a) VALUES (1, 'a'); INSERT INTO changed(id) VALUES (1);
-- @live
ALTER TABLE beside MODIFY a TEXT; ALTER TABLE renamed CHANGE g h INT AS (ID + 1) VIRTUAL;
ALTER TABLE commented MODIFY g VARCHAR(20) AS (CONCAT(a, '-', id)) STORED COMMENT 'x';
ALTER TABLE changed MODIFY g INT AS (id + 2) STORED;
-- @loads acc.changed 2

-- @case literal-defaults
-- @on mysql>=8.0 mariadb
-- @modes stream
CREATE TABLE t(id INT PRIMARY KEY); CREATE TABLE quotient LIKE t; INSERT INTO t VALUES (1); INSERT INTO quotient VALUES (1);
-- @live
ALTER TABLE t ADD a DECIMAL(5,2) DEFAULT (0), ADD b DOUBLE DEFAULT (-1.5), ADD c DATE DEFAULT ('2024-01-02'), ADD d BLOB DEFAULT ('x'), ADD e INT DEFAULT (NULL);
ALTER TABLE quotient ADD a DOUBLE DEFAULT (1 / 3);
-- @loads acc.quotient 2

-- @case numbers
-- @modes stream
CREATE TABLE t(id INT PRIMARY KEY, a DOUBLE(7,2), b FLOAT(7,2), c BIGINT, d INT UNSIGNED, e BIGINT UNSIGNED, f DECIMAL(5,2) NOT NULL DEFAULT 1, g INT, h INT, KEY (e));
INSERT INTO t VALUES (1, 99999.99, 0.07, -9223372036854775808, 4294967295, 18446744073709551615, -0.5, -7, 2147483647);
CREATE TABLE rounded(id INT PRIMARY KEY, a DOUBLE(7,2)); INSERT INTO rounded VALUES (1, 1.26);
CREATE TABLE padded(id INT PRIMARY KEY, a INT(5) ZEROFILL); INSERT INTO padded VALUES (1, 7);
-- @live
ALTER TABLE t MODIFY a DOUBLE(9,2), MODIFY b FLOAT(9,2), MODIFY c VARCHAR(20), MODIFY d CHAR(10), MODIFY e VARCHAR(20),
  MODIFY f VARCHAR(7) NOT NULL DEFAULT 'x', MODIFY g TEXT, MODIFY h DOUBLE;
ALTER TABLE rounded MODIFY a DOUBLE(9,1); ALTER TABLE padded MODIFY a VARCHAR(20);
-- @pg SELECT f FROM t => -0.50
-- @loads acc.rounded 2
-- @loads acc.padded 2

-- @case datetime-and-timestamp
-- @modes stream
CREATE TABLE utc(id INT PRIMARY KEY, a DATETIME, b TIMESTAMP(3) NULL); CREATE TABLE shifted LIKE utc;
INSERT INTO utc VALUES (1, '2024-01-02 03:04:05', '2024-01-02 03:04:05.678'), (2, NULL, NULL); INSERT INTO shifted SELECT * FROM utc;
-- @live
SET time_zone = '+00:00'; ALTER TABLE utc MODIFY a TIMESTAMP NULL, MODIFY b DATETIME(6);
SET time_zone = '+02:00'; ALTER TABLE shifted MODIFY a TIMESTAMP NULL;
-- @loads acc.shifted 2

-- @case empty-tables
-- @modes stream backlog
-- @task objects: {acc.filtered: {where: a > 5}}
CREATE TABLE t(id INT PRIMARY KEY, a VARCHAR(9) NOT NULL DEFAULT 'x', b DATETIME, c INT, KEY (a)); INSERT INTO t(id) VALUES (1);
CREATE TABLE keyless(a INT);
CREATE TABLE filtered(id INT PRIMARY KEY, a DECIMAL(3,1)); INSERT INTO filtered VALUES (1, 1);
-- @live
DELETE FROM t; ALTER TABLE t MODIFY a INT NOT NULL DEFAULT 1, MODIFY b TIME, DROP c, ADD g INT AS (id + 1) STORED;
INSERT INTO t(id, b) VALUES (2, '01:02:03');
ALTER TABLE keyless ADD id INT AUTO_INCREMENT PRIMARY KEY; INSERT INTO keyless(a) VALUES (1);
ALTER TABLE filtered MODIFY a INT;
-- @same public.t = SELECT * FROM acc.t
-- @same public.keyless = SELECT * FROM acc.keyless
-- @same public.filtered = SELECT * FROM acc.filtered WHERE a > 5
-- @loads acc.filtered 2

-- @case mariadb-5.3-temporal-format
-- @on mariadb
-- @modes stream
SET GLOBAL mysql56_temporal_format = OFF;
CREATE TABLE t(id INT PRIMARY KEY, d0 DATETIME, d1 DATETIME(1), d2 DATETIME(2), d3 DATETIME(3), d5 DATETIME(5), d6 DATETIME(6),
  s1 TIMESTAMP(1) NULL, s3 TIMESTAMP(3) NULL, s6 TIMESTAMP(6) NULL, t1 TIME(1), t2 TIME(2), t3 TIME(3), t5 TIME(5), t6 TIME(6));
SET GLOBAL mysql56_temporal_format = ON;
-- @live
SET sql_mode = '', @d = '2024-02-29 23:59:58.123456', @t = '-838:59:58.654321', @z = '0000-00-00';
INSERT INTO t VALUES (1, @d, @d, @d, @d, @d, @d, @d, @d, @d, @t, @t, @t, @t, @t), (2, @z, @z, @z, @z, @z, @z, @z, @z, @z, 0, 0.5, 1, -0.5, 8385959.999999);
