#include "sync/verify/view_comparison.hpp"

#include <boost/container_hash/hash.hpp>
#include <re2/re2.h>

#include "schema/plan/change.hpp"
#include "schema/values/decimal.hpp"

namespace penstock {
namespace {

using enum sql_class;

constexpr int max_passes = 3;
constexpr std::size_t sketch_capacity = 100'000;

std::string format_source_column(const view_column& column) {
  const std::string name = quote_mysql_identifier(column.source);
  if (column.kind == bytes || column.kind == other) return fmt::format("LOWER(HEX({}))", name);
  if (column.kind == time) return fmt::format("TIME_TO_SEC({})", name);
  if (column.kind >= boolean && column.kind <= decimal) return name + " + 0";
  return fmt::format("CONVERT({} USING utf8mb4)", name);
}

std::string format_target_column(const view_column& column) {
  const std::string name = quote_postgres_identifier(column.target);
  if (column.kind == bytes) return fmt::format("encode({}, 'hex')", name);
  if (column.kind == time) return fmt::format("extract(epoch FROM {})::text", name);
  return name + (column.kind == boolean ? "::int::text" : "::text");
}

std::string canonicalize_cell(std::string cell, const view_column& column) {
  if (column.kind == real)
    return fmt::format("{:.5e}", parse_number<double>(cell).value_or(0));  // MySQL prints 6 digits of a FLOAT
  if (column.kind >= date && column.kind <= instant) {
    static const RE2 redundant_suffix(R"((?: 00:00:00)?(?:\.0*)?(?:\+00)?$|(\.\d*[1-9])0*(?:\+00)?$)");
    RE2::Replace(&cell, redundant_suffix, "\\1");
    return cell == "-infinity" ? "0000-00-00" : cell;
  }
  if (const auto digits = column.kind <= decimal || column.kind == time ? decimal_digits::parse(cell) : std::nullopt) {
    return fmt::format("{}{}.{}", digits->negative ? "-" : "", digits->whole, digits->fraction);
  }
  if (column.kind == json) std::erase(cell, ' ');
  if (column.is_unordered || column.kind == json) std::ranges::sort(cell);
  return cell;
}

// `read_next_cell` returns the text of each column in order, or nullopt for NULL.
template <class function>
void add_row(difference_sketch& sketch, const view_record& view, std::int64_t copies, const function& read_next_cell) {
  row_digest digest;
  for (const view_column& column : view.columns) {
    const std::optional<std::string_view> text = read_next_cell();
    const bool is_opaque = column.kind == other;  // the servers have no common text format for it
    boost::hash_combine(
        digest.row,
        text ? std::hash<std::string>()(is_opaque ? "" : canonicalize_cell(std::string(*text), column)) : 0);
  }
  sketch.add({&digest, 1}, copies);
}

void run_comparison_pass(comparison_context& context, const view_record& view, comparison& result) {
  difference_sketch sketch(sketch_capacity);
  std::uint64_t row_count = 0;
  context.session.get_source().query("SET group_concat_max_len = 1073741824");
  context.session.get_source().stream(
      fmt::format("SELECT {} FROM {}", join(view.columns, ", ", format_source_column), view.source.to_sql()),
      [&](const mysql::raw_row& row) {
        std::size_t next_index = 0;
        add_row(sketch, view, 1, [&] {
          const std::size_t index = next_index++;
          return row.cells[index] == nullptr ? std::nullopt
                                             : std::optional(std::string_view(row.cells[index], row.lengths[index]));
        });
        ++row_count;
      });
  context.target.stream(
      fmt::format("SELECT {} FROM {}", join(view.columns, ", ", format_target_column), view.target.to_sql()),
      [&](std::string_view row) {
        byte_reader reader(row);
        add_row(sketch, view, -1, [&] {
          const std::string_view field = read_field(reader);
          return is_null_field(field) ? std::nullopt : std::optional(field.substr(4));
        });
      });
  const auto differences = sketch.decode_differences();
  result.missing = result.extra = 0;
  for (const row_difference& difference : differences.value_or(std::vector<row_difference>()))
    (difference.copies > 0 ? result.missing : result.extra) += static_cast<std::uint64_t>(std::abs(difference.copies));
  result.equal = differences ? row_count - result.missing : 0;
  result.note = differences ? "" : fmt::format("more than {} rows differ, so they are not counted", sketch_capacity);
  result.result = differences && differences->empty() ? comparison_result::equal : comparison_result::different;
}

}  // namespace

void compare_view(comparison_context& context, const view_record& view, comparison& result) {
  for (int pass = 0; pass < max_passes; ++pass) {
    const binlog_coordinate start_position =
        context.is_streaming ? context.wait_for_replication().get_coordinate() : binlog_coordinate{};
    try {
      run_comparison_pass(context, view, result);
    } catch (const mysql::server_error& error) {
      result = {result.source, result.sources, result.target, true, comparison_result::not_comparable};
      result.note = error.what();
      result.note_has_row_data = true;
      return;
    } catch (const postgres::server_error& error) {
      result.result = comparison_result::different;
      result.note = error.what();
      result.note_has_row_data = true;
      return;
    }
    if (result.result == comparison_result::equal || !context.is_streaming ||
        context.connections.read_binlog_end() == start_position)
      return;
  }
  result.changing = std::max(std::exchange(result.missing, 0), std::exchange(result.extra, 0));
  result.result = comparison_result::not_comparable;
  result.note = fmt::format("the source was written during each of {} comparison passes", max_passes);
}

}  // namespace penstock
