#pragma once

#include <set>

#include "schema/catalog/table_planner.hpp"
#include "schema/ddl/table_change.hpp"

// A cascade through a table is computed from that table's rows on the target. If the target lacks some of them (the
// table is excluded, filtered, or has a `dml` setting), the task keeps a key table in `_penstock`: the key and foreign
// key columns of all its rows. A key table has a catalog entry of its own, so it is loaded, written and deferred like
// any other table. Its definition is derived from that of its owner, the entry of the same source table.
namespace penstock {

// Creates the key tables that cascades need, updates their definitions, and drops the others. A table gets none if it
// would have to hold a column that the task drops.
void reconcile_key_tables(table_planner& tables);

// Call after `change` is applied to `owner`. Drops the key table if its values may have changed.
void alter_key_table(table_planner& tables, object_id owner, const table_change& change);
// Both have no effect if `owner` has no key table.
void truncate_key_table(table_planner& tables, object_id owner);
void drop_key_table(table_planner& tables, object_id owner);

// Replaces the key tables in `loaded_together` with the pending ones whose loads can start with those tables.
void select_loadable_key_tables(const catalog_editor& editor, std::set<object_id>& loaded_together);

}  // namespace penstock
