#pragma once

#include "schema/catalog/ddl_planner.hpp"

namespace penstock {

// Plans RENAME TABLE. Only its net effect counts, so an intermediate name in a swap need not be selected.
void plan_renames(table_planner& tables, const ddl_input& input, const ddl::rename_tables& rename);

// For a name that an untracked table has taken: selects it, or marks a tracked parent of that name as unknown.
void track_new_name(catalog_editor& editor, const source_name& name);

// Call before a table is altered or renamed. If it goes to another target database and has dropped columns, tracks its
// table and column names, so that those columns stay dropped if a later rename brings it to this database.
void track_dropped_columns(catalog_editor& editor, const source_name& name);

}  // namespace penstock
