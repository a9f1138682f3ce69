#include <csignal>

#include <catch2/generators/catch_generators.hpp>
#include <re2/re2.h>

#include "tests/support/random_generator.hpp"
#include "tests/support/task.hpp"
#include "tests/support/workload.hpp"

namespace penstock::testing {
namespace {

constexpr int killed_status = 128 + SIGKILL;
constexpr const char* connection_error_pattern =
    "cannot connect to|the source returned error 20(06|13)|server closed the connection|Connection reset";

void crash_at(task& test_task, const std::string& failpoint) {
  test_task.start({"PENSTOCK_FAILPOINT=" + failpoint});

  const process_result result = test_task.runner.value().wait(60s);
  INFO(result.err);
  REQUIRE(result.status == killed_status);
  test_task.start();
}

// A runner may exit by itself only at its start: if its task file has changed while a modification is in progress, or
// if a server crashed before it had connected.
void require_running_or_rejected(process& runner, bool has_server_crashed) {
  if (!runner.has_exited()) return;
  const process_result result = runner.wait();
  INFO(result.err);
  const string_list lines = split(trim(result.err), '\n');
  REQUIRE(!lines.empty());
  if (result.status == 3) {
    REQUIRE(RE2::PartialMatch(lines.back(), R"(modification \d+ is still )"));
    return;
  }
  REQUIRE(result.status == 1);
  REQUIRE(has_server_crashed);
  REQUIRE(RE2::PartialMatch(lines.back(), connection_error_pattern));
  REQUIRE(!result.err.contains("retrying"));
}

void require_recovery(task& test_task, workload& application) {
  test_task.wait();
  REQUIRE(application.stop() == "");
  test_task.wait();
  test_task.require_tables_equal();
}

}  // namespace

TEST_CASE("changes are applied exactly once under random runner kills", "[servers][crashes]") {
  constexpr int account_count = 150'000;
  task test_task;
  workload::create_tables(test_task, account_count);
  workload application(test_task, account_count);
  invariant_checker checker(test_task, account_count);
  random_generator random;
  for (int round = 0; round < random_generator::scale_iterations(15); ++round) {
    test_task.start();
    std::this_thread::sleep_for(std::chrono::milliseconds(random.next_int(30, 150 + (round % 15 * 60))));
  }
  require_recovery(test_task, application);
  wait_until("a consistency check", [&] { return checker.check_count > 0; });
  CHECK(checker.stop() == "");
}

TEST_CASE("a crash at each durable step of the initial load and of replication", "[servers][crashes]") {
  const std::string failpoint = GENERATE("pipeline-opened", "tables-created", "loads-requested", "copy-begun:3",
                                         "range-written:4", "range-committed:4", "copy-ended:3", "index-built:3",
                                         "live-written", "live-committed", "apply-written:20", "apply-committed:20");
  CAPTURE(failpoint);
  task test_task;
  workload::create_tables(test_task, 3000);
  workload application(test_task, 3000);
  crash_at(test_task, failpoint);
  require_recovery(test_task, application);
}

TEST_CASE("a crash at each durable step of a reload and of DDL", "[servers][crashes]") {
  const std::string failpoint = GENERATE("orders-committed", "range-committed:2", "backlog-replayed", "merge-written",
                                         "merge-committed", "live-written", "ddl-replayed");
  CAPTURE(failpoint);
  task test_task;
  workload::create_tables(test_task, 3000);
  test_task.run_command_checked("sync --until-caught-up");
  workload application(test_task, 3000);
  invariant_checker checker(test_task, 3000);
  test_task.run_on_source("ALTER TABLE accounts ADD added INT DEFAULT 7");
  test_task.run_command_checked("reload *.*");
  application.wait_for_commits(50);
  crash_at(test_task, failpoint);
  require_recovery(test_task, application);
  CHECK(checker.stop() == "");
}

TEST_CASE("a crash in each state of a modification", "[servers][crashes]") {
  const std::string failpoint = GENERATE("modification-advanced:1", "definition-written", "modification-advanced:2",
                                         "modification-advanced:3", "modification-advanced:4");
  CAPTURE(failpoint);
  task test_task;
  workload::create_tables(test_task, 3000);
  test_task.define("exclude: [acc.notes]\nobjects: {acc.badges: {where: id < 100}}");
  test_task.run_command_checked("sync --until-caught-up");
  workload application(test_task, 3000);
  test_task.define("");
  test_task.run_command_checked("apply --yes");
  crash_at(test_task, failpoint);
  require_recovery(test_task, application);
  CHECK(test_task.run_json_command("history").at(0).at("status") == "successful");
}

TEST_CASE("a crash at each step of finalization", "[servers][crashes]") {
  const std::string failpoint =
      GENERATE("range-committed:2", "finishing-begun", "sequences-set", "constraints-added", "constraint-validated");
  CAPTURE(failpoint);
  task test_task;
  workload::create_tables(test_task, 3000);
  REQUIRE(test_task.run_command("migrate", {"PENSTOCK_FAILPOINT=" + failpoint}).status == killed_status);
  test_task.run_command_checked("migrate");
  test_task.require_tables_equal();
  CHECK(test_task.run_on_target(
            "SELECT count(*), bool_and(convalidated) FROM pg_constraint WHERE contype = 'f' AND connamespace "
            "= 'public'::regnamespace") == "2|t");
}

TEST_CASE("an interrupted copy keeps its committed ranges", "[servers][crashes]") {
  task test_task;
  test_task.define("workers: 1");
  test_task.run_on_source(
      build_numbers_table_sql(250'000) +
      "CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t SELECT n FROM acc2.numbers; ANALYZE TABLE t");
  REQUIRE(test_task.run_command("migrate", {"PENSTOCK_FAILPOINT=range-committed"}).status == killed_status);
  const std::string first_xmin = test_task.run_on_target("SELECT xmin FROM t WHERE id = 1");
  test_task.run_command_checked("migrate");
  CHECK(test_task.run_on_target("SELECT xmin, (SELECT count(*) FROM t) FROM t WHERE id = 1") == first_xmin + "|250000");
}

TEST_CASE("a soak test of writes, DDL and modifications under crashes of all three processes",
          "[servers][own-servers][soak]") {
  constexpr int account_count = 5000;
  dedicated_server source(get_source_server_name());
  dedicated_server target("postgres-17");
  task test_task({source.url, target.url});
  workload::create_tables(test_task, account_count);
  test_task.start();
  test_task.wait();
  workload application(test_task, account_count);
  invariant_checker checker(test_task, account_count);
  random_generator random;
  const auto alter_random_table = [&] {
    const std::string table = random.pick("accounts|notes|children|badges");
    const bool has_column = !test_task.run_on_source(fmt::format("SHOW COLUMNS FROM {} LIKE 'extra'", table)).empty();
    test_task.run_on_source(fmt::format("ALTER TABLE {} {}", table,
                                        has_column
                                            ? random.pick("DROP extra|MODIFY extra BIGINT FIRST|MODIFY extra DOUBLE")
                                            : "ADD extra INT DEFAULT 3"));
  };
  bool has_server_crashed = false;  // since the runner started
  for (int round = 0; round < random_generator::scale_iterations(20); ++round) {
    if (random.one_in(3)) alter_random_table();
    if (random.one_in(4)) {
      test_task.define(
          random.pick("|exclude: [acc.notes]|objects: {acc.badges: {where: code % 2 = 0}}|objects: {acc.notes: "
                      "{where: n < 99}}") +
          "\nexisting_rows: replace");
      test_task.run_command("apply --yes");
    }
    application.wait_for_commits(random.next_int(5, 150));
    const int crash_target = random.next_int(0, 7);
    if (crash_target < 2) {
      (crash_target == 0 ? source : target).crash();
      (crash_target == 0 ? source : target).start();
      has_server_crashed = true;
      continue;
    }
    require_running_or_rejected(test_task.runner.value(), std::exchange(has_server_crashed, false));
    // With the initial task file, which is outdated, the runner uses the stored definition.
    if (test_task.runner.value().has_exited()) test_task.define("");
    test_task.start();
  }
  CHECK(application.stop() == "");
  test_task.define("");
  test_task.start();
  test_task.wait();
  test_task.define("existing_rows: replace");
  test_task.run_command_checked("apply --yes");
  test_task.wait();
  test_task.require_tables_equal();
  CHECK(checker.stop() == "");
  CHECK(checker.check_count > 0);
}

}  // namespace penstock::testing
