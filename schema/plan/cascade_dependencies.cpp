#include "schema/plan/cascade_dependencies.hpp"

#include <algorithm>

#include "schema/text.hpp"

namespace penstock {
namespace {

using column_list = std::vector<std::size_t>;

bool is_listed(const source_table& table, const column_list& columns, const std::string& name) {
  return std::ranges::contains(columns, table.find_column(name));
}

bool reads_any_column(const source_table& table, const std::string& sql, const column_list& columns,
                      const dialect& server) {
  try {
    return std::ranges::any_of(list_columns(parse_expression(sql, server)),
                               [&](const std::string& name) { return is_listed(table, columns, name); });
  } catch (const syntax_error&) {
    return std::ranges::any_of(columns,
                               [&](auto i) { return to_lower(sql).contains(to_lower(table.columns[i].name)); });
  }
}

// The generated columns that read `operands`, directly or through other generated columns.
column_list list_generated_dependents(const source_table& table, const column_list& operands, const dialect& server) {
  column_list changed = operands;
  for (std::size_t previous_size = 0; std::exchange(previous_size, changed.size()) != changed.size();) {
    for (std::size_t i = 0; i < table.columns.size(); ++i) {
      const std::string& sql = table.columns[i].generated;
      if (!sql.empty() && !std::ranges::contains(changed, i) && reads_any_column(table, sql, changed, server))
        changed.push_back(i);
    }
  }
  return {changed.begin() + std::ssize(operands), changed.end()};
}

// The operands of the outermost AND of `sql`, or `sql` itself.
std::vector<std::string> split_conjuncts(const std::string& sql, const dialect& server) {
  if (!parse_expression(sql, server).is_call("and")) return {sql};
  std::vector<std::string> conjuncts;
  token_stream tokens(sql, server);
  std::size_t start = tokens.get_cursor();
  std::size_t open_between_count = 0;
  for (; !tokens.at_end(); tokens.skip()) {
    if (tokens.peek().is("case")) return {sql};
    if (tokens.peek().is("between")) ++open_between_count;
    if (!tokens.peek().is_any("and &&")) continue;
    if (open_between_count > 0) {
      --open_between_count;
      continue;
    }
    conjuncts.push_back(tokens.get_sql_since(start));
    start = tokens.get_cursor() + 1;
  }
  conjuncts.push_back(tokens.get_sql_since(start));
  return conjuncts;
}

// Whether `condition` cannot be true while all `columns` are NULL.
bool rejects_null(const expression& condition, const source_table& table, const column_list& columns) {
  const auto is_null_operand = [&](const expression& node) {
    return node.kind == expression::form::column && is_listed(table, columns, node.text);
  };
  const auto is_null_comparison = [&](const expression& node) {
    return node.kind == expression::form::call && is_one_of(node.text, "= <> < <= > >= like in between") &&
           is_null_operand(node.arguments.at(0));
  };
  const auto rejects = [&](const expression& node) { return rejects_null(node, table, columns); };
  if (condition.is_call("and")) return std::ranges::any_of(condition.arguments, rejects);
  if (condition.is_call("or")) return std::ranges::all_of(condition.arguments, rejects);
  if (!condition.is_call("not")) return is_null_comparison(condition);
  const expression& operand = condition.arguments.at(0);
  return is_null_comparison(operand) || (operand.is_call("is null") && is_null_operand(operand.arguments.at(0)));
}

// Whether `node` compares text only under its columns' collations, so that equal strings give equal results.
bool is_collation_invariant(const expression& node) {
  if (node.is_call("is null")) return node.arguments.at(0).kind == expression::form::column;
  if (node.kind != expression::form::call) return false;
  if (is_one_of(node.text, "and or not")) return std::ranges::all_of(node.arguments, is_collation_invariant);
  return is_one_of(node.text, "= <> <=> < <= > >= in between") &&
         node.arguments.at(0).kind == expression::form::column &&
         std::ranges::all_of(node.arguments | std::views::drop(1),
                             [](const expression& operand) { return operand.kind == expression::form::string; });
}

// The conjuncts of the filter that read the link's columns. Empty unless the parent's key determines their result.
std::string find_key_condition(const cascade_link& link, const table_plan& child, const dialect& server) {
  const source_table& table = child.source;
  const auto is_link_column = [&](const std::string& name) { return is_listed(table, link.child_columns, name); };
  const auto is_text = [&](const std::string& name) { return table.column(name).type.is_text(); };
  const auto is_enum = [&](const std::string& name) { return table.column(name).type.has_enum_values(); };
  std::vector<std::string> conditions;
  for (const std::string& conjunct : split_conjuncts(child.filter->to_sql(), server)) {
    const expression root = parse_expression(conjunct, server);
    const std::vector<std::string> columns = list_columns(root);
    if (std::ranges::none_of(columns, is_link_column)) continue;
    // A child's text may differ from its parent's key in letter case or padding.
    if (!std::ranges::all_of(columns, is_link_column) || std::ranges::any_of(columns, is_enum) ||
        (std::ranges::any_of(columns, is_text) && !is_collation_invariant(root)))
      return "";
    conditions.push_back('(' + conjunct + ')');
  }
  return join(conditions, " AND ");
}

}  // namespace

void analyze_dependencies(cascade_link& link, const table_plan& child, const dialect& server) {
  const auto is_filter_column = [&](std::size_t column) {
    return child.filter && std::ranges::contains(child.filter->get_columns(), column);
  };
  link.changes_generated_columns =
      std::ranges::any_of(list_generated_dependents(child.source, link.child_columns, server),
                          [&](std::size_t column) { return child.find_field(column) || is_filter_column(column); });
  link.changes_filter_columns = std::ranges::any_of(link.child_columns, is_filter_column);
  if (!link.changes_filter_columns || link.changes_generated_columns || !child.settings.applies_all_dml()) return;
  link.filter_rejects_null =
      rejects_null(parse_expression(child.filter->to_sql(), server), child.source, link.child_columns);
  const std::string condition = link.changes_padding ? "" : find_key_condition(link, child, server);
  if (condition.empty()) return;
  link.key_condition = std::make_shared<table_plan>(
      table_plan{.id = child.id, .source = child.source, .filter = row_filter(condition, child.source, server)});
}

}  // namespace penstock
