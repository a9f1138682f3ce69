#include <catch2/generators/catch_generators.hpp>

#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

constexpr const char* drop_card = "objects: {acc.t: {columns: {card: {drop: true}}}}";

struct card_task : task {
  card_task() { run_on_source("CREATE TABLE t(id INT PRIMARY KEY, card INT); INSERT INTO t VALUES (1, 4111)"); }

  void apply_and_sync(std::string_view settings) {
    define(settings);
    run_command_checked("apply --yes");
    run_command_checked("sync --until-caught-up");
  }

  [[nodiscard]] std::size_t get_modification_count() const { return run_json_command("history").as_array().size(); }

  void check_restore_needs_yes(const std::string& column = "card") const {
    const std::string message = fmt::format("the dropped column {} of acc.t would be restored", column);
    CHECK_THAT(run_command_checked("plan"), ContainsSubstring(message));
    for (const char* command : {"sync --until-caught-up", "migrate", "apply"}) {
      CAPTURE(command);
      const process_result result = run_command(command);
      CHECK(result.status == 3);
      CHECK_THAT(result.err, ContainsSubstring(message) && ContainsSubstring("--yes"));
    }
  }
};

}  // namespace

TEST_CASE_METHOD(card_task, "a restart with an earlier task file runs the stored definition",
                 "[servers][modifications]") {
  SECTION("the task has not started") { run_command_checked("apply --yes"); }
  SECTION("the task has started") { run_command_checked("sync --until-caught-up"); }
  define(drop_card);
  run_command_checked("apply --yes");
  if (GENERATE(false, true)) run_command_checked("sync --until-caught-up");
  const std::size_t modification_count = get_modification_count();
  define("");
  for (const char* command : {"sync --until-caught-up", "sync --until-caught-up --yes", "migrate"}) {
    CAPTURE(command);
    const process_result result = run_command(command);
    CHECK(result.status == 0);
    CHECK_THAT(result.err, ContainsSubstring("the stored definition is used"));
    CHECK(run_on_target("TABLE t") == "1");
  }
  CHECK(get_modification_count() == modification_count);
}

TEST_CASE_METHOD(card_task, "apply reverts to an earlier task file", "[servers][modifications]") {
  apply_and_sync("");
  apply_and_sync(drop_card);
  define("");
  const auto plan = run_json_command("plan");
  CHECK(plan.at("restored_columns") == boost::json::parse(R"([{"source": "acc.t", "column": "card"}])"));
  CHECK_THAT(serialize(plan.at("warnings")), ContainsSubstring("earlier definition"));
  CHECK_THAT(run_command("apply").err, ContainsSubstring("dropped column card"));
  apply_and_sync("");
  CHECK(run_on_target("TABLE t") == "1|4111");
}

TEST_CASE_METHOD(card_task, "a restart does not undo a change of limits or a canceled modification",
                 "[servers][modifications]") {
  apply_and_sync("");
  SECTION("limits") {
    apply_and_sync("limits: {rows_per_second: 5000}");
    define("");
  }
  SECTION("a canceled modification") {
    define(drop_card);
    run_command_checked("apply --yes");
    run_command_checked("history --cancel");
  }
  run_command_checked("sync --until-caught-up --yes");
  CHECK(get_modification_count() == 1);
  CHECK(run_on_target("TABLE t") == "1|4111");
}

TEST_CASE_METHOD(card_task, "restoring a dropped column needs --yes", "[servers][modifications]") {
  std::string column = "card";
  SECTION("dropped by name") { apply_and_sync(drop_card); }
  SECTION("dropped by an allow-list") { apply_and_sync("objects: {acc.t: {columns: {'*': {drop: true}, id: {}}}}"); }
  SECTION("the task has not started") {
    define(drop_card);
    run_command_checked("apply --yes");
  }
  SECTION("the table was removed from the task meanwhile") {
    apply_and_sync(drop_card);
    apply_and_sync("exclude: [acc.t]");
  }
  SECTION("the column was renamed") {
    apply_and_sync(drop_card);
    run_on_source("ALTER TABLE t CHANGE card pan INT");
    run_command_checked("sync --until-caught-up");
    column = "pan";
  }
  define("");
  check_restore_needs_yes(column);
  run_command_checked("sync --until-caught-up --yes");
  CHECK(run_on_target("TABLE t") == "1|4111");
}

TEST_CASE_METHOD(card_task, "with two URLs, an error that needs a setting explains how to get a task file",
                 "[servers][modifications]") {
  run_on_target(GENERATE("CREATE TABLE t AS SELECT 1 id, 2 card", "CREATE TABLE t(id int)"));
  const process_result result = process({build_command("migrate").at(0), "migrate", source_url, target_url}).wait();
  CHECK(result.status == 3);
  CHECK_THAT(result.err, ContainsSubstring("To get a task file: penstock init"));
  CHECK_THAT(run_command("migrate").err, !ContainsSubstring("penstock init"));
}

}  // namespace penstock::testing
