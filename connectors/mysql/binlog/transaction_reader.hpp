#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "connectors/mysql/binlog/transaction_event.hpp"

namespace penstock::mysql {

inline constexpr std::uint64_t first_event_offset = 4;

struct reader_start {
  position at;  // on MariaDB, its GTIDs are required to read past a server restart
  // A group before this coordinate has already been applied if `at.gtids` includes its GTID.
  binlog_coordinate skip_until;
  std::uint32_t file_unix_seconds = 0;  // creation time of `at.file`; 0 if unknown
};

// For MariaDB, compares sequence numbers only, which is valid if they increase in the range being read.
bool is_group_in_set(const event::group_start& group, const gtid_set& gtids);

// Tracks group boundaries, the position and the GTID set over a sequence of binlog events. Performs no I/O.
//
// A group starts with a GTID event. If BEGIN or XA START follows (MariaDB uses flags instead), it is a transaction that
// ends with its commit, rollback or XA PREPARE; otherwise it is a single statement.
class transaction_reader {
 public:
  transaction_reader(reader_start start, bool is_mariadb);

  // Calls `on_event` with the parsed event, then with `group_end` or `group_discard` if one applies.
  // Throws malformed_data_error for an invalid event or sequence, and binlog_unavailable_error if the binlog was reset.
  template <class function>
  void read(const raw_event& raw, const function& on_event) {
    transaction_event parsed = parse_transaction_event(raw, is_mariadb_);
    const boundary reached = update_state(raw, parsed);
    on_event(std::as_const(parsed));
    if (reached == boundary::group_end) on_event(transaction_event(end_group(raw)));
    if (reached != boundary::restart) return;
    if (is_in_group_) on_event(transaction_event(event::group_discard{}));
    finish_restart(raw, std::get<event::gtid_list>(parsed));
  }

  // Inside a group, the position and the coordinate are those of its start.
  [[nodiscard]] const position& get_position() const { return position_; }
  [[nodiscard]] binlog_coordinate get_coordinate() const { return coordinate_; }
  [[nodiscard]] std::uint32_t get_file_unix_seconds() const { return file_unix_seconds_; }

  [[nodiscard]] bool is_in_group() const { return is_in_group_; }
  // Whether the open group has already been applied; see `reader_start::skip_until`.
  [[nodiscard]] bool is_skipped() const { return is_skipped_; }
  // Whether the open group is an XA transaction. Its XID is known from its `xa_end` event on.
  [[nodiscard]] bool is_in_xa() const { return is_in_xa_; }
  [[nodiscard]] const std::string& get_xid() const { return xid_; }

 private:
  enum class boundary : std::uint8_t { none, group_end, restart };
  // The first file that a restarted MariaDB wrote. The position enters it after its GTID list has been checked.
  struct restart_file {
    std::string name;
    std::uint32_t unix_seconds = 0;
  };

  boundary update_state(const raw_event& raw, transaction_event& parsed);
  void begin_group(const event::group_start& start);
  event::group_end end_group(const raw_event& last);
  void reset_group();
  void advance_to(std::uint64_t offset);
  void rotate_file(const raw_event& raw, const event::rotate& rotation);
  void check_file_header(const raw_event& header);
  void apply_gtid_list(const raw_event& raw, const event::gtid_list& list);
  void require_no_gap(const event::gtid_list& list) const;
  void finish_restart(const raw_event& raw, const event::gtid_list& list);

  bool is_mariadb_;
  position position_;
  binlog_coordinate coordinate_;  // of position_
  binlog_coordinate skip_until_;
  std::uint32_t file_unix_seconds_;
  std::optional<restart_file> restart_file_;

  event::group_start group_;
  std::string xid_;
  bool is_in_group_ = false;
  bool is_in_transaction_ = false;
  bool is_in_xa_ = false;
  bool is_skipped_ = false;
};

}  // namespace penstock::mysql
