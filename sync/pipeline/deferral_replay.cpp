#include "sync/pipeline/deferral_replay.hpp"

#include <algorithm>

#include "connectors/mysql/charsets.hpp"
#include "schema/catalog/deferral_planner.hpp"
#include "sync/runtime/failpoint.hpp"

namespace penstock {
namespace {

constexpr std::size_t batch_bytes = std::size_t{4} << 20;
constexpr std::size_t short_backlog_bytes = std::size_t{512} * 1024;

class deferral_replayer {
 public:
  deferral_replayer(const task_context& task, apply_session& session, destination& output, deferral_attempt& attempt)
      : task_(task), session_(session), destination_(output), attempt_(attempt), load_(attempt.lease.load) {}

  void replay_backlog() {
    snapshot_ = state::read_deferral_snapshot(session_.get_target(), load_);
    compile_routes();
    while (replay_transaction()) failpoint("deferral-replayed");
  }

 private:
  void compile_routes() {
    if (!snapshot_.definition) return;
    catalog tables;
    for (const target_table_entry& table : snapshot_.targets) tables.tables[table.id] = table;
    for (const source_table_entry& entry : snapshot_.sources) {
      source_table_entry& copy = tables.objects[entry.id] = entry;
      if (attempt_.discarded_tables.contains(entry.id))
        copy.state = get_next_state(copy.state, table_event::invalidated);
    }
    const target_features features = destination_.read_features();
    const plan_context context{*snapshot_.definition, task_.source.sql_dialect, features, charsets_};
    attempt_.routes = std::make_shared<routing_table>(tables, context, routing_table(), std::set<object_id>());
  }

  // Whether a reload will replace all rows of the table.
  [[nodiscard]] bool awaits_reload(const target_name& name) const {
    const auto table =
        std::ranges::find(snapshot_.targets, name, [](const target_table_entry& entry) { return entry.model.name; });
    if (table == snapshot_.targets.end() || table->has_foreign_rows || table->has_retained_rows ||
        !table->model.shard_column.empty())
      return false;
    auto sources = snapshot_.sources | std::views::filter([&](const auto& entry) { return entry.table == table->id; });
    return !sources.empty() && std::ranges::all_of(sources, [&](const auto& entry) {
      return attempt_.discarded_tables.contains(entry.id);
    });
  }

  void alter_table(operation::alter_table alter) {
    const auto apply_alter = [&] { destination_.apply_operations({{target_operation(alter)}}); };
    const auto error = destination_.try_writes(apply_alter, std::nullopt);
    if (!error) return;
    if (error->code != error_code::lock_timeout && awaits_reload(alter.from.name)) {
      // Its rows lack the discarded changes, so they may violate a constraint that the source's rows satisfy.
      const std::array<target_operation, 2> operations{operation::delete_rows{alter.from.name}, alter};
      if (!destination_.try_writes([&] { destination_.apply_operations(operations); }, std::nullopt)) return;
    }
    if (error->code != error_code::value_too_large) throw user_error(*error);
    if (!attempt_.hashed_index_tables.contains(alter.to.name)) throw index_entry_too_large_error(*error, alter.to.name);
    // A later operation creates hashed indexes instead of these.
    std::erase_if(alter.to.indexes,
                  [&](const target_index& index) { return !std::ranges::contains(alter.from.indexes, index); });
    apply_alter();
  }

  void apply_edit(deferred_edit edit) {
    destination_.begin_catalog_edit();
    destination_.set_lock_timeout(attempt_.lock_timeout);
    for (const target_operation& planned : edit.operations) {
      const auto* alter = std::get_if<operation::alter_table>(&planned);
      alter != nullptr ? alter_table(*alter) : destination_.apply_operations({&planned, 1});
    }
    if (!edit.definition) return;
    merge_snapshot(snapshot_, std::move(edit));
    state::save_deferral_snapshot(session_.get_target(), load_, snapshot_);
    compile_routes();
  }

  // Returns whether the backlog may still be long, or hold an edit.
  bool replay_transaction() {
    postgres::transaction transaction(session_.get_target());
    state::lock_lease(session_.get_target(), attempt_.lease);
    destination_.set_lock_timeout(attempt_.lock_timeout);
    std::size_t replayed_bytes = 0;
    std::uint64_t drift = 0;
    bool has_edit = false;
    while (auto item = state::pop_deferred_item(session_.get_target(), load_, batch_bytes)) {
      has_edit = item->edit.has_value();
      replayed_bytes += item->changes.size();
      has_edit ? apply_edit(std::move(*item->edit))
               : void(drift += destination_.write_batch(item->changes, *attempt_.routes));
      if (item->ends_transaction) break;
    }
    state::clear_load_error(session_.get_target(), load_);
    transaction.commit();
    attempt_.drift += drift;
    return has_edit || replayed_bytes >= short_backlog_bytes ||
           state::read_backlog_size(session_.get_target(), load_).has_edits;
  }

  const task_context& task_;
  apply_session& session_;
  destination& destination_;
  deferral_attempt& attempt_;
  load_id load_;
  charset_source charsets_ = mysql::create_charset_source(session_.get_source());
  deferred_edit snapshot_;
};

}  // namespace

void replay_deferral(const task_context& task, apply_session& session, destination& output, deferral_attempt& attempt) {
  deferral_replayer(task, session, output, attempt).replay_backlog();
}

std::uint64_t drain_deferral(apply_session& session, destination& output, const deferral_attempt& attempt) {
  std::uint64_t drift = 0;
  while (const auto item = state::pop_deferred_item(session.get_target(), attempt.lease.load, batch_bytes))
    drift += output.write_batch(item->changes, *attempt.routes);
  return drift;
}

}  // namespace penstock
