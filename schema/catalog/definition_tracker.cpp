#include "schema/catalog/definition_tracker.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/catalog/deferral_planner.hpp"
#include "schema/catalog/dependency_graph.hpp"
#include "schema/catalog/key_tables.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

bool needs_definition(const source_table_entry& entry) {
  return !entry.key_table_owner && (is_pending(entry.state) || !entry.definition_known);
}

// DDL that could not be replayed may have renamed a dropped column, whose values must not reach the target.
void require_dropped_columns_traceable(const source_table_entry& entry, const source_table& definition) {
  const auto new_column = std::ranges::find_if(definition.columns, [&](const source_column& column) {
    return !entry.source.find_column(column.name) && !entry.settings.get_column_rule(column.name).drop;
  });
  if (new_column == definition.columns.end() || entry.settings.columns.contains(to_lower(new_column->name))) return;
  for (const source_column& old_column : entry.source.columns) {
    if (!entry.settings.get_column_rule(old_column.name).drop || definition.find_column(old_column.name)) continue;
    throw user_error(
        {.message = fmt::format("{} has lost its dropped column {} and gained {}, which may be the same column renamed",
                                definition.name.to_text(), old_column.name, new_column->name),
         .hint = fmt::format("set drop: true or drop: false for {} under columns, and run apply", new_column->name)});
  }
}

}  // namespace

bool definition_tracker::has_valid_candidate(object_id id) const {
  const auto found = candidates_.find(id);
  return found != candidates_.end() && editor_.get_catalog().objects.contains(id) &&
         found->second.entry_version == editor_.get_version(id) && needs_definition(editor_.at(id));
}

std::vector<source_name> definition_tracker::list_missing_definitions() const {
  std::vector<source_name> names;
  for (const auto& [id, entry] : editor_.get_catalog().objects) {
    if (needs_definition(entry) && !has_valid_candidate(id)) names.push_back(entry.source.name);
  }
  return names;
}

void definition_tracker::add_definitions(const definition_map& definitions, binlog_coordinate high_watermark) {
  std::vector<source_name> missing = list_missing_definitions();
  while (!missing.empty()) {
    const auto found = definitions.find(missing.back());
    missing.pop_back();
    if (found == definitions.end()) continue;
    const auto& [name, definition] = *found;
    const object_id id = editor_.find(name)->id;
    candidates_[id] = {definition, high_watermark, editor_.get_version(id)};
    if (!definition || !editor_.context.follows_binlog) continue;
    for (const source_name& parent : list_cascade_parents(*definition)) {
      if (editor_.find(parent) == nullptr) missing.push_back(editor_.add_source(parent, std::nullopt).source.name);
    }
  }
}

std::optional<binlog_coordinate> definition_tracker::get_next_high_watermark(binlog_coordinate current) const {
  std::optional<binlog_coordinate> earliest;
  for (const auto& [id, pending] : candidates_) {
    if (pending.high_watermark > current)
      earliest = std::min(pending.high_watermark, earliest.value_or(pending.high_watermark));
  }
  return earliest;
}

bool definition_tracker::is_ready_without_load(object_id id, binlog_coordinate current) const {
  const candidate& pending = candidates_.at(id);
  return pending.high_watermark <= current && has_valid_candidate(id) &&
         (!pending.definition || !editor_.at(id).is_selected());
}

std::set<object_id> definition_tracker::find_loadable_tables(binlog_coordinate current) const {
  std::set<object_id> loadable;
  for (const auto& [id, pending] : candidates_) {
    if (pending.high_watermark <= current && pending.definition && has_valid_candidate(id) &&
        editor_.at(id).is_selected())
      loadable.insert(id);
  }
  select_loadable_key_tables(editor_, loadable);
  for (std::size_t previous_size = 0; std::exchange(previous_size, loadable.size()) != loadable.size();) {
    // The shards of a new table are loaded together. A later shard waits until no other is loading.
    std::set<target_name> blocked_targets;
    for (const auto& [id, entry] : editor_.get_catalog().objects) {
      if (!entry.is_selected() || entry.is_streaming() || loadable.contains(id)) continue;
      const target_table_entry* table = editor_.find(entry.settings.target);
      if (table == nullptr || table->is_initial_load || has_load(entry.state))
        blocked_targets.insert(entry.settings.target);
    }
    const std::set<object_id> loaded_together = loadable;
    std::erase_if(loadable, [&](object_id id) {
      const source_table_entry& entry = editor_.at(id);
      const target_name& target = entry.settings.target;
      const source_table& definition = entry.key_table_owner ? entry.source : *candidates_.at(id).definition;
      return blocked_targets.contains(target) || find_deferral(editor_.get_record(), target) != nullptr ||
             (editor_.context.follows_binlog &&
              !are_parents_ready(editor_, definition, load_id::none, loaded_together));
    });
  }
  return loadable;
}

bool definition_tracker::has_ready_definitions(binlog_coordinate current) const {
  return std::ranges::any_of(candidates_ | std::views::keys,
                             [&](object_id id) { return is_ready_without_load(id, current); }) ||
         !find_loadable_tables(current).empty();
}

void definition_tracker::set_definition(object_id id, source_table definition, const schema_hints& hints) {
  source_table_entry& entry = editor_.update(id);
  require_dropped_columns_traceable(entry, definition);
  entry.source = std::move(definition);
  entry.definition_known = true;
  for (const auto& [table, column] : hints.widened_columns) {
    if (table == entry.source.name) entry.widened_columns.insert(column);
  }
}

std::set<object_id> definition_tracker::accept_definitions(table_planner& tables, binlog_coordinate current,
                                                           const schema_hints& hints) {
  std::erase_if(candidates_, [&](const auto& pending) { return !has_valid_candidate(pending.first); });
  for (const auto& [id, pending] : candidates_) {
    if (!is_ready_without_load(id, current)) continue;
    const source_table_entry& entry = editor_.at(id);
    if (entry.table != table_id::none) {
      editor_.get_edit().notices.push_back(
          {fmt::format("{} no longer exists on the source; its rows stay on the target", entry.source.name.to_text()),
           true});
    }
    tables.detach_source(id, row_retention::keep);
    deselect(editor_, id);
    set_definition(id, pending.definition.value_or(source_table{.name = entry.source.name}), hints);
  }
  std::set<object_id> accepted = find_loadable_tables(current);
  for (const object_id id : accepted) {
    if (auto pending = candidates_.extract(id)) set_definition(id, std::move(*pending.mapped().definition), hints);
  }
  reconcile_key_tables(tables);
  select_loadable_key_tables(editor_, accepted);
  std::set<table_id> target_ids;
  for (const object_id id : accepted) {
    const source_table_entry& entry = editor_.at(id);
    const bool is_new_table = entry.table == table_id::none && tables.find_table(entry.settings.target) == nullptr;
    if (entry.table == table_id::none) tables.attach_source(id);
    if (is_new_table && editor_.get_record().modified.contains(id) && !editor_.at(entry.table).is_preexisting)
      editor_.update_record().added_tables.insert(entry.table);
    target_ids.insert(entry.table);
  }
  for (const table_id id : target_ids) {
    if (hints.uses_hashed_indexes.contains(editor_.at(id).model.name))
      editor_.update_metadata(id).uses_hashed_indexes = true;
    tables.map_schema(id);
  }
  // Both throw, before anything is created, if the table cannot be loaded.
  for (const object_id id : accepted) {
    const source_table_entry& entry = editor_.at(id);
    if (entry.was_streaming && !entry.settings.ignores_deletes())
      std::ignore = tables.get_source_filter(entry, "a reload");
    if (!entry.settings.where.empty()) row_filter(entry.settings.where, entry.source, editor_.context.server);
  }
  return accepted;
}

}  // namespace penstock
