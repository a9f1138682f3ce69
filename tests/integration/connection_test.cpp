#include <csignal>

#include "tests/support/proxy.hpp"
#include "tests/support/random_generator.hpp"
#include "tests/support/task.hpp"
#include "tests/support/workload.hpp"

namespace penstock::testing {
namespace {

struct proxied_task : task {
  proxied_task() {
    source_url = to_source.url + "/acc";
    target_url = to_target.url + "/acc?sslmode=disable";
    define("");
  }

  proxy to_source{source};
  proxy to_target{target};
};

}  // namespace

TEST_CASE_METHOD(proxied_task, "the runner reconnects after connections drop at random points",
                 "[servers][connections]") {
  workload::create_tables(*this, 20'000);
  workload application(*this, 20'000);
  invariant_checker reader(*this, 20'000);
  start();
  wait_until("the start", [&] { return get_state() == "running"; });
  random_generator random;
  for (int round = 0; round < random_generator::scale_iterations(8); ++round) {
    (random.one_in(2) ? to_source : to_target).drop_connections();
    application.wait_for_commits(random.next_int(20, 150));
  }
  CHECK(application.stop() == "");
  wait();
  require_tables_equal();
  CHECK(reader.stop() == "");
}

TEST_CASE_METHOD(proxied_task, "a truncated result is not treated as the end of a table", "[servers][connections]") {
  run_on_source(build_numbers_table_sql(30'000) +
                "CREATE TABLE keyless AS SELECT n, REPEAT('x', 100) s FROM acc2.numbers");
  to_source.drop_after_bytes(1'500'000);
  run_command_checked("migrate");
  CHECK(to_source.get_drop_count() == 1);
  require_tables_equal();
}

TEST_CASE_METHOD(proxied_task, "a commit whose outcome is unknown is not repeated", "[servers][connections]") {
  run_on_source("CREATE TABLE keyless(s VARCHAR(20))");
  start();
  wait();
  to_target.drop_commit_response_after("only once");
  run_on_source("INSERT INTO keyless VALUES ('only once')");
  wait_until("the dropped connection", [&] { return to_target.get_drop_count() == 1; });
  wait();
  require_tables_equal();
}

TEST_CASE_METHOD(proxied_task, "an unresponsive source shows as lag and causes a reconnect", "[servers][connections]") {
  run_on_source("CREATE TABLE t(id INT PRIMARY KEY)");
  start();
  wait();
  to_source.stall_connections();
  run_on_source("INSERT INTO t VALUES (1)");
  wait_until("the lag to increase",
             [&] { return run_json_command("status").at("lag_seconds").to_number<double>() > 3; });
  wait();
  require_tables_equal();
}

TEST_CASE_METHOD(proxied_task, "an unresponsive target causes a reconnect", "[servers][connections]") {
  run_on_source("CREATE TABLE t(id INT PRIMARY KEY)");
  start();
  wait();
  to_target.stall_connections();
  run_on_source("INSERT INTO t VALUES (1)");
  wait();
  require_tables_equal();
}

TEST_CASE_METHOD(task, "short server-side timeouts do not interrupt a load", "[servers][connections]") {
  run_on_source(build_numbers_table_sql(2000) + "CREATE TABLE t AS SELECT n FROM acc2.numbers");
  run_on_target(
      "ALTER DATABASE acc SET statement_timeout = 300; ALTER DATABASE acc SET idle_in_transaction_session_timeout = "
      "100; ALTER DATABASE acc SET lock_timeout = 1");
  const auto admin = connect_source();
  admin->query("SET GLOBAL wait_timeout = 1, GLOBAL net_write_timeout = 1");
  define("limits: {rows_per_second: 1000}");
  const process_result result = run_command("sync --until-caught-up");
  admin->query("SET GLOBAL wait_timeout = DEFAULT, GLOBAL net_write_timeout = DEFAULT");
  CHECK_THAT(result.err, ContainsSubstring("caught up") && !ContainsSubstring("retrying"));
  require_tables_equal();
}

TEST_CASE_METHOD(task, "a global READ UNCOMMITTED on the source does not affect the load", "[servers][connections]") {
  run_on_source("CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
  const auto admin = connect_source();
  run_script(*admin, "SET GLOBAL TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; BEGIN; INSERT INTO t VALUES (2)");
  const process_result result = run_command("sync --until-caught-up");
  run_script(*admin, "ROLLBACK; SET GLOBAL TRANSACTION ISOLATION LEVEL REPEATABLE READ");
  CHECK(result.status == 0);
  CHECK(run_on_target("TABLE t") == "1");
}

TEST_CASE_METHOD(task, "an option file supplies the password but not the database", "[servers][connections]") {
  run_on_source(
      "DROP USER IF EXISTS acc_file; CREATE USER acc_file IDENTIFIED BY 'hunter2'; GRANT ALL ON *.* TO acc_file");
  const temporary_directory home;
  home.write(".my.cnf", "[client]\npassword = hunter2\ndatabase = elsewhere\n");
  source_url = "mysql://acc_file" + source_url.substr(source_url.rfind('@'));
  define("");
  CHECK(run_command("check").status != 0);
  CHECK(run_command("check", {"HOME=" + home.path.string()}).status == 0);
}

TEST_CASE_METHOD(task, "the runner resumes after the target was locked, read-only or full", "[servers][connections]") {
  run_on_source("CREATE TABLE t(id INT PRIMARY KEY)");
  start();
  wait();
  const auto admin = connect_target();
  const auto wait_for_log = [&](const std::string& text) {
    wait_until(text, [&] { return runner.value().read_log().contains(text); });
  };
  SECTION("locked") {
    admin->execute({"BEGIN", "LOCK t"});
    run_on_source("INSERT INTO t VALUES (1)");
    CHECK(run_command("wait --timeout 0.5").status == 1);
    admin->execute({"COMMIT"});
  }
  SECTION("read-only") {
    admin->query("ALTER DATABASE acc SET default_transaction_read_only = on");
    admin->query(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'acc' AND pid <> pg_backend_pid()");
    run_on_source("INSERT INTO t VALUES (1)");
    wait_for_log("read-only");
    admin->query("ALTER DATABASE acc RESET default_transaction_read_only");
  }
  SECTION("full") {
    run_on_target(
        "CREATE FUNCTION reject_insert() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE disk_full; END$$; CREATE "
        "TRIGGER "
        "reject_insert BEFORE INSERT ON t EXECUTE FUNCTION reject_insert()");
    run_on_source("INSERT INTO t VALUES (1)");
    wait_for_log("disk_full");
    admin->query("DROP TRIGGER reject_insert ON t");
  }
  wait();
  require_tables_equal();
}

TEST_CASE_METHOD(task, "a standby runner takes over", "[servers][connections]") {
  workload::create_tables(*this, 3000);
  start();
  wait();
  workload application(*this, 3000);
  process standby(build_command("sync"));
  wait_until("the standby", [&] { return standby.read_log().contains("is a standby"); });
  SECTION("from a killed runner") { kill(); }
  SECTION("from an unresponsive runner") {
    runner.value().signal(SIGSTOP);
    wait();
    runner.value().signal(SIGCONT);
    wait_until("the first runner to become a standby",
               [&] { return runner.value().read_log().contains("is a standby"); });
  }
  wait();
  CHECK(application.stop() == "");
  wait();
  require_tables_equal();
}

TEST_CASE_METHOD(task, "a connection failure produces a single error line with a hint", "[servers][connections]") {
  const auto get_error_output = [&](const std::string& source_argument, const std::string& target_argument) {
    const process_result result =
        process({PENSTOCK_PROGRAM, "sync", source_argument, target_argument, "--log-level", "error"}).wait();
    CHECK(result.status != 0);
    CHECK(std::ranges::count(result.err, '\n') == 1);
    return result.err;
  };
  const std::string unused_address = fmt::format("@127.0.0.1:{}/acc", find_free_port());
  CHECK_THAT(get_error_output("mysql://me" + unused_address, target_url), ContainsSubstring("check the host and port"));
  CHECK_THAT(get_error_output(source_url, "postgres://me" + unused_address),
             ContainsSubstring("check the host and port"));
  CHECK_THAT(get_error_output("mysql://nobody:hunter2" + source_url.substr(source_url.rfind('@')), target_url),
             ContainsSubstring("password") && !ContainsSubstring("hunter2"));
  CHECK_THAT(get_error_output(source + "/misspelled", target_url), ContainsSubstring("no database misspelled"));
  CHECK_THAT(get_error_output(target_url, source_url), ContainsSubstring("not a MySQL URL"));
}

}  // namespace penstock::testing
