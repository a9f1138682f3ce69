#include "schema/catalog/key_tables.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/catalog/deferral_planner.hpp"
#include "schema/catalog/dependency_graph.hpp"
#include "schema/postgres/naming.hpp"
#include "schema/postgres/table_mapper.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

using column_set = std::set<std::string>;  // in lower case

void add_columns(column_set& columns, const std::vector<std::string>& names) {
  for (const std::string& name : names) columns.insert(to_lower(name));
}

// Whether a cascade into `parent` can trigger an action of `key` that a child with `settings` applies.
bool can_trigger(const source_table& parent, const foreign_key& key, const object_settings& settings) {
  const bool applies_on_delete =
      key.on_delete != referential_action::none &&
      settings.applies(key.on_delete == referential_action::cascade ? dml_kind::remove : dml_kind::update);
  const bool applies_on_update = key.on_update != referential_action::none && settings.applies(dml_kind::update);
  const auto is_referenced = [&](const std::string& column) { return contains_name(key.parent_columns, column); };
  return std::ranges::any_of(parent.foreign_keys, [&](const foreign_key& incoming) {
    const bool updates_rows =
        incoming.on_delete == referential_action::set_null || incoming.on_update != referential_action::none;
    return (applies_on_delete && incoming.on_delete == referential_action::cascade) ||
           (applies_on_update && updates_rows && std::ranges::any_of(incoming.columns, is_referenced));
  });
}

bool needs_key_table(const catalog_editor& editor, const source_table_entry& owner) {
  if (!owner.is_selected() || !owner.settings.where.empty() || !owner.settings.applies_all_dml()) return true;
  // It stays until the owner's table has all rows, so that the children need no reload.
  const source_table_entry* key_table = editor.find_key_table(owner.id);
  return key_table != nullptr && (owner.state != table_state::streaming || key_table->state != table_state::streaming);
}

// Column rules also apply to an excluded table.
bool drops_any_column(const catalog_editor& editor, const source_table_entry& owner, column_set columns) {
  try {
    const object_settings settings =
        owner.is_selected() ? owner.settings : editor.get_rules().get_settings(owner.source.name, owner.former_names);
    for (const auto& [former_name, current_name] : owner.former_columns) {
      if (!owner.is_selected() && columns.contains(to_lower(current_name))) columns.insert(former_name);
    }
    return std::ranges::any_of(columns, [&](const std::string& name) { return settings.get_column_rule(name).drop; });
  } catch (const usage_error&) {
    return true;
  }
}

// The columns of the key table of each owner that needs one.
std::map<object_id, column_set> find_key_columns(const catalog_editor& editor) {
  std::map<object_id, column_set> key_columns;
  const object_settings key_table_settings;
  std::vector<std::pair<const source_table*, const object_settings*>> children;
  for (const auto& [id, entry] : editor.get_catalog().objects) {
    if (entry.is_user_table()) children.emplace_back(&entry.source, &entry.settings);
  }
  while (!children.empty()) {
    const auto [child, settings] = children.back();
    children.pop_back();
    for (const foreign_key& key : child->foreign_keys) {
      const source_table_entry* parent = editor.find(key.parent);
      if (parent == nullptr || !parent->definition_known || !can_trigger(parent->source, key, *settings) ||
          !needs_key_table(editor, *parent))
        continue;
      if (!key_columns.contains(parent->id)) children.emplace_back(&parent->source, &key_table_settings);
      add_columns(key_columns[parent->id], key.parent_columns);
    }
  }
  for (auto& [id, columns] : key_columns) {
    const source_table& owner = editor.at(id).source;
    std::erase_if(columns, [&](const std::string& name) { return !owner.find_column(name); });
    if (const source_index* identity = owner.get_identity_index()) {
      for (const key_part& part : identity->parts) columns.insert(to_lower(part.column));
    }
    for (const foreign_key& key : owner.foreign_keys) {
      if (key.cascades()) add_columns(columns, key.columns);
    }
  }
  std::erase_if(key_columns,
                [&](const auto& owner) { return drops_any_column(editor, editor.at(owner.first), owner.second); });
  return key_columns;
}

// Keeps all columns, because row images are indexed by them, but only the indexes that replication needs.
source_table derive_definition(const source_table& owner) {
  source_table definition{.name = owner.name,
                          .columns = owner.columns,
                          .foreign_keys = owner.foreign_keys,
                          .engine = owner.engine,
                          .system_versioned = owner.system_versioned};
  for (source_column& column : definition.columns) {
    column.comment.clear();
    column.auto_increment = false;
  }
  if (const source_index* identity = owner.get_identity_index()) definition.indexes.push_back(*identity);
  for (const foreign_key& key : owner.foreign_keys) {
    const auto supports_lookup = [&](const source_index& index) {
      return std::ranges::equal(index.parts | std::views::take(key.columns.size()), key.columns, equal_ignoring_case,
                                &key_part::column);
    };
    if (!key.cascades() || std::ranges::any_of(definition.indexes, supports_lookup)) continue;
    source_index& index = definition.indexes.emplace_back(fmt::format("cascade_{}", definition.indexes.size()));
    for (const std::string& column : key.columns) index.parts.push_back({.column = column});
  }
  return definition;
}

column_set list_key_columns(const object_settings& settings) {
  column_set columns;
  for (const auto& [name, rule] : settings.columns) {
    if (!rule.drop) columns.insert(name);
  }
  return columns;
}

// The parts of an entry that determine its target table and the values in it, under the target's column names.
source_table get_layout(const source_table_entry& entry, const task_definition& task) {
  source_table layout{.name = task.shard_prefix.empty() ? source_name{} : entry.source.name,
                      .indexes = entry.source.indexes};
  for (const source_column& column : entry.source.columns) {
    const column_rule rule = entry.settings.get_column_rule(column.name);
    if (rule.drop) continue;
    layout.columns.push_back(
        {.name = rule.name, .type = column.type, .nullable = column.nullable, .generated = column.generated});
  }
  std::ranges::sort(layout.columns, {}, &source_column::name);
  for (source_index& index : layout.indexes) {
    index.name.clear();
    for (key_part& part : index.parts) part.column = entry.settings.get_column_rule(part.column).name;
  }
  return layout;
}

void set_definition(source_table_entry& entry, const source_table& owner, column_rules rules) {
  entry.source = derive_definition(owner);
  entry.settings.columns = std::move(rules);
  // Rows that the task does not replicate may have any BIGINT UNSIGNED value.
  entry.widened_columns = list_key_columns(entry.settings);
}

// Returns false, and changes nothing, if the owner's definition and `rules` need a different target table.
bool update_definition(catalog_editor& editor, const source_table_entry& key_table, column_rules rules) {
  source_table_entry updated = key_table;
  set_definition(updated, editor.at(*key_table.key_table_owner).source, std::move(rules));
  if (updated == key_table) return true;
  if (get_layout(updated, editor.get_task()) != get_layout(key_table, editor.get_task())) return false;
  set_definition(editor.update(key_table.id), updated.source, updated.settings.columns);
  return true;
}

void add_key_table(catalog_editor& editor, const source_table_entry& owner, const column_set& columns) {
  // The target names do not depend on the source's, so a renamed column needs no DDL.
  column_rules rules{{"*", {.drop = true}}};
  for (const auto& [index, name] : std::views::enumerate(columns)) rules[name] = {.name = fmt::format("c{}", index)};
  source_table_entry& entry = editor.add_key_table(owner.id);
  set_definition(entry, owner.source, std::move(rules));
  entry.settings.database = editor.context.database;
  entry.settings.target = {"_penstock", truncate_identifier(fmt::format("keys_{}_{}", std::to_underlying(entry.id),
                                                                        editor.context.task_name))};
  editor.assign_target(entry.id, editor.add_target({.model = {.name = entry.settings.target}}).id);
}

}  // namespace

void reconcile_key_tables(table_planner& tables) {
  catalog_editor& editor = tables.editor;
  const auto key_columns = editor.context.follows_binlog ? find_key_columns(editor) : std::map<object_id, column_set>();
  std::vector<object_id> outdated_owners;
  for (const auto& [id, entry] : editor.get_catalog().objects) {
    if (entry.has_key_table != key_columns.contains(id))
      editor.update_metadata(id).has_key_table = !entry.has_key_table;
    if (!entry.key_table_owner) continue;
    const auto columns = key_columns.find(*entry.key_table_owner);
    if (columns == key_columns.end() || !entry.definition_known ||
        columns->second != list_key_columns(entry.settings) ||
        !update_definition(editor, entry, entry.settings.columns))
      outdated_owners.push_back(*entry.key_table_owner);
  }
  for (const object_id owner : outdated_owners) drop_key_table(tables, owner);
  if (editor.context.task_name.empty()) return;
  for (const auto& [owner, columns] : key_columns) {
    if (editor.find_key_table(owner) == nullptr) add_key_table(editor, editor.at(owner), columns);
  }
}

void alter_key_table(table_planner& tables, object_id owner, const table_change& change) {
  const source_table_entry* key_table = tables.editor.find_key_table(owner);
  if (key_table == nullptr) return;
  bool keeps_values = change.unlogged_changes.empty();
  column_rules rules;
  for (const auto& [name, rule] : key_table->settings.columns) {
    keeps_values = keeps_values && !change.columns.dropped.contains(name);
    const auto renamed = change.columns.renamed.find(name);
    rules[renamed == change.columns.renamed.end() ? name : to_lower(renamed->second)] = rule;
  }
  if (!keeps_values || !update_definition(tables.editor, *key_table, std::move(rules))) drop_key_table(tables, owner);
}

void truncate_key_table(table_planner& tables, object_id owner) {
  if (const source_table_entry* key_table = tables.editor.find_key_table(owner))
    tables.delete_source_rows(tables.editor.update(key_table->id));
}

void drop_key_table(table_planner& tables, object_id owner) {
  catalog_editor& editor = tables.editor;
  const source_table_entry* key_table = editor.find_key_table(owner);
  if (key_table == nullptr) return;
  const object_id id = key_table->id;
  const target_table_entry& table = editor.at(key_table->table);
  // The cascades in its backlog will not reach its descendants.
  if (key_table->was_streaming && key_table->state != table_state::streaming) {
    for (const object_id descendant : editor.get_routes()->get_descendants(id)) {
      if (editor.get_catalog().objects.contains(descendant))
        request_reload(editor, descendant, "its rows depend on cascades from a table that has changed");
    }
  }
  editor.assign_target(id, table_id::none);
  if (table.is_created) tables.add_operation(operation::drop_table{table.model.name});
  tables.erase_table(table.id);
  editor.erase(id);
}

void select_loadable_key_tables(const catalog_editor& editor, std::set<object_id>& loaded_together) {
  const auto& objects = editor.get_catalog().objects;
  std::erase_if(loaded_together,
                [&](object_id id) { return !objects.contains(id) || objects.at(id).key_table_owner.has_value(); });
  for (const auto& [id, entry] : objects) {
    if (entry.key_table_owner && is_pending(entry.state) &&
        find_deferral(editor.get_record(), entry.settings.target) == nullptr)
      loaded_together.insert(id);
  }
  const auto is_blocked = [&](object_id id) {
    return objects.at(id).key_table_owner &&
           !are_parents_ready(editor, objects.at(id).source, load_id::none, loaded_together);
  };
  for (auto blocked = std::ranges::find_if(loaded_together, is_blocked); blocked != loaded_together.end();
       blocked = std::ranges::find_if(loaded_together, is_blocked))
    loaded_together.erase(blocked);
}

}  // namespace penstock
