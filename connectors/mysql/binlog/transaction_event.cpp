#include "connectors/mysql/binlog/transaction_event.hpp"

#include "connectors/mysql/binlog/event_types.hpp"
#include "schema/overloaded.hpp"
#include "schema/text.hpp"

namespace penstock::mysql {
namespace {

// The quote character depends on the session's sql_mode, and servers compare savepoint names case-insensitively.
std::string normalize_savepoint_name(std::string_view text) {
  std::string name = to_lower(trim(text));
  std::erase_if(name, [](char character) { return character == '`' || character == '"'; });
  return name;
}

std::string extract_xid(std::string_view text) { return std::string(text.substr(0, text.find(' '))); }

// The server generates the text of transaction control statements, so their spelling is fixed.
transaction_event classify_query(event::query& query) {
  std::string_view sql = query.sql;
  const auto consume_prefix = [&](std::string_view prefix) {
    if (!sql.starts_with(prefix)) return false;
    sql.remove_prefix(prefix.size());
    return true;
  };
  if (sql == "BEGIN") return event::begin{};
  if (sql == "COMMIT") return event::commit{};
  if (sql == "ROLLBACK") return event::rollback{};
  if (consume_prefix("SAVEPOINT ")) return event::savepoint{normalize_savepoint_name(sql)};
  if (consume_prefix("ROLLBACK TO ")) return event::rollback_to_savepoint{normalize_savepoint_name(sql)};
  if (consume_prefix("XA START ")) return event::begin{.is_xa = true};
  if (consume_prefix("XA END ")) return event::xa_end{extract_xid(sql)};
  if (consume_prefix("XA COMMIT ")) return event::xa_commit{extract_xid(sql)};
  if (consume_prefix("XA ROLLBACK ")) return event::xa_rollback{extract_xid(sql)};
  return std::move(query);
}

// The list has one entry per domain and server; the last entry of a domain is its most recent GTID.
event::gtid_list parse_gtid_list(const raw_event& raw) {
  constexpr std::uint64_t count_mask = (std::uint64_t{1} << 28) - 1;  // the high bits are flags
  byte_reader in(raw.body);
  event::gtid_list list;
  for (std::uint64_t count = in.read_little_endian(4) & count_mask; count > 0; --count) {
    const auto domain = static_cast<std::uint32_t>(in.read_little_endian(4));
    const auto server_id = static_cast<std::uint32_t>(in.read_little_endian(4));
    list.gtids.add_mariadb(domain, server_id, in.read_little_endian(8));
  }
  return list;
}

}  // namespace

transaction_event parse_transaction_event(const raw_event& raw, bool is_mariadb) {
  if (raw.type == event_type::gtid_list) return parse_gtid_list(raw);
  binlog_event parsed = parse_event(raw, is_mariadb);
  return std::visit(
      overloaded{
          [](event::query& query) { return classify_query(query); },
          [](event::xa_prepare& prepare) { return prepare.one_phase ? transaction_event(event::commit{}) : prepare; },
          [](auto& other) { return transaction_event(std::move(other)); },
      },
      parsed);
}

}  // namespace penstock::mysql
