"""Server management, SQL clients and timing for the benchmarks."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

SERVERS_SCRIPT = str(Path(__file__).parents[2] / "testenv/servers")
SOURCE_OPTIONS = [
    "--innodb-buffer-pool-size=3G",
    "--innodb-log-file-size=1G",
    "--sync-binlog=0",
    "--innodb-file-per-table=0",
    "--innodb-flush-log-at-trx-commit=0",
]
TARGET_OPTIONS = ["-c shared_buffers=2GB -c max_wal_size=8GB"]


def run_command(*command: str, text: str = "") -> str:
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if result.returncode:
        raise SystemExit(f"{command[0]} failed: {result.stdout[-1000:]}{result.stderr[-1000:]}")
    return result.stdout.strip()


@dataclass(frozen=True)
class Server:
    name: str
    url: str

    @property
    def port(self) -> str:
        return self.url.rsplit(":", 1)[1]

    def build_client_command(self, database: str) -> list[str]:
        if self.name.startswith("postgres"):
            return [
                f"{get_bin_directory(self.name)}/psql",
                "-XqAt",
                "-F\t",
                "-vON_ERROR_STOP=1",
                f"{self.url}/{database or 'postgres'}",
            ]
        return [
            "mysql",
            "--no-defaults",
            "-Nq",
            "-h127.0.0.1",
            f"-P{self.port}",
            "-uroot",
            "--default-character-set=utf8mb4",
            database,
        ]

    def run_sql(self, script: str, database: str = "") -> str:
        return run_command(*self.build_client_command(database), text=script)


@cache
def get_bin_directory(name: str) -> str:
    return run_command(SERVERS_SCRIPT, "bin", name)


def start_server(name: str, *options: str) -> Server:
    default_options = TARGET_OPTIONS if name.startswith("postgres") else SOURCE_OPTIONS
    return Server(name, run_command(SERVERS_SCRIPT, "up", name, *default_options, *options))


@dataclass
class Run:
    seconds: float
    mebibytes: float = 0


def time_command(*command: str) -> Run:
    with tempfile.NamedTemporaryFile("r") as memory_report:
        start_time = time.monotonic()
        # GNU time reports the command's peak RSS. A direct child would inherit this process's peak RSS.
        run_command("/usr/bin/time", "-f%M", "-o", memory_report.name, *command)
        return Run(time.monotonic() - start_time, int(memory_report.read()) / 1024)


def compute_median(runs: list[Run]) -> Run:
    return Run(statistics.median(run.seconds for run in runs), max(run.mebibytes for run in runs))


def read_idle_ticks() -> int:
    return int(Path("/proc/stat").read_text().split()[4])


def wait_until_idle() -> None:
    """Waits up to a minute for the servers' background work from the previous step to finish."""
    os.sync()
    for _ in range(60):
        previous_ticks = read_idle_ticks()
        time.sleep(1)
        if read_idle_ticks() - previous_ticks > 0.93 * os.sysconf("SC_CLK_TCK") * (os.cpu_count() or 1):
            return


@dataclass
class Task:
    """A task that migrates `database` to the target database `bench`."""

    program: str
    source: Server
    target: Server
    database: str
    path: Path = field(default_factory=lambda: Path(os.environ["PENSTOCK_SERVERS"], "task.yaml"))

    def write_settings(self, lines: str = "") -> None:
        self.path.write_text(f"source: {self.source.url}/{self.database}\ntarget: {self.target.url}/bench\n{lines}\n")

    def reset_target(self, lines: str = "") -> None:
        self.target.run_sql("DROP DATABASE IF EXISTS bench WITH (FORCE); CREATE DATABASE bench; CHECKPOINT")
        self.write_settings(lines)

    def run_penstock(self, command: str, *options: str) -> Run:
        return time_command(self.program, command, str(self.path), *options)

    def catch_up(self) -> Run:
        return self.run_penstock("sync", "--until-caught-up")

    def count_reloaded_tables(self) -> int:
        return sum(
            entry["loads"] > 1
            for entry in json.loads(run_command(self.program, "status", str(self.path), "--json"))["objects"]
        )

    @contextmanager
    def run_in_background(self) -> Iterator[subprocess.Popen[bytes]]:
        with subprocess.Popen([self.program, "sync", str(self.path), "--log-level=error"]) as runner:
            try:
                self.run_penstock("wait")
                yield runner
            finally:
                runner.terminate()


@dataclass
class Bench:
    program: str
    row_count: int
    run_count: int
    shape_pattern: str
    comparisons: dict[str, dict[str, float]] = field(default_factory=dict)

    def create_task(self, source: str, database: str) -> Task:
        return Task(self.program, start_server(source), start_server("postgres-17"), database)

    def record_comparison(self, title: str, results: dict[str, Run]) -> None:
        self.comparisons[title] = {name: run.seconds for name, run in results.items()}
        for name, run in results.items():
            print_result(name, run, f"{run.seconds / results['penstock'].seconds:.2f}x")


def print_result(name: str, run: Run, remark: str = "") -> None:
    memory_report = f"{run.mebibytes:.0f} MiB" if run.mebibytes else ""
    print(f"  {name:<44}{run.seconds:7.2f} s{memory_report:>10}  {remark}", flush=True)
