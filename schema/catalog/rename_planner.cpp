#include "schema/catalog/rename_planner.hpp"

#include <algorithm>

#include "schema/catalog/online_schema_change.hpp"
#include "schema/catalog/selection_planner.hpp"
#include "schema/postgres/table_mapper.hpp"

namespace penstock {
namespace {

net_renames get_net_renames(const ddl::rename_tables& rename, const dialect& server) {
  net_renames renames;
  for (const auto& [from, to] : rename.pairs) {
    const auto previous = renames.extract(server.normalize_name(from));
    renames[server.normalize_name(to)] = previous ? previous.mapped() : server.normalize_name(from);
  }
  std::erase_if(renames, [](const auto& names) { return names.first == names.second; });
  return renames;
}

void rename_shard_values(table_planner& tables, const std::map<object_id, source_name>& new_names) {
  catalog_editor& editor = tables.editor;
  std::map<table_id, std::vector<std::pair<std::string, std::string>>> shard_renames;
  for (const auto& [id, name] : new_names) {
    const source_table_entry& entry = editor.update(id);
    if (entry.table == table_id::none || editor.at(entry.table).model.shard_column.empty() ||
        !editor.at(entry.table).is_created || !editor.is_selected(name))
      continue;
    shard_renames[entry.table].emplace_back(get_shard_value(entry.source.name, editor.get_task()),
                                            get_shard_value(name, editor.get_task()));
  }
  for (const auto& [id, renames] : shard_renames) {
    const target_table& table = editor.at(id).model;
    const auto rename_shard = [&](const std::string& from, const std::string& to) {
      tables.add_operation(operation::update_rows{
          table.name, {{table.shard_column, quote_postgres_string(to)}}, {table.shard_column, from}});
    };
    // A temporary value lets two shards swap under a unique index. No table name ends in a space.
    const std::string suffix = renames.size() > 1 ? " " : "";
    for (const auto& [from, to] : renames) rename_shard(from, to + suffix);
    if (suffix.empty()) continue;
    for (const auto& [from, to] : renames) rename_shard(to + suffix, to);
  }
}

// The table keeps its column rules and its filter, unless its new name has its own.
std::optional<object_settings> get_settings_after_rename(catalog_editor& editor, const source_table_entry& entry) {
  auto settings = resolve_settings(editor, entry);
  if (!settings) return settings;
  settings->columns.insert(entry.settings.columns.begin(), entry.settings.columns.end());
  if (settings->where.empty()) settings->where = entry.settings.where;
  return settings;
}

void rename_referenced_tables(catalog_editor& editor, const net_renames& renames) {
  for (const auto& [id, entry] : editor.get_catalog().objects) {
    for (std::size_t i = 0; i < entry.source.foreign_keys.size(); ++i) {
      const auto renamed =
          std::ranges::find(renames, editor.context.server.normalize_name(entry.source.foreign_keys[i].parent),
                            &net_renames::value_type::second);
      if (renamed != renames.end()) editor.update_metadata(id).source.foreign_keys[i].parent = renamed->first;
    }
  }
}

}  // namespace

void track_new_name(catalog_editor& editor, const source_name& name) {
  const source_table_entry* known = editor.find(name);
  if (known != nullptr && known->is_selected()) return;
  if (source_table_entry* selected = select_table(editor, name)) {
    selected->definition_known = false;
  } else if (known != nullptr && known->source.columns.empty()) {
    invalidate_definition(editor, known->id, "");
  }
}

void track_dropped_columns(catalog_editor& editor, const source_name& name) {
  const source_table_entry* known = editor.find(name);
  if ((known != nullptr && known->is_selected()) || !editor.is_selected(name) ||
      !has_dropped_columns(editor.get_rules().get_settings(name)))
    return;
  (known != nullptr ? editor.update_metadata(known->id) : editor.add_source(name, std::nullopt)).had_dropped_columns =
      true;
}

void plan_renames(table_planner& tables, const ddl_input& input, const ddl::rename_tables& rename) {
  catalog_editor& editor = tables.editor;
  net_renames renames = get_net_renames(rename, input.statement.sql_dialect);
  for (const auto& [to, from] : renames) {
    editor.is_selected(to);  // decides whether it is a shadow table's name while the original is still tracked
    track_dropped_columns(editor, from);
  }
  plan_shadow_table_swaps(tables, input, renames);
  std::map<object_id, source_name> new_names;
  for (const auto& [to, from] : renames) {
    if (const source_table_entry* entry = editor.find(from)) new_names[entry->id] = to;
  }
  rename_shard_values(tables, new_names);
  settings_changes changes;
  for (const auto& [id, name] : new_names) {
    // Before the rename, so that the target table records the name that its rows came from.
    if (!editor.find_settings(name)) tables.detach_source(id, row_retention::keep);
    source_table_entry& entry = editor.update(id);
    if ((entry.is_selected() || entry.had_dropped_columns) &&
        !std::ranges::contains(entry.former_names, entry.source.name))
      entry.former_names.push_back(entry.source.name);
    source_table definition = entry.source;
    rename_table(definition, name, input.statement.sql_dialect);
    editor.rename(id, name);
    entry.source = std::move(definition);
    if (entry.is_selected()) changes[id] = get_settings_after_rename(editor, entry);
  }
  rename_referenced_tables(editor, renames);
  apply_table_settings(tables, changes, editor.get_task());
  for (const auto& [to, from] : renames) {
    // A table that comes from another target database keeps the rules of its old name.
    if (editor.find(to) == nullptr && editor.is_selected(from) && !editor.find_settings(from) &&
        editor.find_settings(to))
      editor.add_source(to, std::nullopt).former_names = {from};
    track_new_name(editor, to);
  }
  editor.update_record().views_are_current = false;
}

}  // namespace penstock
