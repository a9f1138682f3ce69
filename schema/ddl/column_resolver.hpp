#pragma once

#include <string>

#include "schema/ddl/column_parser.hpp"
#include "schema/ddl/table_change.hpp"

// Turns a column as written in a logged statement into the column that the server created. The functions throw
// user_error if the result can only be read from the server.
namespace penstock {

// Applies the table's collation, the statement's sql_mode and character sets, and implicit TIMESTAMP attributes.
source_column resolve_column_definition(const column_definition& definition, const std::string& table_collation,
                                        bool is_first_timestamp, const logged_statement& statement,
                                        const ddl_context& context);

// resolve_collation for a type in `statement`. Outside strict mode, an oversized VARCHAR or VARBINARY becomes the
// smallest TEXT or BLOB type that holds its length.
void resolve_type(column_type& type, const std::string& table_collation, const logged_statement& statement,
                  const dialect& server);

// Sets the default of `column`, whose type is resolved, to the value that the server stored for `clause`.
void resolve_default(source_column& column, const default_clause& clause, const logged_statement& statement,
                     const ddl_context& context);

}  // namespace penstock
