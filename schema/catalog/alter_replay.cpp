#include "schema/catalog/alter_replay.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/postgres/partition_condition.hpp"
#include "schema/translate/typed_sql.hpp"

namespace penstock {
namespace {

bool retains_rows(const catalog_editor& editor, const source_table_entry& entry) {
  return entry.settings.ignores_deletes() || editor.at(entry.table).has_retained_rows;
}

// Invalid dates are recorded as substituted values, under the names that the table and the column had at the time.
bool may_have_invalid_dates(const catalog_editor& editor, const source_table_entry& entry,
                            const std::vector<std::string>& columns) {
  return !columns.empty() && (!entry.former_names.empty() || !entry.former_columns.empty() ||
                              editor.context.lookups.has_substituted_values(entry.source.name, columns));
}

}  // namespace

bool is_known_empty(const table_planner& tables, const source_table_entry& entry) {
  const catalog_editor& editor = tables.editor;
  if (entry.state != table_state::streaming || !editor.get_task().has(phase::copy)) return false;
  const target_table_entry& table = editor.at(entry.table);
  const bool has_every_row = entry.settings.where.empty() && entry.settings.applies_all_dml();
  const bool is_exclusive = !tables.is_shared(table.id) && table.model.shard_column.empty() && !table.is_preexisting;
  const catalog_lookups& lookups = editor.context.lookups;
  return has_every_row && is_exclusive && lookups.get_oid(table.model.name) != 0 &&
         !lookups.has_rows(table.model.name, "true");
}

bool changes_only_metadata(const table_planner& tables, const source_table_entry& entry, const table_change& change) {
  const bool keeps_rows =
      change.unlogged_changes.empty() || (change.removed_partitions && retains_rows(tables.editor, entry));
  const column_history& history = change.columns;
  if (!keeps_rows || !history.added.empty() || !history.dropped.empty() || !history.renamed.empty()) return false;
  const auto remove_metadata = [](source_table table) {
    table.comment.clear();
    table.partitioning = {};
    for (source_column& column : table.columns) {
      column.comment.clear();
      column.default_value = {};
    }
    return table;
  };
  return remove_metadata(entry.source) == remove_metadata(change.table);
}

bool plan_partition_removal(table_planner& tables, const source_table_entry& entry, const partition_removal& removal) {
  catalog_editor& editor = tables.editor;
  if (retains_rows(editor, entry) || (!removal.includes_all && removal.names.empty())) return true;
  const target_table_entry& table = editor.at(entry.table);
  if (!entry.is_streaming() || !table.can_identify_source_rows(tables.is_shared(table.id))) return false;
  if (removal.includes_all) {
    tables.delete_source_rows(entry);
    return true;
  }
  // Without updates, the target's values do not show that a row has moved to another partition.
  if (entry.source.partitioning.partitions.empty() || !entry.settings.applies(dml_kind::update)) return false;
  partition_condition condition;
  try {
    condition = build_partition_condition(entry.source.partitioning, removal.names, entry, table.model,
                                          editor.get_task(), editor.context.server);
  } catch (const std::runtime_error& error) {
    editor.get_edit().notices.push_back({fmt::format("the partition bounds of {} cannot be evaluated on the target: {}",
                                                     entry.source.name.to_text(), error.what())});
    return false;
  }
  if (may_have_invalid_dates(editor, entry, condition.date_columns)) {
    for (const std::string& column : condition.date_columns) {
      condition.ambiguous_rows.push_back(quote_postgres_identifier(column) + " = '-infinity'");
    }
  }
  const shard_filter filter = tables.get_source_filter(entry, "a DROP or TRUNCATE PARTITION");
  for (const std::string& ambiguous_rows : condition.ambiguous_rows) {
    // The target rows of a deferred table are not current.
    if (entry.state != table_state::streaming ||
        editor.context.lookups.has_rows(table.model.name, fmt::format("{} AND ({})", filter.to_sql(), ambiguous_rows)))
      return false;
  }
  tables.add_operation(operation::delete_rows{table.model.name, filter, condition.sql});
  return true;
}

}  // namespace penstock
