#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "connectors/postgres/endpoint.hpp"
#include "connectors/state/event_log.hpp"
#include "connectors/state/records.hpp"

namespace penstock::state {

struct object_status {
  std::string source;
  std::string target;  // schema.table
  std::string filter;
  std::string state;  // waiting, copying, merging, live or blocked
  std::uint64_t rows_copied = 0;
  std::uint64_t rows_expected = 0;
  std::uint64_t loads = 0;
  bool was_live = false;
  double stale_seconds = 0;  // the age of the first source commit that its load or deferral holds back
  std::string error;
  std::string redacted_error;
};

// The target's rejection of a load or a deferral.
struct blocking_error {
  std::string text;
  double attempt_age_seconds = 0;  // since the start of the rejected attempt
};

struct error_texts {
  std::string text;
  std::string redacted_text;
};

// Includes the rows of chunks that have not committed.
struct copy_progress {
  load_id load{};
  object_id object{};
  std::uint64_t row_count = 0;
};

// A summary that is inexpensive to poll.
struct pipeline_status {
  position at;
  std::string server;
  double lag_seconds = 0;
  double idle_seconds = 0;  // since the runner's last commit
  std::uint64_t drift = 0;
  std::uint64_t definition_number = 0;
  std::uint64_t last_reload = 0;
  std::uint64_t non_streaming_table_count = 0;

  bool views_are_current = false;
};

struct state_table_sizes {
  std::uint64_t altered_values = 0;
  std::uint64_t backlog_bytes = 0;
};

struct stored_report {
  std::int64_t unix_seconds = 0;
  std::string body;
};

// A task's records in one target database, accessed on a dedicated connection. Not thread-safe. State that must commit
// together with table rows is in pipeline_store. Members throw transient_error and user_error.
class task_store {
 public:
  // If the database or schema is missing, reads find nothing. Throws precondition_error if the state format is newer.
  task_store(const postgres::endpoint& server, std::string task, const std::stop_token& stop);
  ~task_store();

  std::optional<task_record> find();
  // Requires prepare_format. Does nothing if the task already exists.
  void create(const task_record& record);
  // Calls `modify_record` with the row locked. Its other writes to this store commit in the same durable transaction.
  task_record update(const std::function<void(task_record&)>& modify_record);

  // Returns the oldest first.
  std::vector<modification> read_modifications();
  std::optional<modification> read_last_modification();
  // Inserts or replaces `record`, and deletes all but the latest max_modifications.
  void save(const modification& record);
  static constexpr std::uint64_t max_modifications = 1000;

  void save_report(const std::string& kind, const std::string& body);
  std::optional<stored_report> read_report(const std::string& kind);

  bool has_runner();
  bool is_lock_holder_idle();
  // Marks this connection as that of a runner that has had to retry.
  void acquire_retry_lock();
  bool has_retrying_runner();
  bool is_read_only();
  std::optional<pipeline_status> read_pipeline_status();
  std::vector<object_status> read_objects();
  // The latest, if a table is blocked. A wait for a lock does not count.
  std::optional<blocking_error> find_blocking_error();
  // The errors of deferrals that no object shows, because their tables were dropped or await a reload.
  std::vector<error_texts> read_unassigned_errors();
  state_table_sizes read_table_sizes();
  void save_copy_progress(const std::vector<copy_progress>& tables);

  void append_event(const task_event& event);
  // Returns the latest `max_count`, oldest first.
  std::vector<task_event> read_events(std::size_t max_count);
  // Of all tasks whose state is in this database.
  std::vector<std::string> list_task_names();

  // Makes the runner's asynchronous commits durable.
  void flush();

 private:
  struct connection;

  // Calls `operation` if the _penstock schema exists, and translates SOCI's errors.
  void with_state(const std::function<void()>& operation);

  // Returns _penstock.objects, loads or load_members as a FROM item that has the current format's columns.
  [[nodiscard]] std::string build_table_source(std::string_view table) const;

  postgres::endpoint server_;
  std::string task_;
  std::stop_token stop_;
  std::unique_ptr<connection> connection_;
  int stored_format_version_ = 0;  // 0 if unknown
};

}  // namespace penstock::state
