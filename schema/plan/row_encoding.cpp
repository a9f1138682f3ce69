#include "schema/plan/row_encoding.hpp"

#include <fmt/format.h>

#include "schema/text.hpp"

namespace penstock {
namespace {

std::string_view describe_substitution(conversion_status reason) {
  switch (reason) {
    case conversion_status::nul_character: return "a NUL character";
    case conversion_status::invalid_character: return "an invalid character";
    case conversion_status::invalid_date: return "an impossible date";
    default: return "invalid JSON";
  }
}

std::string format_column(const table_plan& plan, const field_plan& field) {
  return fmt::format("column {} of {}", plan.source.columns[field.source].name, plan.source.name.to_text());
}

std::string format_row_data(const table_plan& plan, std::span<const value> row) {
  const std::string key = format_key(plan, row);
  return key.empty() ? "" : fmt::format("in the row with {:.300}", key);
}

[[noreturn]] void throw_out_of_range(const table_plan& plan, const field_plan& field, std::span<const value> row,
                                     conversion_status reason) {
  const source_column& column = plan.source.columns[field.source];
  const error_info details{
      .message = fmt::format("{} has a value that does not fit {}", format_column(plan, field), field.column.type.sql),
      .row_data = format_row_data(plan, row),
      .hint = "set a target type that can store it under types or columns, or exclude the row with where"};
  const bool has_default_type = plan.settings.get_column_rule(column.name).type.empty() &&
                                !find_configured_type(column.type, plan.settings.types);
  if (reason == conversion_status::bigint_overflow && has_default_type)
    throw bigint_overflow_error(details, plan.source.name, to_lower(column.name));
  throw user_error(details);
}

}  // namespace

std::string extract_key(const table_plan& plan, std::string_view row) {
  std::vector<std::string_view> fields;
  for (byte_reader reader(row); !reader.empty();) fields.push_back(read_field(reader));
  return join(plan.key, "", [&](std::size_t field_index) { return fields[field_index]; });
}

std::string format_key(const table_plan& plan, std::span<const value> row) {
  if (!plan.has_key || row.empty()) return "";
  std::vector<std::string> parts;
  for (const std::size_t field_index : plan.key) {
    const field_plan& field = plan.fields[field_index];
    if (field.encoder)
      parts.push_back(plan.source.columns[field.source].name + '=' + field.encoder->display(row[field.source]));
  }
  return join(parts, ", ");
}

void encode_row(const table_plan& plan, std::span<const value> row, const encoding_options& options, byte_buffer& out,
                std::vector<substituted_value>& substitutions) {
  for (const field_plan& field : plan.fields) {
    if (!field.encoder) {
      out.append(field.constant);
    } else if (!options.present.empty() && options.present[field.source] == 0) {
      out.append_big_endian(absent_field);
    } else if (const conversion_status reason = field.encoder->encode(row[field.source], out);
               reason != conversion_status::none) {
      if (reason > conversion_status::invalid_json) throw_out_of_range(plan, field, row, reason);
      if (plan.is_key_table) continue;  // users do not read its values
      if (options.stop_at_unfit_values) {
        throw user_error({.message = fmt::format("{} contains {}, which PostgreSQL cannot store",
                                                 format_column(plan, field), describe_substitution(reason)),
                          .row_data = format_row_data(plan, row),
                          .hint = "fix the value on the source, or set unfit_values: substitute"});
      }
      const source_column& column = plan.source.columns[field.source];
      substitutions.push_back({format_key(plan, row), column.name, std::string(describe_substitution(reason)),
                               to_text(row[field.source], column.type)});
    }
  }
}

void encode_key(const table_plan& plan, std::span<const value> row, byte_buffer& out) {
  for (const std::size_t field_index : plan.key) {
    const field_plan& field = plan.fields[field_index];
    if (!field.encoder) {
      out.append(field.constant);
    } else if (const conversion_status reason = field.encoder->encode(row[field.source], out);
               reason > conversion_status::invalid_json) {
      throw_out_of_range(plan, field, row, reason);
    }
  }
}

bool encode_reference(const table_plan& plan, const field_plan& field, const value& parent_value, byte_buffer& out) {
  const conversion_status reason = field.encoder.value().encode(parent_value, out);
  if (reason == conversion_status::bigint_overflow) throw_out_of_range(plan, field, {}, reason);
  return reason <= conversion_status::invalid_json;
}

}  // namespace penstock
