#include "sync/destinations/postgres/staging_merge.hpp"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "connectors/postgres/dependent_views.hpp"
#include "connectors/postgres/lock_holders.hpp"
#include "connectors/postgres/merge_statements.hpp"
#include "schema/postgres/ddl_statements.hpp"
#include "sync/destinations/postgres/unique_conflicts.hpp"
#include "sync/runtime/error_group.hpp"
#include "sync/runtime/failpoint.hpp"

namespace penstock {
namespace {

using state::load_step;

bool needs_merge(const table_load& table) { return table.staging_plan && table.record.step != load_step::merged; }

bool has_one_source(const table_plan& plan) { return !plan.is_shared && plan.shard.empty(); }

[[noreturn]] void throw_inexact_reload(const table_plan& plan, std::string_view cause, std::string_view effect) {
  throw user_error({.message = fmt::format("{} has deletes disabled, and cannot be reloaded exactly: {}",
                                           plan.source.name.to_text(), cause),
                    .hint = fmt::format("to accept that {}, run reload for that table", effect)});
}

// Matches the retained rows with the staged ones, so that the merge adds no second version of a row.
void match_retained_rows(postgres::session& target, const table_load& table, const target_table& applied) {
  const table_plan& plan = *table.plan;
  const target_name& staging = table.staging_plan->table.name;
  if (plan.gap.may_lack_rows) {
    throw_inexact_reload(plan, "the source may have deleted rows whose insert could not be replicated",
                         "those rows are missing");
  }
  std::vector<std::string> unfilled_columns = plan.gap.unfilled_columns;
  for (const field_plan& field : plan.fields) {
    if (applied.find_column(field.column.name) == nullptr) unfilled_columns.push_back(field.column.name);
  }
  target.execute(postgres::build_fill_statements(plan, staging, unfilled_columns));
  if (!plan.gap.has_changed_identity && !plan.gap.has_unmatched_updates) return;
  const result_row unmatched = target.query(postgres::build_unmatched_rows_query(plan, staging)).at(0);
  if (!unmatched.get_bool(0) || (!unmatched.get_bool(1) && !plan.gap.has_unmatched_updates)) return;
  throw_inexact_reload(plan,
                       "the values that identify its rows changed without row events, so an old version of a row "
                       "cannot be told from a deleted row",
                       "both versions stay");
}

// Returns the number of foreign rows that were overwritten.
std::uint64_t merge_rows(const task_context& task, apply_session& session, const table_load& table,
                         const target_table& applied) {
  const table_plan& plan = *table.plan;
  postgres::session& target = session.get_target();
  // A table with one source takes its new schema here: without the constraints first, and with them after the merge.
  const bool alters_schema = has_one_source(plan);
  const existing_row_info rows{.fits_new_types = plan.retains_rows || !plan.can_identify_source_rows};
  const target_table transitional = alters_schema ? relax_constraints(applied, plan.table, rows) : applied;
  target.execute(build_alter_statements(applied, transitional, rows));
  if (plan.retains_rows && table.was_streaming) match_retained_rows(target, table, applied);
  std::set<dml_kind> allowed_operations = table.was_streaming ? plan.settings.dml : object_settings().dml;
  if (plan.retains_rows) allowed_operations.erase(dml_kind::remove);
  const bool overwrites = !plan.is_shared || task.spec.definition.existing_rows == existing_rows_policy::keep;
  std::uint64_t conflict_count = 0;
  for (const auto& [sql, changes_foreign_rows] :
       postgres::build_merge_statements(plan, table.staging_plan->table.name, allowed_operations, overwrites)) {
    const std::uint64_t row_count = target.run({{sql}})[0].count;
    if (changes_foreign_rows) conflict_count += row_count;
  }
  if (alters_schema) {
    target.execute(build_alter_statements(transitional, plan.table));
    session.get_store().save_applied_schema(plan.table);
  }
  if (conflict_count > 0) {
    spdlog::warn("{} existing rows of {} conflicted with the source's rows and were overwritten", conflict_count,
                 plan.table.name.to_text());
  }
  return conflict_count;
}

std::uint64_t merge_table(const task_context& task, apply_session& session, const table_load& table) {
  const target_table& model = table.plan->table;
  const target_table applied = session.get_store().read_applied_schema(model.name).value_or(model);
  if (!has_one_source(*table.plan) || applied == model) return merge_rows(task, session, table, applied);
  for (bool has_warned = false; !postgres::try_lock_table(session.get_target(), model.name); has_warned = true) {
    if (!has_warned) {
      spdlog::warn("{} waits for a lock on the target, held by {}", table.plan->source.name.to_text(),
                   postgres::describe_lock_holders(session.get_target(), {model.name}));
    }
    sleep_for(std::chrono::seconds(1), session.get_stop_token());
  }
  std::uint64_t conflict_count = 0;
  postgres::alter_under_views(session.get_target(), applied, model,
                              [&] { conflict_count = merge_rows(task, session, table, applied); });
  return conflict_count;
}

}  // namespace

void throw_duplicate_key(apply_session& session, const load& active_load, const table_plan& plan,
                         const std::vector<std::string>& columns, const std::string& duplicates_query,
                         const postgres::server_error& error) {
  const result_rows duplicates = session.get_target().query(duplicates_query + " LIMIT 1");
  std::vector<std::string> values;
  for (std::size_t i = 0; !duplicates.empty() && i < columns.size(); ++i) values.push_back(duplicates[0][i]);
  if (const auto conflict = diagnose_unique_conflict(session, *active_load.routes, plan, columns, values))
    throw *conflict;
  throw user_error(error.add_context(fmt::format("the rows of {} violate a unique index of {}",
                                                 plan.source.name.to_text(), plan.table.name.to_text())));
}

void analyze_sample(postgres::session& target, const target_table& table) {
  target.defer({"SET LOCAL default_statistics_target = 10"});
  target.defer({fmt::format(
      "ANALYZE {} ({})", table.name.to_sql(),
      join(table.columns, ", ", [](const target_column& column) { return quote_postgres_identifier(column.name); }))});
}

void merge_staging_tables(const task_context& task, apply_session& session, load& active_load) {
  auto unmerged_tables = active_load.tables | std::views::filter(needs_merge);
  if (unmerged_tables.empty()) return;
  postgres::session& target = session.get_target();
  for (const table_load& table : unmerged_tables) analyze_sample(target, table.staging_plan->table);
  target.run({});
  const table_load* current = &unmerged_tables.front();
  try {
    postgres::transaction transaction(target);
    state::lock_lease(target, active_load.lease);
    target.defer({"SET LOCAL work_mem = '64MB'"});
    for (const table_load& table : unmerged_tables) {
      current = &table;
      active_load.conflict_count += merge_table(task, session, table);
      target.defer({"DROP TABLE " + table.staging_plan->table.name.to_sql()});
      state::save_step(target, active_load.lease.load, table.record.object, load_step::merged,
                       table.record.high_watermark);
    }
    failpoint("merge-written");
    transaction.commit();
  } catch (const postgres::server_error& error) {
    const table_plan& plan = *current->plan;
    if (error.is_program_limit_exceeded()) throw index_entry_too_large_error(error.info, plan.table.name);
    if (!error.is_duplicate_key() || !plan.has_key) throw;
    std::vector<std::string> columns;
    for (const std::size_t field : plan.key) columns.push_back(plan.fields[field].column.name);
    throw_duplicate_key(
        session, active_load, plan, columns,
        fmt::format("SELECT {0} FROM {1} JOIN {2} USING ({0})", join(columns, ", ", quote_postgres_identifier),
                    current->staging_plan->table.name.to_sql(), plan.table.name.to_sql()),
        error);
  }
  failpoint("merge-committed");
  for (table_load& table : active_load.tables) {
    if (table.staging_plan) table.record.step = load_step::merged;
  }
}

}  // namespace penstock
