#include "schema/ddl/alter_parser.hpp"

#include <algorithm>

#include "schema/ddl/statement.hpp"
#include "schema/overloaded.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

class alter_parser {
 public:
  alter_parser(token_stream& tokens, const source_table& table) : tokens_(tokens), table_(table) {}

  alter_clauses parse_statement() {
    if (tokens_.accept("create")) {
      parse_create_index();
    } else if (tokens_.accept("drop")) {
      parse_drop();
      tokens_.expect("on");
      tokens_.read_table_name("");
    } else {
      tokens_.expect("alter");
      result_.ignores_errors = tokens_.peek().is("ignore") || tokens_.peek(1).is("ignore");
      while (!tokens_.accept("table")) tokens_.next();
      tokens_.accept("if exists");
      tokens_.read_table_name("");
    }
    skip_lock_wait(tokens_);
    while (!tokens_.at_end()) {
      if (!tokens_.accept_any(", ;")) parse_clause();
    }
    return std::move(result_);
  }

 private:
  void parse_create_index() {
    const bool replaces = tokens_.accept("or replace");
    source_index index{.kind = parse_index_kind(tokens_)};
    tokens_.expect("index");
    const bool is_conditional = tokens_.accept("if not exists");
    index.name = tokens_.read_name();
    while (!tokens_.accept("on")) tokens_.next();
    tokens_.read_table_name("");
    parse_key_parts(tokens_, index);
    const bool exists = has_name(table_.indexes, index.name);
    if (replaces && exists) result_.dropped_indexes.push_back(index.name);
    if (!is_conditional || !exists) result_.added.indexes.push_back(std::move(index));
  }

  void parse_clause() {
    if (parse_partition_clause()) return;
    if (tokens_.accept("add")) {
      parse_add();
    } else if (tokens_.accept("drop")) {
      parse_drop();
    } else if (tokens_.peek().is_any("change modify")) {
      parse_change();
    } else if (tokens_.accept("alter")) {
      parse_alter();
    } else if (tokens_.accept("rename")) {
      parse_rename();
    } else if (tokens_.accept("convert to")) {
      parse_table_option(tokens_, result_.conversion);
      if (tokens_.peek_sequence("collate")) parse_table_option(tokens_, result_.conversion);
    } else if (tokens_.accept_any("algorithm lock")) {
      tokens_.accept("=");
      tokens_.next();
    } else if (tokens_.accept("order by")) {
      while (!tokens_.at_end() && !tokens_.peek_sequence("partition by") &&
             !tokens_.peek_sequence("remove partitioning"))
        tokens_.skip();
    } else if (tokens_.accept_any("enable disable with without")) {
      if (!tokens_.accept_any("keys validation")) tokens_.throw_expected("KEYS or VALIDATION");
    } else if (!tokens_.accept("force") && !parse_table_option(tokens_, result_.options)) {
      tokens_.throw_expected("a supported ALTER TABLE clause");
    }
  }

  // Consumes a partition or tablespace clause, which ends the statement and changes no column or index.
  bool parse_partition_clause() {
    const bool is_partition_clause = tokens_.peek_sequence("partition by") ||
                                     (tokens_.peek(1).is("partition") && !tokens_.peek().is("force")) ||
                                     (tokens_.peek().is_any("remove upgrade") && tokens_.peek(1).is("partitioning")) ||
                                     (tokens_.peek().is_any("discard import") && tokens_.peek(1).is("tablespace"));
    if (!is_partition_clause) return false;
    const std::size_t start = tokens_.get_cursor();
    while (!tokens_.at_end()) tokens_.next();
    result_.partition_clause = tokens_.get_sql_since(start);
    return true;
  }

  void parse_column_position(column_clause& column) {
    column.first = tokens_.accept("first");
    if (tokens_.accept("after")) column.after = tokens_.read_name();
  }

  void parse_added_element(bool is_conditional) {
    // For a constraint, IF NOT EXISTS follows its keywords, at the latest in CONSTRAINT name UNIQUE KEY.
    if (tokens_.peek().is_any("constraint primary unique foreign fulltext spatial vector key index")) {
      for (std::size_t i = 1; i <= 4 && !tokens_.peek(i).is_any("( ,"); ++i)
        is_conditional = is_conditional || tokens_.peek(i).is("if");
    }
    table_element element = parse_table_element(tokens_, table_.name.database);
    auto* definition = std::get_if<column_definition>(&element);
    column_clause column;
    parse_column_position(column);
    const bool exists =
        std::visit(overloaded{
                       [](const period_definition&) { return false; },
                       [&](const column_definition& added) {
                         return has_name(table_.columns, added.column.name) &&
                                !contains_name(result_.dropped_columns, added.column.name);
                       },
                       [&](const source_index& index) {
                         const std::string& name = index.name.empty() ? index.parts[0].column : index.name;
                         return has_name(table_.indexes, name) && !contains_name(result_.dropped_indexes, name);
                       },
                       [&](const foreign_key_definition& added) {
                         return has_name(table_.foreign_keys, added.key.name) &&
                                !contains_name(result_.dropped_foreign_keys, added.key.name);
                       },
                       [&](const check_constraint& check) { return has_name(table_.checks, check.name); },
                   },
                   element);
    if (is_conditional && exists) return;
    if (definition != nullptr) {
      column.definition = *definition;
      column.new_name = definition->column.name;
      result_.columns.push_back(std::move(column));
    }
    result_.added.add_element(std::move(element));
  }

  void parse_add() {
    tokens_.accept("column");
    const bool is_conditional = tokens_.accept("if not exists");
    const bool is_list = tokens_.accept("(");
    do {
      parse_added_element(is_conditional);
    } while (is_list && tokens_.accept(","));
    if (is_list) tokens_.expect(")");
  }

  template <class range>
  bool drop_if_present(const range& items, const std::string& name, std::vector<std::string>& dropped) {
    if (!has_name(items, name)) return false;
    dropped.push_back(name);
    return true;
  }

  void parse_drop() {
    if (tokens_.accept("primary key")) {
      result_.dropped_indexes.emplace_back("PRIMARY");
      return;
    }
    const bool is_index = tokens_.accept_any("index key");
    const bool is_foreign = !is_index && tokens_.accept("foreign key");
    const bool is_constraint = !is_index && !is_foreign && tokens_.accept_any("constraint check");
    tokens_.accept("column");
    const bool is_conditional = tokens_.accept("if exists");
    const std::string name = tokens_.read_name();
    tokens_.accept_any("restrict cascade");
    bool found = is_constraint && drop_if_present(table_.checks, name, result_.dropped_checks);
    if (!found && (is_foreign || is_constraint))
      found = drop_if_present(table_.foreign_keys, name, result_.dropped_foreign_keys);
    if (!found && (is_index || is_constraint)) found = drop_if_present(table_.indexes, name, result_.dropped_indexes);
    if (!is_index && !is_foreign && !is_constraint)
      found = drop_if_present(table_.columns, name, result_.dropped_columns);
    if (!found && !is_conditional && (!is_foreign || table_.supports_snapshots()))
      tokens_.throw_expected("the name of an existing column, index or constraint");
  }

  void parse_change() {
    const bool renames = tokens_.next().is("change");
    tokens_.accept("column");
    const bool is_conditional = tokens_.accept("if exists");
    column_clause column{.old_name = renames ? tokens_.read_name() : tokens_.peek().text,
                         .definition = parse_column(tokens_)};
    column.new_name = column.definition->column.name;
    parse_column_position(column);
    if (is_conditional && !table_.find_column(column.old_name)) return;
    result_.added.add_element(*column.definition);
    result_.columns.push_back(std::move(column));
  }

  void parse_alter() {
    if (tokens_.accept_any("index key")) {
      tokens_.accept("if exists");
      tokens_.read_name();
      while (!tokens_.accept_any("visible invisible ignored")) tokens_.next();
    } else if (tokens_.accept_any("check constraint")) {
      std::string name = tokens_.read_name();
      result_.enforced_checks.emplace_back(std::move(name), !tokens_.accept("not"));
      tokens_.expect("enforced");
    } else {
      tokens_.accept("column");
      const bool is_conditional = tokens_.accept("if exists");
      const std::string name = tokens_.read_name();
      if (tokens_.accept("set visible") || tokens_.accept("set invisible")) return;
      default_clause default_value;
      if (!tokens_.accept("drop default")) {
        tokens_.expect("set default");
        // Here, unlike in a column definition, MySQL stores a literal in parentheses as a plain default.
        const bool is_enclosed_literal = !tokens_.get_server().is_mariadb && tokens_.peek_sequence("(") &&
                                         (!tokens_.peek(1).is_name() || tokens_.peek(1).is_any("null true false")) &&
                                         tokens_.peek(2).is(")");
        if (is_enclosed_literal) tokens_.next();
        default_value = parse_default(tokens_);
        if (is_enclosed_literal) tokens_.expect(")");
      }
      if (!is_conditional || table_.find_column(name)) result_.defaults.emplace_back(name, default_value);
    }
  }

  void parse_rename() {
    if (!tokens_.peek().is_any("column index key")) {
      tokens_.accept_any("to as =");
      tokens_.read_table_name("");
      return;
    }
    const bool is_column = tokens_.next().is("column");
    const bool is_conditional = tokens_.accept("if exists");
    const std::string from = tokens_.read_name();
    tokens_.expect("to");
    const std::string to = tokens_.read_name();
    if (is_conditional && !(is_column ? has_name(table_.columns, from) : has_name(table_.indexes, from))) return;
    if (is_column) {
      result_.columns.push_back({.old_name = from, .new_name = to});
    } else {
      result_.renamed_indexes.emplace_back(from, to);
    }
  }

  token_stream& tokens_;
  const source_table& table_;
  alter_clauses result_;
};

}  // namespace

alter_clauses parse_alter(const logged_statement& statement, const source_table& table, const dialect& server) {
  token_stream tokens = tokenize_statement(statement, server);
  return alter_parser(tokens, table).parse_statement();
}

}  // namespace penstock
