#include "schema/catalog/deferral_planner.hpp"

#include <algorithm>

#include "schema/catalog/dependency_graph.hpp"
#include "schema/catalog/name_registry.hpp"
#include "schema/overloaded.hpp"

namespace penstock {
namespace {

std::set<target_name> list_used_names(const target_operation& planned) {
  std::set<target_name> names;
  const auto add_table = overloaded{
      [&](const target_name& name) { names.insert(name); },
      [&](const target_table& table) {
        for (const std::string& name : list_relation_names(table)) names.insert({table.name.schema, name});
      },
  };
  std::visit(overloaded{
                 [](const operation::create_schema&) {},
                 [&](const operation::alter_table& alter) {
                   add_table(alter.from);
                   add_table(alter.to);
                 },
                 [&](const operation::rename_relation& rename) {
                   names = {rename.table, rename.relation, {rename.relation.schema, rename.new_name}};
                 },
                 [&](const operation::set_schema& move) { names = {move.table, {move.schema, move.table.table}}; },
                 [&](const operation::drop_views& drop) {
                   names = {drop.views.begin(), drop.views.end()};
                   add_table(drop.table);
                 },
                 [&](const auto& other) { add_table(other.table); },
             },
             planned);
  return names;
}

deferral& get_deferral(catalog_editor& editor, load_id load) {
  return *std::ranges::find(editor.update_record().deferrals, load, &deferral::load);
}

// A cascade through a deferred table is computed from its rows, so the tables below it must be replayed with it.
bool defer_cascade_children(catalog_editor& editor) {
  bool has_changed = false;
  for (const auto& [id, child] : editor.get_catalog().objects) {
    if (!applies_changes(child.state)) continue;
    for (const source_name& name : list_cascade_parents(child.source)) {
      const source_table_entry* parent = editor.find(name);
      if (parent != nullptr) parent = &get_cascade_source(editor, *parent);
      if (parent == nullptr || !applies_changes(parent->state) || !is_cascade_child(parent->source)) continue;
      const target_name& parent_table = editor.at(parent->table).model.name;
      const target_name& child_table = editor.at(child.table).model.name;
      const deferral* parent_deferral = find_deferral(editor.get_record(), parent_table);
      if (parent_deferral == nullptr || parent_deferral->names.contains(child_table)) continue;
      extend_deferral(editor, {parent_table, child_table});
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace

std::vector<operation_group> group_operations(std::vector<target_operation> operations) {
  std::vector<operation_group> groups;
  std::map<target_name, std::size_t> group_indexes;
  std::vector<target_name> first_names;
  for (const target_operation& planned : operations) {
    const std::set<target_name> names = list_used_names(planned);
    std::set<std::size_t> related;
    for (const target_name& name : names) {
      if (const auto found = group_indexes.find(name); found != group_indexes.end()) related.insert(found->second);
    }
    const std::size_t index = related.empty() ? groups.size() : related.extract(related.begin()).value();
    operation_group& group = index == groups.size() ? groups.emplace_back() : groups[index];
    const auto add_names = [&](const std::set<target_name>& added) {
      group.names.insert(added.begin(), added.end());
      for (const target_name& name : added) group_indexes[name] = index;
    };
    for (const std::size_t other_index : related) add_names(std::exchange(groups[other_index].names, {}));
    add_names(names);
    first_names.push_back(*names.begin());
  }
  for (auto [planned, name] : std::views::zip(operations, first_names))
    groups[group_indexes.at(name)].operations.push_back(std::move(planned));
  std::erase_if(groups, [](const operation_group& group) { return group.operations.empty(); });
  return groups;
}

const deferral* find_deferral(const pipeline_record& record, const target_name& name) {
  const auto found =
      std::ranges::find_if(record.deferrals, [&](const deferral& deferred) { return deferred.names.contains(name); });
  return found == record.deferrals.end() ? nullptr : &*found;
}

load_id extend_deferral(catalog_editor& editor, const std::set<target_name>& names) {
  std::set<load_id> loads;
  for (const target_name& name : names) {
    if (const deferral* deferred = find_deferral(editor.get_record(), name)) loads.insert(deferred->load);
  }
  if (loads.empty()) return load_id::none;
  const load_id load = loads.extract(loads.begin()).value();
  for (const load_id other : loads) {
    get_deferral(editor, load).names.merge(get_deferral(editor, other).names);
    get_deferral(editor, load).tables.merge(get_deferral(editor, other).tables);
    std::erase_if(editor.update_record().deferrals, [&](const deferral& deferred) { return deferred.load == other; });
    editor.get_edit().merged_deferrals.emplace_back(other, load);
  }
  get_deferral(editor, load).names.insert(names.begin(), names.end());
  return load;
}

void reconcile_deferrals(catalog_editor& editor) {
  if (editor.get_record().deferrals.empty()) return;
  while (defer_cascade_children(editor)) {
  }
  for (const auto& [id, entry] : editor.get_catalog().objects) {
    if (entry.table == table_id::none) continue;
    const deferral* deferred = find_deferral(editor.get_record(), editor.at(entry.table).model.name);
    if (deferred == nullptr) continue;
    if (!deferred->tables.contains(entry.table)) get_deferral(editor, deferred->load).tables.insert(entry.table);
    if (applies_changes(entry.state) && entry.load != deferred->load)
      editor.apply_event(id, table_event::deferred, "", deferred->load);
  }
}

void end_deferral(catalog_editor& editor, load_id load) {
  for (const auto& [id, entry] : editor.get_catalog().objects) {
    if (entry.load == load) editor.apply_event(id, table_event::backlog_drained);
  }
  std::erase_if(editor.update_record().deferrals, [&](const deferral& deferred) { return deferred.load == load; });
  editor.update_record().views_are_current = editor.get_record().views_are_current && editor.get_record().views.empty();
  editor.get_edit().completed_loads.push_back(load);
}

deferred_edit snapshot_deferral(const catalog_editor& editor, const deferral& deferred) {
  deferred_edit snapshot{.definition = editor.get_task(), .table_ids = deferred.tables};
  for (const table_id id : deferred.tables) {
    if (!editor.get_catalog().tables.contains(id)) continue;
    snapshot.targets.push_back(editor.at(id));
    for (const source_table_entry* entry : editor.list_sources(id)) {
      source_table_entry& copy = snapshot.sources.emplace_back(*entry);
      copy.state = applies_changes(entry->state) ? table_state::streaming : table_state::pending;
      copy.load = load_id::none;
      // Cascade changes refer to the parent's foreign key links.
      for (const source_name& name : list_cascade_parents(entry->source)) {
        const source_table_entry* parent = editor.find(name);
        if (parent == nullptr || deferred.tables.contains(parent->table)) continue;
        snapshot.sources.push_back({.id = parent->id,
                                    .source = parent->source,
                                    .definition_known = parent->definition_known,
                                    .state = table_state::unselected});
      }
    }
  }
  return snapshot;
}

void merge_snapshot(deferred_edit& snapshot, deferred_edit newer) {
  if (newer.definition) snapshot.definition = std::move(newer.definition);
  std::erase_if(snapshot.targets, [&](const target_table_entry& table) { return newer.table_ids.contains(table.id); });
  std::erase_if(snapshot.sources,
                [&](const source_table_entry& entry) { return newer.table_ids.contains(entry.table); });
  std::ranges::move(newer.targets, std::back_inserter(snapshot.targets));
  for (source_table_entry& entry : newer.sources) {
    const auto known = std::ranges::find(snapshot.sources, entry.id, &source_table_entry::id);
    if (known == snapshot.sources.end()) {
      snapshot.sources.push_back(std::move(entry));
    } else if (entry.is_selected() || !known->is_selected()) {
      *known = std::move(entry);
    }
  }
  snapshot.table_ids.merge(newer.table_ids);
}

}  // namespace penstock
