#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schema/model/dialect.hpp"
#include "schema/model/partitioning.hpp"

// Parses partition clauses, given as SQL for the default sql_mode. Unsupported syntax gives partition_method::unknown.
namespace penstock {

struct partition_context {
  const dialect& server;
  // As in ddl_context. Without it, a bound that is not a literal is unknown.
  std::function<std::optional<std::string>(const std::string& sql)> evaluate;
  std::string time_zone;  // of the statement's session; empty if it was not logged
};

// `sql` is a PARTITION BY clause, or empty for a table without one.
table_partitioning parse_partitioning(std::string_view sql, const partition_context& context);

// The partitions, in the previous definition, whose rows a statement deletes.
struct partition_removal {
  bool includes_all = false;
  std::vector<std::string> names;
};

struct partition_change {
  table_partitioning partitioning;
  bool may_change_rows = false;
  std::optional<partition_removal> removal;  // set if it describes the whole effect on the rows
};

// `sql` is the partition or tablespace clause that ends an ALTER TABLE, or empty.
partition_change apply_partition_clause(std::string_view sql, const table_partitioning& before,
                                        const partition_context& context);

}  // namespace penstock
