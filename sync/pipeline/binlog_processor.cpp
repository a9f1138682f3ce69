#include "sync/pipeline/binlog_processor.hpp"

#include <algorithm>
#include <limits>

#include <spdlog/spdlog.h>

#include "connectors/mysql/binlog/dump.hpp"
#include "schema/overloaded.hpp"
#include "sync/pipeline/catalog_coordinator.hpp"

namespace penstock {
namespace {

namespace event = mysql::event;

constexpr std::size_t flush_threshold_bytes = std::size_t{1} << 20;
// Row events are numbered from 1. A rolled-back range that starts at 0 covers the group's statements too.
constexpr std::uint64_t whole_group = 0;

}  // namespace

binlog_processor::binlog_processor(task_context& task, mysql::session& source, const destination& output,
                                   batch_queue& queue, state::checkpoint start,
                                   const std::set<rolled_back_event_range>& rolled_back_ranges,
                                   std::function<void()> on_barrier, std::stop_token stop)
    : task_(task),
      queue_(queue),
      extractor_(task, source, output.create_change_encoder()),
      rolled_back_ranges_(rolled_back_ranges),
      on_barrier_(std::move(on_barrier)),
      stop_(std::move(stop)),
      reader_({start.at, start.details.skip_until, start.details.file_unix_seconds},
              task.source.sql_dialect.is_mariadb),
      commit_point_{std::move(start)} {}

void binlog_processor::process_events(std::string_view events, catalog_coordinator& coordinator,
                                      const std::function<void()>& on_boundary) {
  coordinator_ = &coordinator;
  for (byte_reader in(events); !in.empty();) {
    const mysql::raw_event raw = mysql::raw_event::read_from(in);
    try {
      reader_.read(raw, [&](const mysql::transaction_event& event) { dispatch_event(raw, event, in.get_remaining()); });
    } catch (const malformed_data_error& error) {
      // Apply all earlier transactions, so that the checkpoint is exactly at the corrupt one.
      flush_committed_changes();
      std::ignore = queue_.acquire_session();
      throw mysql::create_corrupt_binlog_error(reader_.get_position(), error);
    }
    if (!reader_.is_in_group()) on_boundary();
  }
  flush_committed_changes();
}

void binlog_processor::dispatch_event(const mysql::raw_event& raw, const mysql::transaction_event& event,
                                      std::string_view upcoming) {
  if (!reader_.is_in_group()) has_unflushed_position_ = true;
  std::visit(overloaded{
                 [&](const event::heartbeat&) { commit_point_.source_unix_microseconds = 0; },
                 [&](const event::commit&) { apply_open_xa(); },
                 [&](const event::rollback&) {
                   apply_open_xa();  // its statements may have changed non-transactional tables
                   roll_back_to({});
                 },
                 [&](const event::xa_prepare&) { prepare_xa(); },
                 [&](const event::xa_commit& commit) { complete_xa(commit.xid, true); },
                 [&](const event::xa_rollback& rollback) { complete_xa(rollback.xid, false); },
                 [&](const event::group_end& end) { end_group(end); },
                 [&](const event::group_discard&) { discard_group(); },
                 [&](const auto&) {
                   reader_.is_in_xa() ? xa_buffer_.append(raw) : apply_event(event, upcoming, reader_.get_position());
                 },
             },
             event);
}

// Handles the events in the body of a group, and ignores all others. The events were logged at `start`.
void binlog_processor::apply_event(const mysql::transaction_event& event, std::string_view upcoming,
                                   const position& start) {
  std::visit(
      overloaded{
          [&](const event::table_map& map) { extractor_.get_bindings().add(map); },
          [&](const event::rows& rows) { handle_rows_event(rows, upcoming); },
          [&](const event::query& query) {
            if (!is_group_ignored() && !query.has_no_effect) coordinator_->handle_statement(query, start);
          },
          [&](const event::statement_format_write&) {
            if (!is_group_ignored()) coordinator_->reload_all_tables("the binlog has a write without row events");
          },
          [&](const event::savepoint& savepoint) {
            savepoints_.set(savepoint.name, {rows_event_count_, flushed_bytes_ + changes_.size() - committed_bytes_});
          },
          [&](const event::rollback_to_savepoint& rollback) {
            if (is_group_ignored()) return;
            const auto offset = savepoints_.find_offset(rollback.name);
            if (!offset)
              coordinator_->reload_all_tables("a transaction rolled back to a savepoint that is too old to track");
            roll_back_to(offset.value_or(transaction_offset{}));
          },
          [](const auto&) {},
      },
      event);
}

void binlog_processor::handle_rows_event(const event::rows& rows, std::string_view upcoming) {
  ++rows_event_count_;
  if (reader_.is_skipped() || is_rolled_back(rows_event_count_)) return;
  if (coordinator_->has_reloading_archives()) {
    coordinator_->record_archive_rows(
        mysql::get_table_name({.description = extractor_.get_bindings().at(rows.table).description}), rows);
  }
  const extraction_result result = extractor_.extract_changes(rows, reader_.get_coordinate(), upcoming, changes_);
  if (!result.reload_causes.empty()) coordinator_->handle_reload_causes(result.reload_causes);
  if (result.row_count > 0 && task_.limiter.is_limiting())
    task_.limiter.acquire_tokens(result.row_count, rows.data.size(), stop_);
  if (changes_.size() - committed_bytes_ >= flush_threshold_bytes) flush_all_changes();
}

bool binlog_processor::is_rolled_back(std::uint64_t rows_event_number) const {
  return std::ranges::any_of(rolled_back_ranges_, [&](const rolled_back_event_range& range) {
    return range.transaction == reader_.get_coordinate() && range.first <= rows_event_number &&
           rows_event_number <= range.last;
  });
}

bool binlog_processor::is_group_ignored() const { return reader_.is_skipped() || is_rolled_back(whole_group); }

void binlog_processor::roll_back_to(transaction_offset offset) {
  if (offset.change_bytes < flushed_bytes_)
    throw rollback_after_flush_error({reader_.get_coordinate(), offset.rows_event_count + 1, rows_event_count_});
  changes_.truncate(committed_bytes_ + offset.change_bytes - flushed_bytes_);
}

void binlog_processor::discard_group() {
  if (has_reached_writer_)
    throw rollback_after_flush_error(
        {reader_.get_coordinate(), whole_group, std::numeric_limits<std::uint64_t>::max()});
  spdlog::warn("discarding the incomplete transaction at {}, which the source rolled back in crash recovery",
               reader_.get_position().to_text());
  changes_.truncate(committed_bytes_);
  xa_buffer_.extract_open();
  reset_group();
}

void binlog_processor::end_group(const event::group_end& end) {
  commit_point_.source_unix_microseconds = end.unix_microseconds;
  committed_bytes_ = changes_.size();
  reset_group();
  if (committed_bytes_ >= flush_threshold_bytes || task_.limiter.is_limiting()) flush_committed_changes();
}

void binlog_processor::reset_group() {
  has_unflushed_position_ = true;
  rows_event_count_ = flushed_bytes_ = 0;
  has_reached_writer_ = false;
  savepoints_.clear();
  extractor_.get_bindings().evict_obsolete_ids();
}

void binlog_processor::prepare_xa() {
  const std::string& xid = reader_.get_xid();
  auto& prepared = commit_point_.reached.details.prepared;
  std::erase_if(prepared, [&](const state::prepared_transaction& listed) { return listed.xid == xid; });
  prepared.push_back({xid, reader_.get_position().file, reader_.get_position().offset});
  xa_buffer_.prepare(xid);
}

// Applies an XA transaction that ends without having been prepared.
void binlog_processor::apply_open_xa() {
  if (!reader_.is_in_xa()) return;
  // A format 1 checkpoint may list a one-phase transaction as prepared.
  std::erase_if(commit_point_.reached.details.prepared,
                [&](const state::prepared_transaction& listed) { return listed.xid == reader_.get_xid(); });
  const std::optional<byte_buffer> events = xa_buffer_.extract_open();
  if (!reader_.is_skipped()) replay_xa(events, reader_.get_position());
}

void binlog_processor::complete_xa(const std::string& xid, bool is_commit) {
  // Every checkpoint before this group must still list the transaction.
  flush_committed_changes();
  auto& prepared = commit_point_.reached.details.prepared;
  const auto listed = std::ranges::find(prepared, xid, &state::prepared_transaction::xid);
  std::optional<position> start;
  if (listed != prepared.end()) {
    start = position{listed->file, listed->offset};
    prepared.erase(listed);
  }
  const std::optional<byte_buffer> events = xa_buffer_.extract_prepared(xid);
  if (!is_commit || reader_.is_skipped()) return;
  start ? replay_xa(events, *start)
        : coordinator_->reload_all_tables(
              "an XA transaction that was prepared before the task's start position has committed");
}

// Applies `cached_events` as part of the open group or, without them, the binlog group at `start`.
void binlog_processor::replay_xa(const std::optional<byte_buffer>& cached_events, const position& start) {
  const bool is_mariadb = task_.source.sql_dialect.is_mariadb;
  if (cached_events) {
    for (byte_reader in(cached_events->view()); !in.empty();) {
      const mysql::raw_event raw = mysql::raw_event::read_from(in);
      apply_event(mysql::parse_transaction_event(raw, is_mariadb), in.get_remaining(), start);
    }
    return;
  }
  mysql::transaction_reader reader({start}, is_mariadb);
  try {
    mysql::read_transactions(task_.spec.source, reader, stop_, [&](const auto&, const mysql::transaction_event& event) {
      if (std::holds_alternative<event::group_discard>(event))
        throw malformed_data_error("the prepared XA transaction at " + start.to_text() + " is incomplete");
      apply_event(event, "", start);
      return !std::holds_alternative<event::group_end>(event);
    });
  } catch (const mysql::binlog_unavailable_error&) {
    coordinator_->reload_all_tables(
        "an XA transaction has committed whose row events have been purged from the binlog");
  }
}

const commit_point& binlog_processor::update_commit_point() {
  commit_point_.reached.at = reader_.get_position();
  commit_point_.reached.details.file_unix_seconds = reader_.get_file_unix_seconds();
  return commit_point_;
}

void binlog_processor::flush_committed_changes() {
  if (!std::exchange(has_unflushed_position_, false)) return;
  queue_.enqueue_changes(changes_.view().substr(0, committed_bytes_), &update_commit_point(), routes_);
  const std::string uncommitted(changes_.view().substr(std::exchange(committed_bytes_, 0)));
  if (changes_.size() > 8 * flush_threshold_bytes) changes_ = byte_buffer();
  changes_.clear();
  changes_.append(uncommitted);
}

void binlog_processor::flush_all_changes() {
  flush_committed_changes();
  has_reached_writer_ = reader_.is_in_group();
  if (changes_.empty()) return;
  queue_.enqueue_changes(changes_.view(), nullptr, routes_);
  flushed_bytes_ += changes_.size();
  changes_.clear();
}

void binlog_processor::run_at_barrier(const std::function<std::shared_ptr<const routing_table>()>& callback) {
  flush_all_changes();
  const auto session_lock = queue_.acquire_session();
  routes_ = callback();
  on_barrier_();
  extractor_.set_routes(routes_);
  if (!reader_.is_in_group()) commit_now();
}

}  // namespace penstock
