#pragma once

#include <set>
#include <string>
#include <vector>

#include "schema/plan/table_plan.hpp"

namespace penstock::postgres {

struct merge_statement {
  std::string sql;
  bool changes_foreign_rows = false;  // the rows that it changes do not belong to the plan's source
};

// Statements that make the plan's rows in its table equal to `staging`, using only the `allowed` DML. Equal rows are
// not rewritten. Conflicting rows of other origin are replaced only if `overwrites` is set.
std::vector<merge_statement> build_merge_statements(const table_plan& plan, const target_name& staging,
                                                    const std::set<dml_kind>& allowed, bool overwrites);

// For a table that retains rows, whose older rows are NULL in `unfilled_columns` (oldest first). The statements give
// each such row the values of a staged row that the table lacks and that is equal in the other columns.
std::vector<std::string> build_fill_statements(const table_plan& plan, const target_name& staging,
                                               const std::vector<std::string>& unfilled_columns);
// Returns two booleans: whether the table has rows that `staging` lacks, and the reverse.
std::string build_unmatched_rows_query(const table_plan& plan, const target_name& staging);

}  // namespace penstock::postgres
