#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "connectors/state/task_store.hpp"
#include "sync/destination.hpp"
#include "sync/load/load.hpp"
#include "sync/load/metadata_lock_monitor.hpp"
#include "sync/load/worker_pool.hpp"
#include "sync/runtime/pause_gate.hpp"

namespace penstock {

// An error of a load, unless its cause is DDL before `binlog_end`, which cancels the load when it is
// replayed.
struct load_failure {
  load_id load{};
  std::vector<object_id> objects;
  error_info error;
  binlog_coordinate binlog_end;
  std::chrono::steady_clock::duration duration{};  // since the load was started or resumed
};

// What workers have reported since the last call of take_events.
struct load_events {
  std::vector<std::shared_ptr<load>> copied;
  std::vector<std::shared_ptr<load>> finished;  // only their backlogs remain to be drained
  std::vector<load_id> interrupted;             // they must be stopped and started again
};

// Runs loads on a worker pool, through the steps that load.hpp describes. It never changes the catalog. Thread-safe.
class load_scheduler {
 public:
  // `on_event` is called, from any thread, when there are events or failures to handle.
  load_scheduler(task_context& task, const destination& output, const postgres::endpoint& database, error_group& errors,
                 std::function<void()> on_event);

  void set_worker_count(std::size_t worker_count) { pool_.resize(worker_count); }
  // While paused no job starts, and copies block before their next row.
  void set_paused(bool is_paused) { gate_.set_paused(is_paused); }
  // `position` is committed on the target.
  void set_committed_position(binlog_coordinate position);

  void start_loads(std::vector<state::load_record> records, const std::shared_ptr<const routing_table>& routes,
                   const catalog& tables);
  // Returns when no worker runs a job of the load. Its stored progress is not affected.
  void stop_load(load_id id);
  // Stops the loads that can resume from their stored progress, which are all but the copies from a snapshot.
  void stop_resumable_loads();
  [[nodiscard]] bool has_load(load_id id);

  load_events take_events(std::size_t max_finished_count);
  // Completing loads costs time in proportion to the catalog's size, so finished ones are collected for that long.
  // Without a binlog they are collected until all have finished.
  [[nodiscard]] bool has_finished_loads();
  [[nodiscard]] std::vector<load_failure> list_failures();
  [[nodiscard]] std::vector<state::copy_progress> list_copy_progress();

 private:
  using load_ptr = std::shared_ptr<load>;
  using job_function = std::function<void(apply_session&, load_writer&)>;
  // The first worker waits until earlier commits are visible, on behalf of all loads that started together.
  struct visibility_barrier {
    std::mutex mutex;
    bool is_passed = false;
  };
  using barrier_ptr = std::shared_ptr<visibility_barrier>;
  // In order of priority: work in progress is completed before another table is started.
  enum class job_kind : std::uint8_t { copy, finish, index, start_group };

  void add_job(const load_ptr& active, job_kind kind, job_function job, std::int64_t order = 0);
  void report_failure(load& failed, const user_error& error);
  void handle_lock_conflict(const metadata_lock_monitor::table_read& read);
  [[nodiscard]] bool is_copying();

  // group_copy.cpp
  void schedule_group(const load_ptr& active, snapshot_group& group, const barrier_ptr& barrier);
  void start_group(apply_session& session, load_writer& writer, const load_ptr& active, snapshot_group& group,
                   const barrier_ptr& barrier);
  // `reader` holds the group's snapshot, or is null if the group has none.
  void add_copy_worker(const load_ptr& active, snapshot_group& group, const std::shared_ptr<mysql::session>& reader);
  void copy_group(apply_session& session, load_writer& writer, mysql::session& reader, const load_ptr& active,
                  snapshot_group& group);
  void end_copy_worker(apply_session& session, load_writer& writer, const load_ptr& active, snapshot_group& group);

  void schedule_indexes(const load_ptr& active, const load_writer& writer);
  void end_index_job(const load_ptr& active);

  task_context& task_;
  const destination& destination_;
  std::function<void()> on_event_;
  std::stop_token stop_;
  pause_gate gate_;

  // Without a binlog, all tables are read from one snapshot.
  std::mutex shared_snapshot_mutex_;
  std::unique_ptr<mysql::session> shared_snapshot_;
  std::map<source_name, metadata_lock_monitor::registration> shared_snapshot_reads_;

  std::mutex mutex_;  // guards the members down to last_completion_time_
  std::map<load_id, load_ptr> loads_;
  std::set<load_id> copying_loads_;
  std::multimap<binlog_coordinate, load_ptr> loads_by_high_watermark_;
  load_events events_;
  std::vector<load_failure> failures_;
  binlog_coordinate committed_position_;
  std::chrono::microseconds completion_interval_{};
  std::chrono::steady_clock::time_point last_completion_time_;

  metadata_lock_monitor lock_monitor_;
  worker_pool pool_;  // last, so that its threads end first
};

}  // namespace penstock
