#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "connectors/mysql/binlog/transaction_reader.hpp"
#include "connectors/mysql/binlog/xa_buffer.hpp"
#include "sync/capture/change_extractor.hpp"
#include "sync/capture/savepoint_stack.hpp"
#include "sync/pipeline/batch_queue.hpp"

namespace penstock {

class catalog_coordinator;

// Converts binlog transactions to changes, and enqueues them with the checkpoint that follows them.
//
// An XA transaction is applied at its commit. Until then its events are cached, and the checkpoint lists its position
// so that they can be read again after a restart.
class binlog_processor {
 public:
  // `on_barrier` is called before each barrier's writes can commit.
  binlog_processor(task_context& task, mysql::session& source, const destination& output, batch_queue& queue,
                   state::checkpoint start, const std::set<rolled_back_event_range>& rolled_back_ranges,
                   std::function<void()> on_barrier, std::stop_token stop);

  // Processes raw events from binlog_prefetcher. Events that affect the catalog go to `coordinator`, and `on_boundary`
  // is called between transactions. Throws binlog_unavailable_error for a corrupt or unknown event, and
  // rollback_after_flush_error if the source rolled back changes that are already enqueued.
  void process_events(std::string_view events, catalog_coordinator& coordinator,
                      const std::function<void()>& on_boundary);

  // Waits until all changes are written, then runs `callback`, which returns the routes to use from here on.
  // Between transactions its writes are committed immediately; inside a transaction they commit with it.
  void run_at_barrier(const std::function<std::shared_ptr<const routing_table>()>& callback);
  // Commits the writes so far. Only valid inside a `run_at_barrier` callback, between transactions.
  void commit_now() { queue_.commit(update_commit_point()); }

  [[nodiscard]] bool is_between_transactions() const { return !reader_.is_in_group(); }
  [[nodiscard]] binlog_coordinate get_coordinate() const { return reader_.get_coordinate(); }
  [[nodiscard]] std::string format_position() const { return reader_.get_position().to_text(); }

 private:
  void dispatch_event(const mysql::raw_event& raw, const mysql::transaction_event& event, std::string_view upcoming);
  void apply_event(const mysql::transaction_event& event, std::string_view upcoming, const position& start);
  void handle_rows_event(const mysql::event::rows& rows, std::string_view upcoming);
  void roll_back_to(transaction_offset offset);
  void discard_group();
  void end_group(const mysql::event::group_end& end);
  void reset_group();
  [[nodiscard]] bool is_rolled_back(std::uint64_t rows_event_number) const;
  [[nodiscard]] bool is_group_ignored() const;

  void prepare_xa();
  void apply_open_xa();
  void complete_xa(const std::string& xid, bool is_commit);
  void replay_xa(const std::optional<byte_buffer>& cached_events, const position& start);

  const commit_point& update_commit_point();
  void flush_committed_changes();
  void flush_all_changes();

  task_context& task_;
  batch_queue& queue_;
  change_extractor extractor_;
  const std::set<rolled_back_event_range>& rolled_back_ranges_;
  std::function<void()> on_barrier_;
  catalog_coordinator* coordinator_ = nullptr;  // during process_events
  std::stop_token stop_;
  std::shared_ptr<const routing_table> routes_;

  mysql::transaction_reader reader_;
  mysql::xa_buffer xa_buffer_;
  commit_point commit_point_;  // its position is current only after update_commit_point()
  bool has_unflushed_position_ = false;
  byte_buffer changes_;
  std::size_t committed_bytes_ = 0;  // the rest of changes_ belongs to the open group

  // State of the open group.
  std::uint64_t rows_event_count_ = 0;
  std::uint64_t flushed_bytes_ = 0;
  bool has_reached_writer_ = false;  // its changes were flushed, or it ran a barrier
  savepoint_stack savepoints_;
};

}  // namespace penstock
