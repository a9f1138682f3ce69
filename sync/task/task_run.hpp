#pragma once

#include <deque>
#include <thread>

#include "sync/pipeline/pipeline.hpp"
#include "sync/task/modifications.hpp"
#include "sync/task/task_supervisor.hpp"

namespace penstock {

// State that the supervisor keeps across the task_run objects of one command.
struct retry_state {
  const run_options& options;
  task_metrics& metrics;
  bool follows_binlog = false;
  std::shared_ptr<const source_schema_snapshot> source_schema;  // from the precheck; valid for the first run only
  recovery_hints hints;
  binlog_coordinate stop_position;  // not used by run_mode::follow
  std::string stop_position_server;
  bool was_cutover_requested = false;  // before this command started, so that cutover may have been abandoned
  bool has_streamed = false;
  bool has_logged_streaming = false;
};

// Acquires the task's advisory locks, and runs its pipelines from their checkpoints until the run mode's goal is
// reached, one of them fails, or they must restart.
class task_run {
 public:
  enum class outcome : std::uint8_t { done, restart };

  task_run(task_connections& connections, retry_state& shared_state)
      : connections_(connections), retry_state_(shared_state) {}
  task_run(const task_run&) = delete;
  task_run& operator=(const task_run&) = delete;
  ~task_run();

  // Throws the first error of any thread.
  outcome run();

 private:
  // Waits as a standby while another runner holds the lock. Returns null if this runner is no longer needed.
  std::unique_ptr<postgres::session> acquire_database_lock(const std::string& database);
  bool should_release_task(const state::task_record& record);
  void start_pipelines(std::unique_ptr<postgres::session> state_session);
  void publish_desired_state(const state::task_record& record);
  // The minimum of each member over all pipelines.
  pipeline_progress get_slowest_progress();
  void record_start(const pipeline_progress& slowest);
  // Polls the task record, and acts on it. Returns nothing while the run continues.
  std::optional<outcome> supervise();
  void begin_finalization();

  task_connections& connections_;
  retry_state& retry_state_;
  state::task_record record_;
  std::chrono::nanoseconds round_trip_{};                            // to the target
  std::optional<std::chrono::steady_clock::time_point> pause_time_;  // if the task was paused during this run
  bool has_recorded_start_ = false;
  bool was_caught_up_ = false;
  std::chrono::steady_clock::time_point lock_check_time_ = std::chrono::steady_clock::now();

  std::mutex mutex_;
  std::condition_variable_any progress_condition_;
  bool has_progress_update_ = false;
  std::atomic<bool> needs_progress_updates_ = true;

  error_group errors_{connections_.stop};
  std::optional<task_context> context_;
  std::deque<pipeline> pipelines_;
  std::vector<std::jthread> threads_;
};

}  // namespace penstock
