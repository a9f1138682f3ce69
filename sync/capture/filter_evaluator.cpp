#include "sync/capture/filter_evaluator.hpp"

#include <fmt/format.h>

namespace penstock {
namespace {

constexpr std::size_t max_cached_bytes = std::size_t{8} << 20;
constexpr std::size_t max_pending_bytes = std::size_t{1} << 20;
constexpr std::size_t bytes_per_entry = 96;
// The server's cost per row grows with the number of UNION branches.
constexpr std::size_t rows_per_query = 250;

}  // namespace

bool remote_filter_evaluator::enqueue_row(const table_plan& plan, std::span<const value> row) {
  table_cache& cache = caches_[&plan];
  std::string input = plan.filter->encode_filter_input(row);
  if (cache.results.emplace(input, false).second) {
    pending_bytes_ += input.size() + bytes_per_entry;
    cache.pending_inputs.push_back(std::move(input));
  }
  return pending_bytes_ < max_pending_bytes;
}

bool remote_filter_evaluator::matches_row(const table_plan& plan, std::span<const value> row,
                                          const std::function<void()>& enqueue_upcoming_rows) {
  const std::string input = plan.filter->encode_filter_input(row);
  const auto& results = caches_[&plan].results;
  if (const auto found = results.find(input); found != results.end()) return found->second;
  if (cached_bytes_ > max_cached_bytes) clear_cache();
  enqueue_row(plan, row);
  enqueue_upcoming_rows();
  for (auto& [cached_plan, cache] : caches_) evaluate_pending_rows(*cached_plan, cache);
  cached_bytes_ += std::exchange(pending_bytes_, 0);
  return caches_[&plan].results.at(input);
}

void remote_filter_evaluator::evaluate_pending_rows(const table_plan& plan, table_cache& cache) {
  if (cache.pending_inputs.empty()) return;
  const std::span<const std::string> inputs(cache.pending_inputs);
  std::vector<std::string> queries;
  for (std::size_t first = 0; first < inputs.size(); first += rows_per_query) {
    queries.push_back(
        plan.filter->build_evaluation_query(inputs.subspan(first, std::min(rows_per_query, inputs.size() - first))));
  }
  try {
    std::vector<result_rows> results = queries.size() > 1 ? source_.query_each(queries) : std::vector<result_rows>();
    while (results.size() < queries.size()) results.push_back(source_.query(queries[results.size()]));
    for (std::size_t i = 0; i < results.size(); ++i) {
      for (const result_row& row : results[i]) cache.results[inputs[(i * rows_per_query) + row.get_number(0)]] = true;
    }
  } catch (const mysql::server_error& error) {
    // The server's message may quote the row's values.
    throw user_error({.message = fmt::format("cannot evaluate the filter of {} on a changed row (MySQL error {})",
                                             plan.source.name.to_text(), error.code),
                      .row_data = error.what(),
                      .hint = "change the filter, and apply it"});
  }
  cache.pending_inputs.clear();
}

void remote_filter_evaluator::clear_cache() {
  caches_.clear();
  cached_bytes_ = 0;
}

}  // namespace penstock
