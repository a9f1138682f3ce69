#include "connectors/mysql/binlog/mariadb_gtid_locator.hpp"

#include <ranges>

#include <fmt/format.h>

#include "schema/overloaded.hpp"

namespace penstock::mysql {

mariadb_gtid_locator::mariadb_gtid_locator(gtid_set applied, const position& scan_start)
    : applied_(std::move(applied)),
      location_{.start = {scan_start.file, scan_start.offset, applied_}},
      reader_gtids_(applied_) {
  for (const std::uint32_t domain : std::views::keys(scan_start.gtids.get_domains())) {
    if (applied_.find_last_gtid(domain)) continue;
    throw binlog_unavailable_error(fmt::format(
        "the source has purged transactions of domain {}, which GTID position {} lacks", domain, applied_.to_text()));
  }
  for (const auto& [domain, gtid] : applied_.get_domains()) {
    if (scan_start.gtids.find_last_gtid(domain) != gtid) pending_domains_.insert(domain);
  }
}

void mariadb_gtid_locator::add_event(const transaction_reader& reader, const transaction_event& event) {
  // Only groups before `location_.start` count here; replication reads the later ones again.
  const bool precedes_start = !has_found_start_ && pending_domains_.contains(group_.domain.value_or(0));
  const auto complete_xa = [&](const std::string& xid) {
    if (precedes_start) location_.prepared_transactions.erase(xid);
  };
  std::visit(overloaded{
                 [&](const event::group_start& start) { group_ = start; },
                 [&](const event::xa_prepare&) {
                   if (precedes_start) location_.prepared_transactions[reader.get_xid()] = reader.get_position();
                 },
                 [&](const event::xa_commit& commit) { complete_xa(commit.xid); },
                 [&](const event::xa_rollback& rollback) { complete_xa(rollback.xid); },
                 [&](const event::group_end&) { add_group(reader.get_position()); },
                 [&](const event::group_discard&) { group_ = {}; },
                 [](const auto&) {},
             },
             event);
}

void mariadb_gtid_locator::add_group(const position& group_end) {
  const event::group_start group = std::exchange(group_, {});
  if (!group.domain) return;
  const bool is_last_applied = applied_.find_last_gtid(*group.domain) == mariadb_gtid{group.server_id, group.number};
  const bool is_applied = pending_domains_.contains(*group.domain);
  if (is_last_applied && pending_domains_.erase(*group.domain) == 0) {
    throw binlog_unavailable_error(
        fmt::format("GTID {}-{}-{} occurs more than once in the source's binlog (gtid_strict_mode is off)",
                    *group.domain, group.server_id, group.number));
  }
  has_found_start_ = has_found_start_ || !is_applied;
  if (!has_found_start_) {
    location_.start.file = group_end.file;
    location_.start.offset = group_end.offset;
    return;
  }
  // Between `start` and `skip_until`, transaction_reader identifies applied groups by their sequence numbers.
  has_wrong_skip_ = has_wrong_skip_ || is_group_in_set(group, reader_gtids_) != is_applied;
  if (!is_applied) return group.add_to(reader_gtids_);
  location_.skip_until = group_end.get_coordinate();
  if (!has_wrong_skip_) return;
  throw binlog_unavailable_error(
      fmt::format("the source's binlog has interleaved domains with out-of-order sequence numbers around GTID position "
                  "{} (gtid_strict_mode is off)",
                  applied_.to_text()));
}

gtid_location mariadb_gtid_locator::get_location() const {
  if (has_found_all()) return location_;
  const std::uint32_t domain = *pending_domains_.begin();
  const mariadb_gtid missing = applied_.get_domains().at(domain);
  throw binlog_unavailable_error(
      fmt::format("GTID {}-{}-{} is not in the source's binlog: the source never received that transaction, or has "
                  "purged it",
                  domain, missing.server_id, missing.sequence));
}

}  // namespace penstock::mysql
