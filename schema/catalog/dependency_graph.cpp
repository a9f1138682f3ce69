#include "schema/catalog/dependency_graph.hpp"

#include <algorithm>

#include "schema/catalog/deferral_planner.hpp"

namespace penstock {
namespace {

// Whether the definitions of `parent` and of all unselected tables above it are known.
bool is_fully_tracked(const catalog_editor& editor, const source_table_entry* parent,
                      const std::set<object_id>& loaded_together, std::set<object_id>& visited) {
  if (parent == nullptr) return false;
  if (loaded_together.contains(parent->id) || !visited.insert(parent->id).second) return true;
  if (!parent->definition_known || parent->is_selected()) return parent->definition_known;
  return std::ranges::all_of(list_cascade_parents(parent->source), [&](const source_name& name) {
    return is_fully_tracked(editor, editor.find(name), loaded_together, visited);
  });
}

bool is_parent_ready(const catalog_editor& editor, const source_table_entry& parent,
                     const source_table_entry& row_source, load_id child_load,
                     const std::set<object_id>& loaded_together) {
  if (loaded_together.contains(row_source.id)) return true;
  // A cascade through a parent is computed from its rows on the target, which must be as current as the child's.
  const bool is_intermediate = row_source.is_selected() && is_cascade_child(row_source.source);
  const bool is_current =
      row_source.state == table_state::streaming || (child_load != load_id::none && row_source.load == child_load);
  std::set<object_id> visited;
  return is_fully_tracked(editor, &parent, loaded_together, visited) && (!is_intermediate || is_current);
}

// Whether `child` can keep its rows. The first load of a key table does not prevent that: until it completes, a cascade
// that needs the key table reloads the child.
bool receives_cascades(const catalog_editor& editor, const source_table_entry& child, std::set<object_id>& visited) {
  if (!visited.insert(child.id).second) return true;
  return std::ranges::all_of(list_cascade_parents(child.source), [&](const source_name& name) {
    const source_table_entry* parent = editor.find(name);
    if (parent == nullptr) return false;
    const source_table_entry& row_source = get_cascade_source(editor, *parent);
    return is_parent_ready(editor, *parent, row_source, child.load, {}) ||
           (row_source.key_table_owner && !row_source.was_streaming &&
            is_parent_ready(editor, *parent, *parent, child.load, {}) &&
            receives_cascades(editor, row_source, visited));
  });
}

bool track_missing_parents(catalog_editor& editor) {
  std::set<source_name> missing;
  for (const auto& [id, entry] : editor.get_catalog().objects) {
    for (const source_name& parent : list_cascade_parents(entry.source)) {
      if (editor.find(parent) == nullptr) missing.insert(parent);
    }
  }
  // Every selected table is tracked, so a selected name that is not tracked is known to have no table.
  for (const source_name& name : missing)
    editor.add_source(name, std::nullopt).definition_known = editor.find_settings(name).has_value();
  return !missing.empty();
}

bool propagate_reloads(catalog_editor& editor) {
  bool has_changed = false;
  for (const auto& [id, entry] : editor.get_catalog().objects) {
    std::set<object_id> visited;
    if ((!entry.is_streaming() && !has_load(entry.state)) || receives_cascades(editor, entry, visited)) continue;
    request_reload(editor, id, "its rows depend on cascades from a table that is being reloaded");
    has_changed = true;
  }
  return has_changed;
}

std::set<object_id> find_unselected_ancestors(const catalog_editor& editor) {
  std::set<object_id> ancestors;
  std::vector<const source_table_entry*> unvisited;
  for (const auto& [id, entry] : editor.get_catalog().objects) {
    if (entry.is_selected()) unvisited.push_back(&entry);
  }
  while (!unvisited.empty()) {
    const source_table& child = unvisited.back()->source;
    unvisited.pop_back();
    for (const source_name& name : list_cascade_parents(child)) {
      const source_table_entry* parent = editor.find(name);
      if (parent != nullptr && !parent->is_selected() && ancestors.insert(parent->id).second)
        unvisited.push_back(parent);
    }
  }
  return ancestors;
}

void prune_unselected_entries(catalog_editor& editor) {
  const auto entries = editor.get_catalog().objects | std::views::values;
  if (std::ranges::all_of(entries, &source_table_entry::is_selected)) return;
  const bool has_pending_table = std::ranges::any_of(entries, is_pending, &source_table_entry::state);
  const std::set<object_id> ancestors = find_unselected_ancestors(editor);
  std::vector<object_id> unneeded;
  for (const source_table_entry& entry : entries) {
    if (entry.is_selected() || ancestors.contains(entry.id)) continue;
    const bool may_exist = !entry.source.columns.empty() || !entry.definition_known;
    // While a table is pending, this entry may be an ancestor that only the table's new definition refers to.
    const bool is_needed = (entry.had_dropped_columns && may_exist) || has_pending_table;
    if (!is_needed || editor.find(entry.source.name) != &entry) unneeded.push_back(entry.id);
  }
  for (const object_id id : unneeded) editor.erase(id);
}

}  // namespace

const source_table_entry& get_cascade_source(const catalog_editor& editor, const source_table_entry& parent) {
  const source_table_entry* key_table = editor.find_key_table(parent.id);
  return key_table != nullptr ? *key_table : editor.at(parent.id);
}

bool are_parents_ready(const catalog_editor& editor, const source_table& child, load_id child_load,
                       const std::set<object_id>& loaded_together) {
  return std::ranges::all_of(list_cascade_parents(child), [&](const source_name& name) {
    const source_table_entry* parent = editor.find(name);
    return parent != nullptr &&
           is_parent_ready(editor, *parent, get_cascade_source(editor, *parent), child_load, loaded_together);
  });
}

void reconcile_dependencies(catalog_editor& editor) {
  prune_unselected_entries(editor);
  reconcile_deferrals(editor);
  while (editor.context.follows_binlog && (track_missing_parents(editor) || propagate_reloads(editor))) {
  }
  reconcile_deferrals(editor);  // a table that waits for a reload stays in its deferral
}

std::vector<std::vector<object_id>> group_loads(const catalog_editor& editor, const std::set<object_id>& tables) {
  // A disjoint-set forest.
  std::map<object_id, object_id> parent_nodes;
  const auto find_root = [&](object_id id) {
    while (parent_nodes.contains(id)) id = parent_nodes[id];
    return id;
  };
  const auto merge_groups = [&](object_id first, object_id second) {
    const auto [low, high] = std::minmax({find_root(first), find_root(second)});
    if (low != high) parent_nodes[high] = low;
  };
  std::map<table_id, object_id> first_shards;
  for (const object_id id : tables) {
    const source_table_entry& entry = editor.at(id);
    if (editor.at(entry.table).is_initial_load) merge_groups(id, first_shards.emplace(entry.table, id).first->second);
    for (const source_name& name : list_cascade_parents(entry.source)) {
      const source_table_entry* parent = editor.find(name);
      if (parent == nullptr || !is_cascade_child(parent->source)) continue;
      if (const object_id row_source = get_cascade_source(editor, *parent).id; tables.contains(row_source))
        merge_groups(id, row_source);
    }
  }
  std::map<object_id, std::vector<object_id>> groups_by_root;
  for (const object_id id : tables) groups_by_root[find_root(id)].push_back(id);
  const auto groups = groups_by_root | std::views::values;
  return {groups.begin(), groups.end()};
}

}  // namespace penstock
