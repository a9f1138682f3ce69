// Functions of text and of binary strings.
#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "schema/text.hpp"
#include "schema/translate/collation.hpp"
#include "schema/translate/conversions.hpp"
#include "schema/translate/functions.hpp"

namespace penstock {
namespace {

using enum sql_class;

// MySQL returns NULL for a string above max_allowed_packet, whose default is 67108864 bytes.
constexpr auto signatures = std::to_array<function_signature>({
    {"char_length character_length", "b", integer, "length($0)"},
    {"char_length character_length", "t", integer, "length($0)"},
    {"lower lcase", "t", text, "lower($0)"},
    {"upper ucase", "t", text, "upper($0)"},
    {"trim", "t", text, "btrim($0)"},
    {"ltrim", "t", text, "ltrim($0)"},
    {"rtrim", "t", text, "rtrim($0)"},
    {"reverse", "t", text, "reverse($0)"},

    {"repeat", "tn", text, "(CASE WHEN octet_length($0)::bigint * $1 <= 67108864 THEN repeat($0, $1) END)"},
    {"space", "n", text, "(CASE WHEN $0 <= 67108864 THEN repeat(' ', $0) END)"},
    {"left", "tn", text, "left($0, $1)"},
    {"right", "tn", text, "right($0, $1)"},
    {"lpad", "tpt", text, "(CASE WHEN $1 BETWEEN 0 AND 67108864 THEN lpad($0, $1, $2) END)"},
    {"rpad", "tpt", text, "(CASE WHEN $1 BETWEEN 0 AND 67108864 THEN rpad($0, $1, $2) END)"},
    {"substr substring mid", "tp", text,
     "(CASE WHEN $1 > 0 THEN substr($0, $1) WHEN $1 < 0 AND -$1 <= length($0) THEN right($0, -$1) ELSE left($0, 0 * "
     "$1) "
     "END)"},
    {"substring_index", "ttp", text,
     "(CASE WHEN $1 = '' THEN left($0, 0 * $2) WHEN $2 >= 0 THEN array_to_string((string_to_array($0, $1))[1:$2], $1) "
     "ELSE array_to_string((string_to_array($0, $1))[cardinality(string_to_array($0, $1)) + $2 + 1:], $1) END)",
     false},
});

constexpr auto encoding_signatures = std::to_array<function_signature>({
    {"unhex", "t", bytes, R"(decode(regexp_replace(substring($0, '^[0-9A-Fa-f]*$'), '^.(..)*$', '0\&'), 'hex'))"},
    {"uuid_to_bin", "t", bytes, "uuid_send($0::uuid)"},
    {"bin_to_uuid", "b", text, "encode($0, 'hex')::uuid::text"},
});

// A digest or an encoding has the connection's collation, whatever its argument has.
typed_sql reset_collation(typed_sql value) {
  value.collation.clear();
  value.coercibility = coercibility_level::literal;
  return value;
}

typed_sql translate_byte_length(const typed_sql& argument) {
  const typed_sql string = argument.kind == bytes ? argument : convert_to(argument, text);
  if (string.kind == bytes || has_utf8_bytes(string)) return apply_pattern("octet_length($0)", integer, {string});
  if (!string.collation.starts_with("latin"))
    throw untranslatable_error("the byte length of text in collation " + string.collation);
  return apply_pattern("length($0)", integer, {string});
}

typed_sql translate_hex(const typed_sql& argument) {
  if (argument.kind == decimal || argument.kind == real) throw untranslatable_error("hex() of a fractional number");
  if (!argument.is_number()) return apply_pattern("upper(encode($0, 'hex'))", text, {convert_to(argument, bytes)});
  return apply_pattern("upper(to_hex($0::bigint))", text, {reinterpret_integer(convert_to(argument, integer), false)});
}

// The arguments are an optional side, the string to remove and the subject.
typed_sql translate_trim(const function_call& call) {
  const std::string side = call.arguments.size() == 3 ? require_constant(call.arguments[0], call.name) : "both";
  const operand_list strings = convert_all_to(std::span(call.arguments).last(2), text);
  // PostgreSQL removes a set of characters, and MySQL a sequence.
  if (require_constant(strings[0], call.name).size() != 1 || !is_one_of(side, "leading trailing both"))
    throw untranslatable_error("trim() of anything but one ASCII character");
  return apply_pattern(fmt::format("trim({} $0 FROM $1)", side), text, strings);
}

// MySQL compares windows of the search string's byte length, so in UTF-8 a letter does not match its accented form.
// MySQL 8 uses the collation of the subject alone.
typed_sql translate_locate(const function_call& call) {
  operand_list strings = convert_all_to(call.arguments, text);
  const typed_sql combined =
      is_mysql_8(call.server) ? strings[call.name == "instr" ? 0 : 1] : join_operands(strings, "");
  for (typed_sql& string : strings) {
    if (!has_utf8_bytes({.collation = combined.collation})) {
      string = build_collation_key(string, combined.collation, key_purpose::pattern);
    } else if (combined.has_ci_collation()) {
      string = wrap_operand("lower($0)", string);
    }
  }
  return apply_pattern(call.name == "instr" ? "strpos($0, $1)" : "strpos($1, $0)", integer, strings);
}

typed_sql translate_substring(const function_call& call) {
  const typed_sql& position = call.arguments[1];
  const bool is_positive = position.kind == integer && parse_number<std::int32_t>(position.constant.value_or("")) > 0;
  const typed_sql tail =
      is_positive ? apply_pattern("substr($0, $1::int)", text, {convert_to(call.arguments[0], text), position})
                  : *apply_signature(signatures, {call.name, {call.arguments[0], position}, call.server});
  return call.arguments.size() == 2 ? tail : translate_function({"left", {tail, call.arguments[2]}, call.server});
}

typed_sql translate_replace(const function_call& call) {
  const operand_list strings = convert_all_to(call.arguments, text);
  if (is_mysql_8(call.server) || strings[2].constant) return apply_pattern("replace($0, $1, $2)", text, strings);
  // MySQL 5.7 and MariaDB can return the subject before they notice that the replacement is NULL.
  const typed_sql combined = join_operands(strings, "");
  const bool searches_first =
      combined.collation.ends_with("_bin") || !has_utf8_bytes({.collation = combined.collation});
  return apply_pattern(fmt::format("(CASE WHEN $1 = ''{} THEN $0 ELSE replace($0, $1, $2) END)",
                                   searches_first ? " OR strpos($0, $1) = 0" : ""),
                       text, strings);
}

typed_sql translate_concat(const function_call& call) {
  const sql_class kind = call.name == "concat" ? get_string_class(call.arguments) : text;
  const operand_list parts = convert_all_to(call.arguments, kind);
  if (call.name == "concat") return apply_pattern("($0)", kind, {join_operands(parts, " || ")});
  typed_sql result = apply_pattern("array_to_string(ARRAY[$1], $0)", text,
                                   {parts[0], join_operands(std::span(parts).subspan(1), ", ")});
  result.is_immutable = false;
  return result;
}

}  // namespace

std::optional<typed_sql> translate_string_function(const function_call& call) {
  if (call.matches("uuid", 0))
    return typed_sql{.sql = "gen_random_uuid()::text", .kind = text, .is_immutable = false, .is_volatile = true};
  if (call.matches("concat", 1, any_argument_count) || call.matches("concat_ws", 2, any_argument_count))
    return translate_concat(call);
  if (call.matches("length octet_length", 1)) return translate_byte_length(call.arguments[0]);
  if (call.matches("hex", 1)) return reset_collation(translate_hex(call.arguments[0]));
  if (call.matches("md5", 1))
    return reset_collation(apply_pattern("md5($0)", text, {convert_to(call.arguments[0], bytes)}));
  if (call.matches("trim", 2, 3)) return translate_trim(call);
  if (call.matches("locate position instr", 2)) return translate_locate(call);
  if (call.matches("substr substring mid", 2, 3)) return translate_substring(call);
  // Servers differ in their result for empty padding.
  if (call.matches("lpad rpad", 3) && call.arguments[2].constant.value_or("").empty())
    throw untranslatable_error(call.name + "() with padding that may be empty");
  if (auto encoded = apply_signature(encoding_signatures, call)) {
    encoded->can_raise = encoded->can_raise || call.name != "unhex";
    return reset_collation(*encoded);
  }
  std::optional<typed_sql> result =
      call.matches("replace", 3) ? translate_replace(call) : apply_signature(signatures, call);
  if (result && result->kind == text && is_mysql_8(call.server) && call.name != "space") {
    // MySQL 8 converts the other arguments to the collation of the first.
    const typed_sql subject = convert_to(call.arguments[0], text);
    result->collation = subject.collation;
    result->coercibility = std::min(subject.coercibility, coercibility_level::literal);
  }
  return result;
}

}  // namespace penstock
