#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "connectors/mysql/binlog/row_decoder.hpp"
#include "connectors/mysql/session.hpp"
#include "schema/plan/table_plan.hpp"
#include "sync/capture/virtual_column_query.hpp"

namespace penstock {

// A row image holds a virtual column as the writer's session computed it, but the copy and `verify` read it in UTC.
// This has the source recompute the columns that can differ, in batches, and caches the results in bounded memory.
class virtual_column_evaluator {
 public:
  virtual_column_evaluator(mysql::session& source, const dialect& server) : source_(source), server_(server) {}

  // Whether `plan` needs such a column. The other members require that it does.
  bool applies_to(const table_plan& plan);

  // Replaces the values in `row`. If the image lacks an operand, marks them as absent instead, and returns false if
  // it had any. On a cache miss, calls `enqueue_more`, which should enqueue the following rows. Throws user_error.
  bool recompute_row(const table_plan& plan, mysql::row_image& row, const std::function<void()>& enqueue_more);
  // Adds `row` to the next batch. Returns false when the batch is full.
  bool enqueue_row(const table_plan& plan, const mysql::row_image& row);

  // Call when the plans change.
  void clear_cache();

 private:
  struct table_cache {
    virtual_column_query query;
    std::unordered_map<std::string, result_row> results_by_input;
    std::vector<std::string> pending_inputs;
  };

  std::optional<table_cache> create_table_cache(const table_plan& plan);
  void evaluate_pending_rows(const table_plan& plan, table_cache& cache);

  mysql::session& source_;
  const dialect& server_;
  std::unordered_map<const table_plan*, std::optional<table_cache>> caches_;
  std::size_t cached_bytes_ = 0;
  std::size_t pending_bytes_ = 0;
};

}  // namespace penstock
