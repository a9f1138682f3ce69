"""The sysbench tables and their workload, and a checksum comparison that is independent of penstock."""

from harness import Bench, Server, Task, run_command

TABLES = [f"sbtest{index}" for index in range(1, 5)]
CHANGES_PER_TRANSACTION = 4


def build_command(task: Task, row_count: int, *options: str) -> list[str]:
    connection = [
        "--mysql-host=127.0.0.1",
        f"--mysql-port={task.source.port}",
        "--mysql-user=root",
        f"--mysql-db={task.database}",
    ]
    return [
        "sysbench",
        "oltp_write_only",
        *connection,
        f"--tables={len(TABLES)}",
        f"--table-size={row_count}",
        "--rand-type=uniform",
        *options,
    ]


def prepare_task(bench: Bench, source: str) -> Task:
    task = bench.create_task(source, f"sysbench_{bench.row_count}")
    if not task.source.run_sql(f"SHOW DATABASES LIKE '{task.database}'"):
        task.source.run_sql(f"CREATE DATABASE {task.database}")
        run_command(*build_command(task, bench.row_count, "--threads=2", "prepare"))
        task.source.run_sql(f"ANALYZE TABLE {', '.join(TABLES)}", task.database)
    return task


def run_workload(task: Task, row_count: int, transaction_count: int) -> None:
    run_command(*build_command(task, row_count, "--threads=4", "--time=0", f"--events={transaction_count}", "run"))


def compute_checksum(server: Server, database: str, schema: str = "") -> str:
    postgres_row_hash = "('x' || left(md5(concat(id, k, c::text, pad::text)), 8))::bit(32)::bigint"
    row_hash = postgres_row_hash if schema else "CAST(CONV(LEFT(MD5(CONCAT(id, k, c, pad)), 8), 16, 10) AS UNSIGNED)"
    return server.run_sql(
        "".join(f"SELECT count(*), sum({row_hash}) FROM {schema or database}.{table};" for table in TABLES), database
    )


def verify_copy(task: Task, expected: str, schema: str = "public") -> None:
    indexes = task.target.run_sql(f"SELECT count(*) FROM pg_indexes WHERE schemaname = '{schema}'", "bench")
    if compute_checksum(task.target, "bench", schema) != expected or int(indexes) != 2 * len(TABLES):
        raise SystemExit("the target's checksums or index count differ from the expected values")
