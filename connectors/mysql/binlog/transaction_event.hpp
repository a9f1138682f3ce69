#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "connectors/mysql/binlog/event.hpp"

namespace penstock::mysql {
namespace event {

// BEGIN or XA START.
struct begin {
  bool is_xa = false;
};
struct rollback {};
// Savepoint names are unquoted and in lower case.
struct savepoint {
  std::string name;
};
struct rollback_to_savepoint {
  std::string name;
};
// An XID is in the server's notation: X'61',X'',1.
struct xa_end {
  std::string xid;
};
struct xa_commit {
  std::string xid;
};
struct xa_rollback {
  std::string xid;
};
// MariaDB's list of the last GTID of each domain before the current file.
struct gtid_list {
  gtid_set gtids;
};

// The next two are not in the binlog; transaction_reader generates them.

// Follows the last event of a group. The reader's position is already after the group.
struct group_end {
  std::int64_t unix_microseconds = 0;  // the commit time, rounded up if the binlog has only seconds
};
// The source crashed while it logged the open group, and rolled it back. The reader's position is still before it.
struct group_discard {};

}  // namespace event

// A binlog event with transaction control statements as distinct types; `event::query` is any other statement.
using transaction_event =
    std::variant<event::nothing, event::heartbeat, event::file_header, event::rotate, event::gtid_list,
                 event::group_start, event::begin, event::commit, event::rollback, event::savepoint,
                 event::rollback_to_savepoint, event::xa_end, event::xa_prepare, event::xa_commit, event::xa_rollback,
                 event::table_map, event::rows, event::query, event::statement_format_write, event::group_end,
                 event::group_discard>;

// Stateless, so it also works from the middle of a transaction. XA COMMIT ... ONE PHASE is returned as `event::commit`.
// Throws malformed_data_error.
transaction_event parse_transaction_event(const raw_event& raw, bool is_mariadb);

}  // namespace penstock::mysql
