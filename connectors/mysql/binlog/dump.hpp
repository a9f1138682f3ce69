#pragma once

#include <chrono>
#include <functional>
#include <stop_token>

#include "connectors/mysql/binlog/event.hpp"
#include "connectors/mysql/binlog/transaction_event.hpp"
#include "connectors/mysql/endpoint.hpp"

namespace penstock::mysql {

class transaction_reader;

inline constexpr std::chrono::seconds heartbeat_period{1};

// Streams the binlog from `start` over a new connection until `on_event` returns false. An idle source sends
// heartbeats. Throws transient_error on a read timeout, binlog_unavailable_error, and precondition_error.
//
// If MariaDB cannot read the end of a file, the stream continues with the next file, and transaction_reader verifies
// that no committed transaction was lost.
void dump_binlog(const endpoint& server, const position& start, const std::stop_token& stop,
                 const std::function<bool(const raw_event&)>& on_event);

// Returns false to end the scan.
using transaction_event_handler = std::function<bool(const raw_event&, const transaction_event&)>;

// Streams the binlog through `reader`, from its position. Also throws malformed_data_error.
void read_transactions(const endpoint& server, transaction_reader& reader, const std::stop_token& stop,
                       const transaction_event_handler& on_event);
// The same, but ends at the first group boundary at or after `end`.
void scan_binlog(const endpoint& server, transaction_reader& reader, binlog_coordinate end, const std::stop_token& stop,
                 const transaction_event_handler& on_event);

}  // namespace penstock::mysql
