// JSON functions. MySQL's JSON type translates to jsonb. MariaDB's JSON is text, and translates to json, which keeps
// the order of keys and the spelling of numbers.
#include <algorithm>

#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/text.hpp"
#include "schema/translate/conversions.hpp"
#include "schema/translate/functions.hpp"
#include "schema/values/json_text.hpp"

namespace penstock {
namespace {

using enum sql_class;

constexpr std::string_view string_regex =
    R"re("(?:[^"\\\u0001-\u001f]|\\["\\/bfnrt]|\\u(?:[0-9A-CEFa-cef][0-9A-Fa-f]|[Dd][0-7]|)re"
    R"re([Dd][89ABab][0-9A-Fa-f]{2}\\u[Dd][C-Fc-f])[0-9A-Fa-f]{2})*")re";

// PostgreSQL before 16 cannot test JSON without raising an error, and a CHECK cannot contain a recursive query. This
// reduces strings to # and other scalars to 0, then the innermost arrays and objects to 0, once per nesting level.
typed_sql build_validity_test(const typed_sql& string, const dialect& server) {
  const int max_depth = server.is_mariadb ? 31 : 100;
  // MySQL rejects a number that exceeds the range of a double.
  const std::string_view exponent_regex =
      server.is_mariadb ? "[-+]?[0-9]+" : R"((-[0-9]+|\+?0*([12]?[0-9]{1,2}|30[0-8])))";
  typed_sql reduced = apply_pattern(
      R"(regexp_replace(regexp_replace(regexp_replace(translate($0, '#', 'x'), $1, '#', 'g'), )"
      R"('true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE]' || $2 || ')?', '0', 'g'), '[ \t\n\r]', '', 'g'))",
      text, {string, quote_operand(string_regex), quote_operand(exponent_regex)});
  for (int depth = 0; depth < max_depth; ++depth)
    reduced = wrap_operand(R"(regexp_replace($0, '\[([0#](,[0#])*)?]|\{(#:[0#](,#:[0#])*)?}', '0', 'g'))", reduced);
  return apply_pattern("($0 IN ('0', '#'))", boolean, {reduced});
}

typed_sql set_json_type(typed_sql value, json_format format) {
  value.format = format;
  if (format == json_format::binary) {
    value.collation = "utf8mb4_bin";
    value.coercibility = coercibility_level::column;
  }
  return value;
}

// MySQL parses a number with a fraction as a double, so 2.50 prints as 2.5, and 2.00 as 2.0 (in 5.7, as 2).
typed_sql trim_fraction_zeros(const typed_sql& string, const dialect& server) {
  const std::string_view fraction_regex =
      is_mysql_5(server) ? R"((\.[0-9]*[1-9])0*|\.0+)" : R"((\.[0-9](?:[0-9]*[1-9])?)0*)";
  return apply_pattern(R"(regexp_replace($0, $1, '\1\2', 'g'))", text,
                       {string, quote_operand(fmt::format(R"re(("(?:[^"\\]|\\.)*")|{})re", fraction_regex))});
}

// MariaDB prints an extracted value with one space after each comma and colon, and no other whitespace.
typed_sql reformat_json(const typed_sql& document) {
  return wrap_operand(R"re(regexp_replace(regexp_replace($0::text, '("(?:[^"\\]|\\.)*")|\s', '\1', 'g'), )re"
                      R"re('(?:"(?:[^"\\]|\\.)*"|[^",:])*(?:[,:]|$)', '\& ', 'g'))re",
                      document);
}

typed_sql translate_extract(const function_call& call) {
  static const RE2 step(R"re(\.([\pL_$][\pL\pN_$]*)|\."([^"\\]*)"|\[(\d{1,9})\])re");
  const std::string& path = require_constant(call.arguments[1], call.name);
  absl::string_view remaining = path;
  if (!remaining.starts_with('$')) throw untranslatable_error("the JSON path " + path);
  remaining.remove_prefix(1);
  typed_sql result = wrap_operand("$0", parse_json_document(call.arguments[0], call.server));
  const bool is_binary = result.format == json_format::binary;
  std::string bare_key;
  std::string quoted_key;
  std::string index;
  while (RE2::Consume(&remaining, step, &bare_key, &quoted_key, &index)) {
    if (index.empty()) {
      result = apply_pattern("($0 -> $1)", json, {result, quote_operand(bare_key + quoted_key)});
    } else if (parse_number<int>(index) != 0) {
      result = wrap_operand(fmt::format("($0 -> {})", index), result);
    } else {
      // Element 0 of a value that is not an array is the value itself.
      result = wrap_operand(is_binary ? "jsonb_path_query_first($0, 'lax $[0]')"
                                      : "(CASE json_typeof($0) WHEN 'array' THEN $0 -> 0 ELSE $0 END)",
                            result);
    }
  }
  if (!remaining.empty()) throw untranslatable_error("the JSON path " + path);
  result.has_irregular_number = false;
  if (is_binary) return set_json_type(result, json_format::binary);
  return set_json_type(wrap_operand("rtrim($0)::json", reformat_json(result)), json_format::extracted_text);
}

// An argument of JSON_ARRAY or JSON_OBJECT, as MariaDB prints it.
typed_sql format_json_element(const typed_sql& element) {
  if (element.kind == null) return {.sql = "'null'", .kind = text};
  typed_sql string{};
  if (element.kind == json || (element.kind == boolean && element.column == nullptr)) {
    string = apply_pattern("$0::text", text, {element});
  } else if (element.is_single_precision || element.is_column_of(type_kind::year) ||
             (element.column != nullptr && element.column->zerofill_width != 0)) {
    throw untranslatable_error("a FLOAT, YEAR or ZEROFILL value in a JSON array or object");
  } else if (element.is_exact_number()) {
    string = convert_to(element, text);
  } else {
    string = apply_pattern("$0::text", text, {convert_to(element, json)});
  }
  return wrap_operand("coalesce($0, 'null')", string);
}

typed_sql build_text_container(const operand_list& arguments, bool is_object) {
  operand_list elements;
  for (std::size_t i = 0; i < arguments.size(); i += is_object ? 2 : 1) {
    typed_sql element = format_json_element(arguments[i]);
    if (is_object) element = apply_pattern("$0 || ': ' || $1", text, {element, format_json_element(arguments[i + 1])});
    elements.push_back(element);
  }
  return set_json_type(apply_pattern(is_object ? "('{' || $0 || '}')::json" : "('[' || $0 || ']')::json", json,
                                     {join_operands(elements, " || ', ' || ")}),
                       json_format::text);
}

typed_sql build_binary_container(const operand_list& arguments, bool is_object, const dialect& server) {
  operand_list elements;
  for (std::size_t i = 0; i < arguments.size(); i += is_object ? 2 : 1) {
    if (!is_object) {
      elements.push_back(convert_to(arguments[i], json));
      continue;
    }
    const typed_sql member = apply_pattern("$0, $1", json, {arguments[i], convert_to(arguments[i + 1], json)});
    // Of duplicate keys, MySQL 5.7 keeps the first. MySQL 8 and PostgreSQL keep the last.
    elements.insert(is_mysql_5(server) ? elements.begin() : elements.end(), member);
  }
  return set_json_type(apply_pattern(is_object ? "jsonb_build_object($0)" : "jsonb_build_array($0)", json,
                                     {join_operands(elements, ", ")}),
                       json_format::binary);
}

typed_sql translate_constructor(const function_call& call) {
  const bool is_object = call.name == "json_object";
  if (call.arguments.empty()) {
    const std::string sql = fmt::format("'{}'::json{}", is_object ? "{}" : "[]", call.server.is_mariadb ? "" : "b");
    return set_json_type({.sql = sql, .kind = json}, call.server.is_mariadb ? json_format::text : json_format::binary);
  }
  for (std::size_t i = 0; is_object && i < call.arguments.size(); i += 2) {
    const bool is_valid_key = call.arguments[i].kind == text && (call.arguments[i].constant || !call.server.is_mariadb);
    if (!is_valid_key || i + 1 == call.arguments.size())
      throw untranslatable_error("json_object() with a key that is not a string constant");
  }
  typed_sql result = call.server.is_mariadb ? build_text_container(call.arguments, is_object)
                                            : build_binary_container(call.arguments, is_object, call.server);
  result.has_irregular_text = std::ranges::any_of(
      call.arguments, [](const typed_sql& argument) { return argument.kind == real || argument.has_irregular_text; });
  result.is_immutable = false;
  return result;
}

typed_sql translate_length(const function_call& call) {
  if (call.server.is_mariadb && call.arguments[0].kind != json)
    throw untranslatable_error("json_length() of a string, which MariaDB does not fully validate");
  typed_sql document = parse_json_document(call.arguments[0], call.server);
  if (document.format != json_format::binary) document = wrap_operand("$0::jsonb", document);
  return apply_pattern(
      "(CASE jsonb_typeof($0) WHEN 'array' THEN jsonb_array_length($0) WHEN 'object' THEN "
      "jsonb_array_length(jsonb_path_query_array($0, 'strict $.*')) ELSE ($0 = $0)::int END)",
      integer, {document});
}

}  // namespace

typed_sql parse_json_document(const typed_sql& operand, const dialect& server) {
  const json_format format = server.is_mariadb ? json_format::text : json_format::binary;
  if (operand.kind == json && (operand.format == json_format::binary) == (format == json_format::binary))
    return operand;
  if (operand.kind != text && operand.kind != json && operand.kind != null)
    throw untranslatable_error("a JSON document argument that is not a string");
  const typed_sql string = convert_to(operand, text);
  const bool is_valid_constant = string.constant && is_json(*string.constant, true);
  if (is_valid_constant && (server.is_mariadb || !string.constant->contains('.')))
    return set_json_type(apply_pattern(server.is_mariadb ? "$0::json" : "$0::jsonb", json, {string}), format);
  if (string.constant && !is_valid_constant && !server.is_mariadb)
    throw untranslatable_error("the invalid JSON text " + string.sql);
  // For invalid text, MariaDB returns NULL, and MySQL raises an error.
  typed_sql result = server.is_mariadb ? apply_pattern("(CASE WHEN $1 THEN $0::text::json END)", json,
                                                       {string, build_validity_test(string, server)})
                                       : apply_pattern("$0::jsonb", json, {trim_fraction_zeros(string, server)});
  result.can_fail = true;  // on \u0000
  return set_json_type(result, format);
}

typed_sql unquote_json(const typed_sql& operand, const dialect& server) {
  typed_sql result{};
  if (operand.has_irregular_text)
    throw untranslatable_error("the text of a JSON value built from a floating-point number");
  if (operand.kind == json && operand.format == json_format::binary) {
    result = apply_pattern("(CASE WHEN $0 = 'null' THEN 'null' ELSE $0 #>> '{}' END)", text, {operand});
  } else if (operand.format == json_format::extracted_text) {
    result = apply_pattern("(CASE json_typeof($0) WHEN 'string' THEN $0 #>> '{}' ELSE $0::text END)", text, {operand});
  } else {
    const std::string_view padding = server.is_mariadb ? R"([ \t\n\r]*)" : "";
    result =
        apply_pattern("(CASE WHEN $0 ~ $1 THEN $0::text::json #>> '{}' ELSE $0 END)", text,
                      {convert_to(operand, text), quote_operand(fmt::format("^{0}{1}{0}$", padding, string_regex))});
    result.can_fail = true;  // on \u0000
  }
  result.collation = "utf8mb4_bin";
  result.coercibility = coercibility_level::literal;
  return result;
}

std::optional<typed_sql> translate_json_function(const function_call& call) {
  if (call.matches("json_extract", 2)) return translate_extract(call);
  if (call.matches("json_array json_object", 0, any_argument_count)) return translate_constructor(call);
  if (call.matches("json_unquote", 1)) return unquote_json(call.arguments[0], call.server);
  if (call.matches("json_length", 1)) return translate_length(call);
  if (!call.matches("json_valid", 1)) return std::nullopt;
  const typed_sql& argument = call.arguments[0];
  if (argument.kind == json) return apply_pattern("nullif($0 IS NOT NULL, false)", boolean, {argument});
  if ((argument.kind != text && argument.kind != null) || argument.is_enum_or_set())
    throw untranslatable_error("json_valid() of a value that is not a string");
  return build_validity_test(convert_to(argument, text), call.server);
}

}  // namespace penstock
