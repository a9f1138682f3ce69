-- The binlog holds a virtual column as the writer's session computed it. The target gets the value in UTC.

-- @case time-zone
-- @modes stream backlog
CREATE TABLE t(id INT PRIMARY KEY, at TIMESTAMP(3) NULL, seconds INT, kind ENUM('a', 'b'),
  day DATE AS (DATE(at)) VIRTUAL, next_day DATE AS (day + INTERVAL 1 DAY) VIRTUAL, hour TINYINT AS (HOUR(at)) VIRTUAL,
  label CHAR(20) CHARSET latin1 AS (CONCAT('é', kind, DATE_FORMAT(at, '%d %H '))) VIRTUAL, local_time DATETIME(3) AS (at) VIRTUAL,
  epoch DATETIME AS (FROM_UNIXTIME(seconds)) VIRTUAL, fraction DECIMAL(4,2) AS (HOUR(at) / 24) VIRTUAL, ratio FLOAT AS (HOUR(at) / 7) VIRTUAL,
  half ENUM('am', 'pm') AS (IF(kind = 'a' AND HOUR(at) < 12, 'am', 'pm')) VIRTUAL, clock TIME AS (TIME(at)) VIRTUAL) CHARSET utf8mb4;
-- @live
SET time_zone = '+09:00';
INSERT INTO t(id, at, seconds, kind) VALUES (1, '2024-01-02 03:00:00', 0, 'a'), (2, NULL, NULL, NULL), (3, '2024-01-02 09:00:00', 5, 'b'), (4, NULL, 1, 'a');
UPDATE t SET at = '2024-03-01 08:59:59' WHERE id = 3; DELETE FROM t WHERE id = 4;
-- @pg SELECT day, next_day, hour, label, epoch, half FROM t WHERE id = 1 => 2024-01-01|2024-01-02|18|éa01 18|1970-01-01 00:00:00|pm

-- @case locale
-- The MySQL 5.7 test server has no message files, and rejects the first use of a locale.
-- @on mariadb mysql>=8.0
-- @modes stream backlog
CREATE TABLE t(id INT PRIMARY KEY, d DATE, name VARCHAR(20) AS (DAYNAME(d)) VIRTUAL, month VARCHAR(20) AS (DATE_FORMAT(d, '%M')) VIRTUAL);
-- @live
SET lc_time_names = 'de_DE'; FLUSH TABLES; INSERT INTO t(id, d) VALUES (1, '2024-01-01'); FLUSH TABLES;
-- @pg SELECT name, month FROM t => Monday|January

-- @case filter-on-the-column
-- @modes stream backlog
-- @task objects: {acc.t: {where: "day = '2024-01-01'"}}
CREATE TABLE t(id INT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) VIRTUAL);
-- @live
SET time_zone = '+09:00'; INSERT INTO t(id, at) VALUES (1, '2024-01-02 03:00:00'), (2, '2024-01-01 03:00:00'), (3, '2024-01-02 04:00:00');
DELETE FROM t WHERE id = 3;
-- @pg-only
-- @pg SELECT id, day FROM t => 1|2024-01-01

-- @case minimal-row-images
-- @modes stream backlog
CREATE TABLE t(id INT PRIMARY KEY, n INT, at TIMESTAMP NULL, day DATE AS (DATE(at)) VIRTUAL);
-- @live
SET time_zone = '+09:00', binlog_row_image = MINIMAL; INSERT INTO t(id, at) VALUES (1, '2024-01-02 03:00:00'); INSERT INTO t(id) VALUES (2);
UPDATE t SET n = 1; UPDATE t SET at = '2024-02-02 03:00:00' WHERE id = 2;
-- @pg SELECT day FROM t ORDER BY id => 2024-01-01; 2024-02-01
