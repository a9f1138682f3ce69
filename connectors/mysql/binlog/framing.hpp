#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "connectors/mysql/binlog/event.hpp"

namespace penstock::mysql {

// Converts the packets of a binlog dump to events: verifies and strips checksums, tracks offsets beyond 4 GiB, and
// decompresses transaction payloads incrementally.
class event_framing {
 public:
  using handler = std::function<void(const raw_event&)>;

  // Throws binlog_unavailable_error, with the position, if the event is corrupt.
  void read_packet(std::string_view packet, const handler& on_event);

  // The position after the last event that was read, without GTIDs.
  [[nodiscard]] position get_position() const { return {.file = file_, .offset = offset_}; }

 private:
  void parse_packet(std::string_view packet, const handler& on_event);

  std::string file_;
  std::uint64_t offset_ = 0;
  bool has_checksums_ = false;
};

}  // namespace penstock::mysql
