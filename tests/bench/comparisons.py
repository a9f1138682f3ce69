"""Comparisons with other tools, and latency, on the sysbench tables."""

import os
import shlex
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import sysbench
from harness import (
    SERVERS_SCRIPT,
    Bench,
    Run,
    Server,
    Task,
    compute_median,
    print_result,
    run_command,
    start_server,
    time_command,
    wait_until_idle,
)

REPLICA_WORKERS = (0, 2, 4, 8)


def copy_with_pipes(task: Task) -> Run:
    source, target = (
        shlex.join(task.source.build_client_command(task.database)),
        shlex.join(task.target.build_client_command("bench")),
    )
    scripts = [
        f"{target} -c 'CREATE TABLE {table}(id int NOT NULL, k int NOT NULL, c varchar(120) NOT NULL, pad varchar(60) NOT NULL)' && "
        f"{source} -e 'SELECT * FROM {table}' | "
        f"{target} -c 'COPY {table} FROM STDIN' -c 'ALTER TABLE {table} ADD PRIMARY KEY(id)' -c 'CREATE INDEX ON {table}(k)'"
        for table in sysbench.TABLES
    ]
    return Run(time_command("sh", "-c", f"({' && '.join(scripts[:2])}) & ({' && '.join(scripts[2:])}); wait").seconds)


def copy_with_pgloader(task: Task) -> Run:
    return time_command(
        "pgloader",
        "--quiet",
        "--with",
        "prefetch rows = 10000",
        f"{task.source.url}/{task.database}",
        f"{task.target.url}/bench",
    )


def compare_copy_tools(bench: Bench, source: str, title: str, other_tools: dict[str, Callable[[Task], Run]]) -> None:
    task = sysbench.prepare_task(bench, source)
    expected = sysbench.compute_checksum(task.source, task.database)
    tools = {"penstock": lambda task: task.run_penstock("migrate")} | other_tools
    runs: dict[str, list[Run]] = {name: [] for name in tools}
    for index in range(bench.run_count):
        for name, tool in tools.items():
            task.reset_target()
            wait_until_idle()
            runs[name].append(tool(task))
            if index == 0:
                sysbench.verify_copy(task, expected, task.database if name == "pgloader" else "public")
    bench.record_comparison(title, {name: compute_median(tool_runs) for name, tool_runs in runs.items()})


def benchmark_copy(bench: Bench) -> None:
    """migrate with indexes, from MariaDB, which pgloader can read"""
    compare_copy_tools(
        bench,
        "mariadb-10.11",
        f"Copy {4 * bench.row_count:,} rows from MariaDB",
        {"two mysql | psql pipes": copy_with_pipes, "pgloader": copy_with_pgloader},
    )


def benchmark_copy_mysql(bench: Bench) -> None:
    """migrate with indexes, from MySQL 8.4"""
    compare_copy_tools(
        bench,
        "mysql-8.4",
        f"Copy {4 * bench.row_count:,} rows from MySQL 8.4",
        {"two mysql | psql pipes": copy_with_pipes},
    )


def clone_replica(primary: Server) -> Server:
    """Copies the primary's files. Binary logging is disabled on the replica, in the replica's favor."""
    servers_directory, name = Path(os.environ["PENSTOCK_SERVERS"]), f"{primary.name}+replica"
    run_command(SERVERS_SCRIPT, "down", name)
    file, offset = primary.run_sql("FLUSH LOGS; SHOW BINARY LOG STATUS").split()[:2]
    run_command(SERVERS_SCRIPT, "crash", primary.name)
    shutil.copytree(
        servers_directory / primary.name / "data",
        servers_directory / name / "data",
        ignore=shutil.ignore_patterns("auto.cnf", "bin.*"),
    )
    start_server(primary.name)
    replica = start_server(name, "--skip-log-bin", "--skip-replica-start")
    replica.run_sql(
        f"CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_PORT={primary.port}, SOURCE_USER='root', "
        f"GET_SOURCE_PUBLIC_KEY=1, SOURCE_LOG_FILE='{file}', SOURCE_LOG_POS={offset}"
    )
    return replica


def time_replica_catch_up(primary: Server, replica: Server, workers: int) -> Run:
    file, offset = primary.run_sql("SHOW BINARY LOG STATUS").split()[:2]
    replica.run_sql(f"SET GLOBAL replica_parallel_workers = {workers}")
    wait_until_idle()
    start_time = time.monotonic()
    replica.run_sql(f"START REPLICA; SELECT SOURCE_POS_WAIT('{file}', {offset})")
    run = Run(time.monotonic() - start_time)
    replica.run_sql("STOP REPLICA")
    return run


def benchmark_catch_up(bench: Bench) -> None:
    """a backlog of oltp_write_only with uniform keys, against a MySQL 8.4 replica"""
    task = sysbench.prepare_task(bench, "mysql-8.4")
    transaction_count = bench.row_count // 10
    replica = clone_replica(task.source)
    task.reset_target()
    task.catch_up()
    sysbench.verify_copy(task, sysbench.compute_checksum(replica, task.database))  # also warms both caches
    sysbench.compute_checksum(task.source, task.database)
    penstock_runs, replica_runs = [], {}
    for workers in REPLICA_WORKERS:
        sysbench.run_workload(task, bench.row_count, transaction_count)
        wait_until_idle()
        penstock_runs.append(task.catch_up())
        replica_runs[workers] = time_replica_catch_up(task.source, replica, workers)
        print_result(
            f"replica with {workers} workers", replica_runs[workers], f"penstock took {penstock_runs[-1].seconds:.2f} s"
        )
    expected = sysbench.compute_checksum(task.source, task.database)
    sysbench.verify_copy(task, expected)
    if sysbench.compute_checksum(replica, task.database) != expected:
        raise SystemExit("the replica's checksums differ from the source's")
    run_command(SERVERS_SCRIPT, "down", replica.name)
    best = min(replica_runs.values(), key=lambda run: run.seconds)
    bench.record_comparison(
        f"Catch up on {transaction_count:,} transactions",
        {"penstock": compute_median(penstock_runs), "MySQL's replica, at its best": best},
    )
    print(
        f"  {transaction_count * sysbench.CHANGES_PER_TRANSACTION / compute_median(penstock_runs).seconds:,.0f} row changes a second"
    )


class InteractiveClient:
    """A command-line client with a persistent connection. Each query must return one line."""

    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)

    def query_line(self, sql: str) -> str:
        assert self.process.stdin
        assert self.process.stdout
        self.process.stdin.write(f"{sql};\n")
        return str(self.process.stdout.readline().strip())


@contextmanager
def open_latency_probe(task: Task) -> Iterator[Callable[[], float]]:
    """Yields a function that commits a row and returns the milliseconds until it is visible on the target."""
    source, target = (
        InteractiveClient([*task.source.build_client_command(task.database), "--unbuffered"]),
        InteractiveClient(task.target.build_client_command("bench")),
    )

    def measure_latency_ms() -> float:
        time.sleep(0.01)
        value = source.query_line("UPDATE probe SET n = LAST_INSERT_ID(n + 1); SELECT LAST_INSERT_ID()")
        start_time = time.monotonic()
        while target.query_line("SELECT n FROM probe") != value:
            time.sleep(0.0003)
        return (time.monotonic() - start_time) * 1000

    yield measure_latency_ms
    for client in (source, target):
        client.process.communicate()


@contextmanager
def create_probe_task(bench: Bench, lines: str = "") -> Iterator[Task]:
    task = sysbench.prepare_task(bench, "mysql-8.4")
    task.source.run_sql("CREATE TABLE probe(id INT PRIMARY KEY, n INT) SELECT 1 id, 0 n", task.database)
    task.reset_target(lines)
    try:
        yield task
    finally:
        task.source.run_sql("DROP TABLE probe", task.database)


def print_latencies(name: str, latencies_ms: list[float]) -> None:
    print(
        f"  {name}: median {statistics.median(latencies_ms):.1f} ms, 99th percentile {sorted(latencies_ms)[len(latencies_ms) * 99 // 100]:.1f} ms, worst {max(latencies_ms):.0f} ms"
    )


def read_cpu_seconds(process_id: int) -> float:
    return (
        sum(int(thread.read_text().split()[0]) for thread in Path(f"/proc/{process_id}/task").glob("*/schedstat")) / 1e9
    )


def benchmark_latency(bench: Bench) -> None:
    """from commit to visible at 1,000 transactions a second; an idle runner; verify; cutover"""
    with create_probe_task(bench) as task, task.run_in_background() as runner:
        task.target.run_sql("VACUUM; CHECKPOINT", "bench")
        load = sysbench.build_command(task, bench.row_count, "--threads=4", "--rate=1000", "--time=20", "run")
        with (
            open_latency_probe(task) as measure_latency_ms,
            subprocess.Popen(load, stdout=subprocess.DEVNULL) as writer,
        ):
            print_latencies("commit to visible", [measure_latency_ms() for _ in iter(writer.poll, 0)])
        time.sleep(3)
        previous_cpu_seconds = read_cpu_seconds(runner.pid)
        time.sleep(10)
        print(f"  idle: {(read_cpu_seconds(runner.pid) - previous_cpu_seconds) * 10:.2f}% of a core")
        print_result("verify", compute_median([task.run_penstock("verify") for _ in range(bench.run_count)]))
        print_result("cutover", task.run_penstock("cutover", "--yes"))


def benchmark_online_changes(bench: Bench) -> None:
    """replication latency while a large table is added, and while its filter changes"""
    with (
        create_probe_task(bench, "include: ['*.probe']") as task,
        task.run_in_background(),
        open_latency_probe(task) as measure_latency_ms,
    ):
        union = " UNION ALL ".join(
            f"SELECT id + {index * bench.row_count} id, k, c, pad FROM {table}"
            for index, table in enumerate(sysbench.TABLES)
        )
        task.source.run_sql(
            f"SET sql_log_bin = 0; CREATE TABLE whole(id INT PRIMARY KEY) {union}; CREATE INDEX k ON whole(k); ANALYZE TABLE whole",
            task.database,
        )
        for name, where in (("added", "k % 10 > 0"), ("refiltered", "k % 10 < 9")):
            task.write_settings(f"include: ['*.probe', '*.whole']\nobjects: {{'*.whole': {{where: {where}}}}}")
            task.run_penstock("apply", "--yes")
            start_time = time.monotonic()
            with subprocess.Popen([task.program, "wait", task.path]) as waiter:
                latencies_ms = [measure_latency_ms() for _ in iter(waiter.poll, 0)]
            print_latencies(f"{name} in {time.monotonic() - start_time:.1f} s", latencies_ms)
        task.run_penstock("verify")
        task.source.run_sql("SET sql_log_bin = 0; DROP TABLE whole", task.database)


SUITES: dict[str, Callable[[Bench], None]] = {
    "copy": benchmark_copy,
    "copy-mysql": benchmark_copy_mysql,
    "catch-up": benchmark_catch_up,
    "latency": benchmark_latency,
    "online": benchmark_online_changes,
}
