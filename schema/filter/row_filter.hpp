#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "schema/filter/compiled_predicate.hpp"
#include "schema/model/dialect.hpp"

namespace penstock {

inline constexpr std::size_t max_filter_bytes = 1'000'000;

// Throws usage_error unless `where` is one deterministic expression. Returns its first current-time function.
std::optional<std::string> check_filter(const std::string& where);
// Returns `sql` with its columns renamed. `renames` maps lower-case old names to new names.
std::string rename_filter_columns(const std::string& sql, const std::map<std::string, std::string>& renames);

// A WHERE condition over one table, with MySQL's semantics.
class row_filter {
 public:
  // Throws usage_error if `where` is invalid or refers to a column that `table` does not have.
  row_filter(const std::string& where, const source_table& table, const dialect& server);

  // Rebuilt from the tokens, without comments, so that it can be embedded in a query as one expression.
  [[nodiscard]] const std::string& to_sql() const { return sql_; }
  [[nodiscard]] const std::vector<std::size_t>& get_columns() const { return columns_; }

  // Whether the filter can be evaluated without a query on the source.
  [[nodiscard]] bool is_local() const { return static_cast<bool>(compiled_predicate_); }
  // Requires is_local().
  [[nodiscard]] bool matches_row(std::span<const value> row) const { return compiled_predicate_(row) == true; }

  // The row's filter columns as SQL literals, for evaluation on the source. Equal inputs have equal results.
  [[nodiscard]] std::string encode_filter_input(std::span<const value> row) const;
  // A SELECT that returns the zero-based indexes of the `inputs` that match. It reads no table.
  [[nodiscard]] std::string build_evaluation_query(std::span<const std::string> inputs) const;

 private:
  std::string sql_;
  std::string evaluation_sql_;
  std::string evaluation_column_names_;
  std::vector<std::size_t> columns_;
  std::vector<column_type> types_;
  compiled_predicate compiled_predicate_;
};

}  // namespace penstock
