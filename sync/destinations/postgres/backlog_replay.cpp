#include "sync/destinations/postgres/backlog_replay.hpp"

#include "sync/destinations/postgres/change_applier.hpp"
#include "sync/runtime/failpoint.hpp"

namespace penstock {
namespace {

constexpr std::size_t batch_bytes = std::size_t{4} << 20;
constexpr std::size_t short_backlog_bytes = std::size_t{512} * 1024;

// Until its merge, the target table of an archive takes the same changes as its staging table, and also those before
// its snapshot. So it has the rows that the source has deleted since, and both are merged at the same position.
void apply_to_archives(apply_session& session, const load& active_load, std::string_view batch) {
  std::map<object_id, apply_target> archives;
  for (const table_load& table : active_load.tables) {
    if (!table.plan->is_archive || &table.get_write_plan() == table.plan.get()) continue;
    const auto applied = session.get_store().read_applied_schema(table.plan->table.name);
    if (applied && table.plan->can_write_to(*applied)) archives[table.record.object] = {table.plan.get()};
  }
  if (archives.empty()) return;
  const auto find_archive = [&](object_id id) {
    return archives.contains(id) ? std::optional(archives.at(id)) : std::nullopt;
  };
  change_applier applier(session, *active_load.routes, {find_archive, [](const change&) {}});
  for (byte_reader in(batch); !in.empty();) applier.add(read_change(in));
  applier.flush();
}

std::uint64_t apply_backlog_batch(apply_session& session, const load& active_load, std::string_view batch) {
  apply_to_archives(session, active_load, batch);
  std::map<object_id, const table_load*> tables;
  std::set<binlog_coordinate> snapshot_positions;
  for (const table_load& table : active_load.tables) {
    tables[table.record.object] = &table;
    if (table.needs_consistent_snapshot) snapshot_positions.insert(table.record.high_watermark);
  }
  binlog_coordinate position;
  const auto find_apply_target = [&](object_id id) -> std::optional<apply_target> {
    const auto found = tables.find(id);
    if (found == tables.end()) return std::nullopt;
    const table_load& table = *found->second;
    // A snapshot contains all earlier changes, cascades included.
    if (table.needs_consistent_snapshot && position < table.record.high_watermark) return std::nullopt;
    return apply_target{&table.get_write_plan(),
                        !table.needs_consistent_snapshot && table.record.step != state::load_step::merged};
  };
  change_applier applier(session, *active_load.routes, {find_apply_target, [](const change&) {}});
  std::uint64_t drift = 0;
  for (byte_reader in(batch); !in.empty();) {
    const change row_change = read_change(in);
    if (!snapshot_positions.empty() && row_change.at >= *snapshot_positions.begin()) {
      drift += applier.flush();
      snapshot_positions.erase(snapshot_positions.begin(), snapshot_positions.upper_bound(row_change.at));
      position = row_change.at;
    }
    applier.add(row_change);
  }
  return drift + applier.flush();
}

}  // namespace

void replay_backlog(apply_session& session, const load& active_load) {
  for (std::size_t replayed_bytes = short_backlog_bytes; replayed_bytes >= short_backlog_bytes;) {
    postgres::transaction transaction(session.get_target());
    state::lock_lease(session.get_target(), active_load.lease);
    const std::string batch = state::pop_backlog(session.get_target(), active_load.lease.load, batch_bytes);
    apply_backlog_batch(session, active_load, batch);
    transaction.commit();
    replayed_bytes = batch.size();
    if (replayed_bytes > 0) failpoint("backlog-replayed");
  }
}

std::uint64_t replay_remaining_backlog(apply_session& session, const load& active_load) {
  for (std::uint64_t drift = 0;;) {
    const std::string batch = state::pop_backlog(session.get_target(), active_load.lease.load, batch_bytes);
    if (batch.empty()) return drift;
    drift += apply_backlog_batch(session, active_load, batch);
  }
}

}  // namespace penstock
