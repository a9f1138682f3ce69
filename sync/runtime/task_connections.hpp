#pragma once

#include <map>
#include <memory>
#include <optional>

#include "connectors/postgres/session.hpp"
#include "connectors/state/pipeline_store.hpp"
#include "connectors/state/task_store.hpp"
#include "sync/runtime/task_context.hpp"

namespace penstock {

// One thread's connections to the servers of a task, each opened on first use.
class task_connections {
 public:
  task_connections(task_spec task, std::stop_token stop_token) : spec(std::move(task)), stop(std::move(stop_token)) {}

  mysql::session& get_source();
  const mysql::server_info& get_server_info();
  binlog_coordinate read_binlog_end() { return mysql::read_binlog_end(get_source(), get_server_info()); }

  [[nodiscard]] std::string get_state_database() const { return penstock::get_state_database(spec.definition); }
  state::task_store& get_store() { return get_store(get_state_database()); }
  state::task_store& get_store(const std::string& database);

  // Throws precondition_error if the task is not stored.
  state::task_record read_task_record();

  // Opens a new session. Returns null if `database` does not exist.
  [[nodiscard]] std::unique_ptr<postgres::session> connect(const std::string& database) const;
  [[nodiscard]] std::optional<state::stored_pipeline> load_pipeline(const std::string& database) const;

  // Closes all connections. Required after a transient_error.
  void disconnect();

  task_spec spec;  // a runner replaces outdated settings by the stored ones before it starts any pipeline
  const std::stop_token stop;

 private:
  std::unique_ptr<mysql::session> source_;
  std::optional<mysql::server_info> server_info_;
  std::map<std::string, state::task_store> stores_;
};

// Returns a session that holds the task's advisory lock in `database`, which must exist.
// Throws precondition_error if a runner still holds the lock after three seconds.
std::unique_ptr<postgres::session> acquire_task_lock(task_connections& connections, const std::string& database);

// Whether every pipeline has the definition and reloads of `record`, streams all its tables, and has applied the
// binlog up to `coordinate`.
bool has_reached(task_connections& connections, const state::task_record& record, binlog_coordinate coordinate);

std::int64_t get_unix_seconds();

// Returns `tuning.workers`, or a default for this machine's cores and the longest `round_trip` to a server.
std::size_t get_worker_count(const task_tuning& tuning, std::chrono::nanoseconds round_trip = {});

}  // namespace penstock
