#include "sync/task/task_lifecycle.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "sync/task/settings_history.hpp"

namespace penstock::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using state::task_outcome;
using state::task_record;

error_info create_error() { return {.message = "cannot load t", .row_data = "id=7", .hint = "fix it"}; }

state::task_settings create_settings(const std::string& include_rule, std::uint32_t workers = 0) {
  return {{.include = {include_rule}}, {.workers = workers}};
}

}  // namespace

TEST_CASE("a failure is stored with and without row data, until the next run", "[unit][lifecycle]") {
  task_record record;
  lifecycle::record_failure(record, create_error());
  CHECK(record.outcome == task_outcome::failed);
  CHECK(record.error == "cannot load t: id=7; fix it");
  CHECK(record.redacted_error == "cannot load t; fix it");
  lifecycle::record_retry(record, {.message = "connection lost"});
  CHECK(record.redacted_error == "cannot load t; fix it");
  lifecycle::begin_run(record, false);
  CHECK(record.outcome == task_outcome::open);
  CHECK(record.error.empty());
  CHECK(record.redacted_error.empty());
}

TEST_CASE("a retried error is stored until the pipelines have started", "[unit][lifecycle]") {
  task_record record;
  lifecycle::record_retry(record, create_error());
  lifecycle::begin_run(record, false);
  CHECK(record.outcome == task_outcome::open);
  CHECK(record.redacted_error == "cannot load t; fix it");
  lifecycle::record_start(record, false);
  CHECK(record.error.empty());
  CHECK(record.redacted_error.empty());
}

TEST_CASE("each pause needs a new acknowledgment from the runner", "[unit][lifecycle]") {
  task_record record;
  lifecycle::set_paused(record, "shop", true);
  CHECK_THROWS_AS(lifecycle::require_not_paused(record), precondition_error);
  lifecycle::record_start(record, false);
  CHECK_FALSE(record.runner_paused);
  lifecycle::acknowledge_pause(record);
  lifecycle::set_paused(record, "shop", true);
  CHECK(record.runner_paused);
  lifecycle::set_paused(record, "shop", false);
  lifecycle::acknowledge_pause(record);
  CHECK_FALSE(record.runner_paused);
}

TEST_CASE("a runner clears the request of an abandoned cutover", "[unit][lifecycle]") {
  task_record record;
  lifecycle::request_cutover(record);
  CHECK(record.cutover_requested);
  CHECK_FALSE(lifecycle::is_cut_over(record));
  lifecycle::begin_run(record, false);
  CHECK_FALSE(record.cutover_requested);
}

TEST_CASE("no runner or command reopens a task after finalization has begun", "[unit][lifecycle]") {
  const bool is_cutover = GENERATE(false, true);
  task_record record;
  lifecycle::begin_finalization(record, is_cutover);
  CHECK_THROWS_WITH(lifecycle::require_open(record, "shop"),
                    ContainsSubstring(is_cutover ? "run cutover again" : "run migrate again"));
  if (GENERATE(false, true)) lifecycle::complete(record);
  const task_outcome expected_outcome = record.outcome;
  lifecycle::record_failure(record, create_error());
  lifecycle::request_cutover(record);
  lifecycle::begin_run(record, !is_cutover);
  CHECK_THROWS_AS(lifecycle::set_paused(record, "shop", true), precondition_error);
  CHECK(record.outcome == expected_outcome);
  CHECK(lifecycle::is_cut_over(record) == is_cutover);
}

TEST_CASE("a repair reopens a completed migration, but not a cutover", "[unit][lifecycle]") {
  task_record record{.outcome = task_outcome::completed, .cutover_requested = true, .has_protected_tables = true};
  CHECK_THROWS_AS(lifecycle::reopen(record), precondition_error);
  record.cutover_requested = false;
  lifecycle::reopen(record);
  CHECK(record.outcome == task_outcome::open);
  CHECK_FALSE(record.has_protected_tables);
  CHECK(state::has_full_reload_request(record, 0));
}

TEST_CASE("settings are superseded if the task had them before", "[unit][lifecycle]") {
  using enum state::modification_status;
  const state::task_settings first = create_settings("a");
  const state::task_settings second = create_settings("b", 2);
  const state::modification_status status = GENERATE(pending, running, successful, canceled, terminated, failed);
  const std::vector<state::modification> history{{.before = first.definition,
                                                  .after = second.definition,
                                                  .tuning_before = first.tuning,
                                                  .tuning_after = second.tuning,
                                                  .status = status}};
  const task_record record{.definition = (status == running || status == successful ? second : first).definition,
                           .tuning = second.tuning};
  const bool is_second_desired = status == pending || status == running || status == successful;
  CHECK(is_superseded(first, record, history));
  CHECK(is_superseded(create_settings("a", 9), record, history) == is_second_desired);
  CHECK(is_superseded(second, record, history) == (status == canceled || status == terminated));
  CHECK_FALSE(is_superseded(create_settings("c"), record, history));
}

TEST_CASE("a task record keeps the latest ten superseded settings", "[unit][lifecycle]") {
  task_record record;
  for (int i = 0; i <= 10; ++i) add_superseded_settings(record, create_settings(std::to_string(i)));
  CHECK_FALSE(is_superseded(create_settings("0"), record, {}));
  CHECK(is_superseded(create_settings("1"), record, {}));
  CHECK(is_superseded(create_settings("10"), record, {}));
}

}  // namespace penstock::testing
