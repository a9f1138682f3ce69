#include "sync/capture/virtual_column_evaluator.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "connectors/mysql/row_reader.hpp"

namespace penstock {
namespace {

constexpr std::size_t max_cached_bytes = std::size_t{8} << 20;
constexpr std::size_t max_pending_bytes = std::size_t{1} << 20;
constexpr std::size_t overhead_bytes_per_entry = 256;
constexpr std::size_t max_rows_per_query = 250;

bool has_operands(const virtual_column_query& query, const mysql::row_image& row) {
  return std::ranges::all_of(query.get_input_columns(), [&](std::size_t column) { return row.present[column] != 0; });
}

void warn_of_logged_values(const source_table& table, const std::string& cause) {
  spdlog::warn("virtual columns of {} are replicated as computed in each writer's time zone and locale: {}",
               table.name.to_text(), cause);
}

}  // namespace

std::optional<virtual_column_evaluator::table_cache> virtual_column_evaluator::create_table_cache(
    const table_plan& plan) {
  virtual_column_query query(plan.source, server_);
  for (const std::string& column : query.get_unsupported_columns())
    warn_of_logged_values(plan.source, fmt::format("cannot recompute column {}", column));
  const auto is_needed = [&](std::size_t column) {
    return std::ranges::contains(plan.read_columns, column) ||
           (plan.filter && std::ranges::contains(plan.filter->get_columns(), column));
  };
  if (std::ranges::none_of(query.get_output_columns(), is_needed)) return std::nullopt;
  try {
    source_.query(query.build_sql({}));
  } catch (const mysql::server_error& error) {
    warn_of_logged_values(plan.source, error.what());
    return std::nullopt;
  }
  return table_cache{.query = std::move(query)};
}

bool virtual_column_evaluator::applies_to(const table_plan& plan) {
  auto found = caches_.find(&plan);
  if (found == caches_.end()) found = caches_.emplace(&plan, create_table_cache(plan)).first;
  return found->second.has_value();
}

bool virtual_column_evaluator::enqueue_row(const table_plan& plan, const mysql::row_image& row) {
  table_cache& cache = caches_.at(&plan).value();
  if (!has_operands(cache.query, row)) return true;
  std::string input = cache.query.encode_input(row.values);
  if (cache.results_by_input.try_emplace(input).second) {
    pending_bytes_ += input.size() + overhead_bytes_per_entry;
    cache.pending_inputs.push_back(std::move(input));
  }
  return pending_bytes_ < max_pending_bytes;
}

void virtual_column_evaluator::evaluate_pending_rows(const table_plan& plan, table_cache& cache) {
  const std::vector<std::string> inputs = std::exchange(cache.pending_inputs, {});
  try {
    for (std::size_t first = 0; first < inputs.size(); first += max_rows_per_query) {
      const auto batch = std::span(inputs).subspan(first, std::min(max_rows_per_query, inputs.size() - first));
      for (result_row& row : source_.query(cache.query.build_sql(batch))) {
        for (const auto& cell : row.cells) cached_bytes_ += cell ? cell->size() : 0;
        const std::string& input = inputs.at(first + row.get_number(0));
        cache.results_by_input[input] = std::move(row);
      }
    }
  } catch (const mysql::server_error& error) {
    throw user_error(error.add_context(
        fmt::format("cannot compute the virtual columns of {} for a changed row", plan.source.name.to_text()),
        "drop those columns under `columns` in the task file, and run apply"));
  }
}

bool virtual_column_evaluator::recompute_row(const table_plan& plan, mysql::row_image& row,
                                             const std::function<void()>& enqueue_more) {
  table_cache& cache = caches_.at(&plan).value();
  const std::vector<std::size_t>& columns = cache.query.get_output_columns();
  if (!has_operands(cache.query, row)) {
    bool had_value = false;
    for (const std::size_t column : columns) had_value = std::exchange(row.present[column], 0) != 0 || had_value;
    row.is_complete = false;
    return !had_value;
  }

  const std::string input = cache.query.encode_input(row.values);
  if (!cache.results_by_input.contains(input)) {
    if (cached_bytes_ > max_cached_bytes) {
      for (auto& [other_plan, other_cache] : caches_) {
        if (other_cache) other_cache->results_by_input.clear();
      }
      cached_bytes_ = 0;
    }
    enqueue_row(plan, row);
    enqueue_more();
    for (auto& [other_plan, other_cache] : caches_) {
      if (other_cache) evaluate_pending_rows(*other_plan, *other_cache);
    }
    cached_bytes_ += std::exchange(pending_bytes_, 0);
  }

  const result_row& result = cache.results_by_input.at(input);
  std::string scratch;  // unused by the types that the query supports
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::size_t column = columns[i];
    const column_type& type = plan.source.columns[column].type;
    const std::optional<std::string>& cell = result.cells.at(i + 1);
    value& output = row.values[column];
    output = cell ? mysql::parse_cell(row.buffers[column] = *cell, type, scratch) : value();
    if (cell && type.kind == type_kind::float32) output = double{static_cast<float>(std::get<double>(output))};
    row.present[column] = 1;
  }
  return true;
}

void virtual_column_evaluator::clear_cache() {
  caches_.clear();
  cached_bytes_ = pending_bytes_ = 0;
}

}  // namespace penstock
