#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schema/sql/expression.hpp"

// The SELECT of a view, as the server stores it: with an alias for every column, and parentheses around every join.
//
// Inside its expressions, a column is a call named "." whose arguments are its qualifiers and its name. A call named
// "subquery", "exists", "any", "all" or "aggregate" has one argument: an index into a list of `view_syntax`.
namespace penstock {

struct sort_key {
  expression value;
  bool descending = false;
};

struct window_clause {
  std::string base;  // the named window that this one extends
  std::vector<expression> partition;
  std::vector<sort_key> order;
  std::string frame;
};

// A call of an aggregate or a window function.
struct aggregate_call {
  std::string name;
  bool is_distinct = false;
  std::vector<expression> arguments;
  std::vector<sort_key> order;
  std::string separator = ",";
  std::optional<window_clause> window;
};

struct table_reference {
  source_name name;  // without a database, it may be a common table expression
  std::optional<std::size_t> query;
  std::string alias;
  std::vector<std::string> columns;
  bool is_lateral = false;
  std::string join;  // "JOIN", "LEFT JOIN" or "RIGHT JOIN", of the two `sides`
  std::vector<table_reference> sides;
  std::optional<expression> on;
};

struct select_block {
  bool is_distinct = false;
  std::vector<std::pair<expression, std::string>> items;
  std::optional<table_reference> from;
  std::optional<expression> where;
  std::vector<sort_key> groups;
  bool has_rollup = false;
  bool has_aggregates = false;
  bool has_window_functions = false;
  std::optional<expression> having;
  std::map<std::string, window_clause> windows;
};

struct common_table {
  std::string name;
  std::vector<std::string> columns;
  std::size_t query = 0;
};

// A SELECT block, a set operation over two `sides`, or one parenthesized side.
struct query {
  std::vector<common_table> with;
  bool is_recursive = false;
  std::optional<select_block> block;
  std::string operation;  // "UNION", "UNION ALL", "EXCEPT" and so on
  std::vector<std::size_t> sides;
  std::vector<sort_key> order;
  std::string limit;  // a LIMIT clause in PostgreSQL syntax, or empty
};

struct view_syntax {
  std::vector<std::string> columns;  // the explicit column list, or empty
  bool is_materialized = false;      // ALGORITHM=TEMPTABLE
  std::size_t root = 0;
  std::deque<query> queries;
  std::deque<aggregate_call> aggregates;
};

// Parses the output of SHOW CREATE VIEW. Throws syntax_error.
view_syntax parse_view(std::string_view definition, const dialect& server);

}  // namespace penstock
