#include <catch2/generators/catch_generators.hpp>
#include <re2/re2.h>

#include "sync/precheck/table_checks.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

using Catch::Matchers::StartsWith;

// Returns one item of `check` as "result: message", or an empty string if the report has no such item.
std::string run_check_item(const task& migration, const std::string& name) {
  const process_result result = migration.run_command("check --json");
  INFO(result.err);
  const boost::json::value report = boost::json::parse(result.out);
  for (const boost::json::value& item : report.at("items").as_array()) {
    if (item.at("item").as_string() != name) continue;
    if (item.at("result") == "fail") CHECK(result.status == 3);
    return fmt::format("{}: {}", item.at("result").as_string().c_str(), item.at("message").as_string().c_str());
  }
  return "";
}

// Creates account acc_check with the privileges that the manual lists, and makes the task use it.
void use_documented_grants(task& migration) {
  migration.run_on_source(
      "DROP USER IF EXISTS acc_check; CREATE USER acc_check; GRANT SELECT, SHOW VIEW, LOCK TABLES ON acc.* TO "
      "acc_check; GRANT REPLICATION CLIENT, REPLICATION SLAVE, PROCESS ON *.* TO acc_check");
  migration.source_url = "mysql://acc_check" + migration.source_url.substr(migration.source_url.rfind('@'));
  migration.define("");
}

std::string build_wide_table_sql(int column_count, std::string_view type) {
  const auto format_column = [&](int index) { return fmt::format("c{} {}", index, type); };
  return fmt::format("DROP TABLE IF EXISTS t; CREATE TABLE t({}) ENGINE MyISAM",
                     join(std::views::iota(0, column_count), ",", format_column));
}

}  // namespace

TEST_CASE("a binlog filter is rejected, because it hides statements", "[servers][own-servers][precheck]") {
  const std::string filter = GENERATE("binlog-do-db=acc", "binlog-ignore-db=acc2");
  const dedicated_server source(get_source_server_name(), {"--" + filter});
  task migration({.source = source.url});
  migration.run_on_source("CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
  CHECK_THAT(run_check_item(migration, "binlog filters"), StartsWith("fail: with " + filter));
  CHECK(migration.run_command("sync --until-caught-up").status == 3);
  migration.run_command_checked("migrate");
  CHECK(migration.run_on_target("TABLE t") == "1");
  migration.run_command_checked("reset --drop --yes");

  migration.source_url += "?allow-binlog-filters=true";
  migration.define("");
  CHECK_THAT(run_check_item(migration, "binlog filters"), StartsWith("warn"));
  migration.run_command_checked("sync --until-caught-up");
  migration.run_on_source("TRUNCATE acc.t", "acc2");
  migration.start();
  migration.wait();
  CHECK(migration.run_command("verify").status == 1);
  migration.run_command_checked("verify --repair");
  migration.wait();
  CHECK(migration.run_on_target("SELECT count(*) FROM t") == "0");

  migration.define("include: [acc.*, acc2.*]");
  CHECK_THAT(run_check_item(migration, "binlog filters"), StartsWith("fail") && ContainsSubstring("database acc2"));
}

TEST_CASE("a runner stops when the source restarts with a binlog filter", "[servers][own-servers][precheck]") {
  dedicated_server source(get_source_server_name());
  task migration({.source = source.url});
  migration.run_on_source("CREATE TABLE t(id INT PRIMARY KEY)");
  migration.start();
  migration.wait();
  source.crash();
  source.add_option("--binlog-do-db=acc");
  source.start();
  const process_result result = migration.runner.value().wait();
  CHECK(result.status == 3);
  CHECK_THAT(result.err, ContainsSubstring("binlog-do-db=acc"));
}

TEST_CASE_METHOD(task, "check says when the grants hide stored programs", "[servers][precheck]") {
  run_on_source("CREATE TABLE t(id INT PRIMARY KEY)");
  CHECK(run_check_item(*this, "stored programs") == "pass: none");
  run_on_source("CREATE TRIGGER audit BEFORE INSERT ON t FOR EACH ROW SET @a = 1; CREATE PROCEDURE p() SELECT 1");
  use_documented_grants(*this);
  const std::string item = run_check_item(*this, "stored programs");
  CHECK_THAT(item, StartsWith("warn: unknown") && ContainsSubstring("triggers, events, routines"));
  SECTION("with the recommended GRANT") { run_on_source(item.substr(item.find("GRANT"))); }
  SECTION("with a database pattern") {
    run_on_source("GRANT ALL ON `a_c%`.* TO acc_check; REVOKE ALL ON acc.* FROM acc_check");
  }
  CHECK_THAT(run_check_item(*this, "stored programs"),
             ContainsSubstring("trigger acc.audit, procedure acc.p") && !ContainsSubstring("cannot list"));
}

TEST_CASE_METHOD(task, "check fails if a connection limit is too low for workers", "[servers][precheck]") {
  run_on_source(build_numbers_table_sql(300));
  for (int index = 0; index < 8; ++index) {
    run_on_source(fmt::format("CREATE TABLE t{} (PRIMARY KEY (n)) SELECT n FROM acc2.numbers", index));
  }
  use_documented_grants(*this);
  run_on_target("DROP ROLE IF EXISTS acc_check; CREATE ROLE acc_check LOGIN; ALTER DATABASE acc OWNER TO acc_check");
  target_url = "postgres://acc_check" + target_url.substr(target_url.rfind('@'));
  define("workers: 8");
  std::string item;
  SECTION("of the source account") {
    run_on_source("ALTER USER acc_check WITH MAX_USER_CONNECTIONS 7");
    item = run_check_item(*this, "source connections");
    CHECK_THAT(item, ContainsSubstring("max_user_connections of 'acc_check'@'%' is 7"));
  }
  SECTION("of the source server") {
    const auto admin = connect_source();
    admin->query("SET GLOBAL max_connections = 10");
    item = run_check_item(*this, "source connections");
    admin->query("SET GLOBAL max_connections = DEFAULT");
    CHECK_THAT(item, ContainsSubstring("max_connections is 10"));
  }
  SECTION("of the target role") {
    run_on_target("ALTER ROLE acc_check CONNECTION LIMIT 5");
    item = run_check_item(*this, "target connections");
    CHECK_THAT(item, ContainsSubstring("role acc_check is 5"));
  }
  SECTION("of the target database") {
    run_on_target("ALTER DATABASE acc CONNECTION LIMIT 5");
    item = run_check_item(*this, "target connections");
    CHECK_THAT(item, ContainsSubstring("database acc is 5"));
  }
  std::string recommended_setting;
  REQUIRE(RE2::PartialMatch(item, R"(^fail.*or set (workers: \d+))", &recommended_setting));
  define(recommended_setting);
  run_command_checked("sync --until-caught-up");
  require_tables_equal();
}

TEST_CASE("check subtracts the reserved connections from max_connections", "[servers][own-servers][precheck]") {
  const dedicated_server target("postgres-17", {"-c max_connections=12"});
  task migration({.target = target.url});
  migration.run_on_target("CREATE ROLE acc_check LOGIN; ALTER DATABASE acc OWNER TO acc_check");
  migration.target_url = "postgres://acc_check" + migration.target_url.substr(migration.target_url.rfind('@'));
  migration.define("workers: 8");
  CHECK_THAT(run_check_item(migration, "target connections"),
             StartsWith("fail") && ContainsSubstring("reserved connections is 9"));
}

TEST_CASE_METHOD(task, "check fails for a table that exceeds PostgreSQL's limits", "[servers][precheck]") {
  run_on_source(build_wide_table_sql(1601, "TINYINT"));
  CHECK_THAT(run_check_item(*this, "tables too wide"), StartsWith("fail: public.t (1601 columns)"));
  define("objects: {acc.t: {columns: {c0: {drop: true}}}}");
  CHECK(run_check_item(*this, "tables too wide") == "pass: none");
  define("");
  run_on_source(build_wide_table_sql(500, "VARCHAR(23)"));
  CHECK_THAT(run_check_item(*this, "wide rows"), StartsWith("warn: public.t (up to 12024 bytes per row)"));
  run_on_source(build_wide_table_sql(509, "TIME"));
  CHECK_THAT(run_check_item(*this, "tables too wide"), StartsWith("fail: public.t (8168 bytes per row)"));
  run_on_source(build_wide_table_sql(508, "TIME DEFAULT '1:00'") + "; INSERT INTO t VALUES ()");
  run_command_checked("migrate");
  CHECK(run_on_target("SELECT c507 FROM t") == "01:00:00");
}

TEST_CASE_METHOD(task, "check describes the effect of the collation setting on unique keys", "[servers][precheck]") {
  run_on_source("CREATE TABLE t(name VARCHAR(10) PRIMARY KEY)");
  CHECK_THAT(run_check_item(*this, "letter case in keys"),
             StartsWith("pass: unique keys ignore letter case after finalization"));
  define("collation: binary");
  CHECK_THAT(run_check_item(*this, "letter case in keys"), StartsWith("warn: acc.t: with collation: binary"));
}

TEST_CASE("check does not trust the expiry variables of Amazon RDS", "[servers][own-servers][precheck]") {
  const dedicated_server source("mariadb-10.11", {"--log-bin=mysql-bin-changelog"});
  task migration({.source = source.url});
  migration.run_on_source(
      "CREATE TABLE mysql.rds_configuration(name VARCHAR(100), value VARCHAR(100)); INSERT INTO "
      "mysql.rds_configuration VALUES ('binlog retention hours', NULL)");
  use_documented_grants(migration);
  const std::string item = run_check_item(migration, "binlog retention");
  REQUIRE_THAT(item, StartsWith("warn: unknown") && ContainsSubstring("Amazon RDS"));
  migration.run_on_source(item.substr(item.find("GRANT")));
  CHECK_THAT(run_check_item(migration, "binlog retention"), StartsWith("warn: 0 hours"));
  migration.run_on_source("UPDATE mysql.rds_configuration SET value = 72");
  CHECK(run_check_item(migration, "binlog retention") == "pass: 72 hours");
}

TEST_CASE("check identifies a source by its version string", "[servers][own-servers][precheck]") {
  const std::string product = GENERATE("azure", "Vitess", "TiDB");
  const dedicated_server source("mariadb-10.11", {"--version=10.11.0-MariaDB-" + product});
  const task migration({.source = source.url});
  migration.run_on_source("CREATE TABLE t(id INT PRIMARY KEY, s TEXT)");
  if (product == "azure") {
    CHECK_THAT(run_check_item(migration, "binlog retention"),
               StartsWith("warn: 0 hours") && ContainsSubstring("Azure"));
  } else if (product == "Vitess") {
    CHECK_THAT(run_check_item(migration, "source"), StartsWith("fail") && ContainsSubstring("PlanetScale"));
    CHECK(migration.run_command("migrate").status == 3);
  } else {
    CHECK_THAT(run_check_item(migration, "binlog"), StartsWith("fail: TiDB"));
    CHECK(run_check_item(migration, "character sets") == "pass: none");
    migration.run_on_source("ALTER TABLE t ADD legacy TEXT CHARSET latin1");
    CHECK_THAT(run_check_item(migration, "character sets"), StartsWith("fail: acc.t: TiDB"));
  }
}

TEST_CASE_METHOD(task, "check rejects YugabyteDB", "[servers][precheck]") {
  run_on_target(
      "CREATE FUNCTION version() RETURNS text LANGUAGE sql AS $$SELECT 'PostgreSQL 15.2-YB-2.25.0.0-b0'$$; ALTER "
      "DATABASE acc SET search_path = public, pg_catalog");
  CHECK_THAT(run_check_item(*this, "target"), StartsWith("fail") && ContainsSubstring("YugabyteDB"));
}

TEST_CASE("check rejects consistent snapshots under a strict pxc_strict_mode", "[unit][precheck]") {
  for (const std::string mode : {"ENFORCING", "MASTER", "PERMISSIVE", "DISABLED"}) {
    check_report report;
    check_consistent_snapshots({.variables = {{"pxc_strict_mode", mode}}}, {"acc.keyless"}, report);
    REQUIRE(report.has_failed() == (mode == "ENFORCING" || mode == "MASTER"));
    if (report.has_failed()) CHECK_THAT(report.items[0].message, ContainsSubstring("Percona XtraDB Cluster"));
  }
}

}  // namespace penstock::testing
