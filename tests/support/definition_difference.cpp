#include "tests/support/definition_difference.hpp"

#include <set>

#include <fmt/format.h>

#include "schema/postgres/literal.hpp"
#include "schema/text.hpp"

namespace penstock::testing {
namespace {

std::string describe_column(const source_column& column) {
  const column_type& type = column.type;
  const auto constant =
      column.default_value.kind == default_kind::none ? std::nullopt : constant_value::from_default(column);
  std::string default_text = std::to_string(std::to_underlying(column.default_value.kind));
  if (constant && !is_null(constant->get())) {
    // SHOW CREATE TABLE prints six digits of a FLOAT.
    default_text = type.kind == type_kind::float32 ? fmt::format("'{:.6g}'", std::get<double>(constant->get()))
                                                   : quote_mysql_string(to_text(constant->get(), type));
  }
  return fmt::format("{} {}({},{}) unsigned={} {} [{}] null={} default={} auto={} on_update={} generated={} '{}'",
                     column.name, type.name, type.length, type.scale, type.is_unsigned, type.collation,
                     join(type.enum_values, ","), column.nullable, default_text, column.auto_increment,
                     column.on_update_now, !column.generated.empty(), column.comment);
}

std::set<std::string> describe_table(const source_table& table) {
  std::set<std::string> lines{fmt::format("{} {} '{}'", table.engine, table.collation, table.comment)};
  for (std::size_t i = 0; i < table.columns.size(); ++i)
    lines.insert(fmt::format("column {} {}", i, describe_column(table.columns[i])));
  for (const source_index& index : table.indexes) {
    const auto format_part = [](const key_part& part) {
      return fmt::format("{}({}){}", to_lower(part.column), part.prefix, part.descending ? " desc" : "");
    };
    lines.insert(
        fmt::format("index {} {} {}", index.name, std::to_underlying(index.kind), join(index.parts, ",", format_part)));
  }
  for (const foreign_key& key : table.foreign_keys) {
    lines.insert(to_lower(fmt::format("foreign key {} {} {} {} {} {}", key.name, join(key.columns, ","),
                                      key.parent.to_text(), join(key.parent_columns, ","),
                                      std::to_underlying(key.on_delete), std::to_underlying(key.on_update))));
  }
  for (const check_constraint& check : table.checks)
    lines.insert(fmt::format("check {} {}", check.name, check.enforced));
  return lines;
}

std::string list_extra_lines(const source_table& table, const source_table& other) {
  std::vector<std::string> lines;
  std::ranges::set_difference(describe_table(table), describe_table(other), std::back_inserter(lines));
  return join(lines, "\n");
}

}  // namespace

std::string find_definition_difference(const source_table& tracked, const source_table& actual) {
  if (describe_table(tracked) == describe_table(actual)) return "";
  return fmt::format("{} is tracked with\n{}\nand has\n{}", tracked.name.to_text(), list_extra_lines(tracked, actual),
                     list_extra_lines(actual, tracked));
}

}  // namespace penstock::testing
