#pragma once

#include <span>
#include <string>
#include <vector>

#include "schema/errors.hpp"
#include "schema/plan/table_plan.hpp"

// Each `row` has a value for every source column. Only the plan's `read_columns` are accessed.
namespace penstock {

// A value that was replaced by a substitute.
struct substituted_value {
  std::string key;  // "id=7"; empty in a table without a key
  std::string column;
  std::string reason;
  std::string original;
};

// A BIGINT UNSIGNED key has a value above the range of bigint. The target column must be widened to numeric.
struct bigint_overflow_error : user_error {
  bigint_overflow_error(error_info details, source_name table_name, std::string column_name)
      : user_error(std::move(details)), table(std::move(table_name)), column(std::move(column_name)) {}
  source_name table;
  std::string column;
};

struct encoding_options {
  bool stop_at_unfit_values = false;
  std::span<const char> present;  // a flag for each source column; empty if the row has all columns
};

// Appends every field to `out`, and each substituted value to `substitutions`. Throws user_error if a value does not
// fit its target type.
void encode_row(const table_plan& plan, std::span<const value> row, const encoding_options& options, byte_buffer& out,
                std::vector<substituted_value>& substitutions);
// Appends the fields of the plan's key.
void encode_key(const table_plan& plan, std::span<const value> row, byte_buffer& out);
// Appends a value of a parent table, encoded as the referencing `field`. Returns false if the field cannot store it.
bool encode_reference(const table_plan& plan, const field_plan& field, const value& parent_value, byte_buffer& out);

// Returns the encoded key of an encoded row.
std::string extract_key(const table_plan& plan, std::string_view row);
// "id=7, name=a"; empty for a table without a key.
std::string format_key(const table_plan& plan, std::span<const value> row);

}  // namespace penstock
