#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "sync/destination.hpp"
#include "sync/runtime/apply_session.hpp"
#include "sync/runtime/error_group.hpp"

namespace penstock {

// The end of a source transaction.
struct commit_point {
  state::checkpoint reached;
  std::int64_t source_unix_microseconds = 0;  // its commit time; 0 if the source has nothing newer
};

// A bounded queue of encoded changes, and the writer thread that passes them to the destination. The thread takes all
// complete transactions that are queued, and commits them with the checkpoint. A larger transaction arrives in parts,
// which share one target transaction. Members are for one producer thread, and throw interrupted_error after a stop.
class batch_queue {
 public:
  batch_queue(task_context& task, apply_session& session, destination& output, error_group& errors,
              std::function<void(binlog_coordinate)> on_commit);
  batch_queue(const batch_queue&) = delete;
  batch_queue& operator=(const batch_queue&) = delete;
  ~batch_queue();

  // Blocks while the queue is full. If `end` is null, the changes are part of a transaction that continues.
  // `routes` may differ from the previous call's only after acquire_session.
  void enqueue_changes(std::string_view changes, const commit_point* end,
                       const std::shared_ptr<const routing_table>& routes);

  // Waits until all queued changes are written. While the caller holds the lock, it may use the session.
  [[nodiscard]] std::unique_lock<std::mutex> acquire_session();
  // Both require that lock.
  void commit(const commit_point& end);
  void add_drift(std::uint64_t row_count) { drift_ += row_count; }

 private:
  struct batch {
    byte_buffer changes;
    std::optional<commit_point> end;
    std::shared_ptr<const routing_table> routes;

    [[nodiscard]] bool is_empty() const { return changes.empty() && !end; }
  };

  void run_writer();
  // Returns false if nothing is queued within a second.
  bool dequeue_batch(batch& dequeued);
  void write_batch(const batch& dequeued);
  // Throws batch_rejected_error if deferring `tables` would let the others continue.
  [[noreturn]] void throw_rejection(const user_error& error, const std::set<object_id>& tables,
                                    const routing_table& routes) const;

  task_context& task_;
  apply_session& session_;
  destination& destination_;
  error_group& errors_;
  std::function<void(binlog_coordinate)> on_commit_;

  std::mutex queue_mutex_;
  std::condition_variable_any batch_enqueued_;
  std::condition_variable_any batch_dequeued_;
  batch queued_;
  bool is_writing_ = false;
  bool is_session_requested_ = false;

  std::mutex session_mutex_;  // guards the session and what follows
  binlog_coordinate committed_position_;
  std::uint64_t drift_ = 0;
  std::jthread thread_;
};

}  // namespace penstock
