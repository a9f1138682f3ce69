-- Names, hidden columns, implicit indexes and types that the server treats specially.

-- @case keywords-as-names
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
ALTER TABLE t ADD partitioning VARCHAR(9) DEFAULT 'none', ADD KEY visible(id) COMMENT 'if not exists';
ALTER TABLE t MODIFY partitioning VARCHAR(20);
CREATE TABLE acc.table(id INT PRIMARY KEY); ALTER TABLE t ADD parent INT, ADD FOREIGN KEY(parent) REFERENCES acc.table(id);
-- @pg SELECT partitioning FROM t => none

-- @case leading-dot
-- It means the current database.
-- @on mariadb mysql<8.0
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1); CREATE TABLE acc2.other(id INT);
-- @live
ALTER TABLE .t ADD a INT DEFAULT 2; USE acc2; ALTER TABLE .`other` ADD c INT;
-- @pg SELECT a FROM t => 2

-- @case hidden-generated-primary-key
-- my_row_id is the first column of each row image, and is absent from SHOW CREATE TABLE.
-- @on mysql>=8.4
SET sql_generate_invisible_primary_key = ON; CREATE TABLE t(user_id BIGINT UNSIGNED UNIQUE, amount BIGINT); INSERT INTO t VALUES (100, 5);
SET GLOBAL show_gipk_in_create_table_and_information_schema = OFF;
-- @live
INSERT INTO t VALUES (200, 7);
SET sql_generate_invisible_primary_key = ON; CREATE TABLE n(user_id BIGINT UNSIGNED UNIQUE, amount BIGINT); INSERT INTO n VALUES (300, 9);
-- @afterwards SET GLOBAL show_gipk_in_create_table_and_information_schema = ON
-- @pg SELECT * FROM t UNION ALL SELECT * FROM n ORDER BY 2 => 1|100|5; 2|200|7; 1|300|9

-- @case implicit-index-of-a-new-table
-- The server drops an index that it created for a foreign key as soon as another index covers its columns.
CREATE TABLE p(id INT PRIMARY KEY);
-- @live
CREATE TABLE c(id INT PRIMARY KEY, p INT, n INT, FOREIGN KEY(p) REFERENCES p(id));
ALTER TABLE c DROP FOREIGN KEY c_ibfk_1; CREATE UNIQUE INDEX pair ON c(p, n);
-- @pg SELECT count(*) FROM pg_indexes WHERE tablename = 'c' => 2

-- @case implicit-indexes-of-existing-tables
-- SHOW CREATE TABLE prints the same for the implicit index of `implicit` and the explicit index of `explicit`.
CREATE TABLE p(id INT PRIMARY KEY);
CREATE TABLE implicit(id INT PRIMARY KEY, p INT, n INT, CONSTRAINT a FOREIGN KEY(p) REFERENCES p(id));
CREATE TABLE explicit(id INT PRIMARY KEY, p INT, n INT, KEY b(p), CONSTRAINT b FOREIGN KEY(p) REFERENCES p(id));
CREATE TABLE orphan(id INT PRIMARY KEY, p INT, n INT, CONSTRAINT c FOREIGN KEY(p) REFERENCES p(id)); ALTER TABLE orphan DROP FOREIGN KEY c;
ALTER TABLE orphan ADD FOREIGN KEY(n) REFERENCES p(id); ALTER TABLE orphan DROP FOREIGN KEY orphan_ibfk_1;
-- @live
ALTER TABLE implicit DROP FOREIGN KEY a; ALTER TABLE implicit ADD KEY pair(p, n); ALTER TABLE explicit ADD KEY pair(p, n);
ALTER TABLE orphan ADD UNIQUE(n, p);
-- @pg SELECT tablename, count(*) FROM pg_indexes WHERE schemaname = 'public' GROUP BY 1 ORDER BY 1 => explicit|3; implicit|2; orphan|3; p|1

-- @case period-in-a-key
-- @on mariadb
CREATE TABLE stay(room INT, since DATE, till DATE, guest INT, PERIOD FOR span(since, till), PRIMARY KEY(room, span WITHOUT OVERLAPS));
INSERT INTO stay VALUES (1, '2020-01-01', '2020-02-01', 0);
-- @live
UPDATE stay FOR PORTION OF span FROM '2020-01-10' TO '2020-01-20' SET guest = 1;
-- @pg SELECT since, guest FROM stay ORDER BY 1 => 2020-01-01|0; 2020-01-10|1; 2020-01-20|0

-- @case vector-index
-- @on mariadb>=11.7
CREATE TABLE t(id INT PRIMARY KEY, v VECTOR(2) NOT NULL, VECTOR KEY(v) M = 5 DISTANCE = cosine); INSERT INTO t VALUES (1, VEC_FromText('[1,2]'));
-- @live
INSERT INTO t VALUES (2, VEC_FromText('[3,4]')); DROP INDEX v ON t; CREATE VECTOR INDEX nearest ON t(v) M = 6;
CREATE TABLE n(id INT PRIMARY KEY, v VECTOR(1) NOT NULL, VECTOR(v)); INSERT INTO n VALUES (1, VEC_FromText('[1]'));
-- @pg SELECT v FROM t ORDER BY id => \x0000803f00000040; \x0000404000008040

-- @case two-digit-year
-- @on mariadb
CREATE TABLE t(id INT PRIMARY KEY, y YEAR(2)); INSERT INTO t VALUES (1, 1999), (2, 2155), (3, '0000'), (4, 2000), (5, NULL);
-- @live
INSERT INTO t SELECT id + 5, y FROM t WHERE id = 5; INSERT INTO t VALUES (6, 1999), (7, 2155), (8, '0000'), (9, 2000);
-- @pg-only
-- @pg SELECT y, count(*) FROM t GROUP BY 1 ORDER BY 1 => 0|2; 1999|2; 2000|2; 2155|2; |2

-- @case set-with-an-empty-member
-- The server prints no comma after a first member that is empty.
CREATE TABLE t(id INT PRIMARY KEY, s SET('', 'a', 'b'), u SET('a', '', 'b'));
-- @live
INSERT INTO t VALUES (1, 3, 3), (2, 7, 7), (3, 1, 6);
-- @pg SELECT '<' || s || '>', '<' || u || '>' FROM t ORDER BY id => <a>|<a,>; <a,b>|<a,,b>; <>|<b>

-- @case current-time-with-a-lower-precision
-- @on mariadb
-- @loads acc.t 2
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET time_zone = '+00:00', timestamp = 1600000000.123456; ALTER TABLE t ADD a DATETIME(6) DEFAULT NOW(2);
-- @pg SELECT a FROM t => 2020-09-13 12:26:40.12

-- @case default-with-a-utc-offset
-- @on mysql>=8.0
-- @loads acc.t 2
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET time_zone = '+09:00'; ALTER TABLE t ADD a DATETIME DEFAULT '2020-01-01 00:00:00+02:00';
-- @pg SELECT a FROM t => 2020-01-01 07:00:00

-- @case default-expression-in-a-time-zone
-- @on mariadb mysql>=8.0
-- @loads acc.t 2
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1);
-- @live
SET time_zone = '+09:00'; ALTER TABLE t ADD a VARCHAR(20) DEFAULT (FROM_UNIXTIME(86400));
-- @pg SELECT a FROM t => 1970-01-02 09:00:00

-- @case stored-column-recomputed-in-a-time-zone
-- @loads acc.t 2
SET time_zone = '+00:00';
CREATE TABLE t(id INT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED); INSERT INTO t(id, at) VALUES (1, '2024-01-01 20:00:00');
-- @live
SET time_zone = '+09:00'; ALTER TABLE t MODIFY id BIGINT;
-- @pg SELECT day FROM t => 2024-01-02

-- @case source-requires-primary-keys
-- @on mysql>=8.0
-- @modes copy backlog
CREATE TABLE t(id INT PRIMARY KEY, answer ENUM('yes', 'no', '?')); INSERT INTO t VALUES (1, 'yes');
SET GLOBAL sql_require_primary_key = ON;
-- @live
INSERT INTO t VALUES (2, 'no'), (3, '?');
-- @afterwards SET GLOBAL sql_require_primary_key = OFF
