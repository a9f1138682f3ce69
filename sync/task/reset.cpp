#include "sync/task/reset.hpp"

#include <spdlog/spdlog.h>

#include "connectors/postgres/introspection.hpp"
#include "connectors/state/deferral_store.hpp"
#include "connectors/state/load_store.hpp"
#include "connectors/state/migrations.hpp"
#include "connectors/state/stored_format.hpp"
#include "schema/catalog/deferral_planner.hpp"
#include "schema/postgres/post_data.hpp"
#include "sync/destinations/postgres/suspended_constraints.hpp"
#include "sync/task/change_risks.hpp"
#include "sync/task/finalization.hpp"
#include "sync/task/task_lifecycle.hpp"

namespace penstock {
namespace {

constexpr std::size_t tables_per_transaction = 100;

std::vector<optional_step> build_validation_steps(const catalog& tables) {
  std::vector<optional_step> steps;
  for (const auto& [id, table] : tables.tables) {
    for (const suspended_constraint& constraint : table.suspended_constraints) {
      if (constraint.is_trigger || constraint.definition.ends_with("NOT VALID")) continue;
      steps.push_back({{fmt::format("ALTER TABLE IF EXISTS {} VALIDATE CONSTRAINT {}", constraint.table,
                                    quote_postgres_identifier(constraint.name))},
                       constraint.name + " of " + constraint.table});
    }
  }
  return steps;
}

void drop_views(postgres::session& target, const pipeline_record& record) {
  std::vector<std::string> names;
  for (const view_record& view : record.views) {
    if (!view.sql.empty()) names.push_back(view.target.to_sql());
  }
  if (!names.empty()) target.defer({"DROP VIEW IF EXISTS " + join(names, ", ")});
}

// Tables with foreign keys between them must be dropped in one transaction, which could exceed
// max_locks_per_transaction.
void drop_mutual_foreign_keys(postgres::session& target, const std::vector<const target_table_entry*>& tables) {
  std::vector<std::string> names;
  names.reserve(tables.size());
  for (const target_table_entry* table : tables) names.push_back(table->model.name.to_sql());
  for (const result_row& row : target.query(
           "WITH dropped AS (SELECT to_regclass(name) id FROM json_array_elements_text($1) name) "
           "SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) FROM pg_constraint "
           "WHERE contype = 'f' AND conrelid IN (TABLE dropped) AND confrelid IN (TABLE dropped)",
           {state::to_json(names)})) {
    target.query(row[0]);
  }
}

std::size_t drop_objects(task_connections& connections, postgres::session& target,
                         const state::stored_pipeline& stored) {
  state::pipeline_store store(target, connections.spec.name);
  const task_definition& definition = stored.record.definition;
  std::vector<const target_table_entry*> dropped_tables;
  for (const auto& [id, table] : stored.tables.tables) {
    if (!table.is_created || table.is_preexisting) continue;
    if (const deferral* deferred = find_deferral(stored.record, table.model.name);
        deferred != nullptr && state::has_deferred_operations(target, deferred->load)) {
      spdlog::warn("{} is not dropped: it has DDL that was never applied, so it may have another name",
                   table.model.name.to_text());
      continue;
    }
    if (table.last_source && table.last_source->oid != postgres::read_table_oid(target, table.model.name)) continue;
    if (definition.shard_prefix.empty() || !store.find_shared_table(table.model.name)) {
      dropped_tables.push_back(&table);
      continue;
    }
    target.defer({fmt::format("DELETE FROM {} WHERE starts_with({}, $1)", table.model.name.to_sql(),
                              quote_postgres_identifier(definition.shard_column)),
                  {definition.shard_prefix + ':'}});
  }
  if (dropped_tables.size() > tables_per_transaction) drop_mutual_foreign_keys(target, dropped_tables);
  target.begin();
  drop_views(target, stored.record);
  for (const auto& batch : dropped_tables | std::views::chunk(tables_per_transaction)) {
    if (batch.front() != dropped_tables.front()) {
      target.commit();
      target.begin();
    }
    // No CASCADE: a user's object that depends on these tables must cause an error instead of being dropped.
    target.defer({"DROP TABLE IF EXISTS " +
                  join(batch, ", ", [](const target_table_entry* table) { return table->model.name.to_sql(); })});
    target.defer({"DROP FUNCTION IF EXISTS " + join(batch, ", ", [](const target_table_entry* table) {
                    return get_trigger_function_name(table->model.name).to_sql() + "()";
                  })});
  }
  for (const std::string& schema : stored.record.created_schemas) {
    const bool is_used = !target
                              .query(
                                  "SELECT FROM pg_depend JOIN pg_namespace n ON refclassid = n.tableoid AND refobjid = "
                                  "n.oid WHERE nspname = $1 LIMIT 1",
                                  {schema})
                              .empty();
    if (!is_used) target.defer({"DROP SCHEMA IF EXISTS " + quote_postgres_identifier(schema)});
  }
  return dropped_tables.size();
}

}  // namespace

void require_no_protected_tables(task_connections& connections) {
  const state::task_record record = connections.read_task_record();
  std::vector<std::string> messages;
  for (const std::string& database : record.databases) {
    const auto stored = connections.load_pipeline(database);
    if (!stored) continue;
    std::set<target_name> names;
    for (const auto& [id, table] : stored->tables.tables) {
      if (!table.is_preexisting) names.insert(table.model.name);
    }
    for (const state::protected_table& table : state::find_protected_tables(*connections.connect(database), names))
      messages.push_back(database + '.' + table.to_text());
  }
  if (lifecycle::is_cut_over(record) && !record.has_protected_tables)
    messages = {fmt::format("task {} was cut over", connections.spec.name)};
  if (messages.empty()) return;
  throw confirmation_required_error(
      {.message = summarize_messages(messages),
       .hint = "omit --drop to keep the application's tables, or pass --yes to drop them"});
}

std::size_t reset_task(task_connections& connections, bool drops_objects) {
  std::vector<std::string> databases;
  for (const std::string& database : connections.read_task_record().databases) {
    if (database != connections.get_state_database() && connections.get_store(database).read_pipeline_status())
      databases.push_back(database);
  }
  const auto state_session = acquire_task_lock(connections, connections.get_state_database());
  protect_task_tables(connections, connections.read_task_record());
  databases.push_back(connections.get_state_database());  // last, because its task record lists the others
  std::size_t dropped_table_count = 0;
  for (const std::string& database : databases) {
    const auto other_session =
        database == connections.get_state_database() ? nullptr : acquire_task_lock(connections, database);
    postgres::session& target = other_session ? *other_session : *state_session;
    try {
      state::prepare_format(target);
      if (const auto stored = state::pipeline_store(target, connections.spec.name).load()) {
        for (const std::string& problem : restore_constraints(target, stored->tables))
          spdlog::warn("not restored: {}", problem);
        for (const std::string& problem : run_optional_steps(target, build_validation_steps(stored->tables)))
          spdlog::warn("constraint remains NOT VALID: {}", problem);
        if (drops_objects) dropped_table_count += drop_objects(connections, target, *stored);
      }
      target.begin();
      state::erase_loads(target, connections.spec.name);
      state::pipeline_store(target, connections.spec.name).drop_key_tables();
      state::delete_task_state(target, connections.spec.name);
      target.commit(true);
    } catch (const postgres::server_error& error) {
      throw precondition_error(error.add_context("cannot reset task " + connections.spec.name,
                                                 "resolve this error on the target, and run reset again"));
    }
  }
  return dropped_table_count;
}

}  // namespace penstock
