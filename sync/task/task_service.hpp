#pragma once

#include "sync/destinations/postgres/finalizer.hpp"
#include "sync/precheck/check_report.hpp"
#include "sync/task/change_risks.hpp"
#include "sync/task/modifications.hpp"
#include "sync/task/stored_reports.hpp"
#include "sync/task/task_status.hpp"
#include "sync/verify/verification.hpp"

namespace penstock {

// A command that needs confirmation and has neither member set throws confirmation_required_error.
struct confirmation {
  bool is_given = false;                                    // --yes; a prompt cannot confirm change_risks
  std::function<bool(const std::string& question)> prompt;  // returns whether the user agrees
};

// When a recorded request takes effect.
enum class effective_time : std::uint8_t { immediately, after_resume, at_next_run };

struct task_plan {
  task_preview preview;
  change_risks risks;
};

struct run_request {
  bool has_task_file = true;  // two URLs cannot modify a stored task
  bool is_confirmed = false;
  bool stops_when_caught_up = false;
};

struct cutover_request {
  confirmation consent;
  bool is_forced = false;              // proceeds although the source is being written
  std::function<void()> on_confirmed;  // optional; called before any server is contacted
};

// The result of a migration or a cutover.
struct completion_report {
  task_status status;
  finalization_report finalization;
  double elapsed_seconds = 0;
};

struct apply_request {
  confirmation consent;
  std::function<void(const task_plan&)> on_plan;  // optional; called before confirmation
};

struct apply_result {
  bool has_changes = false;
  std::optional<state::modification> modification;  // empty if the task has not started
  effective_time takes_effect = effective_time::immediately;
};

struct modification_request {
  std::optional<std::uint64_t> id;  // empty for the latest
  modification_action action = modification_action::cancel;
};

struct reload_result {
  std::vector<std::string> tables;
  effective_time takes_effect = effective_time::immediately;
};

struct verify_request {
  bool repairs = false;
};

struct verify_result {
  verification report;
  bool is_cut_over = false;  // so a repair is rejected
};

struct reset_request {
  confirmation consent;
  bool drops_objects = false;
};

struct reset_result {
  bool was_stored = false;
  std::size_t dropped_table_count = 0;
};

// The commands on one task, for every front end. Uses neither the terminal nor signals, and reports only through
// results, exceptions (schema/errors.hpp) and the log. For one thread at a time, except for the metrics.
class task_service {
 public:
  // Connects on first use. After a request on `stop`, members throw interrupted_error or transient_error.
  explicit task_service(task_spec spec, std::stop_token stop = {}) : connections_(std::move(spec), std::move(stop)) {}

  [[nodiscard]] const std::string& get_task_name() const { return connections_.spec.name; }
  [[nodiscard]] const task_metrics& get_metrics() const { return metrics_; }

  // Required after a transient_error.
  void disconnect() { connections_.disconnect(); }

  // Reports a failure to connect as a failed item.
  check_report check_task();
  task_plan plan_task();
  task_status get_status(std::size_t max_event_count = 0);
  std::optional<state::stored_report> get_report(report_kind kind);
  // Throws user_error if the task fails or `timeout` expires.
  void wait_until_caught_up(std::optional<std::chrono::duration<double>> timeout);

  completion_report migrate_task(const run_request& request);
  // Returns normally after a stop request. Migrates a task without the incremental phase, and returns that result.
  std::optional<completion_report> sync_task(const run_request& request);
  completion_report cut_over_task(const cutover_request& request);

  // Returns when no runner writes any more.
  void pause_task();
  effective_time resume_task();
  reload_result reload_tables(const std::vector<std::string>& patterns);
  verify_result verify_task(const verify_request& request);
  reset_result reset_task(const reset_request& request);

  apply_result apply_settings(const apply_request& request);
  // Oldest first.
  std::vector<state::modification> list_modifications();
  // Throws usage_error if there is none with this `id`.
  state::modification get_modification(std::uint64_t id);
  state::modification control_modification(const modification_request& request);

 private:
  using clock = std::chrono::steady_clock;

  void resolve_settings(const run_request& request);
  completion_report migrate_with_resolved_settings(const run_request& request);
  completion_report finalize(clock::time_point start_time);
  effective_time get_effective_time();

  task_metrics metrics_;
  task_connections connections_;
};

}  // namespace penstock
