#include "schema/catalog/archive_planner.hpp"

#include <algorithm>

#include "schema/postgres/table_mapper.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

bool has_key(const source_table_entry& entry) {
  const source_index* key = entry.source.get_identity_index();
  return key != nullptr && std::ranges::none_of(key->parts, [&](const key_part& part) {
           return entry.settings.get_column_rule(part.column).drop;
         });
}

// The source columns by which rows are matched: the key, or else all replicated columns.
std::vector<std::size_t> list_identity_columns(const source_table_entry& entry) {
  std::vector<std::size_t> indexes;
  if (has_key(entry)) {
    for (const key_part& part : entry.source.get_identity_index()->parts)
      indexes.push_back(entry.source.get_column_index(part.column));
    return indexes;
  }
  for (std::size_t i = 0; i < entry.source.columns.size(); ++i) {
    if (!entry.settings.get_column_rule(entry.source.columns[i].name).drop) indexes.push_back(i);
  }
  return indexes;
}

// Whether a row on the target may have another identity than the same row on the source.
bool has_outdated_identity(const catalog_editor& editor, const source_table_entry& entry) {
  const auto names = get_target_column_names(entry, editor.get_task());
  return entry.gap.has_changed_identity || std::ranges::any_of(list_identity_columns(entry), [&](std::size_t index) {
           return std::ranges::contains(entry.gap.unfilled_columns, names[index]);
         });
}

// The table's plan before the open edit, if it took row changes then.
const table_plan* find_previous_plan(const catalog_editor& editor, object_id id) {
  const routing_table& routes = *editor.get_routes();
  return routes.contains(id) && routes.at(id).accepts_changes() ? routes.at(id).plan.get() : nullptr;
}

// Whether DDL may have changed the values of the source column `index`, which the target table already has.
bool may_have_changed(const source_table_entry& entry, std::size_t index, const table_plan& previous) {
  const source_column& column = entry.source.columns[index];
  return std::ranges::none_of(previous.source.columns, [&](const source_column& old_column) {
    const auto renamed = entry.former_columns.find(to_lower(old_column.name));
    const bool is_same_column = equal_ignoring_case(old_column.name, column.name) ||
                                (renamed != entry.former_columns.end() && renamed->second == column.name);
    return is_same_column && old_column.type == column.type && old_column.generated == column.generated &&
           old_column.auto_increment == column.auto_increment && (column.nullable || !old_column.nullable);
  });
}

void record_schema_gap(catalog_editor& editor, object_id id, const target_table& applied) {
  const source_table_entry& entry = editor.at(id);
  const target_table& model = editor.at(entry.table).model;
  const table_plan* previous = find_previous_plan(editor, id);
  const auto names = get_target_column_names(entry, editor.get_task());
  archive_gap gap = entry.gap;
  for (const target_column& column : model.columns) {
    // A table with several sources may already have a column that is new to this one.
    const bool is_new = applied.find_column(column.name) == nullptr ||
                        (previous != nullptr && !previous->source.find_column(column.name) &&
                         previous->table.find_column(column.name) == nullptr);
    if (is_new && std::ranges::contains(names, column.name) &&
        !std::ranges::contains(gap.unfilled_columns, column.name))
      gap.unfilled_columns.push_back(column.name);
  }
  const auto is_renamed = [&](const std::string& name) { return model.find_column(name) == nullptr; };
  const auto is_changed = [&](std::size_t index) {
    const target_column* old_column = applied.find_column(names[index]);
    if (old_column == nullptr) return false;
    return previous != nullptr ? may_have_changed(entry, index, *previous)
                               : old_column->type != model.find_column(names[index])->type;
  };
  if (std::erase_if(gap.unfilled_columns, is_renamed) > 0 ||
      std::ranges::any_of(list_identity_columns(entry), is_changed))
    gap.has_changed_identity = true;
  if (gap != entry.gap) editor.update(id).gap = std::move(gap);
}

}  // namespace

bool is_archive(const catalog_editor& editor, const source_table_entry& entry) {
  return editor.context.follows_binlog && entry.was_streaming && entry.settings.ignores_deletes() &&
         entry.table != table_id::none && !editor.at(entry.table).is_initial_load;
}

bool align_archive_schema(table_planner& tables, object_id id) {
  catalog_editor& editor = tables.editor;
  const table_id table = editor.at(id).table;
  const target_table applied = tables.get_applied_schema(table);
  if (editor.context.lookups.get_oid(applied.name) == 0) return false;
  tables.map_schema(table);
  const target_table& model = editor.at(table).model;
  record_schema_gap(editor, id, applied);
  if (applied.shard_column != model.shard_column) return false;
  const existing_row_info rows{.fits_new_types = true};  // its types only widen
  const bool waits_for_shards = tables.is_shared(table) && editor.get_task().shard_prefix.empty();
  tables.change_schema(applied, waits_for_shards ? relax_constraints(applied, model, rows) : model, rows);
  return true;
}

bool keep_archives_streaming(table_planner& tables) {
  catalog_editor& editor = tables.editor;
  const auto is_pending_archive = [&](const source_table_entry& entry) {
    return entry.state == table_state::pending && is_archive(editor, entry);
  };
  std::set<table_id> aligned_tables;
  for (const auto& [id, entry] : editor.get_catalog().objects) {
    if (!is_pending_archive(entry)) continue;
    if (entry.definition_known) {
      if (align_archive_schema(tables, id)) aligned_tables.insert(entry.table);
    } else if (!has_key(entry) && !entry.gap.has_changed_identity) {
      editor.update_metadata(id).gap.has_changed_identity = true;  // unknown DDL may have changed any column
    }
  }
  // Altering a table makes its other sources pending too.
  for (const table_id table : aligned_tables) {
    for (const source_table_entry* entry : editor.list_sources(table)) {
      if (!is_pending_archive(*entry) || !entry->definition_known) continue;
      editor.apply_event(entry->id, table_event::load_skipped);
      editor.apply_event(entry->id, table_event::reload_deferred);
    }
  }
  return !aligned_tables.empty();
}

archive_gap get_next_gap(const catalog_editor& editor, const source_table_entry& entry, const archive_write& write) {
  archive_gap gap = entry.gap;
  if (write.kinds.deletes && gap.has_unapplied_inserts) {
    const bool restores_rows =
        write.is_applied && write.has_deleted_rows && editor.get_routes()->at(entry.id).plan->restores_deleted_rows;
    gap.may_lack_rows = gap.may_lack_rows || !restores_rows;
  }
  if (write.kinds.inserts && !write.is_applied && entry.settings.applies(dml_kind::insert))
    gap.has_unapplied_inserts = true;
  if (!write.kinds.updates) return gap;
  const auto is_assigned = [&](std::size_t index) {
    const source_column& column = entry.source.columns[index];
    return write.assigned_columns.contains(to_lower(column.name)) || write.assigned_columns.contains("*") ||
           !column.generated.empty();
  };
  if (!write.is_applied) {
    if (!has_key(entry) || std::ranges::any_of(list_identity_columns(entry), is_assigned))
      gap.has_changed_identity = true;
  } else if (entry.settings.applies(dml_kind::update) && has_outdated_identity(editor, entry)) {
    gap.has_unmatched_updates = true;
  }
  return gap;
}

void accept_archive_gap(catalog_editor& editor, object_id id) {
  const archive_gap accepted{.unfilled_columns = editor.at(id).gap.unfilled_columns};
  if (editor.at(id).gap != accepted) editor.update(id).gap = accepted;
}

}  // namespace penstock
