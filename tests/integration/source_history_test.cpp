#include <fstream>
#include <future>

#include <catch2/generators/catch_generators.hpp>

#include "tests/support/proxy.hpp"
#include "tests/support/task.hpp"
#include "tests/support/workload.hpp"

namespace penstock::testing {
namespace {

void start_replication(const servers& replica, const std::string& primary_url) {
  const std::string port = primary_url.substr(primary_url.rfind(':') + 1);
  if (replica.matches_source("mysql>=8.0")) {
    replica.run_on_source(
        "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1, "
        "GET_SOURCE_PUBLIC_KEY = 1, SOURCE_PORT = " +
            port + "; START REPLICA",
        "");
    return;
  }
  replica.run_on_source(
      fmt::format("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_PORT = {}, {}; START SLAVE",
                  port, replica.matches_source("mariadb") ? "MASTER_USE_GTID = slave_pos" : "MASTER_AUTO_POSITION = 1"),
      "");
}

std::string get_newest_binlog(const servers& pair) { return mysql::list_binlogs(*pair.connect_source()).back().file; }

void require_recovery_by_reload(task& test_task, int expected_status = 1) {
  const process_result result = test_task.run_command("sync --until-caught-up");
  CHECK(result.status == expected_status);
  CHECK_THAT(result.err, ContainsSubstring("reload with '*.*'"));
  test_task.run_command_checked("reload *.*");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.run_on_source("INSERT INTO t VALUES (99)");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.require_tables_equal();
}

}  // namespace

TEST_CASE("a failover to a promoted replica resumes by GTID", "[servers][own-servers][history]") {
  const string_list options{"--log-slave-updates", "--binlog-format=ROW"};
  dedicated_server primary(get_source_server_name() + "+gtid", options);
  const dedicated_server replica(get_source_server_name() + "+gtid", options);
  proxy source_proxy(primary.url);
  task test_task({.source = source_proxy.url});
  const servers promoted{.source = replica.url};
  start_replication(promoted, primary.url);
  workload::create_tables(test_task, 3000);
  test_task.start();
  test_task.wait();
  workload application(test_task, 3000);
  application.wait_for_commits(200);
  test_task.kill();
  application.wait_for_commits(200);
  CHECK(application.stop() == "");
  const gtid_set primary_gtids = mysql::read_executed_gtids(*test_task.connect_source(), test_task.get_server_info());
  wait_until("the replica", [&] {
    return mysql::read_executed_gtids(*promoted.connect_source(""), promoted.get_server_info()).contains(primary_gtids);
  });
  primary.crash();
  source_proxy.redirect(replica.url);
  test_task.start();
  workload(test_task, 3000).wait_for_commits(200);
  test_task.wait();
  test_task.require_tables_equal();
  for (const auto status = test_task.run_json_command("status"); const auto& object : status.at("objects").as_array())
    CHECK(object.at("loads") == 1);
}

TEST_CASE("a lost binlog position stops the task, and a full reload recovers it", "[servers][history]") {
  task test_task;
  test_task.run_on_source(
      "CREATE TABLE t(id INT PRIMARY KEY); CREATE TABLE gone(id INT); INSERT INTO t VALUES (1), (2)");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.run_on_source(
      "DELETE FROM t WHERE id = 1; ALTER TABLE t MODIFY id BIGINT; CREATE TABLE added(id INT); INSERT INTO added "
      "VALUES (1)");
  SECTION("after a purge") {
    test_task.run_on_source("FLUSH BINARY LOGS");
    wait_until("the purge", [&] {
      test_task.run_on_source(fmt::format("PURGE BINARY LOGS TO '{}'", get_newest_binlog(test_task)));
      return mysql::list_binlogs(*test_task.connect_source()).size() == 1;
    });
  }
  SECTION("after a reset") {
    test_task.run_on_source(test_task.matches_source("mysql>=8.4") ? "RESET BINARY LOGS AND GTIDS" : "RESET MASTER");
  }
  require_recovery_by_reload(test_task);
}

TEST_CASE("an unrelated source server is rejected", "[servers][own-servers][history]") {
  const dedicated_server other(get_source_server_name());
  task test_task;
  test_task.run_on_source("CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.source = other.url;
  test_task.source_url = other.url + "/acc";
  test_task.define("");
  test_task.run_on_source("CREATE DATABASE acc; CREATE TABLE acc.t(id INT PRIMARY KEY); INSERT INTO acc.t VALUES (2)",
                          "");
  require_recovery_by_reload(test_task, 3);
}

TEST_CASE("a corrupt event stops the task at its position", "[servers][own-servers][history]") {
  const dedicated_server source(get_source_server_name());
  task test_task({.source = source.url});
  test_task.run_on_source("CREATE TABLE t(id INT PRIMARY KEY)");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.run_on_source("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)");
  const position end_position =
      mysql::read_binlog_end_with_gtids(*test_task.connect_source(), test_task.get_server_info());
  test_task.run_on_source("FLUSH BINARY LOGS");
  constexpr std::streamoff row_bytes_from_end =
      37;  // the commit event, the row event's checksum, and part of the value
  std::fstream(test_task.run_on_source("SELECT @@datadir") + end_position.file,
               std::ios::in | std::ios::out | std::ios::binary)
          .seekp(static_cast<std::streamoff>(end_position.offset) - row_bytes_from_end)
      << 'x';
  CHECK_THAT(test_task.run_command("sync --until-caught-up").err,
             ContainsSubstring(end_position.file) && ContainsSubstring("checksum"));
  CHECK(test_task.run_on_target("SELECT count(*) FROM t WHERE id <> 1") == "0");
  require_recovery_by_reload(test_task);
}

TEST_CASE("binlog file numbers may exceed six digits", "[servers][history]") {
  task test_task;
  if (!test_task.matches_source("mysql>=8.0 mariadb")) SKIP("this server cannot set its binlog file number");
  const std::string reset = test_task.matches_source("mysql>=8.4") ? "RESET BINARY LOGS AND GTIDS" : "RESET MASTER";
  test_task.run_on_source(reset + " TO 999999; CREATE TABLE t(id INT)");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.run_on_source("INSERT INTO t VALUES (1); FLUSH BINARY LOGS; INSERT INTO t VALUES (2)");
  test_task.run_command_checked("sync --until-caught-up");
  CHECK_THAT(test_task.run_command_checked("status"), ContainsSubstring(".1000000:"));
  test_task.require_tables_equal();
  test_task.run_on_source(reset);
}

TEST_CASE("a binlog file may exceed 4 GiB", "[.][large]") {
  const dedicated_server source(get_source_server_name(), {"--max-allowed-packet=64M"});
  task test_task({.source = source.url});
  test_task.run_on_source(build_numbers_table_sql(4400) +
                          "CREATE TABLE t(n INT); CREATE TABLE acc2.filler(b LONGBLOB)");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.run_on_source(
      "INSERT INTO acc2.filler VALUES (REPEAT('x', 500000)); BEGIN; INSERT INTO t VALUES (1);" +
      join(std::views::iota(0, 4400), "",
           [](int n) { return fmt::format("UPDATE acc2.filler SET b = CONCAT({}, REPEAT('x', 500000));", n); }) +
      "INSERT INTO t VALUES (2); COMMIT; INSERT INTO t VALUES (3)");
  CHECK_THAT(test_task.run_on_source("SHOW BINARY LOGS"), Catch::Matchers::Matches(R"([\s\S]*\|4[4-9]\d{8}\b[\s\S]*)"));
  test_task.run_command_checked("sync --until-caught-up");
  test_task.run_on_source("INSERT INTO t VALUES (4)");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.require_tables_equal();
}

TEST_CASE("the source may have lower_case_table_names = 1", "[servers][own-servers][history]") {
  const dedicated_server source(get_source_server_name(), {"--lower-case-table-names=1"});
  task test_task({.source = source.url});
  test_task.run_on_source("CREATE TABLE Orders(id INT PRIMARY KEY); INSERT INTO ORDERS VALUES (1), (2)");
  test_task.define("objects: {ACC.Orders: {where: id > 0}}");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.run_on_source(
      "ALTER TABLE ACC.oRDERS ADD v INT DEFAULT 4; CREATE TABLE Parts LIKE ORDERS; INSERT INTO PARTS VALUES (1, 1); "
      "RENAME TABLE parTS TO Acc.Items; UPDATE ITEMS SET v = 2; TRUNCATE OrderS; INSERT INTO orders VALUES (3, 3)");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.require_tables_equal();
  for (const auto status = test_task.run_json_command("status"); const auto& object : status.at("objects").as_array())
    CHECK(object.at("loads").as_int64() <= 1);
}

TEST_CASE("a commit that is logged but not yet visible is not missed", "[servers][own-servers][history]") {
  const dedicated_server source(get_source_server_name());
  task test_task({.source = source.url});
  const std::string plugin_role = test_task.matches_source("mysql>=8.0") ? "source" : "master";
  test_task.run_on_source("CREATE TABLE t(id INT PRIMARY KEY); CREATE TABLE keyless(n INT)");
  test_task.run_on_source(test_task.matches_source("mariadb")
                              ? "SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC"
                              : fmt::format("INSTALL PLUGIN rpl_semi_sync_{0} SONAME 'semisync_{0}.so'", plugin_role));
  test_task.run_on_source(
      fmt::format("SET GLOBAL rpl_semi_sync_{0}_timeout = 3000, GLOBAL rpl_semi_sync_{0}_enabled = ON", plugin_role));
  const binlog_coordinate before = mysql::read_binlog_end(*test_task.connect_source(), test_task.get_server_info());
  auto commit = std::async(std::launch::async, [&] {
    test_task.run_on_source("BEGIN; INSERT INTO t VALUES (1); INSERT INTO keyless VALUES (1); COMMIT");
  });
  wait_until("the commit to be logged",
             [&] { return mysql::read_binlog_end(*test_task.connect_source(), test_task.get_server_info()) > before; });
  REQUIRE(test_task.run_on_source("SELECT COUNT(*) FROM t") == "0");
  test_task.run_command_checked("sync --until-caught-up");
  commit.get();
  test_task.require_tables_equal();
}

TEST_CASE("a table that always has an open write transaction gets a consistent snapshot", "[servers][history]") {
  task test_task;
  test_task.run_on_source("CREATE TABLE keyless(n INT)");
  const auto write_rows = [&](const std::stop_token& stop) {
    for (const auto session = test_task.connect_source(); !stop.stop_requested();)
      run_script(*session, "BEGIN; INSERT INTO keyless VALUES (1); DO SLEEP(0.005 + RAND() / 100); COMMIT");
  };
  const std::stop_source stop;
  std::array<std::future<void>, 4> writers;
  for (auto& writer : writers) writer = std::async(std::launch::async, write_rows, stop.get_token());
  const process_result result = test_task.run_command("sync --until-caught-up");
  stop.request_stop();
  for (auto& writer : writers) CHECK_NOTHROW(writer.get());
  CHECK_THAT(result.err, ContainsSubstring("caught up"));
  test_task.run_command_checked("sync --until-caught-up");
  test_task.require_tables_equal();
}

TEST_CASE("a load is canceled when it blocks an ALTER on the source", "[servers][history]") {
  task test_task;
  test_task.run_on_source(build_numbers_table_sql(60'000) +
                          "CREATE TABLE keyless AS SELECT n, REPEAT('x', 250) s FROM acc2.numbers");
  test_task.define("limits: {rows_per_second: 200}");
  test_task.start();
  wait_until("the copy", [&] {
    return test_task.run_command_checked("status").contains("copying") &&
           !test_task.run_on_source("SELECT 1 FROM information_schema.processlist WHERE info LIKE 'SELECT `n`%'")
                .empty();
  });
  CHECK_NOTHROW(test_task.run_on_source("SET lock_wait_timeout = 10; ALTER TABLE keyless ADD z INT DEFAULT 1"));
  test_task.define("");
  test_task.run_command_checked("apply --yes");
  test_task.wait();
  test_task.require_tables_equal();
}

TEST_CASE("without a binlog, migrate reads one snapshot and sync is rejected", "[servers][own-servers][history]") {
  const dedicated_server source(get_source_server_name() + "+nobinlog");
  task test_task({.source = source.url});
  workload::create_tables(test_task, 50'000);
  const process_result rejected = test_task.run_command("sync");
  CHECK(rejected.status == 3);
  CHECK_THAT(rejected.err, ContainsSubstring("log_bin"));
  workload application(test_task, 50'000);
  REQUIRE(test_task.run_command("migrate", {"PENSTOCK_FAILPOINT=range-committed:3"}).status > 128);
  CHECK_THAT(test_task.run_command_checked("migrate"), !ContainsSubstring("NOT VALID"));
  CHECK(application.stop() == "");
  CHECK(test_task.run_on_target("SELECT sum(balance) FROM accounts") == "5000000");
  test_task.run_command_checked("verify --repair");
  test_task.require_tables_equal();
}

TEST_CASE("a task without a copy phase begins at its start setting", "[servers][own-servers][history]") {
  const std::string form = GENERATE("position", "GTID set", "timestamp");
  CAPTURE(form);
  std::optional<dedicated_server> gtid_source;
  if (form == "GTID set" && !servers().get_server_info().has_gtids())
    gtid_source.emplace(get_source_server_name() + "+gtid");
  task test_task(gtid_source ? servers{.source = gtid_source->url} : servers());
  test_task.run_on_source("CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
  const position at = mysql::read_binlog_end_with_gtids(*test_task.connect_source(), test_task.get_server_info());
  std::string start = form == "GTID set" ? at.gtids.to_text() : at.to_text();
  REQUIRE(!start.empty());
  if (form == "timestamp") {
    const std::string insert_time = test_task.run_on_source("SELECT UTC_TIMESTAMP()");
    wait_until("the next second",
               [&] { return (start = test_task.run_on_source("SELECT UTC_TIMESTAMP()")) != insert_time; });
  }
  test_task.run_on_source("INSERT INTO t VALUES (2)");
  test_task.define(fmt::format("phases: [schema, incremental]\nstart: '{}'", start));
  test_task.run_command_checked("sync --until-caught-up");
  CHECK(test_task.run_on_target("TABLE t") == "2");

  test_task.run_command_checked("reset --drop --yes");
  test_task.run_on_source("ALTER TABLE t ADD v INT");
  CHECK_THAT(test_task.run_command("sync").err, ContainsSubstring("definition at the start is unknown"));
}

}  // namespace penstock::testing
