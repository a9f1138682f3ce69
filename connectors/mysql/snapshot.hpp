#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "connectors/mysql/server_info.hpp"
#include "schema/model/source_table.hpp"

// Relates the data that a SELECT sees to binlog positions. MySQL writes a commit to the binlog before it makes the
// commit visible.
namespace penstock::mysql {

// Returns when every transaction that was logged before the call is visible. Takes no lock.
void wait_until_visible(session& source, const server_info& source_info, const std::stop_token& stop);

void open_snapshot(session& source);

// Sessions that all see a set of tables exactly as of the binlog coordinate `at`.
struct consistent_snapshot {
  binlog_coordinate at;
  std::vector<std::unique_ptr<session>> readers;
};

using session_factory = std::function<std::unique_ptr<session>()>;

// Returns 1 to `max_readers` readers. A non-transactional table must be the only one in `tables`; its single reader
// holds a read lock until `release`. Throws user_error if a required lock cannot be acquired.
consistent_snapshot open_consistent_snapshot(std::span<const source_table* const> tables, std::size_t max_readers,
                                             const server_info& source_info, const session_factory& connect,
                                             const std::stop_token& stop);

// Ends the session's snapshot and releases its locks, so that it can be reused.
void release_snapshot(session& reader);

}  // namespace penstock::mysql
