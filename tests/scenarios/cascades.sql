-- Cascades through tables whose rows the target lacks, and into tables with filters and generated columns.

-- @case through-a-filter
-- @task objects: {acc.orders: {where: "status <> 'draft'"}}
CREATE TABLE customers(id INT PRIMARY KEY);
CREATE TABLE orders(id INT PRIMARY KEY, c INT, status VARCHAR(9), FOREIGN KEY (c) REFERENCES customers(id) ON DELETE CASCADE);
CREATE TABLE items(id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders(id) ON DELETE CASCADE);
INSERT INTO customers VALUES (1), (2), (3), (4);
INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'draft'), (3, 2, 'draft'), (4, 3, 'draft'), (5, 4, 'paid');
INSERT INTO items SELECT id, id FROM orders;
-- @live
DELETE FROM customers WHERE id = 1; UPDATE orders SET c = 4 WHERE id = 3; DELETE FROM customers WHERE id = 2;
INSERT INTO orders VALUES (6, 3, 'draft'); INSERT INTO items VALUES (6, 6); UPDATE orders SET status = 'paid' WHERE id = 4;
DELETE FROM customers WHERE id = 3;
-- @same public.customers = SELECT * FROM customers
-- @same public.orders = SELECT * FROM orders WHERE status <> 'draft'
-- @same public.items = SELECT * FROM items

-- @case through-an-excluded-table-with-minimal-images
-- @modes stream backlog
-- @task exclude: [acc.orders]
CREATE TABLE customers(id INT PRIMARY KEY);
CREATE TABLE orders(id INT PRIMARY KEY, c INT, status VARCHAR(9), FOREIGN KEY (c) REFERENCES customers(id) ON DELETE CASCADE);
CREATE TABLE items(id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders(id) ON DELETE CASCADE);
INSERT INTO customers VALUES (1), (2), (3), (4);
INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'draft'), (3, 2, 'draft'), (4, 3, 'draft'), (5, 4, 'paid');
INSERT INTO items SELECT id, id FROM orders;
-- @live
SET binlog_row_image = MINIMAL; UPDATE orders SET status = 'sent'; UPDATE orders SET c = 2 WHERE id = 1;
INSERT INTO orders(id) VALUES (6); INSERT INTO items VALUES (6, 6); DELETE FROM customers WHERE id IN (2, 3);
-- @same public.customers = SELECT * FROM customers
-- @same public.items = SELECT * FROM items
-- @pg SELECT count(*) FROM pg_tables WHERE schemaname = '_penstock' AND tablename LIKE 'keys%' => 1

-- @case ddl-on-an-excluded-intermediate-table
-- @modes stream backlog
-- @task exclude: [acc.orders]
CREATE TABLE customers(id INT PRIMARY KEY);
CREATE TABLE orders(id INT PRIMARY KEY, c INT, status VARCHAR(9), FOREIGN KEY (c) REFERENCES customers(id) ON DELETE CASCADE);
CREATE TABLE items(id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders(id) ON DELETE CASCADE);
INSERT INTO customers VALUES (1), (2), (3), (4);
INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'draft'), (3, 2, 'draft'), (4, 3, 'draft'), (5, 4, 'paid');
INSERT INTO items SELECT id, id FROM orders;
-- @live
ALTER TABLE orders ADD first_column INT FIRST, DROP status; DELETE FROM customers WHERE id = 1;
ALTER TABLE orders CHANGE id order_id INT NOT NULL; ALTER TABLE orders CHANGE c customer INT; DELETE FROM customers WHERE id = 2;
SET foreign_key_checks = 0; TRUNCATE orders; SET foreign_key_checks = 1; INSERT INTO orders VALUES (0, 4, 4);
DELETE FROM customers WHERE id = 4;
-- @same public.customers = SELECT * FROM customers
-- @same public.items = SELECT * FROM items
-- @pg SELECT id FROM items => 5

-- @case replaced-foreign-key-of-a-filtered-table
-- @modes stream
-- @task objects: {acc.orders: {where: "status <> 'draft'"}}
CREATE TABLE customers(id INT PRIMARY KEY);
CREATE TABLE orders(id INT PRIMARY KEY, c INT, status VARCHAR(9), FOREIGN KEY (c) REFERENCES customers(id) ON DELETE CASCADE);
CREATE TABLE items(id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders(id) ON DELETE CASCADE);
INSERT INTO customers VALUES (1), (2), (3), (4);
INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'draft'), (3, 2, 'draft'), (4, 3, 'draft'), (5, 4, 'paid');
INSERT INTO items SELECT id, id FROM orders;
-- @live
ALTER TABLE orders ADD payer INT; UPDATE orders SET payer = 4;
ALTER TABLE orders ADD FOREIGN KEY (payer) REFERENCES customers(id) ON DELETE CASCADE;
-- @wait
DELETE FROM customers WHERE id = 4;
-- @same public.customers = SELECT * FROM customers
-- @same public.orders = SELECT * FROM orders WHERE status <> 'draft'
-- @same public.items = SELECT * FROM items
-- @pg SELECT count(*) FROM pg_tables WHERE schemaname = '_penstock' AND tablename LIKE 'keys%' => 1

-- @case dropped-child-drops-the-key-table
-- @modes stream backlog
-- @task objects: {acc.orders: {where: "status <> 'draft'"}}
CREATE TABLE customers(id INT PRIMARY KEY);
CREATE TABLE orders(id INT PRIMARY KEY, c INT, status VARCHAR(9), FOREIGN KEY (c) REFERENCES customers(id) ON DELETE CASCADE);
CREATE TABLE items(id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders(id) ON DELETE CASCADE);
INSERT INTO customers VALUES (1), (2), (3), (4);
INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'draft'), (3, 2, 'draft'), (4, 3, 'draft'), (5, 4, 'paid');
INSERT INTO items SELECT id, id FROM orders;
-- @live
DROP TABLE items; DELETE FROM customers WHERE id = 1;
-- @same public.customers = SELECT * FROM customers
-- @same public.orders = SELECT * FROM orders WHERE status <> 'draft'
-- @pg SELECT count(*) FROM pg_tables WHERE schemaname = '_penstock' AND tablename LIKE 'keys%' => 0

-- @case excluding-and-selecting-an-intermediate-table
-- @loads acc.orders 3
CREATE TABLE customers(id INT PRIMARY KEY);
CREATE TABLE orders(id INT PRIMARY KEY, c INT, status VARCHAR(9), FOREIGN KEY (c) REFERENCES customers(id) ON DELETE CASCADE);
CREATE TABLE items(id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders(id) ON DELETE CASCADE);
INSERT INTO customers VALUES (1), (2), (3), (4);
INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'draft'), (3, 2, 'draft'), (4, 3, 'draft'), (5, 4, 'paid');
INSERT INTO items SELECT id, id FROM orders;
-- @apply
-- @task exclude: [acc.orders]
-- @wait
DELETE FROM customers WHERE id = 1;
-- @apply
-- @task objects: {acc.orders: {where: "status <> 'draft'"}}
-- @wait
DELETE FROM customers WHERE id = 2;
-- @apply
-- @wait
DELETE FROM customers WHERE id = 3;
-- @wait
-- @pg SELECT count(*) FROM pg_tables WHERE schemaname = '_penstock' AND tablename LIKE 'keys%' => 0

-- @case dropped-column-gets-no-key-table
-- @loads acc.orders 2
-- @loads acc.items 2
-- @task objects: {acc.orders: {where: id > 1, columns: {c: {drop: true}}}}
CREATE TABLE customers(id INT PRIMARY KEY);
CREATE TABLE orders(id INT PRIMARY KEY, c INT, status VARCHAR(9), FOREIGN KEY (c) REFERENCES customers(id) ON DELETE CASCADE);
CREATE TABLE items(id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders(id) ON DELETE CASCADE);
INSERT INTO customers VALUES (1), (2), (3), (4);
INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'draft'), (3, 2, 'draft'), (4, 3, 'draft'), (5, 4, 'paid');
INSERT INTO items SELECT id, id FROM orders;
-- @live
DELETE FROM customers WHERE id = 1;
-- @same public.orders = SELECT id, status FROM orders WHERE id > 1
-- @same public.customers = SELECT * FROM customers
-- @same public.items = SELECT * FROM items
-- @pg SELECT count(*) FROM pg_tables WHERE schemaname = '_penstock' AND tablename LIKE 'keys%' => 0

-- @case through-a-table-with-deletes-disabled
-- @modes stream backlog
-- @may-differ
-- @task objects: {acc.orders: {dml: [insert, update]}}
CREATE TABLE customers(id INT PRIMARY KEY);
CREATE TABLE orders(id INT PRIMARY KEY, c INT, status VARCHAR(9), FOREIGN KEY (c) REFERENCES customers(id) ON DELETE CASCADE);
CREATE TABLE items(id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders(id) ON DELETE CASCADE);
INSERT INTO customers VALUES (1), (2), (3), (4);
INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'draft'), (3, 2, 'draft'), (4, 3, 'draft'), (5, 4, 'paid');
INSERT INTO items SELECT id, id FROM orders;
-- @live
DELETE FROM customers WHERE id = 1;
-- @pg-only
-- @pg SELECT count(*) FROM orders => 5
-- @pg SELECT id FROM items ORDER BY 1 => 3; 4; 5

-- @case with-a-shard-prefix
-- @modes stream
-- @task shard_prefix: eu
-- @task exclude: [acc.orders]
CREATE TABLE customers(id INT PRIMARY KEY);
CREATE TABLE orders(id INT PRIMARY KEY, c INT, status VARCHAR(9), FOREIGN KEY (c) REFERENCES customers(id) ON DELETE CASCADE);
CREATE TABLE items(id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders(id) ON DELETE CASCADE);
INSERT INTO customers VALUES (1), (2), (3), (4);
INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'draft'), (3, 2, 'draft'), (4, 3, 'draft'), (5, 4, 'paid');
INSERT INTO items SELECT id, id FROM orders;
-- @live
DELETE FROM customers WHERE id = 1;
-- @pg-only
-- @pg SELECT id FROM items ORDER BY 1 => 3; 4; 5

-- @case updates-through-two-excluded-tables
-- @task exclude: [acc.b, acc.c]
CREATE TABLE a(code VARCHAR(9) PRIMARY KEY) COLLATE utf8mb4_general_ci;
CREATE TABLE b(code VARCHAR(9), n INT, PRIMARY KEY (code, n), FOREIGN KEY (code) REFERENCES a(code) ON UPDATE CASCADE ON DELETE CASCADE) COLLATE utf8mb4_general_ci;
CREATE TABLE c(id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, code VARCHAR(9), n INT, UNIQUE (code, n), FOREIGN KEY (code, n) REFERENCES b(code, n) ON UPDATE CASCADE ON DELETE CASCADE) COLLATE utf8mb4_general_ci;
CREATE TABLE d(code VARCHAR(9), n INT, FOREIGN KEY (code, n) REFERENCES c(code, n) ON UPDATE CASCADE ON DELETE SET NULL) COLLATE utf8mb4_general_ci;
CREATE TABLE e(id INT PRIMARY KEY, c BIGINT UNSIGNED, FOREIGN KEY (c) REFERENCES c(id) ON DELETE CASCADE);
INSERT INTO a VALUES ('x'), ('y'); INSERT INTO b VALUES ('X', 1), ('y', 1), ('y', 2);
INSERT INTO c VALUES (1, 'x', 1), (2, 'Y', 1), (18446744073709551614, 'y', 2); INSERT INTO d SELECT code, n FROM b; INSERT INTO e VALUES (1, 1), (2, 2);
-- @live
UPDATE a SET code = 'z' WHERE code = 'x'; DELETE FROM a WHERE code = 'y';
-- @same public.a = SELECT * FROM a
-- @same public.d = SELECT * FROM d
-- @same public.e = SELECT * FROM e

-- @case through-a-filtered-tree
-- @task objects: {acc.nodes: {where: id % 2 = 1}}
CREATE TABLE nodes(id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES nodes(id) ON DELETE CASCADE);
INSERT INTO nodes VALUES (1, NULL), (2, 1), (3, 2), (4, 3), (5, 4), (7, NULL);
-- @live
INSERT INTO nodes VALUES (6, 5), (9, 6); DELETE FROM nodes WHERE id = 1;
-- @same public.nodes = SELECT * FROM nodes WHERE id % 2 = 1

-- @case updates-within-and-out-of-a-filter
-- @task objects: {acc.c: {where: "p BETWEEN 1 AND 9 AND kept = 1"}, acc.t: {where: "code IN ('a', 'b')"}}
CREATE TABLE p(id INT PRIMARY KEY, code VARCHAR(9) UNIQUE);
CREATE TABLE c(id INT PRIMARY KEY, p INT, kept INT, FOREIGN KEY (p) REFERENCES p(id) ON UPDATE CASCADE ON DELETE SET NULL);
CREATE TABLE g(id INT PRIMARY KEY, c INT, FOREIGN KEY (c) REFERENCES c(id) ON DELETE CASCADE);
CREATE TABLE t(id INT PRIMARY KEY, code VARCHAR(9), FOREIGN KEY (code) REFERENCES p(code) ON UPDATE CASCADE);
INSERT INTO p VALUES (1, 'a'), (2, 'c'), (3, NULL), (20, NULL);
INSERT INTO c VALUES (1, 1, 1), (2, 1, 0), (3, 2, 1), (4, 3, 1), (5, 20, 1); INSERT INTO g SELECT id, id FROM c; INSERT INTO t VALUES (1, 'A'), (2, 'c');
-- @live
UPDATE p SET id = 4, code = 'b' WHERE id = 1; UPDATE p SET id = 12, code = 'd' WHERE id = 2; UPDATE p SET id = 21 WHERE id = 20;
DELETE FROM p WHERE id = 3;
-- @same public.p = SELECT * FROM p
-- @same public.c = SELECT * FROM c WHERE p BETWEEN 1 AND 9 AND kept = 1
-- @same public.g = SELECT * FROM g
-- @same public.t = SELECT * FROM t WHERE code IN ('a', 'b')

-- @case set-null-out-of-a-filter-below-another-table
-- @task objects: {acc.notes: {where: o IS NOT NULL}}
-- @task exclude: [acc.orders]
CREATE TABLE customers(id INT PRIMARY KEY);
CREATE TABLE orders(id INT PRIMARY KEY, c INT, status VARCHAR(9), FOREIGN KEY (c) REFERENCES customers(id) ON DELETE CASCADE);
CREATE TABLE items(id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders(id) ON DELETE CASCADE);
INSERT INTO customers VALUES (1), (2), (3), (4);
INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'draft'), (3, 2, 'draft'), (4, 3, 'draft'), (5, 4, 'paid');
INSERT INTO items SELECT id, id FROM orders;
CREATE TABLE notes(id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders(id) ON DELETE SET NULL);
INSERT INTO notes SELECT id, id FROM orders;
-- @live
DELETE FROM customers WHERE id = 1;
-- @same public.customers = SELECT * FROM customers
-- @same public.items = SELECT * FROM items
-- @same public.notes = SELECT * FROM notes WHERE o IS NOT NULL

-- @case rows-that-enter-a-filter-reload
-- @loads acc.c 2
-- @task objects: {acc.c: {where: p IS NULL}}
CREATE TABLE p(id INT PRIMARY KEY); CREATE TABLE c(id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p(id) ON DELETE SET NULL);
INSERT INTO p VALUES (1), (2); INSERT INTO c VALUES (1, 1), (2, 2);
-- @live
DELETE FROM p WHERE id = 1;
-- @same public.p = SELECT * FROM p
-- @same public.c = SELECT * FROM c WHERE p IS NULL

-- @case beside-a-generated-column
CREATE TABLE users(id INT PRIMARY KEY);
CREATE TABLE posts(id INT PRIMARY KEY, user INT, user_agent VARCHAR(50), agent VARCHAR(60) AS (CONCAT('user', LOWER(user_agent))) VIRTUAL,
  FOREIGN KEY (user) REFERENCES users(id) ON DELETE SET NULL);
INSERT INTO users VALUES (1), (2); INSERT INTO posts(id, user, user_agent) VALUES (1, 1, 'A'), (2, 2, 'B');
-- @live
DELETE FROM users WHERE id = 1;

-- @case into-a-generated-column-reloads
-- @loads acc.posts 2
CREATE TABLE users(id INT PRIMARY KEY);
CREATE TABLE posts(id INT PRIMARY KEY, user INT, doubled INT AS (user * 2) VIRTUAL, FOREIGN KEY (user) REFERENCES users(id) ON DELETE SET NULL);
INSERT INTO users VALUES (1), (2); INSERT INTO posts(id, user) VALUES (1, 1), (2, 2);
-- @live
DELETE FROM users WHERE id = 1;
