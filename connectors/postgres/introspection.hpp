#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "connectors/postgres/session.hpp"
#include "schema/catalog/catalog.hpp"
#include "schema/postgres/ddl_statements.hpp"

namespace penstock::postgres {

// Creates the endpoint's database if it is missing.
std::unique_ptr<session> connect_or_create(const endpoint& server, const std::stop_token& stop);
// Connects to the endpoint's database or, if that does not exist, to postgres or template1.
std::unique_ptr<session> connect_to_any_database(const endpoint& server, const std::stop_token& stop);

// The databases that the user may connect to, without templates.
std::vector<std::string> list_connectable_databases(session& target);

target_features read_features(session& target);
// The relation and type names in `schema`, each with whether it is a table. Returns nullopt if there is no such schema.
std::optional<std::map<std::string, bool>> read_relation_names(session& target, const std::string& schema);
target_table read_table(session& target, const target_name& name);
// Returns 0 if there is no such relation.
std::uint32_t read_table_oid(session& target, const target_name& name);
bool is_owned(session& target, const target_name& name);

// `condition` is an SQL expression, or empty for any row.
bool has_rows(session& target, const target_name& name, const std::string& condition);

// The foreign keys that the table has or is referenced by, and its enabled triggers.
std::vector<suspended_constraint> list_constraints_and_triggers(session& target, const target_name& name);
// Whether it is a foreign key that was valid when it was dropped.
bool is_validated_foreign_key(const suspended_constraint& constraint);
std::string build_suspend_statement(const suspended_constraint& constraint);
// A foreign key is restored as NOT VALID.
std::string build_restore_statement(const suspended_constraint& constraint);

}  // namespace penstock::postgres
