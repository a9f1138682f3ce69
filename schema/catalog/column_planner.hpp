#pragma once

#include <map>
#include <string>

#include "schema/catalog/table_planner.hpp"
#include "schema/ddl/table_change.hpp"

// Replays the column changes of an ALTER TABLE.
namespace penstock {

// From old column names, in lower case, to new ones.
using column_renames = std::map<std::string, std::string>;

// Gives a tracked table its new definition, and plans the change on the target or a reload.
// Throws user_error if the change drops a column that the table's filter reads.
void plan_table_change(table_planner& tables, object_id id, const table_change& change);

// Makes the filter and the column rules refer to the new names.
void rename_columns_in_settings(object_settings& settings, const column_renames& renames);
// Also records the old names, which the task file may still use.
void record_column_renames(source_table_entry& entry, const column_renames& renames);

// Renames columns of a table with one source, in its model and on the target. `renames` has target column names.
void rename_target_columns(table_planner& tables, table_id id, const std::map<std::string, std::string>& renames);

// A BIGINT UNSIGNED column is bigint if it refers to an AUTO_INCREMENT column, and otherwise numeric. This converts the
// columns that refer to `parents` and were mapped before those were known. It reads rows, so all earlier operations
// must have been executed.
void narrow_referencing_columns(table_planner& tables, const std::set<object_id>& parents);

}  // namespace penstock
