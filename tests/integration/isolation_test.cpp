// A problem with one table on the target neither stops nor delays the others.
#include <csignal>

#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

// A running task with tables `t` and `other`.
class isolated_task : public task {
 public:
  isolated_task() {
    run_on_source(
        "CREATE TABLE t(id INT PRIMARY KEY, a INT); CREATE TABLE other(id INT PRIMARY KEY); INSERT INTO t VALUES (1, "
        "1)");
    start();
    wait();
  }

  // Requires that a new row of `other` arrives.
  void require_other_table_streams() {
    const std::string id = std::to_string(++last_id_);
    run_on_source(fmt::format("INSERT INTO other VALUES ({})", id));
    wait_until("the other table streams", [&] { return run_on_target("SELECT max(id) FROM other") == id; });
  }

  void wait_for_error(const std::string& text) const {
    wait_until(text, [&] { return run_on_target("SELECT error FROM _penstock.loads").contains(text); });
  }

  void require_caught_up_without_reload() const {
    wait();
    require_tables_equal();
    CHECK(run_on_target("SELECT max(loads) FROM _penstock.objects") == "1");
    CHECK(run_on_target("SELECT count(*) FROM _penstock.loads") == "0");
  }

 private:
  int last_id_ = 0;
};

}  // namespace

TEST_CASE_METHOD(isolated_task, "DDL that waits for a reader delays only its table, and names the reader",
                 "[servers][isolation]") {
  const auto reader = connect_target();
  reader->execute({"BEGIN", "SELECT count(*) FROM t"});
  run_on_source(
      "INSERT INTO t VALUES (2, 2); ALTER TABLE t ADD b INT DEFAULT 7; INSERT INTO t VALUES (3, 3, 3);"
      "ALTER TABLE t DROP a, ADD UNIQUE KEY (id, b); UPDATE t SET b = 8 WHERE id = 1; RENAME TABLE t TO u;"
      "CREATE TABLE t(name VARCHAR(9) PRIMARY KEY); INSERT INTO t VALUES ('new'); INSERT INTO u VALUES (4, 4);"
      "CREATE VIEW v AS SELECT b FROM u");
  require_other_table_streams();
  wait_for_error("held by session " + reader->query_value("SELECT pg_backend_pid()"));
  CHECK(run_on_target("SELECT * FROM t ORDER BY id") == "1|1; 2|2");
  CHECK(run_command("wait --timeout 1").status == 1);
  SECTION("while the runner is killed") { start(); }
  SECTION("while the task is paused and resumed") {
    run_command_checked("pause");
    run_command_checked("resume");
  }
  require_other_table_streams();
  reader->execute({"COMMIT"});
  require_caught_up_without_reload();
  CHECK(run_on_target("SELECT b FROM v ORDER BY 1") == "3; 4; 7; 8");
}

TEST_CASE_METHOD(isolated_task, "a rejected row blocks its table until the cause is gone", "[servers][isolation]") {
  run_on_target("ALTER TABLE t ADD CONSTRAINT small CHECK (a < 10)");
  run_on_source("INSERT INTO t VALUES (2, 20); UPDATE t SET a = 2 WHERE id = 1");
  require_other_table_streams();
  const process_result waited = run_command("wait --timeout 60");
  CHECK(waited.status == 1);
  CHECK_THAT(waited.err, ContainsSubstring("acc.t") && ContainsSubstring("small"));
  SECTION("the constraint is dropped") {
    run_on_source("ALTER TABLE t ADD b INT; INSERT INTO t VALUES (3, 3, 3)");
    run_on_target("ALTER TABLE t DROP CONSTRAINT small");
    require_caught_up_without_reload();
  }
  SECTION("the row is deleted on the source, and the table is reloaded") {
    run_on_source("DELETE FROM t WHERE a = 20; ALTER TABLE other ADD b INT; ALTER TABLE other DROP b");
    run_command_checked("reload acc.t");
    wait();
    require_tables_equal();
  }
  SECTION("the table is excluded") {
    define("exclude: [acc.t]");
    run_command_checked("apply --yes");
    wait();
    CHECK(run_on_target("SELECT count(*) FROM _penstock.loads") == "0");
  }
  SECTION("a run with an end fails with the cause") {
    stop();
    const process_result synced = run_command("sync --until-caught-up");
    CHECK(synced.status == 1);
    CHECK_THAT(synced.err, ContainsSubstring("small"));
  }
}

TEST_CASE_METHOD(isolated_task, "rejected DDL blocks its table until the cause is gone", "[servers][isolation]") {
  run_on_target("ALTER TABLE t ADD b text");
  run_on_source("ALTER TABLE t ADD b INT; INSERT INTO t VALUES (2, 2, 2)");
  require_other_table_streams();
  wait_for_error("already exists");
  run_on_target("ALTER TABLE t DROP b");
  require_caught_up_without_reload();
}

TEST_CASE_METHOD(isolated_task, "a locked table is deferred together with the tables below its cascades",
                 "[servers][isolation]") {
  run_on_source(
      "CREATE TABLE middle(id INT PRIMARY KEY, t_id INT, FOREIGN KEY (t_id) REFERENCES t(id) ON DELETE CASCADE);"
      "CREATE TABLE leaf(middle_id INT, FOREIGN KEY (middle_id) REFERENCES middle(id) ON DELETE CASCADE);"
      "INSERT INTO t VALUES (2, 2); INSERT INTO middle VALUES (1, 1), (2, 2); INSERT INTO leaf VALUES (1), (2)");
  wait();
  const auto holder = connect_target();
  holder->execute({"BEGIN", "LOCK TABLE middle IN SHARE MODE"});
  run_on_source("INSERT INTO middle VALUES (3, 1); INSERT INTO leaf VALUES (3)");
  require_other_table_streams();
  run_on_source("DELETE FROM t WHERE id = 1; INSERT INTO middle VALUES (1, 2); INSERT INTO leaf VALUES (1)");
  require_other_table_streams();
  wait_for_error("waits for a lock");
  holder->execute({"COMMIT"});
  require_caught_up_without_reload();
}

TEST_CASE_METHOD(isolated_task, "two deferrals that one rename joins keep their order", "[servers][isolation]") {
  run_on_source("CREATE TABLE u(id INT PRIMARY KEY, a INT)");
  wait();
  const auto reader = connect_target();
  reader->execute({"BEGIN", "SELECT FROM t, u"});
  run_on_source(
      "ALTER TABLE t ADD b INT; ALTER TABLE u ADD c TEXT; INSERT INTO t VALUES (2, 2, 2); INSERT INTO u VALUES (3, 3, "
      "'c');"
      "RENAME TABLE t TO x, u TO t, x TO u; INSERT INTO t VALUES (4, 4, 'd'); DELETE FROM u WHERE id = 1");
  require_other_table_streams();
  CHECK(run_on_target("SELECT count(*) FROM _penstock.loads") == "1");
  reader->execute({"COMMIT"});
  require_caught_up_without_reload();
}

TEST_CASE_METHOD(isolated_task, "a failed reload is retried while the others stream", "[servers][isolation]") {
  run_on_target("DELETE FROM t; ALTER TABLE t ADD CONSTRAINT large CHECK (a > 10)");
  run_command_checked("reload acc.t");
  wait_for_error("large");
  require_other_table_streams();
  CHECK_THAT(run_command("wait --timeout 60").err, ContainsSubstring("large"));
  run_on_target("ALTER TABLE t DROP CONSTRAINT large");
  wait();
  require_tables_equal();
}

TEST_CASE_METHOD(isolated_task, "DROP DATABASE of many tables is applied in parts that survive a crash",
                 "[servers][isolation]") {
  define("include: [acc.*, acc2.*]");
  std::string create_tables;
  for (int i = 0; i < 450; ++i) create_tables += fmt::format("CREATE TABLE acc2.t{}(id INT);", i);
  run_command_checked("apply --yes");
  stop();
  run_on_source(create_tables);
  run_command_checked("sync --until-caught-up");
  const std::string count_tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'acc2'";
  REQUIRE(run_on_target(count_tables) == "450");
  run_on_source("DROP DATABASE acc2");
  CHECK(run_command("sync --until-caught-up", {"PENSTOCK_FAILPOINT=deferral-replayed"}).status == 128 + SIGKILL);
  CHECK(run_on_target(count_tables) == "250");
  run_command_checked("sync --until-caught-up");
  CHECK(run_on_target(count_tables) == "0");
}

TEST_CASE_METHOD(isolated_task, "the backlog of a dropped table survives the reload of another, and is reported",
                 "[servers][isolation]") {
  define("ddl: [create_table, alter_table]");
  run_command_checked("apply --yes");
  wait();
  run_on_target("ALTER TABLE t ADD CONSTRAINT small CHECK (a < 10)");
  run_on_source("INSERT INTO t VALUES (2, 20); DROP TABLE t");
  require_other_table_streams();
  wait_for_error("small");
  CHECK_THAT(run_command("status --check").err, ContainsSubstring("blocked"));
  run_command_checked("reload acc.other");
  wait_until("the other table is reloaded",
             [&] { return run_on_target("SELECT max(loads) FROM _penstock.objects") == "2"; });
  run_on_target("ALTER TABLE t DROP CONSTRAINT small");
  wait();
  CHECK(run_on_target("SELECT * FROM t ORDER BY id") == "1|1; 2|20");
}

TEST_CASE_METHOD(isolated_task, "a reload unblocks a table whose deferred DDL needs the discarded changes",
                 "[servers][isolation]") {
  run_on_source("INSERT INTO t VALUES (2, 1)");
  wait();
  run_on_target("ALTER TABLE t ADD CONSTRAINT small CHECK (a < 10)");
  run_on_source(
      "INSERT INTO t VALUES (3, 30); DELETE FROM t WHERE id = 2; ALTER TABLE t ADD UNIQUE (a); UPDATE t SET a = 3 "
      "WHERE id = 3");
  require_other_table_streams();
  wait_for_error("small");
  run_command_checked("reload acc.t");
  wait_until("the table is reloaded", [&] { return run_command("wait --timeout 60").status == 0; });
  require_tables_equal();
}

TEST_CASE_METHOD(isolated_task, "a table that an earlier modification changed is isolated too",
                 "[servers][isolation]") {
  define("objects: {acc.t: {where: id > 0}}");
  run_command_checked("apply --yes");
  wait();
  run_on_target("DELETE FROM t; ALTER TABLE t ADD CONSTRAINT large CHECK (a > 10)");
  run_command_checked("reload acc.t");
  wait_for_error("large");
  require_other_table_streams();
  CHECK(run_json_command("history").at(0).at("status") == "successful");
}

TEST_CASE_METHOD(isolated_task, "dropping a column of a deferred table succeeds only when the column is gone",
                 "[servers][isolation]") {
  const auto reader = connect_target();
  reader->execute({"BEGIN", "SELECT FROM t"});
  run_on_source("ALTER TABLE t ADD b INT");
  wait_for_error("waits for a lock");
  define("objects: {acc.t: {columns: {a: {drop: true}}}}");
  run_command_checked("apply --yes");
  CHECK(run_command("wait --timeout 2").status == 1);
  CHECK(run_json_command("history").at(0).at("status") != "successful");
  reader->execute({"COMMIT"});
  wait();
  CHECK(run_on_target("SELECT * FROM t") == run_on_target("SELECT id, b FROM t"));
}

}  // namespace penstock::testing
