#include "schema/catalog/load_planner.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/catalog/archive_planner.hpp"
#include "schema/catalog/deferral_planner.hpp"
#include "schema/postgres/naming.hpp"
#include "schema/text.hpp"

namespace penstock {

std::vector<object_id> plan_load_start(table_planner& tables, std::span<const object_id> sources) {
  catalog_editor& editor = tables.editor;
  const table_id table = editor.at(sources[0]).table;
  for (const object_id id : sources) {
    if (is_archive(editor, editor.at(id))) align_archive_schema(tables, id);
  }
  tables.prepare_for_load(table);
  std::vector<object_id> loaded;
  for (const object_id id : sources) {
    if (editor.get_task().has(phase::copy) || editor.at(id).key_table_owner ||
        (editor.at(id).was_streaming && editor.context.follows_binlog)) {
      loaded.push_back(id);
      continue;
    }
    editor.apply_event(id, table_event::load_skipped);
    if (id == sources[0] || !editor.at(table).is_initial_load) tables.complete_table(table);
  }
  return loaded;
}

bool needs_consistent_snapshot(const route& table, const catalog& tables, bool is_staged) {
  const table_plan& plan = *table.plan;
  if (!plan.has_key || plan.has_ambiguous_keys || !table.parents.empty()) return true;
  // Without a staging table, idempotent replay would hide a key collision between shards, and could violate a unique
  // index that exists from the start.
  const bool is_preexisting = tables.tables.at(tables.objects.at(table.id).table).is_preexisting;
  return !is_staged && (!plan.can_identify_source_rows || (is_preexisting && !plan.unique_key_columns.empty()));
}

void plan_lookup_indexes(table_planner& tables, const table_plan& plan) {
  std::vector<std::vector<std::size_t>> lookup_keys;
  if (plan.has_key) lookup_keys.push_back(plan.key);
  for (const foreign_key& key : plan.source.foreign_keys) {
    const auto field = key.cascades() ? plan.find_field(plan.source.get_column_index(key.columns[0])) : std::nullopt;
    if (field) lookup_keys.push_back({*field});
  }
  for (const auto& fields : lookup_keys) {
    target_index lookup_index;
    for (const std::size_t field : fields)
      lookup_index.parts.push_back({.column = lookup_index.columns.emplace_back(plan.fields[field].column.name)});
    const auto is_lookup_column = [&](const index_part& part) {
      return std::ranges::contains(lookup_index.columns, part.column);
    };
    const auto supports_lookup = [&](const target_index& index) {
      const auto prefix_length =
          static_cast<std::size_t>(std::ranges::find_if_not(index.parts, is_lookup_column) - index.parts.begin());
      return index.method == "btree" &&
             (prefix_length == lookup_index.parts.size() || (index.unique && prefix_length == index.parts.size()));
    };
    if (std::ranges::any_of(plan.table.indexes, supports_lookup)) continue;
    lookup_index.name =
        truncate_identifier(fmt::format("_penstock_{}_by_{}", plan.table.name.table, join(lookup_index.columns, "_")));
    tables.add_operation(operation::create_index{plan.table.name, std::move(lookup_index)});
  }
}

void plan_load_completion(table_planner& tables, load_id load, std::span<const object_id> sources) {
  catalog_editor& editor = tables.editor;
  editor.get_edit().completed_loads.push_back(load);
  std::set<table_id> target_ids;
  for (const object_id id : sources) {
    editor.apply_event(id, table_event::backlog_drained);
    if (editor.at(id).gap != archive_gap{}) editor.update(id).gap = {};
    editor.get_edit().redefined_sources.insert(id);
    target_ids.insert(editor.at(id).table);
  }
  for (const table_id id : target_ids) {
    if (editor.at(id).is_initial_load) {
      editor.update_metadata(id).is_initial_load = false;
      tables.set_applied_schema(editor.at(id).model);
      if (editor.context.follows_binlog)
        tables.add_operation(operation::restore_name_references{editor.at(id).model.name});
    } else if (are_all_sources_streaming(editor, id) &&
               (tables.is_shared(id) || !editor.at(id).model.shard_column.empty())) {
      tables.alter_in_place(id);  // restores the constraints that were relaxed for the load
    }
    if (editor.at(id).has_outdated_model && are_all_sources_streaming(editor, id)) {
      editor.update_metadata(id).has_outdated_model = false;
      tables.alter_in_place(id);
    }
  }
  if (!editor.get_record().views.empty()) editor.update_record().views_are_current = false;
}

void apply_schema_hints(table_planner& tables, const schema_hints& hints) {
  catalog_editor& editor = tables.editor;
  std::set<table_id> changed_tables;
  for (const auto& [name, column] : hints.widened_columns) {
    const source_table_entry* entry = editor.find(name);
    if (entry == nullptr || entry->widened_columns.contains(column)) continue;
    editor.get_edit().notices.push_back(
        {fmt::format(
             "{}.{} has a value beyond the range of bigint; it and the columns that reference it become numeric(20)",
             name.to_text(), column),
         true});
    editor.update(entry->id).widened_columns.insert(column);
    for (const auto& [id, other] : editor.get_catalog().objects) {
      if (id == entry->id || !other.source.foreign_keys.empty()) changed_tables.insert(other.table);
    }
  }
  for (const target_name& name : hints.uses_hashed_indexes) {
    const target_table_entry* table = editor.find(name);
    if (table == nullptr || table->uses_hashed_indexes) continue;
    editor.get_edit().notices.push_back(
        {fmt::format("{} has a value too long for an index entry; its widest indexes will hold hashes", name.to_text()),
         true});
    editor.update(table->id).uses_hashed_indexes = true;
    changed_tables.insert(table->id);
    // A deferral may hold the oversized row before the operations that make room for it.
    if (find_deferral(editor.get_record(), name) == nullptr) continue;
    for (const source_table_entry* entry : editor.list_sources(table->id))
      request_reload(editor, entry->id, "its deferred changes may not fit its indexes");
  }
  changed_tables.erase(table_id::none);
  for (const table_id id : changed_tables) tables.alter_in_place(id);
}

}  // namespace penstock
