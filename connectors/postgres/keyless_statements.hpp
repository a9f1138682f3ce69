#pragma once

#include "connectors/postgres/row_statements.hpp"

// Statements for a table without a key. An encoded key holds every field that distinguishes rows, and may match several
// identical rows. Each statement scans the table once, and requires force_index_plans(false).
namespace penstock::postgres {

// Deletes one matching row for each element of `keys`.
statement delete_keyless_rows(const table_plan& plan, encoded_list keys);

// Replaces one matching row for each element of `keys` by the corresponding element of `rows`, and keeps its
// target-only values. Inserts the rows whose keys have no match. The reply counts the matches.
statement move_keyless_rows(const table_plan& plan, encoded_list keys, encoded_list rows);

// Returns a row for each element of `keys`, in order: a group number, which is equal for keys that are identical on the
// target, and the count of matching rows.
statement count_keyless_rows(const table_plan& plan, encoded_list keys);

}  // namespace penstock::postgres
