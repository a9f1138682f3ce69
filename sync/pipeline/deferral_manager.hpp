#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "schema/catalog/deferral_planner.hpp"
#include "schema/catalog/table_planner.hpp"
#include "sync/load/worker_pool.hpp"
#include "sync/pipeline/deferral_replay.hpp"
#include "sync/pipeline/pipeline_components.hpp"

namespace penstock {

// The target has rejected an operation.
struct operation_error : user_error {
  using user_error::user_error;
};

// What happens to an operation that the target rejects. One that is slow or waits for a lock is always deferred.
enum class rejection_policy : std::uint8_t { fail, defer };

// Executes operations, or defers them, and replays the deferrals (see deferral_planner.hpp) on its own workers,
// retrying until the target accepts them. For the catalog coordinator's thread.
class deferral_manager {
 public:
  deferral_manager(pipeline_components components, catalog_editor& editor);

  // These five only at a barrier.

  void apply_operations(std::vector<target_operation> operations, rejection_policy policy);
  load_id defer_relations(const std::set<target_name>& names);
  // Call at the end of each edit: stores the entries that the following row changes are encoded for.
  void save_snapshots();
  // Calls `plan`, a reload request or a modification, and deletes the blocked deferrals that it makes unnecessary.
  void discard_abandoned(table_planner& tables, const std::function<void()>& plan);
  // Ends the deferrals whose backlogs are short, and starts the attempts that are due. Throws the error of a failed
  // attempt if the task does not isolate failures.
  void advance_deferrals();

  // No deferral ends until the binlog has been read past `checkpoint`, after which a rejected batch follows.
  void hold_until_after(binlog_coordinate checkpoint) { held_checkpoint_ = checkpoint; }

  // Call once that edit has committed.
  void launch_attempts();
  // Whether advance_deferrals has something to do.
  [[nodiscard]] bool has_work();
  void stop_attempts();

 private:
  using clock = std::chrono::steady_clock;
  enum class attempt_status : std::uint8_t { idle, running, caught_up, failed };

  struct deferral_runtime {
    std::optional<deferred_edit> saved_snapshot;
    std::stop_source stop;
    int failure_count = 0;
    bool is_blocked = false;
    std::string logged_error;
    // A running worker owns these.
    clock::time_point next_attempt_time;
    deferral_attempt attempt;
    error_info error;
    std::atomic<attempt_status> status = attempt_status::idle;
  };

  [[nodiscard]] bool is_held() const;
  void merge_backlogs();
  void defer_operations(operation_group group);
  void start_attempt(const deferral& deferred, deferral_runtime& runtime);
  void run_attempt(apply_session& session, deferral_runtime& runtime, const std::set<target_name>& names,
                   const std::string& subject) const;
  void stop_attempt(load_id load);
  bool try_drain(deferral_runtime& runtime);
  void handle_failure(const deferral& deferred, deferral_runtime& runtime);
  [[nodiscard]] std::vector<const source_table_entry*> list_sources(const deferral& deferred) const;

  pipeline_components parts_;
  catalog_editor& editor_;
  std::optional<binlog_coordinate> held_checkpoint_;
  std::map<load_id, deferral_runtime> runtimes_;
  std::vector<worker_pool::job> queued_attempts_;
  worker_pool pool_;  // last, so that its threads end first
};

// How long to wait after a failed attempt, so that retries take at most a sixth of the time, within 1 s and 5 min.
std::chrono::steady_clock::duration get_retry_delay(std::chrono::steady_clock::duration attempt_duration);

// If the backlog of blocked `tables` exceeds 10 GiB, stops collecting their changes and plans their reload. Throws
// user_error for a table with deletes disabled, which would lose rows.
void limit_backlog(catalog_editor& editor, postgres::session& session, load_id load,
                   const std::vector<object_id>& tables, const error_info& cause);

}  // namespace penstock
