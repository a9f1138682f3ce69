#pragma once

#include <cstdint>
#include <string>

#include "connectors/postgres/session.hpp"

namespace penstock::state {

inline constexpr int format_version = 2;
inline constexpr const char* schema_name = "_penstock";

// Creates the `_penstock` schema, or migrates it to `format_version`. Throws precondition_error if its format is newer.
// Commands that only read do not call this, and must also work on every older format.
void prepare_format(postgres::session& target);
void check_format_version(int stored);
// Deletes the state of `task` in this database, and drops the schema if no task and no protected table remains.
// Requires prepare_format and an open transaction.
void delete_task_state(postgres::session& target, const std::string& task);

}  // namespace penstock::state
