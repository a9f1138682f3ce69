#include "schema/model/source_table.hpp"

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include "schema/errors.hpp"
#include "schema/text.hpp"

namespace penstock {

using enum type_kind;

bool column_type::operator==(const column_type& other) const {
  const auto tie_members = [](const column_type& type) {
    return std::tie(type.kind, type.name, type.length, type.scale, type.is_unsigned, type.is_tinyint1, type.charset,
                    type.collation, type.enum_values);
  };
  return tie_members(*this) == tie_members(other);
}

bool column_type::is_text() const { return kind == fixed_text || kind == varchar || kind == text || kind == json_text; }

bool column_type::is_binary() const { return kind == fixed_binary || kind == varbinary || kind == blob; }

bool column_type::is_datetime() const { return kind == date || kind == datetime || kind == timestamp; }

bool column_type::is_number() const {
  return kind == integer || kind == decimal || kind == float32 || kind == float64 || kind == year;
}

bool source_index::operator==(const source_index& other) const {
  return name == other.name && kind == other.kind && parts == other.parts;
}

std::optional<std::size_t> source_table::find_column(std::string_view column) const {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (equal_ignoring_case(columns[i].name, column)) return i;
  }
  return std::nullopt;
}

std::size_t source_table::get_column_index(std::string_view column) const {
  if (const auto index_in_table = find_column(column)) return *index_in_table;
  throw user_error(fmt::format("{} has no column {}", name.to_text(), quote_mysql_identifier(column)));
}

const source_index* source_table::get_identity_index() const {
  const auto primary = std::ranges::find(indexes, index_kind::primary, &source_index::kind);
  if (primary != indexes.end()) return &*primary;
  const auto is_identifying_part = [&](const key_part& part) {
    if (part.column.empty() || part.prefix != 0) return false;
    const source_column& part_column = column(part.column);
    return !part_column.nullable && !part_column.is_virtual && part_column.type.kind != text &&
           part_column.type.kind != blob;
  };
  const auto unique = std::ranges::find_if(indexes, [&](const source_index& index) {
    return index.kind == index_kind::unique && std::ranges::all_of(index.parts, is_identifying_part);
  });
  return unique == indexes.end() ? nullptr : &*unique;
}

bool source_table::supports_snapshots() const { return engine.empty() || is_one_of(engine, "innodb rocksdb tokudb"); }

}  // namespace penstock
