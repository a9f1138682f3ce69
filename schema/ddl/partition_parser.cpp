#include "schema/ddl/partition_parser.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/model/names.hpp"
#include "schema/sql/expression.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

using form = expression::form;

// Whether the value of `node` is the same in every session.
bool is_portable_constant(const expression& node) {
  if (node.kind == form::number || node.kind == form::string || node.kind == form::keyword) return true;
  const bool is_portable_call =
      node.kind == form::call &&
      (is_one_of(node.text, "to_days to_seconds year month extract + - * negate") || node.is_call("date literal"));
  return is_portable_call && std::ranges::all_of(node.arguments, is_portable_constant);
}

bool is_integer_text(const std::string& text) {
  static const RE2 integer_pattern(R"(-?\d+)");
  return RE2::FullMatch(text, integer_pattern);
}

partition_bound evaluate_bound(const std::string& sql, const partition_context& context) {
  if (equal_ignoring_case(sql, "maxvalue")) return {bound_kind::max_value};
  const expression root = parse_expression(sql, context.server);
  if (root.kind == form::null) return {bound_kind::null};
  // SHOW CREATE TABLE prints '?' for a character that it cannot represent.
  if (root.kind == form::string)
    return root.text.contains('?') ? partition_bound{} : partition_bound{bound_kind::text, root.text};
  const bool is_negated = root.is_call("negate");
  const expression& magnitude = is_negated ? root.arguments[0] : root;
  std::optional<std::string> number;
  if (magnitude.kind == form::number) {
    number = (is_negated ? "-" : "") + magnitude.text;
  } else if (context.evaluate && is_portable_constant(root)) {
    number = context.evaluate(sql);
  } else if (context.evaluate && root.is_call("unix_timestamp") && root.arguments.size() == 1 &&
             root.arguments[0].kind == form::string && !context.time_zone.empty()) {
    number = context.evaluate(fmt::format("UNIX_TIMESTAMP(CAST(CONVERT_TZ({}, {}, '+00:00') AS DATETIME))",
                                          quote_mysql_string(root.arguments[0].text),
                                          quote_mysql_string(context.time_zone)));
    static const RE2 local_time_pattern(R"([\d-]+(?: [\d:]+)?)");
    if (!RE2::FullMatch(root.arguments[0].text, local_time_pattern)) number.reset();
  }
  return number && is_integer_text(*number) ? partition_bound{bound_kind::integer, *number} : partition_bound{};
}

class partition_parser {
 public:
  partition_parser(std::string_view sql, const partition_context& context)
      : tokens_(sql, context.server), context_(context) {}

  table_partitioning parse_partition_by() {
    tokens_.expect("partition by");
    if (!tokens_.peek().is_any("range list")) return {partition_method::other};
    table_partitioning result{tokens_.next().is("range") ? partition_method::range : partition_method::list};
    tokens_.accept_any("columns fields");
    result.expressions = read_list();
    while (!tokens_.peek_sequence("( partition")) tokens_.skip();
    result.partitions = parse_partitions(result);
    return result;
  }

  // Sets `change.may_change_rows` before anything can throw.
  void apply_clause(partition_change& change) {
    table_partitioning& table = change.partitioning;
    const bool has_bounds = table.method == partition_method::range || table.method == partition_method::list;
    if (tokens_.at_end() || tokens_.peek().is_any("coalesce rebuild analyze optimize check upgrade")) return;
    if (tokens_.peek_sequence("partition by")) {
      table = parse_partition_by();
    } else if (tokens_.accept("remove")) {
      table = {partition_method::none};
    } else if (tokens_.accept("add partition")) {
      if (has_bounds) add_partitions(table);
    } else if (tokens_.accept("reorganize partition")) {
      // The server silently deletes rows whose value is in none of the new lists.
      for (std::size_t i = 0; tokens_.peek(i).kind != token_kind::end; ++i)
        change.may_change_rows =
            change.may_change_rows || (tokens_.peek(i).is("values") && tokens_.peek(i + 1).is("in"));
      change.may_change_rows = change.may_change_rows || table.method == partition_method::list;
      if (has_bounds) change.may_change_rows = !reorganize_partitions(table);
    } else {
      change.may_change_rows = true;
      const bool drops = tokens_.accept("drop partition");
      if (!drops) tokens_.expect("truncate partition");
      partition_removal removal = parse_removal(table);
      if (drops)
        std::erase_if(table.partitions, [&](auto& partition) { return contains_name(removal.names, partition.name); });
      change.removal = std::move(removal);
    }
  }

 private:
  // The comma-separated items of a parenthesized list, each as SQL.
  std::vector<std::string> read_list() {
    std::vector<std::string> items;
    tokens_.expect("(");
    do {
      const std::size_t start = tokens_.get_cursor();
      while (!tokens_.peek().is_any(", )")) tokens_.skip();
      items.emplace_back(trim(tokens_.get_sql_since(start)));
    } while (tokens_.accept(","));
    tokens_.expect(")");
    return items;
  }

  bound_tuple parse_tuple() {
    bound_tuple values;
    for (const std::string& sql : read_list()) values.push_back(evaluate_bound(sql, context_));
    return values;
  }

  std::vector<bound_tuple> parse_bounds(const table_partitioning& table) {
    if (table.method == partition_method::range) {
      tokens_.expect("values less than");
      return {tokens_.accept("maxvalue") ? bound_tuple{{bound_kind::max_value}} : parse_tuple()};
    }
    std::vector<bound_tuple> members;
    if (tokens_.accept("default") || tokens_.accept("values in ( default )") || tokens_.accept("values in default"))
      return members;
    tokens_.expect("values in");
    if (table.expressions.size() == 1) {
      for (partition_bound& member : parse_tuple()) members.push_back({std::move(member)});
      return members;
    }
    tokens_.expect("(");
    do {
      members.push_back(parse_tuple());
    } while (tokens_.accept(","));
    tokens_.expect(")");
    return members;
  }

  std::vector<table_partition> parse_partitions(const table_partitioning& table) {
    std::vector<table_partition> partitions;
    tokens_.expect("(");
    do {
      tokens_.expect("partition");
      partitions.push_back({.name = tokens_.read_name(), .bounds = parse_bounds(table)});
      for (const bound_tuple& values : partitions.back().bounds) {
        if (values.size() != table.expressions.size()) tokens_.throw_expected("a value for each column");
      }
      while (!tokens_.peek().is_any(", )")) tokens_.skip();
    } while (tokens_.accept(","));
    tokens_.expect(")");
    return partitions;
  }

  std::vector<std::string> read_names() {
    std::vector<std::string> names;
    do {
      names.push_back(tokens_.read_name());
    } while (tokens_.accept(","));
    return names;
  }

  partition_removal parse_removal(const table_partitioning& table) {
    if (tokens_.accept("all")) return {.includes_all = true};
    const bool is_conditional = tokens_.accept("if exists");
    std::vector<std::string> names = read_names();
    if (is_conditional && !table.partitions.empty())
      std::erase_if(names, [&](const std::string& name) { return !has_name(table.partitions, name); });
    return {.names = std::move(names)};
  }

  static bool is_default(const table_partition& partition) { return partition.bounds.empty(); }

  void add_partitions(table_partitioning& table) {
    tokens_.accept("if not exists");
    tokens_.accept_any("no_write_to_binlog local");
    const std::vector<table_partition> added = parse_partitions(table);
    if (std::ranges::any_of(added, [&](auto& partition) { return has_name(table.partitions, partition.name); })) return;
    // Rows with the new values may stay in the DEFAULT partition.
    if (std::ranges::any_of(table.partitions, is_default)) tokens_.throw_expected("no DEFAULT partition");
    table.partitions.insert(table.partitions.end(), added.begin(), added.end());
  }

  // Returns whether every row is certain to remain.
  bool reorganize_partitions(table_partitioning& table) {
    tokens_.accept_any("no_write_to_binlog local");
    const std::vector<std::string> names = read_names();
    tokens_.expect("into");
    const std::vector<table_partition> added = parse_partitions(table);
    const auto is_replaced = [&](const table_partition& partition) { return contains_name(names, partition.name); };
    const auto is_listed = [&](const bound_tuple& member) {
      return !std::ranges::contains(member, bound_kind::unknown, &partition_bound::kind) &&
             std::ranges::any_of(added,
                                 [&](auto& partition) { return std::ranges::contains(partition.bounds, member); });
    };
    const auto keeps_rows = [&](const table_partition& partition) {
      return !is_replaced(partition) || (!is_default(partition) && std::ranges::all_of(partition.bounds, is_listed));
    };
    const bool keeps_all_rows = table.method == partition_method::range || std::ranges::any_of(added, is_default) ||
                                std::ranges::all_of(table.partitions, keeps_rows);
    // As in add_partitions, new values may have rows in a DEFAULT partition that is not reorganized.
    const bool keeps_default = std::ranges::any_of(table.partitions, [&](const table_partition& partition) {
      return is_default(partition) && !is_replaced(partition);
    });
    const auto index = std::ranges::find_if(table.partitions, is_replaced) - table.partitions.begin();
    if (std::erase_if(table.partitions, is_replaced) != names.size() || keeps_default) {
      table = {};
    } else {
      table.partitions.insert(table.partitions.begin() + index, added.begin(), added.end());
    }
    return keeps_all_rows;
  }

  token_stream tokens_;
  const partition_context& context_;
};

}  // namespace

table_partitioning parse_partitioning(std::string_view sql, const partition_context& context) {
  if (sql.empty()) return {partition_method::none};
  try {
    return partition_parser(sql, context).parse_partition_by();
  } catch (const syntax_error&) {
    return {};
  }
}

partition_change apply_partition_clause(std::string_view sql, const table_partitioning& before,
                                        const partition_context& context) {
  partition_change change{.partitioning = before};
  try {
    partition_parser(sql, context).apply_clause(change);
  } catch (const syntax_error&) {
    change.partitioning = {};
  }
  return change;
}

}  // namespace penstock
