#include "sync/task/task_service.hpp"

#include <spdlog/spdlog.h>

#include "sync/task/cutover.hpp"
#include "sync/task/finalization.hpp"
#include "sync/task/reset.hpp"
#include "sync/task/settings_history.hpp"
#include "sync/task/task_commands.hpp"
#include "sync/task/task_lifecycle.hpp"
#include "sync/task/task_supervisor.hpp"
#include "sync/task/verify_and_repair.hpp"

namespace penstock {
namespace {

void require_confirmation(const confirmation& consent, const std::string& question) {
  if (consent.is_given) return;
  if (!consent.prompt) throw confirmation_required_error(question + " Cannot prompt for confirmation; pass --yes");
  if (!consent.prompt(question)) throw precondition_error("not confirmed; nothing was changed");
}

double get_elapsed_seconds(std::chrono::steady_clock::time_point start_time) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time).count();
}

void start_runner(task_connections& connections, run_mode mode, const run_request& request, task_metrics& metrics) {
  const task_spec& spec = connections.spec;
  spdlog::info("task {}: {} to {}", spec.name, spec.source.to_display_text(), spec.target.to_display_text());
  run_task(connections,
           {.mode = mode,
            .settings = request.has_task_file ? settings_policy::modify : settings_policy::require_equal,
            .is_confirmed = request.is_confirmed},
           metrics);
}

precheck_result run_full_precheck(task_connections& connections) {
  return run_precheck(connections, {.needs_binlog = connections.spec.definition.has(phase::incremental)});
}

}  // namespace

check_report task_service::check_task() {
  check_report report;
  const auto run_check = [&](const std::string& item, const auto& check) {
    try {
      check();
    } catch (const std::runtime_error& error) {
      report.add(item, check_status::fail, error.what());
    }
  };
  run_check("source", [&] { connections_.get_server_info(); });
  run_check("target", [&] { connections_.get_store(); });
  if (report.has_failed()) return report;
  const precheck_result precheck = run_full_precheck(connections_);
  report = precheck.report;
  run_check("task", [&] {
    if (const auto record = connections_.get_store().find()) check_same_source(connections_, *record);
  });
  if (precheck.preview) {
    run_check("confirmation", [&] { find_change_risks(connections_, *precheck.preview).require_none(); });
  }
  save_precheck_report(connections_.get_store(), report);
  return report;
}

task_plan task_service::plan_task() {
  const auto record = connections_.get_store().find();
  if (record && has_started(connections_, *record)) check_same_source(connections_, *record);
  task_plan plan{.preview = preview_task(connections_, false)};
  plan.risks = find_change_risks(connections_, plan.preview);
  if (record && has_superseded_settings(connections_, *record)) {
    plan.preview.warnings.emplace_back(
        "the task file equals an earlier definition of the task; only apply makes these changes, and sync and migrate "
        "use the stored definition");
  }
  return plan;
}

task_status task_service::get_status(std::size_t max_event_count) { return read_status(connections_, max_event_count); }

std::optional<state::stored_report> task_service::get_report(report_kind kind) {
  return read_report(connections_.get_store(), kind);
}

void task_service::wait_until_caught_up(std::optional<std::chrono::duration<double>> timeout) {
  wait_for_task(connections_, timeout);
}

// The run mode depends on `phases`, so superseded settings are replaced before it is chosen.
void task_service::resolve_settings(const run_request& request) {
  const auto record = connections_.get_store().find();
  if (request.has_task_file && record && !lifecycle::has_ended(*record))
    replace_superseded_settings(connections_, *record);
}

completion_report task_service::migrate_task(const run_request& request) {
  resolve_settings(request);
  return migrate_with_resolved_settings(request);
}

completion_report task_service::migrate_with_resolved_settings(const run_request& request) {
  const auto start_time = clock::now();
  const task_definition& definition = connections_.spec.definition;
  if (!definition.has(phase::schema) && !definition.has(phase::copy)) {
    throw usage_error(
        {.message = "migrate needs schema or copy in `phases`", .hint = "run sync for incremental replication"});
  }
  const auto record = connections_.get_store().find();
  if (!record || record->outcome != state::task_outcome::finalizing)
    start_runner(connections_, run_mode::migrate, request, metrics_);
  return finalize(start_time);
}

std::optional<completion_report> task_service::sync_task(const run_request& request) {
  const auto start_time = clock::now();
  try {
    resolve_settings(request);
    if (!connections_.spec.definition.has(phase::incremental)) return migrate_with_resolved_settings(request);
    start_runner(connections_, request.stops_when_caught_up ? run_mode::catch_up : run_mode::follow, request, metrics_);
    if (request.stops_when_caught_up) spdlog::info("caught up in {:.1f} s", get_elapsed_seconds(start_time));
  } catch (const std::exception&) {
    // An interrupted migration is incomplete, which its caller must learn.
    if (!connections_.stop.stop_requested() || !connections_.spec.definition.has(phase::incremental)) throw;
    spdlog::info("stopped; the next sync resumes from the checkpoint");
  }
  return std::nullopt;
}

completion_report task_service::cut_over_task(const cutover_request& request) {
  require_confirmation(
      request.consent,
      fmt::format("End the replication of task {} permanently, and finalize its target?", get_task_name()));
  if (request.on_confirmed) request.on_confirmed();
  const auto start_time = clock::now();
  end_replication(connections_, metrics_, request.is_forced);
  return finalize(start_time);
}

completion_report task_service::finalize(clock::time_point start_time) {
  finalization_report finalization = finalize_task(connections_, [&] {
    spdlog::info("the target is ready for the application, after {:.2f} s; validating its constraints",
                 get_elapsed_seconds(start_time));
  });
  return {get_status(), std::move(finalization), get_elapsed_seconds(start_time)};
}

effective_time task_service::get_effective_time() {
  if (connections_.read_task_record().paused) return effective_time::after_resume;
  return connections_.get_store().has_runner() ? effective_time::immediately : effective_time::at_next_run;
}

void task_service::pause_task() { set_paused(connections_, true); }

effective_time task_service::resume_task() {
  set_paused(connections_, false);
  return get_effective_time();
}

reload_result task_service::reload_tables(const std::vector<std::string>& patterns) {
  return {request_reload(connections_, patterns), get_effective_time()};
}

verify_result task_service::verify_task(const verify_request& request) {
  verification report = penstock::verify_task(connections_);
  if (!report.equal && request.repairs) report = repair_task(connections_, report);
  const state::task_record record = connections_.read_task_record();
  if (!report.equal && !lifecycle::has_ended(record) && get_effective_time() != effective_time::immediately)
    spdlog::warn("no runner is applying changes, so source changes after the checkpoint count as differences");
  save_verification_report(connections_.get_store(), report);
  return {std::move(report), lifecycle::is_cut_over(record)};
}

reset_result task_service::reset_task(const reset_request& request) {
  if (!connections_.get_store().find()) return {};
  if (request.drops_objects && !request.consent.is_given) require_no_protected_tables(connections_);
  require_confirmation(request.consent, fmt::format("Delete the state of task {}, and {} its tables?", get_task_name(),
                                                    request.drops_objects ? "DROP" : "keep"));
  return {.was_stored = true, .dropped_table_count = penstock::reset_task(connections_, request.drops_objects)};
}

apply_result task_service::apply_settings(const apply_request& request) {
  const auto record = connections_.get_store().find();
  if (record) lifecycle::require_open(*record, get_task_name());
  if (record && !differs_from_stored(connections_, *record)) return {};
  precheck_result precheck = run_full_precheck(connections_);
  precheck.require_pass();
  task_plan plan{.preview = std::move(precheck.preview).value()};
  if (record) check_modifiable(connections_, *record, plan.preview, modification_origin::apply_command);
  plan.risks = find_change_risks(connections_, plan.preview);
  if (request.on_plan) request.on_plan(plan);
  if (!request.consent.is_given) plan.risks.require_none();
  require_confirmation(request.consent, "Apply these changes?");
  auto modification = record_modification(connections_, plan.preview, modification_origin::apply_command);
  save_precheck_report(connections_.get_store(), precheck.report);
  return {.has_changes = true, .modification = std::move(modification), .takes_effect = get_effective_time()};
}

std::vector<state::modification> task_service::list_modifications() {
  return connections_.get_store().read_modifications();
}

state::modification task_service::get_modification(std::uint64_t id) {
  const std::vector<state::modification> history = list_modifications();
  const auto found = std::ranges::find(history, id, &state::modification::id);
  if (found != history.end()) return *found;
  throw usage_error(
      {.message = fmt::format("the task has no modification {}", id), .hint = "history lists the modifications"});
}

state::modification task_service::control_modification(const modification_request& request) {
  return apply_modification_action(connections_, request.id, request.action);
}

}  // namespace penstock
