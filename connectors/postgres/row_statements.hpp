#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "connectors/postgres/field_arrays.hpp"
#include "connectors/postgres/session.hpp"
#include "schema/plan/table_plan.hpp"

// Set-based statements on one table. Keys and rows are encoded fields of the plan. Each reply counts the matched rows.
namespace penstock::postgres {

// The planner assumes that an array has ten elements, and may have statistics from when the table was empty. If
// `is_enabled`, these settings allow only index lookups for the rest of the transaction, as the statements below
// require.
statement force_index_plans(bool is_enabled);

statement insert_rows(const table_plan& plan, encoded_list rows);
statement delete_keys(const table_plan& plan, encoded_list keys);
// The rows must not change any key or unique column. If `are_partial`, absent fields keep their values.
statement update_rows(const table_plan& plan, encoded_list rows, bool are_partial);
// Deletes all rows with `keys`, and then inserts `rows` with the target-only and absent values of the deleted rows.
statement move_rows(const table_plan& plan, encoded_list keys, encoded_list rows);

// Returns one string, with a '1' for each key that exists and a '0' for each that does not.
statement find_keys(const table_plan& plan, encoded_list keys);
// Deletes the rows that conflict with `rows` in a unique index, except those with `excluded_keys`.
std::vector<statement> delete_conflicting_rows(const table_plan& plan, encoded_list rows, encoded_list excluded_keys);
// Returns each key as a row of text values.
statement format_keys_as_text(const table_plan& plan, encoded_list keys);

// Throws user_error with the table, column and key if the server cannot cast a value of `rows` to its column's type.
// Requires an open transaction that has not failed.
void throw_uncastable_value(session& target, const table_plan& plan, encoded_list rows);

}  // namespace penstock::postgres
