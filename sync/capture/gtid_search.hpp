#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "connectors/mysql/server_info.hpp"
#include "connectors/state/records.hpp"

namespace penstock {

// The source of a binlog search. `keep_alive`, if set, is called during long scans.
struct binlog_search {
  mysql::session& source;
  const mysql::server_info& source_info;
  std::stop_token stop;
  std::function<void()> keep_alive;
};

// The position of the first event of `file`, with the GTIDs that precede it.
position read_file_start(const binlog_search& search, const std::string& file);

// MariaDB's GTID position at `at`. Returns nullopt if `at` is not an event boundary in an existing file.
std::optional<gtid_set> read_mariadb_gtids_at(mysql::session& source, const position& at);

// Returns the checkpoint from which exactly the transactions that are not in `applied` are replicated. `end` is the
// current end of the binlog. Throws binlog_unavailable_error if the source lacks a transaction of `applied`, or has
// purged one that follows it.
state::checkpoint find_gtid_checkpoint(const binlog_search& search, const gtid_set& applied, const position& end);

}  // namespace penstock
