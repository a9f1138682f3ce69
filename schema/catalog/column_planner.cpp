#include "schema/catalog/column_planner.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/catalog/alter_replay.hpp"
#include "schema/catalog/key_tables.hpp"
#include "schema/postgres/table_mapper.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

std::string get_new_name(const column_renames& renames, const std::string& old_name) {
  const auto renamed = renames.find(to_lower(old_name));
  return renamed == renames.end() ? old_name : renamed->second;
}

class column_change_planner {
 public:
  column_change_planner(table_planner& tables, object_id id, const table_change& change)
      : editor_(tables.editor),
        tables_(tables),
        before_(editor_.at(id)),
        after_(editor_.update(id)),
        change_(change),
        history_(change.columns) {}

  void plan_change() {
    require_filter_columns();
    record_column_renames(after_, history_.renamed);
    after_.source = change_.table;
    if (after_.table == table_id::none) return;
    const target_table_entry& table = editor_.at(after_.table);
    if (table.is_initial_load) return;  // its load recreates it
    find_target_renames(table);
    const bool may_reload = !change_.unlogged_changes.empty() || changes_column_types();
    is_empty_ = may_reload && change_.keeps_empty_table && is_known_empty(tables_, before_);
    if (is_empty_) return alter_exclusive_table(table);
    if (change_.removed_partitions && plan_partition_removal(tables_, before_, *change_.removed_partitions)) return;
    if (!change_.unlogged_changes.empty()) {
      invalidate_rows(fmt::format("an ALTER TABLE may have changed {} without row events", change_.unlogged_changes));
    } else if (changes_conversion_or_filter(table.model)) {
      invalidate_rows("an ALTER TABLE changed how its values are filtered or converted");
    }
    tables_.is_shared(table.id) ? alter_shared_table(table) : alter_exclusive_table(table);
  }

 private:
  void invalidate_rows(const std::string& cause) { editor_.apply_event(after_.id, table_event::invalidated, cause); }

  [[nodiscard]] std::vector<std::string> list_filter_columns() const {
    return before_.settings.where.empty() ? std::vector<std::string>()
                                          : list_columns(parse_expression(before_.settings.where, dialect{}));
  }

  // The new definition of each column that is not dropped.
  [[nodiscard]] const source_column* find_new_column(const source_column& old_column) const {
    if (history_.dropped.contains(to_lower(old_column.name))) return nullptr;
    return &after_.source.column(get_new_name(history_.renamed, old_column.name));
  }

  [[nodiscard]] bool changes_column_types() const {
    return std::ranges::any_of(before_.source.columns, [&](const source_column& old_column) {
      const source_column* column = find_new_column(old_column);
      return column != nullptr && column->type != old_column.type;
    });
  }

  void require_filter_columns() const {
    for (const std::string& column : list_filter_columns()) {
      if (!history_.dropped.contains(to_lower(column))) continue;
      throw user_error({.message = fmt::format("the source has dropped column {} of {}, which its filter needs", column,
                                               before_.source.name.to_text()),
                        .hint = "change where in the task file, and run apply"});
    }
  }

  void find_target_renames(const target_table_entry& table) {
    const auto old_names = get_target_column_names(before_, editor_.get_task());
    const auto new_names = get_target_column_names(after_, editor_.get_task());
    const bool keeps_names = table.is_preexisting || !after_.settings.applies(ddl_kind::alter_table);
    const bool keeps_columns = keeps_names || after_.settings.ignores_deletes() || table.has_retained_rows;
    for (const auto& [old_column, old_name] : std::views::zip(before_.source.columns, old_names)) {
      if (table.model.find_column(old_name) == nullptr) continue;
      if (history_.dropped.contains(to_lower(old_column.name))) {
        if (!keeps_columns) dropped_columns_.push_back(old_name);
        continue;
      }
      const std::string source_column_name = get_new_name(history_.renamed, old_column.name);
      const std::string& new_name = new_names[after_.source.get_column_index(source_column_name)];
      if (new_name == old_name) continue;
      if (keeps_names || (keeps_columns && table.model.find_column(new_name) != nullptr)) {
        after_.settings.columns[to_lower(source_column_name)].name = old_name;
      } else {
        target_renames_[old_name] = new_name;
      }
    }
  }

  // Whether unchanged source values now format differently as text, or compare differently in the filter.
  [[nodiscard]] bool changes_conversion_or_filter(const target_table& model) const {
    const auto filter_columns = list_filter_columns();
    const auto old_names = get_target_column_names(before_, editor_.get_task());
    return std::ranges::any_of(std::views::zip(before_.source.columns, old_names), [&](const auto& column_and_name) {
      const auto& [old_column, old_name] = column_and_name;
      const source_column* new_column = find_new_column(old_column);
      if (new_column == nullptr) return false;
      const column_type& old_type = old_column.type;
      const column_type& type = new_column->type;
      const bool changes_format =
          !(type.is_text() && old_type.is_text()) && (type.kind != old_type.kind || type.scale != old_type.scale);
      const target_column* column = model.find_column(old_name);
      const bool is_formatted = column != nullptr && !old_type.is_text() && !old_type.has_enum_values() &&
                                (column->type.format == wire_format::text || column->type.format == wire_format::cast);
      const bool changes_comparison =
          changes_format || type.collation != old_type.collation || type.is_unsigned != old_type.is_unsigned ||
          std::ranges::mismatch(old_type.enum_values, type.enum_values).in1 != old_type.enum_values.end();
      return (is_formatted && changes_format) || (changes_comparison && contains_name(filter_columns, old_column.name));
    });
  }

  // The literal that existing rows get in each added column of the current model. Plans a reload if one is out of
  // range.
  std::map<std::string, std::string> get_backfill_values() {
    std::map<std::string, std::string> literals;
    const auto target_names = get_target_column_names(after_, editor_.get_task());
    for (const auto& [name, constant] : history_.added) {
      const std::size_t index = after_.source.get_column_index(name);
      const target_column* column = editor_.at(after_.table).model.find_column(target_names[index]);
      if (column == nullptr) continue;
      const auto literal = format_postgres_literal(constant, after_.source.columns[index], column->type,
                                                   editor_.get_task().zero_dates_as_null && column->nullable);
      // A load also records the substitution of an invalid date, which plan_partition_removal relies on.
      const value backfill_value = constant.get();
      const auto* datetime = std::get_if<datetime_value>(&backfill_value);
      if (!literal || (datetime != nullptr && !datetime->is_zero() && !datetime->to_unix_days()))
        invalidate_rows(fmt::format("the target may not represent the value of its new column {}", name));
      literals[column->name] = literal.value_or("NULL");
    }
    return literals;
  }

  // A numeric column with the source's scale formats its values as MySQL does, so it can become a string through text.
  void convert_numerics_to_text(const target_table& applied, const target_table& model) {
    const auto target_names = get_target_column_names(after_, editor_.get_task());
    target_table converted = applied;
    for (const source_column& old_column : before_.source.columns) {
      const source_column* new_column = find_new_column(old_column);
      if (new_column == nullptr || !old_column.type.is_number() || !new_column->type.is_text()) continue;
      const std::string& name = target_names[after_.source.get_column_index(new_column->name)];
      target_column* column = converted.find_column(name);
      if (column == nullptr || column->type.format != wire_format::numeric ||
          column->type.scale != old_column.type.scale || model.find_column(name)->type.format != wire_format::text)
        continue;
      *column = {.name = name, .nullable = column->nullable, .comment = column->comment};
      std::erase_if(converted.indexes,
                    [&](const target_index& index) { return std::ranges::contains(index.columns, name); });
    }
    tables_.change_schema(applied, converted, {});
  }

  void alter_exclusive_table(const target_table_entry& table) {
    target_table applied = tables_.get_applied_schema(table.id);
    for (const std::string& column : dropped_columns_) {
      // A pending table keeps its columns until it is reloaded, unless a rename needs their names.
      if (!after_.is_streaming() && !std::ranges::contains(target_renames_ | std::views::values, column)) continue;
      drop_column(editor_.update(table.id).model, column);
      tables_.drop_target_column(applied, column);
    }
    rename_target_columns(tables_, table.id, target_renames_);
    if (!after_.is_streaming()) return;
    applied = tables_.get_applied_schema(table.id);
    tables_.map_schema(table.id);
    if (is_empty_) return tables_.change_schema(applied, table.model, {});
    const auto backfill_values = get_backfill_values();
    if (!after_.is_streaming()) return;
    convert_numerics_to_text(applied, table.model);
    tables_.alter_in_place(table.id, backfill_values);
    // The source has added a column that the target kept from before.
    for (const auto& [column, literal] : backfill_values) {
      if (applied.find_column(column) != nullptr && !after_.settings.ignores_deletes())
        tables_.add_operation(operation::update_rows{table.model.name, {{column, literal}}});
    }
  }

  // The table has the union of its shards' columns, so this shard's values move between columns.
  void alter_shared_table(const target_table_entry& table) {
    const target_table applied = tables_.get_applied_schema(table.id);
    tables_.map_schema(table.id);
    std::map<std::string, std::string> values;
    for (const std::string& column : dropped_columns_) values[column] = "NULL";
    for (const auto& [from, to] : target_renames_) values.emplace(from, "NULL");
    for (const auto& [from, to] : target_renames_) values[to] = quote_postgres_identifier(from);
    for (const auto& [column, literal] : get_backfill_values()) values[column] = literal;
    std::erase_if(values, [&](const auto& assignment) {
      const auto& [column, value] = assignment;
      return value == "NULL" && (applied.find_column(column) == nullptr || table.model.find_column(column) == nullptr);
    });
    if (!values.empty() && after_.is_streaming()) {
      const existing_row_info rows{.fits_new_types = true};
      target_table transitional = relax_constraints(applied, table.model, rows);
      for (const target_column& old_column : applied.columns) {
        const target_column unconstrained{.name = old_column.name, .type = old_column.type};
        target_column* kept = transitional.find_column(old_column.name);
        if (kept == nullptr) {
          transitional.columns.push_back(unconstrained);
        } else if (!is_castable(old_column.type, kept->type)) {
          *kept = unconstrained;
        }
      }
      tables_.change_schema(applied, transitional, rows);
      for (auto& [column, value] : values)
        value = fmt::format("({})::{}", value, transitional.find_column(column)->type.sql);
      tables_.add_operation(
          operation::update_rows{transitional.name, values, tables_.get_source_filter(after_, "an ALTER TABLE")});
    }
    tables_.alter_in_place(table.id);
  }

  catalog_editor& editor_;
  table_planner& tables_;
  source_table_entry before_;
  source_table_entry& after_;
  const table_change& change_;
  const column_history& history_;
  std::vector<std::string> dropped_columns_;  // of the target
  std::map<std::string, std::string> target_renames_;
  bool is_empty_ = false;  // checked only if the change might otherwise need a reload
};

void rename_referenced_columns(catalog_editor& editor, const source_name& parent, const column_renames& renames) {
  const dialect& server = editor.context.server;
  for (const auto& [id, child] : editor.get_catalog().objects) {
    for (std::size_t i = 0; i < child.source.foreign_keys.size(); ++i) {
      if (server.normalize_name(child.source.foreign_keys[i].parent) != server.normalize_name(parent)) continue;
      for (std::string& column : editor.update_metadata(id).source.foreign_keys[i].parent_columns)
        column = get_new_name(renames, column);
    }
  }
}

}  // namespace

void plan_table_change(table_planner& tables, object_id id, const table_change& change) {
  catalog_editor& editor = tables.editor;
  if (const source_table_entry& entry = editor.at(id);
      has_load(entry.state) && changes_only_metadata(tables, entry, change)) {
    editor.update_metadata(id).source = change.table;
    editor.update_metadata(entry.table).has_outdated_model = true;
    return;
  }
  column_change_planner(tables, id, change).plan_change();
  if (!change.columns.renamed.empty()) rename_referenced_columns(editor, change.table.name, change.columns.renamed);
  alter_key_table(tables, id, change);
  editor.get_edit().redefined_sources.insert(id);
}

void rename_columns_in_settings(object_settings& settings, const column_renames& renames) {
  if (!settings.where.empty()) settings.where = rename_filter_columns(settings.where, renames);
  const object_settings previous = settings;
  for (const auto& [from, to] : renames) {
    // A drop rule also stays on the old name: a new column of that name probably holds the same kind of data.
    if (!previous.get_column_rule(from).drop) settings.columns.erase(from);
  }
  for (const auto& [from, to] : renames) {
    if (previous.columns.contains(from) || previous.columns.contains(to_lower(to)))
      settings.columns[to_lower(to)] = previous.get_column_rule(from);
  }
}

void record_column_renames(source_table_entry& entry, const column_renames& renames) {
  if (renames.empty()) return;
  rename_columns_in_settings(entry.settings, renames);
  for (auto& [former_name, current_name] : entry.former_columns) current_name = get_new_name(renames, current_name);
  entry.former_columns.insert(renames.begin(), renames.end());
  for (const std::string& column : std::exchange(entry.widened_columns, {}))
    entry.widened_columns.insert(to_lower(get_new_name(renames, column)));
}

void rename_target_columns(table_planner& tables, table_id id, const std::map<std::string, std::string>& renames) {
  if (renames.empty() || tables.editor.at(id).is_initial_load) return;
  target_table applied = tables.get_applied_schema(id);
  std::map<std::string, std::string> applied_renames = renames;
  std::erase_if(applied_renames, [&](const auto& rename) { return applied.find_column(rename.first) == nullptr; });
  for (const auto& [from, to] : applied_renames) {
    if (!applied_renames.contains(to)) tables.drop_target_column(applied, to);
  }
  tables.drop_dependent_views(applied.name);
  tables.add_operation(operation::rename_columns{applied, applied_renames});
  rename_columns(applied, applied_renames);
  rename_columns(tables.editor.update(id).model, renames);
  tables.set_applied_schema(applied);
}

void narrow_referencing_columns(table_planner& tables, const std::set<object_id>& parents) {
  catalog_editor& editor = tables.editor;
  const auto has_unsigned_counter = [&](object_id id) {
    return editor.get_catalog().objects.contains(id) &&
           std::ranges::any_of(editor.at(id).source.columns, [](const source_column& column) {
             return column.auto_increment && column.type.is_unsigned_bigint();
           });
  };
  if (std::ranges::none_of(parents, has_unsigned_counter)) return;
  for (const auto& [id, child] : editor.get_catalog().objects) {
    bool has_numeric_reference = false;
    for (const foreign_key& key : child.source.foreign_keys) {
      const source_table_entry* parent = child.state == table_state::streaming ? editor.find(key.parent) : nullptr;
      if (parent == nullptr || !parents.contains(parent->id) || !has_unsigned_counter(parent->id)) continue;
      const std::size_t index = child.source.get_column_index(key.columns[0]);
      if (!child.source.columns[index].type.is_unsigned_bigint()) continue;
      const target_table& model = editor.at(child.table).model;
      const target_column* column = model.find_column(get_target_column_names(child, editor.get_task())[index]);
      if (column == nullptr || column->type.format != wire_format::numeric) continue;
      const std::string overflows = fmt::format("{} > {}", quote_postgres_identifier(column->name), INT64_MAX);
      if (editor.context.lookups.has_rows(model.name, overflows))
        editor.update(id).widened_columns.insert(to_lower(key.columns[0]));
      has_numeric_reference = true;
    }
    if (has_numeric_reference) tables.alter_in_place(child.table);
  }
}

}  // namespace penstock
