#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connectors/postgres/field_arrays.hpp"
#include "connectors/postgres/row_statements.hpp"
#include "schema/plan/routing_table.hpp"

namespace penstock::postgres {

// One referential action on a child table. `keys` are encoded values of the foreign key columns. Only cascade_update
// has a `replacement`, and then exactly one key. These statements require force_index_plans(true).
struct cascade_step {
  const table_plan& child;
  const cascade_link& link;
  change_kind action;
  encoded_list keys;
  std::string_view replacement;
};

field_list get_fields(const table_plan& plan, const std::vector<std::size_t>& columns);

// Deletes the rows whose key the update is about to assign to another row.
statement delete_cascade_conflicts(const cascade_step& step);
statement apply_cascade(const cascade_step& step);

// Must precede apply_cascade. For each row that `step` changes, the cursor returns the values that `next_link`
// references, followed for an update by their new values. They have the types of the fields of `grandchild`.
statement declare_cascade_cursor(const cascade_step& step, const cascade_link& next_link, const table_plan& grandchild,
                                 const std::string& cursor);

// Whether MySQL compares the field by collation, so that a child value may differ in bytes from its parent key.
bool is_collated(const field_plan* field);
bool has_text_key(const table_plan& child, const cascade_link& link);
// The index for find_collation_equal_values. The statement is idempotent.
std::string get_collation_lookup_index_name(const table_plan& child, const cascade_link& link);
std::string create_collation_lookup_index(const table_plan& child, const cascade_link& link);
// Declares a cursor over the child values that differ from every key, but may equal one under the source's collation.
statement find_collation_equal_values(const cascade_step& step, const std::string& cursor);

statement build_fetch(const std::string& cursor, std::size_t row_count);

}  // namespace penstock::postgres
