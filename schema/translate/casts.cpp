// CAST, CONVERT, COLLATE and typed literals.
#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/text.hpp"
#include "schema/translate/conversions.hpp"
#include "schema/translate/functions.hpp"

namespace penstock {
namespace {

using enum sql_class;

constexpr std::string_view min_signed = "-9223372036854775808";
constexpr std::string_view max_unsigned = "18446744073709551615";

// Converts a decimal in the range of either BIGINT type by its 64 bits.
typed_sql wrap_to_integer(const typed_sql& number, std::string_view minimum, bool as_unsigned) {
  typed_sql result = apply_pattern("round($0)", integer, {clamp_number(number, minimum, max_unsigned)});
  result.magnitude_bits = 64;
  return reinterpret_integer(result, as_unsigned);
}

typed_sql cast_to_integer(const typed_sql& operand, bool as_unsigned, const dialect& server) {
  const bool is_string = (operand.kind == text && !operand.is_enum_or_set()) || operand.kind == json;
  if (is_string) return wrap_to_integer(parse_leading_integer(operand), min_signed, as_unsigned);
  if (as_unsigned && operand.kind == decimal)
    return wrap_to_integer(operand, is_mysql_8(server) ? min_signed : "0", true);
  if (as_unsigned && operand.kind == real && server.is_mariadb) {
    return wrap_to_integer(round_real_to_decimal(operand), "0", true);
  }
  return reinterpret_integer(convert_to(operand, integer), as_unsigned);
}

typed_sql cast_to_decimal(const typed_sql& operand, std::uint32_t precision, std::uint32_t scale) {
  if (precision < scale || precision > 65) throw untranslatable_error("a cast to an invalid DECIMAL type");
  const std::string maximum = '0' + std::string(precision - scale, '9') + '.' + std::string(scale, '9') + '0';
  typed_sql result =
      apply_pattern(fmt::format("round($0, {})", scale), decimal, {clamp_number(operand, '-' + maximum, maximum)});
  result.set_exact_scale(scale);
  return result;
}

// An empty `charset` is the connection's.
typed_sql convert_charset(const typed_sql& operand, const std::string& charset, const dialect& server) {
  if (charset == "binary") {
    typed_sql result = wrap_operand("$0", convert_to(operand, bytes));
    result.coercibility = coercibility_level::column;
    return result;
  }
  typed_sql result = apply_pattern("$0", text, {convert_to(operand, text)});
  const std::string name = charset.empty() ? "utf8mb4" : canonicalize_charset_name(charset);
  const bool is_lossless = result.coercibility == coercibility_level::number ||
                           result.collation.starts_with(name + '_') || name == "utf8mb4";
  if (!is_lossless && name != "utf8mb3") throw untranslatable_error("a conversion to character set " + name);
  if (!is_lossless) result = wrap_operand(R"(regexp_replace($0, '[\U00010000-\U0010ffff]', '?', 'g'))", result);
  result.collation = server.get_default_collation(name);
  result.coercibility = coercibility_level::column;
  return result;
}

typed_sql translate_cast_type(const typed_sql& operand, const std::string& type, const dialect& server) {
  static const RE2 grammar(
      R"((\w+)(?: integer| int)? ?(?:\((\d+)(?:, ?(\d+))?\))?(?: (?:charset|character set) (\w+))?)");
  std::string name;
  std::string length_text;
  std::string scale_text;
  std::string charset;
  if (!RE2::FullMatch(type, grammar, &name, &length_text, &scale_text, &charset))
    throw untranslatable_error("a cast to " + type);
  const auto length = parse_number<std::uint32_t>(length_text);
  if (name == "binary") charset = name;
  if (is_one_of(name, "char nchar binary") && !(charset == "binary" && length)) {
    const typed_sql result = convert_charset(operand, name == "nchar" ? "utf8mb3" : charset, server);
    return length ? wrap_operand(fmt::format("left($0, {})", std::min(*length, 1U << 30U)), result) : result;
  }
  if (is_one_of(name, "signed unsigned")) return cast_to_integer(operand, name == "unsigned", server);
  if (name == "decimal")
    return cast_to_decimal(operand, length.value_or(10), parse_number<std::uint32_t>(scale_text).value_or(0));
  if (name == "double" && !length) return apply_pattern("$0", real, {convert_to(operand, real)});
  if (name == "date") return wrap_operand("$0", convert_to(operand, date));
  if (name == "datetime" && length.value_or(0) <= 6)
    return reduce_fractional_seconds(convert_to(operand, datetime), length.value_or(0), server);
  if (name == "json") return operand.kind == text ? parse_json_document(operand, server) : convert_to(operand, json);
  throw untranslatable_error("a cast to " + type);
}

}  // namespace

std::optional<typed_sql> translate_cast(const function_call& call) {
  if (call.name == "date literal") return convert_to(call.arguments[0], date);
  if (call.name == "timestamp literal") return convert_to(call.arguments[0], datetime);
  if (call.name == "time literal") return convert_to(call.arguments[0], time);
  if (call.matches("binary", 1)) return convert_charset(call.arguments[0], "binary", call.server);
  if (!call.matches("cast convert collate", 2)) return std::nullopt;
  const std::string& keywords = require_constant(call.arguments[1], call.name);
  if (call.name == "cast") return translate_cast_type(call.arguments[0], keywords, call.server);
  if (call.name == "convert")
    return convert_charset(call.arguments[0], keywords.substr(keywords.rfind(' ') + 1), call.server);
  typed_sql result = wrap_operand("$0", convert_to(call.arguments[0], text));
  result.collation = canonicalize_charset_name(keywords);
  result.coercibility = coercibility_level::collate_clause;
  return result;
}

}  // namespace penstock
