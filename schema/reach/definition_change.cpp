#include "schema/reach/definition_change.hpp"

#include "schema/overloaded.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

using kind = definition_change::kind;
using change_list = std::vector<definition_change>;

bool has_keyword(token_stream& tokens, std::string_view keywords) {
  while (!tokens.at_end()) {
    if (tokens.next().is_any(keywords)) return true;
  }
  return false;
}

// For the DDL of triggers, routines and views, which classify_statement does not parse.
change_list list_program_changes(token_stream& tokens, const std::string& database) {
  const bool is_alter = tokens.peek().is("alter");
  const bool is_new = tokens.peek().is("create") && !tokens.peek(1).is("or");
  if (!tokens.accept_any("create alter drop") || tokens.peek().is("temporary")) return {};
  tokens.accept("or replace");
  if (tokens.peek().is_any("algorithm definer sql aggregate")) {
    while (!tokens.peek().is_any("view procedure function trigger event package") || tokens.peek(1).is("@"))
      tokens.skip();
  }
  if (tokens.accept("json")) tokens.accept("relational");
  tokens.accept("duality");
  const token& type = tokens.next();
  // ALTER cannot change the body of a routine.
  if (!type.is_any("view procedure function trigger package") || (is_alter && !type.is("view"))) return {};
  if (type.is("package")) tokens.accept("body");
  tokens.accept("if exists");
  const bool may_exist = tokens.accept("if not exists");
  change_list changes;
  do {
    source_name name = tokens.read_table_name(database);
    if (type.is("trigger")) {
      // Its database is that of its table.
      const std::string trigger = name.table;
      if (!tokens.at_end() && has_keyword(tokens, "on"))
        name = {tokens.read_table_name(name.database).database, trigger};
      if (!is_new) changes.push_back({kind::dropped_trigger, name});
      if (!tokens.at_end()) changes.push_back({kind::created_trigger, {name.database, may_exist ? "" : trigger}});
    } else if (type.is("view")) {
      changes.push_back({is_new ? kind::created : kind::dropped_view, name});
    } else {
      changes.push_back({is_new ? kind::created : kind::dropped_routine, {name.database, to_lower(name.table)}});
    }
  } while (type.is("view") && tokens.accept(","));
  return changes;
}

change_list list_changes(token_stream& tokens, const source_statement& text, const ddl_statement& statement) {
  change_list changes;
  std::visit(overloaded{
                 [&](const ddl::create_table& create) {
                   if (create.replaces) changes.push_back({kind::dropped_table, create.name});
                   const bool is_plain = !create.if_not_exists && !create.like && !has_keyword(tokens, "union");
                   changes.push_back({is_plain && text.is_exact ? kind::created_table : kind::created, create.name});
                 },
                 [&](const ddl::alter_table& alter) {
                   if (has_keyword(tokens, "engine union")) changes.push_back({kind::changed_engine, alter.name});
                   if (alter.new_name) changes.push_back({kind::renamed_table, alter.name, *alter.new_name});
                   // CONVERT TABLE ... TO PARTITION drops that table.
                   if (alter.partner) changes.push_back({kind::dropped_table, *alter.partner});
                 },
                 [&](const ddl::drop_tables& drop) {
                   for (const source_name& name : drop.names) changes.push_back({kind::dropped_table, name});
                 },
                 [&](const ddl::rename_tables& rename) {
                   for (const auto& [from, to] : rename.pairs) changes.push_back({kind::renamed_table, from, to});
                 },
                 [&](const ddl::define_database& database) {
                   if (database.replaces) changes.push_back({kind::dropped_database, {database.name, ""}});
                 },
                 [&](const ddl::drop_database& drop) { changes.push_back({kind::dropped_database, {drop.name, ""}}); },
                 [&](const ddl::statement_format_write&) {
                   if (tokens.peek().is_any("create alter drop rename")) changes.push_back({kind::unknown});
                 },
                 [&](const auto&) {
                   if (!tokens.at_end()) changes = list_program_changes(tokens, text.logged.database);
                 },
             },
             statement);
  return changes;
}

}  // namespace

change_list list_definition_changes(const source_statement& text, const ddl_statement& statement) {
  change_list changes;
  try {
    token_stream tokens = tokenize_statement(text.logged, text.sql_dialect);
    changes = list_changes(tokens, text, statement);
  } catch (const syntax_error&) {
    return {{kind::unknown}};
  }
  for (definition_change& change : changes) {
    // A rename that failed part way may or may not have taken effect.
    if (change.what == kind::renamed_table && !text.is_exact) change.what = kind::unknown;
    change.name = text.sql_dialect.normalize_name(change.name);
    change.new_name = text.sql_dialect.normalize_name(change.new_name);
  }
  return changes;
}

}  // namespace penstock
