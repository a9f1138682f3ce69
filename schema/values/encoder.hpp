#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "schema/bytes.hpp"
#include "schema/model/source_table.hpp"
#include "schema/model/target_table.hpp"
#include "schema/values/charset.hpp"
#include "schema/values/value.hpp"

namespace penstock {

// A field is a 32-bit length followed by that many bytes, as in binary COPY and binary arrays. These two lengths are
// followed by no bytes.
inline constexpr std::int32_t null_field = -1;
inline constexpr std::int32_t absent_field = -2;  // internal: the row image omits the column

// Reads one field, including its length, from `fields`.
inline std::string_view read_field(byte_reader& fields) {
  const auto length = static_cast<std::int32_t>(byte_reader(fields.get_remaining()).read_big_endian(4));
  return fields.read_bytes(4 + static_cast<std::size_t>(std::max(length, 0)));
}
inline bool is_null_field(std::string_view field) { return field == "\xFF\xFF\xFF\xFF"; }
inline bool is_absent_field(std::string_view field) { return field == "\xFF\xFF\xFF\xFE"; }

// Converts the values of one source column to one target type. The copy, replication and `verify` all use it.
class value_encoder {
 public:
  value_encoder(column_type source, target_type target, const charset_source& charsets, bool zero_date_as_null);

  // Appends one field. After bigint_overflow and out_of_range its content is unspecified.
  conversion_status encode(const value& input, byte_buffer& out) const;
  // Formats `input` as UTF-8 for messages. Binary values are in hexadecimal.
  [[nodiscard]] std::string display(const value& input) const;

  [[nodiscard]] const column_type& get_source() const { return source_; }
  [[nodiscard]] const target_type& target() const { return target_; }

 private:
  conversion_status encode_content(const value& input, byte_buffer& out) const;
  conversion_status encode_integer(const value& input, byte_buffer& out) const;
  conversion_status encode_float(const value& input, byte_buffer& out) const;
  conversion_status encode_numeric(const value& input, byte_buffer& out) const;
  conversion_status encode_boolean(const value& input, byte_buffer& out) const;
  conversion_status encode_bits(const value& input, byte_buffer& out) const;
  conversion_status encode_text(const value& input, byte_buffer& out) const;
  conversion_status encode_json(const value& input, byte_buffer& out) const;
  conversion_status encode_datetime(const value& input, byte_buffer& out) const;
  conversion_status encode_time(const value& input, byte_buffer& out) const;
  conversion_status encode_uuid(const value& input, byte_buffer& out) const;
  conversion_status encode_inet(const value& input, byte_buffer& out) const;
  // The intermediate form for a conversion between unrelated types.
  [[nodiscard]] std::string format_as_text(const value& input) const;
  [[nodiscard]] bool fits_target_scale(std::int64_t microseconds) const;

  column_type source_;
  target_type target_;
  std::shared_ptr<const charset> charset_;
  bool zero_date_as_null_;
  bool checks_length_;
};

}  // namespace penstock
