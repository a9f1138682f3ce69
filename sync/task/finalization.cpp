#include "sync/task/finalization.hpp"

#include "connectors/state/migrations.hpp"
#include "connectors/state/protected_tables.hpp"
#include "sync/task/task_lifecycle.hpp"

namespace penstock {
namespace {

state::protection_kind get_protection_kind(const state::task_record& record) {
  using enum state::protection_kind;
  if (lifecycle::is_cut_over(record)) return cut_over;
  return record.outcome == state::task_outcome::completed ? migrated_untracked : migrated;
}

}  // namespace

void protect_task_tables(task_connections& connections, const state::task_record& record) {
  if (!lifecycle::has_ended(record) || record.has_protected_tables) return;
  // The empty tables of `phases: [schema]` are meant to be loaded by another task.
  if (!lifecycle::is_cut_over(record) && !record.definition.has(phase::copy)) return;
  for (const std::string& database : record.databases) {
    if (!connections.get_store(database).read_pipeline_status()) continue;
    postgres::session target(connections.spec.target.with_database(database), connections.stop);
    state::prepare_format(target);
    state::protect_tables(target, connections.spec.name, get_protection_kind(record));
  }
  // This commit is durable, and so flushes those above.
  connections.get_store().update([](state::task_record& locked_record) { locked_record.has_protected_tables = true; });
}

finalization_report finalize_task(task_connections& connections, const std::function<void()>& on_ready) {
  const state::task_record record = connections.read_task_record();
  if (record.outcome != state::task_outcome::finalizing)
    throw precondition_error({.message = "another command has ended the task", .hint = "run status for its state"});
  protect_task_tables(connections, record);
  finalization_report report = finalize_target(connections, on_ready);
  connections.get_store().update(lifecycle::complete);
  return report;
}

}  // namespace penstock
