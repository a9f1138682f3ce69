#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "connectors/mysql/binlog/event.hpp"

namespace penstock::mysql {

// Caches the events of XA transactions until they commit, in the format of `raw_event::append_to`. A transaction that
// would exceed `max_bytes` in total is not cached; the caller must read it from the binlog again.
class xa_buffer {
 public:
  explicit xa_buffer(std::size_t max_bytes = std::size_t{16} << 20) : max_bytes_(max_bytes) {}

  // Adds an event to the open transaction.
  void append(const raw_event& raw);
  // Ends the open transaction and keeps its events under `xid`.
  void prepare(const std::string& xid);

  // Each removes a transaction and returns its events, or nullopt if they are not cached.
  std::optional<byte_buffer> extract_open();
  std::optional<byte_buffer> extract_prepared(const std::string& xid);

 private:
  std::size_t max_bytes_;
  std::optional<byte_buffer> open_events_{std::in_place};  // nullopt after an overflow
  std::map<std::string, byte_buffer> prepared_events_;
  std::size_t prepared_bytes_ = 0;
};

}  // namespace penstock::mysql
