#include <csignal>

#include <catch2/generators/catch_generators.hpp>

#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

// Two source keys that are equal on the target.
struct key_pair {
  std::string type;
  std::string first;
  std::string second;
  std::string settings;
};

struct interrupted_load : task {
  void create_table(const key_pair& keys) {
    define(keys.settings);
    run_on_source(
        fmt::format("SET sql_mode = ''; CREATE TABLE t(k {} PRIMARY KEY, v INT); INSERT INTO t VALUES ({}, 1)",
                    keys.type, keys.first));
  }

  // Kills the runner at `failpoint`, so that the changes of `sql` reach the load's backlog.
  void change_during_load(const std::string& failpoint, const std::string& sql) const {
    REQUIRE(run_command("sync --until-caught-up", {"PENSTOCK_FAILPOINT=" + failpoint}).status == 128 + SIGKILL);
    run_on_source("SET sql_mode = ''; " + sql);
  }
};

key_pair get_nul_keys() { return {"VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_bin", "x'6100'", "x'61E29080'"}; }

}  // namespace

TEST_CASE_METHOD(interrupted_load, "a key that equals a copied key on the target stops the load",
                 "[servers][ambiguous-keys]") {
  const key_pair keys = GENERATE(get_nul_keys(), key_pair{"DATE", "'0000-00-00'", "'2020-00-00'"},
                                 key_pair{"VARCHAR(9) CHARSET cp932 COLLATE cp932_bin", "x'8790'", "x'81E0'"},
                                 key_pair{"VARCHAR(9)", "'01'", "'1'", "types: {varchar: integer}"});
  const bool is_reload = GENERATE(false, true);
  CAPTURE(keys.type, is_reload);
  create_table(keys);
  if (is_reload) {
    run_command_checked("sync --until-caught-up");
    run_command_checked("reload acc.t");
  }
  change_during_load("range-committed", fmt::format("INSERT INTO t VALUES ({}, 2)", keys.second));
  const process_result result = run_command("sync --until-caught-up");
  CHECK(result.status == 1);
  CHECK_THAT(result.err, ContainsSubstring("two rows of acc.t get the same key (k)"));
}

TEST_CASE_METHOD(interrupted_load, "substituted keys that are never duplicates do not stop the load",
                 "[servers][ambiguous-keys]") {
  const key_pair keys = get_nul_keys();
  create_table(keys);
  std::string expected_values;
  SECTION("a row is both copied and in the backlog") {
    change_during_load("copy-begun", "INSERT INTO t VALUES (x'6200', 2)");
    expected_values = "1; 2";
  }
  SECTION("a row replaces the copied row") {
    change_during_load("range-committed", fmt::format("DELETE FROM t; INSERT INTO t VALUES ({}, 2)", keys.second));
    expected_values = "2";
  }
  SECTION("the second row is deleted again") {
    change_during_load("range-committed",
                       fmt::format("INSERT INTO t VALUES ({}, 2); DELETE FROM t WHERE v = 2", keys.second));
    expected_values = "1";
  }
  run_command_checked("sync --until-caught-up");
  CHECK(run_on_target("SELECT v FROM t ORDER BY v") == expected_values);
}

TEST_CASE_METHOD(interrupted_load, "other keys neither restart a load nor turn drift into an error",
                 "[servers][ambiguous-keys]") {
  create_table(get_nul_keys());
  change_during_load("copy-begun", "INSERT INTO t VALUES ('b', 2)");
  run_command_checked("sync --until-caught-up");
  run_on_target("INSERT INTO t VALUES ('c', 0)");
  run_on_source("INSERT INTO t VALUES ('c', 3)");
  run_command_checked("sync --until-caught-up");
  const auto status = run_json_command("status");
  CHECK(status.at("objects").at(0).at("loads") == 1);
  CHECK(status.at("drift") == 1);
  CHECK(run_on_target("SELECT v FROM t ORDER BY v") == "1; 2; 3");
}

TEST_CASE_METHOD(interrupted_load, "backlog replay works under a publication FOR ALL TABLES",
                 "[servers][ambiguous-keys]") {
  run_on_target("CREATE PUBLICATION everything FOR ALL TABLES");
  run_on_source("CREATE TABLE t(id INT PRIMARY KEY, u INT UNIQUE); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
  change_during_load("range-committed", "UPDATE t SET u = u + 10; DELETE FROM t WHERE id = 1");
  run_command_checked("sync --until-caught-up");
  run_command_checked("reload acc.t");
  change_during_load("range-committed", "UPDATE t SET u = u + 10; DELETE FROM t WHERE id = 2");
  run_command_checked("sync --until-caught-up");
  require_tables_equal();
}

}  // namespace penstock::testing
