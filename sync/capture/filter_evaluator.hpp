#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "connectors/mysql/session.hpp"
#include "schema/plan/table_plan.hpp"

namespace penstock {

// Evaluates row filters that have no compiled predicate by querying the source. Rows are evaluated in batches, and
// results are cached by filter input in bounded memory.
class remote_filter_evaluator {
 public:
  explicit remote_filter_evaluator(mysql::session& source) : source_(source) {}

  // On a cache miss, calls `enqueue_upcoming_rows`, which should add the following rows to the batch.
  bool matches_row(const table_plan& plan, std::span<const value> row,
                   const std::function<void()>& enqueue_upcoming_rows);
  // Adds a row to the next batch. Returns false when the batch is full.
  bool enqueue_row(const table_plan& plan, std::span<const value> row);
  // Must be called when plans change, because the cache is keyed by their addresses.
  void clear_cache();

 private:
  struct table_cache {
    std::unordered_map<std::string, bool> results;  // by encoded filter input
    std::vector<std::string> pending_inputs;
  };

  void evaluate_pending_rows(const table_plan& plan, table_cache& cache);

  mysql::session& source_;
  std::unordered_map<const table_plan*, table_cache> caches_;
  std::size_t cached_bytes_ = 0;
  std::size_t pending_bytes_ = 0;
};

}  // namespace penstock
