#pragma once

#include <cstdint>
#include <string>

#include "connectors/postgres/session.hpp"
#include "schema/errors.hpp"

// A task's latest replayed DDL statements, reloads and errors.
namespace penstock::state {

constexpr std::size_t max_event_count = 1000;

struct task_event {
  std::string kind;    // ddl, reload or error
  std::string object;  // a source name; empty if the event concerns the whole task
  std::string text;
  std::string redacted_text;           // `text` without row data
  std::int64_t unix_microseconds = 0;  // set when it is stored
};

task_event create_event(const std::string& kind, const std::string& object, const error_info& details);

// The statement that stores an event and deletes old ones. Its parameters are the task, then the first four members.
std::string build_event_insert();

// Deferred into the session's open transaction.
void append_event(postgres::session& target, const std::string& task, const task_event& event);

}  // namespace penstock::state
