#pragma once

#include <optional>

#include "schema/ddl/table_change.hpp"

// The effect of ALTER TABLE on the values of existing rows.
namespace penstock {

// Whether changing column `before` to `after` is certain to leave every value unchanged.
bool preserves_values(const source_column& before, const source_column& after, const logged_statement& statement,
                      const ddl_context& context);

// Whether two expressions differ at most in spelling, as a statement's does from that of SHOW CREATE TABLE.
bool is_same_expression(const std::string& left, const std::string& right, const dialect& server);

// Whether an ALTER TABLE that turns `before` into `after`, a column of `table`, may recompute `after` or a generated
// column that reads it with a different result.
bool may_change_generated_values(const source_column& before, const source_column& after, const source_table& table,
                                 const logged_statement& statement, const dialect& server);

// The value that existing rows get in column `added`. Empty if it varies by row or cannot be determined.
std::optional<constant_value> get_backfill_value(const source_column& added, const logged_statement& statement,
                                                 const ddl_context& context);

}  // namespace penstock
