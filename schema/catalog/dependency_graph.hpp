#pragma once

#include <ranges>
#include <set>
#include <vector>

#include "schema/catalog/catalog_editor.hpp"

// The order that cascading foreign keys impose on loads. The binlog omits the rows that a cascade changes, so they are
// computed from the parent's row events and from the intermediate tables on the target.
namespace penstock {

// The names of the tables whose deletes or updates cascade into `child`.
inline auto list_cascade_parents(const source_table& child) {
  return child.foreign_keys | std::views::filter(&foreign_key::cascades) | std::views::transform(&foreign_key::parent);
}

inline bool is_cascade_child(const source_table& table) { return !list_cascade_parents(table).empty(); }

// The entry whose rows on the target the cascades through `parent` are computed from: its key table, or `parent`.
const source_table_entry& get_cascade_source(const catalog_editor& editor, const source_table_entry& parent);

// Whether cascades into `child` can be computed. Parents in `child_load` or in `loaded_together` count as current.
bool are_parents_ready(const catalog_editor& editor, const source_table& child, load_id child_load,
                       const std::set<object_id>& loaded_together);

// Call after planning. Tracks the parents of tracked tables, reloads the children of parents that are not ready, and
// erases unselected entries that nothing needs.
void reconcile_dependencies(catalog_editor& editor);

// Partitions `tables` into loads. The shards of a new table share one, and so do tables that a cascade passes through.
std::vector<std::vector<object_id>> group_loads(const catalog_editor& editor, const std::set<object_id>& tables);

}  // namespace penstock
