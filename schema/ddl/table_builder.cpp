#include "schema/ddl/table_builder.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/ddl/column_resolver.hpp"
#include "schema/ddl/index_builder.hpp"
#include "schema/ddl/session_settings.hpp"
#include "schema/ddl/statement.hpp"
#include "schema/overloaded.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

// Appends `added` to `constraints`. An unnamed one is named `stem` plus the number after the highest in use, or with
// `fills_gaps` the lowest unused number.
template <class constraint>
void add_with_generated_names(std::vector<constraint>& constraints, std::vector<constraint> added,
                              const std::string& stem, bool fills_gaps) {
  std::uint32_t highest_suffix = 0;
  for (const constraint& item : constraints) {
    if (!item.name.starts_with(stem) || fills_gaps) continue;
    highest_suffix = std::max(highest_suffix, parse_number<std::uint32_t>(item.name.substr(stem.size())).value_or(0));
  }
  for (constraint& item : added) {
    if (item.name.empty()) {
      do {
        item.name = stem + std::to_string(++highest_suffix);
      } while (has_name(constraints, item.name));
    }
    constraints.push_back(std::move(item));
  }
}

// The server logs CREATE TABLE ... SELECT as the output of SHOW CREATE TABLE, which replaces emoji with '?'.
bool may_have_lost_characters(const source_column& column, const logged_statement& statement) {
  return is_show_create_output(statement.sql) && may_hide_supplementary_characters(column);
}

}  // namespace

void added_constraints::add_element(table_element element) {
  std::visit(overloaded{
                 [](const period_definition&) { throw user_error("the statement defines a PERIOD"); },
                 [&](const column_definition& column) {
                   const std::vector<key_part> parts{{.column = column.column.name}};
                   if (column.primary)
                     indexes.push_back({.name = "PRIMARY", .kind = index_kind::primary, .parts = parts});
                   if (column.unique) indexes.push_back({.kind = index_kind::unique, .parts = parts});
                   column_checks.insert(column_checks.end(), column.checks.begin(), column.checks.end());
                   checks.insert(checks.end(), column.checks.begin(), column.checks.end());
                 },
                 [&](source_index& index) { indexes.push_back(std::move(index)); },
                 [&](foreign_key_definition& definition) {
                   source_index index{.name = definition.index_name, .is_implicit = true};
                   for (const std::string& column : definition.key.columns) index.parts.push_back({.column = column});
                   indexes.push_back(std::move(index));
                   foreign_keys.push_back(std::move(definition.key));
                 },
                 [&](check_constraint& check) { checks.push_back(std::move(check)); },
             },
             element);
}

void add_constraints(source_table& table, added_constraints added, const logged_statement& statement,
                     const ddl_context& context) {
  constexpr std::uint32_t first_version_with_checks = 80016;
  const dialect& server = context.server;
  for (const source_index& index : added.indexes) {
    for (const key_part& part : index.parts) require_mode_independent_syntax(part.expression, statement, server);
  }
  add_indexes(table, std::move(added.indexes), context);

  // Other engines keep only the index of a foreign key.
  if (table.supports_snapshots()) {
    for (foreign_key& key : added.foreign_keys) {
      for (std::string& column : key.columns) column = table.column(column).name;
    }
    add_with_generated_names(table.foreign_keys, std::move(added.foreign_keys), table.name.table + "_ibfk_", false);
  }

  if (server.version < first_version_with_checks) return;
  for (const check_constraint& check : added.checks)
    require_mode_independent_syntax(check.expression, statement, server);
  if (server.is_mariadb) {
    // A check inside a column stays part of that column, without a name.
    for (const check_constraint& check : added.column_checks) {
      added.checks.erase(std::ranges::find(added.checks, check));
      table.checks.push_back(check);
    }
  }
  add_with_generated_names(table.checks, std::move(added.checks),
                           server.is_mariadb ? "CONSTRAINT_" : table.name.table + "_chk_", server.is_mariadb);
}

void apply_table_options(source_table& table, const table_options& options, const logged_statement& statement,
                         const dialect& server) {
  if (options.engine && !has_mode(statement, mode_flag::no_engine_substitution, server)) {
    const bool is_built_in =
        is_one_of(*options.engine, "innodb myisam memory csv") || (server.is_mariadb && options.engine == "aria");
    if (!is_built_in) throw user_error(fmt::format("the server may have substituted engine {}", *options.engine));
  }
  table.engine = options.engine.value_or(table.engine);
  table.comment = options.comment.value_or(table.comment);
  table.collation = options.get_collation(table.collation, server);
  if (table.collation.empty()) throw user_error("the table inherits a collation that the binlog does not record");
}

source_table apply_create_table(const logged_statement& statement, const source_name& name,
                                const std::string& database_collation, const ddl_context& context) {
  token_stream tokens = tokenize_statement(statement, context.server);
  while (!tokens.accept("(")) tokens.next();
  std::vector<column_definition> columns;
  added_constraints constraints;
  do {
    table_element element = parse_table_element(tokens, name.database);
    if (const auto* column = std::get_if<column_definition>(&element)) columns.push_back(*column);
    constraints.add_element(std::move(element));
  } while (tokens.accept(","));
  tokens.expect(")");
  table_options options;
  while (parse_table_option(tokens, options) || tokens.accept(",")) {
  }
  const std::size_t partitioning_start = tokens.get_cursor();
  if (tokens.accept("partition by")) {
    while (!tokens.at_end() && !tokens.peek().is_any("select as")) tokens.skip();
  }
  const std::string partition_clause = tokens.get_sql_since(partitioning_start);
  tokens.accept("start transaction");
  tokens.accept(";");
  if (!tokens.at_end() || options.system_versioned) tokens.throw_expected("the end");

  source_table table{.name = name, .engine = "innodb", .collation = database_collation};
  apply_table_options(table, options, statement, context.server);
  table.partitioning = parse_partitioning(partition_clause, {context.server, context.evaluate, statement.time_zone});
  for (const column_definition& column : columns) {
    const bool is_first =
        std::ranges::none_of(table.columns, [](auto& previous) { return previous.type.kind == type_kind::timestamp; });
    table.columns.push_back(resolve_column_definition(column, table.collation, is_first, statement, context));
    if (may_have_lost_characters(table.columns.back(), statement))
      throw user_error(
          fmt::format("the statement may have '?' in place of characters in column {}", column.column.name));
  }
  add_constraints(table, std::move(constraints), statement, context);
  return table;
}

source_table copy_table_definition(const source_table& original, const source_name& name) {
  source_table table = original;
  table.name = name;
  table.foreign_keys.clear();
  int suffix = 0;
  for (check_constraint& check : table.checks) {
    if (!check.name.empty() && !check.name.starts_with("CONSTRAINT_"))
      check.name = fmt::format("{}_chk_{}", name.table, ++suffix);
  }
  return table;
}

void rename_table(source_table& table, const source_name& name, const dialect& server) {
  const auto rename_constraint = [&](std::string& constraint, const std::string& suffix) {
    if (constraint.starts_with(table.name.table + suffix)) constraint.replace(0, table.name.table.size(), name.table);
  };
  for (foreign_key& key : table.foreign_keys) rename_constraint(key.name, "_ibfk_");
  if (!server.is_mariadb) {
    for (check_constraint& check : table.checks) rename_constraint(check.name, "_chk_");
  }
  table.name = name;
}

}  // namespace penstock
