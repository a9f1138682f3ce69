#include "sync/capture/virtual_column_query.hpp"

#include <algorithm>
#include <optional>
#include <ranges>

#include <fmt/format.h>

#include "schema/ddl/session_settings.hpp"
#include "schema/sql/literals.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

using enum type_kind;

constexpr std::string_view row_index_name = "`#row`";

// Whether every column in `node` behaves like the typed literal that stands in for it. A literal has neither the text
// of a FLOAT or ZEROFILL column, nor the number of an ENUM or SET.
bool has_reproducible_operands(const expression& node, const source_table& table, bool is_text_context = true) {
  if (node.kind == expression::form::column) {
    const auto index = table.find_column(node.text);
    if (!index) return false;
    const column_type& type = table.columns[*index].type;
    return type.kind != float32 && type.zerofill_width == 0 && (is_text_context || !type.has_enum_values());
  }
  const auto is_string = [](const expression& argument) {
    return argument.kind == expression::form::string || argument.is_call("introducer");
  };
  const bool reads_text = is_one_of(node.text, "concat concat_ws") || node.text == "is null" ||
                          (is_one_of(node.text, "= <> <=> in") && !node.arguments.empty() &&
                           std::ranges::all_of(node.arguments | std::views::drop(1), is_string));
  return std::ranges::all_of(node.arguments, [&](const expression& argument) {
    return has_reproducible_operands(argument, table, reads_text);
  });
}

std::string format_clamped_integer(const std::string& sql, const column_type& type) {
  const std::uint64_t maximum = (type.is_unsigned ? UINT64_MAX : INT64_MAX) >> (64 - (8 * type.length));
  const std::int64_t minimum = type.is_unsigned ? 0 : -static_cast<std::int64_t>(maximum) - 1;
  return fmt::format("CAST(LEAST(GREATEST(CAST({} AS DECIMAL(30,0)), {}), {}) AS {})", sql, minimum, maximum,
                     type.is_unsigned ? "UNSIGNED" : "SIGNED");
}

// Converts the expression `sql` as storing it in a column of `type` does. An ENUM yields its text.
std::optional<std::string> format_assignment(const std::string& sql, const column_type& type) {
  switch (type.kind) {
    case integer: return format_clamped_integer(sql, type);
    case year:
    case bit: return fmt::format("CAST({} AS UNSIGNED)", sql);
    case decimal: return fmt::format("CAST({} AS DECIMAL({},{}))", sql, type.length, type.scale);
    case float32:
    case float64: return type.length == 0 ? sql + " * 1e0" : fmt::format("ROUND({} * 1e0, {})", sql, type.scale);
    case date: return fmt::format("CAST({} AS DATE)", sql);
    case datetime:
    case timestamp: return fmt::format("CAST({} AS DATETIME({}))", sql, type.scale);
    case time: return fmt::format("CAST({} AS TIME({}))", sql, type.scale);
    case json: return fmt::format("CAST({} AS JSON)", sql);
    case fixed_text: return format_mysql_collation_cast(fmt::format("RTRIM(LEFT({}, {}))", sql, type.length), type);
    case varchar: return format_mysql_collation_cast(fmt::format("LEFT({}, {})", sql, type.length), type);
    case text:
    case json_text:
    case enumeration: return format_mysql_collation_cast(sql, type);
    case fixed_binary: return fmt::format("CAST({} AS BINARY({}))", sql, type.length);
    case varbinary: return fmt::format("LEFT(CAST({} AS BINARY), {})", sql, type.length);
    case blob: return fmt::format("CAST({} AS BINARY)", sql);
    default: return std::nullopt;
  }
}

// An ENUM column stores the position of the text among its values, or else reads the text as a position.
std::string format_result(const source_column& column) {
  std::string name = quote_mysql_identifier(column.name);
  if (column.type.kind != enumeration) return name;
  const std::string values = join(column.type.enum_values, ", ", [&](const std::string& enum_value) {
    return format_mysql_collated_text(enum_value, column.type);
  });
  return fmt::format(
      "IF({0} IS NULL, NULL, COALESCE(NULLIF(FIELD({0}, {1}), 0), IF({0} BETWEEN 1 AND {2}, CAST({0} AS "
      "UNSIGNED), 0)))",
      name, values, column.type.enum_values.size());
}

std::optional<expression> parse_virtual_column(const source_column& column, const dialect& server) {
  try {
    return column.is_virtual ? std::optional(parse_expression(column.generated, server)) : std::nullopt;
  } catch (const syntax_error&) {
    return std::nullopt;
  }
}

}  // namespace

virtual_column_query::virtual_column_query(const source_table& table, const dialect& server)
    : header_row_sql_(fmt::format("SELECT -1 AS {}", row_index_name)), result_sql_(row_index_name) {
  const auto is_output = [&](const std::string& name) {
    return std::ranges::contains(output_columns_, table.find_column(name));
  };
  // A generated column can read only generated columns that precede it.
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const source_column& column = table.columns[i];
    const std::optional<expression> root = parse_virtual_column(column, server);
    if (!root) continue;
    const std::vector<std::string> operands = list_columns(*root);
    if (!is_session_dependent(column, table, server) && std::ranges::none_of(operands, is_output)) continue;
    const auto assignment = format_assignment('(' + column.generated + ')', column.type);
    if (!assignment || !has_reproducible_operands(*root, table)) {
      unsupported_columns_.push_back(column.name);
      continue;
    }
    for (const std::string& name : operands) {
      const std::size_t index = table.get_column_index(name);
      if (is_output(name) || std::ranges::contains(input_columns_, index)) continue;
      input_columns_.push_back(index);
      const column_type& type = input_types_.emplace_back(table.columns[index].type);
      header_row_sql_ += fmt::format(", {} AS {}", format_mysql_typed_value({}, type), quote_mysql_identifier(name));
    }
    output_columns_.push_back(i);
    computed_sql_.push_back(fmt::format("{} AS {}", *assignment, quote_mysql_identifier(column.name)));
    result_sql_ += ", " + format_result(column);
  }
}

std::string virtual_column_query::encode_input(std::span<const value> row) const {
  std::string input;
  for (std::size_t i = 0; i < input_columns_.size(); ++i)
    input.append(",").append(format_mysql_typed_value(row[input_columns_[i]], input_types_[i]));
  return input;
}

std::string virtual_column_query::build_sql(std::span<const std::string> inputs) const {
  std::string sql = header_row_sql_;
  for (std::size_t i = 0; i < inputs.size(); ++i) sql += fmt::format(" UNION ALL SELECT {}{}", i, inputs[i]);
  // LIMIT keeps the server from merging the derived tables, in which the operands are columns and not literals.
  const std::size_t row_count = inputs.size() + 1;
  for (const std::string& computed : computed_sql_)
    sql = fmt::format("SELECT operands.*, {} FROM ({} LIMIT {}) operands", computed, sql, row_count);
  return fmt::format("SELECT {} FROM ({} LIMIT {}) results WHERE {} >= 0", result_sql_, sql, row_count, row_index_name);
}

}  // namespace penstock
