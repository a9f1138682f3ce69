#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "sync/capture/binlog_prefetcher.hpp"
#include "sync/pipeline/binlog_processor.hpp"
#include "sync/pipeline/catalog_coordinator.hpp"

namespace penstock {

struct pipeline_progress {
  binlog_coordinate committed;
  std::uint64_t definition_number = 0;
  bool has_started = false;
  bool is_copied = false;      // no table is pending or being copied
  bool is_reconciled = false;  // every table is streaming, under the desired definition and after all reloads
  bool is_paused = false;      // it writes no rows
};

struct pipeline_setup {
  std::unique_ptr<postgres::session> state_session;  // in the target database; holds the task's advisory lock
  destination_factory open_destination;
  startup_hints hints;
};

// Replicates a task into one target database. It owns these threads: the binlog prefetcher, the caller of `run`, which
// processes events and alone changes the catalog, the batch writer, and the load workers.
// After any failure it cannot be used again: a new pipeline resumes from the checkpoint.
class pipeline {
 public:
  // `on_progress` is called from any thread.
  pipeline(task_context& task, pipeline_setup setup, const recovery_hints& hints, error_group& errors,
           std::function<void()> on_progress);

  // Returns only by an exception, which is interrupted_error after a stop request.
  void run();

  // Both are thread-safe. Set the desired state before `run`.
  void set_desired_state(const state::task_record& desired_state, std::size_t worker_count);
  [[nodiscard]] pipeline_progress get_progress();
  [[nodiscard]] std::vector<state::copy_progress> list_copy_progress() { return scheduler_.list_copy_progress(); }

 private:
  std::shared_ptr<const state::task_record> get_desired_state();
  void notify_pending_work();
  // Between source transactions. Blocks while the task is paused.
  void process_pending_work();
  void publish_progress(const state::task_record& reconciled_state);

  task_context& task_;
  const recovery_hints& recovery_hints_;
  error_group& errors_;
  std::function<void()> on_progress_;
  std::function<void()> on_worker_event_ = [this] { notify_pending_work(); };
  destination_factory open_destination_;
  startup_hints startup_hints_;
  postgres::endpoint database_;
  apply_session session_;
  std::unique_ptr<mysql::session> source_;
  std::unique_ptr<destination> destination_;
  std::int64_t reported_table_count_ = 0;
  std::int64_t reported_streaming_count_ = 0;

  std::atomic<bool> has_pending_work_ = true;
  std::mutex mutex_;  // guards desired_state_ and progress_
  std::condition_variable_any work_notified_;
  std::shared_ptr<const state::task_record> desired_state_;
  pipeline_progress progress_;

  binlog_prefetcher prefetcher_;
  load_scheduler scheduler_;
  std::optional<catalog_coordinator> coordinator_;
  std::optional<binlog_processor> processor_;
  batch_queue queue_;  // last, so that its thread ends first
};

}  // namespace penstock
