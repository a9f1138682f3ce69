#include "schema/sql/query.hpp"

#include <fmt/format.h>

#include "schema/text.hpp"

namespace penstock {
namespace {

using form = expression::form;

constexpr std::string_view aggregate_functions =
    "count sum avg min max group_concat std stddev stddev_pop stddev_samp variance var_pop var_samp bit_and bit_or "
    "bit_xor json_arrayagg json_objectagg";
constexpr std::string_view window_functions =
    "row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value";

expression make_indexed_node(std::string name, std::size_t index) {
  return {.kind = form::call,
          .text = std::move(name),
          .arguments = {{.kind = form::number, .text = std::to_string(index)}}};
}

class view_parser {
 public:
  view_parser(std::string_view definition, const dialect& server) : tokens_(definition, server) {}

  view_syntax parse_definition() {
    while (!tokens_.accept("view")) {
      if (tokens_.at_end()) tokens_.throw_expected("VIEW");
      if (tokens_.next().is("temptable")) result_.is_materialized = true;
    }
    tokens_.read_table_name("-");
    result_.columns = parse_column_list();
    tokens_.expect("as");
    result_.root = parse_query();
    if (!tokens_.at_end() && !tokens_.peek_sequence("with")) tokens_.throw_expected("the end");
    return std::move(result_);
  }

 private:
  expression parse_value() { return parse_expression(tokens_, extension_); }

  std::size_t add_query(query parsed) {
    result_.queries.push_back(std::move(parsed));
    return result_.queries.size() - 1;
  }

  void increment_depth() {
    if (++extension_.depth > max_expression_depth)
      tokens_.throw_expected(fmt::format("at most {} levels of nesting", max_expression_depth));
  }

  std::vector<std::string> parse_column_list() {
    std::vector<std::string> names;
    if (!tokens_.accept("(")) return names;
    do {
      names.push_back(tokens_.read_name());
    } while (tokens_.accept(","));
    tokens_.expect(")");
    return names;
  }

  std::vector<sort_key> parse_sort_keys(std::string_view clause_keywords) {
    std::vector<sort_key> keys;
    if (!tokens_.accept(clause_keywords)) return keys;
    do {
      keys.push_back({.value = parse_value(), .descending = tokens_.accept("desc")});
      tokens_.accept("asc");
    } while (tokens_.accept(","));
    return keys;
  }

  std::size_t parse_parenthesized_query() {
    tokens_.expect("(");
    const std::size_t index = parse_query();
    tokens_.expect(")");
    return index;
  }

  std::size_t parse_query() {
    increment_depth();
    std::vector<common_table> with;
    const bool is_recursive = tokens_.accept("with recursive");
    for (bool has_more = is_recursive || tokens_.accept("with"); has_more; has_more = tokens_.accept(",")) {
      common_table table{.name = tokens_.read_name(), .columns = parse_column_list()};
      tokens_.expect("as");
      table.query = parse_parenthesized_query();
      with.push_back(std::move(table));
    }
    query parsed = parse_set_operation("union except");
    parsed.with = std::move(with);
    parsed.is_recursive = is_recursive;
    parsed.order = parse_sort_keys("order by");
    if (tokens_.accept("limit")) {
      const auto parse_count = [&] {
        return tokens_.peek().kind == token_kind::number ? tokens_.next().text
                                                         : (tokens_.throw_expected("a number"), "");
      };
      std::string row_count = parse_count();
      std::string offset = tokens_.accept("offset") ? parse_count() : "0";
      if (tokens_.accept(",")) offset = std::exchange(row_count, parse_count());
      parsed.limit =
          fmt::format(" LIMIT {} OFFSET {}", parse_number<std::int64_t>(row_count) ? row_count : "ALL", offset);
    }
    --extension_.depth;
    return add_query(std::move(parsed));
  }

  query parse_set_operation(std::string_view operators) {
    const auto parse_side = [&] {
      if (operators != "intersect") return parse_set_operation("intersect");
      return tokens_.peek_sequence("(") ? query{.sides = {parse_parenthesized_query()}} : query{.block = parse_block()};
    };
    query left = parse_side();
    const std::size_t depth_at_entry = extension_.depth;
    while (tokens_.peek().is_any(operators)) {
      increment_depth();
      std::string operation = to_lower(tokens_.next().text);
      if (tokens_.accept("all")) operation += " all";
      tokens_.accept("distinct");
      left = {.operation = operation, .sides = {add_query(std::move(left)), add_query(parse_side())}};
    }
    extension_.depth = depth_at_entry;
    return left;
  }

  select_block parse_block() {
    select_block parsed;
    select_block* const outer_block = std::exchange(current_block_, &parsed);
    tokens_.expect("select");
    while (tokens_.peek().is_any("distinct straight_join sql_no_cache sql_cache sql_big_result sql_small_result")) {
      parsed.is_distinct = tokens_.next().is("distinct") || parsed.is_distinct;
    }
    do {
      expression item = parse_value();
      std::string name = item.is_call(".") ? item.arguments.back().text : "";
      if (tokens_.accept("as")) name = tokens_.read_name();
      parsed.items.emplace_back(std::move(item), std::move(name));
    } while (tokens_.accept(","));
    if (tokens_.accept("from") && !tokens_.accept("dual")) parsed.from = parse_joins();
    if (tokens_.accept("where")) parsed.where = parse_value();
    parsed.groups = parse_sort_keys("group by");
    parsed.has_rollup = tokens_.accept("with rollup");
    if (tokens_.accept("having")) parsed.having = parse_value();
    for (bool has_more = tokens_.accept("window"); has_more; has_more = tokens_.accept(",")) {
      const std::string name = to_lower(tokens_.read_name());
      tokens_.expect("as");
      parsed.windows[name] = parse_window();
    }
    current_block_ = outer_block;
    return parsed;
  }

  table_reference parse_joins() {
    const std::size_t depth_at_entry = extension_.depth;
    table_reference left = parse_table_factor();
    while (tokens_.peek().is_any(", join straight_join left right inner cross")) {
      increment_depth();
      const bool is_outer = tokens_.peek().is_any("left right");
      table_reference join_node{.join = is_outer ? to_lower(tokens_.peek().text) + " JOIN" : "JOIN"};
      while (tokens_.accept_any("left right inner cross outer")) {
      }
      tokens_.next();
      join_node.sides.push_back(std::move(left));
      join_node.sides.push_back(parse_table_factor());
      if (tokens_.accept("on")) join_node.on = parse_value();
      left = std::move(join_node);
    }
    extension_.depth = depth_at_entry;
    return left;
  }

  // Tells a derived table from a parenthesized join that starts with one: only the former is followed by an alias.
  bool is_derived_table_next() {
    std::size_t ahead = 0;
    while (tokens_.peek(ahead).is("(")) ++ahead;
    if (ahead == 0 || !tokens_.peek(ahead).is_any("select with")) return false;
    for (std::size_t open_count = ahead++; open_count > 0 && tokens_.peek(ahead).kind != token_kind::end; ++ahead) {
      if (tokens_.peek(ahead).is("(")) ++open_count;
      if (tokens_.peek(ahead).is(")")) --open_count;
    }
    return tokens_.peek(ahead).kind == token_kind::quoted_name;
  }

  table_reference parse_table_factor() {
    increment_depth();
    table_reference table{.is_lateral = tokens_.accept("lateral")};
    if (is_derived_table_next()) {
      table.query = parse_parenthesized_query();
      table.alias = tokens_.read_name();
      table.columns = parse_column_list();
    } else if (tokens_.accept("(")) {
      table = parse_joins();
      tokens_.expect(")");
    } else {
      table.name.table = tokens_.read_name();
      if (tokens_.accept(".")) table.name = {table.name.table, tokens_.read_name()};
      if (tokens_.peek().kind == token_kind::quoted_name) table.alias = tokens_.read_name();
      while (tokens_.accept_any("use force ignore")) {
        while (!tokens_.peek_sequence("(")) tokens_.read_name();
        tokens_.skip();
      }
    }
    --extension_.depth;
    return table;
  }

  window_clause parse_window() {
    window_clause parsed;
    const bool is_parenthesized = tokens_.accept("(");
    if (tokens_.peek().kind == token_kind::quoted_name) parsed.base = to_lower(tokens_.read_name());
    if (!is_parenthesized) return parsed;
    for (sort_key& key : parse_sort_keys("partition by")) parsed.partition.push_back(std::move(key.value));
    parsed.order = parse_sort_keys("order by");
    while (tokens_.peek().kind == token_kind::number ||
           tokens_.peek().is_any("rows range between and unbounded preceding following current row")) {
      parsed.frame += ' ' + tokens_.next().text;
    }
    tokens_.expect(")");
    return parsed;
  }

  expression parse_aggregate() {
    aggregate_call call{.name = to_lower(tokens_.next().text)};
    tokens_.expect("(");
    call.is_distinct = tokens_.accept("distinct");
    if (!tokens_.accept("*") && !tokens_.peek_sequence(")")) {
      do {
        call.arguments.push_back(parse_value());
      } while (tokens_.accept(","));
    }
    call.order = parse_sort_keys("order by");
    if (tokens_.accept("separator")) call.separator = tokens_.next().text;
    tokens_.expect(")");
    if (tokens_.accept("over")) call.window = parse_window();
    if (current_block_ != nullptr)
      (call.window ? current_block_->has_window_functions : current_block_->has_aggregates) = true;
    result_.aggregates.push_back(std::move(call));
    return make_indexed_node("aggregate", result_.aggregates.size() - 1);
  }

  std::optional<expression> parse_operand() {
    const token& first = tokens_.peek();
    if (first.is_any("select with")) return make_indexed_node("subquery", parse_query());
    if (tokens_.peek(1).is("(") && first.is_any("exists any some all")) {
      const std::string name = tokens_.next().is("some") ? "any" : to_lower(first.text);
      return make_indexed_node(name, parse_parenthesized_query());
    }
    if (tokens_.peek(1).is("(") && (first.is_any(aggregate_functions) || first.is_any(window_functions)))
      return parse_aggregate();
    if (first.kind != token_kind::quoted_name) return std::nullopt;
    expression column{.kind = form::call, .text = "."};
    do {
      column.arguments.push_back({.kind = form::keyword, .text = tokens_.read_name()});
    } while (tokens_.accept("."));
    if (tokens_.peek_sequence("(")) throw syntax_error("a stored function is not supported", first.offset);
    return column;
  }

  token_stream tokens_;
  grammar_extension extension_{.operand = [this] { return parse_operand(); }};
  view_syntax result_;
  select_block* current_block_ = nullptr;
};

}  // namespace

view_syntax parse_view(std::string_view definition, const dialect& server) {
  return view_parser(definition, server).parse_definition();
}

}  // namespace penstock
