#include "schema/filter/compiled_predicate.hpp"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include <re2/re2.h>

#include "schema/overloaded.hpp"
#include "schema/text.hpp"
#include "schema/values/decimal.hpp"

namespace penstock {
namespace {

using form = expression::form;
using row_values = std::span<const value>;
using truth_value = std::optional<bool>;

enum class domain : std::uint8_t { null, number, datetime_value };

struct operand {
  domain kind = domain::null;
  const column_type* column = nullptr;  // valid only during compilation
  std::function<value(row_values)> get;
};

operand make_constant(domain kind, value cell) {
  return {.kind = kind, .get = [cell](row_values) { return cell; }};
}

std::optional<operand> make_number_constant(const std::string& digits) {
  if (const auto integer_value = parse_number<std::int64_t>(digits))
    return make_constant(domain::number, *integer_value);
  constexpr std::size_t max_exact_digits = 30;
  if (!decimal_digits::parse(digits) || digits.size() > max_exact_digits) return std::nullopt;
  return operand{.kind = domain::number, .get = [digits](row_values) { return value(std::string_view(digits)); }};
}

std::optional<operand> make_datetime_constant(const std::string& literal) {
  static const RE2 iso_syntax(R"(\d{4}-\d\d-\d\d( ([01]\d|2[0-3]):[0-5]\d:[0-5]\d)?)");
  if (!RE2::FullMatch(literal, iso_syntax) || !parse_datetime(literal).to_unix_days()) return std::nullopt;
  return make_constant(domain::datetime_value, parse_datetime(literal));
}

std::string format_digits(const value& number) {
  static const column_type any_number{.kind = type_kind::decimal};
  return to_text(number, any_number);
}

std::strong_ordering compare_values(const value& left_value, const value& right_value) {
  return std::visit(overloaded{
                        [](const std::integral auto& left, const std::integral auto& right) {
                          return std::cmp_greater(left, right) <=> std::cmp_less(left, right);
                        },
                        [](const datetime_value& left, const datetime_value& right) { return left <=> right; },
                        [&](const auto&, const auto&) {
                          return decimal_digits::parse(format_digits(left_value)) <=>
                                 decimal_digits::parse(format_digits(right_value));
                        },
                    },
                    left_value, right_value);
}

compiled_predicate negate_predicate(compiled_predicate predicate) {
  return
      [predicate = std::move(predicate)](row_values values) { return predicate(values).transform(std::logical_not{}); };
}

// Three-valued AND if `short_circuit_value` is false, and OR if it is true.
compiled_predicate combine_predicates(std::vector<compiled_predicate> parts, bool short_circuit_value) {
  return [parts = std::move(parts), short_circuit_value](row_values values) {
    truth_value result = !short_circuit_value;
    for (const compiled_predicate& part : parts) {
      const truth_value outcome = part(values);
      if (outcome == short_circuit_value) return outcome;
      if (!outcome) result.reset();
    }
    return result;
  };
}

compiled_predicate make_comparison(const std::string& name, const operand& left, const operand& right) {
  const bool null_safe = name == "<=>";
  return
      [get_left = left.get, get_right = right.get, null_safe, on_less = !null_safe && name.contains('<'),
       on_equal = name.contains('='), on_greater = !null_safe && name.contains('>')](row_values values) -> truth_value {
        const value left_value = get_left(values);
        const value right_value = get_right(values);
        if (is_null(left_value) || is_null(right_value))
          return null_safe ? truth_value(is_null(left_value) == is_null(right_value)) : std::nullopt;
        const auto order = compare_values(left_value, right_value);
        if (std::is_eq(order)) return on_equal;
        return std::is_lt(order) ? on_less : on_greater;
      };
}

class predicate_compiler {
 public:
  explicit predicate_compiler(const source_table& table) : table_(table) {}

  [[nodiscard]] compiled_predicate compile_condition(const expression& node) const {
    if (node.kind == form::call && is_one_of(node.text, "and or not")) {
      std::vector<compiled_predicate> parts;
      for (const expression& argument : node.arguments) {
        if (!parts.emplace_back(compile_condition(argument))) return nullptr;
      }
      return node.text == "not" ? negate_predicate(parts[0]) : combine_predicates(parts, node.text == "or");
    }
    if (node.is_call("is null") && node.arguments[0].kind == form::column) {
      return [column_index = table_.get_column_index(node.arguments[0].text)](row_values values) {
        return is_null(values[column_index]);
      };
    }
    if (node.kind == form::call && is_one_of(node.text, "= <> < <= > >= <=> in between"))
      return compile_comparison(node);
    const auto bare_operand = compile_operand(node);
    if (!bare_operand || bare_operand->kind != domain::number) return nullptr;
    return make_comparison("<>", *bare_operand, make_constant(domain::number, std::int64_t{0}));
  }

 private:
  [[nodiscard]] std::optional<operand> compile_modulo(const expression& node) const {
    const auto dividend = compile_operand(node.arguments[0]);
    const auto divisor = parse_number<std::int32_t>(node.arguments[1].text).value_or(0);
    if (!dividend || dividend->column == nullptr || dividend->column->kind != type_kind::integer ||
        node.arguments[1].kind != form::number || divisor <= 0) {
      return std::nullopt;
    }
    return operand{.kind = domain::number, .get = [get = dividend->get, divisor](row_values values) {
                     const value cell = get(values);
                     if (const auto* number = std::get_if<std::int64_t>(&cell)) return value(*number % divisor);
                     if (const auto* number = std::get_if<std::uint64_t>(&cell))
                       return value(*number % static_cast<std::uint64_t>(divisor));
                     return value();
                   }};
  }

  [[nodiscard]] std::optional<operand> compile_operand(const expression& node) const {
    if (node.kind == form::null) return make_constant(domain::null, {});
    if (node.kind == form::number) return make_number_constant(node.text);
    if (node.kind == form::string) return make_datetime_constant(node.text);
    if (node.is_call("negate") && node.arguments[0].kind == form::number)
      return make_number_constant('-' + node.arguments[0].text);
    if (node.is_call("date literal") && !node.arguments[0].text.contains(':'))
      return make_datetime_constant(node.arguments[0].text);
    if (node.is_call("%")) return compile_modulo(node);
    if (node.kind != form::column) return std::nullopt;
    const std::size_t column_index = table_.get_column_index(node.text);
    const column_type& type = table_.columns[column_index].type;
    if (!type.is_datetime() && type.kind != type_kind::integer && type.kind != type_kind::decimal) return std::nullopt;
    return operand{type.is_datetime() ? domain::datetime_value : domain::number, &type,
                   [column_index](row_values values) { return values[column_index]; }};
  }

  [[nodiscard]] compiled_predicate compile_comparison(const expression& node) const {
    std::vector<operand> operands;
    for (const expression& argument : node.arguments) {
      const auto compiled = compile_operand(argument);
      if (!compiled) return nullptr;
      operands.push_back(*compiled);
    }
    const operand& subject = operands[0];
    const auto has_same_domain = [&](const operand& other) {
      return other.kind == subject.kind || other.kind == domain::null;
    };
    // Without a date column, MySQL compares date literals as strings.
    const bool has_date_column = subject.column != nullptr || (operands.size() == 2 && operands[1].column != nullptr);
    if (!std::ranges::all_of(operands, has_same_domain) || (subject.kind == domain::datetime_value && !has_date_column))
      return nullptr;
    if (!is_one_of(node.text, "in between")) return make_comparison(node.text, subject, operands[1]);
    // In IN and BETWEEN, MySQL can reinterpret a negative value as unsigned, and 5.7 evaluates a NULL bound
    // incorrectly.
    const auto is_ambiguous = [&](const expression& other) {
      const bool exceeds_bigint = parse_number<std::uint64_t>(other.text) && !parse_number<std::int64_t>(other.text);
      const bool is_negative_for_unsigned =
          other.is_call("negate") && subject.column != nullptr && subject.column->is_unsigned;
      return !list_columns(other).empty() || exceeds_bigint || is_negative_for_unsigned ||
             (node.text == "between" && other.kind == form::null);
    };
    if (std::ranges::any_of(node.arguments | std::views::drop(1), is_ambiguous)) return nullptr;
    if (node.text == "between") {
      return combine_predicates(
          {make_comparison(">=", subject, operands[1]), make_comparison("<=", subject, operands[2])}, false);
    }
    std::vector<compiled_predicate> equality_tests;
    for (const operand& candidate : std::span(operands).subspan(1))
      equality_tests.push_back(make_comparison("=", subject, candidate));
    return combine_predicates(equality_tests, true);
  }

  const source_table& table_;
};

}  // namespace

compiled_predicate compile_predicate(const expression& condition, const source_table& table) {
  return predicate_compiler(table).compile_condition(condition);
}

}  // namespace penstock
