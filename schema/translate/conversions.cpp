#include "schema/translate/conversions.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/text.hpp"
#include "schema/translate/collation.hpp"
#include "schema/values/decimal.hpp"
#include "schema/values/value.hpp"

namespace penstock {
namespace {

using enum sql_class;

std::string_view get_type_name(sql_class kind) {
  static constexpr std::array<std::string_view, 13> names{"text",     "boolean", "bigint", "numeric",   "float8",
                                                          "text",     "bytea",   "date",   "timestamp", "timestamptz",
                                                          "interval", "jsonb",   "text"};
  return names.at(std::to_underlying(kind));
}

[[noreturn]] void throw_unsupported_conversion(const typed_sql& operand, sql_class kind) {
  const std::string_view from = operand.column != nullptr ? operand.column->name : get_type_name(operand.kind);
  throw untranslatable_error(fmt::format("a conversion from {} to {}", from, get_type_name(kind)));
}

typed_sql cast_to(const typed_sql& operand, sql_class kind, bool is_immutable = true) {
  typed_sql result = apply_pattern(fmt::format("$0::{}", get_type_name(kind)), kind, {operand});
  result.is_immutable = result.is_immutable && is_immutable;
  return result;
}

// The text in which MySQL looks for a number. JSON true counts as 1, and a JSON string as its content.
typed_sql get_number_text(const typed_sql& operand) {
  if (operand.has_irregular_number) throw_unsupported_conversion(operand, decimal);
  if (operand.kind != json) return operand;
  if (operand.format == json_format::text) return cast_to(operand, text);
  return apply_pattern(R"(regexp_replace(regexp_replace($0::text, '^true$', '1'), '^"', ''))", text, {operand});
}

// Reads the longest prefix that is a number, or 0. Four digits of an exponent are enough to exceed any range.
typed_sql parse_leading_number(const typed_sql& operand) {
  if (operand.kind == text && operand.constant && decimal_digits::parse(*operand.constant)) {
    typed_sql result = cast_to(operand, decimal);
    result.max_internal_scale = result.scale = max_decimal_scale;
    return result;
  }
  typed_sql result = apply_pattern(
      R"(regexp_replace($0, '^[ \t]*([-+]?)((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?0*[0-9]{1,4})?)?.*$', '\10\2')::numeric)",
      decimal, {get_number_text(operand)});
  result = clamp_number(result, "-1.7976931348623157e308", "1.7976931348623157e308");
  result = wrap_operand("round($0, 307)", result);
  result.max_internal_scale = result.scale = max_decimal_scale;
  return result;
}

// A hexadecimal or bit literal in a numeric context is an unsigned integer.
typed_sql convert_hex_literal(const typed_sql& operand) {
  if (!operand.constant || operand.constant->size() > sizeof(std::uint64_t))
    throw_unsupported_conversion(operand, integer);
  std::uint64_t number = 0;
  for (const char byte : *operand.constant) number = (number << 8U) | static_cast<unsigned char>(byte);
  return {.sql = std::to_string(number),
          .kind = integer,
          .magnitude_bits = static_cast<std::uint32_t>(std::bit_width(number)),
          .is_unsigned = true,
          .constant = std::to_string(number)};
}

typed_sql convert_to_decimal(const typed_sql& operand) {
  if (operand.is_enum_or_set()) return cast_to(convert_to_ordinal(operand), decimal);
  switch (operand.kind) {
    case boolean:
    case bytes: return cast_to(convert_to(operand, integer), decimal);
    case integer: return cast_to(operand, decimal);
    case text:
    case json: return parse_leading_number(operand);
    case real: {
      // A direct cast would keep only 15 digits.
      typed_sql result = apply_pattern("$0::float8::text::numeric", decimal, {operand});
      result.max_internal_scale = result.scale = max_decimal_scale;
      return result;
    }
    default: throw_unsupported_conversion(operand, decimal);
  }
}

typed_sql convert_to_real(const typed_sql& operand) {
  if (operand.kind == real && !operand.is_single_precision) return operand;
  const bool is_direct = operand.is_number() && operand.kind != boolean;
  typed_sql result = cast_to(is_direct ? operand : convert_to_decimal(operand), real);
  result.has_fixed_scale = operand.is_exact_number() || operand.has_fixed_scale;
  result.scale = result.has_fixed_scale ? operand.scale : 0;
  return result;
}

typed_sql convert_to_integer(const typed_sql& operand) {
  if (operand.is_enum_or_set()) return convert_to_ordinal(operand);
  if (operand.kind == bytes) return convert_hex_literal(operand);
  if (operand.kind == boolean) {
    typed_sql result = apply_pattern("$0::int", integer, {operand});
    result.magnitude_bits = 1;
    result.is_unsigned = operand.is_unsigned;
    result.constant = operand.constant;
    return result;
  }
  if (operand.has_irregular_number) throw_unsupported_conversion(operand, integer);
  if (operand.kind == real && operand.is_volatile) return cast_to(operand, integer);
  if (operand.kind == real) {
    // 2^63 is the only double above the largest one that fits, and it maps to the maximum.
    return apply_pattern(
        "coalesce(nullif(float8smaller(float8larger($0, -9223372036854775808), 9223372036854775808), "
        "9223372036854775808)::bigint, 9223372036854775807 * nullif($0 > 0, false)::int)",
        integer, {operand});
  }
  const typed_sql number = operand.kind == decimal ? operand : parse_leading_integer(operand);
  return cast_to(clamp_number(number, "-9223372036854775808", "9223372036854775807"), integer);
}

typed_sql format_number(const typed_sql& operand) {
  const typed_sql digits =
      cast_to(operand.kind == boolean ? convert_to_integer(operand) : round_to_display_scale(operand), text);
  std::uint32_t width = operand.column != nullptr ? operand.column->zerofill_width : 0;
  if (operand.is_column_of(type_kind::year)) width = 4;
  return width == 0 ? digits : wrap_operand(fmt::format("lpad($0, greatest(length($0), {}), '0')", width), digits);
}

typed_sql format_temporal(const typed_sql& operand) {
  const std::string fraction = operand.scale == 0 ? "" : fmt::format(".FF{}", operand.scale);
  const std::string zero_fraction = operand.scale == 0 ? "" : '.' + std::string(operand.scale, '0');
  std::string pattern = "(CASE WHEN $0 = '-infinity' THEN '0000-00-00' ELSE to_char($0::timestamp, 'YYYY-MM-DD') END)";
  if (operand.kind == time) {
    pattern = fmt::format("(CASE WHEN $0 < '0' THEN '-' ELSE '' END || to_char(greatest($0, -$0), 'HH24:MI:SS{}'))",
                          fraction);
  } else if (operand.kind != date) {
    pattern = fmt::format(
        "(CASE WHEN $0 = '-infinity' THEN '0000-00-00 00:00:00{}' ELSE to_char($0, 'YYYY-MM-DD HH24:MI:SS{}') END)",
        zero_fraction, fraction);
  }
  typed_sql result = apply_pattern(pattern, text, {operand});
  result.is_immutable = false;
  return result;
}

typed_sql convert_to_text(const typed_sql& operand) {
  if (operand.has_irregular_text) throw_unsupported_conversion(operand, text);
  if (operand.text_sql) {
    typed_sql result = apply_pattern("", text, {operand});
    result.sql = *operand.text_sql;
    return result;
  }
  if (operand.is_exact_number()) return format_number(operand);
  if (operand.is_datetime() || operand.kind == time) return format_temporal(operand);
  if (operand.kind != json) throw_unsupported_conversion(operand, text);
  return cast_to(operand, text);
}

typed_sql convert_to_bytes(const typed_sql& operand) {
  const typed_sql string = convert_to(operand, text);
  if (!has_utf8_bytes(string)) throw untranslatable_error("the bytes of text in collation " + string.collation);
  // Unlike convert_to(), this form is immutable.
  return apply_pattern(R"(decode(replace($0, '\', '\\'), 'escape'))", bytes, {string});
}

typed_sql convert_to_json(const typed_sql& operand) {
  const bool is_opaque =
      operand.has_irregular_text || operand.has_irregular_json || operand.is_column_of(type_kind::year);
  if (is_opaque || (!operand.is_number() && operand.kind != text)) throw_unsupported_conversion(operand, json);
  const typed_sql scalar = operand.kind == boolean && operand.column != nullptr ? convert_to_integer(operand) : operand;
  typed_sql result{};
  if (scalar.kind == text) {
    result = apply_pattern("to_jsonb($0::text)", json, {scalar});
    result.is_immutable = false;
  } else {
    // MySQL prints an integral double as 1.0.
    result = apply_pattern(scalar.kind == real ? "($0::float8::text::numeric + 0.0)::text::jsonb" : "$0::text::jsonb",
                           json, {scalar});
  }
  result.has_irregular_text = scalar.kind == real;
  return result;
}

typed_sql parse_temporal_literal(const typed_sql& operand, sql_class kind) {
  static const RE2 datetime_syntax(R"(\d{4}-\d\d-\d\d(?: (?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.(\d{1,6}))?)?)");
  static const RE2 time_syntax(R"(-?(?:[0-7]?\d|8[0-2])\d:[0-5]\d:[0-5]\d(?:\.(\d{1,6}))?)");
  std::string fraction;
  if (operand.kind != text || !operand.constant ||
      !RE2::FullMatch(*operand.constant, kind == time ? time_syntax : datetime_syntax, &fraction))
    throw_unsupported_conversion(operand, kind);
  typed_sql literal = operand;
  if (kind != time) {
    const datetime_value parsed = parse_datetime(*operand.constant);
    if (parsed.is_zero()) {
      literal.sql = "'-infinity'";
    } else if (!parsed.to_unix_days() || parsed.year == 0) {
      throw untranslatable_error("the invalid date " + *operand.constant);
    }
  }
  // A timestamptz literal would be read in the time zone of the session that creates the object.
  typed_sql result = kind == instant ? cast_to(cast_to(literal, datetime), instant, false) : cast_to(literal, kind);
  result.scale = kind == date ? 0 : static_cast<std::uint32_t>(fraction.size());
  return result;
}

}  // namespace

typed_sql convert_to(const typed_sql& operand, sql_class kind) {
  if (operand.kind == null) return kind == null ? operand : cast_to(operand, kind);
  if (kind == real) return convert_to_real(operand);
  if (operand.kind == kind) return operand;
  switch (kind) {
    case boolean:
      return apply_pattern("($0 <> 0)", boolean, {operand.is_number() ? operand : convert_to_decimal(operand)});
    case integer: return convert_to_integer(operand);
    case decimal: return convert_to_decimal(operand);
    case text: return convert_to_text(operand);
    case bytes: return convert_to_bytes(operand);
    case json: return convert_to_json(operand);
    case date:
    case datetime:
    case instant:
      if (operand.is_datetime()) return cast_to(operand, kind, operand.kind != instant && kind != instant);
      return parse_temporal_literal(operand, kind);
    case time: return parse_temporal_literal(operand, kind);
    default: throw_unsupported_conversion(operand, kind);
  }
}

operand_list convert_all_to(std::span<const typed_sql> operands, sql_class kind) {
  operand_list converted;
  for (const typed_sql& operand : operands) converted.push_back(convert_to(operand, kind));
  return converted;
}

typed_sql convert_to_number(const typed_sql& operand, const dialect& server) {
  if (operand.kind <= boolean || operand.kind == bytes || (operand.is_enum_or_set() && server.is_mariadb))
    return convert_to(operand, integer);
  return operand.is_number() ? operand : convert_to(operand, real);
}

typed_sql convert_to_ordinal(const typed_sql& operand) {
  const std::vector<std::string>& labels = operand.column->enum_values;
  const typed_sql label_array{.sql = "ARRAY[" + join(labels, ", ", quote_postgres_string) + ']'};
  typed_sql result{};
  if (operand.column->kind == type_kind::enumeration) {
    // The empty string that stands for an invalid value has ordinal 0.
    result = apply_pattern(fmt::format("(array_position($1 || ''::text, $0::text) % {})", labels.size() + 1), integer,
                           {operand, label_array});
    result.magnitude_bits = 16;
  } else {
    if (labels.size() > bigint_magnitude_bits) throw untranslatable_error("the numeric value of a SET with 64 members");
    operand_list bits;
    for (const std::string& label : labels) {
      bits.push_back(
          apply_pattern(fmt::format("(($1 = ANY (string_to_array($0, ',')))::int::bigint << {})", bits.size()), integer,
                        {operand, quote_operand(label)}));
    }
    result = apply_pattern("($0)", integer, {join_operands(bits, " + ")});
    result.magnitude_bits = static_cast<std::uint32_t>(labels.size());
  }
  return result;
}

typed_sql parse_leading_integer(const typed_sql& operand) {
  if ((operand.kind != text && operand.kind != json) || operand.has_irregular_number)
    throw_unsupported_conversion(operand, integer);
  const bool is_binary_json = operand.kind == json && operand.format == json_format::binary;
  typed_sql prefix = apply_pattern(R"(regexp_replace($0, '^[ \t]*([-+]?)0*([0-9]{0,21}).*$', '\10\2')::numeric)",
                                   decimal, {is_binary_json ? get_number_text(operand) : convert_to(operand, text)});
  if (!is_binary_json) return prefix;
  // A JSON number with a fraction is a double, which rounds half to even.
  return apply_pattern(
      "(CASE WHEN jsonb_typeof($0) <> 'number' THEN $1 WHEN abs($0::text::numeric) BETWEEN 0.1 AND 1e14 THEN "
      "round($0::text::float8)::numeric ELSE round($0::text::numeric) END)",
      decimal, {operand, prefix});
}

typed_sql exclude_zero_date(const typed_sql& operand, sql_class kind) {
  typed_sql result = wrap_operand("nullif($0, '-infinity')", convert_to(operand, kind));
  result.sql = std::exchange(result.nonzero_date_sql, {}).value_or(result.sql);
  return result;
}

typed_sql round_real_to_decimal(const typed_sql& number) {
  if (number.is_volatile) return cast_to(cast_to(number, integer), decimal);
  // Only the cast to bigint is exact for a large double.
  return apply_pattern(
      "(CASE WHEN abs($0) < 2 ^ 63 THEN $0::bigint::numeric WHEN $0 > 0 AND $0 < 2 ^ 64 THEN "
      "($0 - 2 ^ 63)::bigint + 9223372036854775808 ELSE $0::text::numeric END)",
      decimal, {convert_to(number, real)});
}

typed_sql clamp_number(const typed_sql& number, std::string_view minimum, std::string_view maximum) {
  // Unlike least() and greatest(), these functions return NULL for NULL.
  return wrap_operand(fmt::format("numeric_smaller(numeric_larger($0, {}), {})", minimum, maximum),
                      convert_to(number, decimal));
}

typed_sql clamp_to_int32(const typed_sql& operand, std::int32_t minimum, std::int32_t maximum) {
  typed_sql number = convert_to(operand, integer);
  const auto constant = parse_number<std::int32_t>(number.constant.value_or(""));
  if (constant && *constant >= minimum && *constant <= maximum) return wrap_operand("$0::int", number);
  return apply_pattern("$0::int", integer, {clamp_number(number, std::to_string(minimum), std::to_string(maximum))});
}

typed_sql reinterpret_integer(const typed_sql& number, bool as_unsigned) {
  const bool is_non_negative = number.is_unsigned || (number.constant && !number.constant->starts_with('-'));
  typed_sql result = wrap_operand("$0", number);
  if (as_unsigned && !is_non_negative) {
    result = apply_pattern("mod($0::numeric + 18446744073709551616, 18446744073709551616)", integer, {number});
    result.magnitude_bits = 64;
  } else if (!as_unsigned && number.exceeds_bigint()) {
    result =
        apply_pattern("(mod($0::numeric + 9223372036854775808, 18446744073709551616) - 9223372036854775808)::bigint",
                      integer, {number});
  }
  result.is_unsigned = as_unsigned;
  return result;
}

typed_sql round_to_display_scale(const typed_sql& value) {
  if (value.kind != decimal || (value.min_internal_scale == value.scale && value.max_internal_scale == value.scale))
    return value;
  typed_sql result = wrap_operand(fmt::format("round($0, {})", value.scale), value);
  result.set_exact_scale(value.scale);
  return result;
}

typed_sql reduce_fractional_seconds(const typed_sql& value, std::uint32_t scale, const dialect& server) {
  typed_sql result = wrap_operand("$0", value);
  result.scale = scale;
  if (value.scale <= scale) return result;
  std::uint32_t unit_microseconds = 1'000'000;
  for (std::uint32_t i = 0; i < scale; ++i) unit_microseconds /= 10;
  // PostgreSQL's cast rounds a timestamp before the year 2000 half down.
  if (!server.is_mariadb) {
    if (value.kind == time) return wrap_operand(fmt::format("$0::interval({})", scale), result);
    result = wrap_operand(fmt::format("($0 + interval '{} microseconds')", unit_microseconds / 2), result);
  }
  return wrap_operand(
      fmt::format("($0 - coalesce(extract(microseconds FROM $0)::int % {}, 0) * interval '1 microsecond')",
                  unit_microseconds),
      result);
}

}  // namespace penstock
