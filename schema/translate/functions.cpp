#include "schema/translate/functions.hpp"

#include <algorithm>
#include <limits>

#include "schema/text.hpp"
#include "schema/translate/conversions.hpp"

namespace penstock {
namespace {

using enum sql_class;

std::optional<typed_sql> convert_argument(const typed_sql& argument, char parameter) {
  // One below the maximum, so that a pattern can add 1.
  constexpr std::int32_t limit = std::numeric_limits<std::int32_t>::max() - 1;
  switch (parameter) {
    case 't': return convert_to(argument, text);
    case 'r': return convert_to(argument, real);
    case 'D': return exclude_zero_date(argument, date);
    case 'M': return exclude_zero_date(argument, datetime);
    case 'm': return convert_to(argument, datetime);
    case 'n': return clamp_to_int32(argument, 0, limit);
    case 'p': return clamp_to_int32(argument, -limit, limit);
    default: return argument.kind == (parameter == 'b' ? bytes : time) ? std::optional(argument) : std::nullopt;
  }
}

// MySQL skips the remaining arguments of most functions after a NULL, and so avoids errors that PostgreSQL raises.
bool can_skip_error(const function_call& call) {
  if (is_one_of(call.name, "+ - * if case coalesce ifnull")) return false;
  const auto can_be_null = [](const typed_sql& argument) { return argument.kind != other && !argument.constant; };
  return std::ranges::any_of(call.arguments, &typed_sql::can_raise) &&
         std::ranges::count_if(call.arguments, can_be_null) > 1;
}

}  // namespace

bool function_call::matches(std::string_view names, std::size_t min_arguments, std::size_t max_arguments) const {
  return arguments.size() >= min_arguments && arguments.size() <= max_arguments && is_one_of(name, names);
}

std::optional<typed_sql> apply_signature(std::span<const function_signature> signatures, const function_call& call) {
  for (const function_signature& signature : signatures) {
    if (!call.matches(signature.names, signature.parameters.size())) continue;
    operand_list converted;
    for (std::size_t i = 0; i < call.arguments.size(); ++i) {
      if (auto argument = convert_argument(call.arguments[i], signature.parameters[i])) converted.push_back(*argument);
    }
    if (converted.size() != call.arguments.size()) continue;
    typed_sql result = apply_pattern(signature.pattern, signature.result, converted);
    result.is_immutable = result.is_immutable && signature.is_immutable;
    result.coercibility = std::min(result.coercibility, coercibility_level::literal);
    return result;
  }
  return std::nullopt;
}

typed_sql translate_function(const function_call& call) {
  for (const auto translate_family :
       {translate_comparison, translate_arithmetic, translate_control_flow, translate_cast, translate_pattern_match,
        translate_string_function, translate_temporal_function, translate_json_function}) {
    std::optional<typed_sql> result = translate_family(call);
    if (!result) continue;
    if (result->kind == text && result->collation.empty())
      result->collation = call.server.get_default_collation("utf8mb4");
    result->can_fail = result->can_fail || can_skip_error(call);
    return *result;
  }
  throw untranslatable_error(call.name + "()");
}

}  // namespace penstock
