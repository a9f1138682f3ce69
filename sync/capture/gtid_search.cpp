#include "sync/capture/gtid_search.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "connectors/mysql/binlog/dump.hpp"
#include "connectors/mysql/binlog/mariadb_gtid_locator.hpp"

namespace penstock {
namespace {

state::checkpoint find_mysql_checkpoint(const binlog_search& search, const gtid_set& applied, const position& end) {
  if (!end.gtids.contains(applied)) {
    throw mysql::binlog_unavailable_error(
        fmt::format("the source has not executed all of GTID set {} (gtid_executed is '{}')", applied.to_text(),
                    end.gtids.to_text()));
  }
  for (const position& file : std::views::reverse(mysql::list_binlogs(search.source))) {
    if (applied.contains(mysql::read_gtids_before(search.source, file.file)))
      return {.at = {file.file, mysql::first_event_offset, applied}, .details = {.skip_until = end.get_coordinate()}};
  }
  throw mysql::binlog_unavailable_error("the source has purged transactions that follow GTID set " + applied.to_text());
}

// Whether the GTID list of a file shows that the search for `applied` must start in an earlier file. The list has the
// last GTID of each domain and server, in no reliable order.
bool has_unapplied_predecessor(const binlog_search& search, const position& file_start, const gtid_set& applied) {
  const auto is_past_applied = [&](const auto& entry) {
    const auto& [domain, listed] = entry;
    const auto expected = applied.find_last_gtid(domain);
    return !expected || (listed.server_id == expected->server_id && listed.sequence >= expected->sequence &&
                         file_start.gtids.find_last_gtid(domain) != expected);
  };
  for (const result_row& row :
       search.source.query("SHOW BINLOG EVENTS IN " + quote_mysql_string(file_start.file) + " LIMIT 3")) {
    if (row[2] != "Gtid_list") continue;
    return std::ranges::any_of(split(row[5].substr(1, row[5].size() - 2), ','), [&](const std::string& gtid) {
      const gtid_set listed = gtid_set::parse(gtid);
      return std::ranges::any_of(listed.get_domains(), is_past_applied);
    });
  }
  return false;
}

state::checkpoint find_mariadb_checkpoint(const binlog_search& search, const gtid_set& applied, const position& end) {
  position file_start;
  for (const position& file : std::views::reverse(mysql::list_binlogs(search.source))) {
    if (file.get_coordinate().file_number > end.get_coordinate().file_number) continue;
    file_start = read_file_start(search, file.file);
    if (!has_unapplied_predecessor(search, file_start, applied)) break;
  }
  // Without strict mode a GTID can occur twice, so the scan must continue to the end.
  const bool has_unique_gtids = search.source.query_value("SELECT @@global.gtid_strict_mode") == "1";
  mysql::transaction_reader reader({file_start}, true);
  mysql::mariadb_gtid_locator locator(applied, file_start);
  try {
    mysql::scan_binlog(search.source.get_server(), reader, end.get_coordinate(), search.stop,
                       [&](const auto&, const mysql::transaction_event& event) {
                         if (search.keep_alive) search.keep_alive();
                         locator.add_event(reader, event);
                         return !has_unique_gtids || !locator.has_found_all();
                       });
  } catch (const malformed_data_error& error) {
    throw mysql::create_corrupt_binlog_error(reader.get_position(), error);
  }
  const mysql::gtid_location location = locator.get_location();
  state::checkpoint checkpoint{.at = location.start, .details = {.skip_until = location.skip_until}};
  for (const auto& [xid, start] : location.prepared_transactions)
    checkpoint.details.prepared.push_back({xid, start.file, start.offset});
  return checkpoint;
}

}  // namespace

position read_file_start(const binlog_search& search, const std::string& file) {
  position start{file, mysql::first_event_offset};
  if (search.source.is_mariadb()) {
    start.gtids = read_mariadb_gtids_at(search.source, start).value_or(gtid_set());
  } else if (search.source_info.has_gtids()) {
    // The file's header omits the transactions that a server restored from a backup has never logged.
    std::vector sets{mysql::read_gtids_before(search.source, file).to_text(),
                     search.source.query_value("SELECT @@global.gtid_purged")};
    std::erase(sets, "");
    start.gtids = gtid_set::parse(join(sets, ","));
  }
  return start;
}

std::optional<gtid_set> read_mariadb_gtids_at(mysql::session& source, const position& at) {
  const auto text = source.query(fmt::format("SELECT BINLOG_GTID_POS({}, {})", quote_mysql_string(at.file), at.offset))
                        .at(0)
                        .cells.at(0);
  return text.transform(gtid_set::parse);
}

state::checkpoint find_gtid_checkpoint(const binlog_search& search, const gtid_set& applied, const position& end) {
  if (search.source.is_mariadb() == applied.get_domains().empty()) {
    throw mysql::binlog_unavailable_error(fmt::format("'{}' is not a GTID set of {}", applied.to_text(),
                                                      search.source.is_mariadb() ? "MariaDB" : "MySQL"));
  }
  state::checkpoint checkpoint = search.source.is_mariadb() ? find_mariadb_checkpoint(search, applied, end)
                                                            : find_mysql_checkpoint(search, applied, end);
  checkpoint.details.server = search.source_info.identity;
  return checkpoint;
}

}  // namespace penstock
