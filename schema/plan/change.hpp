#pragma once

#include <cstdint>
#include <string_view>

#include "schema/bytes.hpp"
#include "schema/catalog/catalog.hpp"
#include "schema/model/position.hpp"
#include "schema/plan/row_encoding.hpp"

namespace penstock {

// The numeric values are stored in the backlog. Each comment lists the members of `change` that the kind uses.
enum class change_kind : std::uint8_t {
  insert = 0,             // key, row
  update = 1,             // key, row; no unique column changes
  move = 2,               // key, new_key, row; an update of a unique column, or of a table without a key
  remove = 3,             // key
  cascade_delete = 4,     // link; key holds the referenced values
  cascade_null = 5,       // link, key
  cascade_update = 6,     // link, key; row holds the new referenced values
  substituted_value = 7,  // row holds a substituted_value
};

// One operation on one table, in encoded fields. The views point into the buffer that it was read from.
struct change {
  change_kind kind = change_kind::insert;
  bool is_partial = false;  // the row has absent fields
  std::uint16_t link = 0;   // the index of the foreign key in the table's definition
  object_id object{};
  binlog_coordinate at;  // the start of its transaction
  std::string_view key;
  std::string_view new_key;
  std::string_view row;

  [[nodiscard]] bool is_cascade() const {
    return kind >= change_kind::cascade_delete && kind <= change_kind::cascade_update;
  }
};

// In queues and in the backlog, a change is a header followed by exactly three parts: key, new_key and row. Each part
// has a 32-bit length prefix. All integers are big-endian.
inline void append_header(const change& header, byte_buffer& out) {
  out.push_back(static_cast<char>(header.kind));
  out.push_back(header.is_partial ? 1 : 0);
  out.append_big_endian(header.link);
  out.append_big_endian(std::to_underlying(header.object));
  out.append_big_endian(header.at.file_number);
  out.append_big_endian(header.at.offset);
}

// Appends a length prefix for the bytes that `append_content` appends to `out`.
template <class function>
void append_part(byte_buffer& out, const function& append_content) {
  const std::size_t start = out.size();
  out.extend(4);
  append_content();
  out.set_big_endian(start, static_cast<std::uint32_t>(out.size() - start - 4));
}

inline void append_change(const change& row_change, byte_buffer& out) {
  append_header(row_change, out);
  for (const std::string_view part : {row_change.key, row_change.new_key, row_change.row})
    append_part(out, [&] { out.append(part); });
}

inline std::string_view read_part(byte_reader& reader) { return reader.read_bytes(reader.read_big_endian(4)); }

inline change read_change(byte_reader& reader) {
  return {
      .kind = static_cast<change_kind>(reader.read_byte()),
      .is_partial = reader.read_byte() != 0,
      .link = static_cast<std::uint16_t>(reader.read_big_endian(2)),
      .object = static_cast<object_id>(reader.read_big_endian(4)),
      .at = {.file_number = static_cast<std::uint32_t>(reader.read_big_endian(4)), .offset = reader.read_big_endian(8)},
      .key = read_part(reader),
      .new_key = read_part(reader),
      .row = read_part(reader)};
}

inline void append_substituted_value(const substituted_value& substitution, byte_buffer& out) {
  for (const std::string* part :
       {&substitution.key, &substitution.column, &substitution.reason, &substitution.original}) {
    append_part(out, [&] { out.append(*part); });
  }
}

inline substituted_value read_substituted_value(std::string_view row) {
  byte_reader reader(row);
  return {std::string(read_part(reader)), std::string(read_part(reader)), std::string(read_part(reader)),
          std::string(read_part(reader))};
}

}  // namespace penstock
