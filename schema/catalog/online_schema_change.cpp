#include "schema/catalog/online_schema_change.hpp"

#include <algorithm>

namespace penstock {
namespace {

// All DDL on the shadow table, as one change to the original.
table_change combine_shadow_table_alters(const source_table_entry& original, const ddl_context& context) {
  if (!original.shadow_table_alters) throw user_error("the online schema change started before the task saw it");
  table_change total{.table = original.source};
  for (const logged_statement& statement : *original.shadow_table_alters) {
    if (std::holds_alternative<ddl::create_table>(classify_statement(statement, context.server))) {
      total.table = apply_create_table(statement, original.source.name, original.source.collation, context);
      if (total.table.columns != original.source.columns) throw user_error("the shadow table has different columns");
      continue;
    }
    const table_change step = apply_alter_table(statement, total.table, context);
    total.columns.append(step.columns);
    if (total.unlogged_changes.empty()) total.unlogged_changes = step.unlogged_changes;
    total.table = step.table;
  }
  // The tools skip rows that violate a new unique key, and evaluate a current-time default as they copy each row.
  const auto is_new_unique_key = [&](const source_index& index) {
    return index.is_unique() && !std::ranges::contains(original.source.indexes, index.parts, &source_index::parts);
  };
  const auto has_current_time_default = [&](const std::string& column) {
    return total.table.column(column).default_value.kind == default_kind::now;
  };
  // They also skip rows that fit no partition.
  const table_partitioning& partitioning = total.table.partitioning;
  const bool has_partition_for_every_row = partitioning == original.source.partitioning ||
                                           partitioning.method == partition_method::none ||
                                           partitioning.method == partition_method::other ||
                                           (partitioning.method == partition_method::range &&
                                            partitioning.partitions.back().bounds[0][0].kind == bound_kind::max_value);
  if (!has_partition_for_every_row || std::ranges::any_of(total.table.indexes, is_new_unique_key) ||
      std::ranges::any_of(total.columns.added | std::views::keys, has_current_time_default))
    total.unlogged_changes = "its rows";
  return total;
}

}  // namespace

const source_table_entry* find_shadowed_entry(const catalog_editor& editor, const source_name& name) {
  const auto original = find_online_ddl_original(name.table);
  const bool receives_rows = name.table.ends_with("_gho") || name.table.ends_with("_new");
  if (!original || !receives_rows || editor.find(name) != nullptr) return nullptr;
  return editor.find(source_name{name.database, *original});
}

bool record_shadow_table_creation(catalog_editor& editor, const ddl::create_table& create,
                                  const logged_statement& statement) {
  const source_table_entry* original = find_shadowed_entry(editor, create.name);
  if (original == nullptr || editor.is_selected(create.name)) return false;
  const bool is_like_original = create.like && editor.find(*create.like) == original;
  editor.update_metadata(original->id).shadow_table_alters =
      is_like_original ? std::vector<logged_statement>() : std::vector{statement};
  return true;
}

void record_shadow_table_alter(catalog_editor& editor, const source_name& name, const logged_statement& statement) {
  const source_table_entry* original = find_shadowed_entry(editor, name);
  // The rows are copied later, in another session, whose SQL mode is unknown.
  if (original != nullptr && original->shadow_table_alters)
    editor.update_metadata(original->id).shadow_table_alters->push_back(remove_strict_mode(statement));
}

void plan_shadow_table_swaps(table_planner& tables, const ddl_input& input, net_renames& renames) {
  catalog_editor& editor = tables.editor;
  for (const auto& [to, from] : net_renames(renames)) {
    const source_table_entry* original = find_shadowed_entry(editor, from);
    const auto retired = std::ranges::find(renames, to, &net_renames::value_type::second);
    if (original == nullptr || original != editor.find(to) || retired == renames.end() ||
        editor.is_selected(retired->first))
      continue;
    renames.erase(retired);
    renames.erase(to);
    plan_alter(tables, input, original->id, [&] { return combine_shadow_table_alters(*original, input.context); });
    editor.update_metadata(original->id).shadow_table_alters.reset();
  }
}

}  // namespace penstock
