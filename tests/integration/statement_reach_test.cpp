// Statement-format writes under restricted privileges, and reloads of tables with deletes disabled.
#include <csignal>

#include <fmt/format.h>

#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

constexpr std::string_view checksum_sql =
    "SET binlog_format = STATEMENT; REPLACE INTO acc2.checksums SELECT 7654321, "
    "COALESCE(LOWER(CONV(BIT_XOR(CAST(CRC32(CONCAT_WS('#', id, ISNULL(id))) AS UNSIGNED)), 10, 16)), 0) "
    "FROM acc.t FORCE INDEX(`PRIMARY`);";

std::int64_t get_load_count(const task& test_task) {
  return test_task.run_json_command("status").at("objects").at(0).at("loads").as_int64();
}

void create_checksum_tables(const task& test_task) {
  test_task.run_on_source(
      "CREATE TABLE t(id INT PRIMARY KEY); CREATE TABLE acc2.checksums(chunk INT PRIMARY KEY, crc CHAR(40))");
}

TEST_CASE_METHOD(task, "hidden triggers reload every table, and the log names the missing grant", "[servers][reach]") {
  create_checksum_tables(*this);
  run_on_source(
      "DROP USER IF EXISTS acc_reach; CREATE USER acc_reach; GRANT SELECT, LOCK TABLES ON acc.* TO acc_reach; "
      "GRANT REPLICATION CLIENT, REPLICATION SLAVE, PROCESS ON *.* TO acc_reach");
  source_url = "mysql://acc_reach" + source_url.substr(source_url.find('@'));
  define("");
  run_command_checked("sync --until-caught-up");
  run_on_source(std::string(checksum_sql));
  CHECK_THAT(run_command("sync --until-caught-up").err, ContainsSubstring("GRANT SELECT, TRIGGER ON `acc2`.*") &&
                                                            ContainsSubstring("in database acc") &&
                                                            ContainsSubstring("7654321"));
  CHECK(get_load_count(*this) == 2);

  run_on_source("GRANT SELECT, TRIGGER ON acc2.* TO acc_reach");
  run_on_source(std::string(checksum_sql));
  run_command_checked("sync --until-caught-up");
  CHECK(get_load_count(*this) == 2);
  run_on_source("DROP USER acc_reach");
}

TEST_CASE_METHOD(task, "skipped statements cost no source query each, and do not block cutover", "[servers][reach]") {
  create_checksum_tables(*this);
  run_command_checked("sync --until-caught-up");
  std::string statements;
  for (int i = 0; i < 500; ++i) statements += checksum_sql;
  run_on_source(statements);
  const auto count_queries = [&] {
    return connect_source()->query("SHOW GLOBAL STATUS LIKE 'Questions'").at(0).get_number(1);
  };
  const std::uint64_t previous_count = count_queries();
  run_command_checked("sync --until-caught-up");
  CHECK(count_queries() - previous_count < 250);
  CHECK(get_load_count(*this) == 1);

  process cutover(build_command("cutover --yes"));
  wait_until("cutover to exit", [&] {
    run_on_source(std::string(checksum_sql));
    return cutover.has_exited();
  });
  CHECK(cutover.wait().status == 0);
}

TEST_CASE_METHOD(task, "an archive keeps the rows that come and go during its reload", "[servers][reach]") {
  define("dml: [insert, update]");
  run_on_source("CREATE TABLE t(a INT); INSERT INTO t VALUES (1)");
  run_command_checked("sync --until-caught-up");
  run_command_checked("reload acc.t");
  REQUIRE(run_command("sync", {"PENSTOCK_FAILPOINT=loads-requested"}).status == 128 + SIGKILL);
  run_on_source("INSERT INTO t VALUES (2), (1); UPDATE t SET a = 3 WHERE a = 2; DELETE FROM t WHERE a = 3");
  std::string expected = "1,1,3";
  SECTION("the changes precede its snapshot") {}
  SECTION("DDL cancels its load") {
    run_on_source("ALTER TABLE t ADD b INT; INSERT INTO t VALUES (4, 4); DELETE FROM t WHERE a = 4");
    expected += ",4";
  }
  run_command_checked("sync --until-caught-up");
  CHECK(run_on_target("SELECT string_agg(a::text, ',' ORDER BY a) FROM t") == expected);
}

TEST_CASE_METHOD(task, "reload accepts the inexact result that stopped an archive's reload", "[servers][reach]") {
  define("dml: [insert, update]");
  run_on_source("CREATE TABLE t(a INT); INSERT INTO t VALUES (1)");
  run_command_checked("sync --until-caught-up");
  run_on_source("SET binlog_format = STATEMENT; UPDATE t SET a = 2");
  for (int attempt = 0; attempt < 2; ++attempt)
    CHECK_THAT(run_command("sync --until-caught-up").err, ContainsSubstring("cannot be reloaded exactly"));
  CHECK(run_on_target("SELECT a FROM t") == "1");
  run_command_checked("reload acc.t");
  run_command_checked("sync --until-caught-up");
  CHECK(run_on_target("SELECT string_agg(a::text, ',' ORDER BY a) FROM t") == "1,2");
}

}  // namespace
}  // namespace penstock::testing
