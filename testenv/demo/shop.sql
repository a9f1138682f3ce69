CREATE DATABASE shop CHARSET utf8mb4;
USE shop;

CREATE TABLE customers (
  id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  email VARCHAR(120) NOT NULL UNIQUE,
  country CHAR(2) NOT NULL,
  is_active TINYINT(1) NOT NULL DEFAULT 1,
  preferences JSON
);

CREATE TABLE orders (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  customer_id INT UNSIGNED NOT NULL,
  status ENUM('draft', 'paid', 'shipped') NOT NULL DEFAULT 'draft',
  amt DECIMAL(10, 2) NOT NULL,
  card_number CHAR(16),
  created_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
  FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE
);

CREATE TABLE events_001 (id INT PRIMARY KEY, what VARCHAR(40) NOT NULL);
CREATE TABLE events_002 LIKE events_001;

CREATE VIEW revenue AS
SELECT country, COUNT(*) AS orders, SUM(amt) AS total
FROM orders JOIN customers ON customers.id = customer_id
WHERE status <> 'draft'
GROUP BY country;

CREATE TABLE tmp_digits (n INT PRIMARY KEY);
INSERT INTO tmp_digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);

INSERT INTO customers (id, email, country, preferences)
SELECT n, CONCAT('customer', n, '@example.org'), ELT(1 + n % 3, 'DE', 'JP', 'BR'), JSON_OBJECT('newsletter', n % 2)
FROM (SELECT 1 + a.n * 100 + b.n * 10 + c.n AS n FROM tmp_digits a, tmp_digits b, tmp_digits c) numbers;

INSERT INTO orders (customer_id, status, amt, card_number, created_at)
SELECT id, 1 + (id + n) % 7 % 3, 5 + CRC32(id * 10 + n) % 20000 / 100, '4111111111111111', '2023-06-01' + INTERVAL id DAY
FROM customers, tmp_digits;

INSERT INTO events_001 SELECT n, 'login' FROM tmp_digits;
INSERT INTO events_002 SELECT n, 'logout' FROM tmp_digits;
