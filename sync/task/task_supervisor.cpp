#include "sync/task/task_supervisor.hpp"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include "connectors/mysql/binlog/dump.hpp"
#include "sync/task/change_risks.hpp"
#include "sync/task/settings_history.hpp"
#include "sync/task/stored_reports.hpp"
#include "sync/task/task_lifecycle.hpp"
#include "sync/task/task_run.hpp"
#include "sync/task/task_status.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds initial_retry_delay = 50ms;
constexpr std::chrono::milliseconds max_retry_delay = 5s;
// run_mode::follow retries without this limit.
constexpr auto max_outage_duration = 10min;

class task_supervisor {
 public:
  task_supervisor(task_connections& connections, const run_options& options, task_metrics& metrics)
      : connections_(connections), options_(options), retry_state_{options, metrics} {}

  void prepare() {
    // The first connection is not retried: a wrong address is more likely than an outage.
    std::ignore = connections_.get_store().find();
    connections_.get_server_info();
    while (true) {
      try {
        return check_and_store_task();
      } catch (const transient_error& error) {
        if (connections_.stop.stop_requested()) throw interrupted_error();
        wait_before_retry(error);
      }
    }
  }

  void run() {
    while (true) {
      try {
        if (task_run(connections_, retry_state_).run() == task_run::outcome::done) return;
      } catch (...) {
        if (connections_.stop.stop_requested()) throw interrupted_error();
        handle_current_exception();
      }
      retry_state_.source_schema.reset();
    }
  }

 private:
  void check_stored_task(const state::task_record& record) {
    lifecycle::require_open(record, connections_.spec.name);
    if (options_.mode == run_mode::migrate) lifecycle::require_not_paused(record);
    if (options_.settings == settings_policy::modify) replace_superseded_settings(connections_, record);
    if (options_.settings != settings_policy::require_equal || !differs_from_stored(connections_, record)) return;
    check_same_source(connections_, record);
    throw precondition_error({.code = error_code::needs_task_file,
                              .message = fmt::format("task {} is stored with other settings", connections_.spec.name),
                              .hint = "run it from its task file"});
  }

  void check_and_store_task() {
    const auto record = connections_.get_store().find();
    if (record) check_stored_task(*record);
    const bool is_new = !record || !has_started(connections_, *record);
    if (!is_new) check_same_source(connections_, *record);
    const bool is_changed =
        !is_new && options_.settings == settings_policy::modify && differs_from_stored(connections_, *record);
    precheck_result precheck = run_precheck(
        connections_, {.needs_binlog = options_.mode != run_mode::migrate, .checks_tables = is_new || is_changed});
    precheck.require_pass();
    for (const check_result& item : precheck.report.items) {
      if (item.result == check_status::warn) spdlog::warn("{}: {}", item.item, item.message);
    }
    if (precheck.preview) {
      store_settings(*precheck.preview, is_changed);
      save_precheck_report(connections_.get_store(), precheck.report);
    }
    if (is_new)
      retry_state_.source_schema =
          std::make_shared<source_schema_snapshot>(std::move(precheck.preview.value().source_schema));
    retry_state_.follows_binlog = precheck.follows_binlog;
    retry_state_.was_cutover_requested = record && record->cutover_requested;
  }

  void store_settings(const task_preview& preview, bool is_changed) {
    const change_risks risks = find_change_risks(connections_, preview);
    if (!options_.is_confirmed) {
      risks.require_none();
      if (is_changed) require_no_deletions(preview);
    }
    for (const std::string& message : risks.list_messages()) spdlog::warn("confirmed by --yes: {}", message);
    if (const auto modification = record_modification(connections_, preview, modification_origin::runner_start))
      spdlog::info("the task file has changed; recorded as modification {}", modification->id);
  }

  // Must be called in a catch block. Returns if the task can resume from its checkpoint; throws otherwise.
  void handle_current_exception() {
    recovery_hints& hints = retry_state_.hints;
    try {
      try {
        throw;
      } catch (const bigint_overflow_error& error) {
        if (!hints.widened_columns.emplace(error.table, to_lower(error.column)).second) fail_task(error.info);
      } catch (const index_entry_too_large_error& error) {
        if (!hints.uses_hashed_indexes.insert(error.table).second) fail_task(error.info);
      } catch (const rollback_after_flush_error& rollback) {
        if (!hints.rolled_back_events.insert(rollback.events).second)
          throw std::logic_error("rolled back events were applied twice");
      } catch (const batch_rejected_error& error) {
        if (!hints.rejected_batches.insert(error.batch).second) fail_task(error.info);
      } catch (const missing_pipeline_error& missing) {
        connections_.get_store().update([&](state::task_record& record) { record.databases.insert(missing.name); });
      } catch (const modification_failure& error) {
        if (!fail_modification(connections_.get_store(), error.info)) fail_task(error.info);
        connections_.get_store().append_event(state::create_event("error", "", error.info));
        if (options_.mode != run_mode::follow) throw;
      } catch (const mysql::binlog_unavailable_error& error) {
        handle_lost_position(error.info);
      } catch (const precondition_error& error) {
        // The task of another runner has not failed, and neither has one whose cutover was rejected.
        const bool has_other_runner = !retry_state_.has_streamed && connections_.get_store().has_runner();
        if (!has_other_runner && options_.mode != run_mode::cutover) record_failure(error.info);
        throw;
      } catch (const user_error& error) {
        record_failure(error.info);
        throw;
      } catch (const std::logic_error& error) {
        record_failure({.message = "internal error in penstock", .row_data = error.what()});
        throw;
      }
    } catch (const transient_error& error) {
      wait_before_retry(error);
    }
  }

  // Returns if a reload of all tables is already requested, which then starts from the end of the binlog.
  void handle_lost_position(error_info error) {
    const auto pipeline = connections_.get_store().read_pipeline_status();
    bool was_lost = false;
    const state::task_record record = connections_.get_store().update(
        [&](state::task_record& locked_record) { was_lost = std::exchange(locked_record.lost_position, true); });
    if (!was_lost && pipeline && state::has_full_reload_request(record, pipeline->last_reload)) return;
    error.hint += error.hint.empty() ? "" : "; ";
    error.hint +=
        "to reload every table and resume from the current binlog position, run reload with '*.*', then this command "
        "again";
    fail_task(error);
  }

  [[noreturn]] void fail_task(const error_info& error) {
    record_failure(error);
    throw user_error(error);
  }

  void record_failure(const error_info& error) {
    try {
      connections_.get_store().update([&](state::task_record& record) { lifecycle::record_failure(record, error); });
      connections_.get_store().append_event(state::create_event("error", "", error));
    } catch (const std::runtime_error& store_error) {
      spdlog::warn("cannot store the task's failure: {}", store_error.what());
    }
  }

  // Exponential backoff, which restarts after a run that outlasted max_retry_delay.
  void wait_before_retry(const transient_error& error) {
    if (std::exchange(retry_state_.has_streamed, false) && clock::now() - last_retry_time_ > max_retry_delay) {
      retry_delay_ = initial_retry_delay;
      outage_start_time_ = clock::now();
      logged_error_.clear();
    }
    if (options_.mode != run_mode::follow && clock::now() - outage_start_time_ > max_outage_duration)
      throw user_error(error.info);
    spdlog::warn("{}; retrying in {:g} s", error.what(), std::chrono::duration<double>(retry_delay_).count());
    ++retry_state_.metrics.retries;
    retry_state_.metrics.is_retrying = true;
    connections_.disconnect();
    try {
      connections_.get_store().update([&](state::task_record& record) { lifecycle::record_retry(record, error.info); });
      if (logged_error_ != error.info.message)
        connections_.get_store().append_event(state::create_event("error", "", error.info));
      logged_error_ = error.info.message;
    } catch (const std::runtime_error&) {
      connections_.disconnect();
    }
    try {
      connections_.get_store().acquire_retry_lock();
    } catch (const std::runtime_error&) {
      connections_.disconnect();
    }
    sleep_for(std::exchange(retry_delay_, std::min(retry_delay_ * 2, max_retry_delay)), connections_.stop);
    last_retry_time_ = clock::now();
  }

  task_connections& connections_;
  const run_options& options_;
  retry_state retry_state_;
  std::chrono::milliseconds retry_delay_ = initial_retry_delay;
  clock::time_point last_retry_time_;
  std::string logged_error_;  // the latest event of this outage
  clock::time_point outage_start_time_ = clock::now();
};

}  // namespace

void run_task(task_connections& connections, const run_options& options, task_metrics& metrics) {
  task_supervisor supervisor(connections, options, metrics);
  supervisor.prepare();
  malloc_trim(0);  // the precheck's dry run freed memory in an arena that other threads do not reuse
  supervisor.run();
}

}  // namespace penstock
