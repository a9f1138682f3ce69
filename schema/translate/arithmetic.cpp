// Arithmetic and bit operators, rounding and mathematical functions.
#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "schema/text.hpp"
#include "schema/translate/conversions.hpp"
#include "schema/translate/functions.hpp"

namespace penstock {
namespace {

using enum sql_class;

constexpr std::uint32_t division_scale_increment = 4;  // the default of div_precision_increment
constexpr std::uint32_t digits_per_word = 9;           // MySQL stores decimals in base 10^9
constexpr std::uint32_t max_quotient_scale = 54;       // beyond this, MySQL's 81-digit buffer truncates the result

// PostgreSQL raises an error on underflow, where MySQL returns 0.
constexpr auto signatures = std::to_array<function_signature>({
    {"pi", "", real, "pi()"},
    {"exp", "r", real, "(CASE WHEN $0 < -745 THEN 0 ELSE exp($0) END)"},
    {"sin", "r", real, "sin($0)"},
    {"cos", "r", real, "cos($0)"},
    {"pow power", "rr", real, "(CASE WHEN $1 * ln(abs(nullif($0, 0))) < -745 THEN 0 ELSE power($0, $1) END)"},
    {"sqrt", "r", real, "(CASE WHEN $0 >= 0 THEN sqrt($0) END)"},
    {"ln log", "r", real, "(CASE WHEN $0 > 0 THEN ln($0) END)"},
    {"log10", "r", real, "(CASE WHEN $0 > 0 THEN log($0) END)"},
    {"sign", "r", integer, "sign($0)::int"},
});

std::uint32_t round_up_to_words(std::uint32_t digits) {
  return (digits + digits_per_word - 1) / digits_per_word * digits_per_word;
}

// The number of fractional digits at which MySQL truncates a quotient.
std::uint32_t get_quotient_scale(std::uint32_t dividend_scale, std::uint32_t divisor_scale) {
  return std::max(round_up_to_words(dividend_scale) + round_up_to_words(divisor_scale),
                  round_up_to_words(dividend_scale + divisor_scale + division_scale_increment));
}

// Evaluates `operation` in numeric where the result may exceed bigint. Elsewhere both servers raise an error on
// overflow.
typed_sql build_integer_result(std::string_view operation, const operand_list& operands, std::uint32_t magnitude_bits,
                               bool is_unsigned) {
  const bool exceeds_bigint = is_unsigned && magnitude_bits > bigint_magnitude_bits;
  const bool needs_numeric = exceeds_bigint || std::ranges::any_of(operands, &typed_sql::exceeds_bigint);
  const typed_sql left = wrap_operand(needs_numeric ? "$0::numeric" : "$0::bigint", operands[0]);
  typed_sql result = apply_pattern(operation, integer, {left, operands[1]});
  if (needs_numeric && !exceeds_bigint) result = wrap_operand("$0::bigint", result);
  result.can_raise = result.can_raise || (magnitude_bits >= bigint_magnitude_bits && !exceeds_bigint);
  result.magnitude_bits = std::min(magnitude_bits, exceeds_bigint ? 64 : bigint_magnitude_bits);
  result.is_unsigned = is_unsigned;
  return result;
}

std::string get_operator_pattern(const std::string& name) {
  return is_one_of(name, "/ %") ? fmt::format("($0 {} nullif($1, 0))", name) : fmt::format("($0 {} $1)", name);
}

typed_sql compute_integers(const std::string& name, const operand_list& operands) {
  const typed_sql& left = operands[0];
  const typed_sql& right = operands[1];
  std::uint32_t bits = std::max(left.magnitude_bits, right.magnitude_bits) + 1;
  if (name == "*") bits = left.magnitude_bits + right.magnitude_bits + 1;
  if (name == "%") bits = std::min(left.magnitude_bits, right.magnitude_bits);
  return build_integer_result(get_operator_pattern(name), operands, bits,
                              left.is_unsigned || (name != "%" && right.is_unsigned));
}

typed_sql compute_decimals(const std::string& name, const operand_list& operands) {
  const operand_list numbers = convert_all_to(operands, decimal);
  const auto combine = [&](std::uint32_t typed_sql::* member) {
    return name == "*" ? numbers[0].*member + numbers[1].*member : std::max(numbers[0].*member, numbers[1].*member);
  };
  typed_sql result = apply_pattern(get_operator_pattern(name), decimal, numbers);
  result.scale = std::min(combine(&typed_sql::scale), max_decimal_scale);
  result.min_internal_scale = combine(&typed_sql::min_internal_scale);
  result.max_internal_scale = combine(&typed_sql::max_internal_scale);
  return result;
}

typed_sql compute_reals(const std::string& name, const operand_list& operands) {
  if (name == "%") throw untranslatable_error("MOD of floating-point numbers");
  const operand_list numbers = convert_all_to(operands, real);
  typed_sql result = apply_pattern(get_operator_pattern(name), real, numbers);
  result.scale = std::max(numbers[0].scale, numbers[1].scale) + (name == "/" ? division_scale_increment : 0);
  result.has_fixed_scale =
      numbers[0].has_fixed_scale && numbers[1].has_fixed_scale && result.scale <= max_decimal_scale;
  result.can_fail = result.can_fail || is_one_of(name, "* /");  // on underflow
  return result;
}

typed_sql divide_to_integer(const function_call& call) {
  const operand_list numbers = convert_all_to(call.arguments, decimal);
  const bool is_unsigned = call.arguments[0].is_unsigned || call.arguments[1].is_unsigned;
  const bool are_integers = call.arguments[0].kind <= integer && call.arguments[1].kind <= integer;
  typed_sql result = apply_pattern("div($0, nullif($1, 0))", integer, numbers);
  result.is_unsigned = is_unsigned;
  result.magnitude_bits = is_unsigned ? 64 : bigint_magnitude_bits;
  if (are_integers) result.magnitude_bits = std::min(result.magnitude_bits, call.arguments[0].magnitude_bits);
  result.can_raise = result.can_raise || result.magnitude_bits == bigint_magnitude_bits;
  return result.exceeds_bigint() ? result : wrap_operand("$0::bigint", result);
}

typed_sql negate_number(const typed_sql& operand) {
  typed_sql number = operand.exceeds_bigint() ? convert_to(operand, decimal) : operand;
  const bool needs_widening = number.kind == integer && !number.constant;
  number = wrap_operand(needs_widening ? "(-$0::bigint)" : "(-$0)", number);
  number.is_unsigned = false;
  number.can_raise = number.can_raise || (needs_widening && number.magnitude_bits == bigint_magnitude_bits);
  if (operand.constant)
    number.constant = operand.constant->starts_with('-') ? operand.constant->substr(1) : '-' + *operand.constant;
  return number;
}

typed_sql build_absolute_value(const typed_sql& number) {
  if (number.kind != integer || number.is_unsigned) return wrap_operand("abs($0)", number);
  typed_sql result = wrap_operand("abs($0::bigint)", number);
  result.can_raise = result.can_raise || number.magnitude_bits == bigint_magnitude_bits;
  return result;
}

// MySQL computes these on unsigned 64-bit integers.
typed_sql compute_bits(const function_call& call) {
  operand_list operands;
  std::uint32_t smallest_bits = 64;
  std::uint32_t largest_bits = 0;
  for (const typed_sql& argument : call.arguments) {
    const bool is_integral =
        argument.kind <= integer || argument.is_enum_or_set() || (argument.kind == bytes && argument.constant);
    if (!is_integral)
      throw untranslatable_error(fmt::format("operator {} on a value that is not an integer", call.name));
    const typed_sql number = convert_to(argument, integer);
    const std::uint32_t bits = reinterpret_integer(number, true).magnitude_bits;
    smallest_bits = std::min(smallest_bits, bits);
    largest_bits = std::max(largest_bits, bits);
    operands.push_back(reinterpret_integer(number, false));
  }
  typed_sql result =
      apply_pattern(fmt::format("($0::bigint {} $1)", call.name == "^" ? "#" : call.name), integer, operands);
  const std::uint32_t bits = call.name == "&" ? smallest_bits : largest_bits;
  if (bits > bigint_magnitude_bits) return reinterpret_integer(result, true);
  result.magnitude_bits = bits;
  result.is_unsigned = true;
  return result;
}

// As in MySQL, a double rounds half to even.
typed_sql round_real(const std::string& function, const typed_sql& operand, int digits) {
  const typed_sql number = convert_to(operand, real);
  if (digits == 0) return apply_pattern(function + "($0)", real, {number});
  const std::string rounded = fmt::format("({0}($0 {1} 1e{3}::float8) {2} 1e{3}::float8)", function,
                                          digits > 0 ? '*' : '/', digits > 0 ? '/' : '*', std::abs(digits));
  if (number.is_volatile) return apply_pattern(rounded, real, {number});
  // Scaling an extreme value would overflow or underflow.
  return apply_pattern(
      fmt::format("(CASE WHEN {} ELSE {} END)", digits > 0 ? "abs($0) > 1e270 THEN $0" : "abs($0) < 1 THEN 0", rounded),
      real, {number});
}

typed_sql round_number(const function_call& call) {
  const typed_sql number = convert_to_number(call.arguments[0], call.server);
  const auto digits =
      parse_number<int>(call.arguments.size() > 1 ? require_constant(call.arguments[1], call.name) : "0");
  if (!digits || std::abs(std::int64_t{*digits}) > max_decimal_scale)
    throw untranslatable_error(call.name + "() with a digit count that is not an integer from -30 to 30");
  const std::string function = call.name == "truncate" ? "trunc" : call.name;
  if (number.kind == real) return round_real(function, number, *digits);
  if (number.kind == integer && *digits >= 0) return wrap_operand("$0", number);
  if (number.kind == integer && number.magnitude_bits >= bigint_magnitude_bits && call.name == "round" &&
      is_mysql_5(call.server))
    throw untranslatable_error("round() of a BIGINT to a negative digit count, which overflows silently on MySQL 5.7");
  auto scale = static_cast<std::uint32_t>(std::max(*digits, 0));
  // MySQL 8.0 does not extend the scale.
  if (is_mysql_8(call.server)) scale = std::min(scale, number.scale);
  const std::string digit_argument = is_one_of(call.name, "round truncate") ? fmt::format(", {}", *digits) : "";
  typed_sql result =
      apply_pattern(fmt::format("{}($0{})", function, digit_argument), decimal, {convert_to(number, decimal)});
  result.set_exact_scale(static_cast<std::uint32_t>(std::max(*digits, 0)));
  result.scale = scale;
  // MariaDB returns a decimal where rounding up could overflow.
  if (number.kind != integer || (call.server.is_mariadb && number.magnitude_bits >= bigint_magnitude_bits))
    return result;
  result.kind = integer;
  result.is_unsigned = number.is_unsigned;
  result.magnitude_bits = std::min(number.magnitude_bits + 1, number.is_unsigned ? 64 : bigint_magnitude_bits);
  result.can_raise = result.can_raise || number.magnitude_bits >= bigint_magnitude_bits;
  return result.exceeds_bigint() ? result : wrap_operand("$0::bigint", result);
}

}  // namespace

typed_sql divide_decimals(const typed_sql& dividend, const typed_sql& divisor) {
  const operand_list numbers{convert_to(dividend, decimal), convert_to(divisor, decimal)};
  const std::uint32_t min_scale = get_quotient_scale(numbers[0].min_internal_scale, numbers[1].min_internal_scale);
  const std::uint32_t max_scale = get_quotient_scale(numbers[0].max_internal_scale, numbers[1].max_internal_scale);
  if (max_scale > max_quotient_scale)
    throw untranslatable_error(fmt::format("a quotient with more than {} fractional digits", max_quotient_scale));
  std::string pattern = fmt::format("(div($0 * 1e{0}, nullif($1, 0)) * 1e-{0})", max_scale);
  if (min_scale != max_scale) {
    // get_quotient_scale, on the scales of each row's values.
    pattern = fmt::format(
        "trunc({}, 9 * greatest((scale($0) + 8) / 9 + (scale($1) + 8) / 9, (scale($0) + scale($1) + 12) / 9))",
        pattern);
  }
  typed_sql result = apply_pattern(pattern, decimal, numbers);
  result.scale = std::min(numbers[0].scale + division_scale_increment, max_decimal_scale);
  result.min_internal_scale = min_scale;
  result.max_internal_scale = max_scale;
  return result;
}

std::optional<typed_sql> translate_arithmetic(const function_call& call) {
  if (call.matches("rand", 0))
    return typed_sql{.sql = "random()", .kind = real, .is_immutable = false, .is_volatile = true};
  if (call.matches("& | ^", 2)) return compute_bits(call);
  if (call.matches("div", 2)) return divide_to_integer(call);
  if (call.matches("floor ceil ceiling", 1) || call.matches("round truncate", 1, 2)) return round_number(call);
  if (call.matches("negate abs", 1)) {
    typed_sql number = convert_to_number(call.arguments[0], call.server);
    number.has_irregular_text = false;
    if (number.is_single_precision) number = convert_to(number, real);
    if (call.name == "negate") return negate_number(number);
    return build_absolute_value(number);
  }
  if (!call.matches("+ - * / % mod", 2)) {
    std::optional<typed_sql> result = apply_signature(signatures, call);
    if (result && is_one_of(call.name, "exp pow power")) result->can_raise = true;
    return result;
  }
  const std::string name = call.name == "mod" ? "%" : call.name;
  const operand_list operands{convert_to_number(call.arguments[0], call.server),
                              convert_to_number(call.arguments[1], call.server)};
  const sql_class kind = std::max(operands[0].kind, operands[1].kind);
  if (kind == real) return compute_reals(name, operands);
  if (name == "/") return divide_decimals(operands[0], operands[1]);
  return kind == integer ? compute_integers(name, operands) : compute_decimals(name, operands);
}

}  // namespace penstock
