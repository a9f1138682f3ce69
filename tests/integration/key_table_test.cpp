// Cascades through excluded and filtered tables, under concurrent writes, crashes and locks.
#include <catch2/generators/catch_generators.hpp>

#include "tests/support/random_generator.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

constexpr int level_count = 5;
constexpr int root_count = 40;

// Tables t0 to t4. Each references the one before it, and deletes and key updates cascade through all of them.
class chain_task : public task {
 public:
  chain_task() {
    run_on_source(build_numbers_table_sql(root_count) +
                  "CREATE TABLE t0(root INT, n INT, payload INT, PRIMARY KEY (root, n));");
    for (int level = 1; level < level_count; ++level) {
      run_on_source(
          fmt::format("CREATE TABLE t{}(root INT, n INT, payload INT, parent INT, PRIMARY KEY (root, n), FOREIGN KEY "
                      "(root, parent) "
                      "REFERENCES t{}(root, n) ON DELETE CASCADE ON UPDATE CASCADE)",
                      level, level - 1));
    }
    run_on_source(build_insert_sql("true"));
  }

  // Inserts the missing rows of the roots that match `condition`.
  static std::string build_insert_sql(const std::string& condition) {
    std::string sql = "INSERT IGNORE INTO t0 SELECT n, 1, n FROM acc2.numbers WHERE " + condition;
    for (int level = 1; level < level_count; ++level) {
      sql += fmt::format(
          "; INSERT IGNORE INTO t{} SELECT root, n * 2 + low_bit, payload + low_bit, n FROM t{}, (SELECT 0 low_bit "
          "UNION SELECT 1) bits "
          "WHERE root IN (SELECT n FROM acc2.numbers WHERE {})",
          level, level - 1, condition);
    }
    return sql;
  }

  static std::string build_random_write(random_generator& random) {
    const int root = random.next_int(1, root_count);
    const int level = random.next_int(0, level_count - 1);
    switch (random.next_int(0, 4)) {
      case 0: return fmt::format("DELETE FROM t{} WHERE root = {} ORDER BY n LIMIT 1", level, root);
      case 1:
        return fmt::format("DELETE FROM t0 WHERE root = {0}; UPDATE t0 SET root = {0} WHERE root = {1}",
                           random.next_int(1, root_count), root);
      case 2: return fmt::format("UPDATE t{} SET payload = payload + 1 WHERE root = {}", level, root);
      default: return build_insert_sql(fmt::format("n = {}", root));
    }
  }

  [[nodiscard]] std::string count_key_tables() const {
    return run_on_target("SELECT count(*) FROM pg_tables WHERE schemaname = '_penstock' AND tablename LIKE 'keys%'");
  }

  // Requires that `status` lists exactly `table_count` tables, each loaded once and equal to the source.
  void require_exact_without_reload(std::size_t table_count) const {
    wait();
    run_command_checked("verify");
    const auto status = run_json_command("status");
    CHECK(status.at("drift") == 0);
    CHECK(status.at("objects").as_array().size() == table_count);
    for (const auto& table : status.at("objects").as_array()) CHECK(table.at("loads") == 1);
  }
};

}  // namespace

TEST_CASE("random filters and exclusions in a cascade chain cause no reload under writes and kills",
          "[servers][cascades]") {
  random_generator random;
  for (int round = 0; round < random_generator::scale_iterations(3); ++round) {
    chain_task test_task;
    string_list excluded;
    string_list filters;
    for (int level = 0; level < level_count; ++level) {
      const int choice = random.next_int(level + 1 == level_count ? 1 : 0, 2);
      if (choice == 0) excluded.push_back(fmt::format("acc.t{}", level));
      if (choice == 1) filters.push_back(fmt::format("acc.t{}: {{where: payload % 3 > 0}}", level));
    }
    const std::string lines = fmt::format("exclude: [{}]\nobjects: {{{}}}", join(excluded, ", "), join(filters, ", "));
    CAPTURE(lines);
    test_task.define(lines);
    for (int run = 0; run < 4; ++run) {
      if (run == 1) test_task.wait();  // a kill during a snapshot would restart it
      test_task.start();
      for (int remaining = random.next_int(5, 60); remaining > 0; --remaining)
        test_task.run_on_source(chain_task::build_random_write(random));
    }
    test_task.require_exact_without_reload(level_count - excluded.size());
  }
}

TEST_CASE_METHOD(chain_task, "a key table survives a crash during its load", "[servers][cascades]") {
  const std::string failpoint = GENERATE("tables-created", "copy-ended:2", "live-written");
  CAPTURE(failpoint);
  define("exclude: [acc.t1]\nobjects: {acc.t3: {where: payload > 9}}");
  start({"PENSTOCK_FAILPOINT=" + failpoint});
  REQUIRE(runner.value().wait(60s).status != 0);
  run_on_source("DELETE FROM t0 WHERE root % 3 = 0; UPDATE t0 SET root = 3 WHERE root = 20");
  start();
  wait();
  run_command_checked("verify");
  // An interrupted snapshot restarts, but no cascade causes a reload.
  CHECK(run_on_target("SELECT count(*) FROM _penstock.events WHERE kind = 'reload'") == "0");
}

TEST_CASE_METHOD(chain_task, "sync --until-caught-up waits for a new key table", "[servers][cascades]") {
  run_command_checked("sync --until-caught-up");
  define("exclude: [acc.t1]");
  run_command_checked("apply --yes");
  run_command_checked("sync --until-caught-up");
  CHECK(run_on_target("SELECT state FROM _penstock.objects WHERE starts_with(target, '_penstock.')") == "live");
}

TEST_CASE_METHOD(chain_task, "a locked key table is deferred with the tables below it", "[servers][cascades]") {
  define("exclude: [acc.t1]");
  start();
  wait();
  const auto holder = connect_target();
  holder->execute(
      {"BEGIN", "LOCK TABLE " + run_on_target("SELECT name FROM _penstock.tables WHERE name LIKE '%keys%'")});
  run_on_source("DELETE FROM t0 WHERE root = 1; UPDATE t0 SET root = 1 WHERE root = 2;" + build_insert_sql("n = 2"));
  wait_until("the deferral",
             [&] { return run_on_target("SELECT error FROM _penstock.loads").contains("waits for a lock"); });
  run_on_source("DELETE FROM t0 WHERE root = 2");
  holder->execute({"COMMIT"});
  require_exact_without_reload(4);
}

TEST_CASE_METHOD(chain_task, "a statement-based write to an excluded table reloads its key table",
                 "[servers][cascades]") {
  define("exclude: [acc.t1]");
  start();
  wait();
  run_on_source("SET binlog_format = STATEMENT; INSERT INTO t1 VALUES (1, 100, 0, 1)");
  wait();
  run_on_source("INSERT INTO t2 VALUES (1, 100, 0, 100); DELETE FROM t0 WHERE root = 1");
  wait();
  run_command_checked("verify");
}

TEST_CASE_METHOD(chain_task, "key tables hold only keys, are not reported, and end with the task",
                 "[servers][cascades]") {
  define("exclude: [acc.t1]\nobjects: {acc.t2: {where: payload > 9}}");
  CHECK(!run_command_checked("check").contains("reloads them"));
  start();
  wait();
  CHECK(run_on_target("SELECT count(*) FROM information_schema.columns WHERE table_schema = '_penstock' AND "
                      "table_name LIKE 'keys%' GROUP BY table_name") == "3; 3");
  for (const char* command : {"status", "plan", "verify"}) CHECK(!run_command_checked(command).contains("_penstock"));
  SECTION("reload") {
    run_command_checked("reload acc.t2");
    run_on_source("DELETE FROM t0 WHERE root < 20");
    wait();
    run_command_checked("verify");
    stop();
    run_command_checked("reset --yes");
    CHECK(run_on_target("SELECT count(*) FROM pg_namespace WHERE nspname = '_penstock'") == "0");
  }
  SECTION("cutover") {
    run_command_checked("cutover --yes");
    CHECK(count_key_tables() == "0");
  }
}

}  // namespace penstock::testing
