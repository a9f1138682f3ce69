"""Benchmarks of other table shapes and write patterns. Each result is checked by `verify`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from delay import add_latency
from harness import Bench, Task, print_result

ROUND_TRIP_SECONDS = 0.02


@dataclass
class Shape:
    name: str
    row_count: int  # rows copied or changed
    setup: str
    changes: str = ""
    task: str = ""
    target: str = ""
    server: str = "mysql-8.4"
    delayed_side: str = ""  # "source" or "target": the server with a 20 ms round trip


def build_table_sql(name: str, columns: str, values: str, row_count: int) -> str:
    return f"CREATE TABLE {name}({columns}); INSERT INTO {name} SELECT {values} FROM numbers.n WHERE n <= {row_count}; ANALYZE TABLE {name};"


def build_standard_table_sql(name: str, row_count: int, keys: str = ", PRIMARY KEY(id), KEY(k)") -> str:
    return build_table_sql(
        name,
        f"id INT, k INT, c CHAR(120), pad CHAR(60){keys}",
        "n, CRC32(n) % 1000000, REPEAT(MD5(n), 3), SHA1(n)",
        row_count,
    )


def build_many_tables_sql(count: int, row_count: int) -> str:
    return "".join(
        build_table_sql(f"t{i}", "id INT PRIMARY KEY, k INT, s VARCHAR(40), KEY(k)", "n, n, MD5(n)", row_count)
        for i in range(count)
    )


def build_loop_sql(count: int, body: str, per_transaction: int = 1) -> str:
    """Returns SQL that runs `body` `count` times in a stored procedure, with i counting from 1."""
    return (
        f"\nDELIMITER //\nCREATE PROCEDURE work() BEGIN DECLARE i INT DEFAULT 1; SET autocommit = 0; WHILE i <= {count} DO {body}; "
        f"IF i % {per_transaction} = 0 THEN COMMIT; END IF; SET i = i + 1; END WHILE; COMMIT; END//\nDELIMITER ;\nCALL work();"
    )


def build_parent_child_sql(row_count: int) -> str:
    child = "id INT PRIMARY KEY, p INT, s CHAR(32), FOREIGN KEY(p) REFERENCES p(id) ON DELETE CASCADE ON UPDATE CASCADE"
    return build_table_sql("p", "id INT PRIMARY KEY", "n", row_count // 4) + build_table_sql(
        "c", child, "n, (n + 3) DIV 4, MD5(n)", row_count
    )


def list_copy_shapes(n: int) -> list[Shape]:
    wide = ", ".join(f"c{i} {('INT', 'VARCHAR(20)')[i % 2]}" for i in range(200))
    mixed = "n, n / 7, '2020-01-01' + INTERVAL n SECOND, FROM_UNIXTIME(n), JSON_OBJECT('n', n, 'tags', JSON_ARRAY('a', MD5(n)))"
    legacy = "id INT PRIMARY KEY, l VARCHAR(99) CHARSET latin1, g VARCHAR(99) CHARSET gbk"
    existing = "CREATE TABLE t(id int PRIMARY KEY, k int, c text, pad text); CREATE INDEX ON t(k)"
    return [
        Shape("one table", n, build_standard_table_sql("t", n)),
        Shape("5,000 small tables", 50_000, build_many_tables_sql(5000, 10)),
        Shape(
            "200 columns", n // 10, build_table_sql("t", f"id INT PRIMARY KEY, {wide}", ", ".join(["n"] * 201), n // 10)
        ),
        Shape(
            "decimals, dates and JSON",
            n,
            build_table_sql("t", "id INT PRIMARY KEY, d DECIMAL(18,4), at DATETIME(3), ts TIMESTAMP, j JSON", mixed, n),
        ),
        Shape(
            "latin1 and gbk", n, build_table_sql("t", legacy, "n, REPEAT('déjà vu ', 10), REPEAT('汉字 abc', 10)", n)
        ),
        Shape(
            "rows of 1 MB",
            500,
            build_table_sql("t", "id INT PRIMARY KEY, b LONGBLOB", "n, REPEAT(RANDOM_BYTES(1000), 1000)", 500),
        ),
        Shape("UUID key", n, build_table_sql("t", "id CHAR(36) PRIMARY KEY, s CHAR(40)", "UUID(), SHA1(n)", n)),
        Shape("composite key", n, build_standard_table_sql("t", n, ", PRIMARY KEY(k, id)")),
        Shape("sparse key", n, build_table_sql("t", "id BIGINT PRIMARY KEY, s CHAR(40)", "n * n * n, SHA1(n)", n)),
        Shape("no key", n, build_standard_table_sql("t", n, "")),
        Shape("children of a cascading key", n + n // 4, build_parent_child_sql(n)),
        Shape(
            "1,024 merged shards", 1024 * 500, build_many_tables_sql(1024, 500), task="include: ['shape.t*=public.t']"
        ),
        Shape("no binlog", n, build_standard_table_sql("t", n), server="mysql-8.4+nobinlog"),
        Shape("filtered", n, build_standard_table_sql("t", n), task="objects: {shape.t: {where: k % 2 = 0}}"),
        Shape("into an existing table", n, build_standard_table_sql("t", n), target=existing),
        Shape("one table, source 20 ms away", n, build_standard_table_sql("t", n), delayed_side="source"),
        Shape("one table, target 20 ms away", n, build_standard_table_sql("t", n), delayed_side="target"),
        Shape("200 small tables, source 20 ms away", 2000, build_many_tables_sql(200, 10), delayed_side="source"),
        Shape("200 small tables, target 20 ms away", 2000, build_many_tables_sql(200, 10), delayed_side="target"),
    ]


def list_stream_shapes(n: int) -> list[Shape]:
    change_count = n // 5
    scattered = build_loop_sql(
        change_count, f"UPDATE t SET k = k + 1, c = MD5(i) WHERE id = 1 + CRC32(i) % {change_count}", 4
    )
    spread = "".join(
        f"UPDATE t{i * 7 % 1000} SET k = k + 1 WHERE id BETWEEN {i % 97} AND {i % 97 + 3};" for i in range(25_000)
    )
    with_ddl = "".join(
        f"UPDATE t SET k = k + 1 WHERE id <= 4000; ALTER TABLE t ADD c{i} INT DEFAULT {i};" for i in range(50)
    )
    return [
        Shape(
            "inserts only",
            change_count,
            build_standard_table_sql("t", 0),
            build_loop_sql(change_count, "INSERT INTO t VALUES (i, CRC32(i) % 1000000, MD5(i), SHA1(i))", 4),
        ),
        Shape(
            "one hot row",
            change_count,
            build_standard_table_sql("t", 1),
            build_loop_sql(change_count, "UPDATE t SET k = i", 4),
        ),
        Shape("scattered updates", change_count, build_standard_table_sql("t", change_count), scattered),
        Shape(
            "the same, with a numeric filter",
            change_count,
            build_standard_table_sql("t", change_count),
            scattered,
            "objects: {shape.t: {where: k >= 0}}",
        ),
        Shape(
            "the same, with a filter evaluated on the source",
            change_count,
            build_standard_table_sql("t", change_count),
            scattered,
            "objects: {shape.t: {where: \"c NOT LIKE 'x%'\"}}",
        ),
        Shape(
            "the same, source 20 ms away",
            change_count,
            build_standard_table_sql("t", change_count),
            scattered,
            delayed_side="source",
        ),
        Shape(
            "the same, target 20 ms away",
            change_count,
            build_standard_table_sql("t", change_count),
            scattered,
            delayed_side="target",
        ),
        Shape(
            "the same, unselected",
            change_count,
            build_standard_table_sql("t", change_count) + build_standard_table_sql("u", 1),
            scattered,
            "include: [shape.u]",
        ),
        Shape(
            "mass update and delete", n, build_standard_table_sql("t", n // 2), "UPDATE t SET k = k + 1; DELETE FROM t"
        ),
        Shape(
            "one transaction of five times the rows",
            5 * n,
            "CREATE TABLE t(id INT PRIMARY KEY, s CHAR(32))",
            f"INSERT INTO t SELECT b.n * {n} + a.n, MD5(a.n) FROM numbers.n b STRAIGHT_JOIN numbers.n a WHERE b.n <= 5 AND a.n <= {n}",
        ),
        Shape(
            "updates without a key", change_count, build_standard_table_sql("t", change_count, ", KEY(id)"), scattered
        ),
        Shape(
            "cascading deletes",
            change_count,
            build_parent_child_sql(4 * change_count),
            build_loop_sql(change_count, "DELETE FROM p WHERE id = i", 4),
        ),
        Shape(
            "cascading updates",
            change_count // 10,
            build_parent_child_sql(change_count),
            build_loop_sql(change_count // 10, "UPDATE p SET id = -id WHERE id = i", 4),
        ),
        Shape(
            "unique values that change",
            change_count,
            build_standard_table_sql("t", change_count, ", PRIMARY KEY(id), UNIQUE(c)"),
            scattered,
        ),
        Shape("spread over 1,000 tables", 100_000, build_many_tables_sql(1000, 100), spread),
        Shape("a DDL every 4,000 changes", 200_000, build_standard_table_sql("t", 4000), with_ddl),
        Shape(
            "streamed rows of 1 MB",
            500,
            "CREATE TABLE t(id INT PRIMARY KEY, b LONGBLOB)",
            "INSERT INTO t SELECT n, REPEAT(RANDOM_BYTES(1000), 1000) FROM numbers.n WHERE n <= 500",
        ),
    ]


def prepare_shapes(bench: Bench, shapes: list[Shape]) -> Iterator[tuple[Shape, Task, Task]]:
    """Yields each selected shape, its timed task, and the same task without added latency."""
    previous_setup = ""
    for shape in (candidate for candidate in shapes if re.search(bench.shape_pattern, candidate.name)):
        direct_task = bench.create_task(shape.server, "shape")
        if direct_task.source.run_sql(
            "CREATE DATABASE IF NOT EXISTS numbers; CREATE TABLE IF NOT EXISTS numbers.n(n BIGINT PRIMARY KEY); SELECT MAX(n) FROM numbers.n"
        ) != str(bench.row_count):
            direct_task.source.run_sql(
                f"TRUNCATE n; SET cte_max_recursion_depth = {bench.row_count}; INSERT INTO n WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < {bench.row_count}) TABLE r",
                "numbers",
            )
        if shape.changes or previous_setup != shape.server + shape.setup:
            direct_task.source.run_sql(
                f"SET sql_log_bin = 0; DROP DATABASE IF EXISTS shape; CREATE DATABASE shape; USE shape; {shape.setup}"
            )
        previous_setup = shape.server + shape.setup
        source, target = (
            add_latency(server, ROUND_TRIP_SECONDS) if shape.delayed_side == side else server
            for side, server in (("source", direct_task.source), ("target", direct_task.target))
        )
        task = Task(direct_task.program, source, target, direct_task.database)
        task.reset_target(shape.task)
        direct_task.target.run_sql(shape.target, "bench")
        yield shape, task, direct_task


def benchmark_copies(bench: Bench) -> None:
    """migrate, then verify"""
    for shape, task, direct_task in prepare_shapes(bench, list_copy_shapes(bench.row_count)):
        plan_timing = f", plan {task.run_penstock('plan').seconds:.2f} s" if "5,000" in shape.name else ""
        run = task.run_penstock("migrate")
        direct_task.write_settings(shape.task)
        status_timing = f", status {direct_task.run_penstock('status').seconds:.2f} s" if plan_timing else ""
        print_result(
            shape.name,
            run,
            f"{shape.row_count / run.seconds:>9,.0f} rows/s; verify {direct_task.run_penstock('verify').seconds:.2f} s{plan_timing}{status_timing}",
        )


def benchmark_streams(bench: Bench) -> None:
    """catch-up after a backlog of changes"""
    for shape, task, direct_task in prepare_shapes(bench, list_stream_shapes(bench.row_count)):
        task.catch_up()
        direct_task.source.run_sql(shape.changes, "shape")
        run = task.catch_up()
        direct_task.write_settings(shape.task)
        direct_task.run_penstock("verify")
        print_result(
            shape.name,
            run,
            f"{shape.row_count / run.seconds:>9,.0f} changes/s{', reloaded' if direct_task.count_reloaded_tables() else ''}",
        )


def benchmark_scale(bench: Bench) -> None:
    """one table at 0.1, 1 and 10 times --rows; a reload; a rate limit"""
    n = bench.row_count
    tenfold = f"SET sql_log_bin = 0; INSERT INTO t SELECT id + n * {n}, k, c, pad FROM numbers.n STRAIGHT_JOIN t WHERE n < 10 ORDER BY 1; ANALYZE TABLE t"
    limit = f"limits: {{rows_per_second: {n // 50}}}"
    for shape, task, _ in prepare_shapes(
        bench,
        [
            Shape("a tenth", n // 10, build_standard_table_sql("t", n // 10)),
            Shape(limit, n // 10, build_standard_table_sql("t", n // 10), task=limit),
            Shape("all", n, build_standard_table_sql("t", n)),
            Shape(
                "ten times",
                10 * n,
                build_standard_table_sql("t", n, ", PRIMARY KEY(id)") + tenfold + "; CREATE INDEX k ON t(k)",
            ),
        ],
    ):
        run = task.catch_up()
        print_result(shape.name, run, f"{shape.row_count / run.seconds:>9,.0f} rows/s")
        task.run_penstock("verify")
        if shape.name == "all":
            task.run_penstock("reload", "t")
            print_result("all, reloaded", task.catch_up())


SUITES: dict[str, Callable[[Bench], None]] = {
    "copies": benchmark_copies,
    "streams": benchmark_streams,
    "scale": benchmark_scale,
}
