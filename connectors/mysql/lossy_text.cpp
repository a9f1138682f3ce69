#include "connectors/mysql/lossy_text.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/ddl/table_parser.hpp"

namespace penstock::mysql {
namespace {

// Whether SHOW CREATE TABLE could print `printed` for `text`.
bool is_printed_as(std::string text, const std::string& printed) {
  static const RE2 supplementary_character(R"([\x{10000}-\x{10FFFF}])");
  RE2::GlobalReplace(&text, supplementary_character, "?");
  return text == printed;
}

// Restores the text of one column. No method writes to the binlog.
class column_restorer {
 public:
  column_restorer(session& source, const source_table& table, source_column& column)
      : source_(source), table_(table), column_(column), column_sql_(quote_mysql_identifier(column.name)) {
    for (std::size_t i = 0; i < column.type.enum_values.size(); ++i) {
      if (column.type.enum_values[i].contains('?')) unresolved_indexes_.push_back(i);
    }
  }

  void restore_enum_values() {
    if (!unresolved_indexes_.empty()) read_from_recursive_query();
    if (!unresolved_indexes_.empty()) read_from_unlogged_table();
    if (!unresolved_indexes_.empty()) read_from_rows();
    if (unresolved_indexes_.empty()) return;
    throw precondition_error(
        {.message = fmt::format("cannot read ENUM or SET value {} of {}.{}: the source prints '?' in place of emoji, "
                                "and no row has this value",
                                quote_mysql_string(column_.type.enum_values[unresolved_indexes_.front()]),
                                table_.name.to_text(), column_.name),
         .hint = fmt::format("store the value in one row, or allow an unlogged temporary table: GRANT SUPER, CREATE "
                             "TEMPORARY TABLES ON *.* TO {}",
                             read_current_account(source_))});
  }

  void restore_default() {
    std::string& printed = column_.default_value.text;
    if (column_.default_value.kind != default_kind::text || !printed.contains('?')) return;
    // DEFAULT() needs a row. The derived table has one, and its column inherits the default.
    const result_rows rows = query_if_supported(
        fmt::format("SELECT CONVERT(DEFAULT({0}) USING utf8mb4) FROM (SELECT t.{0} FROM (SELECT 1) single_row LEFT "
                    "JOIN {1} t ON FALSE LIMIT 1) derived",
                    column_sql_, table_.name.to_sql()));
    if (!rows.empty() && is_printed_as(rows[0][0], printed)) printed = rows[0][0];
  }

 private:
  result_rows query_if_supported(const std::string& sql) {
    try {
      return source_.query(sql);
    } catch (const server_error&) {
      return {};
    }
  }

  [[nodiscard]] std::uint64_t get_stored_number(std::size_t index) const {
    return column_.type.kind == type_kind::set ? std::uint64_t{1} << index : index + 1;
  }

  // Runs a query that returns the stored number and the text of values. Accepts those that match the definition.
  void read_values(const std::string& sql) {
    for (const result_row& row : query_if_supported(sql)) {
      std::erase_if(unresolved_indexes_, [&](std::size_t index) {
        std::string& enum_value = column_.type.enum_values[index];
        if (row[0] != std::to_string(get_stored_number(index)) || !is_printed_as(row[1], enum_value)) return false;
        enum_value = row[1];
        return true;
      });
    }
  }

  [[nodiscard]] std::string format_selection(const std::string& from) const {
    return fmt::format("SELECT {0} | 0, CONVERT({0} USING utf8mb4) FROM {1}", column_sql_, from);
  }

  [[nodiscard]] std::string join_numbers(std::string_view separator) const {
    return join(unresolved_indexes_, separator,
                [&](std::size_t index) { return std::to_string(get_stored_number(index)); });
  }

  // The columns of a recursive CTE take their types from its anchor, so the numbers that its recursive part yields
  // become ENUM or SET values. MySQL keeps the ENUM type only if the anchor starts with NULL. MySQL 5.7 has no CTEs.
  void read_from_recursive_query() {
    read_values(fmt::format(
        "WITH RECURSIVE penstock_values({0}, `#depth`) AS (SELECT NULL, 0 UNION ALL SELECT {0}, 0 FROM {1} WHERE FALSE "
        "UNION ALL SELECT n, 1 FROM penstock_values JOIN (SELECT {2} n) numbers WHERE `#depth` = 0) {3}",
        column_sql_, table_.name.to_sql(), join_numbers(" n UNION ALL SELECT "), format_selection("penstock_values")));
  }

  // Even under binlog_format=ROW, MySQL 5.7 logs the DROP of a temporary table. So this needs sql_log_bin=0, which
  // stays set until the table is gone, unless the server has no binlog.
  void read_from_unlogged_table() {
    const bool is_logging = source_.query_value("SELECT @@global.log_bin AND @@session.sql_log_bin") == "1";
    if (is_logging && source_.query_each({{"SET SESSION sql_log_bin = 0"}}).empty()) return;
    const std::string name = source_name{table_.name.database, "_penstock_enum_values"}.to_sql();
    const std::vector statements{
        fmt::format("CREATE TEMPORARY TABLE {} SELECT {} FROM {} LIMIT 0", name, column_sql_, table_.name.to_sql()),
        fmt::format("INSERT INTO {} ({}) VALUES ({})", name, column_sql_, join_numbers("), ("))};
    const std::size_t succeeded_count = source_.query_each(statements).size();
    if (succeeded_count == statements.size()) read_values(format_selection(name));
    if (succeeded_count > 0) source_.query("DROP TEMPORARY TABLE " + name);
    if (is_logging) source_.query("SET SESSION sql_log_bin = 1");
  }

  void read_from_rows() {
    for (const std::size_t index : std::vector(unresolved_indexes_)) {
      const std::uint64_t number = get_stored_number(index);
      // In a SET, the member follows as many commas as the row has members before it.
      const std::string text_sql =
          column_.type.kind == type_kind::set
              ? fmt::format("SUBSTRING_INDEX(SUBSTRING_INDEX({0}, ',', BIT_COUNT({0} & {1}) + 1), ',', -1)",
                            column_sql_, number - 1)
              : column_sql_;
      read_values(fmt::format("SELECT {0}, CONVERT({1} USING utf8mb4) FROM {2} WHERE {3} {4} {0} LIMIT 1", number,
                              text_sql, table_.name.to_sql(), column_sql_,
                              column_.type.kind == type_kind::set ? '&' : '='));
    }
  }

  session& source_;
  const source_table& table_;
  source_column& column_;
  std::string column_sql_;
  std::vector<std::size_t> unresolved_indexes_;  // of `enum_values`
};

}  // namespace

void restore_lossy_text(session& source, source_table& table) {
  for (source_column& column : table.columns) {
    if (!may_hide_supplementary_characters(column)) continue;
    column_restorer restorer(source, table, column);
    restorer.restore_enum_values();
    restorer.restore_default();
  }
}

}  // namespace penstock::mysql
