#include <csignal>

#include <catch2/generators/catch_generators.hpp>

#include "tests/support/task.hpp"

namespace penstock::testing {

TEST_CASE_METHOD(task, "comments, defaults and new partitions do not restart a load", "[servers][ddl-during-load]") {
  const bool is_reload = GENERATE(false, true);
  CAPTURE(is_reload);
  run_on_source(
      "CREATE TABLE t(id INT PRIMARY KEY, v INT DEFAULT 1) PARTITION BY RANGE (id) "
      "(PARTITION p0 VALUES LESS THAN (10)); INSERT INTO t VALUES (1, 1)");
  if (is_reload) {
    run_command_checked("sync --until-caught-up");
    run_command_checked("reload acc.t");
  }
  REQUIRE(run_command("sync --until-caught-up", {"PENSTOCK_FAILPOINT=range-committed"}).status == 128 + SIGKILL);
  run_on_source(
      "INSERT INTO t VALUES (2, 2); ALTER TABLE t COMMENT 'orders', MODIFY v INT DEFAULT 2 COMMENT 'amount'; "
      "ALTER TABLE t ADD PARTITION (PARTITION p1 VALUES LESS THAN (20)); INSERT INTO t VALUES (11, 3)");
  run_command_checked("sync --until-caught-up");
  CHECK(run_on_target("SELECT obj_description('t'::regclass) || ' ' || col_description('t'::regclass, 2)") ==
        "orders amount");
  CHECK(run_on_target("SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = 't'::regclass") == "2");
  require_tables_equal();

  run_on_source("ALTER TABLE t DROP PARTITION p1");
  run_command_checked("sync --until-caught-up");
  CHECK(run_on_target("SELECT id FROM t ORDER BY id") == "1; 2");
  CHECK(run_json_command("status").at("objects").at(0).at("loads").as_int64() == (is_reload ? 2 : 1));
}

}  // namespace penstock::testing
