#pragma once

#include <map>
#include <optional>
#include <span>

#include "schema/catalog/table_planner.hpp"

// Plans changes of a table's settings, which follow from a new task definition or from a rename on the source.
namespace penstock {

// Empty settings deselect the table.
using settings_changes = std::map<object_id, std::optional<object_settings>>;

// The table's settings under the editor's rules, including rules for its former names. Empty unless the rules select it
// for this target database.
std::optional<object_settings> resolve_settings(catalog_editor& editor, const source_table_entry& entry);

// Tracks the table as pending if the rules select it for this target database; otherwise returns null.
source_table_entry* select_table(catalog_editor& editor, const source_name& name);

// Applies all changes together, so that target names may swap. A deselected table keeps its rows on the target.
// Returns the tables that need a load.
std::set<object_id> apply_table_settings(table_planner& tables, const settings_changes& changes,
                                         const task_definition& previous_task);

// Tracks the selected tables and views among `listed` that are not tracked yet. Returns the new tables.
std::set<object_id> discover_objects(catalog_editor& editor, std::span<const listed_object> listed);

// Changes the pipeline to another task definition. A rollback also removes what the previous definition created.
void plan_selection(table_planner& tables, const task_definition& definition, bool is_rollback,
                    std::span<const listed_object> listed);

// The entries that a pipeline for another target database needs to keep dropped columns out of tables that move there.
catalog copy_name_history(const catalog& tables);

}  // namespace penstock
