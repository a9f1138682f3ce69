#include "schema/catalog/selection_planner.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/catalog/column_planner.hpp"
#include "schema/postgres/table_mapper.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

// Whether `new_settings` would load the same rows and values, whatever their names.
bool loads_same_data(const source_table_entry& entry, const object_settings& new_settings) {
  const object_settings& settings = entry.settings;
  const auto has_same_conversion = [&](const source_column& column) {
    const column_rule old_rule = settings.get_column_rule(column.name);
    const column_rule new_rule = new_settings.get_column_rule(column.name);
    return old_rule.drop == new_rule.drop && old_rule.type == new_rule.type &&
           find_configured_type(column.type, settings.types) == find_configured_type(column.type, new_settings.types);
  };
  const bool enables_no_operation =
      std::ranges::includes(settings.dml, new_settings.dml) && std::ranges::includes(settings.ddl, new_settings.ddl);
  return settings.where == new_settings.where && enables_no_operation &&
         std::ranges::all_of(entry.source.columns, has_same_conversion);
}

std::map<std::string, std::string> find_renamed_columns(const std::vector<std::string>& old_names,
                                                        const std::vector<std::string>& new_names) {
  std::map<std::string, std::string> renames;
  for (const auto& [old_name, new_name] : std::views::zip(old_names, new_names)) {
    if (!old_name.empty() && !new_name.empty() && old_name != new_name) renames[old_name] = new_name;
  }
  return renames;
}

// The target tables that can be renamed: all their sources map to one new name, which nothing else has or needs.
std::map<table_id, target_name> find_table_moves(table_planner& tables, const settings_changes& changes) {
  const catalog_editor& editor = tables.editor;
  std::map<table_id, target_name> moves;
  std::set<table_id> visited;
  for (const auto& [id, settings] : changes) {
    const source_table_entry& entry = editor.at(id);
    if (!settings || entry.table == table_id::none || !visited.insert(entry.table).second) continue;
    const auto has_same_target = [&](const source_table_entry* other) {
      return changes.contains(other->id) && changes.at(other->id) && changes.at(other->id)->target == settings->target;
    };
    const target_table_entry& table = editor.at(entry.table);
    const bool is_movable =
        !table.is_preexisting && editor.get_task().shard_prefix.empty() && settings->target != table.model.name;
    if (is_movable && std::ranges::all_of(editor.list_sources(table.id), has_same_target) &&
        !std::ranges::contains(moves | std::views::values, settings->target)) {
      moves[table.id] = settings->target;
    }
  }
  const auto is_blocked = [&](const auto& move) {
    const target_table_entry* existing = editor.find(move.second);
    return existing != nullptr ? !moves.contains(existing->id) : !tables.is_name_available(move.second);
  };
  for (auto blocked = std::ranges::find_if(moves, is_blocked); blocked != moves.end();
       blocked = std::ranges::find_if(moves, is_blocked)) {
    moves.erase(blocked);
  }
  return moves;
}

// Returns whether the table needs a load.
bool change_settings(table_planner& tables, object_id id, const object_settings& settings, bool keeps_target,
                     const task_definition& previous_task) {
  catalog_editor& editor = tables.editor;
  const source_table_entry& entry = editor.at(id);
  const bool is_preexisting = entry.table != table_id::none && editor.at(entry.table).is_preexisting;
  if (!keeps_target)
    tables.detach_source(
        id, entry.settings.ignores_deletes() || is_preexisting ? row_retention::keep : row_retention::remove);
  const bool needs_load = !keeps_target || previous_task.zero_dates_as_null != editor.get_task().zero_dates_as_null ||
                          !loads_same_data(entry, settings);
  const auto old_names = get_target_column_names(entry, previous_task);
  editor.update(id).settings = settings;
  const auto renames = find_renamed_columns(old_names, get_target_column_names(entry, editor.get_task()));
  if (!keeps_target || renames.empty()) return needs_load;
  if (tables.is_shared(entry.table) || is_preexisting) return true;
  rename_target_columns(tables, entry.table, renames);
  return needs_load;
}

}  // namespace

std::optional<object_settings> resolve_settings(catalog_editor& editor, const source_table_entry& entry) {
  auto settings = editor.find_settings(entry.source.name, entry.former_names);
  if (!settings) return settings;
  // A rule for a column's former name applies to its current name.
  column_renames renames = entry.former_columns;
  std::erase_if(renames, [&](const auto& rename) {
    const auto& [former_name, current_name] = rename;
    return (entry.source.find_column(former_name) && !settings->get_column_rule(former_name).drop) ||
           settings->columns.contains(to_lower(current_name));
  });
  if (!renames.empty()) rename_columns_in_settings(*settings, renames);
  const bool is_preexisting = entry.table != table_id::none && editor.at(entry.table).is_preexisting;
  if (!entry.former_names.empty() && (is_preexisting || !settings->applies(ddl_kind::rename_table)))
    settings->target = entry.settings.target;
  return settings;
}

source_table_entry* select_table(catalog_editor& editor, const source_name& name) {
  auto settings = editor.find_settings(name);
  if (!settings) return nullptr;
  source_table_entry& entry = editor.add_source(name, std::move(settings));
  // It may have been tracked under other names.
  entry.settings = resolve_settings(editor, entry).value_or(entry.settings);
  return &entry;
}

std::set<object_id> apply_table_settings(table_planner& tables, const settings_changes& changes,
                                         const task_definition& previous_task) {
  catalog_editor& editor = tables.editor;
  std::set<object_id> reloaded;
  std::set<table_id> changed_tables;
  const auto moves = find_table_moves(tables, changes);
  for (const auto& [id, settings] : changes) {
    if (!settings) {
      tables.detach_source(id, row_retention::keep);
      deselect(editor, id);
      continue;
    }
    const table_id table = editor.at(id).table;
    const bool keeps_target =
        table != table_id::none && (moves.contains(table) || editor.at(table).model.name == settings->target);
    if (keeps_target) changed_tables.insert(table);
    if (!change_settings(tables, id, *settings, keeps_target, previous_task)) continue;
    editor.apply_event(id, table_event::selected, "its settings have changed");
    reloaded.insert(id);
  }
  const auto has_rows = [&](table_id id) { return editor.at(id).is_created && !editor.at(id).is_initial_load; };
  for (const table_id id : moves | std::views::keys | std::views::filter(has_rows)) {
    tables.drop_dependent_views(editor.at(id).model.name);
    tables.add_operation(operation::record_name_references{tables.get_applied_schema(id)});
  }
  // Temporary names let tables swap.
  if (moves.size() > 1) {
    for (const auto& [id, name] : moves) {
      tables.move_table(
          id, {editor.at(id).model.name.schema, fmt::format("_penstock_renaming_{}", std::to_underlying(id))});
    }
  }
  for (const auto& [id, name] : moves) tables.move_table(id, name);
  for (const auto& [id, name] : moves) {
    if (has_rows(id)) tables.add_operation(operation::restore_name_references{name});
  }
  for (const table_id id : changed_tables) {
    if (!moves.contains(id) && are_all_sources_streaming(editor, id)) tables.alter_in_place(id);
  }
  return reloaded;
}

std::set<object_id> discover_objects(catalog_editor& editor, std::span<const listed_object> listed) {
  std::set<object_id> added;
  for (const auto& [name, is_view] : listed) {
    if (is_view) {
      const auto settings = editor.find_settings(name);
      if (settings && !std::ranges::contains(editor.get_record().views, name, &view_record::source))
        editor.update_record().views.push_back({.source = name, .target = settings->target});
    } else if (const source_table_entry* known = editor.find(name); known == nullptr || !known->is_selected()) {
      if (const source_table_entry* entry = select_table(editor, name)) added.insert(entry->id);
    }
  }
  editor.update_record().views_are_current = false;
  return added;
}

void plan_selection(table_planner& tables, const task_definition& definition, bool is_rollback,
                    std::span<const listed_object> listed) {
  catalog_editor& editor = tables.editor;
  const task_definition previous_task = editor.get_task();
  const selection previous_rules = editor.get_rules();
  editor.set_definition(definition);
  const bool affects_all_tables = previous_task.lower_names != definition.lower_names ||
                                  previous_task.zero_dates_as_null != definition.zero_dates_as_null;
  settings_changes changes;
  for (const auto& [id, entry] : editor.get_catalog().objects) {
    if (entry.key_table_owner && affects_all_tables) editor.apply_event(id, table_event::invalidated);
    if (!entry.is_user_table()) continue;
    auto settings = resolve_settings(editor, entry);
    // The collation setting takes effect only at finalization, so it does not cancel a load.
    if (!affects_all_tables && settings && settings->is_equal_ignoring_collation(entry.settings)) {
      if (*settings != entry.settings) editor.update_metadata(id).settings = *settings;
      continue;
    }
    // Adjustments that DDL made to the settings stay while the rules for the table are unchanged.
    if (affects_all_tables || !settings ||
        previous_rules.get_settings(entry.source.name, entry.former_names) !=
            editor.get_rules().get_settings(entry.source.name, entry.former_names))
      changes[id] = std::move(settings);
  }
  const pipeline_record& record = editor.get_record();
  for (const auto& [id, settings] : changes) {
    const table_id table = editor.at(id).table;
    const bool was_added = is_rollback && !settings && record.modified.contains(id) && table != table_id::none;
    if (was_added && (record.added_tables.contains(table) || tables.is_shared(table)))
      tables.detach_source(id, row_retention::remove);
  }
  std::set<object_id> modified = apply_table_settings(tables, changes, previous_task);
  modified.merge(discover_objects(editor, listed));
  for (const object_id id : modified) {
    const source_table_entry& entry = editor.at(id);
    if (!previous_rules.selects(entry.source.name) ||
        previous_rules.get_settings(entry.source.name).target != entry.settings.target)
      tables.apply_existing_rows_policy(entry, is_rollback ? existing_rows_policy::replace : definition.existing_rows);
  }
  editor.update_record().has_loaded_modified = false;
  editor.update_record().modified = is_rollback ? std::set<object_id>() : std::move(modified);
  editor.update_record().added_tables.clear();
}

catalog copy_name_history(const catalog& tables) {
  catalog history;
  for (const auto& [id, entry] : tables.objects) {
    if (entry.key_table_owner || (!entry.had_dropped_columns && !has_dropped_columns(entry.settings))) continue;
    history.objects[id] = {.id = id,
                           .source = entry.source,
                           .definition_known = entry.definition_known,
                           .state = table_state::unselected,
                           .had_dropped_columns = true,
                           .former_names = entry.former_names,
                           .former_columns = entry.former_columns};
  }
  return history;
}

}  // namespace penstock
