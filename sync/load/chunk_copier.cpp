#include "sync/load/chunk_copier.hpp"

#include "connectors/mysql/row_reader.hpp"
#include "sync/runtime/failpoint.hpp"

namespace penstock {
namespace {

constexpr std::uint64_t progress_interval_bytes = std::uint64_t{128} * 1024;
constexpr std::uint64_t rate_limited_flush_rows = 100;

}  // namespace

void chunk_copier::copy_chunk(mysql::session& reader, std::unique_lock<std::mutex> reader_lock, table_load& table,
                              const mysql::key_range& range) const {
  const table_plan& plan = table.get_write_plan();
  postgres::transaction transaction(session.get_target());
  state::lock_lease(session.get_target(), lease);
  writer.begin_chunk(table, reader_lock.owns_lock());
  std::uint64_t row_count = 0;
  std::uint64_t unreported_rows = 0;
  std::uint64_t unreported_bytes = 0;
  const auto report_progress = [&] {
    row_count += unreported_rows;
    table.rows_read += unreported_rows;
    task.metrics.rows_copied += unreported_rows;
    task.metrics.bytes_copied += std::exchange(unreported_bytes, 0);
    task.metrics.rows_remaining -= static_cast<std::int64_t>(unreported_rows);
    table.rows_remaining -= static_cast<std::int64_t>(std::exchange(unreported_rows, 0));
  };
  const auto copy_row = [&](std::span<const value> row) {
    gate.wait_while_paused(session.get_stop_token());
    const std::size_t row_bytes = writer.write_row(row);
    ++unreported_rows;
    unreported_bytes += row_bytes;
    if (task.limiter.is_limiting()) {
      task.limiter.acquire_tokens(1, row_bytes, session.get_stop_token());
      if (unreported_rows >= rate_limited_flush_rows) {
        writer.flush_rows();
        report_progress();
      }
    }
    if (unreported_bytes >= progress_interval_bytes) report_progress();
  };
  mysql::read_rows(reader, plan.source, plan.read_columns,
                   table.splitter->build_clauses(range, plan.filter ? plan.filter->to_sql() : ""), copy_row);
  if (reader_lock.owns_lock()) reader_lock.unlock();
  report_progress();
  writer.end_chunk();
  state::save_range(session.get_target(), lease.load, table.record.object, range, row_count);
  failpoint("range-written");
  gate.wait_while_paused(session.get_stop_token());
  transaction.commit();
  failpoint("range-committed");
}

}  // namespace penstock
