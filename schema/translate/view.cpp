#include "schema/translate/view.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include <fmt/format.h>

#include "schema/sql/query.hpp"
#include "schema/text.hpp"
#include "schema/translate/aggregates.hpp"
#include "schema/translate/comparisons.hpp"
#include "schema/translate/conversions.hpp"
#include "schema/translate/result_type.hpp"

namespace penstock {
namespace {

using enum sql_class;

// A table in a FROM clause. `alias` is generated, and unique within the view.
struct from_item {
  source_name source_alias;
  std::string alias;
  relation table;
};

// The name resolution state of one SELECT.
struct select_scope {
  const select_block* block = nullptr;
  std::vector<from_item> from_items;
  bool is_after_grouping = false;  // an ungrouped column takes the value of the group's first row
  std::set<std::string> group_keys;
  bool resolves_item_aliases = false;  // as in HAVING and ORDER BY
};

std::size_t get_node_index(const expression& node) {
  return parse_number<std::size_t>(node.arguments.at(0).text).value();
}

// A reference to the query's output column `index`, which has the type of `value`.
typed_sql make_output_column(typed_sql value, std::size_t index) {
  value.sql = fmt::format("c{}", index);
  value.constant.reset();
  value.text_sql.reset();
  value.nonzero_date_sql.reset();
  value.reads_row = true;
  value.is_volatile = false;
  return value;
}

relation rename_columns(relation table, const std::vector<std::string>& names) {
  for (std::size_t i = 0; i < names.size(); ++i) table.columns.at(i).first = names[i];
  return table;
}

// Whether MySQL groups some values of this column that PostgreSQL would keep apart.
bool needs_grouping_key(const typed_sql& column) { return build_grouping_key(column).sql != column.sql; }

// Whether MySQL substitutes the query's expressions into an outer query, instead of using a temporary table.
bool is_mergeable(const query& parsed) {
  if (!parsed.block || !parsed.limit.empty()) return false;
  const select_block& block = *parsed.block;
  return block.from && !block.is_distinct && block.groups.empty() && !block.has_aggregates &&
         !block.has_window_functions && !block.having;
}

// Rounds each column to its display scale, as MySQL does when it returns or materializes rows.
relation round_columns(relation rows) {
  std::vector<std::string> items;
  bool is_changed = false;
  for (auto& [name, column] : rows.columns) {
    typed_sql rounded = round_to_display_scale(column);
    if (column.has_fixed_scale && column.column == nullptr)
      rounded = wrap_operand(fmt::format("round($0::float8::text::numeric, {})::float8", column.scale), column);
    is_changed = is_changed || rounded.sql != column.sql;
    items.push_back(rounded.sql + ' ' + column.sql);
    column = make_output_column(rounded, items.size() - 1);
  }
  if (is_changed) rows.sql = fmt::format("SELECT {} FROM ({}) q", join(items, ", "), rows.sql);
  return rows;
}

relation remove_duplicates(relation rows) {
  const std::string keys =
      join(rows.columns, ", ", [](const auto& column) { return build_grouping_key(column.second).sql; });
  rows.sql = fmt::format("SELECT DISTINCT ON ({}) * FROM ({}) q", keys, rows.sql);
  return rows;
}

class view_translator {
 public:
  view_translator(const view_syntax& syntax, const std::string& database, const dialect& server,
                  const relation_source& find_relation)
      : syntax_(syntax), database_(database), server_(server), find_relation_(find_relation) {}

  // `self` is the recursive common table expression that the query defines, or null.
  relation translate_query(std::size_t query_index, const common_table* self = nullptr) {
    const query& parsed = syntax_.queries.at(query_index);
    const std::size_t outer_table_count = common_tables_.size();
    const std::string with = translate_with_clause(parsed);
    relation rows = parsed.block ? translate_select(*parsed.block, parsed.order)
                                 : sort_rows(translate_set_operation(parsed, self), parsed.order);
    rows.sql = with + rows.sql + parsed.limit;
    common_tables_.resize(outer_table_count);
    return rows;
  }

 private:
  relation translate_derived_table(std::size_t index, const common_table* self = nullptr) {
    const relation rows = translate_query(index, self);
    return is_mergeable(syntax_.queries.at(index)) ? rows : round_columns(rows);
  }

  std::string translate_with_clause(const query& parsed) {
    if (parsed.with.empty()) return "";
    return (parsed.is_recursive ? "WITH RECURSIVE " : "WITH ") +
           join(parsed.with, ", ",
                [&](const common_table& table) {
                  const relation rows = translate_derived_table(table.query, parsed.is_recursive ? &table : nullptr);
                  return fmt::format("{} AS ({})", declare_common_table(table, rows), rows.sql);
                }) +
           ' ';
  }

  std::string declare_common_table(const common_table& table, const relation& rows) {
    relation& declared = common_tables_.emplace_back(table.name, rename_columns(rows, table.columns)).second;
    return declared.sql = fmt::format("w{}", table.query);
  }

  relation translate_set_operation(const query& parsed, const common_table* self) {
    relation left = round_columns(translate_query(parsed.sides.at(0)));
    if (parsed.sides.size() == 1) return {fmt::format("SELECT * FROM ({}) q", left.sql), left.columns};
    if (self != nullptr) declare_common_table(*self, left);
    const relation right = round_columns(translate_query(parsed.sides[1]));
    std::array<std::vector<std::string>, 2> select_lists;
    for (std::size_t i = 0; i < left.columns.size(); ++i) {
      operand_list operands{left.columns[i].second, right.columns.at(i).second};
      for (typed_sql& side : operands) {
        if (side.kind == null) side.sql = "NULL";
      }
      // The non-recursive part alone determines the types of a recursive query.
      if (self != nullptr && operands[0].kind != null) operands[1] = convert_to(operands[1], operands[0].kind);
      const typed_sql type = unify_alternatives(operands);
      for (std::size_t side = 0; side < 2; ++side)
        select_lists.at(side).push_back(fmt::format("{}{} c{}", operands[side].sql, get_uniform_cast(type), i));
      left.columns[i].second = make_output_column(type, i);
    }
    const bool needs_distinct_keys = !parsed.operation.ends_with("union all") && self == nullptr &&
                                     std::ranges::any_of(left.columns, [](const auto& column) {
                                       return column.second.kind != decimal && needs_grouping_key(column.second);
                                     });
    if (needs_distinct_keys && parsed.operation != "union")
      throw untranslatable_error(parsed.operation + " of text whose collation ignores letter case or trailing spaces");
    left.sql =
        fmt::format("SELECT {} FROM ({}) q {} SELECT {} FROM ({}) q", join(select_lists[0], ", "), left.sql,
                    needs_distinct_keys ? "union all" : parsed.operation, join(select_lists[1], ", "), right.sql);
    return needs_distinct_keys ? remove_duplicates(std::move(left)) : left;
  }

  // The index of the select item that a GROUP BY or ORDER BY key refers to, by position or by alias.
  template <class item_list, class projection>
  static std::optional<std::size_t> find_item_index(const expression& key, const item_list& list,
                                                    const projection& get_name) {
    if (const auto position = parse_number<std::size_t>(key.text); position && key.kind == expression::form::number) {
      return *position >= 1 && *position <= list.size() ? std::optional(*position - 1) : std::nullopt;
    }
    if (!key.is_call(".") || key.arguments.size() != 1) return std::nullopt;
    const auto found = std::ranges::find_if(
        list, [&](const auto& item) { return equal_ignoring_case(get_name(item), key.arguments[0].text); });
    return found == list.end() ? std::nullopt : std::optional<std::size_t>(found - list.begin());
  }

  static expression resolve_item_reference(const select_block& block, const expression& key) {
    const auto index = find_item_index(key, block.items, [](const auto& item) { return item.second; });
    return index ? block.items[*index].first : key;
  }

  [[nodiscard]] relation sort_rows(relation rows, const std::vector<sort_key>& order) const {
    if (order.empty()) return rows;
    const translation_scope output_scope = [&](const expression& node) -> std::optional<typed_sql> {
      if (!node.is_call(".")) return std::nullopt;
      const auto index = find_item_index(node, rows.columns, [](const auto& column) { return column.first; });
      if (!index) throw untranslatable_error("ORDER BY a column that is not in the select list");
      return rows.columns[*index].second;
    };
    const std::string keys = join(order, ", ", [&](const sort_key& key) {
      const auto index = find_item_index(key.value, rows.columns, [](const auto& column) { return column.first; });
      return format_order_item(index ? rows.columns[*index].second : translate(key.value, output_scope, server_),
                               key.descending);
    });
    rows.sql = fmt::format("SELECT * FROM ({}) q ORDER BY {}", rows.sql, keys);
    return rows;
  }

  std::string translate_from(const table_reference& table) {
    if (!table.join.empty()) {
      const std::string left = translate_from(table.sides[0]);
      const std::string right = translate_from(table.sides[1]);
      return fmt::format("({} {} {} ON {})", left, table.join, right,
                         table.on ? translate_condition(*table.on) : "true");
    }
    from_item item{.source_alias = table.alias.empty() ? table.name : source_name{"", table.alias},
                   .alias = fmt::format("t{}", ++alias_count_)};
    const auto common_table_match =
        std::ranges::find(common_tables_ | std::views::reverse, table.name.table, &named_relation::first);
    if (table.query) {
      item.table = rename_columns(translate_derived_table(*table.query), table.columns);
      item.table.sql = fmt::format("{}({})", table.is_lateral ? "LATERAL " : "", item.table.sql);
    } else if (table.name.database.empty() && common_table_match.base() != common_tables_.begin()) {
      item.table = common_table_match->second;
    } else {
      item.table = find_relation_({table.name.database.empty() ? database_ : table.name.database, table.name.table});
      if (const auto merged = item.table.merged_query) item.table = {'(' + merged->sql + ')', merged->columns};
    }
    const from_item& stored = select_scopes_.back().from_items.emplace_back(std::move(item));
    return stored.table.sql + ' ' + stored.alias;
  }

  std::string translate_group_by(const select_block& block) {
    if (block.groups.empty()) return "";
    const std::string keys = join(block.groups, ", ", [&](const sort_key& key) {
      const expression node = resolve_item_reference(block, key.value);
      const typed_sql key_value = translate_value(node);
      if (block.has_rollup && (needs_grouping_key(key_value) || !node.is_call(".")))
        throw untranslatable_error(
            "ROLLUP by an expression, or by text whose collation ignores letter case or trailing spaces");
      return *select_scopes_.back().group_keys.insert(build_grouping_key(key_value).sql).first;
    });
    return block.has_rollup ? " GROUP BY ROLLUP (" + keys + ')' : " GROUP BY " + keys;
  }

  relation translate_select(const select_block& block, const std::vector<sort_key>& order) {
    select_scopes_.push_back({.block = &block});
    std::string clauses = block.from ? " FROM " + translate_from(*block.from) : "";
    std::string where = block.where ? translate_condition(*block.where) : "";
    const std::string groups = translate_group_by(block);
    select_scopes_.back().is_after_grouping = !groups.empty() || block.has_aggregates;
    relation rows;
    std::vector<std::string> items;
    for (const auto& [node, name] : block.items) {
      typed_sql item = translate_value(node);
      if (item.kind == boolean && !node.is_call(".")) item = convert_to(item, integer);
      items.push_back(item.sql);
      rows.columns.emplace_back(name, make_output_column(item, rows.columns.size()));
    }
    select_scopes_.back().resolves_item_aliases = true;
    std::string having = block.having ? translate_condition(*block.having) : "";
    if (!select_scopes_.back().is_after_grouping && !having.empty())
      where += (where.empty() ? "" : " AND ") + std::exchange(having, "");
    clauses += (where.empty() ? "" : " WHERE " + where) + groups + (having.empty() ? "" : " HAVING " + having);
    std::size_t index = 0;
    rows.sql = "SELECT " +
               join(items, ", ", [&](const std::string& item) { return fmt::format("{} c{}", item, index++); }) +
               clauses;
    if (block.is_distinct) {
      std::vector<sort_key> positional_keys;
      for (const sort_key& key : order) {
        const auto matching_item =
            std::ranges::find(items, translate_value(resolve_item_reference(block, key.value)).sql);
        positional_keys.push_back(matching_item == items.end()
                                      ? key
                                      : sort_key{{.kind = expression::form::number,
                                                  .text = std::to_string(matching_item - items.begin() + 1)},
                                                 key.descending});
      }
      rows = sort_rows(remove_duplicates(std::move(rows)), positional_keys);
    } else if (!order.empty()) {
      rows.sql += " ORDER BY " + join(order, ", ", [&](const sort_key& key) {
                    return format_order_item(translate_value(resolve_item_reference(block, key.value)), key.descending);
                  });
    }
    select_scopes_.pop_back();
    return rows;
  }

  static std::optional<typed_sql> find_column(const select_scope& scope, const std::vector<expression>& parts) {
    for (const from_item& table : scope.from_items) {
      const bool has_database = parts.size() > 2 && !table.source_alias.database.empty();
      if (parts.size() > 1 && parts[parts.size() - 2].text != table.source_alias.table) continue;
      if (has_database && parts[0].text != table.source_alias.database) continue;
      for (auto [name, column] : table.table.columns) {
        if (!equal_ignoring_case(name, parts.back().text)) continue;
        column.sql = table.alias + '.' + column.sql;
        if (scope.is_after_grouping && !scope.group_keys.contains(column.sql))
          column.sql = "((array_agg(" + column.sql + "))[1])";
        return column;
      }
    }
    return std::nullopt;
  }

  typed_sql translate_column(const expression& node) {
    if (select_scope& scope = select_scopes_.back();
        scope.resolves_item_aliases &&
        find_item_index(node, scope.block->items, [](const auto& item) { return item.second; })) {
      scope.resolves_item_aliases = false;
      const typed_sql item = translate_value(resolve_item_reference(*scope.block, node));
      scope.resolves_item_aliases = true;
      return item;
    }
    for (const select_scope& scope : select_scopes_ | std::views::reverse) {
      if (auto found = find_column(scope, node.arguments)) return *found;
    }
    throw untranslatable_error(fmt::format("column {}, which the target does not have", node.arguments.back().text));
  }

  typed_sql translate_aggregate_call(const aggregate_call& call) {
    select_scope& scope = select_scopes_.back();
    const bool was_after_grouping = std::exchange(scope.is_after_grouping, scope.is_after_grouping && call.window);
    const typed_sql result = translate_aggregate(call, *scope.block, scope_, server_);
    scope.is_after_grouping = was_after_grouping;
    return result;
  }

  // Translates `left IN (query)`, `left > ALL (query)` and the other quantified comparisons.
  typed_sql translate_quantified_comparison(const expression& left, std::string_view operator_name,
                                            std::string_view quantifier, std::size_t query) {
    const relation rows = translate_query(query);
    const std::span<const expression> parts = left.is_call("row") ? std::span(left.arguments) : std::span(&left, 1);
    std::array<std::vector<std::string>, 2> sides;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const auto operands =
          build_comparison_operands(operator_name, translate_value(parts[i]), rows.columns.at(i).second, server_);
      sides[0].push_back(operands[0].sql);
      sides[1].push_back(operands[1].sql);
    }
    return {.sql = fmt::format("(({}) {}{} (SELECT {} FROM ({}) q))", join(sides[0], ", "), operator_name, quantifier,
                               join(sides[1], ", "), rows.sql),
            .kind = boolean};
  }

  std::optional<typed_sql> translate_query_node(const expression& node) {
    if (node.is_call(".")) return translate_column(node);
    if (node.is_call("aggregate")) return translate_aggregate_call(syntax_.aggregates.at(get_node_index(node)));
    if (node.is_call("exists"))
      return typed_sql{.sql = fmt::format("(EXISTS ({}))", translate_query(get_node_index(node)).sql), .kind = boolean};
    if (node.is_call("subquery")) {
      const relation rows = translate_query(get_node_index(node));
      typed_sql result = wrap_operand("$0", rows.columns.at(0).second);
      result.sql = '(' + rows.sql + ')';
      return result;
    }
    if (node.arguments.size() != 2) return std::nullopt;
    const expression& right = node.arguments[1];
    if (node.text == "in" && right.is_call("subquery"))
      return translate_quantified_comparison(node.arguments[0], "IN", "", get_node_index(right));
    const bool is_quantified = (right.is_call("any") || right.is_call("all")) && is_one_of(node.text, "= <> < <= > >=");
    return is_quantified ? std::optional(translate_quantified_comparison(node.arguments[0], node.text, ' ' + right.text,
                                                                         get_node_index(right)))
                         : std::nullopt;
  }

  typed_sql translate_value(const expression& node) { return translate(node, scope_, server_); }
  std::string translate_condition(const expression& node) { return convert_to(translate_value(node), boolean).sql; }

  using named_relation = std::pair<std::string, relation>;

  const view_syntax& syntax_;
  const std::string& database_;
  const dialect& server_;
  const relation_source& find_relation_;
  translation_scope scope_ = [this](const expression& node) { return translate_query_node(node); };
  std::deque<select_scope> select_scopes_;
  std::vector<named_relation> common_tables_;
  std::size_t alias_count_ = 0;
};

}  // namespace

relation translate_view(std::string_view definition, const std::string& database, const dialect& server,
                        const relation_source& find_relation) {
  try {
    const view_syntax syntax = parse_view(definition, server);
    const relation unrounded = rename_columns(
        view_translator(syntax, database, server, find_relation).translate_query(syntax.root), syntax.columns);
    relation rows = round_columns(unrounded);
    if (rows.sql != unrounded.sql && !syntax.is_materialized && is_mergeable(syntax.queries.at(syntax.root)))
      rows.merged_query = std::make_shared<const relation>(unrounded);
    return rows;
  } catch (const syntax_error& error) {
    throw untranslatable_error(fmt::format("unsupported syntax ({})", error.what()));
  } catch (const std::out_of_range&) {
    throw untranslatable_error("column lists of different lengths");
  }
}

}  // namespace penstock
