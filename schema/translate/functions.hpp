#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "schema/model/dialect.hpp"
#include "schema/translate/typed_sql.hpp"

namespace penstock {

// A MySQL operator or function, named as in `expression`, with translated arguments. A keyword argument, such as a
// type or a unit, has class `other` and its text as the constant.
struct function_call {
  std::string name;
  operand_list arguments;
  const dialect& server;

  // Whether the name is one of the space-separated `names`, and the argument count is in the range.
  [[nodiscard]] bool matches(std::string_view names, std::size_t min_arguments, std::size_t max_arguments) const;
  [[nodiscard]] bool matches(std::string_view names, std::size_t argument_count) const {
    return matches(names, argument_count, argument_count);
  }
};

inline bool is_mysql_8(const dialect& server) { return !server.is_mariadb && server.version >= 80000; }
inline bool is_mysql_5(const dialect& server) { return !server.is_mariadb && server.version < 80000; }

inline constexpr std::size_t any_argument_count = SIZE_MAX;

// Throws untranslatable_error for an unknown function or unsupported arguments.
typed_sql translate_function(const function_call& call);

// One function family each. They return nothing for a call of another family.
std::optional<typed_sql> translate_arithmetic(const function_call& call);
std::optional<typed_sql> translate_cast(const function_call& call);
std::optional<typed_sql> translate_comparison(const function_call& call);
std::optional<typed_sql> translate_control_flow(const function_call& call);
std::optional<typed_sql> translate_json_function(const function_call& call);
std::optional<typed_sql> translate_pattern_match(const function_call& call);
std::optional<typed_sql> translate_string_function(const function_call& call);
std::optional<typed_sql> translate_temporal_function(const function_call& call);

// A function that translates by converting its arguments and applying a pattern.
struct function_signature {
  std::string_view names;  // space-separated
  // One letter per parameter: t text, r real, m datetime, M and D a datetime and a date that are NULL if zero,
  // n a count (int4, at least 0), p a position (int4).
  // The parameters b (bytes) and s (TIME) match only an argument of that class.
  std::string_view parameters;
  sql_class result;
  std::string_view pattern;
  bool is_immutable = true;
};

// Applies the first of `signatures` that matches the call.
std::optional<typed_sql> apply_signature(std::span<const function_signature> signatures, const function_call& call);

// The dividend and the divisor are exact numbers. A zero divisor gives NULL.
typed_sql divide_decimals(const typed_sql& dividend, const typed_sql& divisor);
// A string or JSON value as a JSON document of the server's format.
typed_sql parse_json_document(const typed_sql& operand, const dialect& server);
// JSON_UNQUOTE.
typed_sql unquote_json(const typed_sql& operand, const dialect& server);

}  // namespace penstock
