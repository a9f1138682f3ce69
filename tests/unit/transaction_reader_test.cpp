#include "connectors/mysql/binlog/transaction_reader.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fmt/format.h>

#include "connectors/mysql/binlog/event_types.hpp"
#include "connectors/mysql/binlog/framing.hpp"
#include "connectors/mysql/binlog/mariadb_gtid_locator.hpp"
#include "connectors/mysql/binlog/xa_buffer.hpp"
#include "runner/config/task_file.hpp"
#include "schema/overloaded.hpp"
#include "schema/text.hpp"
#include "sync/capture/savepoint_stack.hpp"

namespace penstock::mysql {
namespace {

using Catch::Matchers::ContainsSubstring;

// Records what a reader emits, as text. A group ends with "@" and the position's offset.
struct event_trace {
  transaction_reader reader;
  std::string text;

  void read(const raw_event& raw) {
    const overloaded format_event{
        [&](const event::group_start&) -> std::string { return reader.is_skipped() ? "skipped " : ""; },
        [&](const event::rows&) -> std::string { return reader.is_in_xa() ? "xa_rows " : "rows "; },
        [](const event::query& query) { return query.sql.substr(0, query.sql.find(' ')) + ' '; },
        [](const event::savepoint& savepoint) { return "savepoint:" + savepoint.name + ' '; },
        [](const event::rollback_to_savepoint& rollback) { return "rollback_to:" + rollback.name + ' '; },
        [](const event::commit&) -> std::string { return "commit "; },
        [](const event::rollback&) -> std::string { return "rollback "; },
        [&](const event::xa_prepare&) { return "prepare:" + reader.get_xid() + ' '; },
        [](const event::xa_commit& commit) { return "xa_commit:" + commit.xid + ' '; },
        [](const event::xa_rollback& rollback) { return "xa_rollback:" + rollback.xid + ' '; },
        [](const event::statement_format_write&) -> std::string { return "write "; },
        [&](const event::group_end&) { return fmt::format("@{}; ", reader.get_position().offset); },
        [&](const event::group_discard&) { return fmt::format("discard@{}; ", reader.get_position().to_text()); },
        [](const auto&) { return std::string(); },
    };
    reader.read(raw, [&](const transaction_event& event) { text += std::visit(format_event, event); });
  }
};

// Reads tests/fixtures/binlogs/`name`.binlog as a dump would send it.
event_trace read_recorded_binlog(const std::string& name, std::string_view applied_gtids = "") {
  constexpr std::size_t size_field_offset = 9;
  event_trace trace{
      {{{"bin.000001", first_event_offset, gtid_set::parse(applied_gtids)}, {1, 10'000}}, name.starts_with("mariadb")}};
  const std::string bytes = read_file(PENSTOCK_ROOT "/tests/fixtures/binlogs/" + name + ".binlog");
  event_framing framing;
  for (byte_reader in(std::string_view(bytes).substr(first_event_offset)); !in.empty();) {
    const std::uint64_t size = byte_reader(in.get_remaining().substr(size_field_offset)).read_little_endian(4);
    framing.read_packet(in.read_bytes(size), [&](const raw_event& raw) { trace.read(raw); });
  }
  return trace;
}

std::string encode_little_endian(std::uint64_t number, std::size_t width) {
  return {std::bit_cast<std::array<char, 8>>(number).data(), width};
}

// Builds MariaDB events of 10 bytes each, and passes them to `on_event`.
struct binlog_builder {
  static constexpr std::uint64_t event_bytes = 10;

  std::function<void(const raw_event&)> on_event;
  std::uint64_t offset = 100;

  void add(std::uint8_t type, const std::string& body = "", std::uint32_t server_id = 1) {
    on_event(
        {.type = type, .server_id = server_id, .unix_seconds = 7, .end_offset = offset += event_bytes, .body = body});
  }
  void add_gtid(std::string_view text, char flags = 0) {
    const auto [domain, gtid] = *gtid_set::parse(text).get_domains().begin();
    add(event_type::mariadb_gtid, encode_little_endian(gtid.sequence, 8) + encode_little_endian(domain, 4) + flags,
        gtid.server_id);
  }
  void add_query(const std::string& sql) { add(event_type::query, std::string(14, '\0') + sql); }
  void add_rows() { add(event_type::write_rows_v1, std::string(9, '\0')); }
  // Two events for each of the space-separated GTIDs.
  void add_transactions(std::string_view gtids) {
    for (const std::string& gtid : split(gtids, ' ')) {
      add_gtid(gtid);
      add(event_type::xid);
    }
  }
  // What a dump sends after a file without a rotate event.
  void add_restart(std::string_view recovered_gtids) {
    const std::string rotation = encode_little_endian(first_event_offset, 8) + "bin.000002";
    on_event({.type = event_type::rotate, .body = rotation});
    offset = 0;
    add(event_type::format_description);
    const gtid_set gtids = gtid_set::parse(recovered_gtids);
    std::string list = encode_little_endian(gtids.get_domains().size(), 4);
    for (const auto& [domain, gtid] : gtids.get_domains())
      list += encode_little_endian(domain, 4) + encode_little_endian(gtid.server_id, 4) +
              encode_little_endian(gtid.sequence, 8);
    add(event_type::gtid_list, list);
  }
};

struct built_binlog {
  event_trace trace{{{{"bin.000001", 100, gtid_set::parse("0-1-4")}}, true}};
  binlog_builder binlog{[this](const raw_event& raw) { trace.read(raw); }};
};

// Returns "start_offset skip_until_offset". Transaction n (from 1) of `history` ends at offset 100 + 20n.
std::string locate_gtids(std::string_view applied, std::string_view before_scan, std::string_view history) {
  const position start{"bin.000001", 100, gtid_set::parse(before_scan)};
  transaction_reader reader({start}, true);
  mariadb_gtid_locator locator(gtid_set::parse(applied), start);
  binlog_builder{[&](const raw_event& raw) {
    reader.read(raw, [&](const transaction_event& event) { locator.add_event(reader, event); });
  }}.add_transactions(history);
  const gtid_location location = locator.get_location();
  return fmt::format("{} {}", location.start.offset, location.skip_until.offset);
}

}  // namespace

TEST_CASE("transaction_reader finds the groups of a recorded MySQL binlog", "[unit]") {
  const event_trace trace = read_recorded_binlog("mysql-8.4");
  CHECK(trace.text ==
        "CREATE @355; rows commit @625; rows savepoint:first rows commit @899; xa_rows commit @1277; "
        "xa_rows prepare:X'62',X'',1 @1655; xa_commit:X'62',X'',1 @1822; "
        "xa_rows prepare:X'63',X'',1 @2200; xa_rollback:X'63',X'',1 @2369; CREATE rows commit @2794; ");
  CHECK(trace.reader.get_position().to_text() == "bin.000002:4");
  CHECK(trace.reader.get_position().gtids.to_text() == "0589af58-0ac4-11f2-bf6c-02fc00000001:1-9");
}

TEST_CASE("transaction_reader finds the groups of a recorded MariaDB binlog", "[unit]") {
  const event_trace trace = read_recorded_binlog("mariadb-10.11");
  CHECK(trace.text ==
        "CREATE @473; rows commit @674; rows savepoint:first rows commit @1086; rows commit @1287; "
        "xa_rows prepare:X'62',X'',1 @1581; xa_commit:X'62',X'',1 @1711; "
        "xa_rows prepare:X'63',X'',1 @2005; xa_rollback:X'63',X'',1 @2137; CREATE rows commit @2486; ");
  CHECK(trace.reader.get_position().to_text() == "bin.000002:4");
  CHECK(trace.reader.get_position().gtids.to_text() == "0-21168-9");
}

TEST_CASE("transaction_reader marks applied groups as skipped", "[unit]") {
  CHECK(read_recorded_binlog("mysql-8.4", "0589af58-0ac4-11f2-bf6c-02fc00000001:1:3")
            .text.starts_with(
                "skipped CREATE @355; rows commit @625; skipped rows savepoint:first rows commit @899; xa"));
  CHECK(read_recorded_binlog("mariadb-10.11", "0-21168-2")
            .text.starts_with("skipped CREATE @473; skipped rows commit @674; rows"));
}

TEST_CASE_METHOD(built_binlog, "transaction_reader ends a group at a rollback or a standalone write", "[unit]") {
  for (const char* sql : {"BEGIN", "SAVEPOINT \"A\"", "ROLLBACK TO `a`", "ROLLBACK", "XA START X'61',X'',1",
                          "XA END X'61',X'',1", "XA ROLLBACK X'61',X'',1"})
    binlog.add_query(sql);
  binlog.add(event_type::incident);
  CHECK(trace.text == "savepoint:a rollback_to:a rollback @140; rollback @170; write @180; ");
}

TEST_CASE_METHOD(built_binlog, "transaction_reader rejects an invalid event sequence", "[unit]") {
  CHECK_THROWS_AS(binlog.add_rows(), malformed_data_error);
  CHECK_THROWS_AS(binlog.add(event_type::xa_prepare, std::string(1, '\0')), malformed_data_error);
  binlog.add_gtid("0-1-5");
  CHECK_THROWS_AS(binlog.add_gtid("0-1-6"), malformed_data_error);
  CHECK_THROWS_AS(binlog.add(event_type::rotate, encode_little_endian(4, 8) + "bin.000002"), malformed_data_error);
  CHECK(trace.reader.get_position().to_text() == "bin.000001:100");
}

TEST_CASE_METHOD(built_binlog, "transaction_reader detects a file with another creation time", "[unit]") {
  binlog.add(event_type::format_description);
  CHECK_THROWS_AS(trace.read({.type = event_type::format_description, .unix_seconds = 8}), binlog_unavailable_error);
}

TEST_CASE_METHOD(built_binlog, "transaction_reader discards a group that a MariaDB crash truncated", "[unit]") {
  constexpr char prepared_xa_flag = 64;
  const bool is_xa = GENERATE(false, true);
  binlog.add_gtid("0-1-5", is_xa ? prepared_xa_flag : 0);
  binlog.add_rows();
  binlog.add_restart("0-1-4");
  CHECK(trace.reader.get_position().to_text() == "bin.000002:20");
  CHECK(trace.reader.get_position().gtids.to_text() == "0-1-4");
  CHECK(trace.reader.get_file_unix_seconds() == 7);
  binlog.add_transactions("0-1-5");
  CHECK(trace.text == std::string(is_xa ? "xa_" : "") + "rows discard@bin.000001:100; commit @40; ");
}

TEST_CASE_METHOD(built_binlog, "transaction_reader does not discard a committed transaction", "[unit]") {
  if (GENERATE(false, true)) binlog.add_gtid("0-1-5");
  CHECK_THROWS_WITH(binlog.add_restart(GENERATE("0-1-5", "0-1-4,2-1-5")),
                    ContainsSubstring("lacks committed transaction"));
  CHECK(trace.reader.get_position().to_text() == "bin.000001:100");
}

TEST_CASE("mariadb_gtid_locator finds the exact GTID of each domain", "[unit]") {
  CHECK(locate_gtids("0-1-5", "0-1-3", "0-1-4 0-1-5 0-2-6") == "140 0");
  CHECK(locate_gtids("0-1-5", "0-1-5", "0-2-6") == "100 0");
  CHECK(locate_gtids("0-1-5", "0-1-4", "0-1-5") == "120 0");
  // Sequence numbers decrease before or after the applied GTID.
  CHECK(locate_gtids("0-1-5", "", "0-1-100 0-1-5 0-1-6") == "140 0");
  CHECK(locate_gtids("0-1-100", "", "0-1-100 0-1-5 0-1-6") == "120 0");
  // An unapplied transaction of one domain precedes an applied one of another.
  CHECK(locate_gtids("0-1-1,1-1-2", "", "0-1-1 1-1-1 0-1-2 1-1-2 1-1-3") == "140 180");
  CHECK(locate_gtids("0-1-1", "", "7-2-1 0-1-1") == "100 140");
}

TEST_CASE("mariadb_gtid_locator rejects a diverged or ambiguous history", "[unit]") {
  const auto is_missing = ContainsSubstring("GTID 0-1-5 is not in the source's binlog");
  CHECK_THROWS_WITH(locate_gtids("0-1-5", "0-1-3", "0-2-4 0-2-5 0-2-6"), is_missing);
  CHECK_THROWS_WITH(locate_gtids("0-1-5", "0-1-3", "0-2-4 0-2-5 0-1-6"), is_missing);
  CHECK_THROWS_WITH(locate_gtids("0-1-5", "0-1-6", "0-1-7"), is_missing);
  CHECK_THROWS_WITH(locate_gtids("0-1-5,1-1-1", "", "1-1-1"), is_missing);
  CHECK_THROWS_WITH(locate_gtids("0-1-5", "0-1-5,3-1-1", ""), ContainsSubstring("purged transactions of domain 3"));
  CHECK_THROWS_WITH(locate_gtids("0-1-5", "", "0-1-5 0-1-4 0-1-5"), ContainsSubstring("more than once"));
  CHECK_THROWS_WITH(locate_gtids("0-1-9,1-1-1", "", "0-1-9 0-1-2 1-1-1"), ContainsSubstring("out-of-order"));
}

TEST_CASE("xa_buffer caches transactions up to its size limit", "[unit]") {
  const std::string body(600, 'x');
  xa_buffer buffer(1000);
  for (const char* xid : {"first", "second"}) {
    buffer.append({.body = body});
    buffer.prepare(xid);
  }
  CHECK(!buffer.extract_prepared("second"));
  const byte_buffer events = buffer.extract_prepared("first").value();
  byte_reader in(events.view());
  CHECK(raw_event::read_from(in).body == body);
  CHECK(!buffer.extract_prepared("first"));
  buffer.append({.body = body});
  CHECK(buffer.extract_open().value().size() == events.size());
  CHECK(buffer.extract_open().value().empty());
}

TEST_CASE("savepoint_stack distinguishes unlogged from evicted savepoints", "[unit]") {
  savepoint_stack savepoints;
  savepoints.set("a", {1, 10});
  savepoints.set("a", {2, 20});
  CHECK(savepoints.find_offset("unlogged").value().change_bytes == 0);
  for (int i = 0; i < savepoint_stack::max_count; ++i) savepoints.set(std::to_string(i), {3, 30});
  CHECK(savepoints.find_offset("a").value().change_bytes == 20);
  CHECK(!savepoints.find_offset("600"));
}

}  // namespace penstock::mysql
