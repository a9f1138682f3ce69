#include "schema/translate/typed_sql.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "schema/text.hpp"

namespace penstock {
namespace {

using enum sql_class;

// Patterns may repeat an operand, so the SQL of nested calls can grow exponentially.
constexpr std::size_t max_sql_bytes = 2'000'000;

// The lowest rank wins: coercibility first, then the wider character set, then the binary collation.
auto get_collation_rank(const typed_sql& value) {
  return std::tuple(value.coercibility, value.collation.empty(), !value.collation.starts_with("utf8mb4"),
                    !value.collation.starts_with("utf"), !value.collation.ends_with("_bin"));
}

void inherit_attributes(typed_sql& result, const typed_sql& operand) {
  result.is_immutable = result.is_immutable && operand.is_immutable;
  result.is_volatile = result.is_volatile || operand.is_volatile;
  result.reads_row = result.reads_row || operand.reads_row;
  result.can_raise = result.can_raise || operand.can_raise;
  result.can_fail = result.can_fail || operand.can_fail;
  result.is_unordered = result.is_unordered || (result.kind == text && operand.is_unordered);
  result.has_irregular_text = result.has_irregular_text || (result.kind == json && operand.has_irregular_text);
  if (result.kind >= datetime && result.kind <= time && operand.kind >= datetime && operand.kind <= time)
    result.scale = std::max(result.scale, operand.scale);
  const auto is_string = [](sql_class kind) { return kind == text || kind == bytes || kind == json; };
  if (is_string(result.kind) && is_string(operand.kind) && get_collation_rank(operand) < get_collation_rank(result)) {
    result.collation = operand.collation;
    result.coercibility = operand.coercibility;
  }
}

bool has_nonzero_date_sql(std::span<const typed_sql> operands) {
  return std::ranges::any_of(operands, [](const typed_sql& operand) { return operand.nonzero_date_sql.has_value(); });
}

operand_list select_nonzero_date_sql(std::span<const typed_sql> operands) {
  operand_list variants(operands.begin(), operands.end());
  for (typed_sql& variant : variants) variant.sql = std::exchange(variant.nonzero_date_sql, {}).value_or(variant.sql);
  return variants;
}

std::uint32_t get_magnitude_bits(const column_type& source) {
  if (source.kind == type_kind::year) return 12;
  if (source.kind == type_kind::bit) return source.length;
  return (source.length * 8) - (source.is_unsigned ? 0 : 1);
}

// Gives a numeric column its source type, whichever type the task maps it to.
void set_number_type(typed_sql& column, const column_type& source, const target_type& target) {
  if (source.kind == type_kind::float32 || source.kind == type_kind::float64) {
    if (column.kind != real) column.sql += "::float8";
    column.kind = real;
    column.has_fixed_scale = source.length != 0;
    column.is_single_precision = target.format == wire_format::float4;
  } else if (source.kind == type_kind::decimal) {
    if (column.kind != decimal || target.scale != source.scale)
      column.sql += fmt::format("::numeric(65,{})", source.scale);
    column.kind = decimal;
    column.set_exact_scale(source.scale);
  } else {
    column.is_unsigned = source.is_unsigned || source.kind != type_kind::integer;
    column.magnitude_bits = get_magnitude_bits(source);
    if (column.kind == integer) {
      column.magnitude_bits = std::min(column.magnitude_bits, bigint_magnitude_bits);
    } else if (column.magnitude_bits <= bigint_magnitude_bits) {
      column.sql += "::bigint";
    } else if (column.kind != decimal) {
      column.sql += "::numeric";
    }
    column.kind = integer;
  }
}

}  // namespace

sql_class get_sql_class(wire_format format) {
  switch (format) {
    case wire_format::boolean: return boolean;
    case wire_format::int2:
    case wire_format::int4:
    case wire_format::int8: return integer;
    case wire_format::numeric: return decimal;
    case wire_format::float4:
    case wire_format::float8: return real;
    case wire_format::text: return text;
    case wire_format::bytea: return bytes;
    case wire_format::date: return date;
    case wire_format::timestamp: return datetime;
    case wire_format::timestamptz: return instant;
    case wire_format::interval: return time;
    case wire_format::json:
    case wire_format::jsonb: return json;
    default: return other;
  }
}

typed_sql create_typed_column(std::string sql, const column_type& source, const target_type& target) {
  typed_sql column{.sql = std::move(sql),
                   .kind = get_sql_class(target.format),
                   .scale = source.scale,
                   .collation = source.collation,
                   .coercibility = coercibility_level::column,
                   .has_irregular_text = source.kind == type_kind::bit,
                   .reads_row = true,
                   .column = &source};
  // A cast of 64 bits to bigint is signed, so the column stays a bit string, which no operator accepts.
  const bool is_narrow_bit = source.kind == type_kind::bit && source.length <= bigint_magnitude_bits;
  if (column.kind == boolean) {
    column.magnitude_bits = 1;
    column.is_unsigned = source.is_unsigned || is_narrow_bit;
  } else if (source.is_number() || (is_narrow_bit && (column.is_number() || target.format == wire_format::bit))) {
    set_number_type(column, source, target);
  } else if (column.kind == json && source.kind == type_kind::json) {
    if (target.format == wire_format::json) column.sql += "::jsonb";
    column.collation = "utf8mb4_bin";
  } else if (column.kind == json) {
    if (target.format == wire_format::jsonb) column.sql += "::json";
    column.format = json_format::text;
  } else if (column.kind == text && source.kind == type_kind::json) {
    column.sql += "::jsonb";
    column.kind = json;
    column.collation = "utf8mb4_bin";
  }
  return column;
}

typed_sql apply_pattern(std::string_view pattern, sql_class kind, const operand_list& operands) {
  typed_sql result{.kind = kind};
  for (const typed_sql& operand : operands) inherit_attributes(result, operand);
  std::vector<bool> is_used(operands.size());
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '$' || i + 1 == pattern.size() || pattern[i + 1] < '0' || pattern[i + 1] > '9') {
      result.sql += pattern[i];
      continue;
    }
    const auto index = static_cast<std::size_t>(pattern[++i] - '0');
    if (operands.at(index).is_volatile && is_used[index])
      throw untranslatable_error("RAND() or UUID() in a form that PostgreSQL would evaluate twice");
    is_used[index] = true;
    result.sql += operands[index].sql;
    if (result.sql.size() > max_sql_bytes)
      throw untranslatable_error(fmt::format("an expression whose translation exceeds {} bytes", max_sql_bytes));
  }
  if ((result.is_datetime() || kind == other) && has_nonzero_date_sql(operands))
    result.nonzero_date_sql = apply_pattern(pattern, kind, select_nonzero_date_sql(operands)).sql;
  return result;
}

typed_sql wrap_operand(std::string_view pattern, typed_sql operand) {
  operand = assign_type(apply_pattern(pattern, operand.kind, {operand}), operand);
  operand.constant.reset();
  operand.text_sql.reset();
  operand.column = nullptr;
  return operand;
}

typed_sql join_operands(std::span<const typed_sql> operands, std::string_view separator) {
  typed_sql result{.sql = join(operands, separator, [](const typed_sql& operand) { return operand.sql; }),
                   .kind = operands.empty() ? other : operands[0].kind};
  for (const typed_sql& operand : operands) inherit_attributes(result, operand);
  if (has_nonzero_date_sql(operands))
    result.nonzero_date_sql = join_operands(select_nonzero_date_sql(operands), separator).sql;
  return result;
}

typed_sql assign_type(const typed_sql& value, typed_sql type) {
  type.sql = value.sql;
  type.nonzero_date_sql = type.is_datetime() ? value.nonzero_date_sql : std::nullopt;
  type.is_immutable = value.is_immutable;
  type.is_volatile = value.is_volatile;
  type.reads_row = value.reads_row;
  type.can_raise = value.can_raise;
  type.can_fail = value.can_fail;
  return type;
}

typed_sql quote_operand(std::string_view text) { return {.sql = quote_postgres_string(text)}; }

const std::string& require_constant(const typed_sql& argument, std::string_view function_name) {
  if (!argument.constant)
    throw untranslatable_error(fmt::format("{}() with an argument that is not a constant", function_name));
  return *argument.constant;
}

}  // namespace penstock
