#include <csignal>

#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

constexpr const char* index_list_query =
    "SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = 't'::regclass AND indisvalid ORDER BY 1";

}  // namespace

TEST_CASE_METHOD(task, "a repeated cutover does not move a sequence backward", "[servers][finalization]") {
  run_on_source(
      "CREATE TABLE t(id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(9) UNIQUE); INSERT INTO t VALUES (1, 'a');"
      "CREATE TABLE c(t INT, FOREIGN KEY (t) REFERENCES t(id))");
  run_command_checked("sync --until-caught-up");
  CHECK(run_command("cutover --yes", {"PENSTOCK_FAILPOINT=constraint-validated"}).status == 128 + SIGKILL);
  CHECK(run_on_target("INSERT INTO t(name) VALUES ('b'), ('c'); DELETE FROM t WHERE id > 1 RETURNING id") == "2; 3");
  CHECK_THAT(run_command_checked("cutover --yes"), !ContainsSubstring("t_name"));
  CHECK(run_on_target("INSERT INTO t(name) VALUES ('d') RETURNING id") == "4");
  CHECK(run_on_target(index_list_query) == "t_name; t_name_ci; t_pkey");
}

TEST_CASE_METHOD(task, "cutover sets a sequence to an AUTO_INCREMENT value that TRUNCATE has reset",
                 "[servers][finalization]") {
  run_on_source("CREATE TABLE t(id INT AUTO_INCREMENT PRIMARY KEY); INSERT INTO t VALUES (900)");
  run_command_checked("sync --until-caught-up");
  run_on_source("TRUNCATE t; INSERT INTO t VALUES (NULL)");
  run_command_checked("cutover --yes");
  CHECK(run_on_target("INSERT INTO t DEFAULT VALUES RETURNING id") == "2");
}

TEST_CASE_METHOD(task, "the case-insensitive index of a large table is built after the target is ready",
                 "[servers][finalization]") {
  run_on_source("CREATE TABLE t(name VARCHAR(9) PRIMARY KEY, padding TEXT); INSERT INTO t VALUES ('a', '')");
  run_command_checked("sync --until-caught-up");
  run_on_target(
      "ALTER TABLE t ALTER padding SET STORAGE EXTERNAL, SET (toast.autovacuum_enabled = false);"
      "UPDATE t SET padding = repeat('x', 17 << 20)");
  CHECK(run_command("cutover --yes", {"PENSTOCK_FAILPOINT=constraints-added"}).status == 128 + SIGKILL);
  CHECK(run_on_target(index_list_query) == "t_pkey");

  SECTION("and replaces the invalid index of an interrupted build") {
    run_on_target("INSERT INTO t VALUES ('A')");
    CHECK_THROWS(connect_target()->query("CREATE UNIQUE INDEX CONCURRENTLY t_pkey_ci ON t (lower(name))"));
    run_on_target("DELETE FROM t WHERE name = 'A'");
    run_command_checked("cutover --yes");
    CHECK(run_on_target(index_list_query) == "t_pkey; t_pkey_ci");
    CHECK_THROWS_WITH(run_on_target("INSERT INTO t VALUES ('A')"), ContainsSubstring("t_pkey_ci"));
  }
  SECTION("and is reported if the application has inserted a duplicate") {
    run_on_target("INSERT INTO t VALUES ('A')");
    CHECK_THAT(run_command_checked("cutover --yes"), ContainsSubstring("CREATE UNIQUE INDEX CONCURRENTLY"));
    CHECK(run_on_target("SELECT to_regclass('t_pkey_ci') IS NULL") == "t");
  }
}

TEST_CASE_METHOD(task, "repair and reset handle unique constraints and case-insensitive indexes",
                 "[servers][finalization]") {
  run_on_source(
      "CREATE TABLE t(id INT PRIMARY KEY, a VARCHAR(9) UNIQUE, b VARCHAR(9) UNIQUE, body TEXT, UNIQUE (body(3)));"
      "INSERT INTO t VALUES (1, 'a', 'a', 'a'), (2, 'b', 'b', 'b')");
  run_command_checked("migrate");
  run_on_source("ALTER TABLE t DROP KEY b; UPDATE t SET b = 'same', a = CONCAT(a, '!')");
  run_command_checked("verify --repair");
  require_tables_equal();
  CHECK(run_on_target(index_list_query) == "t_a; t_a_ci; t_body_ci; t_pkey");
  CHECK(run_on_target("SELECT conname FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'u'") == "t_a");

  SECTION("reset --drop") {
    run_command_checked("reset --drop --yes");
    CHECK(run_on_target("SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace") == "0");
  }
  SECTION("a new task on the same tables") {
    run_command_checked("reset --yes");
    define("existing_rows: replace");
    run_command_checked("sync --until-caught-up");
    run_on_source(
        "UPDATE t SET a = 'x' WHERE id = 1; UPDATE t SET a = 'A!' WHERE id = 2; UPDATE t SET a = 'B!' WHERE id = 1");
    run_command_checked("sync --until-caught-up");
    require_tables_equal();
  }
}

}  // namespace penstock::testing
