#include "schema/postgres/table_mapper.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "schema/postgres/index_mapper.hpp"
#include "schema/postgres/literal.hpp"
#include "schema/postgres/naming.hpp"
#include "schema/postgres/type_mapping.hpp"
#include "schema/text.hpp"
#include "schema/translate/table_expressions.hpp"

namespace penstock {
namespace {

// Whether `column` is AUTO_INCREMENT or references such a column through foreign keys, and no column in that chain has
// exceeded the range of bigint.
bool is_narrow_key(const source_table_entry& source_entry, const source_column& column, const mapping_context& context,
                   int depth = 0) {
  constexpr int max_depth = 16;
  if (source_entry.widened_columns.contains(to_lower(column.name)) || depth > max_depth) return false;
  if (column.auto_increment) return true;
  for (const foreign_key& key : source_entry.source.foreign_keys) {
    const auto part =
        std::ranges::find_if(key.columns, [&](auto& name) { return equal_ignoring_case(name, column.name); });
    const source_table_entry* parent = part == key.columns.end() ? nullptr : context.find_object(key.parent);
    if (parent == nullptr) continue;
    const auto column_index =
        parent->source.find_column(key.parent_columns.at(static_cast<std::size_t>(part - key.columns.begin())));
    if (column_index && is_narrow_key(*parent, parent->source.columns[*column_index], context, depth + 1)) return true;
  }
  return false;
}

target_type map_column_type(const source_table_entry& source_entry, const source_column& column,
                            const mapping_context& context) {
  if (const column_rule rule = source_entry.settings.get_column_rule(column.name); !rule.type.empty()) {
    return parse_target_type(rule.type);
  }
  if (auto configured_type = find_configured_type(column.type, source_entry.settings.types)) return *configured_type;
  const bool is_unsigned_bigint = column.type.name == "bigint" && column.type.is_unsigned;
  if (is_unsigned_bigint && is_narrow_key(source_entry, column, context))
    return {.format = wire_format::int8, .sql = "bigint"};
  return get_default_type(column.type, context.features);
}

std::string map_default_value(const source_column& column, const target_type& type, bool zero_as_null,
                              const dialect& server) {
  switch (column.default_value.kind) {
    case default_kind::none: {
      const bool uses_first_enum_value =
          column.type.kind == type_kind::enumeration && !column.nullable && column.generated.empty();
      return uses_first_enum_value
                 ? format_postgres_literal(constant_value::from_default(column).value(), column, type, false)
                       .value_or("")
                 : "";
    }
    case default_kind::now:
      if (type.format != wire_format::timestamp && type.format != wire_format::timestamptz)
        throw untranslatable_error("a timestamp column");
      return fmt::format("{}({})", type.format == wire_format::timestamp ? "LOCALTIMESTAMP" : "CURRENT_TIMESTAMP",
                         column.type.scale);
    case default_kind::expression: {
      const auto empty_scope = [](const expression&) { return std::nullopt; };
      return translate_assignment(parse_expression(column.default_value.text, server), empty_scope, server, column.type,
                                  type);
    }
    default: {
      const auto constant = constant_value::from_default(column);
      const auto literal = constant ? format_postgres_literal(*constant, column, type, zero_as_null) : std::nullopt;
      if (!literal) throw untranslatable_error("a value that the target type can store");
      return *literal == "NULL" ? "" : *literal;
    }
  }
}

class table_mapper {
 public:
  table_mapper(target_table_entry& table, std::span<const source_table_entry* const> source_entries,
               const mapping_context& context)
      : table_(table), previous_schema_(table.model), source_entries_(source_entries), context_(context) {
    const auto any_source = [&](auto predicate) {
      return std::ranges::any_of(source_entries, [&](const source_table_entry* source) { return predicate(*source); });
    };
    const bool has_previous_schema =
        !previous_schema_.columns.empty() && (!table.is_initial_load || table.is_preexisting);
    retains_rows_ = table.has_retained_rows ||
                    any_source([](const source_table_entry& source) { return source.settings.ignores_deletes(); });
    ignores_alter_table_ = has_previous_schema && any_source([](const source_table_entry& source) {
                             return !source.settings.applies(ddl_kind::alter_table);
                           });
    keeps_indexes_ = table.is_preexisting || (has_previous_schema && any_source([](const source_table_entry& source) {
                                                return !source.settings.applies(ddl_kind::index);
                                              }));
    // Rows that belong to no streaming source may have values in columns that the current sources lack.
    const bool has_foreign_rows = retains_rows_ || !context.task.shard_prefix.empty() ||
                                  (source_entries.size() > 1 && any_source([](const source_table_entry& source) {
                                     return source.state != table_state::streaming;
                                   })) ||
                                  table.has_foreign_rows;
    keeps_columns_ = has_previous_schema && (has_foreign_rows || table.is_preexisting || ignores_alter_table_);
  }

  void map_table() {
    table_.notes.clear();
    table_.skipped_objects.clear();
    model_.comment = charset().convert(source_entries_[0]->source.comment);
    for (const source_table_entry* source_entry : source_entries_) add_columns(*source_entry);
    check_dropped_columns();
    choose_shard_column();
    if (keeps_columns_) merge_previous_columns();
    if (table_.is_preexisting) model_.comment = previous_schema_.comment;
    name_sequences();
    map_table_indexes();
    table_.model = std::move(model_);
  }

 private:
  void add_note(std::string text) {
    if (!std::ranges::contains(table_.notes, text)) table_.notes.push_back(std::move(text));
  }

  void add_skipped_object(std::string description) {
    add_note("not migrated: " + description);
    if (!std::ranges::contains(table_.skipped_objects, description))
      table_.skipped_objects.push_back(std::move(description));
  }

  static bool is_key_part(const source_table_entry& source_entry, const source_column& column) {
    const source_index* identity = source_entry.source.get_identity_index();
    return identity != nullptr && std::ranges::any_of(identity->parts, [&](const key_part& part) {
             return equal_ignoring_case(part.column, column.name);
           });
  }

  target_column map_column(const source_table_entry& source_entry, const source_column& column,
                           const std::string& name) {
    const std::string qualified_name = source_entry.source.name.to_text() + '.' + column.name;
    const bool zero_as_null =
        context_.task.zero_dates_as_null && column.type.is_datetime() && !is_key_part(source_entry, column);
    target_column result{.name = name,
                         .type = map_column_type(source_entry, column, context_),
                         .nullable = column.nullable || zero_as_null,
                         .comment = charset().convert(column.comment)};
    const std::string expected = source_entry.settings.get_column_rule(column.name).name;
    if (!equal_ignoring_case(name, expected.empty() ? column.name : expected)) {
      add_note(fmt::format("column {} is renamed to {}, because its name is reserved or too long in PostgreSQL",
                           qualified_name, name));
    }
    if (column.auto_increment && is_integer(result.type.format)) {
      result.sequence = name;
    } else if (column.auto_increment && !is_number(result.type.format)) {
      add_skipped_object(
          fmt::format("AUTO_INCREMENT of {}: a {} column cannot use a sequence", qualified_name, result.type.sql));
    } else if (column.auto_increment && source_entry.widened_columns.contains(to_lower(column.name))) {
      add_skipped_object(
          fmt::format("AUTO_INCREMENT of {}: its values exceed the maximum of a sequence", qualified_name));
    }
    try {
      result.default_value = map_default_value(column, result.type, zero_as_null, context_.server);
    } catch (const std::runtime_error&) {
      add_skipped_object(fmt::format("DEFAULT {} of {}", charset().convert(column.default_value.text), qualified_name));
    }
    return result;
  }

  void add_columns(const source_table_entry& source_entry) {
    const auto names = get_target_column_names(source_entry, context_.task);
    for (target_column& merged_column : model_.columns) {
      if (!std::ranges::contains(names, merged_column.name)) merged_column.nullable = true;
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (names[i].empty()) continue;
      target_column column = map_column(source_entry, source_entry.source.columns[i], names[i]);
      if (target_column* merged_column = model_.find_column(names[i])) {
        if (const target_type supertype = get_common_supertype(merged_column->type, column.type);
            supertype != merged_column->type) {
          if (supertype.format != merged_column->type.format) merged_column->default_value.clear();
          merged_column->type = supertype;
        }
        merged_column->nullable = merged_column->nullable || column.nullable;
      } else {
        column.nullable = column.nullable || &source_entry != source_entries_[0];
        model_.columns.push_back(std::move(column));
      }
    }
    if (std::ranges::all_of(names, &std::string::empty)) {
      throw usage_error(
          fmt::format("every column of {} is dropped; exclude the table instead", source_entry.source.name.to_text()));
    }
  }

  void check_dropped_columns() const {
    std::map<std::string, const source_table_entry*> dropped_by;
    for (const source_table_entry* source_entry : source_entries_) {
      for (const source_column& column : source_entry->source.columns) {
        if (source_entry->settings.get_column_rule(column.name).drop)
          dropped_by.emplace(to_lower(column.name), source_entry);
      }
    }
    for (const auto& [column, dropping_entry] : dropped_by) {
      for (const source_table_entry* source_entry : source_entries_) {
        if (!source_entry->source.find_column(column) || source_entry->settings.get_column_rule(column).drop) continue;
        throw usage_error(
            fmt::format("{} drops column {} and {} keeps it, but both map to {}; drop it from both or neither",
                        dropping_entry->source.name.to_text(), column, source_entry->source.name.to_text(),
                        previous_schema_.name.to_text()));
      }
    }
  }

  void choose_shard_column() {
    const task_definition& task = context_.task;
    if (task.shard_column.empty()) return;
    const bool had_shard_column = !previous_schema_.shard_column.empty() && !table_.is_initial_load;
    if (source_entries_.size() == 1 && task.shard_prefix.empty() && !had_shard_column) return;
    model_.shard_column = task.shard_column;
    if (model_.find_column(task.shard_column) != nullptr) {
      throw usage_error(fmt::format("{} already has a column named {}; set shard_column to another name",
                                    source_entries_[0]->source.name.to_text(), task.shard_column));
    }
    model_.columns.push_back({.name = task.shard_column, .nullable = false});
  }

  void merge_previous_columns() {
    std::vector<target_column> merged = previous_schema_.columns;
    for (target_column& merged_column : merged) {
      const target_column* current_column = model_.find_column(merged_column.name);
      if (table_.is_preexisting) continue;
      if (current_column == nullptr) {
        merged_column = {.name = merged_column.name, .type = merged_column.type, .comment = merged_column.comment};
      } else if (ignores_alter_table_) {
        merged_column.nullable = merged_column.nullable || current_column->nullable;
      } else {
        const target_column previous_column = std::exchange(merged_column, *current_column);
        merged_column.type = get_common_supertype(previous_column.type, current_column->type);
        if (merged_column.type.format != current_column->type.format)
          add_note(fmt::format("{}.{} has type {} instead of {}, to keep its existing values",
                               previous_schema_.name.to_text(), merged_column.name, merged_column.type.sql,
                               current_column->type.sql));
        merged_column.nullable = previous_column.nullable || current_column->nullable;
        if (merged_column.type.format != current_column->type.format) merged_column.default_value.clear();
      }
    }
    for (target_column& column : model_.columns) {
      if (previous_schema_.find_column(column.name) != nullptr || ignores_alter_table_) continue;
      if (table_.is_preexisting && table_.is_initial_load) {
        throw precondition_error(
            {.code = error_code::needs_task_file,
             .message = fmt::format("the existing table {} has no column {} for {}", previous_schema_.name.to_text(),
                                    column.name, source_entries_[0]->source.name.to_text()),
             .hint = "add the column on the target, or rename or drop it under columns in the task file"});
      }
      column.nullable = column.nullable || column.name != model_.shard_column;
      merged.push_back(std::move(column));
    }
    model_.columns = std::move(merged);
  }

  std::string reserve_name(const std::string& expected) {
    std::string name = make_unique_identifier(expected, [&](const std::string& candidate) {
      return candidate == previous_schema_.name.table || std::ranges::contains(reserved_names_, candidate) ||
             context_.is_taken({previous_schema_.name.schema, candidate});
    });
    if (name != expected)
      add_note(fmt::format("{} is renamed to {}, because its name is in use or too long", expected, name));
    return reserved_names_.emplace_back(std::move(name));
  }

  void name_sequences() {
    if (table_.is_preexisting) return;
    for (target_column& column : model_.columns) {
      if (column.sequence.empty()) continue;
      const bool can_be_identity = is_integer(column.type.format) && !column.nullable;
      column.sequence =
          can_be_identity ? reserve_name(fmt::format("{}_{}_seq", previous_schema_.name.table, column.name)) : "";
      if (can_be_identity) column.default_value.clear();
    }
  }

  void map_table_indexes() {
    if (table_.is_preexisting) {
      model_.indexes = previous_schema_.indexes;
      return;
    }
    std::vector<std::string> skipped_objects;
    const index_options options{
        .uses_hashed_indexes = table_.uses_hashed_indexes,
        .only_key_is_unique = retains_rows_ || keeps_indexes_ || !context_.task.shard_prefix.empty()};
    model_.indexes = map_indexes(source_entries_, model_, context_, options, skipped_objects);
    for (std::string& text : skipped_objects) add_skipped_object(std::move(text));
    if (keeps_indexes_) keep_previous_indexes(previous_schema_, model_);
    for (target_index& index : model_.indexes) {
      const bool is_previous_index = keeps_indexes_ && std::ranges::contains(previous_schema_.indexes, index);
      index.name = reserve_name(is_previous_index ? index.name : previous_schema_.name.table + '_' + index.name);
    }
  }

  target_table_entry& table_;
  target_table previous_schema_;
  std::span<const source_table_entry* const> source_entries_;
  const mapping_context& context_;
  target_table model_{.name = previous_schema_.name};
  std::vector<std::string> reserved_names_;
  bool retains_rows_;
  bool ignores_alter_table_;
  bool keeps_indexes_;
  bool keeps_columns_;
};

}  // namespace

std::vector<std::string> get_target_column_names(const source_table_entry& source_entry, const task_definition& task) {
  std::vector<std::string> names;
  for (const source_column& column : source_entry.source.columns) {
    const column_rule rule = source_entry.settings.get_column_rule(column.name);
    const std::string base_name = task.lower_names ? to_lower(column.name) : column.name;
    const std::string expected = rule.name.empty() ? base_name : rule.name;
    std::string name = make_column_identifier(expected);
    if (name != expected) {
      name = make_unique_identifier(
          name, [&](const std::string& candidate) { return source_entry.source.find_column(candidate).has_value(); });
    }
    if (!rule.drop && std::ranges::contains(names, name)) {
      throw usage_error(fmt::format("two columns of {} would be named {}; rename one under columns",
                                    source_entry.source.name.to_text(), name));
    }
    names.push_back(rule.drop ? "" : name);
  }
  return names;
}

std::string get_shard_value(const source_name& name, const task_definition& task) {
  return task.shard_prefix.empty() ? name.to_text() : task.shard_prefix + ':' + name.to_text();
}

translation_scope create_column_scope(const source_table_entry& source_entry, const target_table& table,
                                      const task_definition& task, std::string qualifier) {
  return [&source_entry, &table, names = get_target_column_names(source_entry, task),
          qualifier = std::move(qualifier)](const expression& node) -> std::optional<typed_sql> {
    if (node.kind != expression::form::column) return std::nullopt;
    const auto column_index = source_entry.source.find_column(node.text);
    const target_column* column = column_index ? table.find_column(names[*column_index]) : nullptr;
    if (column == nullptr)
      throw untranslatable_error(fmt::format("column {}, which the target does not have", node.text));
    return create_typed_column(qualifier + quote_postgres_identifier(column->name),
                               source_entry.source.columns[*column_index].type, column->type);
  };
}

void map_table_schema(target_table_entry& table, std::span<const source_table_entry* const> source_entries,
                      const mapping_context& context) {
  table_mapper(table, source_entries, context).map_table();
}

}  // namespace penstock
