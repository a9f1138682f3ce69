#include "schema/filter/row_filter.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/rules/mapping.hpp"
#include "schema/sql/literals.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

using form = expression::form;

constexpr std::string_view clock_functions =
    "now current_timestamp localtime localtimestamp curdate current_date curtime current_time utc_date utc_time "
    "utc_timestamp";
constexpr std::string_view nondeterministic_functions =
    "rand uuid uuid_short sys_guid sysdate random_bytes sleep benchmark connection_id last_insert_id row_count "
    "found_rows rownum user current_user session_user system_user current_role database schema version get_lock "
    "release_lock release_all_locks is_free_lock is_used_lock load_file master_pos_wait source_pos_wait "
    "master_gtid_wait wait_for_executed_gtid_set nextval lastval setval default values match encrypt name_const";

template <class function>
void for_each_node(const expression& node, const expression* parent, const function& visit) {
  visit(node, parent);
  for (const expression& argument : node.arguments) for_each_node(argument, &node, visit);
}

// Replaces each column reference, qualified or not, with the result of `format_column`. That receives the node, its
// parent and the token stream after the reference, from which it may consume tokens.
template <class function>
std::string rewrite_columns(const std::string& sql, const dialect& server, const function& format_column) {
  const expression root = parse_expression(sql, server);
  std::map<std::size_t, std::pair<const expression*, const expression*>> references;
  for_each_node(root, nullptr, [&](const expression& node, const expression* parent) {
    if (node.kind == form::column) references[node.offset] = {&node, parent};
  });
  token_stream tokens(sql, server);
  std::string result;
  while (!tokens.at_end()) {
    const std::size_t start = tokens.get_cursor();
    const bool follows_space = tokens.peek().follows_space;
    auto found = references.find(tokens.peek().offset);
    for (; found == references.end() && !tokens.at_end(); found = references.find(tokens.peek().offset)) tokens.next();
    if (tokens.get_cursor() != start)
      result.append(follows_space && !result.empty() ? " " : "").append(tokens.get_sql_since(start));
    if (tokens.at_end()) break;
    if (!result.empty() && !result.ends_with('(')) result += ' ';
    // The offset of a parenthesized column is that of the opening parenthesis.
    while (tokens.accept("(")) result += '(';
    do {
      tokens.next();
    } while (tokens.accept("."));
    result += format_column(*found->second.first, found->second.second, tokens);
  }
  return result;
}

// Whether MySQL reads an ENUM or SET under `parent` as its number, and not as its text.
bool is_read_as_number(const expression* parent, const source_table& table) {
  if (parent == nullptr || is_one_of(parent->text, "and or not xor + - * / % div & | ^ << >> ~ negate abs"))
    return true;
  if (parent->text == "cast") return !parent->arguments.back().text.contains("char");
  return is_one_of(parent->text, "= <> < <= > >= <=> in between") &&
         std::ranges::any_of(parent->arguments, [&](const expression& other) {
           return other.kind == form::number ||
                  (other.kind == form::column && table.column(other.text).type.is_number());
         });
}

// MySQL expands a two-digit constant that is compared with a YEAR column, but not in the evaluation query, where the
// column is a derived value.
void require_four_digit_years(const expression& root, const source_table& table) {
  const auto is_year = [&](const expression& node) {
    return node.kind == form::column && table.column(node.text).type.kind == type_kind::year;
  };
  for_each_node(root, nullptr, [&](const expression& node, const expression* parent) {
    if (parent == nullptr || !is_one_of(parent->text, "= <> < <= > >= <=> in between") ||
        std::ranges::none_of(parent->arguments, is_year))
      return;
    const double number = parse_number<double>(node.text).value_or(1);
    if ((node.kind == form::string || node.kind == form::bytes || (node.kind == form::number && number != 0)) &&
        number < 100) {
      throw syntax_error("a year that is compared with a YEAR column must have four digits", node.offset);
    }
  });
}

// Servers evaluate IN and BETWEEN differently when an ENUM or SET is compared with both strings and numbers.
void require_uniform_enum_operands(const expression& root, const source_table& table) {
  for_each_node(root, nullptr, [&](const expression& node, const expression* parent) {
    if (node.kind != form::column || !table.column(node.text).type.has_enum_values() || parent == nullptr ||
        !is_one_of(parent->text, "in between"))
      return;
    if (is_read_as_number(parent, table) && std::ranges::contains(parent->arguments, form::string, &expression::kind))
      throw syntax_error("compare an ENUM or SET with strings or with numbers, not both", node.offset);
  });
}

[[noreturn]] void throw_invalid_filter(const std::string& where, const syntax_error& error) {
  const std::string_view hint =
      where.contains("\u00A0") ? " (it contains a no-break space, U+00A0; replace it with a space)" : "";
  throw usage_error(
      fmt::format("invalid filter: {}{}\n{}", error.what(), hint, format_error_position(where, error.offset)));
}

}  // namespace

std::optional<std::string> check_filter(const std::string& where) {
  if (where.size() > max_filter_bytes)
    throw usage_error(fmt::format("the filter has {} bytes, and the limit is {}", where.size(), max_filter_bytes));
  std::optional<std::string> clock_call;
  try {
    for_each_node(parse_expression(where, dialect{}), nullptr, [&](const expression& node, const expression*) {
      if (node.kind != form::call) return;
      if (is_one_of(node.text, nondeterministic_functions)) {
        throw syntax_error(node.text + "() is not deterministic", node.offset);
      }
      const bool reads_clock =
          is_one_of(node.text, clock_functions) || (node.text == "unix_timestamp" && node.arguments.empty());
      if (reads_clock && !clock_call) clock_call = node.text + "()";
    });
  } catch (const syntax_error& error) {
    throw_invalid_filter(where, error);
  }
  return clock_call;
}

std::string rename_filter_columns(const std::string& sql, const std::map<std::string, std::string>& renames) {
  bool is_changed = false;
  const std::string result =
      rewrite_columns(sql, dialect{}, [&](const expression& column, const expression*, token_stream&) {
        const auto found = renames.find(to_lower(column.text));
        is_changed = is_changed || found != renames.end();
        return quote_mysql_identifier(found == renames.end() ? column.text : found->second);
      });
  return is_changed ? result : sql;
}

row_filter::row_filter(const std::string& where, const source_table& table, const dialect& server) {
  try {
    sql_ =
        rewrite_columns(where, server, [&](const expression& node, const expression*, token_stream& remaining_tokens) {
          if (!table.find_column(node.text)) {
            throw syntax_error(fmt::format("{} has no column {}", table.name.to_text(), node.text), node.offset);
          }
          const source_column& column = table.column(node.text);
          // In a WHERE clause, IS NULL matches the zero date of a NOT NULL column.
          const bool matches_zero_date =
              !column.nullable && is_one_of(column.type.name, "date datetime") && remaining_tokens.accept("is null");
          return fmt::format(fmt::runtime(matches_zero_date ? "({} = '0000-00-00')" : "{}"),
                             quote_mysql_identifier(column.name));
        });
    const expression original_root = parse_expression(where, server);
    require_four_digit_years(original_root, table);
    require_uniform_enum_operands(original_root, table);
  } catch (const syntax_error& error) {
    throw_invalid_filter(where, error);
  }
  const expression root = parse_expression(sql_, server);
  compiled_predicate_ = compile_predicate(root, table);
  evaluation_column_names_ = "-1 AS n";
  for (const std::string& name : list_columns(root)) {
    const std::size_t column_index = columns_.emplace_back(table.get_column_index(name));
    const column_type& type = types_.emplace_back(table.columns[column_index].type);
    evaluation_column_names_ += fmt::format(", {} AS c{}", format_mysql_typed_value({}, type), column_index);
    if (type.has_enum_values()) evaluation_column_names_ += fmt::format(", NULL AS n{}", column_index);
  }
  evaluation_sql_ = rewrite_columns(sql_, server, [&](const expression& node, const expression* parent, token_stream&) {
    const std::size_t column_index = table.get_column_index(node.text);
    const bool uses_ordinal = table.columns[column_index].type.has_enum_values() && is_read_as_number(parent, table);
    return fmt::format("{}{}", uses_ordinal ? 'n' : 'c', column_index);
  });
}

std::string row_filter::encode_filter_input(std::span<const value> row) const {
  std::string input;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    input.append(",").append(format_mysql_typed_value(row[columns_[i]], types_[i]));
    if (types_[i].has_enum_values()) input.append(",").append(format_mysql_literal(row[columns_[i]], types_[i]));
  }
  return input;
}

std::string row_filter::build_evaluation_query(std::span<const std::string> inputs) const {
  std::string rows = "SELECT " + evaluation_column_names_;
  for (std::size_t i = 0; i < inputs.size(); ++i) rows += fmt::format(" UNION ALL SELECT {}{}", i, inputs[i]);
  // The IF and the LIMITs prevent condition pushdown to the literals, which MySQL converts differently from columns.
  return fmt::format(
      "SELECT n FROM (SELECT IF({0}, n, -1) n FROM ({1} LIMIT {2}) inputs LIMIT {2}) results WHERE n >= 0",
      evaluation_sql_, rows, inputs.size() + 1);
}

}  // namespace penstock
