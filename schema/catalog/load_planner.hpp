#pragma once

#include <span>

#include "schema/catalog/schema_hints.hpp"
#include "schema/catalog/table_planner.hpp"

// Plans what happens to the catalog and to the target's tables before and after a load.
namespace penstock {

// Prepares the target table of `sources`, whose definitions were just accepted. Returns the sources that need a load;
// in a task without a copy phase the others are streaming.
std::vector<object_id> plan_load_start(table_planner& tables, std::span<const object_id> sources);

// Whether a load must read the table from a consistent snapshot, because its changes cannot be replayed idempotently.
bool needs_consistent_snapshot(const route& table, const catalog& tables, bool is_staged);

// A preexisting table may lack the indexes by which changes find their rows. Finalization drops the ones added here.
void plan_lookup_indexes(table_planner& tables, const table_plan& plan);

// After the load's backlog has been drained: its sources are streaming.
void plan_load_completion(table_planner& tables, load_id load, std::span<const object_id> sources);

// Widens columns and changes indexes of tracked tables as `hints` requires.
void apply_schema_hints(table_planner& tables, const schema_hints& hints);

}  // namespace penstock
