#pragma once

#include <string>
#include <vector>

#include "schema/catalog/catalog.hpp"

namespace penstock {

// The target rows that belong to some partitions of a source table.
struct partition_condition {
  std::string sql;
  // Conditions for the rows whose partition cannot be derived from their target values. `sql` is exact only if no row
  // matches one.
  std::vector<std::string> ambiguous_rows;
  // Target columns in which -infinity is assumed to be the zero date, and not another invalid date.
  std::vector<std::string> date_columns;
};

// `partitioning` is RANGE or LIST, over the columns of `entry`. Throws untranslatable_error or syntax_error if the
// bounds cannot be evaluated on `table`, or if a name is not that of a partition.
partition_condition build_partition_condition(const table_partitioning& partitioning,
                                              const std::vector<std::string>& names, const source_table_entry& entry,
                                              const target_table& table, const task_definition& task,
                                              const dialect& server);

}  // namespace penstock
