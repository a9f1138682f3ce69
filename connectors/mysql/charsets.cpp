#include "connectors/mysql/charsets.hpp"

#include <bit>
#include <map>
#include <vector>

#include <fmt/format.h>

#include "schema/model/names.hpp"

namespace penstock::mysql {
namespace {

// The range of each byte of a character.
using byte_ranges = std::vector<std::pair<int, int>>;

// `utf8` is one character. The query cannot convert to utf32 instead, because TiDB lacks that character set.
char32_t decode_code_point(std::string_view utf8) {
  const auto lead_byte = static_cast<std::uint8_t>(utf8[0]);
  char32_t code_point = lead_byte & (0xFFU >> std::countl_one(lead_byte));
  for (const char byte : utf8.substr(1)) code_point = code_point << 6 | (static_cast<std::uint8_t>(byte) & 0x3FU);
  return code_point;
}

void load_charset_mapping(session& source, const std::string& name, const byte_ranges& ranges, charset& result) {
  std::vector<std::string> tables;
  std::vector<std::string> columns;
  for (const auto& [first, last] : ranges) {
    std::string table = fmt::format("(SELECT '{:02X}' b", first);
    for (int byte = first + 1; byte <= last; ++byte) table += fmt::format(" UNION ALL SELECT '{:02X}'", byte);
    columns.push_back(fmt::format("p{}.b", tables.size()));
    tables.push_back(fmt::format("{}) p{}", table, tables.size()));
  }
  // The WHERE clause removes byte sequences that are not exactly one valid character.
  const std::string bytes = fmt::format("UNHEX(CONCAT({}))", join(columns, ","));
  const std::string text = fmt::format("CONVERT({} USING {})", bytes, quote_mysql_identifier(name));
  source.stream(
      fmt::format(
          "SELECT {0}, CONVERT({1} USING utf8mb4) FROM {2} WHERE CHAR_LENGTH({1}) = 1 AND CAST({1} AS BINARY) = {0}",
          bytes, text, join(tables, ",")),
      [&](const raw_row& row) {
        if (row.cells[1] == nullptr || row.lengths[1] == 0) return;
        result.define({row.cells[0], row.lengths[0]}, decode_code_point({row.cells[1], row.lengths[1]}));
      });
}

std::shared_ptr<const charset> read_charset(session& source, const std::string& name) {
  auto result = std::make_shared<charset>(name);
  if (!result->needs_mapping()) return result;
  const auto max_bytes =
      source.query("SHOW CHARACTER SET WHERE Charset = " + quote_mysql_string(name)).at(0).get_number(3);
  if (max_bytes > 1) load_charset_mapping(source, name, {{0x81, 0xFE}, {0x40, 0xFE}}, *result);
  if (max_bytes == 3) load_charset_mapping(source, name, {{0x8F, 0x8F}, {0xA1, 0xFE}, {0xA1, 0xFE}}, *result);
  if (max_bytes == 4)
    load_charset_mapping(source, name, {{0x81, 0x84}, {0x30, 0x39}, {0x81, 0xFE}, {0x30, 0x39}}, *result);
  load_charset_mapping(source, name, {{0x01, 0xFF}}, *result);
  return result;
}

}  // namespace

charset_source create_charset_source(session& source) {
  auto cache = std::make_shared<std::map<std::string, std::shared_ptr<const charset>>>();
  return [&source, cache](const std::string& name) {
    auto& entry = (*cache)[name];
    if (!entry) entry = read_charset(source, name);
    return entry;
  };
}

}  // namespace penstock::mysql
