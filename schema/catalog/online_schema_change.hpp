#pragma once

#include <map>

#include "schema/catalog/ddl_planner.hpp"

// gh-ost and pt-online-schema-change alter a shadow table, copy the rows into it, and swap it with the original.
// Shadow tables are not replicated: their DDL is recorded, and replayed on the original at the swap.
namespace penstock {

// From each new name to the name that the table had before the statement.
using net_renames = std::map<source_name, source_name>;

// The tracked table that `name` is a shadow table of, or null.
const source_table_entry* find_shadowed_entry(const catalog_editor& editor, const source_name& name);

// Returns whether the statement creates a shadow table.
bool record_shadow_table_creation(catalog_editor& editor, const ddl::create_table& create,
                                  const logged_statement& statement);
void record_shadow_table_alter(catalog_editor& editor, const source_name& name, const logged_statement& statement);

// Plans each swap among `renames` as one ALTER TABLE, and removes it from `renames`.
void plan_shadow_table_swaps(table_planner& tables, const ddl_input& input, net_renames& renames);

}  // namespace penstock
