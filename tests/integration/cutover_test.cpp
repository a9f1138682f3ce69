#include "tests/support/task.hpp"
#include "tests/support/workload.hpp"

namespace penstock::testing {
namespace {

// Connects with only the privileges that docs/operations.md lists.
struct unprivileged_task : task {
  unprivileged_task() {
    run_on_source("DROP USER IF EXISTS acc_sync; CREATE USER acc_sync IDENTIFIED BY 'secret'");
    run_on_target("DROP ROLE IF EXISTS acc_sync; CREATE ROLE acc_sync LOGIN PASSWORD 'secret'");
    source_url = "mysql://acc_sync:secret" + source_url.substr(source_url.rfind('@'));
    target_url = "postgres://acc_sync:secret" + target_url.substr(target_url.rfind('@'));
    define("");
  }

  void grant_privileges() const {
    run_on_source(
        "GRANT SELECT, SHOW VIEW, LOCK TABLES ON acc.* TO acc_sync; GRANT REPLICATION CLIENT, REPLICATION SLAVE, "
        "PROCESS ON *.* TO acc_sync");
    run_on_target("GRANT CREATE ON DATABASE acc TO acc_sync; GRANT CREATE ON SCHEMA public TO acc_sync");
  }
};

boost::json::value get_comparison(const task& test_task, std::string_view table) {
  for (const auto report = boost::json::parse(test_task.run_command("verify --json").out);
       const auto& object : report.at("objects").as_array()) {
    if (std::string_view(object.at("source").as_string()) == table) return object;
  }
  return nullptr;
}

std::string format_counts(const boost::json::value& comparison) {
  return fmt::format("{} {} {} {}", comparison.at("equal").as_int64(), comparison.at("missing").as_int64(),
                     comparison.at("extra").as_int64(), comparison.at("different").as_int64());
}

}  // namespace

TEST_CASE_METHOD(unprivileged_task, "from precheck to cutover under load, with the least privileges",
                 "[servers][cutover]") {
  workload::create_tables(*this, 20'000);
  run_on_source(
      "CREATE VIEW total AS SELECT SUM(balance) total FROM accounts; GRANT SELECT(id) ON acc.accounts TO acc_sync");
  const process_result rejected = run_command("check");
  CHECK(rejected.status == 3);
  CHECK_THAT(rejected.out, ContainsSubstring("GRANT REPLICATION CLIENT") && ContainsSubstring("GRANT SELECT ON"));
  grant_privileges();
  workload application(*this, 20'000);
  CHECK_THAT(run_command_checked("check"), ContainsSubstring("acc.notes") && ContainsSubstring("0 failed"));
  start();
  wait();
  for (int i = 0; i < 3; ++i) run_command_checked("verify");
  CHECK_THAT(run_command("cutover --yes").err, ContainsSubstring("still writing"));
  CHECK(application.stop() == "");
  CHECK(run_command("cutover").status == 3);
  CHECK_THAT(run_command_checked("cutover --yes"), !ContainsSubstring("NOT VALID"));
  CHECK(runner.value().wait().status == 0);
  require_tables_equal();
  CHECK(get_state() == "completed");
  CHECK_THAT(run_command("sync").err, ContainsSubstring("reset"));
  CHECK(run_command("migrate").status == 3);

  const std::string next_id = run_on_source("INSERT INTO children(parent) VALUES (NULL); SELECT LAST_INSERT_ID()");
  CHECK(run_on_target("INSERT INTO children(parent) VALUES (NULL) RETURNING id") == next_id);
  CHECK(run_on_target("DELETE FROM parents; SELECT count(*) FROM toys WHERE child IS NOT NULL") == "0");
  CHECK_THROWS_WITH(run_on_target("INSERT INTO children(parent) VALUES (1)"), ContainsSubstring("foreign key"));
  CHECK_THAT(run_command("verify").out, ContainsSubstring("was cut over") && !ContainsSubstring("--repair"));
  CHECK_THAT(run_command("verify --repair").err, ContainsSubstring("cut over"));
}

TEST_CASE_METHOD(unprivileged_task, "existing tables need only ownership, and reset restores their constraints",
                 "[servers][cutover]") {
  grant_privileges();
  run_on_source(
      "CREATE TABLE p(id INT PRIMARY KEY); CREATE TABLE c(id INT PRIMARY KEY, p INT); CREATE TABLE own(id INT); CREATE "
      "VIEW v AS SELECT id FROM own;"
      "INSERT INTO p VALUES (1); INSERT INTO c VALUES (1, 1)");
  run_on_target(
      "CREATE TABLE p(id int PRIMARY KEY); CREATE TABLE c(id int, p int REFERENCES p); CREATE TABLE unrelated()");
  CHECK_THAT(run_command("check").out, ContainsSubstring("OWNER TO acc_sync"));
  run_on_target("ALTER TABLE p OWNER TO acc_sync; ALTER TABLE c OWNER TO acc_sync");
  const std::string original_definitions = list_target_definitions(*this, "acc");
  run_command_checked("sync --until-caught-up");
  run_on_target("CREATE VIEW mine AS TABLE own");
  CHECK(run_command("reset --drop --yes").status == 3);
  run_on_target("DROP VIEW mine");
  run_command_checked("reset --drop --yes");
  CHECK(list_target_definitions(*this, "acc") == original_definitions);
  CHECK(run_on_target("SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated") == "1");
  CHECK(get_state() == "not_started");
}

TEST_CASE_METHOD(task, "verify finds what the servers' own comparison finds, and --repair fixes it",
                 "[servers][cutover]") {
  workload::create_tables(*this, 30'000);
  run_on_source(
      "CREATE TABLE kinds(id INT PRIMARY KEY, d DECIMAL(9,2), f DOUBLE, s VARCHAR(9), b BLOB, at DATETIME(6), j JSON);"
      "INSERT INTO kinds SELECT n, 1.5, 0.1, 'a', 'b', '2020-01-01', '[1]' FROM acc2.numbers WHERE n <= 7");
  SECTION("with an active runner") {
    start();
    wait();
  }
  SECTION("without a runner") { run_command_checked("sync --until-caught-up"); }
  SECTION("after migrate") { run_command_checked("migrate"); }
  run_command_checked("verify");
  run_on_target(
      "UPDATE kinds SET d = -d WHERE id = 1; UPDATE kinds SET f = 0.10000000000000002 WHERE id = 2; UPDATE kinds SET s "
      "= 'A' WHERE id = 3; UPDATE kinds SET b = NULL WHERE id = 4;"
      "UPDATE kinds SET at = at + '1 us' WHERE id = 5; UPDATE kinds SET j = '[-1]' WHERE id = 6;"
      "DELETE FROM accounts WHERE id > 10000; INSERT INTO accounts VALUES (-1, 0, ''); UPDATE accounts SET padding = "
      "'' WHERE id = 7;"
      "INSERT INTO notes SELECT * FROM notes WHERE n = 5 LIMIT 2; UPDATE badges SET code = -code WHERE id = 9");
  REQUIRE(find_source_difference(*this) != "");
  CHECK(run_command("verify").status == 1);
  CHECK(format_counts(get_comparison(*this, "acc.kinds")) == "1 0 0 6");
  CHECK(format_counts(get_comparison(*this, "acc.accounts")) == "9999 20000 1 1");
  CHECK(format_counts(get_comparison(*this, "acc.notes")) == "5000 0 2 0");
  CHECK(get_comparison(*this, "acc.badges").at("samples") ==
        boost::json::parse(R"([{"fault": "different", "key": "id=9", "columns": ["code"]}])"));
  run_command_checked("verify --repair");
  require_tables_equal();
}

TEST_CASE_METHOD(task, "under concurrent writes, verify reports a real difference and no false one",
                 "[servers][cutover]") {
  workload::create_tables(*this, 3000);
  run_on_source("INSERT INTO badges VALUES (-1, -1)");
  start();
  wait();
  workload application(*this, 3000);
  run_on_target("DELETE FROM badges WHERE id = -1");
  for (const auto report = boost::json::parse(run_command("verify --json").out);
       const auto& object : report.at("objects").as_array()) {
    CHECK(format_counts(object).ends_with(object.at("source") == "acc.badges" ? " 1 0 0" : " 0 0 0"));
  }
  run_command_checked("verify --repair");
}

TEST_CASE_METHOD(task, "rows that other clients change on the target count as drift, and are overwritten",
                 "[servers][cutover]") {
  run_on_source("CREATE TABLE t(id INT PRIMARY KEY, u INT UNIQUE); INSERT INTO t VALUES (1, 1), (2, 2)");
  run_command_checked("sync --until-caught-up");
  run_on_target("DELETE FROM t; INSERT INTO t VALUES (3, 0), (9, 4)");
  run_on_source("UPDATE t SET u = 7 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3, 3), (4, 4)");
  run_command_checked("sync --until-caught-up");
  CHECK(find_source_difference(*this) == "");
  CHECK(run_json_command("status").at("drift") == 4);
}

TEST_CASE("PostGIS and pgvector are used where they are installed", "[servers][own-servers][extensions]") {
  const dedicated_server target("postgres-17+extensions");
  task test_task({.target = target.url});
  test_task.run_on_target("CREATE SCHEMA ext; CREATE EXTENSION postgis SCHEMA ext; CREATE EXTENSION vector");
  test_task.run_on_source(
      "CREATE TABLE t(id INT PRIMARY KEY, g GEOMETRY NOT NULL, SPATIAL KEY(g)); INSERT INTO t VALUES (1, "
      "ST_GeomFromText('POINT(11 11)', 4326))");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.run_on_source(
      "INSERT INTO t VALUES (2, ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 2),LINESTRING(0 0,1 1))')); CREATE TABLE "
      "k(p POINT); INSERT INTO k VALUES (POINT(1, 2)), (POINT(3, 4)); DELETE FROM k LIMIT 1");
  const bool has_vectors = test_task.matches_source("mysql>=9.0");
  if (has_vectors)
    test_task.run_on_source(
        "CREATE TABLE v(id INT PRIMARY KEY, v VECTOR(3)); INSERT INTO v VALUES (1, STRING_TO_VECTOR('[1,2.5,-3]'))");
  test_task.run_command_checked("sync --until-caught-up");
  test_task.run_command_checked("verify");
  CHECK(test_task.run_on_target("SELECT ext.ST_AsEWKT(g) FROM t ORDER BY id") ==
        "SRID=4326;POINT(11 11); GEOMETRYCOLLECTION(POINT(1 2),LINESTRING(0 0,1 1))");
  CHECK(test_task.run_on_target("SELECT ext.ST_AsText(p) FROM k") == "POINT(3 4)");
  if (has_vectors) CHECK(test_task.run_on_target("SELECT v, pg_typeof(v) FROM v") == "[1,2.5,-3]|vector");
}

TEST_CASE_METHOD(task,
                 "without a runner, verify reports new tables and columns; --repair keeps rows if deletes are disabled",
                 "[servers][cutover]") {
  define("objects: {acc.log: {dml: [insert, update]}}");
  run_on_source("CREATE TABLE t(id INT PRIMARY KEY); CREATE TABLE log(id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
  run_command_checked("sync --until-caught-up");
  run_on_source(
      "CREATE TABLE u(id INT); ALTER TABLE t ADD v INT DEFAULT 7; INSERT INTO log VALUES (1), (2); DELETE FROM log "
      "WHERE id = 1");
  const process_result result = run_command("verify");
  CHECK(result.status == 1);
  CHECK_THAT(result.out, ContainsSubstring("new on the source") && ContainsSubstring("columns have changed"));
  run_command_checked("verify --repair");
  CHECK(run_on_target("SELECT id FROM log ORDER BY id") == "1; 2");
}

TEST_CASE_METHOD(task, "cutover is rejected while an XA transaction is prepared", "[servers][cutover]") {
  run_on_source("CREATE TABLE t(id INT PRIMARY KEY)");
  run_command_checked("sync --until-caught-up");
  run_on_source("XA START 'late'; INSERT INTO t VALUES (1); XA END 'late'; XA PREPARE 'late'");
  CHECK_THAT(run_command("cutover --yes").err, ContainsSubstring("XA RECOVER"));
  run_on_source("XA COMMIT 'late'");
  run_command_checked("cutover --yes");
  CHECK(run_on_target("TABLE t") == "1");
}

}  // namespace penstock::testing
