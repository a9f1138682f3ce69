#pragma once

#include "schema/catalog/table_planner.hpp"
#include "schema/ddl/table_change.hpp"

// The cases in which an ALTER TABLE needs neither a reload nor the restart of a load.
namespace penstock {

// Whether the source table has no rows at the replication position, as shown by its target table.
bool is_known_empty(const table_planner& tables, const source_table_entry& entry);

// Whether `change` leaves the rows that `entry` replicates, and their conversion, as they are. It may change comments,
// defaults and partitioning.
bool changes_only_metadata(const table_planner& tables, const source_table_entry& entry, const table_change& change);

// Plans the deletion of the rows of `removal`, which names partitions of the tracked definition of `entry`. Returns
// false if the table must be reloaded instead.
bool plan_partition_removal(table_planner& tables, const source_table_entry& entry, const partition_removal& removal);

}  // namespace penstock
