#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "connectors/mysql/introspection.hpp"
#include "schema/values/value.hpp"

namespace penstock::mysql {

// A key as one SQL literal per key part. Empty for the start or the end of the table.
using key_bound = std::vector<std::string>;

// The rows after `lower`, up to and including `upper`.
struct key_range {
  std::uint64_t number = 0;
  key_bound lower;
  key_bound upper;
};

// Splits a table into key ranges. Keys are compared only by the server. A table without a key is one range.
// Not thread-safe. The table must outlive the splitter.
class range_splitter {
 public:
  // `completed_ranges` are those of a previous run, in key order; they are not returned again.
  range_splitter(const source_table& table, const table_size& size, std::uint64_t bytes_per_range,
                 std::span<const key_range> completed_ranges = {});

  std::optional<key_range> next(session& source);
  [[nodiscard]] bool is_large() const { return key_ != nullptr && estimated_rows_ > rows_per_range_; }
  [[nodiscard]] bool has_more() const { return !missing_ranges_.empty() || !at_end_; }

  // The clauses after the table name in a SELECT of the rows of `range` that match `filter`.
  [[nodiscard]] std::string build_clauses(const key_range& range, const std::string& filter) const;

 private:
  [[nodiscard]] std::string format_bound_condition(const key_bound& bound, bool after) const;
  key_bound compute_dense_bound(session& source);
  key_bound query_next_bound(session& source) const;

  const source_table& table_;
  const source_index* key_;
  std::uint64_t estimated_rows_;
  std::uint64_t rows_per_range_;
  std::vector<key_range> missing_ranges_;
  key_range last_range_;
  bool at_end_ = false;
  bool may_be_dense_;
  std::optional<std::pair<std::int64_t, std::int64_t>> dense_span_;
};

}  // namespace penstock::mysql
