#pragma once

#include "sync/runtime/task_connections.hpp"

// Read-only queries on a stored task. They do not need the task's lock.
namespace penstock {

struct object_report {
  std::string source;
  std::string target;  // database.schema.table
  std::string filter;
  std::string state;
  std::uint64_t rows_copied = 0;
  std::uint64_t rows_expected = 0;
  std::uint64_t loads = 0;
  std::optional<double> lag_seconds;  // empty until its first load has completed
  std::optional<std::string> error;
  std::string redacted_error;
};

struct task_status {
  std::string task;
  std::string state = "not_started";
  std::optional<double> lag_seconds;
  std::optional<std::string> position;
  std::uint64_t altered_values = 0;
  std::uint64_t drift = 0;
  std::uint64_t backlog_bytes = 0;
  std::optional<std::string> error;
  std::vector<object_report> objects;
  std::string redacted_error;             // see task_record
  std::vector<state::task_event> events;  // oldest first
  std::size_t blocked_table_count = 0;    // includes tables that the source has dropped, or that await a reload

  [[nodiscard]] std::size_t count_objects(std::string_view object_state) const {
    return static_cast<std::size_t>(std::ranges::count(objects, object_state, &object_report::state));
  }
};

task_status read_status(task_connections& connections, std::size_t max_event_count = 0);

// The tasks whose state is in the database of `target`, or, if it names none, in any database that accepts the user.
std::vector<task_status> list_tasks(const postgres::endpoint& target);

// Returns why the task is not healthy, or nothing if it is.
std::optional<std::string> find_health_problem(const task_status& status, double max_lag_seconds);

// The latest rejection that blocks a table in any of the task's databases.
std::optional<state::blocking_error> find_blocking_error(task_connections& connections,
                                                         const state::task_record& record);

// Whether a runner has stored a pipeline for the task.
bool has_started(task_connections& connections, const state::task_record& record);

// Throws precondition_error if `record` was stored for another source database, or for a server whose binlog this
// source does not continue.
void check_same_source(task_connections& connections, const state::task_record& record);

// Returns when has_reached holds for the end of the binlog at the time of the call, no modification is in progress, and
// the target has flushed its WAL. Throws user_error if the task or the modification fails, if the target rejects a
// retry of a blocked table, or if `timeout` expires.
void wait_for_task(task_connections& connections, std::optional<std::chrono::duration<double>> timeout);

}  // namespace penstock
