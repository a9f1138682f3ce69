#include "schema/ddl/session_settings.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "schema/text.hpp"

namespace penstock {
namespace {

constexpr std::uint64_t get_bit(unsigned index) { return std::uint64_t{1} << index; }

// Bits 0 to 31 are common to both servers. Those that are not listed here or in statement.cpp only reject statements,
// affect queries and SHOW output, or imply listed bits.
std::uint64_t get_mode_mask(mode_flag flag, bool is_mariadb) {
  switch (flag) {
    case mode_flag::real_as_float: return get_bit(0);
    case mode_flag::pipes_as_concat: return get_bit(1);
    case mode_flag::ansi_quotes: return get_bit(2);
    case mode_flag::no_unsigned_subtraction: return get_bit(6);
    case mode_flag::oracle_syntax: return is_mariadb ? get_bit(9) : 0;
    case mode_flag::bracket_quotes: return is_mariadb ? get_bit(10) : 0;  // MSSQL
    case mode_flag::timestamp_as_datetime: return get_bit(12);            // MAXDB
    case mode_flag::no_backslash_escapes: return get_bit(20);
    case mode_flag::high_not_precedence: return get_bit(29);
    case mode_flag::no_engine_substitution: return get_bit(30);
    case mode_flag::pad_char_to_full_length: return get_bit(31);
    case mode_flag::empty_string_is_null: return is_mariadb ? get_bit(32) : 0;
    case mode_flag::alternative_time_rounding: return get_bit(is_mariadb ? 34 : 32);
  }
  return 0;
}

bool is_timestamp_column(const expression& node, const source_table& table) {
  const auto index = node.kind == expression::form::column ? table.find_column(node.text) : std::nullopt;
  return index && table.columns[*index].type.kind == type_kind::timestamp;
}

// Whether a DATE_FORMAT pattern may print the name of a day or month, which follows lc_time_names.
bool has_locale_specifier(const expression& pattern) {
  const expression& literal = pattern.is_call("introducer") ? pattern.arguments.front() : pattern;
  return literal.kind != expression::form::string ||
         std::ranges::any_of(std::array{"%a", "%b", "%M", "%W"},
                             [&](const char* specifier) { return literal.text.contains(specifier); });
}

}  // namespace

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

bool is_ascii_compatible(std::string_view charset_name) {
  return !is_one_of(charset_name, "ucs2 utf16 utf16le utf32 swe7");
}

bool has_mode(const logged_statement& statement, mode_flag flag, const dialect& server) {
  return (statement.mode & get_mode_mask(flag, server.is_mariadb)) != 0;
}

bool has_unknown_mode(const logged_statement& statement, const dialect& server) {
  return statement.mode >= get_bit(server.is_mariadb ? 35 : 33);
}

void require_mode_independent_syntax(const std::string& sql, const logged_statement& statement, const dialect& server) {
  const auto require_mode_off = [&](mode_flag flag, std::string_view mode_name) {
    if (has_mode(statement, flag, server))
      throw user_error(fmt::format("an expression depends on sql_mode {}", mode_name));
  };
  token_stream tokens(sql, server);
  while (!tokens.at_end()) {
    require_mode_off(mode_flag::oracle_syntax, "ORACLE");
    if (tokens.accept("is not")) continue;
    const token& current = tokens.next();
    if (current.is("||")) require_mode_off(mode_flag::pipes_as_concat, "PIPES_AS_CONCAT");
    if (current.is("not") && !tokens.peek().is_any("in like between regexp rlike"))
      require_mode_off(mode_flag::high_not_precedence, "HIGH_NOT_PRECEDENCE");
    if (current.kind == token_kind::string && current.text.empty())
      require_mode_off(mode_flag::empty_string_is_null, "EMPTY_STRING_IS_NULL");
  }
}

bool is_session_dependent(const expression& root, const source_table& table) {
  if (root.kind != expression::form::call) return is_timestamp_column(root, table);
  const std::vector<expression>& arguments = root.arguments;
  // These read the stored instant without converting it to local time.
  if (is_one_of(root.text, "unix_timestamp isnull") || root.text == "is null") {
    if (arguments.size() == 1 && is_timestamp_column(arguments[0], table)) return false;
  }
  if (is_one_of(root.text, "from_unixtime unix_timestamp dayname monthname")) return true;
  if (root.text == "week" && arguments.size() == 1) return true;  // default_week_format
  if (root.text == "date_format" && arguments.size() == 2 && has_locale_specifier(arguments[1])) return true;
  return std::ranges::any_of(arguments,
                             [&](const expression& argument) { return is_session_dependent(argument, table); });
}

bool is_session_dependent(const source_column& column, const source_table& table, const dialect& server) {
  if (column.generated.empty()) return false;
  try {
    return column.type.kind == type_kind::timestamp ||
           is_session_dependent(parse_expression(column.generated, server), table);
  } catch (const syntax_error&) {
    return false;
  }
}

}  // namespace penstock
