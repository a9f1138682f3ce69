#include "connectors/mysql/row_reader.hpp"

#include <vector>

#include <arpa/inet.h>
#include <fmt/format.h>

#include "schema/bytes.hpp"

namespace penstock::mysql {
namespace {

using enum type_kind;

std::string format_select_item(const source_column& column, bool is_mariadb) {
  const std::string name = quote_mysql_identifier(column.name);
  // MariaDB prints two digits for a YEAR(2). YEAR() returns all four, and 1900 for its zero value.
  if (column.type.kind == year && is_mariadb) return fmt::format("IF(YEAR({0}) = 1900, 0, YEAR({0}))", name);
  // The server would print a FLOAT with six digits, and a DOUBLE(m,d) with d decimals.
  if (column.type.kind == float32 || column.type.kind == float64) return name + " * 1e0";
  return column.type.has_enum_values() || column.type.kind == bit ? name + " | 0" : name;
}

template <class number>
value parse_number_cell(std::string_view text) {
  if (const auto parsed = parse_number<number>(text)) return *parsed;
  throw malformed_data_error("invalid number");
}

}  // namespace

value parse_cell(std::string_view text, const column_type& type, std::string& scratch) {
  switch (type.kind) {
    case integer:
    case year: return type.is_unsigned ? parse_number_cell<std::uint64_t>(text) : parse_number_cell<std::int64_t>(text);
    case bit:
    case enumeration:
    case set: return parse_number_cell<std::uint64_t>(text);
    case float32:
    case float64: return parse_number_cell<double>(text);
    case date:
    case datetime:
    case timestamp: return parse_datetime(text);
    case time: return parse_time(text);
    case uuid:
      scratch = text;
      std::erase(scratch, '-');
      return std::string_view(scratch = from_hex(scratch));
    case inet4:
    case inet6:
      scratch.resize(type.kind == inet4 ? 4 : 16);
      if (inet_pton(type.kind == inet4 ? AF_INET : AF_INET6, std::string(text).c_str(), scratch.data()) != 1) {
        throw malformed_data_error("invalid IP address");
      }
      return std::string_view(scratch);
    default: return text;
  }
}

void read_rows(session& source, const source_table& table, std::span<const std::size_t> columns,
               const std::string& clauses, const row_handler& on_row) {
  std::vector<value> values(table.columns.size());
  std::vector<std::string> scratch(columns.size());
  const std::string select_list = join(columns, ", ", [&](std::size_t column) {
    return format_select_item(table.columns[column], source.is_mariadb());
  });
  try {
    source.stream(
        fmt::format("SELECT {} FROM {} {}", select_list, table.name.to_sql(), clauses), [&](const raw_row& row) {
          for (std::size_t i = 0; i < columns.size(); ++i) {
            const std::size_t column = columns[i];
            values[column] = row.cells[i] == nullptr
                                 ? value()
                                 : parse_cell({row.cells[i], row.lengths[i]}, table.columns[column].type, scratch[i]);
          }
          on_row(values);
        });
  } catch (const malformed_data_error& error) {
    throw user_error(fmt::format("the source returned a value of {} that does not match its column type: {}",
                                 table.name.to_text(), error.what()));
  }
}

}  // namespace penstock::mysql
