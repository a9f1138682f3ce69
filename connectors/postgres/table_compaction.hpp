#pragma once

#include <string>
#include <vector>

#include "connectors/postgres/session.hpp"
#include "schema/postgres/ddl_statements.hpp"

// PostgreSQL never reuses the number of a dropped column, and a table has only 1600. Only a new table gets them back.
namespace penstock::postgres {

// Includes dropped columns. Zero if the table does not exist.
std::size_t count_attributes(session& target, const target_name& table);

// The privileges on a table or view and on its columns, as GRANT statements.
std::vector<std::string> list_grants(session& target, const target_name& relation);
// The statements that give `to` the grants of the relation with the quoted name `from`.
std::vector<std::string> copy_grants(session& target, const std::string& from, const target_name& to);

// Statements that replace the table by a copy with the same rows, indexes, constraints, triggers, owner and privileges.
// Locks the table. Throws user_error if it has properties that the copy would lose.
statements build_compaction_statements(session& target, const target_table& table);

}  // namespace penstock::postgres
