-- After finalization, unique keys are constraints, and case-insensitive ones are still case-insensitive.

-- @case unique-key-is-a-constraint
-- @modes copy
CREATE TABLE t(id INT PRIMARY KEY, code INT, a INT, b INT, data BLOB, UNIQUE KEY code (code), UNIQUE KEY pair (a, b), UNIQUE KEY data (data(5)));
CREATE TABLE c(id INT PRIMARY KEY, code INT, FOREIGN KEY (code) REFERENCES t(code));
INSERT INTO t(id, code) VALUES (1, 1); INSERT INTO c VALUES (1, 1);
-- @pg SELECT conname FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'u' ORDER BY 1 => t_code; t_pair
-- @pg INSERT INTO t(id, code) VALUES (2, 1) ON CONFLICT ON CONSTRAINT t_code DO UPDATE SET a = 5 RETURNING id => 1
-- @pg SELECT convalidated FROM pg_constraint WHERE conrelid = 'c'::regclass AND contype = 'f' => t

-- @case unique-and-primary-keys-ignore-case
-- @modes copy
CREATE TABLE t(login VARCHAR(20) PRIMARY KEY, email VARCHAR(50) UNIQUE, token VARCHAR(9) COLLATE utf8mb4_bin UNIQUE) CHARSET utf8mb4;
CREATE TABLE t_email_ci(login VARCHAR(20), FOREIGN KEY (login) REFERENCES t(login)) CHARSET utf8mb4;
INSERT INTO t VALUES ('émile', 'a@example.org', 'x'); INSERT INTO t_email_ci VALUES ('émile');
-- @pg INSERT INTO t VALUES ('ÉMILE', 'b', 'b'), ('c', 'A@example.org', 'c'), ('d', 'd', 'X') ON CONFLICT DO NOTHING RETURNING login => d
-- @pg INSERT INTO t VALUES ('e', 'a@example.org', 'e') ON CONFLICT (email) DO UPDATE SET token = 'y' RETURNING login => émile
-- @pg SELECT convalidated FROM pg_constraint WHERE contype = 'f' AND conrelid = 't_email_ci'::regclass => t

-- @case composite-and-prefix-keys-ignore-case
-- @modes copy
CREATE TABLE pair(n INT, name VARCHAR(9), code VARCHAR(9) COLLATE utf8mb4_bin, UNIQUE (n, name, code)) CHARSET utf8mb4;
CREATE TABLE prefix(body TEXT, UNIQUE (body(3))); CREATE TABLE prefix_key(body TEXT, PRIMARY KEY (body(3)));
INSERT INTO pair VALUES (1, 'a', 'x'); INSERT INTO prefix VALUES ('abcd'); INSERT INTO prefix_key VALUES ('abcd');
-- @pg INSERT INTO pair VALUES (1, 'A', 'x'), (2, 'A', 'x'), (1, 'A', 'X') ON CONFLICT DO NOTHING RETURNING * => 2|A|x; 1|A|X
-- @pg INSERT INTO prefix VALUES ('ABCx'), ('ABx') ON CONFLICT DO NOTHING RETURNING body => ABx
-- @pg INSERT INTO prefix_key VALUES ('ABCx'), ('ABx') ON CONFLICT DO NOTHING RETURNING body => ABx
-- @pg SELECT count(*) FROM pg_index WHERE indrelid = 'prefix'::regclass => 1

-- @case functional-key-ignores-case
-- @on mysql>=8.0
-- @modes copy
CREATE TABLE t(a VARCHAR(9), b VARCHAR(9), UNIQUE ((CONCAT(a, b)))); INSERT INTO t VALUES ('a', 'b');
-- @pg INSERT INTO t VALUES ('AB', ''), ('A', 'c') ON CONFLICT DO NOTHING RETURNING a, b => A|c

-- @case letters-that-the-source-distinguishes
-- The third table holds the Kelvin sign, whose lowercase form is k.
-- @modes copy
CREATE TABLE turkish(s VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_turkish_ci UNIQUE); INSERT INTO turkish VALUES ('I'), ('i'), ('ai');
CREATE TABLE swedish(s VARCHAR(9) CHARSET latin1 COLLATE latin1_swedish_ci UNIQUE); INSERT INTO swedish VALUES ('š'), ('é');
CREATE TABLE general(s VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_general_ci UNIQUE); INSERT INTO general VALUES ('k'), (x'E284AA'), ('ж');
-- @pg INSERT INTO turkish VALUES ('AI'), ('Ai') ON CONFLICT DO NOTHING RETURNING s => AI
-- @pg INSERT INTO swedish VALUES ('Š'), ('É') ON CONFLICT DO NOTHING RETURNING s => Š
-- @pg INSERT INTO general VALUES ('K'), ('Ж'), ('x') ON CONFLICT DO NOTHING RETURNING s => x

-- @case merged-shards-ignore-case-within-a-shard
-- @modes copy
-- @task include: ["acc.e_*=public.e"]
CREATE TABLE e_1(name VARCHAR(9) PRIMARY KEY); CREATE TABLE e_2 LIKE e_1; INSERT INTO e_1 VALUES ('a'); INSERT INTO e_2 VALUES ('A');
-- @pg-only
-- @pg INSERT INTO e VALUES ('A', 'acc.e_1'), ('b', 'acc.e_1') ON CONFLICT DO NOTHING RETURNING name => b

-- @case rows-that-prevent-the-index-are-reported
-- @modes copy
-- @task include: ["acc.e_*=public.e", "acc.m_*=public.m"]
-- @task shard_column: none
CREATE TABLE e_1(name VARCHAR(9) PRIMARY KEY); CREATE TABLE e_2 LIKE e_1; INSERT INTO e_1 VALUES ('a'); INSERT INTO e_2 VALUES ('A');
CREATE TABLE m_1(name VARCHAR(9) PRIMARY KEY); CREATE TABLE m_2(name VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_bin PRIMARY KEY);
-- @says some rows differ only in letter case
-- @says the key is not case-insensitive in every shard
-- @pg-only
-- @pg SELECT count(*) FROM pg_index WHERE indrelid IN ('e'::regclass, 'm'::regclass) => 2

-- @case child-row-in-another-case
-- @modes copy
CREATE TABLE p(name VARCHAR(9) PRIMARY KEY); CREATE TABLE c(name VARCHAR(9), FOREIGN KEY (name) REFERENCES p(name));
INSERT INTO p VALUES ('a'); INSERT INTO c VALUES ('A');
-- @says 1 rows have no parent row (PostgreSQL compares the values case-sensitively)
-- @pg SELECT convalidated FROM pg_constraint WHERE contype = 'f' AND conrelid = 'c'::regclass => f

-- @case collation-setting-is-inherited
-- @modes copy
-- @task collation: binary
-- @task objects: {acc.u: {collation: unique, columns: {b: {collation: binary}}}}
CREATE TABLE t(a VARCHAR(9) UNIQUE); CREATE TABLE u(a VARCHAR(9) UNIQUE, b VARCHAR(9) UNIQUE);
INSERT INTO t VALUES ('a'); INSERT INTO u VALUES ('a', 'b');
-- @pg INSERT INTO t VALUES ('A') RETURNING a => A
-- @pg INSERT INTO u VALUES ('A', 'x'), ('y', 'B') ON CONFLICT DO NOTHING RETURNING a => y

-- @case changing-the-collation-setting-reloads-nothing
CREATE TABLE t(id INT PRIMARY KEY, a VARCHAR(9) UNIQUE); INSERT INTO t VALUES (1, 'a');
-- @apply
-- @task collation: binary
-- @task objects: {acc.t: {columns: {a: {collation: unique}}}}
INSERT INTO t VALUES (2, 'b');

-- @case unsupported-collation-setting
-- @modes copy
-- @task collation: icu
CREATE TABLE t(id INT PRIMARY KEY);
-- @stops icu supported unique binary
