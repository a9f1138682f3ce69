#include "schema/plan/table_plan.hpp"

#include <algorithm>

#include "schema/plan/value_ambiguity.hpp"
#include "schema/postgres/table_mapper.hpp"

namespace penstock {
namespace {

std::string encode_constant_field(std::optional<std::string_view> text) {
  byte_buffer field;
  field.append_big_endian(text ? static_cast<std::int32_t>(text->size()) : null_field);
  field.append(text.value_or(""));
  return std::string(field.view());
}

std::vector<std::size_t> list_identity_columns(const source_table& source) {
  std::vector<std::size_t> column_indexes;
  if (const source_index* identity = source.get_identity_index()) {
    for (const key_part& part : identity->parts) column_indexes.push_back(source.get_column_index(part.column));
  }
  return column_indexes;
}

void add_fields(table_plan& plan, const source_table_entry& source_entry, const target_table_entry& table,
                const plan_context& context) {
  const auto names = get_target_column_names(source_entry, context.task);
  const auto identity = list_identity_columns(source_entry.source);
  for (const target_column& column : table.model.columns) {
    if (column.computed) continue;
    field_plan field{.column = column, .parameter_type = get_wire_type(column.type.format, context.features)};
    if (const auto name = std::ranges::find(names, column.name); name != names.end()) {
      field.source = static_cast<std::size_t>(name - names.begin());
      const bool zero_as_null =
          context.task.zero_dates_as_null && column.nullable && !std::ranges::contains(identity, field.source);
      field.encoder.emplace(source_entry.source.columns[field.source].type, column.type, context.charsets,
                            zero_as_null);
      field.ambiguity = get_value_ambiguity(field.encoder->get_source(), column.type, zero_as_null);
      plan.read_columns.push_back(field.source);
    } else if (column.name == table.model.shard_column) {
      plan.shard = get_shard_value(source_entry.source.name, context.task);
      field.constant = encode_constant_field(plan.shard);
    } else if (!table.is_preexisting && (plan.is_shared || !column.default_value.empty()) &&
               !source_entry.settings.ignores_deletes() && column.nullable) {
      field.constant = encode_constant_field(std::nullopt);
    } else {
      plan.target_only_columns.push_back(column);
      continue;
    }
    plan.fields.push_back(std::move(field));
  }
}

void add_key(table_plan& plan) {
  const auto identity = list_identity_columns(plan.source);
  plan.has_key = !identity.empty() &&
                 std::ranges::all_of(identity, [&](auto column) { return plan.find_field(column).has_value(); });
  if (plan.has_key) {
    for (const std::size_t column : identity) plan.key.push_back(plan.find_field(column).value());
  }
  const bool has_every_column = plan.read_columns.size() == plan.source.columns.size();
  for (std::size_t i = 0; i < plan.fields.size(); ++i) {
    const field_plan& field = plan.fields[i];
    // A virtual column is determined by the other columns, and not every server logs its old value.
    const bool distinguishes_rows =
        field.encoder && !(has_every_column && plan.source.columns[field.source].is_virtual);
    if (field.column.name == plan.table.shard_column || (!plan.has_key && distinguishes_rows)) plan.key.push_back(i);
  }
}

void add_unique_key_columns(table_plan& plan) {
  for (const target_index& index : plan.table.indexes) {
    const auto is_indexed = [&](std::size_t field) {
      return std::ranges::contains(index.parts, plan.fields[field].column.name, &index_part::column);
    };
    if (!index.unique || (plan.has_key && std::ranges::all_of(plan.key, is_indexed))) continue;
    for (const field_plan& field : plan.fields) {
      if (!field.encoder || !std::ranges::contains(index.columns, field.column.name)) continue;
      plan.unique_key_columns.push_back(field.source);
      if (plan.source.columns[field.source].is_virtual) plan.unique_key_columns = plan.read_columns;
    }
  }
}

}  // namespace

bool table_plan::can_write_to(const target_table& applied_schema) const {
  return std::ranges::all_of(fields, [&](const field_plan& field) {
    const target_column* column = applied_schema.find_column(field.column.name);
    return column != nullptr && column->type == field.column.type;
  });
}

std::optional<std::size_t> table_plan::find_field(std::size_t source_column) const {
  const auto found = std::ranges::find_if(
      fields, [&](const field_plan& field) { return field.encoder && field.source == source_column; });
  return found == fields.end() ? std::nullopt : std::optional<std::size_t>(found - fields.begin());
}

table_plan table_plan::create_staging_plan(target_name staging) const {
  table_plan staged = *this;
  staged.table = {.name = std::move(staging), .shard_column = table.shard_column};
  for (const field_plan& field : fields)
    staged.table.columns.push_back({.name = field.column.name, .type = field.column.type});
  for (target_index index : table.indexes) {
    const bool is_key_index =
        has_key && std::ranges::equal(index.columns, key, {}, {}, [&](auto i) { return fields[i].column.name; });
    const auto is_staged = [&](const std::string& column) { return staged.table.find_column(column) != nullptr; };
    const bool is_cascade_index =
        std::ranges::any_of(source.foreign_keys, &foreign_key::cascades) && index.method == "btree";
    if ((!is_key_index && !is_cascade_index) || !std::ranges::all_of(index.columns, is_staged)) continue;
    index.name = staged.table.name.table + '_' + std::to_string(staged.table.indexes.size());
    index.primary = false;
    index.unique = index.unique && is_key_index;
    staged.table.indexes.push_back(std::move(index));
  }
  if (has_key && !std::ranges::any_of(staged.table.indexes, &target_index::unique)) {
    target_index& index = staged.table.indexes.emplace_back(staged.table.name.table + "_key", false, true);
    for (const std::size_t i : key)
      index.parts.push_back({.column = index.columns.emplace_back(fields[i].column.name)});
  }
  staged.target_only_columns.clear();
  staged.is_shared = staged.has_other_writers = false;
  staged.can_identify_source_rows = true;
  return staged;
}

table_plan build_table_plan(const source_table_entry& source_entry, const target_table_entry* table, bool is_shared,
                            const plan_context& context) {
  table_plan plan{.id = source_entry.id,
                  .source = source_entry.source,
                  .settings = source_entry.settings,
                  .is_key_table = source_entry.key_table_owner.has_value(),
                  .is_shared = is_shared};
  if (table == nullptr) return plan;
  plan.table = table->model;
  plan.has_other_writers = !context.task.shard_prefix.empty();
  add_fields(plan, source_entry, *table, context);
  plan.can_identify_source_rows = !plan.shard.empty() || (!is_shared && !table->has_foreign_rows);
  plan.has_ambiguous_keys = source_entry.has_ambiguous_keys;
  add_key(plan);
  add_unique_key_columns(plan);
  if (!source_entry.settings.where.empty())
    plan.filter.emplace(source_entry.settings.where, source_entry.source, context.server);
  plan.retains_rows = source_entry.settings.ignores_deletes() || table->has_retained_rows;
  plan.allows_row_mismatch = plan.retains_rows || !source_entry.settings.applies_all_dml();
  plan.is_archive = source_entry.settings.ignores_deletes() && source_entry.was_streaming && !table->is_initial_load;
  if (plan.is_archive) plan.gap = source_entry.gap;
  plan.restores_deleted_rows =
      plan.has_key && plan.gap.has_unapplied_inserts && !plan.gap.has_changed_identity &&
      std::ranges::none_of(plan.key, [&](std::size_t field) {
        return std::ranges::contains(plan.gap.unfilled_columns, plan.fields[field].column.name);
      });
  return plan;
}

}  // namespace penstock
