#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "connectors/state/load_store.hpp"
#include "schema/plan/routing_table.hpp"

// One procedure serves the initial load (snapshot), added tables, changed filters and reloads. Replication never waits
// for it. Each table of a load goes through these steps, which are stored as state::load_step:
//
//   waiting  From the start of the load, the table's row changes are appended to the load's backlog.
//   copying  Once everything logged before that start is visible, the rows are read in chunks by key range. Each chunk
//            commits with its own record, so it survives a crash. A table whose changes are not idempotent is read from
//            a consistent snapshot instead, and restarts after a crash.
//   copied   The high watermark is the snapshot's position, or the binlog's end after the last chunk. Indexes are
//            built. When replication has passed the high watermark, the backlog is replayed: from the snapshot's
//            position, or idempotently. Unique indexes other than the key can be built only after that.
//   merged   Only for a table that has rows or readers, and was therefore copied to a staging table: the difference is
//            applied in one transaction. The rest of the backlog goes to the real table.
//
// Finally the catalog coordinator drains the backlog and makes the tables streaming, in one transaction.
namespace penstock {

struct table_load {
  state::load_member record;
  std::shared_ptr<const table_plan> plan;
  std::optional<table_plan> staging_plan;
  bool is_preexisting = false;
  bool was_streaming = false;
  bool needs_consistent_snapshot = false;
  std::optional<mysql::range_splitter> splitter;
  std::uint64_t next_auto_increment = 0;
  std::atomic<std::int64_t> rows_remaining = 0;  // by the source's estimate
  std::atomic<std::uint64_t> rows_read = 0;      // since the load was started or resumed

  // The plan of the table that receives its rows in the current step.
  [[nodiscard]] const table_plan& get_write_plan() const {
    return staging_plan && record.step != state::load_step::merged ? *staging_plan : *plan;
  }
};

// Tables that are copied together: one table, or a cycle of cascading foreign keys, which shares one snapshot.
struct snapshot_group {
  std::vector<table_load*> tables;
  std::vector<snapshot_group*> children;  // their snapshots must not be older than this one
  std::atomic<std::size_t> pending_parent_count = 0;
  std::atomic<std::size_t> worker_count = 0;
  std::mutex splitter_mutex;
  binlog_coordinate snapshot_position;
};

struct load {
  load(state::load_record record, std::shared_ptr<const routing_table> current_routes, const catalog& current_catalog,
       bool follows_binlog);

  [[nodiscard]] binlog_coordinate get_high_watermark() const;
  [[nodiscard]] std::vector<object_id> list_objects() const;

  state::load_lease lease;
  std::shared_ptr<const routing_table> routes;
  std::deque<table_load> tables;
  std::deque<snapshot_group> groups;  // of the tables that are not copied yet

  std::uint64_t conflict_count = 0;  // overwritten rows that the tables held before the task
  std::chrono::steady_clock::time_point start_time = std::chrono::steady_clock::now();
  std::stop_source stop;
  std::atomic<std::size_t> pending_job_count = 0;  // of the current step
};

// The tables whose copy must restart when `record` resumes, because the snapshot that they depend on is gone.
std::set<object_id> find_interrupted_snapshots(const state::load_record& record, const routing_table& routes,
                                               const catalog& tables);

}  // namespace penstock
