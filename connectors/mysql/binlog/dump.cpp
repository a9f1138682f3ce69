#include "connectors/mysql/binlog/dump.hpp"

#include <limits>
#include <random>

#include <fmt/format.h>
#include <mysql.h>
#include <mysqld_error.h>

#include "connectors/mysql/binlog/event_types.hpp"
#include "connectors/mysql/binlog/framing.hpp"
#include "connectors/mysql/binlog/transaction_reader.hpp"
#include "connectors/mysql/server_info.hpp"

namespace penstock::mysql {
namespace {

// The source disconnects a replica when another connects with the same id, so each dump uses a random id >= 2^31.
unsigned generate_server_id() { return std::random_device()() | 0x80000000U; }

// Throws unless `error` means that the binlog itself is missing or unreadable.
void require_binlog_read_error(const endpoint& server, const server_error& error, const std::stop_token& stop) {
  if (error.is_access_denied()) {
    session source(server, stop);
    throw precondition_error({.message = "the source user lacks the privilege to read the binlog",
                              .hint = "run: GRANT REPLICATION SLAVE ON *.* TO " + read_current_account(source)});
  }
  if (error.code != ER_SOURCE_FATAL_ERROR_READING_BINLOG) throw error;
  // The server reports network errors and duplicate server ids under the same code, in text that is not localized.
  const std::string message = to_lower(error.what());
  if (message.contains("same server") || message.contains("unknown error") || message.contains("net_"))
    throw transient_error(error.what());
}

// Returns the start of the next file if `reached` is inside a file that the server has stopped writing.
std::optional<position> find_next_file(session& source, const position& reached) {
  const std::vector<position> files = list_binlogs(source);
  const auto current = std::ranges::find(files, reached.file, &position::file);
  if (current == files.end() || std::next(current) == files.end() || reached.offset >= current->offset)
    return std::nullopt;
  return position{std::next(current)->file, first_event_offset};
}

void stream_events(session& source, const position& start, event_framing& framing,
                   const std::function<bool(const raw_event&)>& on_event) {
  // Setting a checksum variable declares support for checksums. With NONE, the initial rotate event, which precedes
  // the format description, has none.
  source.query(fmt::format(
      "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @master_heartbeat_period = {0}, "
      "@source_heartbeat_period = {0}, @mariadb_slave_capability = 4",
      std::chrono::nanoseconds(heartbeat_period).count()));
  // The request has a 32-bit offset. A larger offset is reached by skipping events from the start of the file.
  bool is_skipping = start.offset > std::numeric_limits<std::uint32_t>::max();
  MYSQL_RPL request{};
  request.file_name = start.file.c_str();
  request.start_position = is_skipping ? first_event_offset : start.offset;
  request.server_id = generate_server_id();
  bool should_continue = true;
  const event_framing::handler forward_event = [&](const raw_event& event) {
    is_skipping = is_skipping && event.end_offset <= start.offset && event.type != event_type::heartbeat;
    if (!is_skipping && should_continue) should_continue = on_event(event);
  };
  if (mysql_binlog_open(source.get_handle(), &request) != 0) source.throw_last_error();
  while (should_continue) {
    if (mysql_binlog_fetch(source.get_handle(), &request) != 0) source.throw_last_error();
    if (request.size == 0) throw transient_error("the source closed the binlog stream");
    framing.read_packet({std::bit_cast<const char*>(request.buffer) + 1, request.size - 1}, forward_event);
  }
}

}  // namespace

void dump_binlog(const endpoint& server, const position& start, const std::stop_token& stop,
                 const std::function<bool(const raw_event&)>& on_event) {
  for (position from = start;;) {
    session source(server, stop, 15 * heartbeat_period);
    event_framing framing;
    try {
      return stream_events(source, from, framing, on_event);
    } catch (const server_error& error) {
      require_binlog_read_error(server, error, stop);
      // A crash can leave a partial event at the end of a MariaDB binlog file.
      const auto next_file = source.is_mariadb()
                                 ? find_next_file(*std::make_unique<session>(server, stop), framing.get_position())
                                 : std::nullopt;
      if (!next_file)
        throw binlog_unavailable_error(fmt::format("cannot read the binlog from {}: {}", from.to_text(), error.what()));
      from = *next_file;
    }
  }
}

void read_transactions(const endpoint& server, transaction_reader& reader, const std::stop_token& stop,
                       const transaction_event_handler& on_event) {
  scan_binlog(server, reader, {.file_number = std::numeric_limits<std::uint32_t>::max()}, stop, on_event);
}

void scan_binlog(const endpoint& server, transaction_reader& reader, binlog_coordinate end, const std::stop_token& stop,
                 const transaction_event_handler& on_event) {
  if (reader.get_coordinate() >= end) return;
  bool should_continue = true;
  dump_binlog(server, position(reader.get_position()), stop, [&](const raw_event& raw) {
    reader.read(raw,
                [&](const transaction_event& event) { should_continue = should_continue && on_event(raw, event); });
    return should_continue && reader.get_coordinate() < end;
  });
}

}  // namespace penstock::mysql
