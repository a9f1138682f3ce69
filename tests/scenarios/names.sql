-- Source objects keep their names and their rules, whatever penstock has generated or tracked before.

-- @case table-named-like-an-index
CREATE TABLE shop(id INT PRIMARY KEY, owner INT, KEY owner(owner)); INSERT INTO shop VALUES (1, 1);
-- @live
CREATE TABLE shop_owner(id INT PRIMARY KEY); INSERT INTO shop_owner VALUES (1);
ALTER TABLE shop ADD note INT;
-- @pg SELECT indexname FROM pg_indexes WHERE tablename = 'shop' ORDER BY 1 => shop_owner_2; shop_pkey

-- @case tables-named-like-a-sequence-and-a-primary-key
CREATE TABLE t(id INT AUTO_INCREMENT PRIMARY KEY); INSERT INTO t VALUES (1); CREATE TABLE u(id INT PRIMARY KEY);
-- @live
CREATE TABLE t_id_seq(id INT); RENAME TABLE u TO t_pkey; INSERT INTO t VALUES (2); INSERT INTO t_pkey VALUES (3);
-- @pg SELECT pg_get_serial_sequence('t', 'id') => public.t_id_seq_2

-- @case table-named-like-an-index-of-a-pending-table
-- @modes backlog
-- @loads acc.shop 2
CREATE TABLE shop(id INT PRIMARY KEY, owner VARCHAR(9), KEY owner(owner)); INSERT INTO shop VALUES (1, '1');
-- @live
ALTER TABLE shop MODIFY owner INT, DROP KEY owner; CREATE TABLE shop_owner(id INT PRIMARY KEY);

-- @case table-named-like-an-index-of-a-removed-table
-- @modes stream backlog
-- @task exclude: [acc.old*]
CREATE TABLE shop(id INT PRIMARY KEY, owner INT, KEY owner(owner));
-- @live
RENAME TABLE shop TO old_shop; CREATE TABLE shop_owner(id INT PRIMARY KEY); INSERT INTO shop_owner VALUES (1);
-- @pg-only
-- @pg SELECT id FROM shop_owner => 1

-- @case view-named-like-an-index
CREATE TABLE sale(id INT PRIMARY KEY, region INT, KEY region(region)); INSERT INTO sale VALUES (1, 7);
-- @live
CREATE VIEW sale_region AS SELECT region FROM sale;
-- @pg SELECT region FROM sale_region => 7
-- @pg SELECT count(*) FROM pg_indexes WHERE tablename = 'sale' => 2

-- @case table-named-like-a-shadow-table
CREATE TABLE t(id INT PRIMARY KEY); CREATE TABLE _whats_new(id INT PRIMARY KEY); INSERT INTO _whats_new VALUES (1);
-- @live
INSERT INTO _whats_new VALUES (2); CREATE TABLE _too_old(id INT PRIMARY KEY); INSERT INTO _too_old VALUES (3);

-- @case shadow-table-of-an-excluded-table
-- @task exclude: [acc.private]
CREATE TABLE t(id INT PRIMARY KEY); CREATE TABLE private(id INT PRIMARY KEY); CREATE TABLE _private_old(id INT);
-- @live
CREATE TABLE _private_new LIKE private; INSERT INTO _private_new VALUES (1);
-- @same public.t = SELECT * FROM t

-- @case create-if-not-exists-over-a-view
-- @modes stream backlog
CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1); CREATE VIEW w AS SELECT id FROM t;
-- @live
CREATE TABLE IF NOT EXISTS w(id INT);
CREATE VIEW temporary_view AS SELECT 1; CREATE TABLE IF NOT EXISTS temporary_view(id INT); DROP VIEW temporary_view;
-- @pg SELECT id FROM w => 1

-- @case dropped-column-after-two-table-renames
-- @modes stream backlog
-- @task include: [acc.*, acc2.*=acc2.public.*]
-- @task objects: {acc2.t: {columns: {secret: {drop: true}}}}
CREATE TABLE other(id INT PRIMARY KEY); CREATE TABLE acc2.t(id INT PRIMARY KEY, secret TEXT); INSERT INTO acc2.t VALUES (1, 's');
-- @live
RENAME TABLE acc2.t TO acc2.t2; RENAME TABLE acc2.t2 TO acc.u;
-- @same public.other = SELECT * FROM other
-- @same public.u = SELECT id FROM u

-- @case renamed-dropped-column-in-another-target-database
-- @modes stream backlog
-- @task include: [acc.*, acc2.*=acc2.public.*]
-- @task objects: {acc2.t: {columns: {secret: {drop: true}}}}
CREATE TABLE other(id INT PRIMARY KEY); CREATE TABLE acc2.t(id INT PRIMARY KEY, secret TEXT); INSERT INTO acc2.t VALUES (1, 's');
-- @live
ALTER TABLE acc2.t CHANGE secret hidden TEXT; RENAME TABLE acc2.t TO acc.u;
-- @same public.other = SELECT * FROM other
-- @same public.u = SELECT id FROM u

-- @case dropped-column-in-a-new-target-database
-- @modes stream backlog
-- @task include: [acc.*, acc2.*=acc2.public.*]
-- @task objects: {acc.t: {columns: {secret: {drop: true}}}}
CREATE TABLE t(id INT PRIMARY KEY, secret TEXT); INSERT INTO t VALUES (1, 's');
-- @live
ALTER TABLE t CHANGE secret hidden TEXT; RENAME TABLE t TO t2; RENAME TABLE t2 TO acc2.u;
-- @pg-only
-- @pg \c acc2 \\ SELECT * FROM u => 1
