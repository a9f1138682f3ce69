#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "schema/model/dialect.hpp"
#include "schema/values/value.hpp"

namespace penstock {

// A SELECT with which the source computes, for given values of the other columns, the virtual columns of a table that
// depend on the session's time zone or locale. It reads no table.
class virtual_column_query {
 public:
  virtual_column_query(const source_table& table, const dialect& server);

  // Indexes of the columns that the query computes, and of those that it needs.
  [[nodiscard]] const std::vector<std::size_t>& get_output_columns() const { return output_columns_; }
  [[nodiscard]] const std::vector<std::size_t>& get_input_columns() const { return input_columns_; }
  // Session-dependent columns whose type or operands the query cannot reproduce exactly.
  [[nodiscard]] const std::vector<std::string>& get_unsupported_columns() const { return unsupported_columns_; }

  // Rows with equal results have equal outputs.
  [[nodiscard]] std::string encode_input(std::span<const value> row) const;
  // Each result row has the index of an input, then the output columns in the form that parse_cell reads.
  [[nodiscard]] std::string build_sql(std::span<const std::string> inputs) const;

 private:
  std::vector<std::size_t> output_columns_;
  std::vector<std::size_t> input_columns_;
  std::vector<column_type> input_types_;
  std::vector<std::string> unsupported_columns_;
  std::string header_row_sql_;             // names and types the columns of the inputs
  std::vector<std::string> computed_sql_;  // "expression AS name" for each output column
  std::string result_sql_;
};

}  // namespace penstock
