#pragma once

#include <string>
#include <vector>

#include "sync/load/load.hpp"
#include "sync/runtime/apply_session.hpp"

namespace penstock {

// Makes each reloaded table equal to its staging table, in one transaction that rewrites only the rows that differ.
// Does nothing for tables that are merged already.
void merge_staging_tables(const task_context& task, apply_session& session, load& active_load);

// Runs ANALYZE on a small sample. With its columns listed, the table stays due for autovacuum's full ANALYZE.
void analyze_sample(postgres::session& target, const target_table& table);

// Throws user_error for a unique violation during a load. `duplicates_query` selects duplicate values of `columns`.
[[noreturn]] void throw_duplicate_key(apply_session& session, const load& active_load, const table_plan& plan,
                                      const std::vector<std::string>& columns, const std::string& duplicates_query,
                                      const postgres::server_error& error);

}  // namespace penstock
