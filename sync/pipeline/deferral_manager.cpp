#include "sync/pipeline/deferral_manager.hpp"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "sync/pipeline/binlog_processor.hpp"
#include "sync/runtime/failpoint.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_worker_count = 4;
constexpr std::uint64_t max_backlog_bytes = std::uint64_t{10} << 30;
// Each table takes several locks on the target, and a transaction gets only a few thousand.
constexpr std::size_t max_operations_per_transaction = 200;
// All tables wait while an operation is tried on the pipeline's own connection.
constexpr write_timeouts inline_timeouts{.lock = 100ms, .statement = 1s};

// New readers of a table queue behind a waiting lock request. Every fifth one outlasts PostgreSQL's default
// deadlock_timeout, after which autovacuum releases its lock.
std::chrono::milliseconds choose_lock_timeout(int failure_count) { return failure_count % 5 == 4 ? 1500ms : 250ms; }

bool is_timeout(const error_info& error) {
  return error.code == error_code::lock_timeout || error.code == error_code::statement_canceled;
}

// Skips the temporary names of a rename.
std::string format_first_name(const std::set<target_name>& names) {
  const auto found =
      std::ranges::find_if(names, [](const target_name& name) { return !name.table.starts_with("_penstock_"); });
  return (found == names.end() ? names.begin() : found)->to_text();
}

std::string format_tables(const std::vector<const source_table_entry*>& sources, const deferral& deferred) {
  if (sources.empty()) return format_first_name(deferred.names);
  return sources[0]->source.name.to_text() +
         (sources.size() > 1 ? fmt::format(" and {} more", sources.size() - 1) : "");
}

}  // namespace

deferral_manager::deferral_manager(pipeline_components components, catalog_editor& editor)
    : parts_(components), editor_(editor), pool_(parts_.task, parts_.database, parts_.errors) {}

std::vector<const source_table_entry*> deferral_manager::list_sources(const deferral& deferred) const {
  std::vector<const source_table_entry*> sources;
  for (const table_id id : deferred.tables) std::ranges::copy(editor_.list_sources(id), std::back_inserter(sources));
  return sources;
}

void deferral_manager::stop_attempt(load_id load) {
  deferral_runtime& runtime = runtimes_[load];
  runtime.stop.request_stop();
  pool_.remove_jobs(load);
  runtime.stop = {};
  runtime.status = attempt_status::idle;
  runtime.next_attempt_time = {};
}

void deferral_manager::stop_attempts() {
  for (const load_id load : runtimes_ | std::views::keys) stop_attempt(load);
}

void deferral_manager::merge_backlogs() {
  postgres::session& session = parts_.session.get_target();
  for (const auto& [from, into] : std::exchange(editor_.get_edit().merged_deferrals, {})) {
    stop_attempt(from);
    stop_attempt(into);
    deferred_edit snapshot = state::read_deferral_snapshot(session, into);
    merge_snapshot(snapshot, state::read_deferral_snapshot(session, from));
    state::save_deferral_snapshot(session, into, snapshot);
    state::move_deferred_backlog(session, from, into);
    runtimes_.erase(from);
  }
}

load_id deferral_manager::defer_relations(const std::set<target_name>& names) {
  load_id load = extend_deferral(editor_, names);
  merge_backlogs();
  if (load != load_id::none) return load;
  load = state::create_deferral(parts_.session.get_target(), parts_.task.spec.name);
  editor_.update_record().deferrals.push_back({.load = load, .names = names});
  return load;
}

void deferral_manager::defer_operations(operation_group group) {
  const load_id load = defer_relations(group.names);
  for (const auto chunk : group.operations | std::views::chunk(max_operations_per_transaction))
    state::append_deferred_edit(parts_.session.get_target(), load, {.operations = {chunk.begin(), chunk.end()}});
}

void deferral_manager::apply_operations(std::vector<target_operation> operations, rejection_policy policy) {
  merge_backlogs();
  destination& output = parts_.output;
  // Other operations depend on a schema, and creating one never waits.
  const auto others = std::ranges::stable_partition(
      operations, [](const auto& planned) { return std::holds_alternative<operation::create_schema>(planned); });
  output.apply_operations({operations.begin(), others.begin()});
  operations.erase(operations.begin(), others.begin());

  const bool exceeds_lock_table = operations.size() > max_operations_per_transaction;
  operation_group bulk_drops;
  for (operation_group& group : group_operations(std::move(operations))) {
    const auto is_deferred = [&](const target_name& name) {
      return find_deferral(editor_.get_record(), name) != nullptr;
    };
    if (std::ranges::any_of(group.names, is_deferred)) {
      defer_operations(std::move(group));
    } else if (policy == rejection_policy::fail &&
               std::holds_alternative<operation::create_table>(group.operations[0])) {
      output.apply_operations(group.operations);  // a new table is empty, and no other session can lock it
    } else if (exceeds_lock_table && std::holds_alternative<operation::drop_table>(group.operations.back())) {
      bulk_drops.names.merge(group.names);
      std::ranges::move(group.operations, std::back_inserter(bulk_drops.operations));
    } else if (const auto error =
                   output.try_writes([&] { output.apply_operations(group.operations); }, inline_timeouts)) {
      const bool defers_rejection = policy == rejection_policy::defer && parts_.task.isolates_failures &&
                                    error->code != error_code::value_too_large;
      if (!is_timeout(*error) && !defers_rejection) throw operation_error(*error);
      spdlog::info("the DDL for {} is deferred to a background worker: {}", format_first_name(group.names),
                   error->to_text());
      defer_operations(std::move(group));
    }
  }
  if (!bulk_drops.operations.empty()) defer_operations(std::move(bulk_drops));
}

void deferral_manager::save_snapshots() {
  merge_backlogs();
  for (const deferral& deferred : editor_.get_record().deferrals) {
    deferred_edit snapshot = snapshot_deferral(editor_, deferred);
    std::optional<deferred_edit>& saved = runtimes_[deferred.load].saved_snapshot;
    if (saved && saved->definition == snapshot.definition && saved->sources == snapshot.sources &&
        saved->targets == snapshot.targets)
      continue;
    state::append_deferred_edit(parts_.session.get_target(), deferred.load, snapshot);
    saved = std::move(snapshot);
  }
}

void deferral_manager::discard_abandoned(table_planner& tables, const std::function<void()>& plan) {
  // The backlog of a table that the source has dropped or renamed is the only copy of its last changes.
  const auto has_source = [&](table_id id) { return !editor_.list_sources(id).empty(); };
  std::set<load_id> candidates;
  for (const deferral& deferred : editor_.get_record().deferrals) {
    if (!deferred.tables.empty() && std::ranges::all_of(deferred.tables, has_source)) candidates.insert(deferred.load);
  }
  plan();
  const auto needs_backlog = [](const source_table_entry* entry) {
    return applies_changes(entry->state) || entry->settings.ignores_deletes();
  };
  for (const deferral& deferred : std::vector(editor_.get_record().deferrals)) {
    const auto sources = list_sources(deferred);
    if (!candidates.contains(deferred.load) || !runtimes_[deferred.load].is_blocked ||
        std::ranges::any_of(sources, needs_backlog))
      continue;
    stop_attempt(deferred.load);
    const auto exists = [&](const target_name& name) { return editor_.context.lookups.get_oid(name) != 0; };
    if (state::has_deferred_operations(parts_.session.get_target(), deferred.load)) {
      // A reload needs the table's schema to be the one that the catalog has for it.
      if (!sources.empty() && std::ranges::any_of(deferred.names, exists)) continue;
      for (const table_id id : deferred.tables) {
        if (editor_.get_catalog().tables.contains(id) && editor_.list_sources(id).empty()) tables.erase_table(id);
      }
    }
    spdlog::info("the backlog of {} is discarded, because it is reloaded or removed from the task",
                 format_tables(sources, deferred));
    end_deferral(editor_, deferred.load);
    runtimes_.erase(deferred.load);
  }
}

void deferral_manager::run_attempt(apply_session& session, deferral_runtime& runtime,
                                   const std::set<target_name>& names, const std::string& subject) const {
  const auto start_time = clock::now();
  const auto output = parts_.open_destination(parts_.task, session);
  std::optional<error_info> failure;
  try {
    replay_deferral(parts_.task, session, *output, runtime.attempt);
  } catch (const index_entry_too_large_error& error) {
    if (!runtime.attempt.hashed_index_tables.contains(error.table)) throw;
    failure = error.info;
  } catch (const user_error& error) {
    failure = error.add_context("cannot replicate " + subject,
                                "resolve this error on the target, or drop the target table and run reload");
  }
  if (failure) {
    const bool waits_for_lock = failure->code == error_code::lock_timeout;
    const std::string holders = waits_for_lock ? output->describe_lock_holders(names) : "";
    runtime.error = *failure;
    if (waits_for_lock) {
      runtime.error = {.code = error_code::lock_timeout,
                       .message = fmt::format("{} waits for a lock on the target{}", subject,
                                              holders.empty() ? "" : ", held by " + holders),
                       .hint = "it resumes when that transaction ends"};
    }
    const auto duration = clock::now() - start_time;
    state::save_load_error(session.get_target(), runtime.attempt.lease.load, runtime.error, !waits_for_lock, duration);
    session.get_target().run({});
    runtime.next_attempt_time = clock::now() + (waits_for_lock ? 1s : get_retry_delay(duration));
  }
  runtime.status = failure ? attempt_status::failed : attempt_status::caught_up;
  parts_.on_event();
}

void deferral_manager::start_attempt(const deferral& deferred, deferral_runtime& runtime) {
  const auto sources = list_sources(deferred);
  runtime.attempt = {.lease = runtime.attempt.lease, .lock_timeout = choose_lock_timeout(runtime.failure_count)};
  if (runtime.attempt.lease.load == load_id::none)
    runtime.attempt.lease = state::renew_leases(parts_.session.get_target(), {deferred.load}).at(0).lease;
  for (const source_table_entry* entry : sources) {
    if (runtime.is_blocked && entry->state == table_state::pending && !entry->settings.ignores_deletes())
      runtime.attempt.discarded_tables.insert(entry->id);
    const target_table_entry& table = editor_.at(entry->table);
    if (table.uses_hashed_indexes) runtime.attempt.hashed_index_tables.insert(table.model.name);
  }
  runtime.status = attempt_status::running;
  queued_attempts_.push_back(
      {.load = deferred.load,
       .stop = runtime.stop.get_token(),
       .run = [this, &runtime, names = deferred.names, subject = format_tables(sources, deferred)](
                  apply_session& session) { run_attempt(session, runtime, names, subject); }});
}

void deferral_manager::launch_attempts() {
  if (queued_attempts_.empty()) return;
  pool_.resize(std::clamp(runtimes_.size(), pool_.size(), max_worker_count));
  for (worker_pool::job& attempt : std::exchange(queued_attempts_, {})) pool_.add_job(std::move(attempt));
}

bool deferral_manager::try_drain(deferral_runtime& runtime) {
  if (state::read_backlog_size(parts_.session.get_target(), runtime.attempt.lease.load).has_edits) return false;
  std::uint64_t drift = 0;
  const auto error = parts_.output.try_writes(
      [&] { drift = drain_deferral(parts_.session, parts_.output, runtime.attempt); }, inline_timeouts);
  parts_.output.begin_catalog_edit();
  if (!error) parts_.queue.add_drift(drift);
  return !error;
}

void deferral_manager::handle_failure(const deferral& deferred, deferral_runtime& runtime) {
  ++runtime.failure_count;
  runtime.is_blocked = runtime.error.code != error_code::lock_timeout;
  if (runtime.is_blocked && !parts_.task.isolates_failures) throw user_error(runtime.error);
  if (std::exchange(runtime.logged_error, runtime.error.message) != runtime.error.message) {
    spdlog::log(runtime.is_blocked ? spdlog::level::err : spdlog::level::warn, "{}", runtime.error.to_text());
    parts_.append_event("error", format_tables(list_sources(deferred), deferred), runtime.error);
  }
  constexpr int size_check_interval = 10;
  if (runtime.failure_count % size_check_interval != 0) return;
  std::vector<object_id> tables;
  for (const source_table_entry* entry : list_sources(deferred)) tables.push_back(entry->id);
  limit_backlog(editor_, parts_.session.get_target(), deferred.load, tables, runtime.error);
}

bool deferral_manager::is_held() const {
  return held_checkpoint_ && parts_.processor.get_coordinate() <= *held_checkpoint_;
}

bool deferral_manager::has_work() {
  if (is_held()) return false;
  return std::ranges::any_of(editor_.get_record().deferrals, [&](const deferral& deferred) {
    const deferral_runtime& runtime = runtimes_[deferred.load];
    const attempt_status status = runtime.status;
    return status == attempt_status::idle ? clock::now() >= runtime.next_attempt_time
                                          : status != attempt_status::running;
  });
}

void deferral_manager::advance_deferrals() {
  for (const deferral& deferred : std::vector(editor_.get_record().deferrals)) {
    deferral_runtime& runtime = runtimes_[deferred.load];
    const attempt_status status = runtime.status;
    if (status == attempt_status::running) continue;
    parts_.queue.add_drift(std::exchange(runtime.attempt.drift, 0));
    runtime.status = attempt_status::idle;
    if (status == attempt_status::failed) handle_failure(deferred, runtime);
    if (status == attempt_status::caught_up && try_drain(runtime)) {
      spdlog::info("the backlog of {} is applied", format_tables(list_sources(deferred), deferred));
      end_deferral(editor_, deferred.load);
      runtimes_.erase(deferred.load);
      failpoint("deferral-drained");
    } else if (clock::now() >= runtime.next_attempt_time) {
      start_attempt(deferred, runtime);
    }
  }
}

std::chrono::steady_clock::duration get_retry_delay(std::chrono::steady_clock::duration attempt_duration) {
  return std::clamp<std::chrono::steady_clock::duration>(attempt_duration * 5, 1s, 5min);
}

void limit_backlog(catalog_editor& editor, postgres::session& session, load_id load,
                   const std::vector<object_id>& tables, const error_info& cause) {
  if (state::read_backlog_size(session, load).bytes <= max_backlog_bytes) return;
  for (const object_id id : tables) {
    const source_table_entry& entry = editor.at(id);
    if (entry.settings.ignores_deletes()) {
      throw user_error(user_error(cause).add_context(fmt::format(
          "the backlog of {} exceeds 10 GiB, and a reload would miss deleted rows", entry.source.name.to_text())));
    }
    editor.apply_event(id, table_event::invalidated, "its backlog exceeds 10 GiB");
  }
}

}  // namespace penstock
