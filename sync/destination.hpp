#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "connectors/mysql/binlog/row_decoder.hpp"
#include "connectors/state/records.hpp"
#include "schema/catalog/catalog_edit.hpp"
#include "schema/catalog/catalog_lookups.hpp"
#include "schema/plan/routing_table.hpp"
#include "sync/capture/change_encoder.hpp"

// The boundary between a pipeline and the system that it writes to. Capture, loads and the catalog use only this.
namespace penstock {

namespace mysql {
class session;
}
class apply_session;
class table_planner;
struct load;
struct table_load;

// An index that a load builds after its copy.
struct load_index {
  const table_load* table = nullptr;
  const target_index* index = nullptr;
};

// Writes one load on one thread. Each step can be repeated after a crash.
class load_writer {
 public:
  virtual ~load_writer() = default;

  // These five write in the session's open transaction, which also records the progress of the load.
  virtual void begin_copy(const table_load& table) = 0;
  // With `holds_rows`, megabytes of rows are buffered before any is sent, so that the source is read without waiting.
  virtual void begin_chunk(const table_load& table, bool holds_rows) = 0;
  // Returns the size of the encoded row in bytes.
  virtual std::size_t write_row(std::span<const value> row) = 0;
  virtual void flush_rows() = 0;
  virtual void end_chunk() = 0;

  // The indexes that can be built before the backlog is replayed, each on any worker.
  [[nodiscard]] virtual std::vector<load_index> list_indexes() const = 0;
  virtual void build_index(load_index index, bool allows_parallel_build) = 0;
  // Call once replication has passed the high watermark. Leaves the tables complete, except for a short backlog.
  virtual void finish_load() = 0;
  // Applies the rest of the backlog in the session's open transaction. Returns the drift, in rows.
  virtual std::uint64_t drain_backlog() = 0;
};

struct write_timeouts {
  std::chrono::milliseconds lock;
  std::chrono::milliseconds statement;
};

// The target has rejected the changes of one table.
struct table_write_error : user_error {
  table_write_error(error_info details, object_id id) : user_error(std::move(details)), table(id) {}
  object_id table;
};

// One for each pipeline, and one for each worker that replays a deferral. Unless noted otherwise, members write in its
// session's open transaction, and may be called only by the thread that holds that session.
class destination {
 public:
  virtual ~destination() = default;

  // Applies encoded changes, and appends those of loading tables to their backlogs. Returns the drift, in rows.
  virtual std::uint64_t write_batch(std::string_view changes, const routing_table& routes) = 0;
  // The tables that encoded changes are for.
  [[nodiscard]] virtual std::set<object_id> list_changed_tables(std::string_view changes) const = 0;
  // Commits all writes since the last call, atomically with `checkpoint`.
  virtual void commit_checkpoint(const state::checkpoint& checkpoint, double lag_seconds, std::uint64_t new_drift) = 0;

  [[nodiscard]] virtual target_features read_features() = 0;
  [[nodiscard]] virtual catalog_lookups create_lookups() = 0;
  // Call before the lookups are used, and again after rows have been written in the same transaction.
  virtual void begin_catalog_edit() = 0;
  // Throws user_error if the target rejects an operation, possibly from a later call.
  virtual void apply_operations(std::span<const target_operation> operations) = 0;
  // Runs `writes` atomically. If the target rejects them, or a timeout expires, undoes them and returns the error.
  virtual std::optional<error_info> try_writes(const std::function<void()>& writes,
                                               std::optional<write_timeouts> timeouts) = 0;
  // For the rest of the transaction. A write that waits longer throws user_error with error_code::lock_timeout.
  virtual void set_lock_timeout(std::chrono::milliseconds timeout) = 0;
  // Names the sessions that have locked these relations.
  virtual std::string describe_lock_holders(const std::set<target_name>& relations) = 0;
  // Makes the views match the source's latest definitions. `apply_edit` executes what `tables` has planned so far.
  virtual void refresh_views(table_planner& tables, mysql::session& source,
                             const std::function<void()>& apply_edit) = 0;

  // Thread-safe.
  [[nodiscard]] virtual std::unique_ptr<change_encoder> create_change_encoder() const = 0;
  // Thread-safe. The writer uses `session`, and must not outlive it or `active_load`.
  [[nodiscard]] virtual std::unique_ptr<load_writer> open_load_writer(apply_session& session,
                                                                      load& active_load) const = 0;
};

}  // namespace penstock
