#include "schema/ddl/value_preservation.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "schema/ddl/column_parser.hpp"
#include "schema/ddl/session_settings.hpp"
#include "schema/ddl/statement.hpp"
#include "schema/filter/row_filter.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

using enum type_kind;

std::uint32_t get_integer_digit_count(const column_type& type) {
  static constexpr std::array<std::uint32_t, 9> digits_by_bytes{0, 3, 5, 8, 10, 0, 0, 0, 20};
  return type.kind == integer ? digits_by_bytes.at(type.length) : type.length - type.scale;
}

bool preserves_numbers(const column_type& from, const column_type& to, bool is_strict) {
  if (to.kind == decimal && to.scale < from.scale) return false;
  if (to.kind == integer && from.scale > 0) return false;
  if (is_strict) return true;
  if (to.is_unsigned && !from.is_unsigned) return false;
  if (to.kind == decimal) return get_integer_digit_count(to) >= get_integer_digit_count(from);
  return from.kind == integer && to.length >= from.length + (from.is_unsigned == to.is_unsigned ? 0 : 1);
}

bool is_long_type(const column_type& type) { return type.kind == text || type.kind == blob || type.kind == json_text; }

std::uint64_t get_capacity(const column_type& type) {
  return is_long_type(type) ? (std::uint64_t{1} << (8 * type.length)) - 1 : type.length;
}

bool includes_repertoire(const column_type& to, const column_type& from) {
  return from.charset == to.charset || to.charset == "utf8mb4" ||
         (from.charset == "latin1" && to.charset.starts_with("utf8"));
}

std::size_t get_max_value_bytes(const column_type& type) {
  if (type.kind == set) return join(type.enum_values, ",").size();
  return std::ranges::max(type.enum_values, {}, &std::string::size).size();
}

bool preserves_strings(const column_type& from, const column_type& to, bool is_strict, const dialect& server) {
  if (to.kind == fixed_text && from.kind != fixed_text) return false;  // CHAR drops trailing spaces
  if (to.kind == fixed_binary) return from.kind == fixed_binary && from.length == to.length;
  if (to.kind == json_text && from.kind != json_text) return false;
  const bool has_same_charset = from.charset == to.charset;
  if (!is_strict && !includes_repertoire(to, from)) return false;
  const std::uint64_t required_capacity =
      get_capacity(from) *
      (is_long_type(to) && !(has_same_charset && is_long_type(from)) ? get_max_character_bytes(to, server) : 1);
  // Even in strict mode, the server silently truncates to a TEXT or BLOB type. It also truncates trailing spaces, as
  // PostgreSQL does.
  return get_capacity(to) >= required_capacity || (is_long_type(from) && is_long_type(to) && to.length == 4) ||
         (is_strict && (!is_long_type(to) || (is_long_type(from) && to.length >= from.length)));
}

bool preserves_enum_values(const column_type& from, const column_type& to) {
  auto search_start = to.enum_values.begin();
  return std::ranges::all_of(from.enum_values, [&](const std::string& enum_value) {
    // A SET prints its members in the order of their definition.
    search_start =
        std::find(from.kind == set ? search_start : to.enum_values.begin(), to.enum_values.end(), enum_value);
    return search_start != to.enum_values.end();
  });
}

// In strict mode, removing an ENUM value that is in use fails, unless it equals another value or reads as a number.
bool only_removes_enum_values(const column_type& from, const column_type& to) {
  const auto is_safe = [&](const std::string& enum_value) {
    return std::ranges::contains(to.enum_values, enum_value) ||
           (!parse_number<int>(trim(enum_value)) && from.collation == to.collation);
  };
  return from.kind == enumeration && preserves_enum_values(to, from) && std::ranges::all_of(from.enum_values, is_safe);
}

// Whether the string type `to` holds every integer or decimal of type `from` in its plain notation.
bool holds_number_as_text(const column_type& from, const column_type& to) {
  static constexpr std::array<std::uint32_t, 9> signed_lengths_by_bytes{0, 4, 6, 8, 11, 0, 0, 0, 20};
  if (from.is_unsigned && (!from.is_zerofill_known || from.zerofill_width != 0)) return false;
  if (to.kind == text) return true;
  const std::uint32_t sign_length = from.is_unsigned ? 0 : 1;
  std::uint32_t length =
      sign_length + std::max(get_integer_digit_count(from), 1U) + (from.scale > 0 ? from.scale + 1 : 0);
  if (from.kind == integer && !from.is_unsigned) length = signed_lengths_by_bytes.at(from.length);
  return (to.kind == varchar || to.kind == fixed_text) && to.length >= length;
}

bool preserves_floats(const column_type& from, const column_type& to) {
  constexpr std::uint32_t max_exactly_rounded_scale = 9;
  if (to.is_unsigned && !from.is_unsigned) return false;
  if (from.kind == integer) return from.length <= 4 && to.kind == float64 && to.length == 0;
  if (from.kind != float32 && from.kind != to.kind) return false;
  // Rounding a value again to the same number of decimals does not change it.
  return to.length == 0 || (from.kind == to.kind && from.length != 0 && to.length >= from.length &&
                            to.scale == from.scale && to.scale <= max_exactly_rounded_scale);
}

bool preserves_type_values(const column_type& from, const column_type& to, bool is_strict, const dialect& server) {
  const auto is_exact = [](const column_type& type) { return type.kind == integer || type.kind == decimal; };
  if (from == to) return true;
  if (is_exact(from) && is_exact(to)) return preserves_numbers(from, to, is_strict);
  if ((from.is_text() && to.is_text()) || (from.is_binary() && to.is_binary()))
    return preserves_strings(from, to, is_strict, server);
  if (is_strict && to.kind == from.kind && only_removes_enum_values(from, to)) return true;
  if (from.has_enum_values() && to.kind == from.kind)
    return preserves_enum_values(from, to) && (is_strict || includes_repertoire(to, from));
  if (from.has_enum_values() && (to.kind == varchar || to.kind == text)) {
    const std::uint64_t required_capacity =
        get_max_value_bytes(from) * (is_long_type(to) ? get_max_character_bytes(to, server) : 1);
    return is_strict || (includes_repertoire(to, from) && required_capacity <= get_capacity(to));
  }
  if (is_exact(from) && to.is_text()) return holds_number_as_text(from, to);
  if (to.kind == float32 || to.kind == float64) return preserves_floats(from, to);
  if (from.kind == date && to.kind == datetime) return true;
  if (from.kind == geometry && to.kind == geometry) return true;
  return from.kind == to.kind && (from.is_datetime() || from.kind == time) && to.scale >= from.scale;
}

bool mentions_column(const std::string& sql, const std::string& column_name, const dialect& server) {
  for (token_stream tokens(sql, server); !tokens.at_end(); tokens.next()) {
    if (tokens.peek().is_name() && equal_ignoring_case(tokens.peek().text, column_name)) return true;
  }
  return false;
}

// In UTC, a DATETIME and a TIMESTAMP have the same fields. Strict mode rejects a value outside the range of TIMESTAMP.
bool converts_in_utc(const column_type& from, const column_type& to, const logged_statement& statement,
                     const ddl_context& context) {
  const bool swaps_types =
      (from.kind == timestamp && to.kind == datetime) || (from.kind == datetime && to.kind == timestamp);
  if (!swaps_types || !is_strict_mode(statement) || to.scale < from.scale) return false;
  const std::string time_zone =
      statement.time_zone == "SYSTEM" ? context.evaluate("@@system_time_zone").value_or("") : statement.time_zone;
  return is_one_of(time_zone, "+00:00 utc etc/utc");
}

// SHOW CREATE TABLE adds the connection's character set to each string.
bool is_redundant_introducer(const expression& node) {
  return node.is_call("introducer") && node.arguments[0].kind == expression::form::string &&
         is_ascii(node.arguments[0].text) && is_one_of(node.arguments[1].text, "utf8mb4 utf8mb3 latin1 ascii");
}

bool is_same_tree(const expression& left_node, const expression& right_node) {
  const expression& left = is_redundant_introducer(left_node) ? left_node.arguments[0] : left_node;
  const expression& right = is_redundant_introducer(right_node) ? right_node.arguments[0] : right_node;
  const bool has_same_text =
      left.kind == expression::form::column ? equal_ignoring_case(left.text, right.text) : left.text == right.text;
  return left.kind == right.kind && has_same_text && std::ranges::equal(left.arguments, right.arguments, is_same_tree);
}

// The default that `root` equals if it is a literal. MySQL stores a literal in parentheses as an expression.
std::optional<column_default> find_literal_default(const expression& root) {
  const bool is_negated = root.is_call("negate");
  const expression& literal = is_negated ? root.arguments[0] : root;
  if (literal.kind == expression::form::number && literal.arguments.empty())
    return column_default{default_kind::number, (is_negated ? "-" : "") + literal.text};
  if (root.kind != expression::form::string || !is_ascii(root.text)) return std::nullopt;
  return column_default{default_kind::text, root.text};
}

// The value of an expression default that reads no column, clock or session setting.
std::optional<constant_value> evaluate_default_expression(source_column added, const logged_statement& statement,
                                                          const ddl_context& context) {
  const bool is_read_from_text = added.type.is_text() || added.type.kind == json || added.type.kind == integer;
  try {
    const std::string& sql = added.default_value.text;
    if (check_filter(sql)) return std::nullopt;
    // The evaluation runs in UTC, with the default sql_mode and a UTF-8 connection.
    const expression root = parse_expression(sql, context.server);
    if (root.kind == expression::form::null && added.nullable) return constant_value::from_value({});
    if (!is_read_from_text) {
      // Without strict mode the server adjusts an invalid value, and it reads a TIMESTAMP in the session's time zone.
      const auto literal = find_literal_default(root);
      if (!literal || !is_strict_mode(statement) || added.type.kind == timestamp) return std::nullopt;
      added.default_value = *literal;
      return constant_value::from_default(added);
    }
    const bool is_utf8 = statement.connection_charset.empty() || statement.connection_charset.starts_with("utf8");
    if (!list_columns(root).empty() || is_session_dependent(root, {}) ||
        has_mode(statement, mode_flag::alternative_time_rounding, context.server) ||
        has_mode(statement, mode_flag::no_unsigned_subtraction, context.server) || (!is_utf8 && !is_ascii(sql)))
      return std::nullopt;
    const auto text = context.evaluate(
        fmt::format("CONVERT(CONVERT(({}) USING {}) USING utf8mb4)", sql,
                    quote_mysql_identifier(added.type.charset.empty() ? "utf8mb4" : added.type.charset)));
    added.default_value = {default_kind::text, text.value_or("")};
    return text ? constant_value::from_default(added) : std::nullopt;
  } catch (const user_error&) {
    return std::nullopt;
  }
}

}  // namespace

bool is_same_expression(const std::string& left, const std::string& right, const dialect& server) {
  if (left == right || left.empty() || right.empty()) return left == right;
  try {
    return is_same_tree(parse_expression(left, server), parse_expression(right, server));
  } catch (const syntax_error&) {
    return false;
  }
}

bool preserves_values(const source_column& before, const source_column& after, const logged_statement& statement,
                      const ddl_context& context) {
  const dialect& server = context.server;
  const bool is_strict = is_strict_mode(statement);
  // Only a load checks whether the values of a BIGINT UNSIGNED key fit bigint.
  if (after.auto_increment && !before.auto_increment &&
      (before.nullable || after.type.is_unsigned_bigint() || auto_increments_zero(statement)))
    return false;
  if (!after.generated.empty() && after.generated != before.generated) return false;
  if (before.nullable && !after.nullable && (!is_strict || after.type.kind == timestamp)) return false;
  if (before.type.kind == fixed_text && after.type.kind != fixed_text &&
      has_mode(statement, mode_flag::pad_char_to_full_length, server))
    return false;
  return preserves_type_values(before.type, after.type, is_strict, server) ||
         converts_in_utc(before.type, after.type, statement, context);
}

bool may_change_generated_values(const source_column& before, const source_column& after, const source_table& table,
                                 const logged_statement& statement, const dialect& server) {
  const column_type& from = before.type;
  const column_type& to = after.type;
  const bool is_stored = !after.generated.empty() && !after.is_virtual;
  // Copying the table recomputes stored columns in the statement's session, which logs its time zone if it uses it.
  if (is_stored && !statement.time_zone.empty() && is_session_dependent(after, table, server)) return true;
  if (is_stored && (has_mode(statement, mode_flag::pad_char_to_full_length, server) ||
                    has_mode(statement, mode_flag::alternative_time_rounding, server)))
    return true;
  if (!after.generated.empty() && from != to) return true;

  const bool changes_operand = from.kind != to.kind || from.scale != to.scale || from.collation != to.collation ||
                               from.is_unsigned != to.is_unsigned || from.zerofill_width != to.zerofill_width ||
                               std::ranges::mismatch(from.enum_values, to.enum_values).in1 != from.enum_values.end();
  return changes_operand && std::ranges::any_of(table.columns, [&](const source_column& column) {
           return mentions_column(column.generated, after.name, server);
         });
}

std::optional<constant_value> get_backfill_value(const source_column& added, const logged_statement& statement,
                                                 const ddl_context& context) {
  if (added.auto_increment || !added.generated.empty()) return std::nullopt;
  if (added.default_value.kind == default_kind::expression)
    return evaluate_default_expression(added, statement, context);
  if (added.default_value.kind != default_kind::now) {
    const bool has_no_zero = added.type.kind == json_text || added.type.kind == geometry || added.type.kind == vector;
    if (has_no_zero && !added.nullable && added.default_value.kind == default_kind::none) return std::nullopt;
    return constant_value::from_default(added);
  }
  if (added.type.kind == date || !added.type.is_datetime() || !added.default_value.text.empty()) return std::nullopt;
  const std::string utc =
      to_text(datetime_value::from_unix_microseconds(statement.unix_microseconds), added.type.scale, true);
  if (added.type.kind == timestamp) return constant_value::from_value(parse_datetime(utc));
  const auto local =
      context.evaluate(fmt::format("CONVERT_TZ('{}', '+00:00', {})", utc, quote_mysql_string(statement.time_zone)));
  return local.transform(
      [](const std::string& local_text) { return constant_value::from_value(parse_datetime(local_text)); });
}

}  // namespace penstock
