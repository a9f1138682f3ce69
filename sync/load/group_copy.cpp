// The members of load_scheduler that copy one snapshot_group, on as many workers as are free.
#include <spdlog/spdlog.h>

#include "connectors/mysql/snapshot.hpp"
#include "sync/load/chunk_copier.hpp"
#include "sync/load/load_scheduler.hpp"
#include "sync/runtime/failpoint.hpp"

namespace penstock {
namespace {

using state::load_step;

constexpr std::uint64_t chunk_bytes = std::uint64_t{16} << 20;
constexpr std::uint64_t shared_snapshot_chunk_bytes = std::uint64_t{4} << 20;  // these are buffered in memory

void record_copy_start(apply_session& session, load_writer& writer, const state::load_lease& lease,
                       snapshot_group& group) {
  postgres::transaction transaction(session.get_target());
  state::lock_lease(session.get_target(), lease);
  for (table_load* table : group.tables) {
    if (table->record.step != load_step::waiting) continue;
    writer.begin_copy(*table);
    table->record.step = load_step::copying;
    state::save_step(session.get_target(), lease.load, table->record.object, load_step::copying);
  }
  transaction.commit();
  failpoint("copy-begun");
}

}  // namespace

void load_scheduler::schedule_group(const load_ptr& active, snapshot_group& group, const barrier_ptr& barrier) {
  const auto job = [this, active, &group, barrier](apply_session& session, load_writer& writer) {
    start_group(session, writer, active, group, barrier);
  };
  add_job(active, job_kind::start_group, job, -static_cast<std::int64_t>(group.tables[0]->record.rows_expected));
}

void load_scheduler::start_group(apply_session& session, load_writer& writer, const load_ptr& active,
                                 snapshot_group& group, const barrier_ptr& barrier) {
  if (task_.follows_binlog) {
    const std::scoped_lock lock(barrier->mutex);
    if (!barrier->is_passed) mysql::wait_until_visible(session.get_source(), task_.source, session.get_stop_token());
    if (session.get_stop_token().stop_requested()) throw interrupted_error();
    barrier->is_passed = true;
  }
  record_copy_start(session, writer, active->lease, group);
  std::vector<const source_table*> definitions;
  bool has_large_table = false;
  for (table_load* table : group.tables) {
    const source_table& definition = *definitions.emplace_back(&table->plan->source);
    const mysql::table_size size = mysql::read_sizes(session.get_source(), {&definition.name, 1})[definition.name];
    table->next_auto_increment = size.next_auto_increment;
    table->splitter.emplace(definition, size, shared_snapshot_ ? shared_snapshot_chunk_bytes : chunk_bytes,
                            table->record.ranges);
    has_large_table = has_large_table || table->splitter->is_large();
  }
  group.worker_count = 1;
  if (!group.tables[0]->needs_consistent_snapshot) {
    copy_group(session, writer, shared_snapshot_ ? *shared_snapshot_ : session.get_source(), active, group);
    end_copy_worker(session, writer, active, group);
    return;
  }

  bool has_lent_source = false;
  const auto connect = [&] {
    return std::exchange(has_lent_source, true)
               ? task_.connect_source(session.get_stop_token(), apply_session::source_read_timeout)
               : session.release_source();
  };
  mysql::consistent_snapshot snapshot = mysql::open_consistent_snapshot(
      definitions, has_large_table ? pool_.size() : 1, task_.source, connect, session.get_stop_token());
  group.snapshot_position = snapshot.at;
  for (snapshot_group* child : group.children) {
    if (--child->pending_parent_count == 0) schedule_group(active, *child, barrier);
  }
  for (; snapshot.readers.size() > 1; snapshot.readers.pop_back())
    add_copy_worker(active, group, std::move(snapshot.readers.back()));
  copy_group(session, writer, *snapshot.readers[0], active, group);
  mysql::release_snapshot(*snapshot.readers[0]);
  session.restore_source(std::move(snapshot.readers[0]));
  end_copy_worker(session, writer, active, group);
}

void load_scheduler::add_copy_worker(const load_ptr& active, snapshot_group& group,
                                     const std::shared_ptr<mysql::session>& reader) {
  ++group.worker_count;
  add_job(active, job_kind::copy, [this, active, &group, reader](apply_session& session, load_writer& writer) {
    const auto canceller = reader ? reader->cancel_on(session.get_stop_token()) : nullptr;
    mysql::session* const snapshot_reader = reader ? reader.get() : shared_snapshot_.get();
    copy_group(session, writer, snapshot_reader != nullptr ? *snapshot_reader : session.get_source(), active, group);
    end_copy_worker(session, writer, active, group);
  });
}

void load_scheduler::copy_group(apply_session& session, load_writer& writer, mysql::session& reader,
                                const load_ptr& active, snapshot_group& group) {
  const chunk_copier copier{task_, gate_, session, writer, active->lease};
  // A snapshot keeps the metadata lock of each table that it has read.
  std::vector<metadata_lock_monitor::registration> snapshot_reads;
  for (table_load* table : group.tables) {
    const source_table& definition = table->plan->source;
    const auto register_read = [&] { return lock_monitor_.register_read(definition, active->lease.load); };
    const bool has_group_snapshot = table->needs_consistent_snapshot;
    if (has_group_snapshot) snapshot_reads.push_back(register_read());
    while (true) {
      std::unique_lock reader_lock(shared_snapshot_mutex_, std::defer_lock);
      if (shared_snapshot_) {
        reader_lock.lock();
        if (!shared_snapshot_reads_.contains(definition.name))
          shared_snapshot_reads_[definition.name] = register_read();
      }
      const auto chunk_read = shared_snapshot_ || has_group_snapshot ? nullptr : register_read();
      std::unique_lock splitter_lock(group.splitter_mutex);
      const auto range = table->splitter->next(reader);
      const bool has_more_ranges = table->splitter->has_more();
      splitter_lock.unlock();
      if (!range) break;
      if (has_more_ranges && !has_group_snapshot && group.worker_count < pool_.size())
        add_copy_worker(active, group, nullptr);
      copier.copy_chunk(reader, std::move(reader_lock), *table, *range);
      // The pool has shrunk, so this worker's share goes back into the queue.
      if (!has_group_snapshot && group.worker_count > pool_.size()) return add_copy_worker(active, group, nullptr);
    }
  }
}

void load_scheduler::end_copy_worker(apply_session& session, load_writer& writer, const load_ptr& active,
                                     snapshot_group& group) {
  if (--group.worker_count > 0) return;
  const bool has_own_position = !task_.follows_binlog || group.tables[0]->needs_consistent_snapshot;
  const binlog_coordinate high_watermark =
      has_own_position ? group.snapshot_position : mysql::read_binlog_end(session.get_source(), task_.source);
  postgres::transaction transaction(session.get_target());
  state::lock_lease(session.get_target(), active->lease);
  for (table_load* table : group.tables) {
    table->record.step = load_step::copied;
    table->record.high_watermark = high_watermark;
    state::save_step(session.get_target(), active->lease.load, table->record.object, load_step::copied, high_watermark);
    task_.metrics.rows_remaining -= table->rows_remaining.exchange(0);
    spdlog::debug("copied {}", table->plan->source.name.to_text());
  }
  transaction.commit();
  failpoint("copy-ended");
  if (--active->pending_job_count == 0) schedule_indexes(active, writer);
}

}  // namespace penstock
