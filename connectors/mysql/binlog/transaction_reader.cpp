#include "connectors/mysql/binlog/transaction_reader.hpp"

#include <fmt/format.h>

#include "schema/overloaded.hpp"

namespace penstock::mysql {

bool is_group_in_set(const event::group_start& group, const gtid_set& gtids) {
  if (!group.domain) return gtids.contains(group.origin, group.number);
  const auto last = gtids.find_last_gtid(*group.domain);
  return last && last->sequence >= group.number;
}

transaction_reader::transaction_reader(reader_start start, bool is_mariadb)
    : is_mariadb_(is_mariadb),
      position_(std::move(start.at)),
      coordinate_(position_.get_coordinate()),
      skip_until_(start.skip_until),
      file_unix_seconds_(start.file_unix_seconds) {}

transaction_reader::boundary transaction_reader::update_state(const raw_event& raw, transaction_event& parsed) {
  // MySQL logs this rollback of an unprepared XA transaction if the transaction had non-transactional effects.
  if (is_in_xa_ && std::holds_alternative<event::xa_rollback>(parsed)) parsed = event::rollback{};
  if (restart_file_ && std::holds_alternative<event::file_header>(parsed)) {
    restart_file_->unix_seconds = raw.unix_seconds;
    parsed = event::nothing{};
  }
  boundary reached = boundary::none;
  const auto handle_statement = [&] {
    is_in_group_ = true;
    if (!is_in_transaction_) reached = boundary::group_end;
  };
  std::visit(overloaded{
                 [&](const event::rows&) {
                   if (is_in_group_) return;
                   throw malformed_data_error(
                       "it is a row event outside any transaction; a start position must be the start of one");
                 },
                 [](const event::table_map&) {},
                 [&](const event::group_start& start) { begin_group(start); },
                 [&](const event::begin& begin) {
                   is_in_group_ = is_in_transaction_ = true;
                   is_in_xa_ = begin.is_xa;
                 },
                 [&](const event::commit&) { reached = boundary::group_end; },
                 [&](const event::rollback&) { reached = boundary::group_end; },
                 [&](const event::xa_end& end) { xid_ = end.xid; },
                 [&](const event::xa_prepare&) {
                   if (!is_in_xa_) throw malformed_data_error("it is an XA PREPARE without an XA START");
                   reached = boundary::group_end;
                 },
                 [&](const event::query&) { handle_statement(); },
                 [&](const event::statement_format_write&) { handle_statement(); },
                 [&](const event::savepoint&) { handle_statement(); },
                 [&](const event::rollback_to_savepoint&) { handle_statement(); },
                 [&](const event::xa_commit&) { handle_statement(); },
                 [&](const event::xa_rollback&) { handle_statement(); },
                 [&](const event::nothing&) { advance_to(raw.end_offset); },
                 [&](const event::file_header&) { check_file_header(raw); },
                 [&](const event::rotate& rotation) { rotate_file(raw, rotation); },
                 [&](const event::gtid_list& list) {
                   if (!restart_file_) return apply_gtid_list(raw, list);
                   require_no_gap(list);
                   reached = boundary::restart;
                 },
                 [](const event::heartbeat&) {},
                 [](const event::group_end&) {},
                 [](const event::group_discard&) {},
             },
             parsed);
  return reached;
}

void transaction_reader::begin_group(const event::group_start& start) {
  if (restart_file_) throw malformed_data_error(fmt::format("{} has no GTID list", restart_file_->name));
  if (is_in_transaction_) throw malformed_data_error("a transaction starts before the previous one has ended");
  group_ = start;
  is_in_group_ = true;
  is_in_transaction_ = start.opens_transaction;
  is_in_xa_ = start.is_xa;
  is_skipped_ = coordinate_ < skip_until_ && is_group_in_set(start, position_.gtids);
}

event::group_end transaction_reader::end_group(const raw_event& last) {
  constexpr std::int64_t microseconds_per_second = 1'000'000;
  if (!is_skipped_) group_.add_to(position_.gtids);
  const bool is_precise = group_.unix_microseconds % microseconds_per_second != 0;
  const event::group_end end{is_precise ? group_.unix_microseconds
                                        : (last.unix_seconds + std::int64_t{1}) * microseconds_per_second};
  reset_group();
  advance_to(last.end_offset);
  return end;
}

void transaction_reader::reset_group() {
  group_.origin.clear();
  group_.domain.reset();
  group_.unix_microseconds = 0;
  is_in_group_ = is_in_transaction_ = is_in_xa_ = is_skipped_ = false;
}

void transaction_reader::advance_to(std::uint64_t offset) {
  if (!is_in_group_ && !restart_file_ && offset != 0) position_.offset = coordinate_.offset = offset;
}

void transaction_reader::rotate_file(const raw_event& raw, const event::rotate& rotation) {
  const bool is_new_file = rotation.file != position_.file;
  // A file ends without its own rotate event if the server stopped or crashed. MySQL truncates a partial transaction
  // during crash recovery; MariaDB leaves it in the file.
  if (is_mariadb_ && is_new_file && raw.end_offset == 0 && rotation.offset == first_event_offset) {
    restart_file_ = restart_file{.name = std::string(rotation.file)};
    return;
  }
  if (is_in_group_) throw malformed_data_error("the file ends inside its transaction");
  if (!is_new_file) return;
  position_.file = rotation.file;
  position_.offset = rotation.offset;
  coordinate_ = position_.get_coordinate();
  file_unix_seconds_ = 0;
}

void transaction_reader::check_file_header(const raw_event& header) {
  if (file_unix_seconds_ != 0 && file_unix_seconds_ != header.unix_seconds) {
    throw binlog_unavailable_error(
        fmt::format("binlog file {} is not the file that the task was reading: the source's binlog has been reset",
                    position_.file));
  }
  file_unix_seconds_ = header.unix_seconds;
  advance_to(header.end_offset);
}

// The list is exact, and omits domains that FLUSH BINARY LOGS DELETE_DOMAIN_ID has removed.
void transaction_reader::apply_gtid_list(const raw_event& raw, const event::gtid_list& list) {
  if (!is_in_group_ && coordinate_ >= skip_until_) position_.gtids = list.gtids;
  advance_to(raw.end_offset);
}

// Crash recovery lists only complete groups. A listed GTID that was not read means that the unreadable end of the
// previous file held a committed transaction.
void transaction_reader::require_no_gap(const event::gtid_list& list) const {
  for (const auto& [domain, listed] : list.gtids.get_domains()) {
    const auto last = position_.gtids.find_last_gtid(domain);
    if (last == listed || (last && coordinate_ < skip_until_ && last->sequence >= listed.sequence)) continue;
    throw malformed_data_error(fmt::format("the file is truncated or corrupt, and lacks committed transaction {}-{}-{}",
                                           domain, listed.server_id, listed.sequence));
  }
}

void transaction_reader::finish_restart(const raw_event& raw, const event::gtid_list& list) {
  restart_file file = std::exchange(restart_file_, std::nullopt).value();
  reset_group();
  position_.file = std::move(file.name);
  position_.offset = first_event_offset;
  coordinate_ = position_.get_coordinate();
  file_unix_seconds_ = file.unix_seconds;
  apply_gtid_list(raw, list);
}

}  // namespace penstock::mysql
