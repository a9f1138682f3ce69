#pragma once

#include <atomic>
#include <cstdint>
#include <set>
#include <string>

#include "connectors/mysql/server_info.hpp"
#include "connectors/postgres/endpoint.hpp"
#include "schema/catalog/schema_hints.hpp"
#include "schema/errors.hpp"
#include "schema/rules/definition.hpp"
#include "sync/runtime/rate_limiter.hpp"
#include "sync/runtime/task_metrics.hpp"

namespace penstock {

// The parsed task file or command line.
struct task_spec {
  std::string name;
  mysql::endpoint source;
  postgres::endpoint target;
  task_definition definition;
  task_tuning tuning;
};

// The state shared by the threads of one run of a task. It outlives them.
struct task_context {
  const task_spec& spec;
  const mysql::server_info& source;
  bool follows_binlog;
  std::int64_t pinned_unix_seconds;  // NOW(), for filters
  task_metrics& metrics;
  rate_limiter limiter;
  std::atomic<bool> stop_at_unfit_values;
  bool isolates_failures = false;  // a table that the target rejects is blocked and retried, and the task continues

  [[nodiscard]] std::unique_ptr<mysql::session> connect_source(
      const std::stop_token& stop, std::chrono::seconds read_timeout = mysql::default_read_timeout) const {
    auto session = std::make_unique<mysql::session>(spec.source, stop, read_timeout);
    session->query("SET timestamp = " + std::to_string(pinned_unix_seconds));
    return session;
  }
};

// A value is too long for an index of `table`, whose indexes must hold hashes instead.
struct index_entry_too_large_error : user_error {
  index_entry_too_large_error(error_info details, target_name indexed_table)
      : user_error(std::move(details)), table(std::move(indexed_table)) {}
  target_name table;
};

// The events of a transaction, indexed from its start, that a later ROLLBACK or ROLLBACK TO in it reverts.
struct rolled_back_event_range {
  binlog_coordinate transaction;
  std::uint64_t first = 0;
  std::uint64_t last = 0;

  auto operator<=>(const rolled_back_event_range&) const = default;
};

// The rollback was read after `events` had been sent to the target.
struct rollback_after_flush_error : std::exception {
  explicit rollback_after_flush_error(rolled_back_event_range range) : events(range) {}
  rolled_back_event_range events;
};

// The target has rejected, or not granted a lock for, the changes of `tables` that follow `checkpoint`.
struct rejected_batch {
  binlog_coordinate checkpoint;
  std::set<source_name> tables;

  auto operator<=>(const rejected_batch&) const = default;
};

struct batch_rejected_error : user_error {
  batch_rejected_error(error_info details, rejected_batch rejected)
      : user_error(std::move(details)), batch(std::move(rejected)) {}
  rejected_batch batch;
};

// Column overflows, oversized index entries, rollbacks and rejections that were detected after rows had been sent. The
// next run applies them before it resumes from the checkpoint.
struct recovery_hints : schema_hints {
  std::set<rolled_back_event_range> rolled_back_events;
  std::set<rejected_batch> rejected_batches;
};

}  // namespace penstock
