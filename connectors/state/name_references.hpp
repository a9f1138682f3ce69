#pragma once

#include "connectors/postgres/session.hpp"
#include "schema/model/target_table.hpp"

// On MySQL, views and grants refer to a table by name; on PostgreSQL they follow a renamed table. These functions move
// the user's views, grants, row security and indexes to the table that takes a renamed table's name, as after
// RENAME TABLE t TO t_bak, t_new TO t. Both require an open transaction.
namespace penstock::state {

// Call before `table` is renamed. Its own indexes are not recorded.
void record_name_references(postgres::session& target, const target_table& table);

// Call when a table named `name` has its rows. Throws user_error if a view or an index does not fit it.
void restore_name_references(postgres::session& target, const target_name& name);

}  // namespace penstock::state
