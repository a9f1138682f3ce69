#include "connectors/postgres/field_arrays.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/text.hpp"

namespace penstock::postgres {
namespace {

constexpr std::uint32_t text_oid = 25;
constexpr std::size_t count_offset = 12;

std::string build_array_header(std::uint32_t element_oid) {
  byte_buffer header;
  // Dimension count, has-NULLs flag, element type, element count, lower bound.
  for (const std::uint32_t word : {1U, 1U, element_oid, 0U, 1U}) header.append_big_endian(word);
  return std::string(header.view());
}

void append_word(std::uint32_t word, std::string& out) {
  word = std::byteswap(word);
  out.append(std::bit_cast<const char*>(&word), sizeof word);
}

}  // namespace

field_list get_all_fields(const table_plan& plan) {
  field_list fields;
  for (const field_plan& field : plan.fields) fields.push_back(&field);
  return fields;
}

field_list get_key_fields(const table_plan& plan) {
  field_list fields;
  for (const std::size_t field_index : plan.key) fields.push_back(&plan.fields[field_index]);
  return fields;
}

field_arrays::field_arrays(const field_list& fields, bool has_mask) : field_count_(fields.size()) {
  for (const field_plan* field : fields) arrays_.push_back(build_array_header(field->parameter_type.oid));
  if (has_mask) arrays_.push_back(build_array_header(text_oid));
}

void field_arrays::add(std::string_view row) {
  byte_reader fields(row);
  ++row_count_;
  if (arrays_.size() == field_count_) {
    for (std::string& array : arrays_) array.append(read_field(fields));
    return;
  }
  mask_.clear();
  for (std::size_t i = 0; i < field_count_; ++i) {
    const std::string_view field = read_field(fields);
    mask_ += is_absent_field(field) ? '0' : '1';
    is_absent_field(field) ? append_word(static_cast<std::uint32_t>(null_field), arrays_[i])
                           : void(arrays_[i].append(field));
  }
  append_word(static_cast<std::uint32_t>(mask_.size()), arrays_.back());
  arrays_.back() += mask_;
}

void field_arrays::finish(std::vector<std::string>& parameters) {
  std::string count;
  append_word(row_count_, count);
  for (std::string& array : arrays_) parameters.push_back(std::move(array.replace(count_offset, count.size(), count)));
}

void append_array_parameters(statement& request, const field_list& fields, encoded_list rows, bool has_mask) {
  field_arrays arrays(fields, has_mask);
  constexpr std::size_t prefetch_distance = 8;  // rows in key order are scattered over the batch's memory
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i + prefetch_distance < rows.size()) __builtin_prefetch(rows[i + prefetch_distance].data());
    arrays.add(rows[i]);
  }
  arrays.finish(request.parameters);
}

std::vector<std::string> build_typed_values(const field_list& fields, char prefix) {
  std::vector<std::string> values;
  for (const field_plan* field : fields)
    values.push_back(cast_to_column_type(*field, fmt::format("v.{}{}", prefix, values.size())));
  return values;
}

std::string build_unnest_list(const field_list& fields, char prefix, std::size_t first_parameter) {
  std::size_t field_index = 0;
  return join(fields, ", ", [&](const field_plan* field) {
    const std::size_t index = field_index++;
    return fmt::format("unnest(${}::{}[]) {}{}", first_parameter + index, field->parameter_type.sql, prefix, index);
  });
}

std::string cast_to_column_type(const field_plan& field, const std::string& value) {
  const target_type& type = field.column.type;
  const bool needs_cast =
      type.format == wire_format::cast || type.format == wire_format::bit || type.sql.starts_with("char(");
  return needs_cast ? fmt::format("{}::{}", value, type.sql) : value;
}

std::string build_key_condition(const table_plan& plan, const field_list& fields, std::string_view alias, char prefix) {
  std::size_t field_index = 0;
  return join(fields, " AND ", [&](const field_plan* field) {
    const std::string name = quote_postgres_identifier(field->column.name);
    const std::string value = cast_to_column_type(*field, fmt::format("v.{}{}", prefix, field_index++));
    const bool is_hashed = std::ranges::any_of(plan.table.indexes, [&](const target_index& index) {
      return std::ranges::contains(index.parts, "md5(" + name + ')', &index_part::sql);
    });
    return fmt::format(fmt::runtime(is_hashed ? "md5({0}.{1}) = md5({2}) AND {0}.{1} = {2}" : "{0}.{1} = {2}"), alias,
                       name, value);
  });
}

std::vector<std::string> qualify_column_names(const field_list& fields, std::string_view qualifier) {
  std::vector<std::string> names;
  for (const field_plan* field : fields)
    names.push_back(std::string(qualifier) + quote_postgres_identifier(field->column.name));
  return names;
}

std::string format_column_names(const field_list& fields, std::string_view qualifier) {
  return join(qualify_column_names(fields, qualifier), ", ");
}

std::string build_row_image(const field_list& fields, const std::vector<std::string>& values) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < fields.size(); ++i)
    parts.push_back(fmt::format("({})::{}", values[i], fields[i]->parameter_type.sql));
  return fmt::format("record_send(ROW({}))", join(parts, ", "));
}

std::string build_shard_predicate(const table_plan& plan, std::string_view alias) {
  if (plan.shard.empty()) return "true";
  return fmt::format("{}.{} = {}", alias, quote_postgres_identifier(plan.table.shard_column),
                     quote_postgres_string(plan.shard));
}

}  // namespace penstock::postgres
