// The members of table_planner that decide which target table, and which relation names, a source table gets.
#include <algorithm>

#include <fmt/format.h>

#include "schema/catalog/table_planner.hpp"
#include "schema/postgres/naming.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

[[noreturn]] void throw_table_not_empty(const target_name& name) {
  throw precondition_error({.code = error_code::needs_task_file,
                            .message = fmt::format("{} on the target already holds rows", name.to_text()),
                            .hint = "set existing_rows to replace (empties it) or keep in the task file"});
}

// Returns whether the table has an index or a sequence named `from`.
bool rename_generated_relation(target_table& table, const std::string& from, const std::string& to) {
  const auto index = std::ranges::find(table.indexes, from, &target_index::name);
  const auto column = std::ranges::find(table.columns, from, &target_column::sequence);
  if (index != table.indexes.end()) index->name = to;
  if (column != table.columns.end()) column->sequence = to;
  return index != table.indexes.end() || column != table.columns.end();
}

}  // namespace

bool table_planner::is_name_available(const target_name& name) {
  return editor.find(name) == nullptr && !names_.find_foreign_relation(name).has_value();
}

table_id table_planner::find_generated_name_owner(const target_name& name) {
  if (editor.find(name) != nullptr) return table_id::none;
  if (names_.find_foreign_relation(name).value_or(true)) return names_.find_owner(name);
  // A table that waits for a reload may still have an index that its model lacks.
  for (const auto& [id, table] : editor.get_catalog().tables) {
    if (table.model.name.schema != name.schema || table.is_initial_load || are_all_sources_streaming(editor, id))
      continue;
    if (target_table applied = get_applied_schema(id); rename_generated_relation(applied, name.table, "")) return id;
  }
  return table_id::none;
}

void table_planner::release_generated_name(const target_name& name) {
  const table_id id = find_generated_name_owner(name);
  if (id == table_id::none) return;
  const target_table_entry& owner = editor.at(id);
  if (owner.is_preexisting) return;
  const std::string new_name = make_unique_identifier(name.table, [&](const std::string& candidate) {
    return names_.is_taken({name.schema, candidate}, table_id::none);
  });
  rename_generated_relation(editor.update(id).model, name.table, new_name);
  if (owner.is_created) add_operation(operation::rename_relation{name, new_name, owner.model.name, true});
  if (!owner.is_initial_load) {
    target_table applied = get_applied_schema(id);
    rename_generated_relation(applied, name.table, new_name);
    set_applied_schema(applied);
  }
  names_.release_name(name);
  names_.reserve_names(owner);
  editor.get_edit().notices.push_back(
      {fmt::format("index or sequence {} of {} is renamed to {}, because a source table or view needs its name",
                   name.table, owner.model.name.to_text(), new_name)});
}

target_table_entry& table_planner::add_table(const source_table_entry& entry) {
  const target_name& name = entry.settings.target;
  const task_definition& task = editor.get_task();
  const catalog_lookups& lookups = editor.context.lookups;
  if (!task.shard_prefix.empty()) {
    // Another task may be creating the same tables.
    if (!std::exchange(has_creation_lock_, true)) lookups.lock_table_creation();
    names_.refresh(name.schema);
  }
  const auto has_name = [&](const view_record& view) { return view.target == name && !view.sql.empty(); };
  if (std::ranges::any_of(editor.get_record().views, has_name)) drop_dependent_views(name);
  release_generated_name(name);
  const std::optional<bool> is_table =
      names_.find_owner(name) == table_id::none ? names_.find_foreign_relation(name) : false;
  if (!is_table.has_value()) {
    if (task.has(phase::schema)) return editor.add_target({.model = {.name = name}});
    throw precondition_error(
        {.message = fmt::format("the target has no table {} for {}", name.to_text(), entry.source.name.to_text()),
         .hint = "create it, or add schema to phases"});
  }
  if (!*is_table) {
    throw precondition_error({.message = fmt::format("{} maps to {}, which exists on the target and is not a table",
                                                     entry.source.name.to_text(), name.to_text()),
                              .hint = "rename that object, or map the table to another name"});
  }
  if (auto shared = lookups.find_shared_table(name)) {
    if (task.shard_prefix.empty() || shared->model.shard_column != task.shard_column) {
      throw precondition_error({.message = fmt::format("another task writes to {}", name.to_text()),
                                .hint = "reset that task, or give both a shard_prefix"});
    }
    shared->suspended_constraints.clear();
    return editor.add_target(std::move(*shared));
  }
  target_table_entry table{.model = lookups.read_table(name), .is_preexisting = true};
  if (task.has(phase::copy) && task.existing_rows != existing_rows_policy::replace &&
      lookups.has_rows(name, get_task_filter(table.model).to_sql())) {
    if (task.existing_rows == existing_rows_policy::stop) throw_table_not_empty(name);
    table.has_foreign_rows = true;
  }
  return editor.add_target(std::move(table));
}

void table_planner::erase_table(table_id id) {
  editor.get_edit().applied_schemas[editor.at(id).model.name] = std::nullopt;
  names_.release_names(editor.at(id));
  editor.erase(id);
}

const target_table_entry* table_planner::find_table(const target_name& name) {
  const target_table_entry* table = editor.find(name);
  if (table == nullptr || !table->last_source || !editor.list_sources(table->id).empty()) return table;
  if (table->last_source->oid != 0 && table->last_source->oid == editor.context.lookups.get_oid(name)) return table;
  const target_table replaced_table = table->model;
  erase_table(table->id);
  names_.refresh(name.schema, &replaced_table);
  return nullptr;
}

bool table_planner::has_rows_of_previous_source(const target_table_entry& table,
                                                const source_table_entry& entry) const {
  return table.last_source && !table.is_initial_load && table.model.shard_column.empty() &&
         table.last_source->source != entry.source.name && !truncated_tables_.contains(table.model.name) &&
         editor.context.lookups.has_rows(table.model.name, "true");
}

void table_planner::apply_existing_rows_policy(const source_table_entry& entry, existing_rows_policy policy) {
  const target_table_entry* table = find_table(entry.settings.target);
  if (table == nullptr || policy == existing_rows_policy::keep || !has_rows_of_previous_source(*table, entry)) return;
  if (policy == existing_rows_policy::stop) throw_table_not_empty(table->model.name);
  // The rows count as the new source's, so its load replaces them.
  editor.update_metadata(table->id).last_source->source = entry.source.name;
}

void table_planner::attach_source(object_id id) {
  const source_table_entry& entry = editor.at(id);
  const task_definition& task = editor.get_task();
  const target_table_entry* table = find_table(entry.settings.target);
  if (table == nullptr) {
    table = &add_table(entry);
    names_.reserve_names(*table);
  } else if (editor.list_sources(table->id).empty() && has_rows_of_previous_source(*table, entry)) {
    target_table_entry& updated = editor.update(table->id);
    updated.has_foreign_rows = true;
    if (!task.shard_column.empty() && !updated.is_preexisting)
      updated.model = add_shard_column(updated.model, task.shard_column);
  }
  if (task.lower_names) {
    for (const source_table_entry* other : editor.list_sources(table->id)) {
      if (!equal_ignoring_case(other->source.name.to_text(), entry.source.name.to_text())) continue;
      throw usage_error(
          {.message = fmt::format("with names: lower, {} and {} would both be named {}", other->source.name.to_text(),
                                  entry.source.name.to_text(), entry.settings.target.to_text()),
           .hint = "map one to another name"});
    }
  }
  editor.assign_target(id, table->id);
}

void table_planner::detach_source(object_id id, row_retention retention) {
  const table_id target_id = editor.update(id).table;
  if (target_id == table_id::none) return;
  const target_table_entry& table = editor.update(target_id);
  const bool is_last_source = !is_shared(target_id);
  const bool drops_table =
      is_last_source && !table.is_preexisting && (retention == row_retention::remove || table.is_initial_load);
  if (retention == row_retention::remove && !drops_table) delete_source_rows(editor.at(id));
  if (retention == row_retention::keep && !is_last_source && !table.is_initial_load)
    editor.update(target_id).has_foreign_rows = true;
  editor.assign_target(id, table_id::none);
  editor.update_metadata(id).was_streaming = false;
  if (!drops_table && (table.is_created || !is_last_source)) {
    if (editor.list_sources(target_id).empty()) {
      editor.update_metadata(target_id).last_source = {editor.at(id).source.name,
                                                       editor.context.lookups.get_oid(table.model.name)};
    }
    alter_in_place(target_id);
    return;
  }
  if (table.is_created) {
    drop_dependent_views(table.model.name);
    add_operation(operation::drop_table{table.model.name});
  }
  erase_table(target_id);
}

}  // namespace penstock
