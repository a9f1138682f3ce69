#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "connectors/mysql/server_info.hpp"
#include "connectors/state/records.hpp"
#include "schema/rules/selection.hpp"
#include "sync/capture/gtid_search.hpp"

namespace penstock {

// Throws usage_error unless `start` is "now", file:offset, a GTID set or a timestamp.
void check_start_syntax(const std::string& start);

// Both functions may scan the binlog, and call `keep_alive` meanwhile.

// Returns the first checkpoint of a task without a copy phase. Throws precondition_error if the binlog lacks the
// task's `start`, or if DDL between there and `high_watermark` affects a selected table.
state::checkpoint locate_start(mysql::session& source, const mysql::server_info& source_info, const selection& rules,
                               const position& now, binlog_coordinate high_watermark, const std::stop_token& stop,
                               const std::function<void()>& keep_alive = {});

// Returns nullopt if `stored` is a position in this server's binlog, or the equivalent checkpoint if this is another
// server that has all applied transactions. Otherwise throws binlog_unavailable_error.
std::optional<state::checkpoint> check_resume(mysql::session& source, const mysql::server_info& source_info,
                                              const state::checkpoint& stored, const std::stop_token& stop = {},
                                              const std::function<void()>& keep_alive = {});

// Throws precondition_error if DDL between `start` and `high_watermark` affects a selected table.
void require_no_ddl(const binlog_search& search, const selection& rules, const state::checkpoint& start,
                    binlog_coordinate high_watermark);

}  // namespace penstock
