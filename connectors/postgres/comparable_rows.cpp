#include "connectors/postgres/comparable_rows.hpp"

#include <fmt/format.h>

#include "schema/plan/change.hpp"

namespace penstock::postgres {

bool is_normalized_by_server(const field_plan& field) {
  const target_type& type = field.column.type;
  return type.format == wire_format::jsonb || type.format == wire_format::cast ||
         type.format == wire_format::geometry || type.sql.starts_with("char(");
}

comparable_rows::comparable_rows(field_list fields, bool ignores_point_zero)
    : fields_(std::move(fields)), ignores_point_zero_(ignores_point_zero) {
  std::ranges::copy_if(fields_, std::back_inserter(normalized_fields_),
                       [](const field_plan* field) { return is_normalized_by_server(*field); });
}

std::string comparable_rows::format_as_text(const field_plan& field, const std::string& value) const {
  const bool strips_point_zero = ignores_point_zero_ && field.column.type.format == wire_format::jsonb;
  return strips_point_zero ? fmt::format(R"(regexp_replace({}::text, '(\d)\.0(?=[]}},]|$)', '\1', 'g'))", value)
                           : value + "::text";
}

std::string comparable_rows::build_select_list() const {
  return join(fields_, ", ", [&](const field_plan* field) {
    const std::string name = quote_postgres_identifier(field->column.name);
    return is_normalized_by_server(*field) ? format_as_text(*field, name) : name + "::" + field->parameter_type.sql;
  });
}

void comparable_rows::convert(session& target, encoded_list rows,
                              const std::function<void(std::string_view)>& on_row) const {
  if (!needs_server() || rows.empty()) {
    std::ranges::for_each(rows, on_row);
    return;
  }
  field_arrays arrays(normalized_fields_);
  byte_buffer buffer;
  for (const std::string_view row : rows) {
    buffer.clear();
    byte_reader reader(row);
    for (const field_plan* field : fields_) {
      if (const std::string_view bytes = read_field(reader); is_normalized_by_server(*field)) buffer.append(bytes);
    }
    arrays.add(buffer.view());
  }
  std::size_t column_index = 0;
  const std::string select_list = join(normalized_fields_, ", ", [&](const field_plan* field) {
    return format_as_text(*field, cast_to_column_type(*field, fmt::format("c{}", column_index++)));
  });
  std::vector<statement> requests{
      {.sql = fmt::format("SELECT {} FROM (SELECT {}) v", select_list, build_unnest_list(normalized_fields_, 'c')),
       .is_binary = true}};
  arrays.finish(requests[0].parameters);
  const result_rows texts = std::move(target.run(std::move(requests))[0].rows);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    buffer.clear();
    byte_reader reader(rows[i]);
    column_index = 0;
    for (const field_plan* field : fields_) {
      const std::string_view bytes = read_field(reader);
      const std::string* text = is_normalized_by_server(*field) ? &texts.at(i)[column_index++] : nullptr;
      text == nullptr || is_null_field(bytes) ? buffer.append(bytes)
                                              : append_part(buffer, [&] { buffer.append(*text); });
    }
    on_row(buffer.view());
  }
}

}  // namespace penstock::postgres
