#include "connectors/mysql/binlog/row_decoder.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include <fmt/format.h>

#include "connectors/mysql/binlog/binary_json.hpp"
#include "connectors/mysql/binlog/packed.hpp"

namespace penstock::mysql {
namespace {

// The column type codes of a table map.
namespace logged {
enum : std::uint8_t {
  tiny = 1,
  small = 2,
  integer = 3,
  float32 = 4,
  float64 = 5,
  old_timestamp = 7,
  big = 8,
  medium = 9,
  date = 10,
  old_time = 11,
  old_datetime = 12,
  year = 13,
  varchar = 15,
  bit = 16,
  timestamp = 17,
  datetime = 18,
  time = 19,
  typed_array = 20,
  compressed_blob = 140,
  compressed_varchar = 141,
  vector = 242,
  json = 245,
  decimal = 246,
  enumeration = 247,
  set = 248,
  blob = 252,
  string = 254,
  geometry = 255,
};
}  // namespace logged

bool is_old_temporal_type(std::uint8_t type) {
  return type == logged::old_datetime || type == logged::old_timestamp || type == logged::old_time;
}

bool is_bit_set(std::string_view bitmap, std::size_t bit) { return (bitmap[bit / 8] >> (bit % 8) & 1) != 0; }

std::string_view read_name(byte_reader& in) {
  const std::string_view name = in.read_bytes(in.read_byte());
  in.read_byte();
  return name;
}

// MySQL adds a hidden column for each functional key part; MariaDB for each hashed unique key, and two for system
// versioning.
std::size_t get_max_hidden_column_count(const source_table& table, const dialect& server) {
  std::size_t count = table.system_versioned ? 2 : 0;
  for (const source_index& index : table.indexes) {
    count += static_cast<std::size_t>(std::ranges::count(index.parts, "", &key_part::column)) +
             (server.is_mariadb && index.kind == index_kind::unique ? 1 : 0);
  }
  return count;
}

bool is_open_period(const value& end) {
  constexpr datetime_value latest_32_bit{2038, 1, 19, to_microseconds(3, 14, 7) + 999'999};
  constexpr datetime_value latest_unsigned{2106, 2, 7, to_microseconds(6, 28, 15) + 999'999};
  return end == value(latest_32_bit) || end == value(latest_unsigned) ||
         end == value(std::numeric_limits<std::uint64_t>::max());
}

}  // namespace

source_name get_table_name(const event::table_map& map) {
  byte_reader in(map.description);
  return {.database = std::string(read_name(in)), .table = std::string(read_name(in))};
}

row_decoder::column row_decoder::read_column(std::uint8_t logged_type, byte_reader& metadata) {
  column result{.logged_type = logged_type};
  switch (logged_type) {
    case logged::tiny:
    case logged::small: result.size = logged_type; break;
    case logged::medium: result.size = 3; break;
    case logged::integer: result.size = 4; break;
    case logged::big: result.size = 8; break;
    case logged::year:
    case logged::date:
    case logged::old_time:
    case logged::old_datetime:
    case logged::old_timestamp: break;
    case logged::timestamp:
    case logged::datetime:
    case logged::time: result.scale = metadata.read_byte(); break;
    case logged::float32:
    case logged::float64:
    case logged::blob:
    case logged::compressed_blob:
    case logged::geometry:
    case logged::vector:
    case logged::json: result.size = metadata.read_byte(); break;
    case logged::decimal:
      result.size = metadata.read_byte();
      result.scale = metadata.read_byte();
      return result;
    case logged::bit:
      result.scale = metadata.read_byte();
      result.scale += 8U * metadata.read_byte();
      result.size = (result.scale + 7) / 8;
      break;
    case logged::varchar:
    case logged::compressed_varchar:
      result.max_bytes = static_cast<std::uint32_t>(metadata.read_little_endian(2));
      result.size = result.max_bytes > 255 ? 2 : 1;
      break;
    case logged::string: {
      // The first byte is the real type, combined with the two high bits of the length of a long CHAR.
      const std::uint8_t real_type = metadata.read_byte();
      result.logged_type = real_type | 0x30;
      result.max_bytes = metadata.read_byte() | (~real_type & 0x30U) << 4;
      const std::uint32_t prefix = result.max_bytes > 255 ? 2 : 1;
      result.size = result.logged_type == logged::string ? prefix : result.max_bytes;
      break;
    }
    case logged::typed_array: {  // the hidden column of a multi-valued index; stored as JSON
      const std::uint8_t element = metadata.read_byte();
      if (element == logged::varchar) metadata.read_bytes(3);
      if (element == logged::decimal) metadata.read_bytes(2);
      if (element >= logged::timestamp && element <= logged::time) metadata.read_bytes(1);
      return {.logged_type = logged::blob, .size = 4};
    }
    default: throw definition_mismatch_error(fmt::format("the table map has unknown column type {}", logged_type));
  }
  if (result.size > 8) throw malformed_data_error("invalid column size in a table map");
  return result;
}

bool row_decoder::matches_type(const column& logged, const column_type& type) {
  const auto has_type = [&](auto... types) { return ((logged.logged_type == types) || ...); };
  const auto has_temporal_type = [&](auto current_type, auto old_type) {
    return has_type(current_type, old_type) && logged.scale == type.scale;
  };
  const bool has_length = type.length == 0 ? logged.max_bytes == 0
                                           : logged.max_bytes % type.length == 0 && logged.max_bytes / type.length <= 5;
  switch (type.kind) {
    case type_kind::integer:
      return has_type(logged::tiny, logged::small, logged::medium, logged::integer, logged::big) &&
             logged.size == type.length;
    case type_kind::decimal:
      return has_type(logged::decimal) && logged.size == type.length && logged.scale == type.scale;
    case type_kind::float32: return has_type(logged::float32);
    case type_kind::float64: return has_type(logged::float64);
    case type_kind::bit: return has_type(logged::bit) && logged.scale == type.length;
    case type_kind::year: return has_type(logged::year);
    case type_kind::date: return has_type(logged::date);
    case type_kind::datetime: return has_temporal_type(logged::datetime, logged::old_datetime);
    case type_kind::timestamp: return has_temporal_type(logged::timestamp, logged::old_timestamp);
    case type_kind::time: return has_temporal_type(logged::time, logged::old_time);
    case type_kind::fixed_text:
    case type_kind::fixed_binary: return has_type(logged::string) && has_length;
    case type_kind::uuid:
    case type_kind::inet4:
    case type_kind::inet6: return has_type(logged::string);
    case type_kind::varchar:
    case type_kind::varbinary: return (has_type(logged::varchar) && has_length) || has_type(logged::compressed_varchar);
    case type_kind::json_text:
      return has_type(logged::blob, logged::compressed_blob, logged::varchar, logged::compressed_varchar,
                      logged::string);
    case type_kind::text:
    case type_kind::blob: return has_type(logged::blob, logged::compressed_blob);
    case type_kind::enumeration: return has_type(logged::enumeration);
    case type_kind::set: return has_type(logged::set);
    case type_kind::json: return has_type(logged::json);
    case type_kind::geometry: return has_type(logged::geometry);
    case type_kind::vector: return has_type(logged::vector, logged::varchar);
  }
  return false;
}

row_decoder::row_decoder(const event::table_map& map, const source_table& table, const dialect& server)
    : visible_column_count_(table.columns.size()) {
  byte_reader in(map.description);
  read_name(in);
  read_name(in);
  const std::string_view types = in.read_bytes(read_packed_integer(in));
  byte_reader metadata(in.read_bytes(read_packed_integer(in)));
  if (types.size() < visible_column_count_ ||
      types.size() > visible_column_count_ + get_max_hidden_column_count(table, server)) {
    throw definition_mismatch_error(fmt::format("the table map has {} columns, and the tracked definition has {}",
                                                types.size(), visible_column_count_));
  }
  for (const char type : types) {
    columns_.push_back(read_column(static_cast<std::uint8_t>(type), metadata));
    if (type == static_cast<char>(logged::json)) ++json_column_count_;
  }
  for (std::size_t i = 0; i < visible_column_count_; ++i) {
    const column_type& type = table.columns[i].type;
    // The table map has no scale for MariaDB's old temporal formats.
    if (server.is_mariadb && is_old_temporal_type(columns_[i].logged_type)) columns_[i].scale = type.scale;
    if (!matches_type(columns_[i], type)) {
      throw definition_mismatch_error(fmt::format("the table map's type for column {} is not the tracked type {}",
                                                  table.columns[i].name, type.name));
    }
    columns_[i].is_unsigned = type.is_unsigned;
    if (columns_[i].logged_type == logged::string && !type.is_text()) columns_[i].padded_bytes = columns_[i].max_bytes;
    if (table.columns[i].is_period_end) period_end_index_ = i;
  }
  if (table.system_versioned && !period_end_index_) period_end_index_ = visible_column_count_ + 1;
}

value row_decoder::read_value(byte_reader& data, const column& logged, std::string& buffer) {
  switch (logged.logged_type) {
    case logged::tiny:
    case logged::small:
    case logged::medium:
    case logged::integer:
    case logged::big:
      return logged.is_unsigned ? value(data.read_little_endian(logged.size))
                                : value(data.read_signed_little_endian(logged.size));
    case logged::enumeration:
    case logged::set: return data.read_little_endian(logged.size);
    case logged::bit: return data.read_big_endian(logged.size);
    case logged::float32: return double{std::bit_cast<float>(static_cast<std::uint32_t>(data.read_little_endian(4)))};
    case logged::float64: return std::bit_cast<double>(data.read_little_endian(8));
    case logged::year: {
      const std::int64_t since_1900 = data.read_byte();
      return since_1900 == 0 ? 0 : 1900 + since_1900;
    }
    case logged::date: return read_date(data);
    case logged::datetime: return read_datetime(data, logged.scale);
    case logged::timestamp: return read_timestamp(data, logged.scale);
    case logged::time: return read_time(data, logged.scale);
    case logged::old_datetime:
      return logged.scale == 0 ? read_old_datetime(data) : read_mariadb_datetime(data, logged.scale);
    case logged::old_timestamp:
      return logged.scale == 0 ? read_old_timestamp(data) : read_mariadb_timestamp(data, logged.scale);
    case logged::old_time: return logged.scale == 0 ? read_old_time(data) : read_mariadb_time(data, logged.scale);
    case logged::decimal:
      buffer.clear();
      read_decimal(data, logged.size, logged.scale, buffer);
      return std::string_view(buffer);
    default: break;
  }
  const std::string_view bytes = data.read_bytes(data.read_little_endian(logged.size));
  if (bytes.size() < logged.padded_bytes) {
    buffer.assign(bytes).resize(logged.padded_bytes);
    return std::string_view(buffer);
  }
  const bool is_compressed =
      logged.logged_type == logged::compressed_blob || logged.logged_type == logged::compressed_varchar;
  if (!is_compressed || bytes.empty()) return bytes;
  if (bytes[0] == 0) return bytes.substr(1);
  inflate_mariadb(bytes, buffer);
  return std::string_view(buffer);
}

void row_decoder::decode(byte_reader& data, std::string_view column_bitmap, row_image& image,
                         const row_image* before) const {
  const std::size_t count = columns_.size();
  image.values.resize(count);
  image.present.resize(count);
  image.buffers.resize(std::max(count, image.buffers.size()));
  image.documents.resize(count);
  image.is_complete = true;
  image.lacks_base_document = false;
  const bool has_partial = before != nullptr && (read_packed_integer(data) & 1) != 0;
  const std::string_view partial_bitmap = data.read_bytes(has_partial ? (json_column_count_ + 7) / 8 : 0);
  std::size_t present_count = 0;
  for (std::size_t i = 0; i < count; ++i)
    present_count += image.present[i] = static_cast<char>(is_bit_set(column_bitmap, i));
  const std::string_view null_bitmap = data.read_bytes((present_count + 7) / 8);

  for (std::size_t i = 0, null_bit = 0, json_bit = 0; i < count; ++i) {
    const bool is_json = columns_[i].logged_type == logged::json;
    const bool is_partial = is_json && has_partial && is_bit_set(partial_bitmap, json_bit++);
    value& result = image.values[i];
    if (image.present[i] == 0 || is_bit_set(null_bitmap, null_bit++)) {
      result = {};
      image.is_complete = image.is_complete && (image.present[i] != 0 || i >= visible_column_count_);
      continue;
    }
    std::string& buffer = image.buffers[i];
    result = read_value(data, columns_[i], buffer);
    if (!is_json) continue;
    const std::string_view stored = image.documents[i] = std::get<std::string_view>(result);
    buffer.clear();
    if (!is_partial) {
      print_binary_json(stored, buffer);
    } else if (is_null(before->values[i])) {
      image.lacks_base_document = true;
    } else {
      print_patched_json(before->documents[i], stored, buffer);
    }
    result = std::string_view(buffer);
  }
  image.is_history = period_end_index_ && *period_end_index_ < count && image.present[*period_end_index_] != 0 &&
                     !is_open_period(image.values[*period_end_index_]);
}

}  // namespace penstock::mysql
