#include "schema/translate/table_expressions.hpp"

#include <fmt/format.h>

#include "schema/text.hpp"
#include "schema/translate/collation.hpp"
#include "schema/translate/conversions.hpp"
#include "schema/translate/functions.hpp"

namespace penstock {
namespace {

using enum sql_class;

// Unlike a cast, storing a string in an integer column rounds its fraction.
typed_sql store_exact_number(const typed_sql& value, const column_type& column) {
  if (value.kind <= integer) return value.kind == boolean ? value : convert_to(value, integer);
  if (column.kind == type_kind::decimal) return convert_to(value, decimal);
  if (value.has_irregular_number) throw untranslatable_error("a value of mixed types for an integer column");
  if (value.kind == json && value.format == json_format::binary) return parse_leading_integer(value);
  if (value.kind == real && column.length < sizeof(std::int64_t)) return value;
  if (value.kind == real) return column.is_unsigned ? round_real_to_decimal(value) : convert_to(value, integer);
  return wrap_operand("round($0)", convert_to(value, decimal));
}

typed_sql store_real(const typed_sql& value, const column_type& column) {
  typed_sql number = convert_to(value, real);
  // PostgreSQL raises an error on underflow.
  if (column.length == 0 && column.kind == type_kind::float32 && !value.is_volatile && value.reads_row &&
      !value.is_single_precision)
    return wrap_operand("(CASE WHEN abs($0) < 7.1e-46 THEN 0 ELSE $0 END)", number);
  if (column.length == 0) return number;
  return wrap_operand(
      fmt::format("(floor($0) + round(($0 - floor($0)) * 1e{0}::float8) / 1e{0}::float8)", column.scale), number);
}

// MySQL stores the declared spelling of the label that equals the value under the column's collation. It reads
// any other string of digits as an ordinal.
typed_sql store_enum(const typed_sql& value, const column_type& column) {
  if (value.kind != text) throw untranslatable_error("a value that is not a string for an ENUM column");
  const auto build_key = [&](const typed_sql& string) {
    return build_collation_key(string, column.collation, key_purpose::equality);
  };
  operand_list branches;
  for (const std::string& label : column.enum_values) {
    const typed_sql literal{.sql = quote_postgres_string(label), .kind = text, .constant = label};
    branches.push_back(apply_pattern("WHEN $0 THEN $1", text, {build_key(literal), literal}));
  }
  const typed_sql labels{.sql = join(column.enum_values, ", ", quote_postgres_string)};
  return apply_pattern(
      R"((CASE $0 $1 ELSE coalesce((ARRAY['', $3])[substring($2, '^ *\+?([0-9]{1,5}) *$')::int + 1], $2) END))", text,
      {build_key(wrap_operand("rtrim($0)", value)), join_operands(branches, " "), value, labels});
}

typed_sql store_string(const typed_sql& value, const column_type& column) {
  if (value.kind == decimal && value.column == nullptr && !value.constant)
    throw untranslatable_error("a computed decimal for a string column, which MySQL stores with a varying scale");
  if (column.kind == type_kind::fixed_text) return wrap_operand("rtrim($0)", convert_to(value, text));
  if (column.is_text()) return convert_to(value, text);
  typed_sql string = convert_to(value, bytes);
  if (column.kind != type_kind::fixed_binary) return string;
  return wrap_operand(fmt::format("substr($0 || decode(repeat('00', {0}), 'hex'), 1, {0})", column.length), string);
}

// The value that MySQL stores in a column of this type.
typed_sql convert_to_column_type(const typed_sql& value, const column_type& column, const dialect& server) {
  switch (column.kind) {
    case type_kind::integer:
    case type_kind::decimal: return store_exact_number(value, column);
    case type_kind::float32:
    case type_kind::float64: return store_real(value, column);
    case type_kind::bit:
      if (column.length == 1 && value.kind <= integer) return value;
      break;
    case type_kind::year:
      if (value.kind != integer) break;
      return wrap_operand(
          "($0 + CASE WHEN $0 BETWEEN 1 AND 69 THEN 2000 WHEN $0 BETWEEN 70 AND 99 THEN 1900 ELSE 0 END)", value);
    case type_kind::date:
      return convert_to(reduce_fractional_seconds(value.kind == text ? convert_to(value, datetime) : value, 0, server),
                        date);
    case type_kind::datetime: return reduce_fractional_seconds(convert_to(value, datetime), column.scale, server);
    case type_kind::timestamp: return reduce_fractional_seconds(convert_to(value, instant), column.scale, server);
    case type_kind::time: return reduce_fractional_seconds(convert_to(value, time), column.scale, server);
    case type_kind::enumeration: return store_enum(value, column);
    case type_kind::json:
    case type_kind::json_text: return parse_json_document(value, server);
    case type_kind::uuid: return convert_to(value, text);
    default:
      if (column.is_text() || column.is_binary()) return store_string(value, column);
  }
  throw untranslatable_error("this value for a column of type " + column.name);
}

}  // namespace

typed_sql translate_index_expression(const expression& root, const translation_scope& scope, const dialect& server) {
  typed_sql result = round_to_display_scale(translate(root, scope, server));
  if (!result.is_immutable) throw untranslatable_error("a function that is not immutable on PostgreSQL");
  if (result.can_fail) throw untranslatable_error("a function that rejects values on PostgreSQL that MySQL accepts");
  return result;
}

std::string translate_check(const expression& root, const translation_scope& scope, const dialect& server) {
  return convert_to(translate(root, scope, server), boolean).sql;
}

std::string translate_assignment(const expression& root, const translation_scope& scope, const dialect& server,
                                 const column_type& source_type, const target_type& stored_type) {
  const typed_sql result = translate(root, scope, server);
  if (result.kind == null) return "NULL";
  const typed_sql value = convert_to_column_type(result, source_type, server);
  const sql_class stored_class = get_sql_class(stored_type.format);
  if (stored_type.format == wire_format::uuid && value.kind == text) return value.sql + "::uuid";
  if (stored_class == other) throw untranslatable_error("a value for a column of type " + stored_type.sql);
  if (stored_class == json) {
    const bool needs_cast =
        value.kind != json || (value.format == json_format::binary) != (stored_type.format == wire_format::jsonb);
    return needs_cast ? fmt::format("{}::text::{}", value.sql, stored_type.sql) : value.sql;
  }
  // PostgreSQL's assignment cast converts between its numeric types, and raises an error on overflow as MySQL does.
  const bool are_numbers =
      value.kind >= integer && value.kind <= real && stored_class >= integer && stored_class <= real;
  return are_numbers ? value.sql : convert_to(value, stored_class).sql;
}

}  // namespace penstock
