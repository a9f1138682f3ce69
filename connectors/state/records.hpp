#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "schema/catalog/catalog.hpp"
#include "schema/catalog/pipeline_record.hpp"
#include "schema/model/position.hpp"

// The records that `_penstock` stores as JSON. A new member needs a key in stored_format.cpp.
namespace penstock::state {

enum class task_outcome : std::uint8_t { open, failed, finalizing, completed };

struct reload_request {
  std::uint64_t number = 0;
  std::vector<std::string> patterns;
};

// Everything in a task file that is stored.
struct task_settings {
  task_definition definition;
  task_tuning tuning;

  bool operator==(const task_settings&) const = default;
};

// One per task, in its state database. Commands write the desired state here, and the runner polls it.
struct task_record {
  std::string source;  // the URL without its password
  task_definition definition;
  std::uint64_t definition_number = 0;  // incremented by each change of `definition`
  bool is_rollback = false;             // `definition` reverts the previous one, and drops what that one created
  task_tuning tuning;
  std::set<std::string> databases;
  std::int64_t created_unix_seconds = 0;
  task_outcome outcome = task_outcome::open;
  std::string error;           // the cause of the failure, or the error that the runner is retrying
  std::string redacted_error;  // `error` without row data; empty if format 1 stored `error`
  bool lost_position = false;  // a reload of all tables may resume from the end of the binlog
  bool paused = false;
  bool runner_paused = false;         // the runner has acknowledged `paused`
  bool cutover_requested = false;     // runners must exit; remains set after the cutover
  bool has_protected_tables = false;  // finalization has listed the tables in _penstock.protected_tables
  std::vector<reload_request> reloads;
  std::uint64_t last_reload = 0;
  std::vector<task_settings> superseded_settings;  // replaced by `apply` without a modification record; oldest first
};

enum class modification_status : std::uint8_t {
  pending,
  modifying,
  running,
  merging,
  successful,
  canceled,
  terminated,
  failed
};

struct modification {
  std::uint64_t id = 0;
  std::vector<std::string> added;
  std::vector<std::string> removed;
  std::vector<std::string> changed;
  task_definition before;
  task_definition after;
  task_tuning tuning_before;
  task_tuning tuning_after;
  modification_status status = modification_status::pending;
  std::set<std::string> databases;  // the target databases of `after`
  bool needs_loads = false;
  std::string reason;
  std::string redacted_reason;  // `reason` without row data; empty if format 1 stored `reason`
  std::int64_t created_unix_seconds = 0;
  std::int64_t updated_unix_seconds = 0;

  [[nodiscard]] bool is_in_progress() const { return status < modification_status::successful; }
};

// A prepared XA transaction. Its row events are read again from `file` and `offset` when it commits.
struct prepared_transaction {
  std::string xid;
  std::string file;
  std::uint64_t offset = 0;
};

struct stream_details {
  std::string server;
  std::uint32_t file_unix_seconds = 0;  // creation time of the binlog file; a reset binlog reuses file names
  // After a failover, transactions before this coordinate are skipped if the checkpoint contains their GTID.
  binlog_coordinate skip_until;
  std::vector<prepared_transaction> prepared;
};

struct checkpoint {
  position at;
  stream_details details;
};

// Whether a reload of every table has been requested since `last_reload`.
inline bool has_full_reload_request(const task_record& task, std::uint64_t last_reload) {
  return std::ranges::any_of(task.reloads, [&](const reload_request& request) {
    return request.number > last_reload && std::ranges::contains(request.patterns, "*.*");
  });
}

}  // namespace penstock::state
