#include "schema/catalog/table_planner.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/catalog/dependency_graph.hpp"
#include "schema/postgres/table_mapper.hpp"

namespace penstock {
namespace {

// PostgreSQL's limit for a table, towards which dropped columns count.
constexpr std::size_t max_attribute_count = 1600;

// PostgreSQL rejects both while a view reads the column.
bool drops_or_converts_columns(const target_table& from, const target_table& to) {
  return std::ranges::any_of(from.columns, [&](const target_column& column) {
    const target_column* new_column = to.find_column(column.name);
    return new_column == nullptr || new_column->type != column.type;
  });
}

std::string describe_type_change(const target_column& column) {
  return fmt::format("the type of its column {} changes", column.name);
}

// Gives the indexes and sequences names that start with `prefix`.
target_table rename_generated_relations(target_table table, const std::string& prefix) {
  for (const auto& [position, index] : std::views::enumerate(table.indexes))
    index.name = fmt::format("{}_{}", prefix, position);
  for (const auto& [position, column] : std::views::enumerate(table.columns)) {
    if (!column.sequence.empty()) column.sequence = fmt::format("{}_s{}", prefix, position);
  }
  return table;
}

}  // namespace

bool table_planner::is_shared(table_id id) const {
  return editor.list_sources(id).size() > 1 || !editor.get_task().shard_prefix.empty() ||
         (editor.at(id).has_foreign_rows && !editor.at(id).model.shard_column.empty());
}

shard_filter table_planner::get_source_filter(const source_table_entry& entry, std::string_view purpose) const {
  const target_table_entry& table = editor.at(entry.table);
  if (table.can_identify_source_rows(is_shared(table.id)))
    return {table.model.shard_column, get_shard_value(entry.source.name, editor.get_task())};
  throw user_error({.message = fmt::format(
                        "{} of {} must identify its rows in {}, which also holds other rows and has no shard column",
                        purpose, entry.source.name.to_text(), table.model.name.to_text()),
                    .hint = "remove it from the task, or reset the task and load it into a separate table"});
}

shard_filter table_planner::get_task_filter(const target_table& table) const {
  const task_definition& task = editor.get_task();
  if (task.shard_prefix.empty() || table.find_column(task.shard_column) == nullptr) return {};
  return {task.shard_column, task.shard_prefix + ':', true};
}

void table_planner::map_schema(table_id id) {
  const target_table_entry& current = editor.at(id);
  target_table_entry mapped = current;
  if (mapped.is_created && !editor.get_task().shard_prefix.empty()) mapped.model = get_applied_schema(id);
  names_.reserve_names(mapped);
  map_table_schema(mapped, editor.list_sources(id),
                   {editor.get_task(), editor.context.server, editor.context.features,
                    [&](const target_name& name) { return names_.is_taken(name, id); },
                    [&](const source_name& name) { return editor.find(name); }});
  if (std::ranges::any_of(editor.list_sources(id),
                          [](const auto* entry) { return entry->key_table_owner.has_value(); }))
    mapped.notes.clear();
  if (mapped == current) return;
  for (const std::string& note : mapped.notes) {
    if (!std::ranges::contains(current.notes, note)) editor.get_edit().notices.push_back({note, true});
  }
  names_.release_names(current);
  const target_table previous_model = std::exchange(editor.update(id), std::move(mapped)).model;
  names_.reserve_names(current);
  if (!previous_model.shard_column.empty() && !current.is_initial_load) reload_reformatted_columns(id, previous_model);
}

// A column that becomes text or bytea keeps its values, but only a load formats them exactly as each shard does.
void table_planner::reload_reformatted_columns(table_id id, const target_table& previous_model) {
  const auto is_transcoded = [](const source_column& column) {
    return column.type.is_text() && !column.type.charset.starts_with("utf8");
  };
  for (const target_column& old_column : previous_model.columns) {
    const target_column* new_column = editor.at(id).model.find_column(old_column.name);
    if (new_column == nullptr || is_castable(old_column.type, new_column->type) ||
        new_column->type != get_common_supertype(old_column.type, new_column->type))
      continue;
    for (const source_table_entry* entry : editor.list_sources(id)) {
      const bool is_exact =
          old_column.type.format == wire_format::text && std::ranges::none_of(entry->source.columns, is_transcoded);
      // A load that is just starting may need a cascade child to stay current.
      if (entry->is_streaming() && !is_exact && !is_cascade_child(entry->source))
        editor.apply_event(entry->id, table_event::invalidated, describe_type_change(old_column));
    }
  }
}

target_table table_planner::get_applied_schema(table_id id) {
  const target_table& model = editor.at(id).model;
  const auto& planned_schemas = editor.get_edit().applied_schemas;
  const auto planned = planned_schemas.find(model.name);
  return (planned != planned_schemas.end() ? planned->second : editor.context.lookups.read_applied_schema(model.name))
      .value_or(model);
}

void table_planner::set_applied_schema(const target_table& table) {
  editor.get_edit().applied_schemas[table.name] = table;
}

void table_planner::drop_dependent_views(const target_name& name) {
  const auto is_dependent = [&](const view_record& view) {
    return !view.sql.empty() && (view.target == name || view.reads.contains(name));
  };
  if (std::ranges::none_of(editor.get_record().views, is_dependent)) return;
  operation::drop_views drop{name};
  for (view_record& view : editor.update_record().views | std::views::filter(is_dependent)) {
    view.grants = editor.context.lookups.list_grants(view.target);
    view.sql.clear();
    drop.views.push_back(view.target);
    if (view.target == name) names_.release_name(name);
  }
  add_operation(std::move(drop));
  editor.update_record().views_are_current = false;
}

// Compacts the table if the columns that `to` adds would exceed the limit only because of dropped ones.
void table_planner::reserve_attributes(const target_table& from, const target_table& to) {
  const auto added_count = static_cast<std::size_t>(std::ranges::count_if(
      to.columns, [&](const target_column& column) { return from.find_column(column.name) == nullptr; }));
  if (added_count == 0 || editor.find(to.name)->is_preexisting) return;
  const auto [cached, is_new] = attribute_counts_.try_emplace(to.name);
  std::size_t& attribute_count = cached->second;
  if (is_new) attribute_count = editor.context.lookups.count_attributes(to.name);
  if (attribute_count + added_count > max_attribute_count && attribute_count > from.columns.size()) {
    drop_dependent_views(to.name);
    add_operation(operation::compact_table{from});
    attribute_count = from.columns.size();
  }
  attribute_count += added_count;
}

void table_planner::change_schema(const target_table& from, const target_table& to, const existing_row_info& rows) {
  if (from == to) return;
  reserve_attributes(from, to);
  if (drops_or_converts_columns(from, to)) drop_dependent_views(to.name);
  add_operation(operation::alter_table{from, to, rows});
  set_applied_schema(to);
}

void table_planner::drop_target_column(target_table& applied_schema, const std::string& column) {
  if (applied_schema.find_column(column) == nullptr) return;
  drop_dependent_views(applied_schema.name);
  add_operation(operation::drop_column{applied_schema, column});
  drop_column(applied_schema, column);
  set_applied_schema(applied_schema);
}

void table_planner::create_schema(const std::string& schema) {
  if (!names_.add_schema(schema)) return;
  add_operation(operation::create_schema{schema});
  editor.update_record().created_schemas.insert(schema);
}

void table_planner::adopt_table(target_table_entry& table) {
  // A foreign key between two preexisting tables is listed for both.
  for (suspended_constraint& constraint : editor.context.lookups.list_constraints_and_triggers(table.model.name)) {
    if (!constraint.is_trigger && !suspended_constraints_.emplace(constraint.table, constraint.name).second) continue;
    table.suspended_constraints.push_back(std::move(constraint));
  }
  add_operation(operation::adopt_table{table.model.name, table.suspended_constraints});
}

void table_planner::prepare_for_reload(table_id id, const std::optional<detached_source>& last_source) {
  const task_definition& task = editor.get_task();
  const target_table& model = editor.at(id).model;
  target_table applied = get_applied_schema(id);
  if (applied.shard_column.empty() && !model.shard_column.empty() &&
      applied.find_column(model.shard_column) == nullptr) {
    // The rows that the table has become one shard.
    const auto sources = editor.list_sources(id);
    const auto owner = std::ranges::find_if(sources, &source_table_entry::was_streaming);
    const source_name& owner_name = (owner == sources.end() ? sources[0] : *owner)->source.name;
    const std::string shard = get_shard_value(last_source ? last_source->source : owner_name, task);
    const target_table sharded = add_shard_column(applied, model.shard_column);
    change_schema(std::exchange(applied, sharded), sharded,
                  {.initial_values = {{model.shard_column, quote_postgres_string(shard)}}});
  }
  if (is_shared(id)) {
    change_schema(applied, task.shard_prefix.empty() ? relax_constraints(applied, model) : model, {});
  } else if (applied != model) {
    // The load alters the table when it merges its rows, so that readers never see a partly filled column.
    reserve_attributes(applied, model);
    drop_dependent_views(model.name);
  }
}

void table_planner::prepare_for_load(table_id id) {
  const task_definition& task = editor.get_task();
  const target_table_entry& table = editor.at(id);
  const auto last_source = std::exchange(editor.update_metadata(id).last_source, std::nullopt);
  if (table.is_created && !table.is_initial_load) {
    const bool was_dropped =
        !table.is_preexisting && !is_shared(id) && editor.context.lookups.get_oid(table.model.name) == 0;
    if (!was_dropped) return prepare_for_reload(id, last_source);
  }
  editor.update(id).is_initial_load = true;
  if (table.is_preexisting) {
    if (!table.is_created) adopt_table(editor.update_metadata(id));
    if (task.has(phase::copy) && !table.has_foreign_rows &&
        (table.is_created || task.existing_rows == existing_rows_policy::replace))
      add_operation(operation::delete_rows{table.model.name, get_task_filter(table.model)});
  } else {
    create_schema(table.model.name.schema);
    if (table.is_created) add_operation(operation::drop_table{table.model.name});
    add_operation(operation::create_table{table.model});
  }
  editor.update_metadata(id).is_created = true;
  if (table.has_foreign_rows || !task.shard_prefix.empty()) complete_table(id);
}

void table_planner::complete_table(table_id id) {
  if (!editor.at(id).is_initial_load) return alter_in_place(id);
  target_table_entry& table = editor.update_metadata(id);
  table.is_initial_load = false;
  if (!table.is_preexisting) {
    target_table without_indexes = table.model;
    without_indexes.indexes.clear();
    add_operation(operation::alter_table{std::move(without_indexes), table.model});
    add_operation(operation::restore_name_references{table.model.name});
  }
  set_applied_schema(table.model);
}

void table_planner::alter_in_place(table_id id, const std::map<std::string, std::string>& backfill_values) {
  const auto sources = editor.list_sources(id);
  if (sources.empty()) return;
  if (editor.at(id).is_initial_load) return map_schema(id);
  target_table applied = get_applied_schema(id);
  map_schema(id);
  const target_table& model = editor.at(id).model;
  for (const target_column& old_column : applied.columns) {
    const target_column* new_column = model.find_column(old_column.name);
    if (new_column == nullptr || is_castable(old_column.type, new_column->type)) continue;
    // The column is text while the shards change its type one after another, and is cast after the last.
    const bool can_cast =
        is_shared(id) && (are_all_sources_streaming(editor, id) || new_column->type.format == wire_format::bytea);
    operation::cast_text_column cast{applied, old_column.name, new_column->type};
    if (can_cast && !cast_text_column(applied, cast.column, cast.type).empty()) {
      drop_dependent_views(applied.name);
      add_operation(std::move(cast));
      set_applied_schema(applied);
    } else if (is_shared(id) && old_column.type == target_type{}) {
      // Text holds the values of every shard.
      *editor.update(id).model.find_column(old_column.name) = {.name = old_column.name,
                                                               .nullable = new_column->nullable};
    } else {
      for (const source_table_entry* entry : sources)
        editor.apply_event(entry->id, table_event::invalidated, describe_type_change(old_column));
    }
  }
  const existing_row_info rows{.initial_values = backfill_values, .fits_new_types = true};
  if (are_all_sources_streaming(editor, id) || !editor.get_task().shard_prefix.empty()) {
    change_schema(applied, model, rows);
  } else if (is_shared(id)) {
    change_schema(applied, relax_constraints(applied, model, rows), rows);
  }
}

void table_planner::reconcile_shared_tables() {
  if (editor.get_task().shard_prefix.empty()) return;
  for (const auto& [id, table] : editor.get_catalog().tables) {
    if (table.is_created && !table.is_initial_load && get_applied_schema(id).columns != table.model.columns)
      alter_in_place(id);
  }
}

void table_planner::move_table(table_id id, const target_name& name) {
  const target_table_entry& table = editor.at(id);
  release_generated_name(name);
  target_name from = table.model.name;
  target_table applied = get_applied_schema(id);
  names_.release_names(table);
  editor.rename(id, name);
  names_.reserve_names({.id = id, .model = {.name = name}});
  if (table.is_created && table.is_initial_load) {
    add_operation(operation::drop_table{from});  // its load restarts
    editor.update_metadata(id).is_created = false;
  }
  if (!table.is_created) return alter_in_place(id);
  drop_dependent_views(from);
  create_schema(name.schema);
  editor.get_edit().applied_schemas[from] = std::nullopt;
  const std::string temporary_name = fmt::format("_penstock_moving_{}", std::to_underlying(id));
  if (from.schema != name.schema || !are_all_sources_streaming(editor, id)) {
    // Its indexes and sequence need names that are free in both schemas, and stay free until a load renames them.
    const target_table renamed = rename_generated_relations(applied, temporary_name);
    add_operation(operation::alter_table{std::exchange(applied, renamed), renamed});
  }
  if (from.schema != name.schema) {
    add_operation(operation::rename_relation{from, temporary_name, from});
    add_operation(operation::set_schema{{from.schema, temporary_name}, name.schema});
    from = {name.schema, temporary_name};
  }
  add_operation(operation::rename_relation{from, name.table, from});
  applied.name = name;
  set_applied_schema(applied);
  alter_in_place(id);
}

void table_planner::delete_source_rows(const source_table_entry& entry) {
  const target_table_entry& table = editor.at(entry.table);
  if (!table.is_created || table.is_initial_load) return;
  const shard_filter filter = get_source_filter(entry, "a TRUNCATE or DROP");
  if (filter.matches_all_rows()) truncated_tables_.insert(table.model.name);
  add_operation(operation::delete_rows{table.model.name, filter});
}

}  // namespace penstock
