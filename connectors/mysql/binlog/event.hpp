#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "schema/bytes.hpp"
#include "schema/errors.hpp"
#include "schema/model/position.hpp"

namespace penstock::mysql {

// An event without its header and checksum. `body` points into the read buffer.
struct raw_event {
  std::uint8_t type = 0;
  bool is_ignorable = false;
  std::uint32_t server_id = 0;
  std::uint32_t unix_seconds = 0;
  std::uint64_t end_offset = 0;  // 0 for an event that is not in the file
  std::string_view body;

  // Serialization for in-memory queues only.
  void append_to(byte_buffer& out) const;
  static raw_event read_from(byte_reader& in);
};

namespace event {

struct nothing {};
struct heartbeat {};
struct file_header {};
struct rotate {
  std::string_view file;
  std::uint64_t offset;
};
// Starts a transaction or a standalone statement.
struct group_start {
  std::string origin;  // of a MySQL GTID; empty if the group has none
  std::optional<std::uint32_t> domain;
  std::uint32_t server_id = 0;
  std::uint64_t number = 0;
  std::int64_t unix_microseconds = 0;
  bool opens_transaction = false;  // MariaDB logs no BEGIN
  bool is_xa = false;

  void add_to(gtid_set& set) const;
};
struct query {
  std::string_view database;
  std::string sql;  // in the client's character set
  std::uint64_t mode = 0;
  std::int64_t unix_microseconds = 0;
  std::string_view time_zone;
  std::uint16_t client_collation = 0;
  std::uint16_t connection_collation = 0;
  std::uint16_t server_collation = 0;
  std::uint16_t utf8mb4_collation = 0;
  // MariaDB's character_set_collations: a collation id that identifies a character set, and the id of its default.
  std::optional<std::vector<std::pair<std::uint16_t, std::uint16_t>>> default_collations;
  std::optional<bool> explicit_timestamp_defaults;
  bool has_unread_settings = false;  // an unknown status variable may precede some of the settings above
  bool failed = false;               // the statement failed after it had made changes
  bool has_no_effect = false;        // the start or the rollback of MariaDB's two-phase ALTER
};
struct commit {};
struct xa_prepare {
  bool one_phase;
};
struct table_map {
  std::uint64_t id;
  std::string_view description;  // the rest of the event; equal bytes mean an equal table layout
};
struct rows {
  enum class action : std::uint8_t { insert, update, remove };

  action what;
  std::uint64_t table;
  bool cascades;  // foreign key actions were enabled, and their changes are not logged
  bool has_partial_json;
  bool is_compressed;
  std::uint64_t columns;
  std::string_view before_columns;  // bitmaps
  std::string_view after_columns;
  std::string_view data;
};
// A write without row events: an incident.
struct statement_format_write {};

}  // namespace event

using binlog_event =
    std::variant<event::nothing, event::heartbeat, event::file_header, event::rotate, event::group_start, event::query,
                 event::commit, event::xa_prepare, event::table_map, event::rows, event::statement_format_write>;

// Throws malformed_data_error, also for a type that is unknown and not flagged ignorable.
binlog_event parse_event(const raw_event& raw, bool is_mariadb);

// The requested binlog position is purged or corrupt.
struct binlog_unavailable_error : user_error {
  using user_error::user_error;
};

// The error for an event at `event_position` that cannot be read.
binlog_unavailable_error create_corrupt_binlog_error(const position& event_position, const malformed_data_error& cause);

// Whether `raw` may end a transaction, so that a consumer waiting for complete transactions must be notified.
bool may_end_transaction(const raw_event& raw);

std::uint64_t read_packed_integer(byte_reader& in);
// Decompresses a MariaDB compressed event or column value into `out`. Throws malformed_data_error.
void inflate_mariadb(std::string_view compressed, std::string& out);

}  // namespace penstock::mysql
