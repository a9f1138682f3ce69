#include "connectors/mysql/binlog/event.hpp"

#include <bit>
#include <cstring>

#include <fmt/format.h>
#include <zlib.h>

#include "connectors/mysql/binlog/event_types.hpp"
#include "schema/text.hpp"

namespace penstock::mysql {
namespace {

using action = event::rows::action;

constexpr std::int64_t microseconds_per_second = 1'000'000;
constexpr std::size_t max_inflated_bytes = std::size_t{1} << 30;

event::group_start parse_gtid(const raw_event& raw) {
  constexpr std::size_t logical_clock_bytes = 17;
  constexpr std::uint64_t timestamp_mask = (std::uint64_t{1} << 55) - 1;
  byte_reader in(raw.body);
  in.read_byte();
  const std::string_view uuid = in.read_bytes(16);
  event::group_start start{.number = in.read_little_endian(8),
                           .unix_microseconds = raw.unix_seconds * microseconds_per_second};
  if (raw.type == event_type::gtid) start.origin = format_uuid(uuid);
  if (in.get_remaining().size() >= logical_clock_bytes + 7) {
    in.read_bytes(logical_clock_bytes);
    start.unix_microseconds = static_cast<std::int64_t>(in.read_little_endian(7) & timestamp_mask);
  }
  return start;
}

// In MySQL's serialization format, the number of trailing one bits in the first byte is the number of further bytes.
std::uint64_t read_variable_integer(byte_reader& in) {
  const std::uint8_t first = in.read_byte();
  const int extra_byte_count = std::countr_one(first);
  const std::uint64_t high_bytes = in.read_little_endian(static_cast<std::size_t>(extra_byte_count));
  return extra_byte_count == 8
             ? high_bytes
             : high_bytes << (7 - extra_byte_count) | static_cast<std::uint64_t>(first >> (extra_byte_count + 1));
}

event::group_start parse_tagged_gtid(const raw_event& raw) {
  byte_reader in(raw.body);
  const auto expect_field = [&](std::uint64_t id) {
    if (read_variable_integer(in) != id) throw malformed_data_error("a field of a tagged GTID is missing");
  };
  for (int i = 0; i < 3; ++i) read_variable_integer(in);  // version, size, last required field
  expect_field(0);
  read_variable_integer(in);
  expect_field(1);
  std::string uuid(16, '\0');
  for (char& byte : uuid) byte = static_cast<char>(read_variable_integer(in));
  expect_field(2);
  const std::uint64_t number = read_variable_integer(in) >> 1;  // the low bit is the sign
  expect_field(3);
  const std::string_view tag = in.read_bytes(read_variable_integer(in));
  return {.origin = format_uuid(uuid) + (tag.empty() ? "" : ":") + std::string(tag),
          .number = number,
          .unix_microseconds = raw.unix_seconds * microseconds_per_second};
}

event::group_start parse_mariadb_gtid(const raw_event& raw) {
  constexpr std::uint8_t standalone = 1;
  constexpr std::uint8_t prepared_xa = 64;
  constexpr std::uint8_t completed_xa = 128;
  byte_reader in(raw.body);
  event::group_start start{.server_id = raw.server_id,
                           .number = in.read_little_endian(8),
                           .unix_microseconds = raw.unix_seconds * microseconds_per_second};
  start.domain = in.read_little_endian(4);
  const std::uint8_t flags = in.read_byte();
  start.opens_transaction = (flags & (standalone | completed_xa)) == 0;
  start.is_xa = (flags & prepared_xa) != 0;
  return start;
}

namespace status_variable {
enum : std::uint8_t {
  flags = 0,
  sql_mode = 1,
  old_catalog = 2,
  auto_increment = 3,
  charsets = 4,
  time_zone = 5,
  catalog = 6,
  time_locale = 7,
  database_charset = 8,
  updated_table_bitmap = 9,
  source_data_written = 10,
  invoker = 11,
  updated_databases = 12,
  microseconds = 13,
  explicit_timestamp_defaults = 16,
  ddl_xid = 17,
  utf8mb4_collation = 18,
  require_primary_key = 19,
  table_encryption = 20,
  mariadb_microseconds = 128,
  mariadb_xid = 129,
  mariadb_gtid_flags = 130,
  mariadb_default_collations = 131,
  mariadb_padding = 255,  // fills the rest of the block
};
}  // namespace status_variable

// Returns false at an unknown variable. Variables carry no length, so those after it cannot be read.
bool parse_status_variable(byte_reader& in, bool is_mariadb, event::query& query) {
  using namespace status_variable;
  constexpr std::uint64_t mariadb_explicit_timestamps = 1U << 24;
  const auto read_collation_id = [&] { return static_cast<std::uint16_t>(in.read_little_endian(2)); };
  switch (in.read_byte()) {
    case flags:
      if ((in.read_little_endian(4) & mariadb_explicit_timestamps) != 0 && is_mariadb)
        query.explicit_timestamp_defaults = true;
      break;
    case sql_mode: query.mode = in.read_little_endian(8); break;
    case charsets:
      query.client_collation = read_collation_id();
      query.connection_collation = read_collation_id();
      query.server_collation = read_collation_id();
      break;
    case time_zone: query.time_zone = in.read_bytes(in.read_byte()); break;
    case microseconds:
    case mariadb_microseconds: query.unix_microseconds += static_cast<std::int64_t>(in.read_little_endian(3)); break;
    case explicit_timestamp_defaults: query.explicit_timestamp_defaults = in.read_byte() != 0; break;
    case utf8mb4_collation: query.utf8mb4_collation = read_collation_id(); break;
    case mariadb_gtid_flags: {
      constexpr std::uint8_t starts_alter = 2;
      constexpr std::uint8_t commits_alter = 4;
      constexpr std::uint8_t rolls_back_alter = 8;
      const std::uint8_t alter_flags = in.read_byte();
      query.has_no_effect = (alter_flags & (starts_alter | rolls_back_alter)) != 0;
      if ((alter_flags & (commits_alter | rolls_back_alter)) != 0) in.read_bytes(8);  // sequence number of the start
      break;
    }
    case mariadb_default_collations: {
      auto& pairs = query.default_collations.emplace(in.read_byte());
      for (auto& [charset_id, collation_id] : pairs) {
        charset_id = read_collation_id();
        collation_id = read_collation_id();
      }
      break;
    }
    case updated_databases: {
      constexpr std::uint8_t not_listed = 254;
      for (int remaining = in.read_byte(); remaining > 0 && remaining != not_listed; --remaining)
        in.read_bytes(std::min(in.get_remaining().find('\0'), in.get_remaining().size()) + 1);
      break;
    }
    case invoker: in.read_bytes(in.read_byte()); [[fallthrough]];  // the user, then the host
    case catalog: in.read_bytes(in.read_byte()); break;
    case old_catalog: in.read_bytes(in.read_byte() + std::size_t{1}); break;
    case require_primary_key:
    case table_encryption: in.read_bytes(1); break;
    case time_locale:
    case database_charset: in.read_bytes(2); break;
    case auto_increment:
    case source_data_written: in.read_bytes(4); break;
    case updated_table_bitmap:
    case ddl_xid:
    case mariadb_xid: in.read_bytes(8); break;
    case mariadb_padding: in.read_bytes(in.get_remaining().size()); break;
    default: return false;
  }
  return true;
}

event::query parse_query(const raw_event& raw, bool is_mariadb) {
  byte_reader in(raw.body);
  in.read_bytes(8);  // thread id and execution time
  const std::size_t database_length = in.read_byte();
  event::query query{.unix_microseconds = raw.unix_seconds * microseconds_per_second,
                     .failed = in.read_little_endian(2) != 0};
  const std::size_t variables_length = in.read_little_endian(2);
  // LOAD DATA adds a file id, the offsets of the file name, and the handling of duplicates.
  if (raw.type == event_type::execute_load_query) in.read_bytes(13);
  byte_reader variables(in.read_bytes(variables_length));
  while (!variables.empty()) {
    if (parse_status_variable(variables, is_mariadb, query)) continue;
    // MySQL and its forks append new variables to the known ones. MariaDB also inserts them in between.
    query.has_unread_settings = is_mariadb || query.client_collation == 0;
    break;
  }
  query.database = in.read_bytes(database_length);
  in.read_byte();
  if (raw.type == event_type::compressed_query) {
    inflate_mariadb(in.get_remaining(), query.sql);
  } else {
    query.sql = in.get_remaining();
  }
  return query;
}

event::rows parse_rows(const raw_event& raw, action row_action, bool is_mariadb) {
  constexpr std::uint64_t no_foreign_key_checks = 1U << 1;
  constexpr std::uint64_t logs_cascades = 1U << 4;
  byte_reader in(raw.body);
  event::rows rows{.what = row_action, .table = in.read_little_endian(6)};
  rows.cascades = (in.read_little_endian(2) & (no_foreign_key_checks | (is_mariadb ? 0 : logs_cascades))) == 0;
  rows.has_partial_json = raw.type == event_type::partial_update_rows;
  rows.is_compressed = raw.type >= event_type::compressed_query;
  if (raw.type >= event_type::write_rows && !rows.is_compressed) in.read_bytes(in.read_little_endian(2) - 2);
  rows.columns = read_packed_integer(in);
  if (rows.columns > raw.body.size() * 8) throw malformed_data_error("the column count exceeds the event size");
  if (row_action != action::insert) rows.before_columns = in.read_bytes((rows.columns + 7) / 8);
  if (row_action != action::remove) rows.after_columns = in.read_bytes((rows.columns + 7) / 8);
  rows.data = in.get_remaining();
  return rows;
}

}  // namespace

void raw_event::append_to(byte_buffer& out) const {
  std::memcpy(out.extend(sizeof *this), this, sizeof *this);
  out.append(body);
}

raw_event raw_event::read_from(byte_reader& in) {
  raw_event raw;
  std::memcpy(&raw, in.read_bytes(sizeof raw).data(), sizeof raw);
  raw.body = in.read_bytes(raw.body.size());
  return raw;
}

void event::group_start::add_to(gtid_set& set) const {
  if (domain) set.add_mariadb(*domain, server_id, number);
  if (!origin.empty()) set.add(origin, number);
}

binlog_event parse_event(const raw_event& raw, bool is_mariadb) {
  using namespace event_type;
  byte_reader in(raw.body);
  switch (raw.type) {
    case write_rows:
    case write_rows_v1:
    case compressed_write_rows_v1: return parse_rows(raw, action::insert, is_mariadb);
    case update_rows:
    case update_rows_v1:
    case partial_update_rows:
    case compressed_update_rows_v1: return parse_rows(raw, action::update, is_mariadb);
    case delete_rows:
    case delete_rows_v1:
    case compressed_delete_rows_v1: return parse_rows(raw, action::remove, is_mariadb);
    case table_map:
      return event::table_map{.id = in.read_little_endian(6), .description = (in.read_bytes(2), in.get_remaining())};
    case xid: return event::commit{};
    case query:
    case execute_load_query:
    case compressed_query: return parse_query(raw, is_mariadb);
    case gtid:
    case anonymous_gtid: return parse_gtid(raw);
    case tagged_gtid: return parse_tagged_gtid(raw);
    case mariadb_gtid: return parse_mariadb_gtid(raw);
    case xa_prepare: return event::xa_prepare{in.read_byte() != 0};
    case rotate: {
      const std::uint64_t offset = in.read_little_endian(8);
      return event::rotate{.file = in.get_remaining(), .offset = offset};
    }
    case heartbeat:
    case heartbeat_v2: return event::heartbeat{};
    case format_description: return event::file_header{};
    case incident: return event::statement_format_write{};
    case stop:
    case intvar:
    case append_block:
    case delete_file:
    case event_type::rand:
    case user_var:
    case begin_load_query:
    case ignorable:
    case rows_query:
    case previous_gtids:
    case transaction_context:
    case view_change:
    case annotate_rows:
    case binlog_checkpoint:
    case gtid_list:
    case start_encryption: return event::nothing{};
    default:
      if (raw.is_ignorable) return event::nothing{};
      throw malformed_data_error(fmt::format("event type {} is not supported by this version of penstock", raw.type));
  }
}

binlog_unavailable_error create_corrupt_binlog_error(const position& event_position,
                                                     const malformed_data_error& cause) {
  return binlog_unavailable_error(fmt::format("cannot read the binlog event at {} (no later event was applied): {}",
                                              event_position.to_text(), cause.what()));
}

bool may_end_transaction(const raw_event& raw) {
  using namespace event_type;
  switch (raw.type) {
    case gtid:
    case anonymous_gtid:
    case table_map:
    case write_rows:
    case update_rows:
    case delete_rows:
    case write_rows_v1:
    case update_rows_v1:
    case delete_rows_v1: return false;
    default: return raw.type != query || !raw.body.ends_with(std::string_view("\0BEGIN", 6));
  }
}

std::uint64_t read_packed_integer(byte_reader& in) {
  const std::uint8_t first = in.read_byte();
  if (first < 251) return first;
  if (first == 254) return in.read_little_endian(8);
  if (first == 252 || first == 253) return in.read_little_endian(first - 250U);
  throw malformed_data_error("invalid length-encoded integer");
}

void inflate_mariadb(std::string_view compressed, std::string& out) {
  constexpr std::uint8_t without_wrapper = 0x08;
  byte_reader in(compressed);
  const std::uint8_t header = in.read_byte();
  const std::size_t length = in.read_big_endian(header & 0x07U);
  if ((header & 0xF0) != 0x80 || length > max_inflated_bytes)
    throw malformed_data_error("unknown compression algorithm");
  // Exceeds deflate's maximum compression ratio.
  if (length / 1040 > compressed.size()) throw malformed_data_error("corrupt compressed data");
  out.resize(length);
  z_stream stream{.next_in = std::bit_cast<Bytef*>(in.get_remaining().data()),
                  .avail_in = static_cast<uInt>(in.get_remaining().size()),
                  .next_out = std::bit_cast<Bytef*>(out.data()),
                  .avail_out = static_cast<uInt>(length)};
  if (inflateInit2(&stream, (header & without_wrapper) != 0 ? -MAX_WBITS : MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const int status = inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  if (status != Z_STREAM_END || stream.total_out != length) throw malformed_data_error("corrupt compressed data");
}

}  // namespace penstock::mysql
