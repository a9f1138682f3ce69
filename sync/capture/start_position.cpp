#include "sync/capture/start_position.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include <fmt/format.h>
#include <re2/re2.h>

#include "connectors/mysql/binlog/dump.hpp"
#include "connectors/mysql/binlog/transaction_reader.hpp"
#include "connectors/mysql/charsets.hpp"
#include "schema/catalog/ddl_planner.hpp"
#include "schema/overloaded.hpp"
#include "schema/values/value.hpp"
#include "sync/capture/gtid_search.hpp"
#include "sync/capture/statement_reader.hpp"

namespace penstock {
namespace {

struct unix_time {
  std::int64_t seconds;
};
using start_point = std::variant<std::monostate, position, gtid_set, unix_time>;

start_point parse_start(const std::string& start) {
  static const RE2 timestamp_pattern(
      R"((\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d)?(?:\.\d+)?)? ?(?:Z|UTC|([+-])(\d\d):?(\d\d)?)?)");
  static const RE2 position_pattern(R"((\S+\.\d+):(\d+))");
  if (start.empty() || is_one_of(start, "now")) return {};
  std::array<std::string, 6> parts;
  auto& [date, time_of_day, seconds, sign, hours, minutes] = parts;
  if (RE2::FullMatch(start, timestamp_pattern, &date, &time_of_day, &seconds, &sign, &hours, &minutes)) {
    const datetime_value local_time = parse_datetime(
        fmt::format("{} {}{}", date, time_of_day.empty() ? "00:00" : time_of_day, seconds.empty() ? ":00" : seconds));
    const std::int64_t zone_offset =
        to_microseconds(parse_number<int>(hours).value_or(0), parse_number<int>(minutes).value_or(0), 0);
    if (const auto days = local_time.to_unix_days()) {
      return unix_time{(to_microseconds(*days * std::int64_t{24}, 0, 0) + local_time.microseconds +
                        (sign == "-" ? zone_offset : -zone_offset)) /
                       1'000'000};
    }
  }
  if (position at; RE2::FullMatch(start, position_pattern, &at.file, &at.offset)) return at;
  try {
    return gtid_set::parse(start);
  } catch (const malformed_data_error&) {
    throw usage_error(
        "start must be file:offset, a GTID set, or a timestamp such as 2025-01-31 18:00:00 (UTC, or with an offset)");
  }
}

// Returns `expected` with the GTIDs that precede it, which a failover before catch-up depends on.
position find_position(const binlog_search& search, const position& expected, const position& now) {
  if (expected.get_coordinate() > now.get_coordinate())
    throw precondition_error(fmt::format("start is past the end of the source's binlog, {}", now.to_text()));
  if (!search.source_info.has_gtids()) return expected;
  if (!std::ranges::contains(mysql::list_binlogs(search.source), expected.file, &position::file))
    throw mysql::binlog_unavailable_error("the source has no binlog file " + expected.file);
  mysql::transaction_reader reader({read_file_start(search, expected.file)}, search.source.is_mariadb());
  bool is_boundary = expected.offset <= mysql::first_event_offset;
  mysql::scan_binlog(search.source.get_server(), reader, expected.get_coordinate(), search.stop,
                     [&](const mysql::raw_event& raw, const mysql::transaction_event& event) {
                       if (search.keep_alive) search.keep_alive();
                       is_boundary = raw.end_offset == expected.offset;
                       // The offset after a GTID event also identifies its transaction.
                       return !is_boundary || !std::holds_alternative<mysql::event::group_start>(event);
                     });
  if (!is_boundary) throw malformed_data_error(expected.to_text() + " is inside a transaction or an event");
  return reader.get_position();
}

// Returns the start of the first transaction at or after `expected`.
position find_time(const binlog_search& search, unix_time expected, const position& now) {
  if (std::cmp_greater(expected.seconds,
                       search.source.query("SELECT UNIX_TIMESTAMP(SYSDATE()) + 1").at(0).get_number(0))) {
    throw precondition_error(
        {.message = "start is in the future", .hint = "a timestamp is in UTC, unless it has an offset such as +02:00"});
  }
  for (const position& file : std::views::reverse(mysql::list_binlogs(search.source))) {
    mysql::transaction_reader reader({read_file_start(search, file.file)}, search.source.is_mariadb());
    std::optional<position> found = now;
    mysql::scan_binlog(search.source.get_server(), reader, now.get_coordinate(), search.stop,
                       [&](const mysql::raw_event& raw, const mysql::transaction_event& event) {
                         if (search.keep_alive) search.keep_alive();
                         if (raw.unix_seconds < expected.seconds) return true;
                         const bool is_file_too_new = std::holds_alternative<mysql::event::file_header>(event) &&
                                                      reader.get_position().file == file.file;
                         if (!is_file_too_new && !std::holds_alternative<mysql::event::group_start>(event)) return true;
                         found = is_file_too_new ? std::nullopt : std::optional(reader.get_position());
                         return false;
                       });
    if (found) return *found;
  }
  throw precondition_error({.message = "start is earlier than the source's oldest binlog file",
                            .hint = "choose a later start, or add copy to phases"});
}

// Whether `stored`, which has this server's identity, is in its binlog. transaction_reader also compares the file's
// creation time, if the checkpoint has it.
bool is_in_binlog(const binlog_search& search, const state::checkpoint& stored, const position& end) {
  if (stored.at.get_coordinate() > end.get_coordinate()) return false;
  const bool has_executed_all = !search.source_info.has_gtids() || end.gtids.contains(stored.at.gtids);
  if (!search.source.is_mariadb()) return has_executed_all;
  if (has_executed_all && stored.details.file_unix_seconds != 0) return true;
  // A later transaction may have another server_id or a lower sequence number, so compare at the position itself.
  // BINLOG_GTID_POS takes a 32-bit offset.
  if (stored.at.offset <= std::numeric_limits<std::uint32_t>::max()) {
    const auto gtids = read_mariadb_gtids_at(search.source, stored.at);
    if (!gtids) return false;
    if (gtids->get_domains() == stored.at.gtids.get_domains()) return true;
  }
  // The stored GTIDs are ahead of the position before `skip_until`, and may be in a task's first checkpoint.
  return find_gtid_checkpoint(search, stored.at.gtids, end).at.get_coordinate() >= stored.at.get_coordinate();
}

}  // namespace

void require_no_ddl(const binlog_search& search, const selection& rules, const state::checkpoint& start,
                    binlog_coordinate high_watermark) {
  const charset_source charsets = mysql::create_charset_source(search.source);
  mysql::transaction_reader reader({start.at, start.details.skip_until}, search.source.is_mariadb());
  const auto check_event = [&](const auto&, const mysql::transaction_event& event) {
    if (search.keep_alive) search.keep_alive();
    const auto* query = std::get_if<mysql::event::query>(&event);
    if (query == nullptr || reader.is_skipped()) return true;
    const ddl_statement statement =
        classify_statement(read_statement(*query, search.source_info, charsets).logged, search.source_info.sql_dialect);
    for (const source_name& name : list_affected_tables(statement)) {
      if (!rules.selects(name) || std::holds_alternative<ddl::truncate_table>(statement)) continue;
      throw precondition_error(
          {.message = fmt::format("DDL at {} changes {}, so its definition at the start is unknown",
                                  reader.get_position().to_text(), name.to_text()),
           .hint = "choose a start after that DDL, or add copy to phases"});
    }
    return true;
  };
  mysql::scan_binlog(search.source.get_server(), reader, high_watermark, search.stop, check_event);
}

void check_start_syntax(const std::string& start) { parse_start(start); }

state::checkpoint locate_start(mysql::session& source, const mysql::server_info& source_info, const selection& rules,
                               const position& now, binlog_coordinate high_watermark, const std::stop_token& stop,
                               const std::function<void()>& keep_alive) {
  const binlog_search search{source, source_info, stop, keep_alive};
  state::checkpoint start{.at = now, .details = {.server = source_info.identity}};
  try {
    std::visit(overloaded{
                   [](std::monostate) {},
                   [&](const position& expected) { start.at = find_position(search, expected, now); },
                   [&](const gtid_set& applied) { start = find_gtid_checkpoint(search, applied, now); },
                   [&](unix_time expected) { start.at = find_time(search, expected, now); },
               },
               parse_start(rules.get_definition().start));
    require_no_ddl(search, rules, start, high_watermark);
  } catch (const mysql::binlog_unavailable_error& error) {
    throw precondition_error(error.add_context("cannot use start", "choose another start"));
  } catch (const malformed_data_error& error) {
    throw precondition_error({.message = fmt::format("cannot read the binlog from start: {}", error.what()),
                              .hint = "choose the start of a transaction"});
  }
  return start;
}

std::optional<state::checkpoint> check_resume(mysql::session& source, const mysql::server_info& source_info,
                                              const state::checkpoint& stored, const std::stop_token& stop,
                                              const std::function<void()>& keep_alive) {
  const binlog_search search{source, source_info, stop, keep_alive};
  const position end = mysql::read_binlog_end_with_gtids(source, source_info);
  if (stored.details.server == source_info.identity) {
    if (is_in_binlog(search, stored, end)) return std::nullopt;
    throw mysql::binlog_unavailable_error(
        fmt::format("the source's binlog, which ends at {}, does not contain the task's checkpoint {}: it has been "
                    "purged, reset or truncated",
                    end.to_text(), stored.at.to_text()));
  }
  const std::string context = fmt::format("cannot resume on another source server ({}; the checkpoint is from {})",
                                          source_info.identity, stored.details.server);
  if (stored.at.gtids.empty()) throw mysql::binlog_unavailable_error(context + ": the checkpoint has no GTIDs");
  try {
    return find_gtid_checkpoint(search, stored.at.gtids, end);
  } catch (const mysql::binlog_unavailable_error& error) {
    throw mysql::binlog_unavailable_error(error.add_context(context));
  }
}

}  // namespace penstock
