-- XA transactions that end without having been prepared.

-- @case rollback-with-a-non-transactional-effect
-- @on mysql
-- @on no-gtid
CREATE TABLE t(id INT PRIMARY KEY);
-- @live
/*!80029 SET xa_detach_on_prepare=OFF */; SET binlog_format=MIXED;
XA START 'a'; CREATE TEMPORARY TABLE scratch(n INT); XA END 'a'; XA ROLLBACK 'a';
-- @then
INSERT INTO t VALUES (2);

-- @case one-phase-commit-larger-than-the-buffer
-- @modes stream backlog
CREATE TABLE t(id INT PRIMARY KEY, s LONGTEXT);
CREATE TABLE acc2.n(n INT); INSERT INTO acc2.n VALUES (1),(2),(3),(4),(5),(6),(7),(8),(9);
-- @live
XA START 'a'; INSERT INTO t SELECT n, REPEAT(n,2000000) FROM acc2.n; XA END 'a'; XA COMMIT 'a' ONE PHASE;
INSERT INTO t VALUES (0,'after');
