#include "connectors/mysql/key_ranges.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "connectors/mysql/row_reader.hpp"
#include "schema/sql/literals.hpp"

namespace penstock::mysql {
namespace {

constexpr std::uint64_t min_rows_per_range = 100;
constexpr std::uint64_t max_rows_per_range = 100'000;
constexpr std::uint64_t max_key_span_per_row = 8;  // above this, ranges of equal width would be mostly empty

std::string format_comparison(const source_column& column, bool greater, bool or_equal, const std::string& literal) {
  const std::string name = quote_mysql_identifier(column.name);
  if (column.type.kind != type_kind::enumeration)
    return fmt::format("{} {}{} {}", name, greater ? '>' : '<', or_equal ? "=" : "", literal);
  // The server uses an index on an ENUM only for equality.
  const auto bound = parse_number<std::size_t>(literal).value_or(0);
  std::vector<std::string> numbers;
  for (std::size_t number = 0; number <= column.type.enum_values.size(); ++number) {
    if (number == bound ? or_equal : (number > bound) == greater) numbers.push_back(std::to_string(number));
  }
  return numbers.empty() ? "FALSE" : fmt::format("{} IN ({})", name, join(numbers, ","));
}

}  // namespace

range_splitter::range_splitter(const source_table& table, const table_size& size, std::uint64_t bytes_per_range,
                               std::span<const key_range> completed_ranges)
    : table_(table),
      key_(table.get_identity_index()),
      estimated_rows_(size.rows),
      rows_per_range_(
          std::clamp(bytes_per_range / std::max<std::uint64_t>(size.bytes / std::max<std::uint64_t>(size.rows, 1), 1),
                     min_rows_per_range, max_rows_per_range)),
      may_be_dense_(key_ != nullptr && key_->parts.size() == 1 && !key_->parts[0].descending &&
                    table.column(key_->parts[0].column).type.kind == type_kind::integer) {
  // The hash indexes of the MEMORY engine are unordered.
  if (table.engine == "memory") key_ = nullptr;
  // A YEAR(2) is sorted by its full value but compared by its last two digits, so ranges would miss rows.
  const auto is_two_digit_year = [&](const key_part& part) {
    const column_type& type = table.column(part.column).type;
    return type.kind == type_kind::year && type.length == 2;
  };
  if (key_ != nullptr && std::ranges::any_of(key_->parts, is_two_digit_year)) key_ = nullptr;
  for (const key_range& range : completed_ranges) {
    if (range.lower != last_range_.upper)
      missing_ranges_.push_back({last_range_.number + 1, last_range_.upper, range.lower});
    last_range_ = range;
    at_end_ = range.upper.empty();
  }
}

std::string range_splitter::format_bound_condition(const key_bound& bound, bool after) const {
  std::vector<std::string> alternatives;
  std::string equal_prefix;
  for (std::size_t i = 0; i < bound.size(); ++i) {
    const source_column& column = table_.column(key_->parts[i].column);
    alternatives.push_back(equal_prefix + format_comparison(column, after != key_->parts[i].descending,
                                                            !after && i + 1 == bound.size(), bound[i]));
    equal_prefix += fmt::format("{} = {} AND ", quote_mysql_identifier(column.name), bound[i]);
  }
  return '(' + join(alternatives, " OR ") + ')';
}

std::string range_splitter::build_clauses(const key_range& range, const std::string& filter) const {
  std::vector<std::string> conditions;
  if (!range.lower.empty()) conditions.push_back(format_bound_condition(range.lower, true));
  if (!range.upper.empty()) conditions.push_back(format_bound_condition(range.upper, false));
  // With another index, each range would scan every row that matches the filter.
  const std::string index =
      conditions.empty() ? "" : fmt::format("FORCE INDEX ({}) ", quote_mysql_identifier(key_->name));
  if (!filter.empty()) conditions.push_back('(' + filter + ')');
  return conditions.empty() ? "" : index + "WHERE " + join(conditions, " AND ");
}

// Computes the next bound of a dense integer key without a query. Clears may_be_dense_ if the key is sparse.
key_bound range_splitter::compute_dense_bound(session& source) {
  if (!dense_span_) {
    const result_row extremes =
        source
            .query(fmt::format("SELECT MIN({0}) + 0, MAX({0}) + 0 FROM {1}",
                               quote_mysql_identifier(key_->parts[0].column), table_.name.to_sql()))
            .at(0);
    if (extremes[0].empty()) return {};
    const auto first = parse_number<std::int64_t>(extremes[0]);
    const auto last = parse_number<std::int64_t>(extremes[1]);
    may_be_dense_ = first && last &&
                    static_cast<std::uint64_t>(*last) - static_cast<std::uint64_t>(*first) <=
                        (estimated_rows_ * max_key_span_per_row) + rows_per_range_;
    if (!may_be_dense_) return {};
    dense_span_.emplace(*first, *last);
  }
  const auto [first, last] = *dense_span_;
  const std::int64_t from = last_range_.upper.empty()
                                ? first
                                : std::max(first, parse_number<std::int64_t>(last_range_.upper[0]).value_or(last));
  if (from >= last || static_cast<std::uint64_t>(last - from) <= rows_per_range_) return {};
  return {std::to_string(from + static_cast<std::int64_t>(rows_per_range_))};
}

key_bound range_splitter::query_next_bound(session& source) const {
  std::vector<std::size_t> columns;
  for (const key_part& part : key_->parts) columns.push_back(table_.get_column_index(part.column));
  // A prefix index cannot serve ORDER BY. Any key after the previous bound is valid, so index order is sufficient.
  const bool has_prefix = std::ranges::any_of(key_->parts, [](const key_part& part) { return part.prefix != 0; });
  const auto format_order_item = [](const key_part& part) {
    return quote_mysql_identifier(part.column) + (part.descending ? " DESC" : "");
  };
  key_bound bound;
  read_rows(
      source, table_, columns,
      fmt::format("{} {} LIMIT 1 OFFSET {}",
                  last_range_.upper.empty() ? "FORCE INDEX (" + quote_mysql_identifier(key_->name) + ')'
                                            : build_clauses({.lower = last_range_.upper}, ""),
                  has_prefix ? "" : "ORDER BY " + join(key_->parts, ", ", format_order_item), rows_per_range_ - 1),
      [&](std::span<const value> row) {
        for (const std::size_t column : columns)
          bound.push_back(format_mysql_literal(row[column], table_.columns[column].type));
      });
  return bound;
}

std::optional<key_range> range_splitter::next(session& source) {
  if (!missing_ranges_.empty()) {
    key_range gap = missing_ranges_.back();
    missing_ranges_.pop_back();
    return gap;
  }
  if (at_end_) return std::nullopt;
  key_bound upper;
  if (key_ != nullptr && may_be_dense_) upper = compute_dense_bound(source);
  if (key_ != nullptr && !may_be_dense_) upper = query_next_bound(source);
  at_end_ = upper.empty();
  last_range_ = {last_range_.number + 1, last_range_.upper, std::move(upper)};
  return last_range_;
}

}  // namespace penstock::mysql
